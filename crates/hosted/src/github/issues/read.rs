//! Reads issues, a hundred at a time, or fewer when GitHub finds that too heavy.

use std::collections::{BTreeMap, BTreeSet};

use graphql_client::GraphQLQuery;
use qrspi_model::{Context, ErrorKind, Result, TicketId};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::records::{History, Issue};
use super::{Issues, PREFIX, Tickets, ticket_id, turned_off};
use crate::github::batch::is_too_heavy;
use crate::github::error::{forbidden, incomplete};
use crate::github::graphql::lacks_field;
use crate::github::queries::{self, issue_history, issues_by_number, open_issues};
use crate::http::paging::PageInfo;
use crate::http::{Effect, Reply};

const PAGE: usize = 100;
/// A batch of this size that fails is not too heavy: the fault is the server's.
const SMALLEST_PAGE: usize = 10;
const DEPENDENCY_LINE: &str = "blockedBy(";
const NUMBER_LINE: &str = "n1: issue(number: 1)";

type Found = BTreeMap<TicketId, Result<Issue>>;

impl Issues {
    /// Every open issue, or only those that have `label`.
    pub(super) fn open_issues(&self, label: Option<&str>) -> Result<Found> {
        let mut found = Found::new();
        let mut after = None;
        let mut size = PAGE;
        loop {
            let (owner, repo) = self.github.names();
            let labels = label.map(|label| vec![label.to_owned()]);
            let variables = open_issues::Variables {
                owner,
                repo,
                labels,
                first: size as i64,
                after: after.clone(),
            };
            let Some(reply) = self.batch::<queries::OpenIssues>(variables, &[], size)? else {
                size /= 2;
                continue;
            };
            let repository = &reply.json["data"]["repository"];
            if repository["hasIssuesEnabled"] == false {
                return Err(turned_off());
            }
            let failed = || self.github.error(&reply, Effect::Read);
            let nodes = repository["issues"]["nodes"]
                .as_array()
                .ok_or_else(failed)?;
            for (index, node) in nodes.iter().enumerate() {
                // A null entry fails the whole list, since nothing says which issue is missing.
                let number = u32::deserialize(&node["number"]).map_err(|_| failed())?;
                let path = [
                    json!("repository"),
                    json!("issues"),
                    json!("nodes"),
                    json!(index),
                ];
                found.insert(ticket_id(number)?, issue(&reply, node, &path));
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
            .filter(|id| id.prefix() == PREFIX && !id.is_subtask())
            .filter(|id| i32::try_from(id.number()).is_ok());
        let numbers = Vec::from_iter(ours.map(TicketId::number).collect::<BTreeSet<_>>());
        let mut found = Found::new();
        let mut rest = numbers.as_slice();
        let mut size = PAGE;
        while !rest.is_empty() {
            let (owner, repo) = self.github.names();
            let (batch, later) = rest.split_at(size.min(rest.len()));
            let variables = issues_by_number::Variables { owner, repo };
            let Some(reply) =
                self.batch::<queries::IssuesByNumber>(variables, batch, batch.len())?
            else {
                size = batch.len() / 2;
                continue;
            };
            for &number in batch {
                let alias = format!("n{number}");
                let node = &reply.json["data"]["repository"][&alias];
                let path = [json!("repository"), json!(alias)];
                let is_absent =
                    |error: &Value| error["type"] == "NOT_FOUND" && error_path(error) == path;
                if !reply.errors().iter().any(is_absent) {
                    found.insert(ticket_id(number)?, issue(&reply, node, &path));
                }
            }
            rest = later;
        }
        Ok(found)
    }

    /// Asks for `size` issues, and for each of `numbers` where the query has a line for that.
    /// `None` means that GitHub found the batch too heavy.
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
                .github
                .send(&query, operation.operation_name, &variables, effect)?;
            if with_dependencies && lacks_field(&reply, "blockedBy") {
                let _ = self.lacks_dependencies.set(());
            } else if effect == Effect::Batch && is_too_heavy(&reply) {
                return Ok(None);
            } else if reply.json["data"]["repository"].is_object() {
                return Ok(Some(reply));
            } else {
                return Err(self.github.error(&reply, Effect::Read));
            }
        }
    }

    /// What is at `pointer` under the repository, in the reply to a query that must succeed in
    /// full.
    pub(super) fn query_part<Q: GraphQLQuery, T: DeserializeOwned>(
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
            .github
            .send(&query, operation.operation_name, &variables, effect)?;
        if !reply.is_success() || !reply.errors().is_empty() {
            return Err(self.github.error(&reply, effect));
        }
        let value = reply.json["data"]["repository"]
            .pointer(pointer)
            .ok_or_else(incomplete)?;
        T::deserialize(value).map_err(|why| reply.unexpected(why))
    }

    /// Reads the rest of a long history.
    pub(super) fn read_remaining_pages(&self, mut issue: Issue) -> Result<Issue> {
        let History {
            user_content_edits: edits,
            timeline_items: events,
        } = &mut issue.history;
        while edits.page_info.has_next_page || events.page_info.has_next_page {
            let (owner, repo) = self.github.names();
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
            let more: History = self.query_part::<queries::IssueHistory, _>(variables, "/issue")?;
            edits.append(more.user_content_edits)?;
            events.append(more.timeline_items)?;
        }
        Ok(issue)
    }

    pub(super) fn tickets(&self, issues: Found) -> Result<Tickets> {
        self.prefetch_writers(issues.values().flatten())?;
        let mut tickets = Tickets::new();
        for (id, issue) in issues {
            // An outage, or a token that may not ask who can write, would fail every other issue in
            // turn.
            let ticket = match issue.map(|issue| self.read_remaining_pages(issue)) {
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
    let mut document = String::new();
    for line in query.lines().map(str::trim) {
        if !with_dependencies && line.starts_with(DEPENDENCY_LINE) {
            continue;
        }
        match line.strip_prefix(NUMBER_LINE) {
            Some(selection) if !numbers.is_empty() => {
                for number in numbers {
                    document += &format!("n{number}: issue(number: {number}){selection}\n");
                }
            }
            _ => document += &format!("{line}\n"),
        }
    }
    document
}

fn error_path(error: &Value) -> &[Value] {
    error["path"].as_array().map_or(&[], Vec::as_slice)
}

/// The issue at `path` in a reply. An error may have hidden an edit, so any error in it fails the
/// issue, unless it is about a single blocker.
fn issue(reply: &Reply, node: &Value, path: &[Value]) -> Result<Issue> {
    let affects_issue = |error: &&Value| match error_path(error).strip_prefix(path) {
        Some([field, _, _, ..]) => field != "blockedBy" || node.is_null(),
        Some(_) => true,
        None => path.starts_with(error_path(error)),
    };
    if let Some(error) = reply.errors().iter().find(affects_issue) {
        let message = reply.one_line(error["message"].as_str().unwrap_or_default());
        return Err(if error["type"] == "FORBIDDEN" {
            forbidden(message)
        } else {
            incomplete().because(message)
        });
    }
    Issue::deserialize(node).map_err(|why| reply.unexpected(why))
}
