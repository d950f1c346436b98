//! Makes, selects and lists tickets.

use std::collections::BTreeMap;

use qrspi_agent::inputs::vars;
use qrspi_io::text;
use qrspi_model::{Error, NewTicket, Result, Ticket, TicketId, TicketStatus, TicketText};

use super::proposal::{Proposal, new_key};
use crate::engine::Engine;

const MAX_PROPOSED_TITLE_LENGTH: usize = 200;

/// A ticket in a list.
#[derive(Clone, Debug)]
pub struct Listed {
    /// Its id.
    pub id: TicketId,
    /// What the tracker says.
    pub ticket: Result<Ticket>,
    /// Where qrspi has taken it, if it has begun.
    pub state: Option<Begun>,
}

/// How a ticket that has begun stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Begun {
    /// It is being worked.
    InFlight,
    /// A person gave it up.
    Abandoned,
    /// It has landed.
    Done,
}

impl Engine {
    /// Makes a ticket from the repository's template. It is not selected yet.
    pub fn new_ticket(&self, title: &str, body: &str) -> Result<TicketId> {
        let title = text::one_line(title, usize::MAX);
        if title.is_empty() {
            return Err(Error::usage("a ticket needs a title").hint("give one with --title"));
        }
        let values = vars([("title", title), ("body", body.trim().into())]);
        let markdown = self.project.templates.render("ticket.md", &values)?;
        let text = qrspi_local::title_and_body(&markdown).map_err(|why| {
            Error::usage("can't make the ticket")
                .because(why)
                .hint("start .qrspi-templates/ticket.md with `# {{ title }}`")
        })?;
        self.create_ticket(text)
    }

    /// Makes a ticket of these words, with no template. It is not selected yet.
    pub fn create_ticket(&self, text: TicketText) -> Result<TicketId> {
        self.create_once(new_key(), &text, None)
    }

    /// Selects a ticket for work. If it has no assignee, it is assigned to the user.
    pub fn select(&self, ticket: &TicketId) -> Result<()> {
        if self.repo().seen_done()?.contains(ticket) {
            return Err(Error::usage(format!("{ticket} has landed already"))
                .hint("for more work, make a new ticket"));
        }
        self.services
            .tracker
            .select(ticket, &self.repo().identity()?.email)
    }

    /// Every ticket in the tracker's scope.
    pub fn tickets(&self) -> Result<Vec<Listed>> {
        let last_fetch = self.repo().state().last_fetch();
        let refs = self.repo().fetch_all_ledgers()?;
        let objects = self.repo().objects();
        let state = |id: &TicketId| {
            if refs.is_done(id) {
                return Some(Begun::Done);
            }
            let record = objects.ledger(&refs, id).ok()??;
            Some(if record.ledger.abandoned {
                Begun::Abandoned
            } else {
                Begun::InFlight
            })
        };
        let (tickets, outage) = match self.services.tracker.list() {
            Err(error) if error.is_retryable() && self.repo().allows_offline() => {
                (self.copies_of(refs.open_tickets()), Some(error))
            }
            listed => (listed?, None),
        };
        self.warn_if_offline(outage, last_fetch);
        self.warn_of_passed_over();
        Ok(tickets
            .into_iter()
            .map(|(id, ticket)| Listed {
                state: state(&id),
                id,
                ticket,
            })
            .collect())
    }

    /// The tickets `ids`, with the words that this clone has kept of them.
    fn copies_of(&self, ids: Vec<TicketId>) -> BTreeMap<TicketId, Result<Ticket>> {
        let copy = |id: TicketId| {
            let text = self.repo().state().text(&id).unwrap_or_default();
            (id, Ok(Ticket::new(text, TicketStatus::Selected)))
        };
        ids.into_iter().map(copy).collect()
    }

    /// Makes a proposal's tickets, a parent if there are several, and the links between them. Then
    /// it selects them, if asked to. Gives each ticket with its title.
    ///
    /// What an earlier try has made is not made again.
    pub fn apply(&self, proposal: &Proposal, select: bool) -> Result<Vec<(TicketId, String)>> {
        let mut ids = self.existing_blockers(proposal)?;
        let mut made = Vec::new();
        let mut create =
            |key: String, title: &str, body: &str, parent: Option<TicketId>| -> Result<TicketId> {
                let title = text::one_line(title, MAX_PROPOSED_TITLE_LENGTH);
                let text = TicketText {
                    title,
                    body: body.trim().into(),
                };
                let id = self.create_once(key, &text, parent)?;
                made.push((id.clone(), text.title));
                Ok(id)
            };
        let mut parent = None;
        if proposal.tickets.len() > 1 {
            parent = Some(create(
                proposal.parent_key(),
                &proposal.title,
                &proposal.body,
                None,
            )?);
        }
        for ticket in &proposal.tickets {
            let id = create(
                proposal.key_of(ticket),
                &ticket.title,
                &ticket.body,
                parent.clone(),
            )?;
            for blocker in ticket.blocked_by.iter().filter_map(|name| ids.get(name)) {
                self.services.tracker.block(&id, blocker)?;
            }
            ids.insert(ticket.name.clone(), id);
        }
        // This comes last, so that no ticket can start before all its blockers are there.
        if select {
            for ticket in &proposal.tickets {
                self.select(&ids[&ticket.name])?;
            }
        }
        Ok(made)
    }

    /// The blockers that `proposal` names by their ids. It fails if one of them does not exist.
    fn existing_blockers(&self, proposal: &Proposal) -> Result<BTreeMap<String, TicketId>> {
        let mut ids = BTreeMap::new();
        for name in proposal
            .tickets
            .iter()
            .flat_map(|ticket| &ticket.blocked_by)
        {
            let is_proposed = proposal.tickets.iter().any(|ticket| ticket.name == *name);
            if !is_proposed && !ids.contains_key(name) {
                let id = name.parse()?;
                self.ticket(&id)?;
                ids.insert(name.clone(), id);
            }
        }
        Ok(ids)
    }

    /// Makes a ticket, unless the tracker has one with this `key`.
    pub(super) fn create_once(
        &self,
        key: String,
        text: &TicketText,
        parent: Option<TicketId>,
    ) -> Result<TicketId> {
        let text = TicketText {
            title: self.runner.redact_and_warn(&text.title),
            body: self.runner.redact_and_warn(&text.body),
        };
        self.services
            .tracker
            .create(&NewTicket { key, text, parent })
    }
}
