//! A tracker that is a program of the user's.
//!
//! The protocol's reference is `examples/tracker-command/README.md`.

mod calls;
mod listing;
mod program;
mod reply;

use std::path::PathBuf;
use std::time::Duration;

use qrspi_model::{Cancel, Env};

/// Runs a program for each call, with one JSON request on its standard input and one JSON reply on
/// its output.
#[derive(Clone)]
pub struct CommandTracker {
    /// The program and its arguments. No shell reads them. A program with a `/` in its name is
    /// found from `dir`.
    pub command: Vec<String>,
    /// Where it runs.
    pub dir: PathBuf,
    /// Its environment. It inherits nothing else.
    pub env: Env,
    /// How long one call may take.
    pub timeout: Duration,
    /// Stops a call.
    pub cancel: Cancel,
}
