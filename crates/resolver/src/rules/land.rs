//! Decides `land`: once every layer is built and ready, and the result has been tested, the stack
//! goes onto trunk.

use qrspi_model::{
    Action, Cause, Land, LandStep, LayerName, LayerState, Merge, MergeMethod, Mergeability,
    PullRequest, Reason, Route, SubmitStep, Task, TrackerFacts, Work,
};

use super::{Outcome, pending, test};
use crate::landing::{Manner, Offered, is_only_grace};
use crate::review::trunk_rules;
use crate::stack::{LayerView, OpenLayer, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let is_open = stack.live().all(|it| it.state == LayerState::Open);
    if !is_open || !pending::is_all_built(stack) {
        return None;
    }
    let top = stack.open().next_back()?;
    let manner = stack.manner();
    let offered = stack.offered();
    let is_ready = stack.live().all(|layer| {
        layer.causes.iter().all(|cause| match offered {
            Some(offered) => must_offer_again(stack, offered) && is_about_old_head(cause, top),
            // The head that is offered waits for checks too, so the two waits run side by side.
            None => manner == Manner::Whole && is_only_grace(layer, cause),
        })
    });
    if !is_ready {
        return None;
    }
    if let Some((layer, _)) = stack.queued() {
        return Some(Err(Cause::Queued { layer: layer.name }));
    }
    // What can't be read may be a cancellation.
    if let TrackerFacts::Unreadable(why) = &stack.snapshot.tracker
        && stack.snapshot.ticket_is_malformed
    {
        return Some(Err(Cause::TicketMalformed { why: why.clone() }));
    }
    Some(match (manner, offered) {
        (Manner::Prs, _) => merge_prs(stack, top),
        (Manner::Whole, Some(offered)) if !must_offer_again(stack, offered) => {
            merge_head(stack, top, offered)
        }
        (Manner::Whole, _) if stack.rules().takes_pushes => push(stack, top),
        (Manner::Whole, _) => offer(stack, top, offered),
    })
}

/// Takes a PR out of the merge queue if it may no longer land, or the ticket `is_halted`. The PRs
/// above it in a native stack leave the queue with it.
pub(crate) fn dequeue(stack: &Stack<'_>, is_halted: bool) -> Option<Action> {
    let is_objection = |cause: &Cause| matches!(cause.reason(), Reason::Review | Reason::Threads);
    // A comment that has not been answered may well be one.
    let is_objected_to = |layer: &LayerView<'_>| {
        layer.causes.iter().any(is_objection) || layer.feedback_from_people().next().is_some()
    };
    let (_, first) = stack.queued()?;
    let unfit = match &stack.ledger.landing {
        _ if is_halted => first,
        Some(landing) if stack.has_outdated(landing) => first,
        Some(_)
            if stack
                .live()
                .any(|it| is_objected_to(it) || it.state != LayerState::Open) =>
        {
            first
        }
        _ => {
            let is_queued = |open: &OpenLayer<'_, '_>| open.pr.mergeability == Mergeability::Queued;
            let mut queued = stack.open().filter(is_queued);
            queued.find(|open| is_objected_to(open.layer))?.pr_ref
        }
    };
    let steps = vec![SubmitStep::Dequeue { pr: unfit.clone() }];
    Some(Action::Submit { steps })
}

/// Whether the forge demands a head on trunk's present tip.
pub(super) fn must_offer_again(stack: &Stack<'_>, offered: Offered<'_>) -> bool {
    offered.pr.mergeability == Mergeability::Behind && offered.landing.onto != stack.snapshot.trunk
}

/// Whether `cause` would be moot once the `top` layer's PR had another head. Checks that are
/// running are seen out, so that a busy trunk does not start them over and over.
fn is_about_old_head(cause: &Cause, top: OpenLayer<'_, '_>) -> bool {
    match cause {
        Cause::NeedsLandingApproval { .. } => true,
        Cause::ChecksMissing { layer, .. } | Cause::ChecksExpected { layer, .. } => {
            *layer == top.layer.name
        }
        _ => false,
    }
}

/// Merges the bottom PR, or the PRs of its native stack.
fn merge_prs(stack: &Stack<'_>, top: OpenLayer<'_, '_>) -> Result<Action, Cause> {
    let bottom = stack.open().next().unwrap_or(top);
    check_mergeable(bottom.layer.name, bottom.pr)?;
    if let Some(cause) = trunk_rules::shortfall_of_own_pr(stack, bottom) {
        return Err(cause);
    }
    let count = layers_merging_together(stack, bottom)?;
    let last = stack.open().take(count).last().unwrap_or(bottom).layer;
    let land = land_of(stack, count, LandStep::MergePrs, Manner::Prs);
    check_may_try(stack, last, &land)?;

    // Trunk gets nothing of a ticket that would fail as a whole, and no slice that fails by itself.
    let has_code = last.name.slice().is_some();
    let test = test::before_merge(stack, top.layer, Manner::Prs)
        .or_else(|| has_code.then(|| test::before_merge(stack, last, Manner::Prs))?);
    test.unwrap_or(Ok(Action::Land(land)))
}

fn push(stack: &Stack<'_>, top: OpenLayer<'_, '_>) -> Result<Action, Cause> {
    check_mergeable(top.layer.name, top.pr)?;
    let onto = stack.snapshot.trunk.clone();
    let mut land = land_of(stack, usize::MAX, LandStep::Push { onto }, Manner::Whole);
    land.method = stack.snapshot.policy.merge_method;
    land_once_tested(stack, top.layer, land)
}

fn offer(
    stack: &Stack<'_>,
    top: OpenLayer<'_, '_>,
    earlier: Option<Offered<'_>>,
) -> Result<Action, Cause> {
    let rules = stack.rules();
    let routes = match earlier {
        Some(earlier) => vec![earlier.landing.route],
        None if rules.methods.contains(&MergeMethod::Squash) && !rules.merge_queue => {
            vec![Route::TopPr, Route::Squash]
        }
        None => vec![Route::TopPr, Route::OwnPr],
    };
    // A lone PR keeps its base, so that the forge sees the same change, and keeps its approvals.
    let keeps_base = stack.live().count() == 1 && top.pr.mergeability != Mergeability::Behind;
    let onto = if keeps_base && earlier.is_none() {
        top.layer.facts.span.base.clone()
    } else {
        stack.snapshot.trunk.clone()
    };
    let step = LandStep::Offer { onto, routes };
    land_once_tested(
        stack,
        top.layer,
        land_of(stack, usize::MAX, step, Manner::Whole),
    )
}

fn merge_head(
    stack: &Stack<'_>,
    top: OpenLayer<'_, '_>,
    offered: Offered<'_>,
) -> Result<Action, Cause> {
    let landing = offered.landing;
    check_mergeable(top.layer.name, offered.pr)?;
    let step = LandStep::MergeHead {
        pr: offered.pr_ref.clone(),
        head: landing.head.clone(),
    };
    let mut land = land_of(stack, usize::MAX, step, Manner::Whole);
    if landing.route == Route::Squash {
        land.method = Some(MergeMethod::Squash);
    }
    // A refusal holds until the approvals change, and those of the landing's own PR are among them.
    if let (Some(own), Some(merge)) = (&top.layer.review.own_pr_verdicts, land.merges.last_mut()) {
        let ids = own.latest.iter().map(|verdict| verdict.comment.id.clone());
        merge.approvals.extend(ids);
    }
    land_once_tested(stack, top.layer, land)
}

fn land_once_tested(stack: &Stack<'_>, top: &LayerView<'_>, land: Land) -> Result<Action, Cause> {
    check_may_try(stack, top, &land)?;
    test::before_merge(stack, top, Manner::Whole).unwrap_or(Ok(Action::Land(land)))
}

fn check_mergeable(layer: LayerName, pr: &PullRequest) -> Result<(), Cause> {
    match &pr.mergeability {
        Mergeability::Clear => Ok(()),
        // If it were really behind it would have been moved, so the forge has yet to see that.
        Mergeability::Unknown | Mergeability::Behind => Err(Cause::MergeUnknown { layer }),
        Mergeability::Queued => Err(Cause::Queued { layer }),
        Mergeability::Blocked(why) => Err(Cause::MergeBlocked {
            layer,
            why: why.clone(),
        }),
    }
}

/// Fails if the forge has refused this very merge, or its attempts are spent. Both are recorded
/// under its `top` layer.
fn check_may_try(stack: &Stack<'_>, top: &LayerView<'_>, land: &Land) -> Result<(), Cause> {
    if let Some(refusal) = &top.record.refused
        && refusal.head == top.facts.span.head
        && refusal.approvals == land.approvals()
    {
        return Err(Cause::MergeRefused {
            layer: top.name,
            why: refusal.why.clone(),
        });
    }
    stack.attempts_left(&Task::new(top.name, Work::Land))?;
    Ok(())
}

/// Merging a PR of a native stack merges all below it, so those must be exactly the ticket's own.
fn layers_merging_together(stack: &Stack<'_>, bottom: OpenLayer<'_, '_>) -> Result<usize, Cause> {
    if bottom.pr.native_stack.is_empty() {
        return Ok(1);
    }
    match stack.natively_stacked(bottom) {
        0 => Err(Cause::MergeBlocked {
            layer: bottom.layer.name,
            why: "it is stacked on a PR that is not this ticket's; take it out of that stack"
                .into(),
        }),
        count => Ok(count),
    }
}

/// `step`, for the lowest `count` open layers.
fn land_of(stack: &Stack<'_>, count: usize, step: LandStep, manner: Manner) -> Land {
    Land {
        merges: stack.open().take(count).map(merge_of).collect(),
        step,
        method: stack.method(manner),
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
