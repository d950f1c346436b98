//! Reads issues, a hundred at a time, or fewer when GitHub finds that too heavy.

use std::collections::{BTreeMap, BTreeSet};

use graphql_client::GraphQLQuery;
use qrspi_model::{Context, Error, ErrorKind, Result, TicketId};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::records::{History, Issue};
use super::{Issues, PREFIX, Tickets, ticket_id, turned_off};
use crate::github::batch::is_too_heavy;
use crate::github::graphql::{incomplete, lacks_field};
use crate::github::queries::{self as q, issue_history, issues_by_number, open_issues};
use crate::paging::PageInfo;
use crate::transport::{Effect, Reply};

const PAGE: usize = 100;
/// A batch of this size that fails is not too heavy: the fault is the server's.
const SMALLEST_PAGE: usize = 10;
const DEPENDENCY_LINE: &str = "blockedBy(";
const NUMBER_LINE: &str = "n1: issue(number: 1)";

type Found = BTreeMap<TicketId, Result<Issue>>;

impl Issues {
    /// Every open issue, or only those that have the entry label.
    pub(super) fn open(&self, labelled: bool) -> Result<Found> {
        let mut found = Found::new();
        let mut after = None;
        let mut size = PAGE;
        loop {
            let (owner, repo) = self.hub.names();
            let labels = labelled.then(|| vec![self.label.clone()]);
            let variables = open_issues::Variables {
                owner,
                repo,
                labels,
                first: size as i64,
                after: after.clone(),
            };
            let Some(reply) = self.batch::<q::OpenIssues>(variables, &[], size)? else {
                size /= 2;
                continue;
            };
            let repository = &reply.json["data"]["repository"];
            if repository["hasIssuesEnabled"] == false {
                return Err(turned_off());
            }
            let failed = || self.hub.error(&reply, Effect::Read);
            for (index, node) in repository["issues"]["nodes"]
                .as_array()
                .ok_or_else(failed)?
                .iter()
                .enumerate()
            {
                // A list with a hole in it is no list: nothing says which issue is missing.
                let id = ticket_id(u32::deserialize(&node["number"]).map_err(|_| failed())?)?;
                found.insert(
                    id,
                    issue(
                        &reply,
                        node,
                        &[
                            json!("repository"),
                            json!("issues"),
                            json!("nodes"),
                            json!(index),
                        ],
                    ),
                );
            }
            let page = PageInfo::deserialize(&repository["issues"]["pageInfo"])
                .map_err(|_| incomplete())?;
            after = page.next(after.as_ref())?;
            if after.is_none() {
                return Ok(found);
            }
        }
    }

    /// Those of `ids` that are issues. GitHub finds no issue by a PR's number.
    pub(super) fn numbered(&self, ids: &[TicketId]) -> Result<Found> {
        let ours = ids
            .iter()
            .filter(|id| id.prefix() == PREFIX && i32::try_from(id.number()).is_ok());
        let numbers = Vec::from_iter(ours.map(TicketId::number).collect::<BTreeSet<_>>());
        let mut found = Found::new();
        let mut rest = numbers.as_slice();
        let mut size = PAGE;
        while !rest.is_empty() {
            let (owner, repo) = self.hub.names();
            let (batch, later) = rest.split_at(size.min(rest.len()));
            let variables = issues_by_number::Variables { owner, repo };
            let Some(reply) = self.batch::<q::IssuesByNumber>(variables, batch, batch.len())?
            else {
                size = batch.len() / 2;
                continue;
            };
            for &number in batch {
                let alias = format!("n{number}");
                let node = &reply.json["data"]["repository"][&alias];
                let path = [json!("repository"), json!(alias)];
                let is_absent =
                    |error: &Value| error["type"] == "NOT_FOUND" && steps(error) == path;
                if !reply.errors().iter().any(is_absent) {
                    found.insert(ticket_id(number)?, issue(&reply, node, &path));
                }
            }
            rest = later;
        }
        Ok(found)
    }

    /// Asks for `size` issues, and for each of `numbers` where the query has a line for that. `None` means too many.
    fn batch<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
        numbers: &[u32],
        size: usize,
    ) -> Result<Option<Reply>> {
        let operation = Q::build_query(variables);
        let variables = serde_json::to_value(operation.variables).context("can't form a query")?;
        let effect = if size > SMALLEST_PAGE {
            Effect::Batch
        } else {
            Effect::Read
        };
        loop {
            let with_dependencies = self.lacks_dependencies.get().is_none();
            let query = document(operation.query, numbers, with_dependencies);
            let reply = self
                .hub
                .send(&query, operation.operation_name, &variables, effect)?;
            if with_dependencies && lacks_field(&reply, "blockedBy") {
                let _ = self.lacks_dependencies.set(());
            } else if effect == Effect::Batch && is_too_heavy(&reply) {
                return Ok(None);
            } else if reply.json["data"]["repository"].is_object() {
                return Ok(Some(reply));
            } else {
                return Err(self.hub.error(&reply, Effect::Read));
            }
        }
    }

    /// What is at `pointer` under the repository, in the reply to a query that must succeed in full.
    pub(super) fn part<Q: GraphQLQuery, T: DeserializeOwned>(
        &self,
        variables: Q::Variables,
        pointer: &str,
    ) -> Result<T> {
        let operation = Q::build_query(variables);
        let effect = Effect::Read;
        let variables = serde_json::to_value(operation.variables).context("can't form a query")?;
        let query = document(
            operation.query,
            &[],
            self.lacks_dependencies.get().is_none(),
        );
        let reply = self
            .hub
            .send(&query, operation.operation_name, &variables, effect)?;
        if !reply.is_success() || !reply.errors().is_empty() {
            return Err(self.hub.error(&reply, effect));
        }
        let value = reply.json["data"]["repository"]
            .pointer(pointer)
            .ok_or_else(incomplete)?;
        T::deserialize(value).map_err(|why| reply.unexpected(why))
    }

    /// Reads the rest of a long history.
    pub(super) fn finish(&self, mut issue: Issue) -> Result<Issue> {
        let History {
            user_content_edits: edits,
            timeline_items: events,
        } = &mut issue.history;
        while edits.page_info.has_next_page || events.page_info.has_next_page {
            let (owner, repo) = self.hub.names();
            let edits_after = edits.page_info.end_cursor.clone();
            let events_after = events.page_info.end_cursor.clone();
            let number = issue.number.into();
            let variables = issue_history::Variables {
                owner,
                repo,
                number,
                edits_after,
                events_after,
            };
            let more: History = self.part::<q::IssueHistory, _>(variables, "/issue")?;
            edits.append(more.user_content_edits)?;
            events.append(more.timeline_items)?;
        }
        Ok(issue)
    }

    pub(super) fn tickets(&self, issues: Found) -> Result<Tickets> {
        self.meet(issues.values().flatten())?;
        let mut tickets = Tickets::new();
        for (id, issue) in issues {
            // An outage, or a token that may not ask who can write, would fail every other issue in turn.
            let ticket = match issue.map(|issue| self.finish(issue)) {
                Ok(Ok(issue)) => {
                    let entry = self.entry(&issue)?;
                    issue.ticket(entry)
                }
                Ok(Err(error))
                    if matches!(error.kind, ErrorKind::Transient | ErrorKind::Cancelled) =>
                {
                    return Err(error);
                }
                Ok(Err(error)) | Err(error) => Err(error),
            };
            tickets.insert(id, ticket);
        }
        Ok(tickets)
    }
}

/// `query`, with its line for one issue repeated for each of `numbers`, if there are any.
fn document(query: &str, numbers: &[u32], with_dependencies: bool) -> String {
    let lines = query
        .lines()
        .map(str::trim)
        .filter(|line| with_dependencies || !line.starts_with(DEPENDENCY_LINE));
    let written = lines.map(|line| {
        match line
            .strip_prefix(NUMBER_LINE)
            .filter(|_| !numbers.is_empty())
        {
            Some(selection) => numbers
                .iter()
                .map(|n| format!("n{n}: issue(number: {n}){selection}\n"))
                .collect(),
            None => format!("{line}\n"),
        }
    });
    written.collect()
}

fn steps(error: &Value) -> &[Value] {
    error["path"].as_array().map_or(&[], Vec::as_slice)
}

/// The issue at `path` in a reply. An error may have hidden an edit, so the only one borne is that of a single blocker.
fn issue(reply: &Reply, node: &Value, path: &[Value]) -> Result<Issue> {
    let spoils = |error: &&Value| match steps(error).strip_prefix(path) {
        Some([field, _, _, ..]) => field != "blockedBy" || node.is_null(),
        Some(_) => true,
        None => path.starts_with(steps(error)),
    };
    if let Some(error) = reply.errors().iter().find(spoils) {
        let words = reply.one_line(error["message"].as_str().unwrap_or_default());
        return Err(if error["type"] == "FORBIDDEN" {
            Error::failed(words).hint(super::ACCESS_HINT)
        } else {
            incomplete().because(words)
        });
    }
    Issue::deserialize(node).map_err(|why| reply.unexpected(why))
}
