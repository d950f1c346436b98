//! The engine's methods that only read.

mod artifacts;
mod changes;
mod status;
mod transcripts;
