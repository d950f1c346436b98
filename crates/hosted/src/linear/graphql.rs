//! Sends GraphQL operations.

use graphql_client::GraphQLQuery;

use qrspi_model::{Context, Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Linear;
use super::error::{self, URL_HINT};
use crate::http::paging::Page;
use crate::http::{Effect, Reply, Request, UNKNOWN_OUTCOME_HINT};

impl Linear {
    /// Sends an operation. The reply may hold errors.
    pub(super) fn execute<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
        effect: Effect,
    ) -> Result<Reply> {
        let body = serde_json::to_value(Q::build_query(variables)).context("can't form a query")?;
        let request = Request::graphql(&self.url, body, effect);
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
        let result = match data(&reply, "") {
            Err(error) if error.is_retryable() => return Err(error.hint(UNKNOWN_OUTCOME_HINT)),
            result => result?,
        };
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
            let reply = self.execute::<Q>(variables(after.clone()), Effect::Read)?;
            let page: Page<T> = data(&reply, pointer)?;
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
        return Err(error::from_reply(reply));
    }
    let value = reply.json["data"].pointer(pointer).unwrap_or(&Value::Null);
    T::deserialize(value).map_err(|why| reply.unexpected(why).hint(URL_HINT))
}
