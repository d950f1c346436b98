//! The latest that the scheduler and the engines have said, kept so that a page waits for no read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use qrspi::model::{Error, Event, EventKind, TicketId, Timestamp};
use qrspi::{Actor, Engine, TicketView, Update};
use qrspi_git::now;
use serde::Serialize;
use tokio::sync::watch;

const MAX_ACTIVITY_LINES: usize = 60;
const MAX_WARNINGS: usize = 5;

/// How many tickets that have ended are still listed, in each repository.
const MAX_ENDED: usize = 10;

#[derive(Default)]
pub struct Board {
    /// By the repository's place in the scheduler.
    repositories: Mutex<BTreeMap<usize, Tickets>>,
    /// Counts the changes.
    version: watch::Sender<u64>,
}

/// What is known of one repository.
#[derive(Default)]
pub(super) struct Tickets {
    pub entries: BTreeMap<TicketId, Entry>,
    /// When a sweep last succeeded.
    pub read_at: Option<Timestamp>,
    /// Why the last sweep failed.
    pub error: Option<Error>,
    pub warnings: VecDeque<Line>,
}

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub view: Option<Arc<TicketView>>,
    /// Why it was last left in failure.
    pub error: Option<Error>,
    /// When something last happened to it.
    pub since: Option<Timestamp>,
    /// What this process is doing for it now.
    pub running: Option<String>,
    pub activity: VecDeque<Line>,
    pub updated: Option<Instant>,
}

#[derive(Clone, Serialize)]
pub(super) struct Line {
    at: Timestamp,
    kind: &'static str,
    text: String,
}

impl Board {
    pub fn take_update(&self, place: usize, engine: &Engine, update: Update) {
        match update {
            Update::Seen(view) => self.show(place, engine, *view, |_| {}),
            Update::Left(ticket, report) => match *report {
                Ok(report) => self.show(place, engine, report.view, |it| it.error = None),
                Err(error) => self.change(place, |tickets| {
                    let entry = tickets.entries.entry(ticket).or_default();
                    if entry.error.as_ref() != Some(&error) {
                        entry.since = Some(now());
                    }
                    entry.error = Some(error);
                    entry.updated = Some(Instant::now());
                }),
            },
            Update::Swept(Ok(found)) => self.change(place, |tickets| tickets.keep(&found)),
            Update::Swept(Err(error)) => self.change(place, |tickets| tickets.error = Some(error)),
            _ => {}
        }
    }

    pub fn take_event(&self, place: usize, event: &Event) {
        let (ticket, kind, text) = match &event.kind {
            EventKind::Acting { ticket, detail, .. } => (Some(ticket), "acting", detail),
            EventKind::Running { ticket, detail, .. } => (Some(ticket), "running", detail),
            EventKind::Activity { ticket, detail } => (Some(ticket), "activity", detail),
            EventKind::Did { ticket, detail, .. } => (Some(ticket), "did", detail),
            EventKind::Warning { ticket, detail } => (ticket.as_ref(), "warning", detail),
            EventKind::Stopped { ticket } => {
                return self.change_entry(place, ticket, |entry| entry.running = None);
            }
            _ => return,
        };
        let line = Line {
            at: event.at,
            kind,
            text: text.clone(),
        };
        let Some(ticket) = ticket else {
            return self.change(place, |it| push(&mut it.warnings, line, MAX_WARNINGS));
        };
        self.change_entry(place, ticket, |entry| {
            if matches!(kind, "acting" | "running") {
                entry.running = Some(text.clone());
                entry.error = None;
            }
            push(&mut entry.activity, line, MAX_ACTIVITY_LINES);
        });
    }

    pub(super) fn repositories(&self) -> MutexGuard<'_, BTreeMap<usize, Tickets>> {
        self.repositories.lock()
    }

    pub(super) fn entry(&self, place: usize, ticket: &TicketId) -> Option<Entry> {
        let repositories = self.repositories();
        repositories.get(&place)?.entries.get(ticket).cloned()
    }

    pub(super) fn versions(&self) -> watch::Receiver<u64> {
        self.version.subscribe()
    }

    fn show(&self, place: usize, engine: &Engine, view: TicketView, also: impl FnOnce(&mut Entry)) {
        let last_change = engine.last_change(&view.snapshot);
        self.change(place, |tickets| {
            let ticket = view.snapshot.ticket.clone();
            let entry = tickets.entries.entry(ticket).or_default();
            also(entry);
            entry.since = last_change.or(entry.since).or(Some(now()));
            entry.view = Some(Arc::new(view));
            entry.updated = Some(Instant::now());
        });
    }

    fn change_entry(&self, place: usize, ticket: &TicketId, change: impl FnOnce(&mut Entry)) {
        self.change(place, |it| it.entries.get_mut(ticket).map_or((), change));
    }

    fn change(&self, place: usize, change: impl FnOnce(&mut Tickets)) {
        change(self.repositories().entry(place).or_default());
        self.version.send_modify(|version| *version += 1);
    }
}

impl Tickets {
    /// Forgets the tickets that a sweep has not found, but for the last few that have ended.
    fn keep(&mut self, found: &[TicketId]) {
        let mut ended: Vec<_> = self.entries.iter().collect();
        ended.retain(|(_, entry)| entry.actor() == Actor::Nobody);
        ended.sort_by_key(|(_, entry)| entry.since);
        let ended = ended.iter().rev().take(MAX_ENDED).map(|(id, _)| *id);
        let kept: BTreeSet<_> = ended.chain(found).cloned().collect();
        self.entries
            .retain(|id, entry| kept.contains(id) || entry.running.is_some());
        self.read_at = Some(now());
        self.error = None;
    }
}

impl Entry {
    pub fn actor(&self) -> Actor {
        match (&self.error, &self.view) {
            (Some(error), _) if error.is_retryable() => Actor::Other,
            (None, Some(view)) => view.next_actor(),
            _ => Actor::Person,
        }
    }
}

fn push(lines: &mut VecDeque<Line>, line: Line, limit: usize) {
    if lines.back().is_some_and(|last| last.text == line.text) {
        return;
    }
    if lines.len() == limit {
        lines.pop_front();
    }
    lines.push_back(line);
}
