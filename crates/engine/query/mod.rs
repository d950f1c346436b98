//! The engine's methods that only read.

mod artifacts;
mod status;
