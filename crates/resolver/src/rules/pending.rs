//! Finds the steps of the pipeline that are still to be run.

use qrspi_model::{Cause, LayerName, PlanFacts, Stage, Step, Task, Work};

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

/// Whether a step is left on a layer below `name`, as on a slice that the plan has put there.
pub(super) fn has_step_below(stack: &Stack<'_>, name: LayerName) -> bool {
    matches!(next_step(stack), Some(Ok(next)) if stack.is_below(next.layer, name))
}

/// Whether the next step is on the layer `name`, and has stopped to ask.
pub(super) fn is_asking(stack: &Stack<'_>, name: LayerName) -> bool {
    let Some(Ok(next)) = next_step(stack) else {
        return false;
    };
    let task = Task::new(next.layer, Work::Step(next.step.name.clone()));
    next.layer == name && stack.ledger.waiting_question(&task).is_some()
}

/// Whether `layer` should have a PR: it is built, or needs a person to go on.
pub(super) fn is_reviewable(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    stack.ledger.is_built(layer.record) || layer.record.is_draft()
}

/// Whether `layer` is a slice with a `Gate: human` line that has not begun.
pub(super) fn is_gated(stack: &Stack<'_>, layer: LayerName) -> bool {
    let slice = stack.snapshot.plan.slice(layer);
    slice.is_some_and(|slice| slice.gated) && stack.layer(layer).is_none()
}

fn next_step_of<'a>(stack: &Stack<'a>, stage: Stage) -> Option<Result<PendingStep<'a>, Cause>> {
    let pipeline = &stack.ledger.pipeline;
    let unreadable = |why: &str| Some(Err(Cause::PlanUnreadable { why: why.into() }));
    match (stage, &stack.snapshot.plan) {
        (Stage::Design, _) => first_unfinished(stack, LayerName::Design, &pipeline.design).map(Ok),
        (Stage::Plan, _) => first_unfinished(stack, LayerName::Plan, &pipeline.plan).map(Ok),
        (_, PlanFacts::Slices(slices)) if !slices.is_empty() => next_slice_step(stack).map(Ok),
        (_, PlanFacts::Unreadable(why)) => unreadable(why),
        _ => unreadable("there is no plan with slices in it"),
    }
}

fn next_slice_step<'a>(stack: &Stack<'a>) -> Option<PendingStep<'a>> {
    let pipeline = &stack.ledger.pipeline;
    // A slice that a person has merged goes without the steps that it had left.
    let is_unmerged = |name: &LayerName| stack.layer(*name).is_none_or(LayerView::is_live);
    for slice in stack.snapshot.plan.layers().filter(is_unmerged) {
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
    let is_left = |step: &&Step| !stack.ledger.has_finished(layer, &step.name);
    let step = steps.iter().find(is_left)?;
    Some(PendingStep { layer, step })
}
