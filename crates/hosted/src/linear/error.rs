//! Linear's failures. Its words are read here, once, so that callers match on a [`LinearError`].

use qrspi_model::Error;
use serde_json::Value;

use crate::http::{Reply, try_later};

pub(super) const LOGIN_HINT: &str = "set LINEAR_API_KEY to a personal API key, from Linear's \
    settings under Security & access; an OAuth token must be given as one, and lasts only 24 hours";
pub(super) const URL_HINT: &str =
    "check the tracker's URL, which is Linear's GraphQL endpoint unless it is set";
const ACCESS_HINT: &str = "give the key read and write access to the team's issues; an app also needs \
    the scope app:assignable";

/// The types of error that asking again will not mend.
const REFUSALS: [&str; 3] = [
    "usage limit exceeded",
    "feature not accessible",
    "user error",
];

/// Why Linear did not do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum LinearError {
    #[error("the token was not accepted")]
    Unauthenticated,
    #[error("the token is not allowed to do that")]
    Forbidden,
    #[error("the query does not fit the server's schema")]
    InvalidQuery,
    #[error("the request was refused")]
    Refused,
    #[error("a record already has the id that was given")]
    IdTaken,
    #[error("the server failed")]
    Internal,
}

impl LinearError {
    /// Whether this is why `error` happened.
    pub fn caused(self, error: &Error) -> bool {
        error.find_source::<Self>() == Some(&self)
    }

    /// The reason that an error's `extensions` give.
    fn from_details(details: &Value) -> Self {
        let is = |code: &str, kind: &str| details["code"] == code || details["type"] == kind;
        if is("AUTHENTICATION_ERROR", "authentication error") {
            Self::Unauthenticated
        } else if is("FORBIDDEN", "forbidden") {
            Self::Forbidden
        } else if details["code"] == "GRAPHQL_VALIDATION_FAILED" {
            Self::InvalidQuery
        } else if is("INPUT_ERROR", "invalid input")
            || details["userError"] == true
            || REFUSALS.iter().any(|kind| details["type"] == *kind)
        {
            Self::Refused
        } else {
            Self::Internal
        }
    }
}

/// What a failed operation amounts to. The HTTP status says little: the same error may come with
/// 200 or 400.
pub(super) fn from_reply(reply: &Reply) -> Error {
    let Some(first) = reply.errors().first() else {
        return match reply.status {
            407 | 500.. => reply.error(),
            _ => reply.unexpected(reply.message()).hint(URL_HINT),
        };
    };
    let message = reply.message();
    let details = &first["extensions"];
    let explained = |error: Error| match details["userPresentableMessage"].as_str() {
        Some(more) if !message.contains(more) => error.because(reply.one_line(more)),
        _ => error,
    };
    // An API key that is sent as an OAuth token is reported as bad input.
    let reason = if reply.mentions("as a bearer token") {
        LinearError::Unauthenticated
    } else {
        LinearError::from_details(details)
    };
    let error = match reason {
        LinearError::Unauthenticated => Error::failed("Linear did not accept the token")
            .because(&message)
            .hint(LOGIN_HINT),
        LinearError::Forbidden => explained(Error::failed(&message)).hint(ACCESS_HINT),
        LinearError::InvalidQuery => {
            Error::failed(&message).hint("Linear's API has changed; look for a newer qrspi")
        }
        LinearError::Refused | LinearError::IdTaken => explained(Error::refused(&message)),
        LinearError::Internal => try_later(&message),
    };
    // Linear documents no code for a repeated id, so it may come with any.
    if reply.mentions("conflict on insert") {
        return error.with_source(LinearError::IdTaken);
    }
    error.with_source(reason)
}

/// Whether a reply says only that the issue asked for is not there.
pub(super) fn is_missing(reply: &Reply) -> bool {
    let says_so = |error: &Value| {
        error["message"]
            .as_str()
            .is_some_and(|message| message.starts_with("Entity not found"))
            && error["path"].as_array().is_none_or(|path| path.len() == 1)
    };
    !reply.errors().is_empty() && reply.errors().iter().all(says_so)
}

/// Whether a query failed on reaching for an issue's relations, as it may when one leads into a
/// private team.
pub(super) fn is_about_relations(reply: &Reply) -> bool {
    let mut steps = reply
        .errors()
        .iter()
        .flat_map(|error| error["path"].as_array().into_iter().flatten());
    steps.any(|step| step == "inverseRelations")
}

pub(super) fn is_too_complex(reply: &Reply) -> bool {
    reply.mentions("too complex")
}

pub(super) fn incomplete() -> Error {
    try_later("Linear's answer was incomplete")
}
