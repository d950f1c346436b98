//! The front door: making, selecting and listing tickets.

use qrspi_agent::inputs::vars;
use qrspi_io::text;
use qrspi_model::{Error, NewTicket, Result, Ticket, TicketId, TicketText};

use crate::Engine;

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

/// A name for one creation of a ticket.
pub(crate) fn new_key() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl Engine {
    /// Makes a ticket, which is not yet selected.
    pub fn new_ticket(&self, title: &str, body: &str) -> Result<TicketId> {
        let title = text::one_line(title, usize::MAX);
        if title.is_empty() {
            return Err(Error::usage("a ticket needs a title").hint("give one with --title"));
        }
        let markdown = self.templates.render(
            "ticket.md",
            &vars([("title", title), ("body", body.trim().into())]),
        )?;
        let text = qrspi_local::title_and_body(&markdown).map_err(|why| {
            Error::usage("can't make the ticket")
                .because(why)
                .hint("start .qrspi-templates/ticket.md with `# {{ title }}`")
        })?;
        self.create_ticket(text)
    }

    /// Makes a ticket of exactly these words, which is not yet selected.
    pub fn create_ticket(&self, text: TicketText) -> Result<TicketId> {
        self.tracker.create(&NewTicket {
            key: new_key(),
            text,
            parent: None,
        })
    }

    /// Selects a ticket for work, assigning it to the user if it has nobody.
    pub fn select(&self, ticket: &TicketId) -> Result<()> {
        if self.repo.seen_done()?.contains(ticket) {
            return Err(Error::usage(format!("{ticket} has landed already"))
                .hint("for more work, make a new ticket"));
        }
        self.tracker.select(ticket, &self.repo.identity()?.email)
    }

    /// Every ticket in the tracker's scope.
    pub fn tickets(&self) -> Result<Vec<Listed>> {
        let refs = self.repo.fetch_all_ledgers()?;
        let objects = self.repo.objects();
        let state = |id: &TicketId| match refs.is_done(id) {
            true => Some(Begun::Done),
            false => objects.ledger(&refs, id).ok()?.map(|record| {
                if record.ledger.abandoned {
                    Begun::Abandoned
                } else {
                    Begun::InFlight
                }
            }),
        };
        let listed = |(id, ticket)| Listed {
            state: state(&id),
            id,
            ticket,
        };
        Ok(self.tracker.list()?.into_iter().map(listed).collect())
    }

    /// One ticket, from the tracker.
    pub fn ticket(&self, id: &TicketId) -> Result<Ticket> {
        self.tracker
            .read(std::slice::from_ref(id))?
            .remove(id)
            .ok_or_else(|| id.unknown())?
    }
}
