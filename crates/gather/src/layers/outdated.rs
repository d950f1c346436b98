//! Compares what each layer was given with the documents as they now are.

use std::collections::BTreeMap;

use qrspi_io::text;
use qrspi_model::{
    Documents, Found, Layer, LayerFacts, LayerName, Oid, Outline, Pipeline, PlanFacts,
};

use super::StackReader;
use super::matching::{self, Built};

/// Gives the outline of a pipeline's documents. It takes a function that reads one by its name.
pub type OutlineReader = fn(&Pipeline, &dyn Fn(&str) -> Option<String>) -> Outline;

/// Sets which layers are out of date, and which layer each slice of the plan has.
pub(crate) struct Comparison<'a> {
    pub stack: &'a StackReader<'a>,
    pub now: &'a Documents,
    pub read_outline: OutlineReader,
}

impl Comparison<'_> {
    pub fn run(&self, layers: &mut [LayerFacts], plan: &mut PlanFacts) {
        let mut outdated = self.compare_slices(plan);
        outdated.extend(self.is_plan_outdated().then_some(LayerName::Plan));
        let ledger = self.stack.ledger;
        for (record, facts) in ledger.layers.iter().zip(layers) {
            let is_open_work = facts.found == Found::Alone && !record.steps.is_empty();
            facts.outdated = is_open_work && outdated.contains(&record.name);
        }
    }

    fn is_plan_outdated(&self) -> bool {
        let ledger = self.stack.ledger;
        let plan = ledger.layer(LayerName::Plan);
        let Some(then) = plan.and_then(|layer| self.folder_given_to(layer)) else {
            return false;
        };
        let objects = self.stack.objects;
        let has_new_file = ledger.pipeline.design.iter().any(|step| {
            let file = format!("{}.md", step.writes);
            objects.id_of(&then, &file) != objects.id_of(&self.now.folder, &file)
        });
        has_new_file && self.outline(&then).design != self.outline(&self.now.folder).design
    }

    /// Names the slices of `plan`, and gives those that are out of date.
    fn compare_slices(&self, plan: &mut PlanFacts) -> Vec<LayerName> {
        let PlanFacts::Slices(planned) = plan else {
            return Vec::new();
        };
        let given = |layer: &Layer| {
            let place = layer.place_given()?;
            Some((layer.name, self.folder_given_to(layer)?, place))
        };
        let slices: Vec<_> = self.stack.ledger.layers.iter().filter_map(given).collect();
        let is_as_planned = |(name, folder, place): &(LayerName, Oid, u32)| {
            *folder == self.now.folder && *name == LayerName::Slice(*place)
        };
        if slices.iter().all(is_as_planned) {
            return Vec::new();
        }

        let mut outlines = BTreeMap::new();
        for folder in slices.iter().map(|it| &it.1).chain([&self.now.folder]) {
            outlines
                .entry(folder)
                .or_insert_with(|| self.outline(folder));
        }
        let now = &outlines[&self.now.folder];
        let built = slices.iter().map(|(layer, folder, place)| Built {
            layer: *layer,
            outline: &outlines[folder],
            place: *place,
        });
        let built: Vec<_> = built.collect();
        let paired = matching::pair(&built, now);
        for ((place, slice), name) in (1..).zip(planned).zip(matching::name(&built, &paired)) {
            slice.layer = Some(name).filter(|name| *name != LayerName::Slice(place));
        }
        let pairs = paired.iter().enumerate();
        let pairs = pairs.filter_map(|(index, old)| Some((&built[(*old)?], index)));
        let changed = pairs.filter(|(old, index)| old.differs_from(now, *index));
        changed.map(|(old, _)| old.layer).collect()
    }

    fn folder_given_to(&self, layer: &Layer) -> Option<Oid> {
        self.stack.objects.folder_given_to(self.stack.ledger, layer)
    }

    fn outline(&self, folder: &Oid) -> Outline {
        let read = |name: &str| {
            let bytes = self.stack.objects.file(folder, &format!("{name}.md"));
            text::decode(&bytes.ok()??).ok()
        };
        (self.read_outline)(&self.stack.ledger.pipeline, &read)
    }
}
