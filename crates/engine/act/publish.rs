//! What publishing an agent's result has in common, whatever the task.

use qrspi_git::{RefUpdate, TaskResult, now};
use qrspi_model::{Error, LayerName, Ledger, Oid, OutboxItem, Result, Revision, Span, Task, Work};
use qrspi_persist::LeaseMode;

use super::Act;

impl Act<'_> {
    /// Publishes a layer's new head, if it has one, with the rest of `edit`.
    pub(super) fn publish(
        &self,
        task: &Task,
        product: &TaskResult,
        (base, on, old_tip): (&Oid, Option<LayerName>, Option<&Oid>),
        message: &str,
        edit: impl FnOnce(&mut Ledger),
    ) -> Result<()> {
        let layer = task.layer;
        let head = &product.head;
        self.confirm_open(&[layer])?;
        let moves = old_tip != Some(head);
        let update =
            moves.then(|| RefUpdate::branch(&self.ticket.branch(layer), old_tip, Some(head)));
        self.session
            .write(LeaseMode::Release, message, update.as_slice(), |ledger| {
                if moves {
                    let span = Span {
                        base: base.clone(),
                        head: head.clone(),
                    };
                    ledger.record(
                        layer,
                        Revision {
                            span,
                            content: head.clone(),
                            on,
                            at: now(),
                            foreign: false,
                        },
                    );
                }
                edit(ledger);
                self.settle(ledger, task, product);
            })?;
        self.did(message.into());
        self.keeping().forget()
    }

    /// Notes that `task` is over, and what that leaves owing.
    pub(super) fn settle(&self, ledger: &mut Ledger, task: &Task, product: &TaskResult) {
        ledger.succeeded(task);
        let failing = product
            .failing
            .as_deref()
            .map(|failure| self.public(failure));
        if let Some(failure) = &failing {
            // The agent has had its attempts at this failure, whatever they were counted under.
            let repair = ledger.attempts_mut(&Task {
                layer: task.layer,
                work: Work::Repair,
            });
            repair.count = self.snapshot.policy.max_attempts;
            repair.problem = Some(self.summary(failure));
        }
        let Some(layer) = ledger.layer_mut(task.layer) else {
            return;
        };
        let was_draft = layer.failing.is_some();
        let draft = failing.is_some();
        layer.failing = failing;
        if let Some(pr) = layer.pr.clone() {
            if was_draft != draft {
                ledger.owe(OutboxItem::Draft {
                    pr: pr.clone(),
                    draft,
                });
            }
            if !product.note.is_empty() {
                let round = self
                    .snapshot
                    .record
                    .as_ref()
                    .map_or("", |record| record.commit.short());
                ledger.owe(OutboxItem::Comment {
                    pr,
                    thread: None,
                    key: format!("note-{round}"),
                    text: self.public(&product.note),
                });
            }
        }
        owe_descriptions(ledger);
    }

    /// Fails if the PR of one of `layers` was merged or closed while the agent ran: its branch is then a dead end.
    pub(super) fn confirm_open(&self, layers: &[LayerName]) -> Result<()> {
        let standings = self
            .decision
            .layers
            .iter()
            .filter(|standing| layers.contains(&standing.name));
        let open = standings.filter(|standing| standing.state == qrspi_model::LayerState::Open);
        let prs: Vec<_> = open.filter_map(|standing| standing.pr.clone()).collect();
        if prs.is_empty() {
            return Ok(());
        }
        self.engine.repo.fetch()?;
        let read = self.engine.forge.read(&prs)?;
        match prs
            .iter()
            .find(|pr| !read.get(&pr.number).is_some_and(|read| read.is_open()))
        {
            Some(pr) => Err(Error::stale(format!("PR {} is no longer open", pr.number))),
            None => Ok(()),
        }
    }
}

/// Descriptions show heads, summaries and the stack, so they follow any change to a layer.
pub(super) fn owe_descriptions(ledger: &mut Ledger) {
    if ledger.layers.iter().any(|layer| layer.pr.is_some()) {
        ledger.owe(OutboxItem::Describe);
    }
}

/// Asks for a review of `layer`, if it has a PR and there is somebody to ask.
pub(super) fn owe_review(ledger: &mut Ledger, layer: LayerName, reviewers: &[String]) {
    if let Some(pr) = ledger
        .layer(layer)
        .and_then(|layer| layer.pr.clone())
        .filter(|_| !reviewers.is_empty())
    {
        ledger.owe(OutboxItem::RequestReview {
            pr,
            reviewers: reviewers.to_vec(),
        });
    }
}
