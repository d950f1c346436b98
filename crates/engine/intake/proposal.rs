//! A feature's tickets, as a file that a person can read, edit and apply later.

use qrspi_model::{Error, Result, TicketId};
use serde::Deserialize;

use crate::config::toml_file::parse_toml;

/// A feature that needs more than this should be several.
const MAX_TICKETS: usize = 50;

/// The tickets proposed for a feature. Each comes after those that it waits for.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// What makes applying it twice the same as applying it once.
    key: String,
    /// The feature's title. With several tickets, it is their parent's.
    pub title: String,
    /// The feature as a whole.
    #[serde(default)]
    pub body: String,
    /// Why it is one ticket, or several.
    #[serde(default)]
    pub reason: String,
    /// The tickets.
    pub tickets: Vec<Proposed>,
    #[serde(skip)]
    text: String,
}

/// One ticket of a [`Proposal`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposed {
    /// What the others in the proposal call it.
    pub name: String,
    /// Its title.
    pub title: String,
    /// Its text.
    #[serde(default)]
    pub body: String,
    /// What it waits for: names in the proposal, or ids of tickets that exist.
    #[serde(default)]
    pub blocked_by: Vec<String>,
    /// The tickets in flight that the agent thinks touch the same code.
    #[serde(default)]
    pub overlaps: Vec<String>,
}

/// A key for one creation of a ticket or a proposal.
pub(super) fn new_key() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl Proposal {
    /// Reads a proposal from the file called `origin`. A cycle is refused.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        let mut proposal: Self = parse_toml(text, origin)?;
        proposal.text = text.into();
        for ticket in &mut proposal.tickets {
            for name in ticket.blocked_by.iter_mut().chain([&mut ticket.name]) {
                *name = name.trim().to_lowercase();
            }
        }
        let faulty = |why| {
            Error::usage(format!("{origin}: {why}")).hint("edit the file, and apply it again")
        };
        proposal.check().map_err(faulty)?;
        proposal.tickets = blockers_first(proposal.tickets).map_err(faulty)?;
        Ok(proposal)
    }

    /// Reads a proposal as an agent writes it, and gives it a new key.
    pub(super) fn drafted(text: &str) -> Result<Self> {
        let is_preamble = |line: &&str| line.starts_with("key =") || line.trim().is_empty();
        let body: Vec<_> = text.lines().skip_while(is_preamble).collect();
        let key = format!(
            "key = \"{}\" # keep this: it is why applying twice makes no duplicate",
            new_key()
        );
        Self::parse(&format!("{key}\n{}\n", body.join("\n")), "the proposal")
    }

    /// The file's text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A name for the file.
    pub fn file_name(&self) -> String {
        let words = self.title.split(|c: char| !c.is_ascii_alphanumeric());
        let mut words: Vec<_> = words.filter(|word| !word.is_empty()).take(5).collect();
        words.push(&self.key[..self.key.len().min(6)]);
        format!("{}.toml", words.join("-").to_lowercase())
    }

    /// The key that the tracker knows the parent ticket by. Such keys have no underscores.
    pub(super) fn parent_key(&self) -> String {
        self.key.replace('_', "-")
    }

    /// The key that the tracker knows `ticket` by.
    pub(super) fn key_of(&self, ticket: &Proposed) -> String {
        format!("{}-{}", self.parent_key(), ticket.name.replace('_', "--"))
    }

    fn check(&self) -> Result<(), String> {
        let has_tickets = (1..=MAX_TICKETS).contains(&self.tickets.len());
        if !is_plain(&self.key) || self.title.trim().is_empty() || !has_tickets {
            return Err(format!(
                "it needs its `key`, a `title`, and 1 to {MAX_TICKETS} tickets"
            ));
        }
        let names: Vec<_> = self.tickets.iter().map(|ticket| &ticket.name).collect();
        for (index, ticket) in self.tickets.iter().enumerate() {
            let name = &ticket.name;
            if !is_plain(name) || names[..index].contains(&name) || ticket.title.trim().is_empty() {
                return Err(format!(
                    "the ticket {name:?} needs a title, and a name of its own in letters, digits \
                     and hyphens"
                ));
            }
            let is_known =
                |other: &&String| names.contains(other) || other.parse::<TicketId>().is_ok();
            if let Some(unknown) = ticket.blocked_by.iter().find(|other| !is_known(other)) {
                return Err(format!(
                    "{name} is blocked by {unknown:?}, which is neither a name here nor a ticket's \
                     id"
                ));
            }
        }
        Ok(())
    }
}

fn is_plain(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=64).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// The tickets in an order in which each comes after those that block it.
fn blockers_first(mut waiting: Vec<Proposed>) -> Result<Vec<Proposed>, String> {
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_free = |ticket: &Proposed| {
            waiting
                .iter()
                .all(|other| !ticket.blocked_by.contains(&other.name))
        };
        let Some(next) = waiting.iter().position(is_free) else {
            let names: Vec<_> = waiting.iter().map(|ticket| ticket.name.as_str()).collect();
            return Err(format!(
                "`blocked_by` makes a cycle among {}",
                names.join(", ")
            ));
        };
        ordered.push(waiting.remove(next));
    }
    Ok(ordered)
}
