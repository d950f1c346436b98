//! Turns a ledger into the next one. Nothing else changes a ledger.

mod attempts;
mod landing;
mod layers;
mod manual;
mod outbox;
mod questions;
mod results;

use qrspi_model::{
    Change, ExternalChanges, LayerName, Lease, Ledger, Once, OutboxItem, Policy, Spend, Task,
    Timestamp, Work,
};

pub(crate) use self::manual::lift_holds;

/// What starting an agent costs, before it reports anything.
const ONE_RUN: Spend = Spend {
    runs: 1,
    seconds: 0,
    tokens: 0,
    usd: 0.0,
};

/// Records in `ledger` that `change` happened at the time `now`.
pub fn apply(ledger: &mut Ledger, change: &Change, policy: &Policy, now: Timestamp) {
    // Until a first branch is published, a pattern that the remote has refused can be changed.
    if ledger.layers.is_empty() && ledger.outbox.is_empty() {
        ledger.branches.clone_from(&policy.branches);
    }
    match change {
        Change::ExternalChangesSeen(external) => record_external(ledger, external),
        Change::LeaseTaken { worker, seconds } => {
            ledger.lease = Some(Lease {
                worker: worker.clone(),
                until: now.plus(*seconds),
            });
        }
        Change::LeaseReleased => ledger.lease = None,
        Change::StageBegun { stage } => ledger.begun = ledger.begun.max(*stage),

        Change::AttemptStarted { task, .. } => {
            attempts::start(ledger, task);
            attempts::entry(ledger, task).needs_agent = true;
            attempts::charge(ledger, task, ONE_RUN);
        }
        Change::AttemptFailed { task, problem } => attempts::fail(ledger, task, problem),
        Change::AttemptRefunded { task } => attempts::refund(ledger, task),
        Change::AttemptsHalted { task } => attempts::entry(ledger, task).halted = true,
        Change::Asked(asked) => results::ask(ledger, asked, now),
        Change::Answered {
            task,
            answers,
            replies,
        } => questions::answer(ledger, task, answers, replies),
        Change::Postponed { task, .. } => attempts::entry(ledger, task).needs_agent = true,
        Change::CriticStarted { task } => attempts::charge(ledger, task, ONE_RUN),
        Change::AgentCharged { task, spend } => attempts::charge(ledger, task, *spend),
        Change::RunRefunded { task } => attempts::refund_run(ledger, task),
        Change::TrunkChecked { failure } => ledger.red_trunk.clone_from(failure),

        Change::StepFinished(step) => results::finish_step(ledger, step, policy, now),
        Change::Revised(revision) => results::finish_revision(ledger, revision, now),
        Change::Amended(amendment) => results::finish_amendment(ledger, amendment, now),
        Change::Rearranged { dropped, order } => layers::rearrange(ledger, dropped, order),
        Change::CaughtUp { moved, .. } => results::restack(ledger, moved, None, now),
        Change::Restacked {
            moved, conflict, ..
        } => {
            results::restack(ledger, moved, conflict.as_ref(), now);
        }
        Change::Reset {
            to,
            discarded,
            reason,
            replaced,
            ..
        } => {
            ledger.replaced.extend(replaced.iter().cloned());
            ledger.begun = *to;
            ledger
                .attempts
                .retain(|attempts| attempts.task.layer.stage() <= *to);
            layers::discard(ledger, discarded, reason);
            outbox::describe(ledger);
        }

        Change::DiscardedBranchSeen { layer, head } => {
            if let Some(span) = ledger.discarded.get_mut(layer) {
                span.head = head.clone();
            }
        }
        Change::PrOpened {
            layer,
            pr,
            reviewers,
        } => {
            layers::edit(ledger, *layer, |layer| layer.pr = Some(pr.clone()));
            outbox::label(ledger, pr, policy);
            outbox::request_review(ledger, *layer, reviewers);
            questions::post_waiting(ledger, *layer);
            outbox::describe(ledger);
        }
        Change::PrLost { layer } => layers::edit(ledger, *layer, |layer| layer.pr = None),
        Change::DoneOnce { key, what } => {
            if let Once::Tell { pr, text } | Once::AskForLanding { pr, text, .. } = what {
                outbox::enqueue(ledger, OutboxItem::notice(pr.clone(), key, text));
            }
            ledger.once.insert(key.clone(), now);
        }
        Change::SkippedOnce { key } => {
            ledger.once.insert(key.clone(), now);
        }
        Change::Delivered { item } | Change::Dropped { item } => {
            ledger.outbox.retain(|other| other != item);
        }

        Change::SliceTested {
            layer,
            done_when,
            failure,
        } => landing::test_slice(ledger, *layer, done_when, failure.as_ref()),
        Change::MergeTested { tested, report } => landing::test_merge(ledger, tested, report),
        Change::MergedTested {
            layer,
            tree,
            failure,
            pr,
        } => landing::test_merged(ledger, *layer, tree, failure.as_ref(), pr.as_ref()),
        Change::LandingBegun(landing) => ledger.landing = Some(landing.clone()),
        Change::LandingOffered(landing) => landing::offer(ledger, landing, now),
        Change::LandingPrOpened { pr } => {
            if let Some(landing) = &mut ledger.landing {
                landing.pr = Some(pr.clone());
            }
            outbox::label(ledger, pr, policy);
        }
        Change::PutBack { pushed } => {
            ledger.pushed_on_landing.extend(pushed.clone());
            layers::stop_landing(ledger);
        }
        Change::MergeStarted { layers } => {
            with_merge_task(layers, |task| attempts::start(ledger, task))
        }
        Change::Merged { layers, .. } => {
            with_merge_task(layers, |task| attempts::succeed(ledger, task))
        }
        // The attempt stands, so that a queue that keeps ejecting the PR ends in a wait. The
        // problem is stored now, and is shown only if the PR comes back unmerged.
        Change::MergeQueued { layers, .. } => with_merge_task(layers, |task| {
            attempts::fail(ledger, task, "the merge queue ejected it");
        }),
        // The refusal itself keeps the merge from being tried again, so it spends no attempt.
        Change::MergeRefused { layers, refusal } => with_merge_task(layers, |task| {
            attempts::refund(ledger, task);
            layers::edit(ledger, task.layer, |layer| {
                layer.refused = Some(refusal.clone())
            });
        }),
        Change::LandingSummarized {
            pr,
            text,
            close,
            closing_text,
        } => {
            outbox::enqueue(ledger, OutboxItem::notice(pr.clone(), "landed", text));
            for pr in close {
                outbox::close(ledger, pr, closing_text);
            }
        }
        Change::Finished { approvers } => {
            for (name, approvers) in approvers {
                layers::edit(ledger, *name, |layer| layer.approvers.clone_from(approvers));
            }
        }

        Change::LearningBegun { from } => ledger.learned_from.clone_from(from),
        Change::Paused => ledger.paused = true,
        Change::Resumed { lost_prs } => {
            lift_holds(ledger, lost_prs, policy);
            attempts::renew(ledger);
        }
        Change::Retried => attempts::renew(ledger),
        Change::Abandoned { discarded } => manual::abandon(ledger, discarded),
        Change::Undone(undo) => manual::undo(ledger, undo, now),

        // These only have a line in the log. The next snapshot shows what they did.
        Change::GaveUp { .. }
        | Change::BranchRestored { .. }
        | Change::BranchDeleted { .. }
        | Change::PrReopened { .. }
        | Change::PrRetargeted { .. }
        | Change::PrDequeued { .. } => {}
    }
}

fn record_external(ledger: &mut Ledger, external: &ExternalChanges) {
    ledger.heard.extend(external.heard.iter().cloned());
    for (name, revision) in &external.pushed {
        layers::add_revision(ledger, *name, revision.clone());
    }
    if external.renews {
        attempts::renew(ledger);
    }
    ledger.wordings.extend(external.wording.clone());
    if let Some(trunk) = &external.renamed_trunk {
        ledger.trunk.clone_from(trunk);
    }
    if external.cancelled.is_some() || external.uncancelled {
        ledger.cancelled.clone_from(&external.cancelled);
    }
}

/// The attempts at a merge are counted under its top layer.
fn with_merge_task(layers: &[LayerName], edit: impl FnOnce(&Task)) {
    if let Some(&top) = layers.last() {
        edit(&Task::new(top, Work::Land));
    }
}
