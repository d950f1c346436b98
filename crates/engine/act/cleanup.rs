//! `cleanup`: deletes what a landed ticket no longer needs, and marks it done.

use qrspi_git::RefUpdate;
use qrspi_model::{LayerName, Oid, OutboxItem, PrChange, PrRef, Result};
use qrspi_persist::{LEASE_NOTE, LeaseMode};

use super::Act;

impl Act<'_> {
    pub(super) fn cleanup(&self, branches: &[(LayerName, Oid)], close: &[PrRef]) -> Result<()> {
        let repo = &self.engine.repo;
        let forge = &self.engine.forge;
        self.engine.remove_worktrees(self.ticket);
        repo.state().set_saved_edits(self.ticket, None)?;
        self.keeping().set_aside()?;

        let is_spent = |name| branches.iter().any(|(layer, _)| *layer == name);
        close
            .iter()
            .try_for_each(|pr| forge.update(pr, &PrChange::Close))?;
        let summary = self.landing_summary();
        if let Some(pr) = self
            .decision
            .layers
            .iter()
            .rev()
            .find_map(|standing| standing.pr.clone())
        {
            let comment = OutboxItem::Comment {
                pr,
                thread: None,
                key: "landed".into(),
                text: summary,
            };
            self.session
                .write(LeaseMode::Keep, LEASE_NOTE, &[], |ledger| {
                    ledger.owe(comment)
                })?;
            self.drain()?;
        }
        let mut deletions = Vec::new();
        for (layer, tip) in branches {
            let branch = self.ticket.branch(*layer);
            if self.snapshot.clone.checked_out.contains(layer) {
                self.warn(format!(
                    "{branch} has landed, but stays because it is checked out"
                ));
            } else if forge.is_targeted(&branch)? {
                self.warn(format!(
                    "{branch} has landed, but stays because an open PR is based on it"
                ));
            } else {
                deletions.push(RefUpdate::branch(&branch, Some(tip), None));
            }
        }
        for facts in self
            .snapshot
            .layers
            .iter()
            .filter(|facts| facts.branch.is_some() && !is_spent(facts.name))
        {
            self.warn(format!(
                "{} stays, because it has commits that came after its merge",
                self.ticket.branch(facts.name)
            ));
        }
        self.session.write(
            LeaseMode::Finish,
            "clean up: the ticket is done",
            &deletions,
            |ledger| {
                for (layer, standing) in ledger.layers.iter_mut().zip(&self.decision.layers) {
                    layer.approvers.clone_from(&standing.approvers);
                }
            },
        )?;
        self.did("clean up".into());
        repo.pack_refs();
        repo.state().set_text(self.ticket, None)
    }

    fn landing_summary(&self) -> String {
        let ledger = self.session.ledger();
        let rows: String = ledger
            .spend_by_task
            .iter()
            .map(|(task, spend)| format!("| {task} | {spend} |\n"))
            .collect();
        format!(
            "{} has landed on `{}`, after {}.\n\n| Task | Cost |\n|---|---|\n{rows}",
            self.ticket, ledger.trunk, ledger.spend
        )
    }
}
