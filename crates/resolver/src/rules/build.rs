//! Decides `design`, `plan` and `advance`: the next step of the pipeline, if the layers below
//! allow it.

use qrspi_model::{
    Action, Build, Cause, Feedback, FeedbackKind, LayerName, LayerState, Lost, Span, Stage, Step,
};

use super::pending::{self, PendingStep};
use super::{Outcome, restack};
use crate::review::approval::Stance;
use crate::review::feedback;
use crate::review::readiness::may_approve;
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let PendingStep { layer, step } = match pending::next_step(stack)? {
        Ok(next) => next,
        Err(cause) => return Some(Err(cause)),
    };
    if pending::has_failing_layer(stack) || !is_gate_open(stack, layer) {
        return None;
    }
    Some(first_run(stack, layer, step))
}

/// Runs a step once more that `layer` has been through, with attempts of its own.
///
/// No gate is passed this way: the result is new content, and needs approval like any other.
pub(crate) fn repeat(stack: &Stack<'_>, layer: LayerName, step: &Step) -> Option<Action> {
    if !matches!(
        stack.layer(layer)?.state,
        LayerState::Open | LayerState::Building
    ) {
        return None;
    }
    let mut build = build_on_top(stack, layer, step)?;
    build.attempts_left = stack.max_attempts(&build.task());
    Some(into_action(build))
}

/// Whether the layers below `next` let it be built.
fn is_gate_open(stack: &Stack<'_>, next: LayerName) -> bool {
    let stage = next.stage();
    let has_begun = stack.ledger.begun >= stage;
    let is_gated = pending::is_gated(stack, next);
    let lets_it_by = |lower: &LayerView<'_>| {
        let is_ready = lower.causes.is_empty();
        if is_gated {
            is_ready
        } else if lower.name.stage() == stage {
            true
        } else if stack.ledger.pipeline.deferred.contains(&lower.name.stage()) {
            // What is built on a layer that a reviewer has turned down would be thrown away.
            lower.review.verdicts.requests.is_empty()
        } else {
            is_ready || (has_begun && is_ready_but_for_restack(stack, lower))
        }
    };
    stack
        .live()
        .filter(|lower| lower.name < next)
        .all(lets_it_by)
}

/// Whether `layer` was ready, and only a restack has since cost it approvals or restarted checks.
fn is_ready_but_for_restack(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    let lapsed = layer
        .review
        .verdicts
        .with(Stance::LostApproval(Lost::Lapsed));
    let lapsed = lapsed
        .filter(|it| may_approve(stack.snapshot, layer.name, it.login()))
        .count();
    layer.causes.iter().all(|cause| match cause {
        Cause::NeedsApproval { missing, .. } => lapsed >= *missing as usize,
        Cause::ChecksRunning { .. }
        | Cause::ChecksMissing { .. }
        | Cause::ChecksExpected { .. }
        | Cause::ChecksMayStart { .. } => true,
        _ => false,
    })
}

fn first_run(stack: &Stack<'_>, layer: LayerName, step: &Step) -> Result<Action, Cause> {
    let mut build = build_on_top(stack, layer, step).ok_or(Cause::NoTicketText)?;
    let begins_stage = stack.ledger.begun < layer.stage();
    let lacks_landed_layer = stack.layer(layer).is_none() && stack.has_hole_below(layer);
    if (begins_stage || lacks_landed_layer)
        && let Some(bottom) = stack.live().next()
        && bottom.facts.span.base != stack.snapshot.trunk
    {
        build.catch_up = Some(restack::starting_at(stack, bottom)?);
    }
    build.attempts_left = stack.attempts_left(&build.task())?;
    Ok(into_action(build))
}

/// `step` on top of what `layer` has so far, with no attempts yet. It is `None` if the step needs
/// the ticket's text, and this clone has none.
fn build_on_top(stack: &Stack<'_>, layer: LayerName, step: &Step) -> Option<Build> {
    let snapshot = stack.snapshot;
    let has_text = snapshot.tracker.ticket().is_some() || snapshot.clone.has_ticket_text;
    if step.needs_ticket() && !has_text {
        return None;
    }
    let span = match stack.layer(layer) {
        Some(existing) if existing.is_live() => existing.facts.span.clone(),
        _ => {
            let tip = stack.parent_tip(layer);
            Span {
                base: tip.clone(),
                head: tip.clone(),
            }
        }
    };
    Some(Build {
        layer,
        step: step.clone(),
        span,
        on: stack.parent_name(layer),
        attempts_left: 0,
        guidance: guidance(stack, layer.stage()),
        catch_up: None,
    })
}

fn into_action(build: Build) -> Action {
    match build.layer.stage() {
        Stage::Design => Action::Design(build),
        Stage::Plan => Action::Plan(build),
        Stage::Implement => Action::Advance(build),
    }
}

/// What those who approved the stage before `stage` wrote with their approval.
fn guidance(stack: &Stack<'_>, stage: Stage) -> Vec<Feedback> {
    let Some(before) = stack
        .layers
        .iter()
        .rfind(|layer| layer.name.stage() < stage)
    else {
        return Vec::new();
    };
    let verdicts = before.review.verdicts.latest.iter();
    verdicts
        .filter(|it| {
            matches!(
                it.stance,
                Stance::Approves | Stance::LostApproval(Lost::Lapsed)
            )
        })
        .filter(|approval| !approval.text.is_empty())
        .map(|approval| feedback::from_verdict(approval, FeedbackKind::Approval))
        .collect()
}
