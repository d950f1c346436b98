//! Decides when a whole landing stops, and the stack is put back as it was reviewed.

use qrspi_model::{Action, Cause, Landing, Route, SubmitStep};

use super::{Outcome, escalate, land, revise};
use crate::stack::Stack;

/// A landing stops once it no longer holds just what the layers do.
pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let landing = stack.ledger.landing.as_ref()?;
    stack.live().next()?;
    if !stack.has_outdated(landing) && !must_begin_again(stack, landing) {
        return None;
    }
    (!has_feedback_to_lose(stack, landing)).then(|| Ok(put_back(stack, landing)))
}

/// A branch that can't be forced is brought up to date by starting again. That closes its PR, so it
/// is not done over an objection there.
fn must_begin_again(stack: &Stack<'_>, landing: &Landing) -> bool {
    let is_behind = stack
        .offered()
        .is_some_and(|it| land::must_offer_again(stack, it));
    let is_objection = |cause: &Cause| {
        matches!(
            cause,
            Cause::ChangesRequested { .. } | Cause::OpenThread { .. }
        )
    };
    let mut causes = stack.live().flat_map(|layer| &layer.causes);
    landing.route == Route::OwnPr && is_behind && !causes.any(is_objection)
}

/// Whether the landing's own PR may hold a comment that has had no answer.
fn has_feedback_to_lose(stack: &Stack<'_>, landing: &Landing) -> bool {
    let top = stack.live().find(|layer| landing.is_top(layer.name));
    landing.route == Route::OwnPr && top.is_some_and(|top| !top.review.feedback.is_empty())
}

/// `action`, unless it needs the top layer's branch back first.
pub(crate) fn before(stack: &Stack<'_>, action: Action) -> Action {
    let landing = stack.ledger.landing.as_ref();
    let Some(landing) = landing.filter(|landing| landing.offered_at.is_some()) else {
        return action;
    };
    let is_in_the_way = match &action {
        Action::Reset(_) | Action::Restack(_) | Action::Rearrange(_) | Action::Amend(_) => true,
        // An answer may well change nothing. If it does, its commit can replace the landing's
        // head, except where the remote refuses that.
        Action::Revise(revise) => {
            landing.route == Route::Squash && landing.is_top(revise.task.layer)
        }
        other => other.build().is_some(),
    };
    if !is_in_the_way {
        return action;
    }
    match revise::decide(stack).filter(|_| has_feedback_to_lose(stack, landing)) {
        Some(Ok(answer)) => answer,
        Some(Err(cause)) => escalate::tell_or_wait(stack, cause),
        None => put_back(stack, landing),
    }
}

fn put_back(stack: &Stack<'_>, landing: &Landing) -> Action {
    let mut steps = Vec::new();
    let mut tip = None;
    let top = stack.live().find(|layer| landing.is_top(layer.name));
    if landing.route == Route::OwnPr {
        tip = stack.offered().map(|offered| offered.pr.head.clone());
    } else if let Some(top) = top {
        tip = top.facts.branch.clone();
        tip.take_if(|tip| *tip == top.facts.span.head);
        // The PR leaves trunk first, so that it never offers trunk the layers' own commits.
        if let Some(offered) = stack.offered()
            && let Some(parent) = stack.parent(top.name)
            && parent.facts.branch.is_some()
            && offered.pr.base == stack.trunk_name()
        {
            steps.push(SubmitStep::Retarget {
                pr: offered.pr_ref.clone(),
                base: parent.branch.clone(),
            });
        }
    }
    steps.push(SubmitStep::PutBack { tip });
    Action::Submit { steps }
}
