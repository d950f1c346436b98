//! Decides `design`, `plan` and `advance`: the next step of the pipeline, if the layers below
//! allow it.

use qrspi_model::{
    Action, Build, Cause, Feedback, FeedbackKind, LayerName, LayerState, Lost, Span, Stage, Step,
};

use super::pending::{self, PendingStep};
use super::{Outcome, restack};
use crate::review::approval::Stance;
use crate::review::feedback;
use crate::review::readiness::is_approved_but_for_restack;
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let PendingStep { layer, step } = match pending::next_step(stack)? {
        Ok(next) => next,
        Err(cause) => return Some(Err(cause)),
    };
    let is_unsound = |it: &LayerView<'_>| it.record.failing.is_some() || it.facts.outdated;
    let mut ground = stack.live_below(layer).chain(stack.layer(layer));
    // A summary follows the code, however the review stands.
    let is_refresh = stack.ledger.stale_steps.contains(&step.name);
    if ground.any(|it| it.is_live() && is_unsound(it))
        || !(is_refresh || is_gate_open(stack, layer))
    {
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
        let is_ready = holding_causes(lower).next().is_none();
        if is_gated {
            lower.causes.is_empty()
        } else if lower.name.stage() == stage {
            true
        } else if stack.ledger.pipeline.deferred.contains(&lower.name.stage()) {
            // What is built on a layer that a reviewer has turned down would be thrown away.
            lower.review.verdicts.requests.is_empty()
        } else if has_begun && is_amended(lower) {
            // The amendment is made whole, so that it takes one round of review.
            !stack.unlocks_unapproved_paths(next)
        } else {
            is_ready || (has_begun && is_ready_but_for_restack(stack, lower))
        }
    };
    stack.live_below(next).all(lets_it_by)
}

/// What keeps more from being built on `layer`. An approval that is in doubt holds only the landing.
fn holding_causes<'s>(layer: &'s LayerView<'_>) -> impl Iterator<Item = &'s Cause> {
    let causes = layer.causes.iter();
    causes.filter(|cause| !matches!(cause, Cause::ApprovalInDoubt { .. }))
}

/// Whether `layer` has changed since it was approved, or since changes were requested.
fn is_amended(layer: &LayerView<'_>) -> bool {
    let has_changed = |cause: &Cause| match cause {
        Cause::NeedsApproval { lost, .. } => *lost == Some(Lost::Changed),
        Cause::ChangesRequested { .. } => !layer.record.revised_for.is_empty(),
        _ => false,
    };
    let is_draft = |cause: &Cause| matches!(cause, Cause::Draft { .. });
    layer.causes.iter().any(has_changed) && !layer.causes.iter().any(is_draft)
}

/// Whether `layer` was ready, and only a restack has since cost it approvals or restarted checks.
fn is_ready_but_for_restack(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    holding_causes(layer).all(|cause| match cause {
        Cause::NeedsApproval { .. } => {
            is_approved_but_for_restack(stack.snapshot, layer.name, &layer.review)
        }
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
    let mut guidance = earlier_guidance(stack, layer);
    if let Some(begun) = stack.layer(layer) {
        guidance.extend(begun.comments_from_people().cloned());
    }
    Some(Build {
        layer,
        step: step.clone(),
        span,
        on: stack.parent_name(layer),
        attempts_left: 0,
        guidance,
        given: stack.given_to(layer),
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

/// What people wrote before the layer `name` began: of the layer that it replaces, and with their
/// approval of the stage before.
pub(super) fn earlier_guidance(stack: &Stack<'_>, name: LayerName) -> Vec<Feedback> {
    let replaced = stack.snapshot.replaced_by(name);
    let mut all = replaced.map_or_else(Vec::new, |(_, old)| old.feedback.clone());
    let mut of_approvers = approvers_words(stack, name.stage());
    of_approvers.retain(|new| all.iter().all(|old| old.id != new.id));
    all.extend(of_approvers);
    all
}

fn approvers_words(stack: &Stack<'_>, stage: Stage) -> Vec<Feedback> {
    let Some(before) = stack.top_before(stage) else {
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
