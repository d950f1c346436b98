//! Decides `reset`: a change request on a stage that later work is built on throws that work away.

use qrspi_model::{
    Action, ChangeRequestMode, Feedback, FeedbackKind, LayerName, LayerState, Replaced, Reset,
    Snapshot, Stage,
};

use super::{Outcome, build};
use crate::review::feedback;
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    if stack.snapshot.policy.change_request == ChangeRequestMode::Amend {
        return None;
    }
    for open in stack
        .open()
        .filter(|open| stack.ledger.is_built_on(open.layer.name))
    {
        let mut feedback = open.layer.review.feedback.iter();
        let Some(request) = feedback.find(|it| it.kind == FeedbackKind::ChangeRequest) else {
            continue;
        };
        let to = open.layer.name.stage();
        let discarded = stack
            .layers
            .iter()
            .rev()
            .filter(|layer| is_discarded(layer, to));
        return Some(Ok(Action::Reset(Reset {
            to,
            by: request.author.clone(),
            discard: discarded.clone().map(|layer| layer.name).collect(),
            replaced: discarded
                .map(|layer| (layer.name, replaced(stack, layer, request)))
                .collect(),
        })));
    }
    None
}

/// The layers that a change request on `layer` would throw away, bottom first.
pub fn discarded_by_change_request(snapshot: &Snapshot, layer: LayerName) -> Vec<LayerName> {
    let resets = snapshot.policy.change_request == ChangeRequestMode::Reset;
    let Some(ledger) = snapshot
        .ledger()
        .filter(|it| resets && it.is_built_on(layer))
    else {
        return Vec::new();
    };
    let layers = Stack::of_layers(snapshot, ledger).layers;
    let discarded = layers.iter().filter(|it| is_discarded(it, layer.stage()));
    discarded.map(|layer| layer.name).collect()
}

/// What a person has merged stays, unless the layer that they merged it into goes.
fn is_discarded(layer: &LayerView<'_>, reset_to: Stage) -> bool {
    match layer.state {
        LayerState::Landed => false,
        LayerState::Absorbed(lower) => lower.stage() > reset_to,
        _ => layer.name.stage() > reset_to,
    }
}

/// What the rebuilding of `layer` is to know, when `request` has thrown it away.
fn replaced(stack: &Stack<'_>, layer: &LayerView<'_>, request: &Feedback) -> Replaced {
    let snapshot = stack.snapshot;
    let mut said = build::earlier_guidance(stack, layer.name);
    // The request may have taken the place of an approval whose words guided this layer.
    let before = stack.top_before(layer.name.stage());
    if let Some(pr) = before.and_then(|it| it.facts.pr.as_ref()) {
        let mut guidance = feedback::with_approvals(&snapshot.policy, pr);
        guidance.retain(|new| said.iter().all(|old| old.id != new.id));
        said.extend(guidance);
    }
    if let Some(pr) = &layer.facts.pr {
        said.extend(feedback::everything(&snapshot.policy, pr));
    }
    said.push(request.clone());
    let slice = snapshot.plan.slice(layer.name);
    Replaced {
        title: slice.map(|it| it.title.clone()).unwrap_or_default(),
        span: layer.facts.span.clone(),
        pr: layer.record.pr.clone(),
        feedback: said,
    }
}
