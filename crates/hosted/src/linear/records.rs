//! Issues as Linear gives them, and the tickets that they stand for.

use qrspi_model::{Blocker, Progress, Result, Ticket, TicketId, TicketStatus, TicketText};
use serde::Deserialize;

use super::settings::{Statuses, same_name};
use crate::http::paging::Page;
use crate::placeholder;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issue {
    pub id: String,
    pub identifier: String,
    title: String,
    description: Option<String>,
    url: String,
    priority: f64,
    archived_at: Option<String>,
    trashed: Option<bool>,
    state: State,
    project: Option<Named>,
    assignee: Option<Person>,
    delegate: Option<Person>,
    pub labels: Page<Named>,
    /// The relations that point at this issue. `None` if they could not be read.
    pub inverse_relations: Option<Page<Relation>>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Person {
    display_name: String,
}

#[derive(Deserialize)]
pub(super) struct Relation {
    #[serde(rename = "type")]
    kind: String,
    issue: Related,
}

#[derive(Deserialize)]
pub(super) struct Related {
    pub id: String,
    identifier: String,
    trashed: Option<bool>,
    state: State,
}

#[derive(Deserialize)]
struct State {
    name: String,
    #[serde(rename = "type")]
    kind: String,
}

impl Statuses {
    /// What it means for an issue to be in the state with this name and type.
    pub(super) fn status(&self, name: &str, kind: &str, trashed: Option<bool>) -> TicketStatus {
        match kind {
            _ if trashed == Some(true) => TicketStatus::Cancelled,
            "canceled" | "duplicate" => TicketStatus::Cancelled,
            "completed" => TicketStatus::Done,
            _ if same_name(name, &self.done) => TicketStatus::Done,
            _ if same_name(name, &self.selected) => TicketStatus::Selected,
            _ => TicketStatus::Other(name.into()),
        }
    }
}

impl Issue {
    /// Whether every label and relation has been read.
    pub fn is_whole(&self) -> bool {
        self.inverse_relations.is_some() && !self.has_more()
    }

    pub fn has_more(&self) -> bool {
        self.labels.page_info.has_next_page
            || self
                .inverse_relations
                .iter()
                .any(|page| page.page_info.has_next_page)
    }

    pub fn blockers(&self) -> impl Iterator<Item = &Related> {
        let relations = self.inverse_relations.iter().flat_map(|page| &page.nodes);
        relations
            .filter(|relation| relation.kind == "blocks")
            .map(|relation| &relation.issue)
    }

    pub fn ticket(self, statuses: &Statuses) -> Result<Ticket> {
        let mut blockers = Vec::new();
        for other in self.blockers() {
            let status = statuses.status(&other.state.name, &other.state.kind, other.trashed);
            blockers.push(Blocker {
                id: blocker_id(&other.identifier)?,
                status: Some(status),
            });
        }
        if self.inverse_relations.is_none() {
            blockers.push(placeholder::unreadable_blocker()?);
        }
        let status = match statuses.status(&self.state.name, &self.state.kind, self.trashed) {
            TicketStatus::Selected if self.archived_at.is_some() => {
                TicketStatus::Other("archived".into())
            }
            status => status,
        };
        let progress = match status {
            TicketStatus::Done => Some(Progress::Done),
            TicketStatus::Cancelled => None,
            _ => [
                Progress::DesignReview,
                Progress::PlanReview,
                Progress::CodeReview,
            ]
            .into_iter()
            .find(|progress| same_name(statuses.name(*progress), &self.state.name)),
        };
        Ok(Ticket {
            assignee: self
                .assignee
                .or(self.delegate)
                .map(|person| person.display_name),
            blockers,
            labels: self
                .labels
                .nodes
                .into_iter()
                .map(|label| label.name)
                .collect(),
            // Zero is no priority, and one is urgent.
            priority: Some(self.priority as u32).filter(|priority| *priority > 0),
            url: Some(self.url),
            project: self.project.map(|project| project.name),
            progress,
            ..Ticket::new(
                TicketText {
                    title: self.title,
                    body: self.description.unwrap_or_default(),
                },
                status,
            )
        })
    }
}

/// A team's key may begin with a digit, which a ticket's id may not.
fn blocker_id(identifier: &str) -> Result<TicketId> {
    identifier.parse().or_else(|_| {
        let (team, number) = identifier.rsplit_once('-').unwrap_or((identifier, ""));
        placeholder::foreign_id(team, number.parse().unwrap_or(0))
    })
}
