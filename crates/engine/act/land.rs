//! `land`: merges the bottom layer, or a native stack, into trunk.

use std::sync::PoisonError;

use qrspi_agent::inputs::vars;
use qrspi_model::{
    Error, ErrorKind, Land, Merge, MergeOutcome, MergeRequest, Refusal, Result, Task, Work,
};
use qrspi_persist::LeaseMode;
use qrspi_resolver::resolve;

use super::Act;

impl Act<'_> {
    pub(super) fn land(&self, land: &Land) -> Result<()> {
        let (Some(bottom), Some(top)) = (land.merges.first(), land.merges.last()) else {
            return Ok(());
        };
        let _one_at_a_time = self
            .engine
            .landing
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let task = Task {
            layer: bottom.layer,
            work: Work::Land,
        };
        let names = land
            .merges
            .iter()
            .map(|merge| merge.layer.to_string())
            .collect::<Vec<_>>()
            .join(", ");
        let request = self.merge_request(land, top)?;
        self.session.write(
            LeaseMode::Keep,
            &format!("start merging {names}"),
            &[],
            |ledger| ledger.attempts_mut(&task).count += 1,
        )?;

        let message = match self
            .confirm_landing()
            .and_then(|()| self.engine.forge.merge(&request))
        {
            Ok(MergeOutcome::Merged) => {
                self.session.note(|ledger| ledger.succeeded(&task));
                format!("merge {names} into {} (PR {})", request.base, top.pr.number)
            }
            // The attempt stands, so that a queue that keeps ejecting it ends in a wait.
            Ok(MergeOutcome::Queued) => {
                self.session.note(|ledger| {
                    ledger.attempts_mut(&task).problem = Some("the merge queue ejected it".into())
                });
                format!("queue {names} for {} (PR {})", request.base, top.pr.number)
            }
            Err(error) if error.kind == ErrorKind::Refused => {
                let why = self.summary(&error.to_string());
                let approvals = land
                    .merges
                    .iter()
                    .flat_map(|merge| merge.approvals.iter().cloned())
                    .collect();
                let refusal = Refusal {
                    head: bottom.head.clone(),
                    approvals,
                    why: why.clone(),
                };
                self.refund(&task);
                self.session.note(|ledger| {
                    ledger
                        .layer_mut(bottom.layer)
                        .into_iter()
                        .for_each(|layer| layer.refused = Some(refusal.clone()))
                });
                format!("the forge refused to merge {names}: {why}")
            }
            Err(error) => {
                if error.kind == ErrorKind::Failed {
                    self.session.note(|ledger| {
                        ledger.attempts_mut(&task).problem = Some(self.summary(&error.to_string()))
                    });
                } else {
                    self.refund(&task);
                }
                return Err(error.while_doing(format!("can't merge {names} of {}", self.ticket)));
            }
        };
        self.did(message.clone());
        self.session.release(&message)
    }

    /// Reads everything once more, at the last moment: taking the lease, or waiting for another ticket to land, was
    /// time enough for a review to come in or for trunk to move.
    fn confirm_landing(&self) -> Result<()> {
        let mut fresh = self.engine.snapshot(self.ticket)?;
        if let Some(record) = &mut fresh.record {
            // The attempt that was just counted is this one.
            record
                .ledger
                .attempts
                .retain(|attempts| attempts.task.work != Work::Land);
        }
        if resolve(&fresh).action == self.decision.action {
            Ok(())
        } else {
            Err(Error::stale("it has changed since it was read"))
        }
    }

    fn merge_request(&self, land: &Land, top: &Merge) -> Result<MergeRequest> {
        let title = self
            .facts(top.layer)
            .and_then(|facts| facts.pr.as_ref())
            .map_or("", |pr| &pr.title);
        let standing = self
            .decision
            .layers
            .iter()
            .find(|standing| standing.name == top.layer);
        let values = vars([
            ("ticket_id", self.ticket.to_string()),
            ("layer", top.layer.to_string()),
            ("title", self.public(title)),
            ("pr", top.pr.number.to_string()),
            (
                "approvers",
                self.public(
                    &standing
                        .map(|standing| standing.approvers.join(", "))
                        .unwrap_or_default(),
                ),
            ),
        ]);
        Ok(MergeRequest {
            pr: top.pr.clone(),
            head: top.head.clone(),
            base: self.session.ledger().trunk,
            expected: land.merges.iter().map(|merge| merge.pr.number).collect(),
            method: self.engine.config.forge.merge_method,
            message: self.engine.templates.render("commits/merge.md", &values)?,
        })
    }
}
