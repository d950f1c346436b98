//! Removes what finished tickets have left behind.

use qrspi_git::RefUpdate;
use qrspi_model::{Context, Result, TicketId};
use qrspi_persist::UnpublishedWork;

use crate::Engine;

impl Engine {
    /// For tickets that have landed or were abandoned (`only` one, or all), removes their worktree and transcripts from
    /// this clone, and any branch of theirs that holds nothing but what landed. Rescued work is never removed. With
    /// `dry_run` nothing is done. Says what goes.
    pub fn cleanup(
        &self,
        only: Option<&TicketId>,
        dry_run: bool,
    ) -> Result<Vec<(TicketId, String)>> {
        only.map(|ticket| self.snapshot(ticket)).transpose()?;
        let refs = self.repo.fetch_all_ledgers()?;
        let objects = self.repo.objects();
        let mut removed = Vec::new();
        for ticket in refs
            .begun_tickets()
            .iter()
            .filter(|ticket| only.is_none_or(|only| only == *ticket))
        {
            let worktree = self.worktree(ticket)?;
            let worktrees: Vec<_> = [worktree.for_checks(), worktree]
                .into_iter()
                .filter(|it| it.exists())
                .collect();
            let transcripts = self.repo.state().transcripts(ticket);
            let has_branches = refs
                .under(&format!("refs/heads/{ticket}/"))
                .next()
                .is_some();
            if worktrees.is_empty() && !transcripts.is_dir() && !has_branches {
                continue;
            }
            let Some(record) = objects
                .ledger(&refs, ticket)?
                .filter(|record| record.done || record.ledger.abandoned)
            else {
                continue;
            };
            let _lock = if dry_run {
                None
            } else {
                Some(self.lock_or_fail(ticket)?)
            };
            let mut remove = |what: String, how: &dyn Fn() -> Result<()>| {
                removed.push((ticket.clone(), what));
                if dry_run { Ok(()) } else { how() }
            };
            for worktree in &worktrees {
                let place = worktree.find().unwrap_or_else(|| worktree.path().into());
                remove(format!("the worktree {}", place.display()), &|| {
                    worktree.remove()?;
                    UnpublishedWork {
                        repo: &self.repo,
                        ticket,
                    }
                    .set_aside()
                })?;
            }
            if transcripts.is_dir() {
                let delete = || {
                    std::fs::remove_dir_all(&transcripts)
                        .context(format_args!("can't remove {}", transcripts.display()))
                };
                remove("its prompts and transcripts".into(), &delete)?;
            }
            for layer in &record.ledger.layers {
                let branch = ticket.branch(layer.name);
                let tip = refs.branch(&branch).filter(|tip| {
                    layer
                        .latest()
                        .is_some_and(|latest| latest.span.head == **tip)
                });
                if tip.is_some()
                    && refs.checkout_of(&branch).is_none()
                    && !self.forge.is_targeted(&branch)?
                {
                    remove(format!("the branch {branch}"), &|| {
                        self.repo.publish(&[RefUpdate::branch(&branch, tip, None)])
                    })?;
                }
            }
        }
        Ok(removed)
    }
}
