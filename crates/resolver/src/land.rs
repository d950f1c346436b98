//! The `land` and `cleanup` rows.

use qrspi_model::{
    Action, Cause, Land, LayerState, Merge, Mergeability, Reason, Revision, SubmitStep, Task, Work,
};

use crate::build;
use crate::stack::{Stack, View};
use crate::table::Row;

pub(crate) fn cleanup(stack: &Stack<'_>) -> Row {
    if !(stack
        .layers
        .iter()
        .all(|view| view.state == LayerState::Landed)
        && build::is_all_built(stack))
    {
        return None;
    }
    // A branch that was pushed to after its merge holds somebody's work, and stays. But the push may be a restack of
    // ours, which a person's merge overtook.
    let spent = |view: &View<'_>| {
        let facts = view.facts;
        let tip = view.facts.branch.as_ref()?;
        let is_restack =
            |known: &Revision| known.span.head == *tip && known.content == facts.content;
        (*tip == facts.span.head || view.record.revisions.iter().any(is_restack))
            .then(|| (view.name, tip.clone()))
    };
    // A stack that was merged by hand from its top leaves PRs open whose work is on trunk.
    let is_left_open = |view: &&View<'_>| {
        view.facts.pr.as_ref().is_some_and(|pr| pr.is_open()) && spent(view).is_some()
    };
    let close = stack
        .layers
        .iter()
        .rev()
        .filter(is_left_open)
        .filter_map(|view| view.record.pr.clone())
        .collect();
    Some(Ok(Action::Cleanup {
        branches: stack.layers.iter().filter_map(spent).collect(),
        close,
    }))
}

/// Takes back the queued PRs that people have since objected to; or all of them, if the ticket `is_halted`.
pub(crate) fn dequeue(stack: &Stack<'_>, is_halted: bool) -> Option<Action> {
    let is_objection = |cause: &Cause| matches!(cause.reason(), Reason::Review | Reason::Threads);
    let queued = stack
        .open()
        .filter(|(.., read)| read.mergeability == Mergeability::Queued);
    let mut unfit = queued.filter(|(view, ..)| is_halted || view.causes.iter().any(is_objection));
    // Those above it in a native stack leave the queue with it.
    unfit.next().map(|(_, pr, _)| Action::Submit {
        chores: vec![SubmitStep::Dequeue { pr: pr.clone() }],
    })
}

pub(crate) fn land(stack: &Stack<'_>) -> Row {
    let is_ready = stack
        .live()
        .all(|view| view.state == LayerState::Open && view.causes.is_empty());
    if !(is_ready && build::is_all_built(stack)) {
        return None;
    }
    let (bottom, _, read) = stack.open().next()?;
    let layer = bottom.name;
    let blocked = |why: &str| {
        Some(Err(Cause::MergeBlocked {
            layer,
            why: why.into(),
        }))
    };
    match &read.mergeability {
        Mergeability::Clear => {}
        // Had it really been behind, it would have been restacked: the forge has yet to see the push.
        Mergeability::Unknown | Mergeability::Behind => {
            return Some(Err(Cause::MergeUnknown { layer }));
        }
        Mergeability::Queued => return Some(Err(Cause::Queued { layer })),
        Mergeability::Blocked(why) => return blocked(why),
    }

    // Merging a PR of a native stack merges all below it, so those must be exactly our own.
    let ours = stack
        .open()
        .zip(&read.native_stack)
        .take_while(|((_, pr, _), number)| pr.number == **number)
        .count();
    if ours == 0 && !read.native_stack.is_empty() {
        return blocked(
            "it is stacked on a PR that is not this ticket's; take it out of that stack",
        );
    }
    let merges = stack.open().take(ours.max(1)).map(|(view, pr, _)| Merge {
        layer: view.name,
        pr: pr.clone(),
        head: view.facts.span.head.clone(),
        approvals: view
            .approvals
            .iter()
            .map(|said| said.comment.id.clone())
            .collect(),
    });
    let land = Land {
        merges: merges.collect(),
    };

    let stands = |refusal: &&qrspi_model::Refusal| {
        let approvals = land.merges.iter().flat_map(|merge| &merge.approvals);
        refusal.head == bottom.facts.span.head && approvals.eq(&refusal.approvals)
    };
    if let Some(refusal) = bottom.record.refused.as_ref().filter(stands) {
        return Some(Err(Cause::MergeRefused {
            layer,
            why: refusal.why.clone(),
        }));
    }
    Some(
        stack
            .attempts_left(&Task {
                layer,
                work: Work::Land,
            })
            .map(|_| Action::Land(land)),
    )
}
