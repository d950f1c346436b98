//! Records what a person did with `resume`, `abandon` and `undo`.

use qrspi_model::{
    Fault, LayerName, Ledger, OutboxItem, Policy, QuestionState, RedTrunk, RestoredLayer, Revision,
    Stage, Timestamp, Undo,
};

use super::{layers, outbox, questions};
use crate::blockers::ticket_limit_reached;
use crate::rules::revise::MAX_REVISIONS;

/// Lifts everything that `resume` lifts, except the counts of attempts.
pub(crate) fn lift_holds(ledger: &mut Ledger, lost_prs: &[LayerName], policy: &Policy) {
    ledger.paused = false;
    ledger.abandoned = false;
    ledger.cancelled = None;
    for failed in ledger
        .tested
        .extract_if(.., |tested| tested.fault.is_some())
    {
        if let Some(Fault::Trunk { commit, problem }) = failed.fault {
            ledger.red_trunk = Some(RedTrunk {
                commit,
                problem,
                overruled: true,
            });
        }
    }
    if let Some(red_trunk) = &mut ledger.red_trunk {
        red_trunk.overruled = true;
    }
    if ticket_limit_reached(&policy.ticket_budget, ledger).is_some() {
        ledger.budget_from = ledger.spend;
    }
    questions::settle(ledger, QuestionState::Lifted, |_| true);
    for layer in &mut ledger.layers {
        layer.refused = None;
        layer.holds.clear();
        layer.streak.take_if(|streak| streak.count >= MAX_REVISIONS);
        if lost_prs.contains(&layer.name) {
            layer.pr = None;
        }
    }
}

pub(super) fn abandon(ledger: &mut Ledger, discarded: &[LayerName]) {
    layers::discard(ledger, discarded, "its ticket was abandoned");
    ledger.abandoned = true;
    // A paused ticket would never have its PRs closed.
    ledger.paused = false;
    ledger.begun = top_stage(ledger).unwrap_or(Stage::Design);
}

/// Answered feedback and spend stay as they are. The ticket is paused, so that qrspi does not
/// redo what was undone.
pub(super) fn undo(ledger: &mut Ledger, undo: &Undo, now: Timestamp) {
    layers::discard(ledger, &undo.discarded, "the step that made it was undone");
    for restored in &undo.restored {
        restore(ledger, restored, now);
    }
    layers::arrange(ledger, &undo.order);
    // The logs are as they were, and so are as fresh as they were.
    ledger.stale_steps.clone_from(&undo.stale_steps);
    ledger.begun = top_stage(ledger).unwrap_or(undo.begun);
    ledger.paused = true;
    ledger.abandoned = false;
    ledger.undone_to = Some(undo.back_to.clone());
    outbox::enqueue(ledger, OutboxItem::Describe);
}

fn restore(ledger: &mut Ledger, restored: &RestoredLayer, now: Timestamp) {
    if ledger.layer(restored.layer).is_none() {
        bring_back_discarded(ledger, restored);
    }
    let revision = Revision {
        at: now,
        ..restored.revision.clone()
    };
    let layer = layers::add_revision(ledger, restored.layer, revision);
    layer.steps.clone_from(&restored.steps);
    layer.marks.clone_from(&restored.marks);
    layer.logs.clone_from(&restored.logs);
    layer.message.clone_from(&restored.message);
    layer.given.clone_from(&restored.given);
    layer.summary_is_old = restored.summary_is_old;
    layers::set_failing(ledger, restored.layer, restored.failing.clone());
}

/// Puts a discarded layer back in the stack. It keeps its PR, unless that has been closed already.
fn bring_back_discarded(ledger: &mut Ledger, restored: &RestoredLayer) {
    let is_still_open = |pr: &_| {
        ledger
            .outbox
            .iter()
            .any(|it| matches!(it, OutboxItem::Close { pr: other } if other == pr))
    };
    let open_pr = restored.pr.clone().filter(is_still_open);
    ledger.outbox.retain(|item| match item {
        OutboxItem::Comment { pr, .. } | OutboxItem::Close { pr } => {
            Some(pr) != restored.pr.as_ref()
        }
        OutboxItem::DeleteBranch { layer } => *layer != restored.layer,
        _ => true,
    });
    layers::add_revision(ledger, restored.layer, restored.revision.clone()).pr = open_pr;
}

fn top_stage(ledger: &Ledger) -> Option<Stage> {
    ledger.layers.last().map(|top| top.name.stage())
}
