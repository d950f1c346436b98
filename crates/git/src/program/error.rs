//! How the git program fails.

use std::process::ExitStatus;

use qrspi_model::Error;

/// A call of the git program that did not succeed. It is the source of the [`Error`] that a caller
/// gets, so [`Error::find_source`] gives it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("git {subcommand} failed")]
pub struct GitError {
    /// The subcommand, such as `fetch`. The other arguments are left out, as they may hold secrets.
    pub subcommand: String,
    /// How git exited.
    pub status: ExitStatus,
    /// What git printed on standard error.
    pub stderr: String,
    /// Which failure it is.
    pub kind: GitErrorKind,
}

/// The failures of git that callers tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GitErrorKind {
    /// Another git holds the checkout's `index.lock`, or has left it behind.
    IndexLocked,
    /// The remote declined a push. Its reasons differ from server to server, so
    /// [`Repo::publish`](crate::Repo::publish) reads the refs to learn whether one had moved.
    Declined,
    /// Any other failure.
    Other,
}

impl GitError {
    /// This is the only place that reads the words of git's errors.
    pub(super) fn new(subcommand: &str, status: ExitStatus, stderr: &[u8]) -> Self {
        let stderr = String::from_utf8_lossy(stderr).trim().to_owned();
        // Git translates its messages, but not the name of the file, or the tag on a ref's line.
        let kind = if stderr.contains("index.lock") {
            GitErrorKind::IndexLocked
        } else if stderr.contains("[remote rejected]") {
            GitErrorKind::Declined
        } else {
            GitErrorKind::Other
        };
        Self {
            subcommand: subcommand.to_owned(),
            status,
            stderr,
            kind,
        }
    }
}

impl From<GitError> for Error {
    fn from(failure: GitError) -> Self {
        Self::failed(failure.to_string())
            .because(&failure.stderr)
            .with_source(failure)
    }
}
