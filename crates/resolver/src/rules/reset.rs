//! Decides `reset`: a change request on a stage that later work is built on throws that work away.

use qrspi_model::{Action, FeedbackKind, LayerState, Reset, Stage};

use super::Outcome;
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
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
            discard: discarded.map(|layer| layer.name).collect(),
        })));
    }
    None
}

/// What a person has merged stays, unless the layer that they merged it into goes.
fn is_discarded(layer: &LayerView<'_>, reset_to: Stage) -> bool {
    match layer.state {
        LayerState::Landed => false,
        LayerState::Absorbed(lower) => lower.stage() > reset_to,
        _ => layer.name.stage() > reset_to,
    }
}
