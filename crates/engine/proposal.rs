//! A feature's tickets, as a file that a person can read, edit and apply later.

use std::collections::BTreeMap;

use qrspi_model::{Error, NewTicket, Result, TicketId, TicketText};
use serde::Deserialize;

use crate::Engine;
use crate::toml_file::parse_toml;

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

impl Proposal {
    /// Reads a proposal from the file called `origin`. A cycle is refused.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        let mut proposal = Self {
            text: text.into(),
            ..parse_toml(text, origin)?
        };
        let faulty = |why: String| {
            Error::usage(format!("{origin}: {why}")).hint("edit the file, and apply it again")
        };
        let is_plain = |name: &str| {
            !name.is_empty()
                && name.len() <= 64
                && name
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        if !is_plain(&proposal.key)
            || !(1..=MAX_TICKETS).contains(&proposal.tickets.len())
            || proposal.title.trim().is_empty()
        {
            return Err(faulty(format!(
                "it needs its `key`, a `title`, and 1 to {MAX_TICKETS} tickets"
            )));
        }
        for ticket in &mut proposal.tickets {
            std::iter::once(&mut ticket.name)
                .chain(&mut ticket.blocked_by)
                .for_each(|name| *name = name.trim().to_lowercase());
        }
        let names: Vec<_> = proposal
            .tickets
            .iter()
            .map(|ticket| ticket.name.clone())
            .collect();
        for (
            index,
            Proposed {
                name,
                title,
                blocked_by,
                ..
            },
        ) in proposal.tickets.iter().enumerate()
        {
            if !is_plain(name) || names[..index].contains(name) || title.trim().is_empty() {
                return Err(faulty(format!(
                    "the ticket {name:?} needs a title, and a name of its own in letters, digits and hyphens"
                )));
            }
            if let Some(unknown) = blocked_by
                .iter()
                .find(|other| !names.contains(other) && other.parse::<TicketId>().is_err())
            {
                return Err(faulty(format!(
                    "{name} is blocked by {unknown:?}, which is neither a name here nor a ticket's id"
                )));
            }
        }
        let mut waiting = std::mem::take(&mut proposal.tickets);
        while !waiting.is_empty() {
            let is_free = |ticket: &Proposed| {
                waiting
                    .iter()
                    .all(|other| !ticket.blocked_by.contains(&other.name))
            };
            let stuck = || {
                waiting
                    .iter()
                    .map(|ticket| ticket.name.as_str())
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            let next = waiting
                .iter()
                .position(is_free)
                .ok_or_else(|| faulty(format!("`blocked_by` makes a cycle among {}", stuck())))?;
            proposal.tickets.push(waiting.remove(next));
        }
        Ok(proposal)
    }

    /// A proposal as an agent writes it, which has no key yet.
    pub(crate) fn drafted(text: &str) -> Result<Self> {
        let body = text
            .lines()
            .skip_while(|line| line.starts_with("key =") || line.trim().is_empty())
            .collect::<Vec<_>>()
            .join("\n");
        Self::parse(
            &format!(
                "key = \"{}\" # keep this: it is why applying twice makes no duplicate\n{body}\n",
                crate::tickets::new_key()
            ),
            "the proposal",
        )
    }

    /// The file's text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A name for the file.
    pub fn file_name(&self) -> String {
        let words = self
            .title
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .take(5);
        format!(
            "{}.toml",
            words
                .chain([&self.key[..self.key.len().min(6)]])
                .collect::<Vec<_>>()
                .join("-")
                .to_lowercase()
        )
    }
}

impl Engine {
    /// Makes a proposal's tickets, their parent if there are several, and the edges between them; and then selects
    /// them, if asked to. What an earlier try has made is not made again. Gives each ticket with its title.
    pub fn apply(&self, proposal: &Proposal, select: bool) -> Result<Vec<(TicketId, String)>> {
        let is_outside =
            |name: &&String| proposal.tickets.iter().all(|ticket| ticket.name != **name);
        let outside = proposal
            .tickets
            .iter()
            .flat_map(|ticket| &ticket.blocked_by)
            .filter(is_outside);
        let mut ids = outside
            .map(|name| Ok((name, name.parse::<TicketId>()?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        ids.values().try_for_each(|id| self.ticket(id).map(drop))?;

        let mut made = Vec::new();
        let mut create = |key: String, title: &str, body: &str, parent: Option<TicketId>| {
            let text = TicketText {
                title: qrspi_io::text::one_line(title, 200),
                body: body.trim().into(),
            };
            let id = self.tracker.create(&NewTicket {
                key,
                text: text.clone(),
                parent,
            })?;
            made.push((id.clone(), text.title));
            Ok::<_, Error>(id)
        };
        let key = proposal.key.replace('_', "-");
        let parent = (proposal.tickets.len() > 1)
            .then(|| create(key.clone(), &proposal.title, &proposal.body, None))
            .transpose()?;
        for ticket in &proposal.tickets {
            let id = create(
                format!("{key}-{}", ticket.name.replace('_', "--")),
                &ticket.title,
                &ticket.body,
                parent.clone(),
            )?;
            ticket
                .blocked_by
                .iter()
                .filter_map(|name| ids.get(name))
                .try_for_each(|blocker| self.tracker.block(&id, blocker))?;
            ids.insert(&ticket.name, id);
        }
        // Last, so that no ticket can start before all that holds it back is there.
        proposal
            .tickets
            .iter()
            .filter(|_| select)
            .filter_map(|ticket| ids.get(&ticket.name))
            .try_for_each(|id| self.select(id))?;
        Ok(made)
    }
}
