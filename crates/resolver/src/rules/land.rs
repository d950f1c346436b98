//! Decides `land`: once every layer is built and ready, the bottom one merges into trunk.

use qrspi_model::{
    Action, Cause, Land, LayerState, Merge, Mergeability, Reason, SubmitStep, Task, Work,
};

use super::{Outcome, pending};
use crate::stack::{OpenLayer, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let is_ready = stack
        .live()
        .all(|it| it.state == LayerState::Open && it.causes.is_empty());
    if !is_ready || !pending::is_all_built(stack) {
        return None;
    }
    let bottom = stack.open().next()?;
    Some(land_from(stack, bottom).map(Action::Land))
}

/// Takes a PR out of the merge queue if people have objected to it since, or the ticket
/// `is_halted`. The PRs above it in a native stack leave the queue with it.
pub(crate) fn dequeue(stack: &Stack<'_>, is_halted: bool) -> Option<Action> {
    let is_objection = |cause: &Cause| matches!(cause.reason(), Reason::Review | Reason::Threads);
    let mut queued = stack
        .open()
        .filter(|open| open.pr.mergeability == Mergeability::Queued);
    let unfit = queued.find(|open| is_halted || open.layer.causes.iter().any(is_objection))?;
    let steps = vec![SubmitStep::Dequeue {
        pr: unfit.pr_ref.clone(),
    }];
    Some(Action::Submit { steps })
}

fn land_from(stack: &Stack<'_>, bottom: OpenLayer<'_, '_>) -> Result<Land, Cause> {
    let layer = bottom.layer.name;
    match &bottom.pr.mergeability {
        Mergeability::Clear => {}
        // If it were really behind it would have been restacked, so the forge has yet to see that.
        Mergeability::Unknown | Mergeability::Behind => return Err(Cause::MergeUnknown { layer }),
        Mergeability::Queued => return Err(Cause::Queued { layer }),
        Mergeability::Blocked(why) => {
            return Err(Cause::MergeBlocked {
                layer,
                why: why.clone(),
            });
        }
    }
    let count = layers_merging_together(stack, bottom)?;
    let land = Land {
        merges: stack.open().take(count).map(merge_of).collect(),
    };

    if let Some(refusal) = &bottom.layer.record.refused
        && refusal.head == bottom.layer.facts.span.head
        && refusal.approvals == land.approvals()
    {
        return Err(Cause::MergeRefused {
            layer,
            why: refusal.why.clone(),
        });
    }
    stack.attempts_left(&Task::new(layer, Work::Land))?;
    Ok(land)
}

/// Merging a PR of a native stack merges all below it, so those must be exactly the ticket's own.
fn layers_merging_together(stack: &Stack<'_>, bottom: OpenLayer<'_, '_>) -> Result<usize, Cause> {
    let native_stack = &bottom.pr.native_stack;
    if native_stack.is_empty() {
        return Ok(1);
    }
    let pairs = stack.open().zip(native_stack);
    match pairs
        .take_while(|(open, number)| open.pr_ref.number == **number)
        .count()
    {
        0 => Err(Cause::MergeBlocked {
            layer: bottom.layer.name,
            why: "it is stacked on a PR that is not this ticket's; take it out of that stack"
                .into(),
        }),
        count => Ok(count),
    }
}

fn merge_of(open: OpenLayer<'_, '_>) -> Merge {
    let approvals = open.layer.review.approvals.iter();
    Merge {
        layer: open.layer.name,
        pr: open.pr_ref.clone(),
        head: open.layer.facts.span.head.clone(),
        approvals: approvals
            .map(|approval| approval.comment.id.clone())
            .collect(),
    }
}
