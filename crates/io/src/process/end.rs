//! The ways in which a supervised program ends, or fails to start.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

/// A program that prints more than this is stopped.
pub const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// The source of the error when the program itself could not be started, say because it is missing
/// or not executable.
#[derive(Debug, thiserror::Error)]
#[error("the program did not start")]
pub struct SpawnError(#[source] pub io::Error);

/// How a program ended.
#[derive(Clone, Copy, Debug)]
pub enum End {
    /// It ended by itself.
    Exited(ExitStatus),
    /// It was stopped at this time limit.
    TimedOut(Duration),
    /// It was stopped for printing too much.
    Flooded,
    /// It was stopped because of what it printed.
    Stopped,
}

impl End {
    /// What went wrong, in words that follow the program's name. `None` if it succeeded.
    pub fn failure(&self) -> Option<String> {
        let words = match self {
            Self::Exited(status) if status.success() => return None,
            Self::Exited(status) => match status.code() {
                Some(code) => format!("exited with status {code}"),
                None => "was killed by a signal".into(),
            },
            Self::TimedOut(limit) => {
                format!("was stopped at its time limit of {} s", limit.as_secs())
            }
            Self::Flooded => {
                let mebibytes = MAX_OUTPUT_BYTES >> 20;
                format!("was stopped for printing over {mebibytes} MiB")
            }
            Self::Stopped => "was stopped".into(),
        };
        Some(words)
    }

    /// The program's exit status, if it ended by itself.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Exited(status) => status.code(),
            _ => None,
        }
    }
}
