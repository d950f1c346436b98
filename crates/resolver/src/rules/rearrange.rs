//! Decides `rearrange`: the stack follows a plan that has dropped or moved slices that are built.

use qrspi_model::{Action, Cause, LayerName, LayerState, Rearrange};

use super::{Outcome, revise};
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let order: Vec<_> = stack.snapshot.plan.layers().collect();
    // A plan that can't be read drops nothing.
    order.first()?;
    let slices = stack.layers.iter().filter(|it| it.name.slice().is_some());
    let (kept, unplanned): (Vec<_>, Vec<_>) = slices.partition(|it| order.contains(&it.name));
    let dropped = unplanned.into_iter().rev().filter(|it| it.is_live());
    let drop: Vec<_> = dropped.map(|layer| layer.name).collect();
    let place = |layer: &&LayerView<'_>| stack.snapshot.plan.place_of(layer.name);
    let has_moved = !kept.iter().is_sorted_by_key(place);
    if drop.is_empty() && !has_moved {
        return None;
    }
    if let Some(why) = obstacle(stack, &drop, has_moved) {
        return Some(Err(Cause::PlanUnreadable { why }));
    }
    // No comment is left without a reply on a PR that is about to be closed.
    let mut to_close = stack.open().filter(|open| drop.contains(&open.layer.name));
    match to_close.find(|open| open.layer.feedback_from_people().next().is_some()) {
        Some(open) => revise::revision_of(stack, open),
        None => Some(Ok(Action::Rearrange(Rearrange { drop, order }))),
    }
}

/// What a person has merged can neither be moved, nor be dropped with the slice that holds it.
fn obstacle(stack: &Stack<'_>, drop: &[LayerName], has_moved: bool) -> Option<String> {
    let mut slices = stack.layers.iter().filter(|it| it.name.slice().is_some());
    slices.find_map(|layer| match layer.state {
        LayerState::Absorbed(lower) if drop.contains(&lower) => Some(format!(
            "it drops {lower}, into which {} was merged",
            layer.name
        )),
        LayerState::Absorbed(_) | LayerState::Landed if has_moved => Some(format!(
            "it reorders the slices, and {} is merged already",
            layer.name
        )),
        _ => None,
    })
}
