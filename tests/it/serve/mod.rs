//! `qrspi serve`, over HTTP. `tests/browser` has what needs a browser.

mod guard;
mod reviews;
mod scheduler;
