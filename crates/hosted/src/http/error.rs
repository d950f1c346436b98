//! How a request fails.

use std::time::Duration;

use qrspi_model::{Error, ErrorKind};

pub(crate) const ACCESS_HINT: &str = "give the account, and its token, write access to the \
    repository's contents and pull requests, and read access to its checks, commit statuses and Actions; `qrspi doctor` tests \
    this";
pub(crate) const UNKNOWN_OUTCOME_HINT: &str =
    "it may have taken effect; the next run looks before it writes again";

pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a request failed. [`Error::find_source`] finds it in a client's error.
///
/// It holds no token, no URL and none of the server's words.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HttpError {
    /// There was no connection, so nothing was sent.
    #[error("can't connect")]
    Unreachable(#[source] Cause),
    /// No whole reply came, though the request may have arrived.
    #[error("no reply came")]
    NoReply(#[source] Cause),
    /// A rate limit refused it, for longer than the client waits.
    #[error("a rate limit was reached")]
    RateLimited {
        /// How long until it is worth trying again.
        retry_after: Duration,
    },
    /// The server answered with this status, which is not a success.
    #[error("HTTP {0}")]
    Status(u16),
    /// The reply is not in the API's form.
    #[error("the reply is malformed")]
    Malformed,
}

impl HttpError {
    /// The words of the innermost cause, which say most plainly what happened.
    pub(super) fn root_cause(&self) -> String {
        let mut root: &dyn std::error::Error = self;
        while let Some(source) = root.source() {
            root = source;
        }
        root.to_string()
    }
}

/// A failure that may pass by itself.
pub(crate) fn try_later(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Transient, message).hint("try again later")
}
