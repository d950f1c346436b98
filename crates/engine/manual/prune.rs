//! Carries out `qrspi cleanup`: removes what finished tickets have left behind.

use std::path::PathBuf;

use qrspi_git::{RefUpdate, Refs};
use qrspi_model::{Context, Ledger, Oid, Result, TicketId};
use qrspi_persist::{Spare, UnpublishedWork, Worktree};
use qrspi_resolver::is_prunable;

use crate::engine::Engine;

/// Something that a finished ticket has left behind.
enum Leftover<'a> {
    Worktree(Box<Worktree<'a>>),
    Spare(Spare<'a>),
    Transcripts(PathBuf),
    Branch { name: String, tip: Oid },
}

impl Engine {
    /// Removes what has been left by tickets that landed or were abandoned: `only` one, or all.
    ///
    /// That is their worktrees and transcripts in this clone, and any branch that holds nothing but
    /// what landed. Rescued work stays. With `dry_run` nothing is done. Says what goes.
    pub fn cleanup(
        &self,
        only: Option<&TicketId>,
        dry_run: bool,
    ) -> Result<Vec<(TicketId, String)>> {
        if let Some(ticket) = only {
            // This fails for a ticket that does not exist.
            self.snapshot(ticket)?;
        }
        let refs = self.repo().fetch_all_ledgers()?;
        let mut tickets = refs.begun_tickets();
        tickets.retain(|ticket| only.is_none_or(|only| only == ticket));

        let mut removed = Vec::new();
        for ticket in &tickets {
            let leftovers = self.leftovers(ticket, &refs)?;
            if leftovers.is_empty() {
                continue;
            }
            let _lock = if dry_run {
                None
            } else {
                Some(self.lock(ticket)?)
            };
            for leftover in leftovers {
                removed.push((ticket.clone(), leftover.describe()));
                if !dry_run {
                    self.remove_leftover(ticket, leftover)?;
                }
            }
        }
        Ok(removed)
    }

    /// What `ticket` has left behind; nothing, unless it is finished.
    fn leftovers<'a>(&'a self, ticket: &'a TicketId, refs: &Refs) -> Result<Vec<Leftover<'a>>> {
        let mut leftovers = Vec::new();
        let worktree = self.runner.worktree(ticket)?;
        for worktree in [worktree.for_checks(), worktree] {
            if worktree.exists() {
                leftovers.push(Leftover::Worktree(Box::new(worktree)));
            }
        }
        let spares = Spare::all(self.repo()).into_iter();
        leftovers.extend(
            spares
                .filter(|it| it.ticket().as_ref() == Some(ticket))
                .map(Leftover::Spare),
        );
        let transcripts = self.repo().state().transcripts(ticket);
        if transcripts.is_dir() {
            leftovers.push(Leftover::Transcripts(transcripts));
        }
        // Most tickets have left nothing, and their ledgers need not be read.
        let has_branches = refs
            .under(&format!("refs/heads/{ticket}/"))
            .next()
            .is_some();
        if leftovers.is_empty() && !has_branches {
            return Ok(leftovers);
        }
        match self.repo().objects().ledger(refs, ticket)? {
            Some(record) if record.done || record.ledger.abandoned => {
                leftovers.extend(self.unused_branches(&record.ledger, refs)?);
                Ok(leftovers)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn unused_branches(&self, ledger: &Ledger, refs: &Refs) -> Result<Vec<Leftover<'_>>> {
        let mut branches = Vec::new();
        for layer in &ledger.layers {
            let name = ledger.branch(layer.name);
            if let Some(tip) = refs.branch(&name).cloned()
                && is_prunable(ledger, layer, &tip)
                && refs.checkout_of(&name).is_none()
                && !self.services.forge.is_targeted(&name)?
            {
                branches.push(Leftover::Branch { name, tip });
            }
        }
        Ok(branches)
    }

    fn remove_leftover(&self, ticket: &TicketId, leftover: Leftover<'_>) -> Result<()> {
        let repo = self.repo();
        match leftover {
            Leftover::Worktree(worktree) => {
                worktree.remove()?;
                UnpublishedWork { repo, ticket }.set_aside()
            }
            Leftover::Spare(spare) => self.runner.worktree(ticket)?.remove_spare(&spare),
            Leftover::Transcripts(folder) => std::fs::remove_dir_all(&folder)
                .context(format_args!("can't remove {}", folder.display())),
            Leftover::Branch { name, tip } => {
                repo.publish(&[RefUpdate::branch(&name, Some(&tip), None)])
            }
        }
    }
}

impl Leftover<'_> {
    fn describe(&self) -> String {
        match self {
            Self::Worktree(worktree) => {
                let place = worktree.find().unwrap_or_else(|| worktree.path().into());
                format!("the worktree {}", place.display())
            }
            Self::Spare(spare) => format!("the spare worktree {}", spare.path().display()),
            Self::Transcripts(_) => "its prompts and transcripts".into(),
            Self::Branch { name, .. } => format!("the branch {name}"),
        }
    }
}
