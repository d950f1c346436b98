//! Finds the steps of the pipeline that are still to be run.

use qrspi_model::{Cause, LayerName, PlanFacts, Stage, Step};

use crate::stack::{LayerView, Stack};

const STAGES: [Stage; 3] = [Stage::Design, Stage::Plan, Stage::Implement];

/// A step that is not finished.
pub(super) struct PendingStep<'a> {
    pub layer: LayerName,
    pub step: &'a Step,
}

/// The first step that is not finished; `None` if all are. It is an error if the plan does not say.
pub(super) fn next_step<'a>(stack: &Stack<'a>) -> Option<Result<PendingStep<'a>, Cause>> {
    STAGES
        .into_iter()
        .find_map(|stage| next_step_of(stack, stage))
}

pub(super) fn is_all_built(stack: &Stack<'_>) -> bool {
    next_step(stack).is_none()
}

/// Whether the layers of `stage` should have PRs: it is finished, or needs a person to go on.
pub(super) fn is_reviewable(stack: &Stack<'_>, stage: Stage) -> bool {
    match next_step_of(stack, stage) {
        None => true,
        Some(Ok(next)) if is_gated(stack, next.layer) => true,
        _ => stage == Stage::Implement && has_failing_layer(stack),
    }
}

/// Whether `layer` is a slice with a `Gate: human` line that has not begun.
pub(super) fn is_gated(stack: &Stack<'_>, layer: LayerName) -> bool {
    let (PlanFacts::Slices(slices), Some(number)) = (&stack.snapshot.plan, layer.slice()) else {
        return false;
    };
    let has_gate = slices
        .get(number as usize - 1)
        .is_some_and(|slice| slice.gated);
    has_gate && stack.layer(layer).is_none()
}

pub(super) fn has_failing_layer(stack: &Stack<'_>) -> bool {
    stack.live().any(|layer| layer.record.failing.is_some())
}

fn next_step_of<'a>(stack: &Stack<'a>, stage: Stage) -> Option<Result<PendingStep<'a>, Cause>> {
    let pipeline = &stack.ledger.pipeline;
    match stage {
        Stage::Design => first_unfinished(stack, LayerName::Design, &pipeline.design).map(Ok),
        Stage::Plan => first_unfinished(stack, LayerName::Plan, &pipeline.plan).map(Ok),
        Stage::Implement => match planned_slices(stack) {
            Ok(count) => next_slice_step(stack, count).map(Ok),
            Err(why) => Some(Err(Cause::PlanUnreadable { why })),
        },
    }
}

/// How many slices the plan has, or else what is wrong with it.
fn planned_slices(stack: &Stack<'_>) -> Result<usize, String> {
    let count = match &stack.snapshot.plan {
        PlanFacts::Slices(slices) if !slices.is_empty() => slices.len(),
        PlanFacts::Unreadable(why) => return Err(why.clone()),
        _ => return Err("there is no plan with slices in it".into()),
    };
    let is_dropped =
        |layer: &&LayerView<'_>| layer.name.slice().is_some_and(|n| n as usize > count);
    match stack.live().find(is_dropped) {
        Some(dropped) => Err(format!("{} is built, and is no longer in it", dropped.name)),
        None => Ok(count),
    }
}

fn next_slice_step<'a>(stack: &Stack<'a>, count: usize) -> Option<PendingStep<'a>> {
    let pipeline = &stack.ledger.pipeline;
    // A slice that a person has merged goes without the steps that it had left.
    let is_unmerged = |name: &LayerName| stack.layer(*name).is_none_or(LayerView::is_live);
    for slice in (1..).take(count).map(LayerName::Slice).filter(is_unmerged) {
        if let Some(next) = first_unfinished(stack, slice, &pipeline.slice) {
            return Some(next);
        }
    }
    let top = stack.layers.last().filter(|top| top.is_live())?;
    first_unfinished(stack, top.name, &pipeline.finish)
}

fn first_unfinished<'a>(
    stack: &Stack<'a>,
    layer: LayerName,
    steps: &'a [Step],
) -> Option<PendingStep<'a>> {
    let finished = stack
        .layer(layer)
        .map_or(&[][..], |layer| &layer.record.steps);
    let step = steps.iter().find(|step| !finished.contains(&step.name))?;
    Some(PendingStep { layer, step })
}
