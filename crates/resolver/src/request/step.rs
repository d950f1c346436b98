//! Judges `qrspi step`: a step is run again on top of its layer, or for the first time if it is
//! the next.

use qrspi_model::{
    Action, Decision, Denied, Feedback, FeedbackId, FeedbackKind, LayerName, Pipeline, Snapshot,
    Step, StepRequest,
};

use crate::judge::judge;
use crate::resolve::resolve;
use crate::rules::build;
use crate::table;

pub(super) fn run(snapshot: &Snapshot, request: &StepRequest) -> Result<Decision, Denied> {
    let decision = preview(snapshot, request)?;
    let landing = snapshot.ledger().and_then(|ledger| ledger.landing.as_ref());
    if landing.is_some_and(|landing| landing.offered_at.is_some()) {
        return Err(Denied::StepMustWait {
            step: request.step.clone(),
            detail: "the ticket is being landed; to change it, comment on its pull request".into(),
        });
    }
    Ok(decision)
}

pub(super) fn preview(snapshot: &Snapshot, request: &StepRequest) -> Result<Decision, Denied> {
    let step = find_step(snapshot.active_pipeline(), &request.step)?;
    let is_meant = |layer: LayerName| request.slice.is_none_or(|it| layer.slice() == Some(it));
    let out_of_reach = || Denied::StepOutOfReach(step.name.clone());

    let layers = snapshot.ledger().map_or(&[][..], |ledger| &ledger.layers);
    let layers_that_ran_step: Vec<_> = layers
        .iter()
        .filter(|layer| layer.steps.contains(&step.name) && is_meant(layer.name))
        .map(|layer| layer.name)
        .collect();

    let mut decision = resolve(snapshot);
    match layers_that_ran_step[..] {
        [] => {
            let next = decision.action.build();
            if !next.is_some_and(|next| next.step == *step && is_meant(next.layer)) {
                return Err(out_of_reach());
            }
        }
        [layer] => decision.action = repeat(snapshot, layer, step).ok_or_else(out_of_reach)?,
        _ => return Err(Denied::AmbiguousStep(step.name.clone())),
    }

    match &mut decision.action {
        Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
            build
                .guidance
                .extend(request.feedback.clone().map(as_feedback));
            Ok(decision)
        }
        held => Err(Denied::StepMustWait {
            step: step.name.clone(),
            detail: held.to_string(),
        }),
    }
}

fn find_step<'a>(pipeline: &'a Pipeline, name: &str) -> Result<&'a Step, Denied> {
    let name = name.to_lowercase();
    pipeline
        .all_steps()
        .find(|step| step.name == name)
        .ok_or_else(|| Denied::NoSuchStep {
            pipeline: pipeline.name.clone(),
            step: name,
            steps: pipeline.all_steps().map(|step| step.name.clone()).collect(),
        })
}

fn repeat(snapshot: &Snapshot, layer: LayerName, step: &Step) -> Option<Action> {
    let stack = judge(snapshot, &snapshot.in_flight()?.ledger);
    let action = build::repeat(&stack, layer, step)?;
    Some(table::out_of_turn(&stack, action))
}

fn as_feedback(text: String) -> Feedback {
    let id = FeedbackId("by-hand".into());
    Feedback::new(
        id,
        "the person running this step",
        FeedbackKind::Comment,
        &text,
    )
}
