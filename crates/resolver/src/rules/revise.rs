//! Decides `revise`: unanswered feedback and failed checks get one more commit.

use qrspi_model::{
    Action, Cause, Check, Comment, FeedbackKind, Landing, Revise, Route, Task, Timestamp, Wording,
    Work,
};

use super::{Outcome, answer, pending};
use crate::stack::{LayerView, OpenLayer, Stack};
use crate::wording;

/// How many times in a row a layer is revised with no verdict between.
pub(crate) const MAX_REVISIONS: u32 = 10;

/// Revises the lowest layer that needs it. A layer that has to wait does not keep the others from
/// their answers.
pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let mut first_wait = None;
    for open in stack.open() {
        match revision_of(stack, open).filter(|_| !has_work_first(stack, open.layer)) {
            Some(Ok(action)) => return Some(Ok(action)),
            Some(Err(cause)) if answer::take(stack, &cause).is_some() => return Some(Err(cause)),
            wait => first_wait = first_wait.or(wait),
        }
    }
    first_wait
}

/// Whether `layer` must be amended or built first, or what it stands on must. That work is given its
/// comments, and their replies follow.
fn has_work_first(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    let is_unfinished =
        !stack.ledger.is_built(layer.record) || pending::is_asking(stack, layer.name);
    layer.facts.outdated
        || pending::has_step_below(stack, layer.name)
        || (is_unfinished && layer.record.failing.is_none())
}

pub(super) fn revision_of(stack: &Stack<'_>, open: OpenLayer<'_, '_>) -> Outcome {
    let layer = open.layer;
    let feedback = &layer.review.feedback;
    let failed_checks = checks_to_mend(stack, layer);
    if feedback.is_empty() && failed_checks.is_empty() && layer.record.failing.is_none() {
        return None;
    }
    if let Some(until) = settles_at(stack, open) {
        return Some(Err(Cause::Settling {
            layer: layer.name,
            until,
        }));
    }
    let last_verdict = layer.review.verdicts.latest.last();
    let last_verdict = last_verdict.map(|verdict| verdict.comment.id.clone());
    if let Some(streak) = &layer.record.streak
        && streak.after == last_verdict
        && streak.count >= MAX_REVISIONS
    {
        return Some(Err(Cause::RevisionsSpent {
            layer: layer.name,
            count: streak.count,
        }));
    }
    let is_for_person = layer.feedback_from_people().next().is_some();
    let task = Task::new(
        layer.name,
        if is_for_person {
            Work::Revise
        } else {
            Work::Repair
        },
    );
    let attempts_left = match stack.attempts_left(&task) {
        Ok(left) => left,
        Err(cause) => return Some(Err(cause)),
    };
    Some(Ok(Action::Revise(Revise {
        task,
        span: layer.facts.span.clone(),
        feedback: feedback.clone(),
        failed_checks,
        // Only a person starts an amendment.
        answer_only: stack.ledger.is_built_on(layer.name)
            && !is_for_person
            && layer.record.failing.is_none(),
        last_verdict,
        wording: ticket_edit(stack, layer).map(|edit| edit.digest.clone()),
        attempts_left,
        reviewers: stack.reviewers_again(layer),
    })))
}

/// The ticket's new wording, if that is among the feedback on `layer`.
fn ticket_edit<'a>(stack: &Stack<'a>, layer: &LayerView<'_>) -> Option<&'a Wording> {
    let mut kinds = layer.review.feedback.iter().map(|it| it.kind);
    kinds.find(|kind| *kind == FeedbackKind::TicketEdit)?;
    wording::edit(stack.snapshot, stack.ledger)
}

/// A check that fails on a document is seldom about that document, and never goes to an agent. Nor
/// does one on a landing that is to be squashed: putting that back first would hide the failure.
fn checks_to_mend(stack: &Stack<'_>, layer: &LayerView<'_>) -> Vec<Check> {
    let is_squashed = |it: &Landing| it.route == Route::Squash && it.is_on_branch_of(layer.name);
    if layer.name.slice().is_none() || stack.ledger.landing.as_ref().is_some_and(is_squashed) {
        return Vec::new();
    }
    layer
        .review
        .checks
        .failed
        .iter()
        .copied()
        .cloned()
        .collect()
}

/// Until when the newest comments wait, in case more are coming.
fn settles_at(stack: &Stack<'_>, open: OpenLayer<'_, '_>) -> Option<Timestamp> {
    let settle = stack.snapshot.policy.settle_seconds;
    let feedback = &open.layer.review.feedback;
    let is_unanswered = |comment: &&Comment| feedback.iter().any(|it| it.id == comment.id);
    let newest = open
        .pr
        .all_comments()
        .filter(is_unanswered)
        .map(|comment| comment.at)
        .chain(ticket_edit(stack, open.layer).map(|edit| edit.since))
        .max()?;
    let until = newest.plus(settle);
    // A comment that is dated far ahead is a clock's fault, and is not waited for.
    let seconds_left = stack.snapshot.now.until(until);
    (1..=settle.saturating_mul(2))
        .contains(&seconds_left)
        .then_some(until)
}
