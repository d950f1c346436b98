//! Sends events to the host.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use qrspi_git::now;
use qrspi_model::{Action, Change, Event, EventKind, Running, TicketId};

/// The host's function that takes events. It is called from the threads that tickets run on.
pub(crate) type Listener = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Reporter {
    repository: String,
    listener: Listener,
}

impl Reporter {
    pub fn new(checkout: &Path, listener: Listener) -> Self {
        Self {
            repository: checkout.display().to_string(),
            listener,
        }
    }

    pub fn acting(&self, ticket: &TicketId, action: &Action) {
        let ticket = ticket.clone();
        self.send(EventKind::Acting {
            ticket,
            action: action.name(),
            detail: action.to_string(),
        });
    }

    pub fn running(&self, ticket: &TicketId, what: Running) {
        self.send(EventKind::Running {
            ticket: ticket.clone(),
            detail: what.to_string(),
            what,
        });
    }

    pub fn activity(&self, ticket: &TicketId, detail: String) {
        self.send(EventKind::Activity {
            ticket: ticket.clone(),
            detail,
        });
    }

    /// Reports a change to a ledger, unless it is only bookkeeping.
    pub fn changed(&self, ticket: &TicketId, change: &Change) {
        if let Some(detail) = change.announcement() {
            let change = Some(Box::new(change.clone()));
            self.send(EventKind::Did {
                ticket: ticket.clone(),
                detail,
                change,
            });
        }
    }

    /// Reports something that changed no ledger.
    pub fn did(&self, ticket: &TicketId, detail: String) {
        self.send(EventKind::Did {
            ticket: ticket.clone(),
            detail,
            change: None,
        });
    }

    pub fn warn(&self, ticket: &TicketId, detail: String) {
        self.send(EventKind::Warning {
            ticket: Some(ticket.clone()),
            detail,
        });
    }

    /// Warns of something that concerns no ticket in particular.
    pub fn warn_all(&self, detail: String) {
        self.send(EventKind::Warning {
            ticket: None,
            detail,
        });
    }

    pub fn stopped(&self, ticket: &TicketId) {
        self.send(EventKind::Stopped {
            ticket: ticket.clone(),
        });
    }

    fn send(&self, kind: EventKind) {
        (self.listener)(Event {
            kind,
            repository: self.repository.clone(),
            at: now(),
        });
    }
}

/// The troubles that the host has been warned of, so that one which lasts is reported once.
#[derive(Default)]
pub(crate) struct Warnings(Mutex<BTreeSet<String>>);

impl Warnings {
    /// Warns of the trouble called `name`, unless that was done since it last ended.
    pub fn begin(&self, reporter: &Reporter, name: &str, detail: String) {
        if self.0.lock().insert(name.into()) {
            reporter.warn_all(detail);
        }
    }

    /// Whether the host had been warned of the trouble called `name`, which is now over.
    pub fn end(&self, name: &str) -> bool {
        self.0.lock().remove(name)
    }
}
