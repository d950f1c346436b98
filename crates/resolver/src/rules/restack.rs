//! Decides `restack`: layers that are not on their parent's tip are moved there.

use qrspi_model::{
    Action, Cause, Fault, LandingMode, LayerState, Mergeability, Move, Oid, PullRequest, Restack,
    Task, Tested, Work,
};

use super::{Outcome, pending};
use crate::landing::Manner;
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let bottom = stack.live().next()?;
    let newer_trunk = stack.live().find_map(|it| it.facts.newer_trunk.as_ref());
    if let Some(commit) = newer_trunk {
        return Some(meet_trunk_at(stack, bottom, commit).map(Action::Restack));
    }
    let one_by_one = lands_one_by_one(stack, bottom);
    let misplaced = stack
        .live()
        .find(|layer| is_misplaced(stack, layer) && !(one_by_one && can_wait(stack, layer)));
    let first = if must_catch_up(stack, bottom, misplaced) {
        bottom
    } else {
        misplaced?
    };
    let mut restack = starting_at(stack, first);
    if let Ok(restack) = &mut restack
        && one_by_one
        && first.name == bottom.name
    {
        restack.moves.truncate(1);
    }
    Some(restack.map(Action::Restack))
}

/// Moves the stack onto just the `commit` of trunk that a person has brought into a layer. Until
/// then trunk's changes count as that layer's own, and would undo a later revert of them.
fn meet_trunk_at(
    stack: &Stack<'_>,
    bottom: &LayerView<'_>,
    commit: &Oid,
) -> Result<Restack, Cause> {
    let misplaced = stack.live().skip(1).find(|it| is_misplaced(stack, it));
    match misplaced.filter(|_| bottom.facts.span.base == *commit) {
        Some(first) => starting_at(stack, first),
        None => Ok(Restack {
            onto: commit.clone(),
            ..starting_at(stack, bottom)?
        }),
    }
}

/// Whether the layers above `bottom` only wait for their turn to be merged. Moving them before
/// that would start their checks again for nothing.
fn lands_one_by_one(stack: &Stack<'_>, bottom: &LayerView<'_>) -> bool {
    let is_by_itself = |pr: &PullRequest| pr.native_stack.is_empty();
    let is_sound =
        |it: &LayerView<'_>| !it.facts.conflicts_with_trunk && it.record.failing.is_none();
    stack.snapshot.policy.landing == LandingMode::Layers
        && bottom.facts.pr.as_ref().is_some_and(is_by_itself)
        && stack.ledger.blocking_red_trunk().is_none()
        && stack.live().all(is_sound)
        && stack
            .live()
            .skip(1)
            .all(|it| it.state == LayerState::Open && it.causes.is_empty())
        && !stack.live().any(|it| stack.has_hole_below(it.name))
        && pending::is_all_built(stack)
}

/// Whether `layer` sits on an earlier head of its parent that had the same content.
fn can_wait(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    stack.parent(layer.name).is_some_and(|parent| {
        let mut revisions = parent.record.revisions.iter();
        revisions
            .any(|it| it.span.head == layer.facts.span.base && it.content == parent.facts.content)
    })
}

/// Moves `first` onto its parent's tip, and everything above it along.
pub(super) fn starting_at(stack: &Stack<'_>, first: &LayerView<'_>) -> Result<Restack, Cause> {
    let to_move = |layer: &LayerView<'_>| Move {
        layer: layer.name,
        span: layer.facts.span.clone(),
        content: layer.facts.content.clone(),
    };
    Ok(Restack {
        onto: stack.parent_tip(first.name).clone(),
        on: stack.parent_name(first.name),
        moves: stack
            .live()
            .skip_while(|layer| layer.name != first.name)
            .map(to_move)
            .collect(),
        attempts_left: stack.attempts_left(&Task::new(first.name, Work::Conflict))?,
        reviewers: stack.reviewers_again(first),
    })
}

fn is_misplaced(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    let parent = stack.parent(layer.name);
    let sits_on_parent = match parent {
        Some(parent) => layer.facts.span.base == parent.facts.span.head,
        None => layer.facts.base_on_trunk,
    };
    !sits_on_parent || stack.built_on(layer) != parent.map(|parent| parent.name)
}

/// Whether the whole stack must move onto trunk's tip. Being behind trunk is not reason enough.
fn must_catch_up(
    stack: &Stack<'_>,
    bottom: &LayerView<'_>,
    misplaced: Option<&LayerView<'_>>,
) -> bool {
    let mergeability = bottom.facts.pr.as_ref().map(|pr| &pr.mergeability);
    if bottom.facts.span.base == stack.snapshot.trunk || stack.queued().is_some() {
        return false;
    }
    let conflicts = stack.live().any(|layer| layer.facts.conflicts_with_trunk);
    let may_cure_red_trunk = stack.ledger.blocking_red_trunk().is_some();
    let lacks_landed_layer = misplaced.is_some_and(|layer| stack.has_hole_below(layer.name));
    // The forge's demand is met only at landing, or a busy trunk would cost a restack on every run.
    let forge_demands_it = mergeability == Some(&Mergeability::Behind)
        && pending::is_all_built(stack)
        && stack.live().all(|layer| layer.causes.is_empty())
        && stack.manner() == Manner::Prs;
    let mut tested = stack.tested().iter();
    let must_meet_failure = tested.any(|it| fails_only_on_trunk(stack, bottom, it));
    let may_cure_slice = stack
        .live()
        .any(|layer| is_about_to_be_repaired(stack, layer));
    conflicts
        || may_cure_red_trunk
        || may_cure_slice
        || lacks_landed_layer
        || forge_demands_it
        || must_meet_failure
}

/// Whether `layer` is a failing slice with all its attempts ahead. The commit of trunk that broke it
/// may have been taken back since.
fn is_about_to_be_repaired(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    let repair = Task::new(layer.name, Work::Repair);
    let is_untried = stack.external.renews || stack.ledger.attempts(&repair).is_none();
    layer.name.slice().is_some() && layer.record.failing.is_some() && is_untried
}

/// Whether a slice failed in the merge that was `tested`, and has yet to be moved to where its
/// agent can see that failure.
fn fails_only_on_trunk(stack: &Stack<'_>, bottom: &LayerView<'_>, tested: &Tested) -> bool {
    let Some(Fault::Layer { layer, base, .. }) = &tested.fault else {
        return false;
    };
    let still_fails = stack
        .layer(*layer)
        .is_some_and(|it| it.record.failing.is_some());
    layer.slice().is_some() && still_fails && *base == bottom.facts.span.base
}
