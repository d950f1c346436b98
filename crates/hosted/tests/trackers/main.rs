//! Every tracker against one contract, and each against what is peculiar to it.

mod command;
mod contract;
mod gitea;
mod issues;
mod jira;
mod linear;

use std::collections::BTreeMap;

use qrspi_hosted::Connection;
use qrspi_model::{Link, NewTicket, Result, Ticket, TicketId, TicketStatus, TicketText, Tracker};

/// The start of an image's file.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

/// A connection whose whole environment is `variables`.
fn connection(variables: &[(&str, &str)]) -> Connection {
    Connection {
        env: variables.iter().copied().collect(),
        tokens: None,
        certificate_files: Vec::new(),
        give_up_after: None,
        cancel: Default::default(),
        warn: std::sync::Arc::new(|_| {}),
    }
}

fn id(text: &str) -> TicketId {
    text.parse().unwrap()
}

fn new_ticket(key: &str) -> NewTicket {
    let text = TicketText {
        title: format!("Add {key}"),
        body: "Why: \"naïve\" polling.\n\n- one\n- two".into(),
    };
    NewTicket {
        key: key.into(),
        text,
        parent: None,
    }
}

fn links(count: u32) -> Vec<Link> {
    (1..=count)
        .map(|n| Link {
            title: format!("Layer {n}"),
            url: format!("https://forge.example/pull/{n}"),
        })
        .collect()
}

/// Reads one ticket, which must be there.
fn read(tracker: &dyn Tracker, name: impl ToString) -> Ticket {
    let id = id(&name.to_string());
    tracker
        .read(std::slice::from_ref(&id))
        .unwrap()
        .remove(&id)
        .unwrap()
        .unwrap()
}

/// The ids of tickets that must all have been read.
fn names(tickets: Result<BTreeMap<TicketId, Result<Ticket>>>) -> Vec<String> {
    tickets
        .unwrap()
        .into_iter()
        .map(|(id, ticket)| ticket.map(|_| id.to_string()).unwrap())
        .collect()
}

/// Each blocker and its status, in order of id.
fn blockers(ticket: &Ticket) -> Vec<String> {
    let mut all = Vec::from_iter(&ticket.blockers);
    all.sort_by_key(|one| &one.id);
    all.iter()
        .map(|one| {
            format!(
                "{} {}",
                one.id,
                one.status.as_ref().map_or("?", TicketStatus::name)
            )
        })
        .collect()
}

/// Reads as a sweep does: what is active, and then whatever else is in flight.
fn sweep(tracker: &dyn Tracker, in_flight: &[TicketId]) -> usize {
    let mut tickets = tracker.active().unwrap();
    let rest: Vec<_> = in_flight
        .iter()
        .filter(|id| !tickets.contains_key(id))
        .cloned()
        .collect();
    tickets.extend(tracker.read(&rest).unwrap());
    names(Ok(tickets)).len()
}
