//! GitHub's failures. Its words are read here, once, so that callers match on a [`GitHubError`].

use qrspi_model::{Error, ErrorKind};

use crate::http::{ACCESS_HINT, HttpError, Reply, try_later};

pub(super) const ACTIONS_HINT: &str = "give the token, or the App, the permission Actions: read";

/// Why GitHub did not do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum GitHubError {
    #[error("the token is not allowed to do that")]
    Forbidden,
    #[error("the repository is not there, or is hidden from the token")]
    NoRepository,
    #[error("the head, the base or the stack moved during a merge")]
    MergeRace,
    #[error("something that was just made is not visible yet")]
    NotVisibleYet,
    #[error("the repository has no draft pull requests")]
    NoDrafts,
    #[error("the request was refused")]
    Refused,
    #[error("the server's schema lacks a field")]
    UnknownField,
    #[error("the server failed")]
    Internal,
}

/// The refusals that only their wording tells apart.
const REFUSALS: [(&str, GitHubError); 9] = [
    // These two are also what GitHub says while it works a merge out again.
    ("is not mergeable", GitHubError::MergeRace),
    ("already in progress", GitHubError::MergeRace),
    ("Base branch was modified", GitHubError::MergeRace),
    ("Head branch was modified", GitHubError::MergeRace),
    (
        "must be merged using the asynchronous",
        GitHubError::MergeRace,
    ),
    ("Could not resolve to a node", GitHubError::NotVisibleYet),
    ("Head ref must be a branch", GitHubError::NotVisibleYet),
    ("Head sha can't be blank", GitHubError::NotVisibleYet),
    (
        "Draft pull requests are not supported",
        GitHubError::NoDrafts,
    ),
];

impl GitHubError {
    /// Whether this is why `error` happened.
    pub fn caused(self, error: &Error) -> bool {
        error.find_source::<Self>() == Some(&self)
    }

    fn from_refusal(message: &str) -> Option<Self> {
        let (_, reason) = REFUSALS
            .iter()
            .find(|(phrase, _)| message.contains(phrase))?;
        Some(*reason)
    }
}

/// The error for a request that GitHub understood and refused with `message`.
pub(super) fn refusal(message: String) -> Error {
    let reason = GitHubError::from_refusal(&message).unwrap_or(GitHubError::Refused);
    Error::refused(message).with_source(reason)
}

/// The error that a reply's HTTP status stands for, with GitHub's reason where it is a known one.
pub(super) fn status_error(reply: &Reply) -> Error {
    let error = reply.error();
    match GitHubError::from_refusal(&reply.message()) {
        Some(reason) if error.kind == ErrorKind::Refused => error.with_source(reason),
        _ => error,
    }
}

pub(super) fn forbidden(message: String) -> Error {
    Error::failed(message)
        .with_source(GitHubError::Forbidden)
        .hint(ACCESS_HINT)
}

/// Whether the token lacks a permission, by either GraphQL's account or HTTP's.
pub(super) fn is_forbidden(error: &Error) -> bool {
    GitHubError::Forbidden.caused(error)
        || matches!(error.find_source(), Some(HttpError::Status(403)))
}

pub(super) fn incomplete() -> Error {
    try_later("GitHub's answer was incomplete")
}

/// Whether a reply reports a rate limit in one of GitHub's own ways.
pub(super) fn reports_rate_limit(reply: &Reply) -> bool {
    let mut types = reply
        .errors()
        .iter()
        .filter_map(|error| error["type"].as_str());
    types.any(|kind| matches!(kind, "RATE_LIMITED" | "RATE_LIMIT"))
        || reply.mentions("submitted too quickly")
        || reply.mentions("abuse detection")
}
