//! Where ledgers are kept.

use std::collections::HashSet;

use qrspi_model::{LEDGER_VERSION, Ledger, Oid, Record, Result, TicketId, Timestamp};

use crate::refs::LEDGERS;
use crate::{Format, Objects, Refs, Repo};

const LEDGER: Format = Format {
    file: "ledger.json",
    version: LEDGER_VERSION,
};
const DONE: &str = "refs/qrspi/done/";

/// Comes before the ticket's id in each message, since some remotes refuse a commit without one.
const TRAILER: &str = "\n\nTicket: ";

/// The ref of a ticket's ledger while it is in flight.
pub fn open_ref(ticket: &TicketId) -> String {
    format!("{LEDGERS}{ticket}")
}

/// The ref of a ticket's ledger once it is done.
pub fn done_ref(ticket: &TicketId) -> String {
    format!("{DONE}{ticket}")
}

/// What the `message` of a ledger's commit says was done.
pub fn log_line_in(message: &str) -> &str {
    let message = message.trim();
    message.rsplit_once(TRAILER).map_or(message, |(it, _)| it)
}

/// One thing that was done to a ticket.
#[derive(Clone, Debug, serde::Serialize)]
pub struct LogEntry {
    /// When.
    pub at: Timestamp,
    /// What.
    pub message: String,
    /// The ledger commit that says so.
    pub commit: Oid,
}

impl Refs {
    /// The tickets in flight.
    pub fn open_tickets(&self) -> Vec<TicketId> {
        let mut tickets: Vec<_> = self
            .under(LEDGERS)
            .filter_map(|(name, _)| name.parse().ok())
            .collect();
        tickets.sort();
        tickets
    }

    /// The tickets that have a ledger, done or not, in [`Repo::fetch_all_ledgers`].
    pub fn begun_tickets(&self) -> Vec<TicketId> {
        self.under(LEDGERS)
            .chain(self.under(DONE))
            .filter_map(|(name, _)| name.parse().ok())
            .collect()
    }

    /// Whether a ticket has landed, once [`Repo::add_done`] has looked for it.
    pub fn is_done(&self, ticket: &TicketId) -> bool {
        self.get(&done_ref(ticket)).is_some()
    }
}

impl Repo {
    /// Adds to `refs` the ledgers of those of `tickets` that have landed. Those in flight cost
    /// nothing.
    pub fn add_done<'t>(
        &self,
        refs: &mut Refs,
        tickets: impl IntoIterator<Item = &'t TicketId>,
    ) -> Result<()> {
        let not_open = tickets
            .into_iter()
            .filter(|ticket| refs.get(&open_ref(ticket)).is_none());
        let names: Vec<_> = not_open.map(done_ref).collect();
        self.add_archived(refs, &names)
    }

    /// [`Repo::add_done`] with no fetch, for tickets that the last one has asked about.
    pub fn add_fetched_done(&self, refs: &mut Refs, tickets: &[&TicketId]) -> Result<()> {
        let names: Vec<_> = tickets.iter().copied().map(done_ref).collect();
        refs.extend(self.list_refs(&Vec::from_iter(names.iter().map(String::as_str)))?);
        Ok(())
    }

    /// Fetches, and gives the live refs with the ledger of every ticket that has landed.
    pub fn fetch_all_ledgers(&self) -> Result<Refs> {
        self.fetch()?;
        let mut refs = self.refs()?;
        self.add_archived(&mut refs, &[DONE.into()]).map(|()| refs)
    }

    /// When `ticket` landed, if this clone has seen that.
    pub fn landed_at(&self, ticket: &TicketId) -> Result<Option<Timestamp>> {
        let name = done_ref(ticket);
        let refs = self.list_refs(&[&name])?;
        let info = refs.get(&name).map(|commit| self.objects().info(commit));
        Ok(info.transpose()?.map(|info| info.committed_at))
    }

    /// The tickets that this clone has seen landed, with no fetch.
    pub fn seen_done(&self) -> Result<HashSet<TicketId>> {
        let refs = self.list_refs(&[DONE])?;
        Ok(refs.begun_tickets().into_iter().collect())
    }
}

impl Objects<'_> {
    /// A ticket's ledger, if it has begun.
    pub fn ledger(&self, refs: &Refs, ticket: &TicketId) -> Result<Option<Record>> {
        let Some(commit) = refs
            .get(&done_ref(ticket))
            .or_else(|| refs.get(&open_ref(ticket)))
        else {
            return Ok(None);
        };
        Ok(Some(Record {
            commit: commit.clone(),
            done: refs.is_done(ticket),
            ledger: self.ledger_at(ticket, commit)?,
        }))
    }

    /// A ticket's ledger as it was in one of its commits, in the newest format.
    pub fn ledger_at(&self, ticket: &TicketId, commit: &Oid) -> Result<Ledger> {
        let what = format!("the ledger of {ticket}");
        let read: Ledger = self.read_document(&LEDGER, commit, &what)?;
        // A sweep holds every ledger, and the lists of a copy have no spare room.
        Ok(read.clone().upgraded())
    }

    /// Writes a ledger's next version; see [`Objects::write_document`].
    pub fn write_ledger(&self, ledger: &Ledger, parents: &[Oid], message: &str) -> Result<Oid> {
        let message = format!("{message}{TRAILER}{}", ledger.ticket);
        self.write_document(&LEDGER, ledger, parents, &message)
    }

    /// Everything that a ledger records as done, oldest first.
    pub fn ledger_log(&self, record: &Record) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        let mut next = Some(record.commit.clone());
        while let Some(commit) = next {
            let info = self.info(&commit)?;
            entries.push(LogEntry {
                at: info.committed_at,
                message: log_line_in(&info.message).into(),
                commit,
            });
            next = info.parents.into_iter().next();
        }
        entries.reverse();
        Ok(entries)
    }
}
