//! Finds a ticket's plan, and has its slices read.

use qrspi_model::{LayerFacts, Oid, Pipeline, PlanFacts, PlannedSlice, Result, Step};

use super::StackReader;

/// Gives the slices of a plan, or else what is wrong with it. It takes the plan, and the outline
/// that the plan must agree with, each as the step that wrote it and its text.
pub type PlanParser =
    fn((&Step, &[u8]), Option<(&Step, &[u8])>) -> Result<Vec<PlannedSlice>, String>;

impl StackReader<'_> {
    /// The plan as the next step would find it: at the top of the stack, or on trunk once that has
    /// landed.
    pub fn plan(&self, layers: &[LayerFacts], parse: PlanParser) -> Result<PlanFacts> {
        let pipeline = &self.ledger.pipeline;
        let is_written = |step: &&Step| {
            self.ledger
                .layers
                .iter()
                .any(|it| it.steps.contains(&step.name))
        };
        let Some(plan_step) = pipeline.plan_step().filter(is_written) else {
            return Ok(without_plan(pipeline));
        };
        let outline_step = pipeline
            .sliced_steps()
            .next()
            .filter(|it| it.name != plan_step.name);

        let highest = layers.last().map(|layer| &layer.span.head);
        for commit in [self.top_of(layers), self.trunk].into_iter().chain(highest) {
            let Some(plan) = self.artifact(commit, plan_step)? else {
                continue;
            };
            let outline = match outline_step {
                Some(step) => self.artifact(commit, step)?,
                None => None,
            };
            return Ok(
                match parse((plan_step, &plan), outline_step.zip(outline.as_deref())) {
                    Ok(slices) => PlanFacts::Slices(slices),
                    Err(why) => PlanFacts::Unreadable(why),
                },
            );
        }
        Ok(PlanFacts::Absent)
    }

    fn artifact(&self, commit: &Oid, step: &Step) -> Result<Option<Vec<u8>>> {
        let path = self.ledger.ticket.artifact(&format!("{}.md", step.writes));
        self.objects.file(commit, &path)
    }
}

/// The slices while no plan is written. A pipeline that never writes one has a single slice.
pub(crate) fn without_plan(pipeline: &Pipeline) -> PlanFacts {
    match pipeline.plan_step() {
        Some(_) => PlanFacts::Absent,
        None => PlanFacts::Slices(vec![PlannedSlice::default()]),
    }
}
