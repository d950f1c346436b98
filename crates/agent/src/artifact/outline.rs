//! Reads what the plan and each slice are built from, so that two versions can be compared.

use qrspi_model::{Outline, OutlinedSlice, Pipeline, Source, Step};

use super::contracts::{self, comparable};
use super::plan;
use crate::markdown::{Document, words};

/// The outline of the documents, each of which `read` gives by its name without `.md`.
pub fn outline(pipeline: &Pipeline, read: &dyn Fn(&str) -> Option<String>) -> Outline {
    let design = joined(documents_given(pipeline, &pipeline.plan, read));
    let Some(plan_step) = pipeline.plan_step() else {
        // With no plan there is one slice, and all that it is given is its own.
        let sections = joined(documents_given(pipeline, &pipeline.slice, read));
        let only = OutlinedSlice {
            sections,
            ..OutlinedSlice::default()
        };
        return Outline {
            design,
            contracts: Vec::new(),
            slices: vec![only],
        };
    };

    let mut slices = sections_of(plan_step, read);
    for step in pipeline.sliced_steps().filter(|it| *it != plan_step) {
        for (slice, more) in slices.iter_mut().zip(sections_of(step, read)) {
            slice.sections += &format!("\n{}", more.sections);
        }
    }
    let mut all = Vec::new();
    let sections = contracts_given(pipeline, read);
    for contract in sections.iter().flat_map(|(_, text)| contracts::split(text)) {
        let text = comparable(&contract.text);
        let uses = |(place, slice): (u32, &OutlinedSlice)| {
            contract.is_used_by(place, &format!("{} {}", slice.title, slice.sections))
        };
        let users: Vec<_> = (1..).zip(&slices).map(uses).collect();
        // A contract that no slice shows itself to use binds them all.
        let binds_all = !users.contains(&true);
        for (slice, _) in slices.iter_mut().zip(users).filter(|it| it.1 || binds_all) {
            slice.contracts.push(text.clone());
        }
        all.push(text);
    }
    for slice in &mut slices {
        slice.sections = comparable(&slice.sections);
    }
    Outline {
        design,
        contracts: all,
        slices,
    }
}

/// What the slice at `place` is built from, or with no place the plan, as the names and texts of
/// files.
pub fn built_from(
    pipeline: &Pipeline,
    place: Option<u32>,
    read: &dyn Fn(&str) -> Option<String>,
) -> Vec<(String, String)> {
    let (parts, place) = match place {
        None => (documents_given(pipeline, &pipeline.plan, read), None),
        Some(_) if pipeline.plan_step().is_none() => {
            (documents_given(pipeline, &pipeline.slice, read), None)
        }
        place => (contracts_given(pipeline, read), place),
    };
    let own_section = |step: &Step| {
        let index = place?.checked_sub(1)? as usize;
        let slice = sections_of(step, read).into_iter().nth(index)?;
        Some((
            step.writes.clone(),
            format!("## {}\n\n{}", slice.title, slice.sections),
        ))
    };
    let all = parts
        .into_iter()
        .chain(pipeline.sliced_steps().filter_map(own_section));
    all.map(|(name, text)| (format!("{name}.md"), format!("{}\n", text.trim())))
        .collect()
}

fn joined(parts: Vec<(String, String)>) -> String {
    comparable(&Vec::from_iter(parts.into_iter().map(|(_, text)| text)).join("\n"))
}

fn sections_of(step: &Step, read: &dyn Fn(&str) -> Option<String>) -> Vec<OutlinedSlice> {
    let text = read(&step.writes).unwrap_or_default();
    let slices = plan::slices(&Document::parse(&text)).unwrap_or_default();
    let outlined = slices.into_iter().map(|slice| OutlinedSlice {
        title: slice.title,
        sections: slice.body.into(),
        contracts: Vec::new(),
    });
    outlined.collect()
}

/// The documents of earlier stages that `steps` are given, each with the one section that is given.
fn inputs_of<'a>(pipeline: &'a Pipeline, steps: &'a [Step]) -> Vec<(&'a str, Option<&'a str>)> {
    let is_earlier_document = |name: &str| {
        let mut documents = pipeline.design.iter().chain(&pipeline.plan);
        documents.any(|step| step.writes == name && !steps.contains(step))
    };
    let mut inputs = Vec::new();
    for input in steps.iter().flat_map(|step| &step.inputs) {
        if let Source::Artifact { name, section, .. } = &input.source
            && is_earlier_document(name)
        {
            inputs.push((name.as_str(), section.as_deref()));
        }
    }
    inputs.sort_unstable();
    inputs.dedup();
    inputs
}

/// The name and text of one document, or of one `section` of it.
fn part(
    name: &str,
    section: Option<&str>,
    read: &dyn Fn(&str) -> Option<String>,
) -> (String, String) {
    let text = read(name).unwrap_or_default();
    match section {
        Some(section) => {
            let label = words(section).join("-");
            (
                format!("{name}-{label}"),
                plan::section(&text, section).into(),
            )
        }
        None => (name.into(), text),
    }
}

fn documents_given(
    pipeline: &Pipeline,
    steps: &[Step],
    read: &dyn Fn(&str) -> Option<String>,
) -> Vec<(String, String)> {
    let inputs = inputs_of(pipeline, steps).into_iter();
    inputs
        .map(|(name, section)| part(name, section, read))
        .collect()
}

/// The contracts are the sections that slices are given by name, and the section `Contracts` of a
/// document that they are given whole.
fn contracts_given(
    pipeline: &Pipeline,
    read: &dyn Fn(&str) -> Option<String>,
) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (name, section) in inputs_of(pipeline, &pipeline.slice) {
        let is_sliced = pipeline.writer(name).is_some_and(|step| step.sliced);
        if let Some(section) = section.or((!is_sliced).then_some("Contracts")) {
            all.push(part(name, Some(section), read));
        }
    }
    all
}
