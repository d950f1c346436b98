//! Reads the tickets in a reply.

use std::fmt::Display;

use qrspi_model::{Blocker, Error, Progress, Result, Ticket, TicketId, TicketStatus, TicketText};
use serde::Deserialize;
use serde_json::Value;

use super::reply::{printable, reported_error};
use crate::tracker::Tickets;

/// The reply to `read`, `list` and `active`. Its entries are parsed one by one, so that a bad one
/// does not spoil the others.
#[derive(Deserialize)]
pub(super) struct ListingReply {
    tickets: Vec<Value>,
}

/// The entries of a reply, parsed.
pub(super) struct Listing {
    pub tickets: Tickets,
    /// What is wrong with the first entry that has no valid id, if there is such an entry.
    pub bad_id: Option<Error>,
}

impl Listing {
    /// Parses the reply to `call`.
    pub fn parse(reply: ListingReply, call: &str) -> Self {
        let mut tickets = Tickets::new();
        let mut bad_id = None;
        for entry in reply.tickets {
            let id = match TicketId::deserialize(&entry["id"]) {
                Ok(id) => id,
                Err(why) => {
                    bad_id.get_or_insert_with(|| bad_ticket(call, "with no sound id", why));
                    continue;
                }
            };
            let ticket = if let Some(error) = reported_error(&entry) {
                Err(error.while_doing(format!("the tracker command can't read {id}")))
            } else if tickets.contains_key(&id) {
                Err(bad_ticket(call, &id, "it is there twice"))
            } else {
                Entry::deserialize(entry)
                    .map(Ticket::from)
                    .map_err(|why| bad_ticket(call, &id, why))
            };
            tickets.insert(id, ticket);
        }
        Self { tickets, bad_id }
    }

    /// The tickets that have an id. If there are entries but none has one, that is an error, since
    /// it would else look as if there were no work.
    pub fn into_tickets(self) -> Result<Tickets> {
        match self.bad_id {
            Some(error) if self.tickets.is_empty() => Err(error),
            _ => Ok(self.tickets),
        }
    }
}

fn bad_ticket(call: &str, which: impl Display, why: impl Display) -> Error {
    let message = format!("the tracker command's reply to `{call}` has a bad ticket, {which}");
    Error::failed(message)
        .because(printable(&why.to_string()))
        .hint("mend the program, or the ticket")
}

/// An unknown field is refused, since a misspelt `blockers` would otherwise let work begin.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(rename = "id")]
    _id: TicketId,
    title: String,
    body: Option<String>,
    status: String,
    assignee: Option<String>,
    blockers: Option<Vec<BlockerEntry>>,
    labels: Option<Vec<String>>,
    priority: Option<u32>,
    url: Option<String>,
    project: Option<String>,
    progress: Option<Progress>,
    tampered_by: Option<String>,
}

#[derive(Deserialize)]
struct BlockerEntry {
    id: TicketId,
    status: Option<String>,
}

impl From<Entry> for Ticket {
    fn from(entry: Entry) -> Self {
        // Words that a stranger has changed must reach no prompt.
        let text = if entry.tampered_by.is_some() {
            TicketText::default()
        } else {
            TicketText {
                title: entry.title,
                body: entry.body.unwrap_or_default(),
            }
        };
        let blockers = entry.blockers.unwrap_or_default();
        Self {
            assignee: entry.assignee.filter(|name| !name.trim().is_empty()),
            blockers: blockers.into_iter().map(Blocker::from).collect(),
            labels: entry.labels.unwrap_or_default(),
            priority: entry.priority,
            url: entry.url,
            project: entry.project,
            progress: entry.progress,
            tampered_by: entry.tampered_by,
            ..Self::new(text, TicketStatus::named(entry.status))
        }
    }
}

impl From<BlockerEntry> for Blocker {
    fn from(entry: BlockerEntry) -> Self {
        Self {
            id: entry.id,
            status: entry.status.map(TicketStatus::named),
        }
    }
}
