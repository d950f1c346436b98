//! The forge and trackers that need no account anywhere.
//!
//! [`LocalForge`] keeps pull requests, reviews and threads in git refs, shared through the remote
//! if there is one. [`LocalTracker`] reads tickets from Markdown files, and [`CommandTracker`] from
//! a program of the user's.

mod forge;
mod tracker;

pub use forge::LocalForge;
pub use tracker::command::CommandTracker;
pub use tracker::files::{LocalTracker, StatusWords, title_and_body};
