//! Finds a ticket's plan, and has its slices read.

use qrspi_model::{Documents, LayerFacts, Pipeline, PlanFacts, PlannedSlice, Result, Step};

use super::StackReader;

/// Gives the slices of a plan, or else what is wrong with it. It takes the plan, and the outline
/// that the plan must agree with, each as the step that wrote it and its text.
pub type PlanParser =
    fn((&Step, &[u8]), Option<(&Step, &[u8])>) -> Result<Vec<PlannedSlice>, String>;

impl StackReader<'_> {
    /// The documents as the next step would find them: at the top of the stack, or on trunk once
    /// that has landed. Where the plan is written, they are where that is.
    pub fn documents(&self, layers: &[LayerFacts]) -> Option<Documents> {
        let ticket = &self.ledger.ticket;
        let highest = layers.last().map(|layer| &layer.span.head);
        let commits = [self.top_of(layers), self.trunk].into_iter().chain(highest);
        let mut candidates = commits.filter_map(|commit| {
            let folder = self.objects.documents_in(commit, ticket)?;
            let commit = commit.clone();
            Some(Documents { commit, folder })
        });
        let plan = self
            .written_plan()
            .map(|step| format!("{}.md", step.writes));
        let has_plan = |it: &Documents, plan| self.objects.id_of(&it.folder, plan).is_some();
        candidates.find(|it| plan.as_ref().is_none_or(|plan| has_plan(it, plan)))
    }

    /// The step that writes the plan, once it has.
    fn written_plan(&self) -> Option<&Step> {
        let step = self.ledger.pipeline.plan_step()?;
        let mut layers = self.ledger.layers.iter();
        layers
            .any(|it| it.steps.contains(&step.name))
            .then_some(step)
    }

    /// The plan among the `documents`.
    pub fn plan(&self, documents: Option<&Documents>, parse: PlanParser) -> Result<PlanFacts> {
        let pipeline = &self.ledger.pipeline;
        let Some((plan_step, documents)) = self.written_plan().zip(documents) else {
            return Ok(without_plan(pipeline));
        };
        let outline_step = pipeline
            .sliced_steps()
            .next()
            .filter(|it| it.name != plan_step.name);
        let read = |step: &Step| {
            self.objects
                .file(&documents.folder, &format!("{}.md", step.writes))
        };
        let Some(plan) = read(plan_step)? else {
            return Ok(PlanFacts::Absent);
        };
        let outline = outline_step.map(read).transpose()?.flatten();
        Ok(
            match parse((plan_step, &plan), outline_step.zip(outline.as_deref())) {
                Ok(slices) => PlanFacts::Slices(slices),
                Err(why) => PlanFacts::Unreadable(why),
            },
        )
    }
}

/// The slices while no plan is written. A pipeline that never writes one has a single slice.
pub(crate) fn without_plan(pipeline: &Pipeline) -> PlanFacts {
    match pipeline.plan_step() {
        Some(_) => PlanFacts::Absent,
        None => PlanFacts::Slices(vec![PlannedSlice::default()]),
    }
}
