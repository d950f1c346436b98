//! `restack`: moves layers onto their parents' tips.

use qrspi_git::RefUpdate;
use qrspi_model::{Ledger, Restack, Result};
use qrspi_persist::{LeaseMode, Moved, replay_stack};

use super::publish::{owe_descriptions, owe_review};
use super::{Act, Acted};

impl Act<'_> {
    /// Publishes the layers that move cleanly. A conflict is taken on only once it is the lowest layer to move, so
    /// that a person who has to step in finds it on top of a settled parent.
    pub(super) fn restack(&self, restack: &Restack) -> Acted {
        let onto = restack
            .on
            .map_or_else(|| self.session.ledger().trunk, |layer| layer.to_string());
        let names = |moved: &[Moved]| {
            moved
                .iter()
                .map(|moved| moved.layer.to_string())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let moved = replay_stack(&self.objects, restack, None)?;
        let Some(first) = restack.moves.first().filter(|_| moved.is_empty()) else {
            self.publish_moves(
                &moved,
                &format!("restack {} onto {onto}", names(&moved)),
                |_| {},
            )?;
            // A result that was kept for a conflict is of no use once the conflict is gone.
            let is_moot = |task: &&qrspi_model::Task| task.work == qrspi_model::Work::Conflict;
            return Ok(self
                .snapshot
                .clone
                .kept
                .iter()
                .find(is_moot)
                .map_or(Ok(()), |_| self.keeping().set_aside())?);
        };

        let (task, product) = self.resolve_conflict(restack, first)?;
        let moved = replay_stack(&self.objects, restack, Some(product.head.clone()))?;
        self.confirm_open(&Vec::from_iter(moved.iter().map(|moved| moved.layer)))?;
        let message = format!(
            "restack {} onto {onto}, resolving a conflict in {}",
            names(&moved),
            first.layer
        );
        self.publish_moves(&moved, &message, |ledger| {
            self.settle(ledger, &task, &product);
            owe_review(ledger, first.layer, &restack.reviewers);
        })?;
        Ok(self.keeping().forget()?)
    }

    pub(super) fn publish_moves(
        &self,
        moved: &[Moved],
        message: &str,
        edit: impl FnOnce(&mut Ledger),
    ) -> Result<()> {
        let update = |moved: &Moved| {
            RefUpdate::branch(
                &self.ticket.branch(moved.layer),
                Some(&moved.old_head),
                Some(&moved.revision.span.head),
            )
        };
        self.session.write(
            LeaseMode::Release,
            message,
            &Vec::from_iter(moved.iter().map(update)),
            |ledger| {
                for moved in moved {
                    ledger.record(moved.layer, moved.revision.clone());
                }
                edit(ledger);
                owe_descriptions(ledger);
            },
        )?;
        self.did(message.into());
        Ok(())
    }
}
