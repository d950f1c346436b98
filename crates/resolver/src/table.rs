//! The action table. The first rule that has something to say wins.

use qrspi_model::{Action, Cause, LayerState, Reason, SubmitStep};

use crate::blockers::{halt, incomplete_reads, local_blocker};
use crate::rules::{
    Outcome, amend, answer, build, cleanup, escalate, land, put_back, rearrange, reset, restack,
    revise, submit, test,
};
use crate::stack::Stack;

const RULES: [fn(&Stack<'_>) -> Outcome; 12] = [
    put_back::decide,
    submit::decide,
    cleanup::decide,
    closed_pr,
    reset::decide,
    restack::decide,
    rearrange::decide,
    amend::decide,
    revise::decide,
    test::decide,
    build::decide,
    land::decide,
];

pub(crate) fn decide(stack: &Stack<'_>) -> Action {
    let halt = halt(stack);
    // A queue merges by itself, so waiting is not enough to keep a PR from landing.
    if let Some(dequeue) = land::dequeue(stack, halt.is_some())
        && local_blocker(stack, &dequeue).is_none()
    {
        return dequeue;
    }
    if halt == Some(Cause::Cancelled) && stack.external.cancelled.is_some() && !stack.ledger.paused
    {
        let steps = vec![SubmitStep::RecordCancellation];
        let record = Action::Submit { steps };
        if local_blocker(stack, &record).is_none() {
            return record;
        }
    }
    if let Some(telling) = halt.as_ref().and_then(|it| escalate::tell(stack, it))
        && incomplete_reads(stack).is_empty()
        && local_blocker(stack, &telling).is_none()
    {
        return telling;
    }
    if let Some(wait) = wait_before_any_rule(stack, halt) {
        return wait;
    }
    let action = match RULES.iter().find_map(|rule| rule(stack)) {
        Some(Ok(action)) => put_back::before(stack, action),
        Some(Err(cause)) => {
            answer::take(stack, &cause).unwrap_or_else(|| escalate::tell_or_wait(stack, cause))
        }
        None => wait_for_reviews(stack),
    };
    unless_blocked(stack, action)
}

/// `action`, which a person has asked for, or else the wait that holds it back. A pause stops only
/// what qrspi does by itself.
pub(crate) fn out_of_turn(stack: &Stack<'_>, action: Action) -> Action {
    let halt = halt(stack).filter(|cause| *cause != Cause::Paused);
    wait_before_any_rule(stack, halt).unwrap_or_else(|| unless_blocked(stack, action))
}

/// The wait for `halt`, or else for what was not read whole.
fn wait_before_any_rule(stack: &Stack<'_>, halt: Option<Cause>) -> Option<Action> {
    let causes = match halt {
        Some(cause) => vec![cause],
        None => incomplete_reads(stack),
    };
    (!causes.is_empty()).then(|| Action::waiting(stack.snapshot, causes))
}

fn wait_for_reviews(stack: &Stack<'_>) -> Action {
    let causes = stack.live().flat_map(|layer| layer.causes.iter().cloned());
    let mut causes: Vec<_> = causes.collect();
    // A reviewer who has yet to look will see how the checks stand.
    if causes.iter().any(|cause| cause.reason() != Reason::Checks) {
        return Action::waiting(stack.snapshot, causes);
    }
    let overdue = stack
        .live()
        .filter_map(|it| it.review.checks.overdue.clone());
    causes.extend(overdue);
    let telling = causes.iter().find_map(|cause| escalate::tell(stack, cause));
    telling.unwrap_or_else(|| Action::waiting(stack.snapshot, causes))
}

fn unless_blocked(stack: &Stack<'_>, action: Action) -> Action {
    match local_blocker(stack, &action) {
        Some(cause) => escalate::tell_or_wait(stack, cause),
        None => action,
    }
}

fn closed_pr(stack: &Stack<'_>) -> Outcome {
    let own_pr = stack.landing_facts().and_then(|facts| facts.pr.as_ref());
    let closed = match own_pr {
        Some(pr) if !pr.is_open() => stack.live().next_back()?,
        _ => stack.live().find(|it| it.state == LayerState::Closed)?,
    };
    Some(Err(Cause::PrClosed { layer: closed.name }))
}
