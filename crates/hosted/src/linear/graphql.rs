//! Sends GraphQL operations, and says what their errors mean.

use graphql_client::GraphQLQuery;
use http::Method;
use qrspi_model::{Context, Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{LOGIN_HINT, Linear, URL_HINT};
use crate::paging::Page;
use crate::transport::{Effect, Reply, Request, UNKNOWN_OUTCOME_HINT};

const ACCESS_HINT: &str = "give the key read and write access to the team's issues";

impl Linear {
    /// Sends an operation. The reply may hold errors.
    pub(super) fn execute<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
        effect: Effect,
    ) -> Result<Reply> {
        let body = serde_json::to_value(Q::build_query(variables)).context("can't form a query")?;
        let request = Request {
            effect,
            ..Request::new(Method::POST, self.url.clone(), Some(body))
        };
        self.transport.send(&request, &self.auth)
    }

    /// Runs a query, all of which must succeed.
    pub(super) fn query<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
    ) -> Result<Q::ResponseData> {
        data(&self.execute::<Q>(variables, Effect::Read)?, "")
    }

    /// Runs a mutation, once.
    pub(super) fn mutate<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
    ) -> Result<Q::ResponseData> {
        let reply = self.execute::<Q>(variables, Effect::Write)?;
        let unknown = |error: Error| {
            if error.is_retryable() {
                error.hint(UNKNOWN_OUTCOME_HINT)
            } else {
                error
            }
        };
        let result = data(&reply, "").map_err(unknown)?;
        let mut payloads = reply.json["data"]
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values());
        if payloads.all(|payload| payload["success"] == true) {
            return Ok(result);
        }
        Err(Error::refused(
            "Linear did not make the change, and gave no reason",
        ))
    }

    /// Every node of the connection at `pointer`.
    pub(super) fn all<Q: GraphQLQuery, T: DeserializeOwned>(
        &self,
        pointer: &str,
        variables: impl Fn(Option<String>) -> Q::Variables,
    ) -> Result<Vec<T>> {
        let mut nodes = Vec::new();
        let mut after = None;
        loop {
            let page: Page<T> = data(
                &self.execute::<Q>(variables(after.clone()), Effect::Read)?,
                pointer,
            )?;
            after = page.page_info.next(after.as_ref())?;
            nodes.extend(page.nodes);
            if after.is_none() {
                return Ok(nodes);
            }
        }
    }
}

/// What is at `pointer` in the data of a reply that has no errors.
pub(super) fn data<T: DeserializeOwned>(reply: &Reply, pointer: &str) -> Result<T> {
    if !reply.is_success() || !reply.errors().is_empty() {
        return Err(error(reply));
    }
    let value = reply.json["data"].pointer(pointer).unwrap_or(&Value::Null);
    T::deserialize(value).map_err(|why| reply.unexpected(why).hint(URL_HINT))
}

/// What a failed operation amounts to. The HTTP status says little: the same error may come with 200 or 400.
fn error(reply: &Reply) -> Error {
    let Some(first) = reply.errors().first() else {
        return match reply.status {
            407 | 500.. => reply.error(),
            _ => reply.unexpected(reply.words()).hint(URL_HINT),
        };
    };
    let words = reply.words();
    let details = &first["extensions"];
    let explained = |error: Error| match details["userPresentableMessage"].as_str() {
        Some(more) if !words.contains(more) => error.because(reply.one_line(more)),
        _ => error,
    };
    let is = |code: &str, kind: &str| details["code"] == code || details["type"] == kind;
    if is("AUTHENTICATION_ERROR", "authentication error") || words.contains("as a Bearer token") {
        Error::failed("Linear did not accept the token")
            .because(&words)
            .hint(LOGIN_HINT)
    } else if is("FORBIDDEN", "forbidden") {
        explained(Error::failed(&words)).hint(ACCESS_HINT)
    } else if details["code"] == "GRAPHQL_VALIDATION_FAILED" {
        Error::failed(&words).hint("Linear's API has changed; look for a newer qrspi")
    } else if is("INPUT_ERROR", "invalid input") || details["userError"] == true {
        explained(Error::refused(&words))
    } else {
        Error::new(ErrorKind::Transient, &words).hint("try again later")
    }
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

/// Whether a query failed on reaching for an issue's relations, as it may when one leads into a private team.
pub(super) fn is_about_relations(reply: &Reply) -> bool {
    let steps = reply
        .errors()
        .iter()
        .flat_map(|error| error["path"].as_array().into_iter().flatten());
    steps.into_iter().any(|step| step == "inverseRelations")
}

pub(super) fn is_too_complex(reply: &Reply) -> bool {
    reply.words().to_ascii_lowercase().contains("too complex")
}

pub(super) fn incomplete() -> Error {
    Error::new(ErrorKind::Transient, "Linear's answer was incomplete").hint("try again later")
}
