//! Sends GraphQL operations, and says what their errors mean.

use graphql_client::GraphQLQuery;

use qrspi_model::{Context, Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::GitHub;
use super::error::{GitHubError, forbidden, incomplete, refusal, status_error};
use crate::http::{Effect, Reply, Request, UNKNOWN_OUTCOME_HINT, try_later};

/// How each line that selects a native stack begins. Queries keep such a selection on one line.
const STACK_LINE: &str = "stack {";

impl GitHub {
    /// Sends an operation, without its stack fields if the server has none. The reply may hold
    /// errors.
    pub(super) fn execute<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
        effect: Effect,
    ) -> Result<Reply> {
        let operation = Q::build_query(variables);
        let variables = serde_json::to_value(operation.variables).context("can't form a query")?;
        let send = |query: &str| self.send(query, operation.operation_name, &variables, effect);
        if !operation.query.lines().any(selects_stack) {
            return send(operation.query);
        }
        if self.has_stacks.get() != Some(&false) {
            let reply = send(operation.query)?;
            if !lacks_field(&reply, "stack") {
                if reply.json["data"].is_object() {
                    let _ = self.has_stacks.set(true);
                }
                return Ok(reply);
            }
            let _ = self.has_stacks.set(false);
        }
        let lines: Vec<_> = operation
            .query
            .lines()
            .filter(|line| !selects_stack(line))
            .collect();
        send(&lines.join("\n"))
    }

    /// Sends the operation called `name` in the document `query`, as it is.
    pub(super) fn send(
        &self,
        query: &str,
        name: &str,
        variables: &Value,
        effect: Effect,
    ) -> Result<Reply> {
        let body = json!({ "query": query, "operationName": name, "variables": variables });
        let request = Request::graphql(&self.graphql_url, body, effect);
        self.transport.send(&request, &*self.credentials)
    }

    /// Runs a query, all of which must succeed.
    pub(super) fn query<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
    ) -> Result<Q::ResponseData> {
        let reply = self.execute::<Q>(variables, Effect::Read)?;
        self.data::<Q>(&reply, Effect::Read)
    }

    /// Runs a mutation, once.
    pub(super) fn mutate<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
    ) -> Result<Q::ResponseData> {
        let reply = self.execute::<Q>(variables, Effect::Write)?;
        self.data::<Q>(&reply, Effect::Write)
    }

    /// The data of a reply that has no errors.
    pub(super) fn data<Q: GraphQLQuery>(
        &self,
        reply: &Reply,
        effect: Effect,
    ) -> Result<Q::ResponseData> {
        if !reply.is_success() || !reply.errors().is_empty() {
            return Err(self.error(reply, effect));
        }
        Q::ResponseData::deserialize(&reply.json["data"]).map_err(|error| reply.unexpected(error))
    }

    /// What a failed operation amounts to.
    pub(super) fn error(&self, reply: &Reply, effect: Effect) -> Error {
        let message = reply.message();
        let first = match reply.errors().first() {
            Some(first) if reply.is_success() => first,
            // There is no GraphQL endpoint at this address.
            _ if matches!(reply.status, 404 | 405) => return reply.unexpected(message),
            _ => return status_error(reply),
        };
        if reply.errors().iter().any(is_missing_repository) {
            return self.no_repository();
        }
        // An error with no type is a refusal only if it is about the mutation itself, and is not
        // the server's own.
        let is_about_mutation = first["path"].as_array().is_some_and(|path| path.len() == 1);
        let is_refusal = effect == Effect::Write
            && is_about_mutation
            && !message.contains("Something went wrong");
        match first["type"].as_str().unwrap_or_default() {
            "FORBIDDEN" | "INSUFFICIENT_SCOPES" => forbidden(message),
            "NOT_FOUND" | "UNPROCESSABLE" => refusal(message),
            "" if is_refusal => refusal(message),
            _ if first["extensions"]["code"] == "undefinedField" => Error::failed(message)
                .with_source(GitHubError::UnknownField)
                .hint("this GitHub server is older than qrspi supports"),
            _ if effect == Effect::Write => try_later(message)
                .with_source(GitHubError::Internal)
                .hint(UNKNOWN_OUTCOME_HINT),
            _ => try_later(message).with_source(GitHubError::Internal),
        }
    }

    pub(super) fn no_repository(&self) -> Error {
        Error::failed(format!(
            "GitHub has no repository {}/{} that this token can see",
            self.rest.owner, self.rest.repo
        ))
        .with_source(GitHubError::NoRepository)
        .hint("check the remote's URL, and that the token is allowed to use that repository")
    }
}

pub(super) fn is_missing_repository(error: &Value) -> bool {
    error["type"] == "NOT_FOUND" && error["path"] == json!(["repository"])
}

/// Whether the server ran nothing, because its schema has no `field`.
pub(super) fn lacks_field(reply: &Reply, field: &str) -> bool {
    let names_it = |error: &Value| {
        let message = error["message"].as_str().unwrap_or_default();
        error["extensions"]["fieldName"] == field
            || message.contains(&format!("Field '{field}' doesn't exist"))
    };
    reply.json["data"].is_null() && reply.errors().iter().any(names_it)
}

/// Every node of a page, none of which may be missing.
pub(super) fn all_nodes<T>(nodes: Option<Vec<Option<T>>>) -> Result<Vec<T>> {
    nodes
        .and_then(|nodes| nodes.into_iter().collect())
        .ok_or_else(incomplete)
}

fn selects_stack(line: &str) -> bool {
    line.trim_start().starts_with(STACK_LINE)
}
