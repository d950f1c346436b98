//! The `design`, `plan` and `advance` row: the next step of the pipeline, if the layers below allow it.

use qrspi_model::{
    Action, Build, Cause, Feedback, FeedbackKind, Found, LayerName, LayerState, PlanFacts, Span,
    Stage, Step,
};

use crate::stack::{Stack, View};
use crate::table::Row;
use crate::{feedback, rework};

const STAGES: [Stage; 3] = [Stage::Design, Stage::Plan, Stage::Implement];

/// The first step of `stage` that is not finished.
fn pending<'a>(stack: &Stack<'a>, stage: Stage) -> Result<Option<(LayerName, &'a Step)>, Cause> {
    let pipeline = &stack.ledger.pipeline;
    let first_of = |layer: LayerName, steps: &'a [Step]| {
        let finished = stack
            .layer(layer)
            .map_or(&[][..], |view| &view.record.steps);
        steps
            .iter()
            .find(|step| !finished.contains(&step.name))
            .map(|step| (layer, step))
    };
    match (stage, &stack.snapshot.plan) {
        (Stage::Design, _) => Ok(first_of(LayerName::Design, &pipeline.design)),
        (Stage::Plan, _) => Ok(first_of(LayerName::Plan, &pipeline.plan)),
        (Stage::Implement, PlanFacts::Slices(slices)) if !slices.is_empty() => {
            let is_dropped = |view: &&View<'_>| {
                view.name
                    .slice()
                    .is_some_and(|number| number as usize > slices.len())
            };
            if let Some(dropped) = stack.live().find(is_dropped) {
                return Err(Cause::PlanUnreadable {
                    why: format!("{} is built, and is no longer in it", dropped.name),
                });
            }
            // A slice that a person has merged goes without the steps that it had left.
            let is_unmerged = |layer: &LayerName| {
                stack
                    .layer(*layer)
                    .is_none_or(|view| view.facts.found == Found::Alone)
            };
            let next = (1..)
                .take(slices.len())
                .map(LayerName::Slice)
                .filter(is_unmerged)
                .find_map(|layer| first_of(layer, &pipeline.slice));
            Ok(next.or_else(|| {
                first_of(
                    stack
                        .layers
                        .last()
                        .map(|top| top.name)
                        .filter(is_unmerged)?,
                    &pipeline.finish,
                )
            }))
        }
        (Stage::Implement, PlanFacts::Unreadable(why)) => {
            Err(Cause::PlanUnreadable { why: why.clone() })
        }
        (Stage::Implement, _) => Err(Cause::PlanUnreadable {
            why: "there is no plan with slices in it".into(),
        }),
    }
}

pub(crate) fn is_all_built(stack: &Stack<'_>) -> bool {
    STAGES
        .into_iter()
        .all(|stage| matches!(pending(stack, stage), Ok(None)))
}

/// Whether the layers of `stage` should have PRs: it is finished, or can go no further without a person.
pub(crate) fn is_reviewable(stack: &Stack<'_>, stage: Stage) -> bool {
    match pending(stack, stage) {
        Ok(None) => true,
        Ok(Some((layer, _))) if waits_for_slices_below(stack, layer) => true,
        _ => stage == Stage::Implement && is_halted(stack),
    }
}

/// Whether `layer` is a slice with a `Gate: human` line that has not begun.
fn waits_for_slices_below(stack: &Stack<'_>, layer: LayerName) -> bool {
    let (PlanFacts::Slices(slices), Some(number)) = (&stack.snapshot.plan, layer.slice()) else {
        return false;
    };
    slices
        .get(number as usize - 1)
        .is_some_and(|slice| slice.gated)
        && stack.layer(layer).is_none()
}

fn is_halted(stack: &Stack<'_>) -> bool {
    stack.live().any(|view| view.record.failing.is_some())
}

pub(crate) fn next(stack: &Stack<'_>) -> Row {
    let (stage, pending) = STAGES
        .into_iter()
        .find_map(|stage| Some((stage, pending(stack, stage).transpose()?)))?;
    let begun = stack.ledger.begun >= stage;
    let (layer, step) = match pending {
        Ok(next) => next,
        Err(cause) => return Some(Err(cause)),
    };
    let is_gated = waits_for_slices_below(stack, layer);
    let lets_it_by = |view: &View<'_>| match view.name.stage() {
        _ if is_gated => view.causes.is_empty(),
        own if own == stage => true,
        // Building on what a reviewer has turned down would only be thrown away again.
        lower if stack.ledger.pipeline.deferred.contains(&lower) => {
            view.verdicts.requests.is_empty()
        }
        _ => view.causes.is_empty() || (begun && stack.is_ready_but_for_restack(view)),
    };
    let gate_is_open = stack
        .live()
        .filter(|view| view.name < layer)
        .all(lets_it_by);
    (gate_is_open && !is_halted(stack)).then(|| build(stack, layer, step, begun))
}

/// A step that `layer` has been through, once more.
pub(crate) fn again(stack: &Stack<'_>, layer: LayerName, step: &Step) -> Option<Action> {
    let view = stack
        .live()
        .find(|view| view.name == layer && view.record.steps.contains(&step.name))?;
    let mut build = on_top(stack, layer, step)
        .filter(|_| matches!(view.state, LayerState::Open | LayerState::Building))?;
    build.attempts_left = stack.max_attempts(&build.task());
    Some(action(build))
}

fn build(stack: &Stack<'_>, layer: LayerName, step: &Step, begun: bool) -> Result<Action, Cause> {
    let mut build = on_top(stack, layer, step).ok_or(Cause::NoTicketText)?;
    let must_catch_up = !begun || (stack.layer(layer).is_none() && stack.has_hole_below(layer));
    let behind = stack
        .live()
        .next()
        .filter(|bottom| must_catch_up && bottom.facts.span.base != stack.snapshot.trunk);
    build.catch_up = behind
        .map(|bottom| rework::restack_from(stack, bottom))
        .transpose()?;
    build.attempts_left = stack.attempts_left(&build.task())?;
    Ok(action(build))
}

/// `step` on top of what `layer` has so far, with no attempts yet. `None` if it needs the ticket's text, and lacks it.
fn on_top(stack: &Stack<'_>, layer: LayerName, step: &Step) -> Option<Build> {
    let snapshot = stack.snapshot;
    if step.needs_ticket() && snapshot.tracker.ticket().is_none() && !snapshot.clone.has_ticket_text
    {
        return None;
    }
    let span = match stack.layer(layer) {
        Some(view) if view.facts.found == Found::Alone => view.facts.span.clone(),
        _ => Span {
            base: stack.parent_tip(layer).clone(),
            head: stack.parent_tip(layer).clone(),
        },
    };
    let on = stack.parent(layer).map(|parent| parent.name);
    let guidance = guidance(stack, layer.stage());
    Some(Build {
        layer,
        step: step.clone(),
        span,
        on,
        attempts_left: 0,
        guidance,
        catch_up: None,
    })
}

fn action(build: Build) -> Action {
    match build.layer.stage() {
        Stage::Design => Action::Design(build),
        Stage::Plan => Action::Plan(build),
        Stage::Implement => Action::Advance(build),
    }
}

/// What those who approved the stage before `stage` wrote with their approval.
fn guidance(stack: &Stack<'_>, stage: Stage) -> Vec<Feedback> {
    use crate::approval::Stance::{Approved, Approves};
    let before = stack.layers.iter().rfind(|view| view.name.stage() < stage);
    let said = before.into_iter().flat_map(|view| &view.verdicts.latest);
    said.filter(|said| {
        matches!(said.stance, Approves | Approved(qrspi_model::Lost::Lapsed))
            && !said.text.is_empty()
    })
    .map(|said| feedback::from_verdict(said, FeedbackKind::Approval))
    .collect()
}
