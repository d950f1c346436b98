//! The rows that change what is already built: `reset`, `restack` and `revise`.

use qrspi_model::{
    Action, Cause, Comment, FeedbackKind, LayerName, LayerState, Mergeability, Move, Reset,
    Restack, Revise, Task, Work,
};

use crate::build;
use crate::stack::{Stack, View};
use crate::table::Row;

pub(crate) fn reset(stack: &Stack<'_>) -> Row {
    let (to, request) = stack.open().find_map(|(view, ..)| {
        let request = view
            .feedback
            .iter()
            .find(|feedback| feedback.kind == FeedbackKind::ChangeRequest)?;
        stack
            .ledger
            .is_built_on(view.name)
            .then_some((view.name.stage(), request))
    })?;
    // What a person has merged stays, unless what they merged it into goes.
    let goes = |view: &&View<'_>| match view.state {
        LayerState::Landed => false,
        LayerState::Absorbed(lower) => lower.stage() > to,
        _ => view.name.stage() > to,
    };
    let discard = stack
        .layers
        .iter()
        .rev()
        .filter(goes)
        .map(|view| view.name)
        .collect();
    Some(Ok(Action::Reset(Reset {
        to,
        by: request.author.clone(),
        discard,
    })))
}

pub(crate) fn restack(stack: &Stack<'_>) -> Row {
    let bottom = stack.live().next()?;
    let mergeability = bottom.facts.pr.as_ref().map(|pr| &pr.mergeability);
    let is_misplaced = |view: &&View<'_>| {
        let parent = stack.parent(view.name);
        let is_off = parent.map_or(!view.facts.base_on_trunk, |parent| {
            view.facts.span.base != parent.facts.span.head
        });
        is_off || stack.built_on(view) != parent.map(|parent| parent.name)
    };
    let misplaced = stack.live().find(is_misplaced);

    // The forge's demand is met only when landing, so that a busy trunk does not cost a restack on every run.
    let is_landing =
        || build::is_all_built(stack) && stack.live().all(|view| view.causes.is_empty());
    let must_catch_up = bottom.facts.span.base != stack.snapshot.trunk
        && mergeability != Some(&Mergeability::Queued)
        && (stack.live().any(|view| view.facts.conflicts_with_trunk)
            || stack.ledger.standing_red_trunk().is_some()
            || misplaced.is_some_and(|view| stack.has_hole_below(view.name))
            || (mergeability == Some(&Mergeability::Behind) && is_landing()));

    let first = if must_catch_up { bottom } else { misplaced? };
    Some(restack_from(stack, first).map(Action::Restack))
}

pub(crate) fn conflict_task(layer: LayerName) -> Task {
    Task {
        layer,
        work: Work::Conflict,
    }
}

/// Moves `first` onto its parent's tip, and everything above it along.
pub(crate) fn restack_from(stack: &Stack<'_>, first: &View<'_>) -> Result<Restack, Cause> {
    let to_move = |view: &View<'_>| Move {
        layer: view.name,
        span: view.facts.span.clone(),
        content: view.facts.content.clone(),
    };
    Ok(Restack {
        onto: stack.parent_tip(first.name).clone(),
        on: stack.parent(first.name).map(|parent| parent.name),
        moves: stack
            .live()
            .filter(|view| view.name >= first.name)
            .map(to_move)
            .collect(),
        attempts_left: stack.attempts_left(&conflict_task(first.name))?,
        reviewers: stack.reviewers_again(first),
    })
}

/// Revises the lowest layer that needs it. One whose attempts are spent does not keep the others from their answers.
pub(crate) fn revise(stack: &Stack<'_>) -> Row {
    let mut needed = stack.open().filter_map(|(view, ..)| revision(stack, view));
    needed.clone().find(Result::is_ok).or_else(|| needed.next())
}

fn revision(stack: &Stack<'_>, view: &View<'_>) -> Row {
    let answer_only = stack.ledger.is_built_on(view.name);
    // A check that fails on a document with work above it is not the document's fault.
    let mends_checks = view.name.slice().is_some()
        || stack
            .live()
            .next_back()
            .is_some_and(|top| top.name == view.name);
    let failed_checks: Vec<_> = view
        .checks
        .failed
        .iter()
        .filter(|_| mends_checks && !answer_only)
        .map(|&check| check.clone())
        .collect();
    if view.feedback.is_empty() && failed_checks.is_empty() && view.record.failing.is_none() {
        return None;
    }
    let now = stack.snapshot.now;
    let settle = stack.snapshot.policy.settle_seconds;
    let is_new = |comment: &&Comment| {
        view.feedback
            .iter()
            .any(|feedback| feedback.id == comment.id)
    };
    let newest = view
        .facts
        .pr
        .iter()
        .flat_map(|pr| pr.all_comments())
        .filter(is_new)
        .map(|comment| comment.at)
        .max();
    // A comment dated far ahead is a clock's fault, and is not waited for.
    if let Some(until) = newest
        .map(|at| at.plus(settle))
        .filter(|until| (1..=settle.saturating_mul(2)).contains(&now.until(*until)))
    {
        return Some(Err(Cause::Settling {
            layer: view.name,
            until,
        }));
    }
    let by_person = view
        .feedback
        .iter()
        .any(|feedback| feedback.kind != FeedbackKind::BotComment);
    let task = Task {
        layer: view.name,
        work: if by_person {
            Work::Revise
        } else {
            Work::Repair
        },
    };
    Some(stack.attempts_left(&task).map(|attempts_left| {
        Action::Revise(Revise {
            task,
            span: view.facts.span.clone(),
            feedback: view.feedback.clone(),
            failed_checks,
            answer_only,
            attempts_left,
            reviewers: stack.reviewers_again(view),
        })
    }))
}
