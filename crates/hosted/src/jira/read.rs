//! Finds and reads issues, and their comments and images.

use std::collections::BTreeSet;

use qrspi_model::{Discussion, Error, Progress, Result, TicketComment, TicketId, TicketStatus};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::records::{FIELDS, Issue, Named, REVIEWS, User};
use super::rest::quoted;
use super::{Jira, Tickets, to_markdown};
use crate::discussion::{Found, MAX_IMAGE_BYTES};
use crate::http::parallel;
use crate::text::url_encode;

pub(super) const BULK: usize = 100;

/// Cloud's tokens have been seen to lead round in a circle.
const MAX_PAGES: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    issues: Vec<Issue>,
    next_page_token: Option<String>,
    total: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comment {
    author: Option<User>,
    body: Value,
    #[serde(default)]
    rendered_body: Value,
    /// Set if only some roles may see it.
    visibility: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    id: String,
    author: Option<User>,
    mime_type: Option<String>,
    content: String,
}

impl Jira {
    pub(super) fn issue(&self, key: &str) -> Result<Option<Issue>> {
        let expand = if self.is_cloud() {
            ""
        } else {
            "&expand=renderedFields"
        };
        match self.get(&format!("/issue/{key}?fields={}{expand}", FIELDS.join(",")))? {
            reply if reply.status == 404 => Ok(None),
            reply => reply.parse(),
        }
    }

    /// The issues with `keys` as they are now, which a search may not show. One that has moved has
    /// its new key.
    pub(super) fn issues(&self, keys: &[String]) -> Result<Vec<Issue>> {
        if !self.is_cloud() {
            let read = parallel::map(keys, |key| self.issue(key)).into_iter();
            return read.filter_map(Result::transpose).collect();
        }
        let mut issues = Vec::new();
        for keys in keys.chunks(BULK) {
            let body = json!({"issueIdsOrKeys": keys, "fields": FIELDS});
            issues.extend(
                self.query("/issue/bulkfetch", body)?
                    .parse::<Page>()?
                    .issues,
            );
        }
        Ok(issues)
    }

    pub(super) fn read_tickets(&self, ids: &[TicketId]) -> Result<Tickets> {
        let ids = BTreeSet::from_iter(ids.iter().filter(|id| !id.is_subtask()));
        let issues = self.issues(&Vec::from_iter(ids.iter().map(ToString::to_string)))?;
        let mut tickets = Tickets::new();
        for id in &ids {
            let key = id.to_string();
            let ticket = match issues.iter().find(|issue| issue.key == key) {
                Some(issue) => Some(self.ticket(issue)),
                None => self.issue(&key)?.map(|moved| self.ticket(&moved)),
            };
            tickets.extend(ticket.map(|ticket| ((*id).clone(), ticket)));
        }
        if tickets.len() < ids.len() {
            self.myself()?;
        }
        Ok(tickets)
    }

    /// At least `wanted` of the issues that `jql` finds. On Cloud they have only their keys.
    pub(super) fn search(&self, jql: &str, wanted: usize) -> Result<Vec<Issue>> {
        let mut issues = Vec::new();
        let (path, mut body) = match self.is_cloud() {
            true => (
                "/search/jql",
                json!({"fields": ["key"], "maxResults": wanted.min(5_000)}),
            ),
            false => {
                let body = json!({"fields": FIELDS, "expand": ["renderedFields"], "maxResults": wanted.min(BULK)});
                ("/search", body)
            }
        };
        body["jql"] = jql.into();
        for _ in 0..MAX_PAGES {
            let reply = self.query(path, body.clone())?;
            if reply.status == 400 {
                self.myself()?;
                return Err(Error::usage("Jira refuses the search")
                    .because(reply.message())
                    .hint("check `project`, `jql` and `statuses` under [tracker]"));
            }
            let page: Page = reply.parse()?;
            let is_empty = page.issues.is_empty();
            issues.extend(page.issues);
            match (page.next_page_token, page.total) {
                _ if issues.len() >= wanted => return Ok(issues),
                (Some(token), _) => body["nextPageToken"] = token.into(),
                (_, Some(total)) if issues.len() < total && !is_empty => {
                    body["startAt"] = issues.len().into();
                }
                _ if issues.is_empty() => return self.myself().map(|_| issues),
                _ => return Ok(issues),
            }
        }
        Err(Error::failed("Jira's list has no end").hint("narrow the scope with `tracker.jql`"))
    }

    /// The tickets in scope that have not ended, and that `more` of JQL lets through.
    pub(super) fn unfinished(&self, more: &str) -> Result<Tickets> {
        let jql = format!(
            "{} AND statusCategory != Done{more} ORDER BY key",
            self.scope()?
        );
        let mut issues = self.search(&jql, usize::MAX)?;
        if self.is_cloud() {
            issues = self.issues(&Vec::from_iter(issues.into_iter().map(|it| it.key)))?;
        }
        let mut tickets = Tickets::new();
        for issue in &issues {
            let id = issue.key.parse().map_err(|error: Error| {
                error.hint("a project whose key has an underscore is not supported")
            })?;
            if !matches!(
                self.status(issue),
                Some(TicketStatus::Done | TicketStatus::Cancelled)
            ) {
                tickets.insert(id, self.ticket(issue));
            }
        }
        Ok(tickets)
    }

    fn scope(&self) -> Result<String> {
        let config = &self.config;
        let mut parts = Vec::new();
        parts.extend(
            config
                .project
                .iter()
                .map(|it| format!("project = {}", quoted(it))),
        );
        parts.extend(
            config
                .jql
                .iter()
                .map(|jql| format!("({})", without_order(jql))),
        );
        if parts.is_empty() {
            return Err(Error::usage(format!("{}: Jira needs a scope", config.file))
                .hint("set `tracker.project` to a project's key, or `tracker.jql` to a filter"));
        }
        parts.extend(
            config
                .label
                .iter()
                .map(|it| format!("labels = {}", quoted(it))),
        );
        Ok(parts.join(" AND "))
    }

    fn statuses_before_done(&self) -> impl Iterator<Item = &str> {
        let reviews = REVIEWS.into_iter().map(|it| self.status_for(it));
        [self.selected_status()].into_iter().chain(reviews)
    }

    pub(super) fn active_statuses(&self) -> String {
        let names: Vec<_> = self.statuses_before_done().map(quoted).collect();
        format!(" AND status in ({})", names.join(", "))
    }

    pub(super) fn check_setup(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct OfType {
            statuses: Vec<Named>,
        }
        let myself = self.myself()?;
        if let Some(project) = &self.config.project {
            let path = format!("/project/{}/statuses", url_encode(project));
            let types: Vec<OfType> = self.get(&path)?.parse()?;
            let known = types.iter().flat_map(|it| &it.statuses);
            let known: BTreeSet<_> = known.map(|status| status.name.as_str()).collect();
            let mut wanted = self
                .statuses_before_done()
                .chain([self.status_for(Progress::Done)]);
            let is_known = |name: &str| {
                known
                    .iter()
                    .any(|it| it.to_lowercase() == name.to_lowercase())
            };
            if let Some(missing) = wanted.find(|name| !is_known(name)) {
                let known = Vec::from_iter(known).join(", ");
                return Err(Error::usage(format!("{project} has no status {missing:?}"))
                    .hint(format!("name yours in [tracker.statuses]; it has {known}")));
            }
        }
        let count = self.unfinished(&self.active_statuses())?.len();
        let name = myself["displayName"].as_str().unwrap_or_default();
        Ok(format!(
            "logged in to Jira as {name}; tickets selected or in review: {count}"
        ))
    }

    pub(super) fn read_discussion(&self, id: &TicketId) -> Result<Discussion> {
        let query = "orderBy=-created&maxResults=100&expand=renderedBody";
        let reply = self.get(&format!("/issue/{id}/comment?{query}"))?.ok()?;
        let newest_first = Vec::<Comment>::deserialize(&reply.json["comments"]);
        let newest_first = newest_first.map_err(|why| reply.unexpected(why))?;
        let mut found = Found {
            images_in_description: self.images(id)?,
            comments: Vec::new(),
            has_older: reply.json["total"].as_u64() > Some(newest_first.len() as u64),
        };
        // What is kept from some members must not reach a PR by way of a prompt.
        for comment in newest_first
            .into_iter()
            .rev()
            .filter(|it| it.visibility.is_none())
        {
            if let Some(member) = comment.author.filter(User::is_member) {
                let body = to_markdown::convert(&comment.body, &comment.rendered_body);
                let author = member.display_name;
                found
                    .comments
                    .push((TicketComment { author, body }, Vec::new()));
            }
        }
        found.within_limits(|url| {
            self.transport
                .download(url, Some(&self.login), MAX_IMAGE_BYTES)
        })
    }

    /// The images that members have attached. Only an address of this site gets the token.
    fn images(&self, id: &TicketId) -> Result<Vec<Url>> {
        let reply = self.get(&format!("/issue/{id}?fields=attachment"))?.ok()?;
        let attached = Option::<Vec<Attachment>>::deserialize(&reply.json["fields"]["attachment"]);
        let mut attached = attached
            .map_err(|why| reply.unexpected(why))?
            .unwrap_or_default();
        attached.retain(|it| {
            it.mime_type
                .as_ref()
                .is_some_and(|kind| kind.starts_with("image/"))
        });
        attached.retain(|it| it.author.as_ref().is_some_and(User::is_member));
        let address = |file: Attachment| match self.is_cloud() {
            true => self.api_url(&format!("/attachment/content/{}", url_encode(&file.id))),
            false => file.content,
        };
        let urls = attached.into_iter().flat_map(|it| Url::parse(&address(it)));
        Ok(urls
            .filter(|url| url.origin() == self.url.origin())
            .collect())
    }
}

/// A filter that is copied from Jira usually ends in an order, which can't stand in brackets.
fn without_order(jql: &str) -> &str {
    let order = jql.to_ascii_lowercase().rfind("order by ");
    let is_outside_quotes = |at: &usize| jql[..*at].matches('"').count().is_multiple_of(2);
    order
        .filter(is_outside_quotes)
        .map_or(jql, |at| &jql[..at])
        .trim()
}
