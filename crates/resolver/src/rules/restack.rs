//! Decides `restack`: layers that are not on their parent's tip are moved there.

use qrspi_model::{Action, Cause, Mergeability, Move, Restack, Task, Work};

use super::{Outcome, pending};
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let bottom = stack.live().next()?;
    let misplaced = stack.live().find(|layer| is_misplaced(stack, layer));
    let first = if must_catch_up(stack, bottom, misplaced) {
        bottom
    } else {
        misplaced?
    };
    Some(starting_at(stack, first).map(Action::Restack))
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
            .filter(|layer| layer.name >= first.name)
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
    if bottom.facts.span.base == stack.snapshot.trunk || mergeability == Some(&Mergeability::Queued)
    {
        return false;
    }
    let conflicts = stack.live().any(|layer| layer.facts.conflicts_with_trunk);
    let may_cure_red_trunk = stack.ledger.blocking_red_trunk().is_some();
    let lacks_landed_layer = misplaced.is_some_and(|layer| stack.has_hole_below(layer.name));
    // The forge's demand is met only at landing, or a busy trunk would cost a restack on every run.
    let forge_demands_it = mergeability == Some(&Mergeability::Behind)
        && pending::is_all_built(stack)
        && stack.live().all(|layer| layer.causes.is_empty());
    conflicts || may_cure_red_trunk || lacks_landed_layer || forge_demands_it
}
