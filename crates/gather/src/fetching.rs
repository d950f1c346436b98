//! Fetches only the refs that the tickets in a scope need: their ledgers, their branches and trunk.
//!
//! Which those are is known from the ledgers of the last fetch. A ledger that has come since may ask
//! for more, which takes a second fetch.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::thread;

use qrspi_git::{Objects, Refs, Repo, Trunk, Wanted, open_ref};
use qrspi_model::{BranchNames, LayerName, Ledger, Result, TicketId};

use crate::tickets::Scope;

/// Past this many tickets, one wide pattern costs git less than one for each.
const MAX_NAMED_TICKETS: usize = 20;

/// How new the refs of a read must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    /// They are fetched.
    Refs,
    /// So are the tags, if an agent or a check is likely to need them next.
    RefsAndTags,
    /// Those that the clone has will do, since it has just fetched or pushed them.
    Nothing,
}

/// Fetches for one read.
pub(crate) struct Fetcher<'a> {
    repo: &'a Repo,
    trunk: &'a Trunk,
    /// The names of a new ticket's branches.
    names: &'a BranchNames,
    wanted: Wanted<'a>,
}

impl<'a> Fetcher<'a> {
    /// Works out what `scope` needs. Nothing is fetched yet.
    pub fn new(
        repo: &'a Repo,
        trunk: &'a Trunk,
        names: &'a BranchNames,
        scope: Scope<'a>,
    ) -> Result<Self> {
        let mut fetcher = Self {
            repo,
            trunk,
            names,
            wanted: Wanted::default(),
        };
        if repo.remote().is_none() {
            return Ok(fetcher);
        }
        let known = repo.ledger_refs()?;
        match scope {
            // This only brings the clone up to date, for a host that uses the forge by itself.
            Scope::Only([]) => _ = fetcher.wanted.branches.insert(String::new()),
            Scope::Only(tickets) if tickets.len() <= MAX_NAMED_TICKETS => {
                fetcher.want_named(tickets, &known);
            }
            Scope::Only(tickets) => fetcher.want_many(tickets),
            Scope::Active => fetcher.want_many(&known.open_tickets()),
        }
        let trunk_name = match scope {
            Scope::Active => trunk.likely_name(repo)?,
            Scope::Only(_) => trunk.name(repo)?,
        };
        fetcher.wanted.branches.insert(trunk_name);
        Ok(fetcher)
    }

    fn want_named(&mut self, tickets: &'a [TicketId], known: &Refs) {
        let objects = self.repo.objects();
        self.wanted.tickets = Some(tickets);
        for ticket in tickets {
            if known.get(&open_ref(ticket)).is_none() {
                self.wanted.landed.push(ticket);
            }
            // A ledger that can't be read is reported after the fetch, which may mend it.
            match objects.ledger(known, ticket) {
                Ok(Some(record)) => self.wanted.branches.extend(branches_of(&record.ledger)),
                _ => _ = self.wanted.branches.insert(with_folder(self.names, ticket)),
            }
        }
        if self.wanted.landed.is_empty() {
            self.trunk.recall(self.repo);
        } else {
            // Whether a new ticket's blockers are still in flight must be known too.
            self.wanted.tickets = None;
        }
    }

    fn want_many(&mut self, tickets: &[TicketId]) {
        for ticket in tickets {
            let prefix = with_folder(self.names, ticket);
            let of_all_numbers = prefix.trim_end_matches(|it: char| it.is_ascii_digit());
            self.wanted.branches.insert(of_all_numbers.into());
        }
    }

    /// The tickets of which [`Fetcher::fetch`] asks whether they have landed.
    pub fn asked_about(&self) -> &[&'a TicketId] {
        &self.wanted.landed
    }

    /// Fetches what `fetch` asks for.
    pub fn fetch(&self, fetch: Fetch) -> Result<()> {
        if fetch == Fetch::Nothing {
            return Ok(());
        }
        let mut trunk = None;
        if fetch == Fetch::RefsAndTags {
            trunk = self.trunk_of_code(&self.repo.objects())?;
        }
        self.repo.fetch_only(&Wanted {
            tags_for: trunk.as_deref(),
            ..self.wanted.clone()
        })
    }

    /// Fetches, and meanwhile has the remote asked whether trunk still has its likely name.
    pub fn fetch_and_confirm_trunk(&self, fetch: Fetch) -> Result<()> {
        thread::scope(|scope| {
            let asking = scope.spawn(|| self.trunk.name(self.repo));
            let fetched = self.fetch(fetch);
            asking.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            fetched
        })
    }

    /// The trunk of a wanted ticket that has come as far as its plan, so that code is next.
    fn trunk_of_code(&self, objects: &Objects<'_>) -> Result<Option<String>> {
        let known = self.repo.ledger_refs()?;
        let tickets = self.wanted.tickets.unwrap_or_default().iter();
        let mut records = tickets.filter_map(|ticket| objects.ledger(&known, ticket).ok()?);
        let is_past_design = |ledger: &Ledger| {
            let mut layers = ledger.layers.iter();
            layers.any(|layer| layer.name != LayerName::Design)
        };
        let found = records.find(|record| is_past_design(&record.ledger));
        Ok(found.map(|record| record.ledger.trunk))
    }

    /// Wants trunk under its new name, if `refs` show that it was renamed. Says whether it was.
    pub fn follow_trunk(&mut self, refs: &Refs) -> Result<bool> {
        if self.repo.remote().is_none() {
            return Ok(false);
        }
        let name = self.trunk.name_in(self.repo, refs)?;
        Ok(self.wanted.branches.insert(name))
    }

    /// Wants the branches of `ledgers` too. Says whether any of them has not been fetched.
    pub fn follow_ledgers(&mut self, ledgers: &[&Ledger]) -> bool {
        let needed = ledgers.iter().flat_map(|ledger| branches_of(ledger));
        let missing: BTreeSet<_> = needed.filter(|it| !self.wanted.has_branches(it)).collect();
        if missing.is_empty() || self.repo.remote().is_none() {
            return false;
        }
        if self.wanted.tickets.is_none() {
            let tickets: Vec<_> = ledgers.iter().map(|it| it.ticket.clone()).collect();
            self.want_many(&tickets);
        }
        self.wanted.branches.extend(missing);
        true
    }
}

/// How the names of the branches start that a ticket in flight reads.
fn branches_of(ledger: &Ledger) -> [String; 2] {
    let own = if ledger.layers.is_empty() {
        with_folder(&ledger.branches, &ledger.ticket)
    } else {
        ledger.branches.prefix(&ledger.ticket)
    };
    [ledger.trunk.clone(), own]
}

/// How the names of a ticket's branches start, and that of a branch that is in their folder's way.
fn with_folder(names: &BranchNames, ticket: &TicketId) -> String {
    names.prefix(ticket).trim_end_matches('/').into()
}
