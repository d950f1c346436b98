//! One ticket: its stack, what is happening, its history and its cost.

use minijinja::context;
use qrspi::model::{Cause, Result};

use super::page::Page;
use super::standing;
use crate::web::board::Entry;
use crate::web::site::Addressed;

pub fn page(ticket: &Addressed<'_>) -> Result<Page> {
    let site = ticket.site;
    let engine = ticket.engine();
    let view = ticket.view()?;
    let snapshot = &view.snapshot;
    let known = site.board.entry(ticket.place, &ticket.id);
    let known = known.unwrap_or_else(|| Entry {
        since: engine.last_change(snapshot),
        ..Entry::default()
    });
    let entry = Entry {
        view: Some(view.clone()),
        ..known
    };

    let wait = view.decision.action.wait();
    let mut causes = wait.iter().flat_map(|wait| &wait.causes);
    let ledger = snapshot.ledger();
    let by_task = ledger.iter().flat_map(|ledger| &ledger.spend_by_task);
    let costs: Vec<_> = by_task
        .map(|(task, spend)| (task.to_string(), spend.to_string()))
        .collect();
    let in_tracker = snapshot.tracker.ticket();
    let values = context! {
        path => ticket.path(),
        repository => ticket.repository.name,
        id => ticket.id,
        title => view.title,
        body => in_tracker.map(|it| &it.text.body),
        url => in_tracker.and_then(|it| it.url.as_ref()),
        read_at => snapshot.now,
        standing => standing::of_ticket(&entry, site.works),
        question => view.question().map(|(task, text)| (task.to_string(), text)),
        may_select => causes.any(|it| matches!(it, Cause::NotSelected { .. } | Cause::NotAssigned)),
        is_in_flight => snapshot.in_flight().is_some(),
        is_paused => ledger.is_some_and(|it| it.paused),
        is_abandoned => ledger.is_some_and(|it| it.abandoned),
        trunk => snapshot.trunk_name(),
        layers => standing::of_layers(&view),
        activity => entry.activity,
        history => engine.log(snapshot)?,
        costs,
        total_cost => ledger.map(|ledger| ledger.spend.to_string()),
        transcripts => engine.transcript_names(&ticket.id),
    };
    Ok(Page::new("ticket.html", values))
}

pub fn transcript(ticket: &Addressed<'_>, name: &str) -> Result<Page> {
    let values = context! {
        path => ticket.path(),
        id => ticket.id,
        name,
        text => ticket.engine().transcript(&ticket.id, name)?,
    };
    Ok(Page::new("transcript.html", values))
}
