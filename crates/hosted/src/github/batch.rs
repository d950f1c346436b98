//! Reads many nodes by id, in batches that shrink when GitHub finds them too heavy.

use std::sync::Arc;

use graphql_client::GraphQLQuery;
use qrspi_model::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::GitHub;
use super::error::{ACTIONS_HINT, forbidden, incomplete};
use super::graphql::is_missing_repository;
use crate::http::{Effect, Reply, parallel, try_later};

/// After this many batches in a row have worked, a size that was halved is doubled.
const SUCCESSES_TO_GROW: u32 = 8;
/// After this many single nodes in a row have failed, the fault is the server's, and the rest are
/// not tried.
const FAILURES_TO_GIVE_UP: u32 = 2;

/// One node, and the errors that came beside it.
pub(super) struct Fetched<T> {
    pub node: T,
    pub gaps: Vec<Gap>,
    /// The reply's `repository`, if the query asks for that.
    pub repository: Arc<Value>,
}

/// An error that left part of a node null.
#[derive(Clone, PartialEq)]
pub(super) struct Gap {
    /// The fields that lead to that part, like `reviews.nodes.author`.
    pub path: String,
    pub message: String,
    /// Whether the token may not see it, which time will not mend.
    pub is_refusal: bool,
}

impl Gap {
    pub fn into_error(self) -> Error {
        let words = match self.path.split('.').next() {
            Some(field) if !field.is_empty() => format!("{field}: {}", self.message),
            _ => self.message,
        };
        match self.path.rsplit('.').next() {
            _ if !self.is_refusal => try_later(words),
            Some("workflowRun") => forbidden(words).hint(ACTIONS_HINT),
            _ => forbidden(words),
        }
    }
}

impl<T> Fetched<T> {
    /// The node, if no error came with it.
    pub fn whole(self) -> Result<T> {
        match self.gaps.into_iter().next() {
            Some(gap) => Err(gap.into_error()),
            None => Ok(self.node),
        }
    }
}

impl GitHub {
    /// Runs a query of `nodes(ids:)` over `ids`, at most `max_batch` at a time, and gives one
    /// result for each id, in order.
    pub(super) fn nodes<Q: GraphQLQuery, T: DeserializeOwned + Send>(
        &self,
        ids: &[String],
        max_batch: usize,
        variables: impl Fn(Vec<String>) -> Q::Variables + Sync,
    ) -> Vec<Result<Fetched<T>>> {
        if ids.is_empty() {
            return Vec::new();
        }
        // Each thread takes a run of whole batches, so that it can adapt their size as it goes.
        let batches_per_thread = ids
            .len()
            .div_ceil(max_batch)
            .div_ceil(parallel::MAX_REQUESTS);
        let shares: Vec<_> = ids.chunks(batches_per_thread * max_batch).collect();
        let results = parallel::map(&shares, |ids| {
            self.read_in_batches::<Q, T>(ids, max_batch, &variables)
        });
        results.into_iter().flatten().collect()
    }

    /// Reads `ids`, one batch after another.
    fn read_in_batches<Q: GraphQLQuery, T: DeserializeOwned>(
        &self,
        ids: &[String],
        max_batch: usize,
        variables: &impl Fn(Vec<String>) -> Q::Variables,
    ) -> Vec<Result<Fetched<T>>> {
        let mut results = Vec::with_capacity(ids.len());
        let mut size = max_batch;
        let mut successes = 0;
        let mut failures = 0;
        while results.len() < ids.len() {
            let unread = &ids[results.len()..];
            let batch = &unread[..size.min(unread.len())];
            let effect = if batch.len() > 1 {
                Effect::Batch
            } else {
                Effect::Read
            };
            let error = match self.execute::<Q>(variables(batch.to_vec()), effect) {
                Ok(reply) if batch.len() > 1 && is_too_heavy(&reply) => {
                    size = batch.len().div_ceil(2);
                    successes = 0;
                    continue;
                }
                Ok(reply) if reply.errors().iter().any(is_missing_repository) => {
                    self.no_repository()
                }
                Ok(reply) if reply.json["data"]["nodes"].is_array() => {
                    let repository = Arc::new(reply.json["data"]["repository"].clone());
                    results.extend((0..batch.len()).map(|it| node(&reply, it, &repository)));
                    successes += 1;
                    failures = 0;
                    if successes % SUCCESSES_TO_GROW == 0 {
                        size = max_batch.min(size * 2);
                    }
                    continue;
                }
                Ok(reply) => self.error(&reply, Effect::Read),
                Err(error) => error,
            };
            failures += 1;
            let may_be_this_node = batch.len() == 1
                && error.kind == ErrorKind::Transient
                && failures < FAILURES_TO_GIVE_UP;
            let end = if may_be_this_node {
                results.len() + 1
            } else {
                ids.len()
            };
            results.resize_with(end, || Err(error.clone()));
        }
        results
    }

    /// Like [`nodes`](Self::nodes), for the further pages of one node.
    pub(super) fn one_node<Q: GraphQLQuery, T: DeserializeOwned>(
        &self,
        id: &str,
        variables: impl Fn(Vec<String>) -> Q::Variables,
    ) -> Result<Fetched<T>> {
        self.read_in_batches::<Q, T>(&[id.into()], 1, &variables)
            .pop()
            .unwrap_or_else(|| Err(incomplete()))
    }
}

/// The node at `index` in a reply. One that is null, as a PR is just after it was opened, is a
/// stale read.
fn node<T: DeserializeOwned>(
    reply: &Reply,
    index: usize,
    repository: &Arc<Value>,
) -> Result<Fetched<T>> {
    // An error that names no node may touch any of them.
    let touches = |error: &&Value| {
        error["path"][1]
            .as_u64()
            .is_none_or(|at| at == index as u64)
    };
    let errors: Vec<_> = reply.errors().iter().filter(touches).collect();
    let gap = |error: &&Value| {
        let steps = error["path"].as_array().into_iter().flatten().skip(2);
        let fields: Vec<_> = steps.filter_map(Value::as_str).collect();
        let message = error["message"].as_str();
        Gap {
            path: fields.join("."),
            message: reply.one_line(message.unwrap_or("GitHub reported an error")),
            is_refusal: error["type"] == "FORBIDDEN" || error["type"] == "INSUFFICIENT_SCOPES",
        }
    };
    let mut gaps: Vec<_> = errors.iter().map(gap).collect();
    gaps.dedup();
    let data = &reply.json["data"];
    if data["nodes"][index].is_null() {
        if let Some(refusal) = gaps.iter().find(|gap| gap.is_refusal) {
            return Err(refusal.clone().into_error());
        }
        let mut error = Error::stale("GitHub did not show it");
        for gap in gaps {
            error = error.because(gap.into_error());
        }
        return Err(error);
    }
    let node = T::deserialize(&data["nodes"][index]).map_err(|error| reply.unexpected(error))?;
    Ok(Fetched {
        node,
        gaps,
        repository: repository.clone(),
    })
}

/// Whether a smaller batch might work. A timeout is a 502 or 504, or a 200 with an error of no type
/// and no data.
pub(super) fn is_too_heavy(reply: &Reply) -> bool {
    let is_over_limit = |error: &Value| {
        matches!(
            error["type"].as_str(),
            Some("RESOURCE_LIMITS_EXCEEDED" | "MAX_NODE_LIMIT_EXCEEDED")
        )
    };
    let is_bare = |error: &Value| error["type"].is_null() && error["extensions"]["code"].is_null();
    reply.status >= 500
        || reply.errors().iter().any(is_over_limit)
        || (reply.json["data"].is_null() && reply.errors().iter().any(is_bare))
}
