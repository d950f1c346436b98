//! Issues as GitHub gives them, and the tickets that they stand for.

use qrspi_model::{Blocker, Progress, Result, Ticket, TicketStatus, TicketText};
use serde::Deserialize;

use super::ticket_id;
use crate::http::paging::Page;
use crate::issue_text;
use crate::placeholder;
use crate::text::Time;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issue {
    pub id: String,
    pub number: u32,
    url: String,
    title: String,
    body: String,
    #[serde(flatten)]
    pub state: State,
    repository: RepositoryName,
    pub editor: Option<Actor>,
    pub last_edited_at: Option<Time>,
    pub assignees: List<Person>,
    labels: List<Label>,
    /// Only the latest.
    comments: List<Comment>,
    /// `None` on a server that has no dependencies.
    blocked_by: Option<Dependencies>,
    #[serde(flatten)]
    pub history: History,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct History {
    pub user_content_edits: Page<Edit>,
    /// Oldest first.
    pub timeline_items: Page<Event>,
}

#[derive(Deserialize)]
pub(super) struct List<T> {
    pub nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct State {
    state: String,
    state_reason: Option<String>,
}

impl State {
    /// How the issue ended, if it is closed. One closed before GitHub had reasons has none.
    pub fn closed_status(&self) -> Option<TicketStatus> {
        if self.state == "OPEN" {
            return None;
        }
        Some(match self.state_reason.as_deref() {
            Some("NOT_PLANNED" | "DUPLICATE") => TicketStatus::Cancelled,
            _ => TicketStatus::Done,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryName {
    id: String,
    #[serde(default)]
    name_with_owner: String,
}

#[derive(Deserialize)]
pub(super) struct Actor {
    #[serde(rename = "__typename")]
    pub kind: String,
    pub login: String,
}

#[derive(Deserialize)]
pub(super) struct Person {
    login: String,
}

#[derive(Deserialize)]
pub(super) struct Label {
    name: String,
}

impl Label {
    pub fn is(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Comment {
    pub id: String,
    pub body: String,
    viewer_did_author: bool,
}

impl Comment {
    /// Anybody can type the marker, so the author counts too.
    pub fn is_our_report(&self) -> bool {
        self.viewer_did_author && issue_text::is_progress_comment(&self.body)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dependencies {
    total_count: usize,
    nodes: Option<Vec<Option<Dependency>>>,
}

#[derive(Deserialize)]
struct Dependency {
    id: String,
    number: u32,
    #[serde(flatten)]
    state: State,
    repository: RepositoryName,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edit {
    pub edited_at: Time,
    pub editor: Option<Actor>,
}

/// A label was applied, or with no label, the title was changed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Event {
    pub created_at: Time,
    pub actor: Option<Actor>,
    pub label: Option<Label>,
}

/// What an issue's history says of its entry label.
pub(super) struct Entry {
    /// The issue's status while it is open.
    pub status: TicketStatus,
    /// Who, without write access, changed its text after a writer labelled it.
    pub tampered_by: Option<String>,
}

impl Issue {
    pub fn has_label(&self, name: &str) -> bool {
        self.labels.nodes.iter().any(|label| label.is(name))
    }

    fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.blocked_by
            .iter()
            .flat_map(|list| list.nodes.iter().flatten().flatten())
    }

    pub fn waits_for(&self, other: &Self) -> bool {
        self.dependencies()
            .any(|dependency| dependency.id == other.id)
    }

    fn blockers(&self) -> Result<Vec<Blocker>> {
        let mut blockers = Vec::new();
        for other in self.dependencies() {
            let id = if other.repository.id == self.repository.id {
                ticket_id(other.number)?
            } else {
                placeholder::foreign_id(&other.repository.name_with_owner, other.number)?
            };
            let status = other
                .state
                .closed_status()
                .unwrap_or(TicketStatus::Other("open".into()));
            blockers.push(Blocker {
                id,
                status: Some(status),
            });
        }
        let total = self.blocked_by.as_ref().map_or(0, |list| list.total_count);
        if total > blockers.len() {
            blockers.push(placeholder::unreadable_blocker()?);
        }
        Ok(blockers)
    }

    pub fn ticket(self, entry: Entry) -> Result<Ticket> {
        let blockers = self.blockers()?;
        let status = self.state.closed_status().unwrap_or(entry.status);
        let report = self
            .comments
            .nodes
            .iter()
            .find(|comment| comment.is_our_report());
        let progress = match status {
            TicketStatus::Done => Some(Progress::Done),
            TicketStatus::Cancelled => None,
            _ => report
                .and_then(|report| issue_text::progress_in(&report.body))
                .filter(|told| *told != Progress::Done),
        };
        let text = match entry.tampered_by {
            Some(_) => TicketText::default(),
            None => TicketText {
                title: self.title,
                body: issue_text::split_key(&self.body).1,
            },
        };
        Ok(Ticket {
            assignee: self
                .assignees
                .nodes
                .into_iter()
                .next()
                .map(|person| person.login),
            blockers,
            labels: self
                .labels
                .nodes
                .into_iter()
                .map(|label| label.name)
                .collect(),
            url: Some(self.url),
            progress,
            tampered_by: entry.tampered_by,
            ..Ticket::new(text, status)
        })
    }
}
