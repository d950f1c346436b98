//! Decides `amend`: a layer whose documents have changed under it is brought up to date in place.

use qrspi_model::{Action, Amend, Cause, Feedback, LayerName, Task, Work};

use super::{Outcome, pending};
use crate::review::feedback;
use crate::stack::{LayerView, Stack};

/// Amends the lowest layer that is out of date, once nothing below it is about to change.
pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let layer = stack.live().find(|layer| layer.facts.outdated)?;
    let is_about_to_change = |lower: &LayerView<'_>| {
        let is_document = lower.name.slice().is_none();
        lower.record.failing.is_some()
            || (is_document && lower.feedback_from_people().next().is_some())
    };
    let must_wait = stack.live_below(layer.name).any(is_about_to_change)
        || pending::has_step_below(stack, layer.name)
        || stack.unlocks_unapproved_paths(layer.name);
    (!must_wait).then(|| amendment_of(stack, layer))
}

fn amendment_of(stack: &Stack<'_>, layer: &LayerView<'_>) -> Result<Action, Cause> {
    let task = Task::new(layer.name, Work::Amend);
    Ok(Action::Amend(Amend {
        attempts_left: stack.attempts_left(&task)?,
        task,
        span: layer.facts.span.clone(),
        given: stack.given_to(layer.name),
        reasons: reasons(stack, layer.name),
        guidance: layer.comments_from_people().cloned().collect(),
        reviewers: stack.reviewers_again(layer),
    }))
}

/// The feedback behind those changes to the documents below `name` that are still in review.
fn reasons(stack: &Stack<'_>, name: LayerName) -> Vec<(LayerName, Feedback)> {
    let policy = &stack.snapshot.policy;
    let mut reasons = Vec::new();
    for open in stack.open() {
        let lower = open.layer;
        if lower.name.stage() < name.stage() && !lower.review.is_approved(policy) {
            let mut said = feedback::everything(policy, open.pr);
            said.retain(|it| lower.record.revised_for.contains(&it.id));
            reasons.extend(said.into_iter().map(|it| (lower.name, it)));
        }
    }
    reasons
}
