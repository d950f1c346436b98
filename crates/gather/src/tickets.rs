//! Finds out which tickets to gather, and what the tracker says of them.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::{Refs, open_ref};
use qrspi_model::{
    Error, ErrorKind, Result, Ticket, TicketId, TicketStatus, Tracker, TrackerFacts,
};

/// Which tickets to read.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// Only these.
    Only(&'a [TicketId]),
    /// Those in flight, and then those that are selected, most urgent first.
    Active,
}

type Tickets = BTreeMap<TicketId, Result<Ticket>>;

/// The tickets in a scope.
pub(crate) struct Selection {
    pub ids: Vec<TicketId>,
    /// All that the tracker gave, which may be more than `ids`.
    tickets: Result<Tickets>,
    /// Why the tracker could not say which tickets are selected.
    pub error: Option<Error>,
}

impl Selection {
    pub fn read(tracker: &dyn Tracker, refs: &Refs, scope: Scope<'_>) -> Self {
        match scope {
            Scope::Only(ids) => Self {
                ids: ids.to_vec(),
                tickets: tracker.read(ids),
                error: None,
            },
            Scope::Active => Self::active(tracker, refs),
        }
    }

    /// Tickets in flight are found from the ledgers, never from the tracker.
    fn active(tracker: &dyn Tracker, refs: &Refs) -> Self {
        let mut ids = refs.open_tickets();
        let mut tickets = match tracker.active() {
            Ok(tickets) => tickets,
            Err(error) => {
                return Self {
                    ids,
                    tickets: Err(error.clone()),
                    error: Some(error),
                };
            }
        };
        let new = new_tickets(&tickets, &ids);
        let unlisted: Vec<_> = ids
            .iter()
            .filter(|id| !tickets.contains_key(id))
            .cloned()
            .collect();
        if !unlisted.is_empty() {
            match tracker.read(&unlisted) {
                Ok(more) => tickets.extend(more),
                Err(error) => {
                    // No new ticket starts, since any of them may be one of these under a new id.
                    tickets.extend(unlisted.into_iter().map(|id| (id, Err(error.clone()))));
                    return Self {
                        ids,
                        tickets: Ok(tickets),
                        error: Some(error),
                    };
                }
            }
        }
        // A ticket that has moved to another team has a new id, but both ids lead to one page.
        let page = |id: &TicketId| tickets.get(id)?.as_ref().ok()?.url.as_ref();
        let in_flight: BTreeSet<_> = unlisted.iter().filter_map(page).collect();
        ids.extend(
            new.into_iter()
                .filter(|id| page(id).is_none_or(|it| !in_flight.contains(it))),
        );
        Self {
            ids,
            tickets: Ok(tickets),
            error: None,
        }
    }

    /// The ids of all that the tracker gave.
    pub fn listed(&self) -> impl Iterator<Item = &TicketId> {
        self.tickets.iter().flat_map(Tickets::keys)
    }

    /// The tickets of which it matters whether they have landed: those in scope, the blockers of
    /// those that have not begun, and those that the tracker shows as in progress.
    pub fn may_have_landed(&self, refs: &Refs) -> Vec<&TicketId> {
        let not_begun = self
            .ids
            .iter()
            .filter(|id| refs.get(&open_ref(id)).is_none());
        let blockers = not_begun
            .filter_map(|id| self.ticket(id))
            .flat_map(|it| &it.blockers);
        let is_in_progress =
            |id: &&TicketId| self.ticket(id).is_some_and(|it| it.progress.is_some());
        let mut ids: Vec<_> = self.ids.iter().collect();
        ids.extend(blockers.map(|blocker| &blocker.id));
        ids.extend(self.listed().filter(is_in_progress));
        ids
    }

    pub fn facts(&self, id: &TicketId) -> TrackerFacts {
        match self.tickets.as_ref().map(|tickets| tickets.get(id)) {
            Ok(Some(Ok(ticket))) => TrackerFacts::Found(Box::new(ticket.clone())),
            Ok(None) => TrackerFacts::Missing,
            Ok(Some(Err(error))) | Err(error) => TrackerFacts::Unreadable(match &error.hint {
                Some(hint) => format!("{error}; {hint}"),
                None => error.to_string(),
            }),
        }
    }

    /// Whether the tracker has the ticket `id`, and a person must mend it before it can be read.
    pub fn is_malformed(&self, id: &TicketId) -> bool {
        let read = self.tickets.as_ref().ok().and_then(|all| all.get(id));
        self.error.is_none() && matches!(read, Some(Err(error)) if error.kind == ErrorKind::Usage)
    }

    fn ticket(&self, id: &TicketId) -> Option<&Ticket> {
        self.tickets.as_ref().ok()?.get(id)?.as_ref().ok()
    }
}

/// The selected tickets that are not `in_flight`, most urgent first.
fn new_tickets(tickets: &Tickets, in_flight: &[TicketId]) -> Vec<TicketId> {
    let mut new = Vec::new();
    for (id, ticket) in tickets {
        let priority = match ticket {
            Ok(ticket) if ticket.status == TicketStatus::Selected => ticket.priority,
            Ok(_) => continue,
            // A ticket that can't be read may be a selected one, so it is shown.
            Err(_) => None,
        };
        if in_flight.binary_search(id).is_err() {
            new.push((priority.unwrap_or(u32::MAX), id.clone()));
        }
    }
    new.sort();
    new.into_iter().map(|(_, id)| id).collect()
}
