//! The parts of artifacts that are shown in a PR.

use pulldown_cmark::HeadingLevel;
use qrspi_io::text;
use qrspi_model::{LayerName, Pipeline};

use super::plan;
use crate::markdown::{Document, diagram, first_paragraph, words};

/// What a reviewer of `layer` should read first. `artifact` gives an artifact's text by its name
/// without `.md`. `place` is a slice's number in the plan.
pub fn summary(
    pipeline: &Pipeline,
    layer: LayerName,
    place: Option<u32>,
    artifact: &dyn Fn(&str) -> Option<String>,
) -> String {
    let steps = pipeline.steps(layer.stage());
    for step in steps {
        if let Some(section) = &step.summary {
            let text = artifact(&step.artifact(layer)).unwrap_or_default();
            let section = Document::parse(&text).section(section);
            return first_paragraph(section.unwrap_or(&text)).into();
        }
    }

    let outline = pipeline
        .sliced_steps()
        .find(|step| layer.slice().is_some() || steps.contains(step));
    let text = outline
        .and_then(|step| artifact(&step.writes))
        .unwrap_or_default();
    let slices = plan::slices(&Document::parse(&text)).unwrap_or_default();
    if let Some(number) = place {
        let body = slices
            .get(number as usize - 1)
            .map_or("", |slice| slice.body);
        return first_paragraph(body).into();
    }
    let mut items = Vec::new();
    for (number, slice) in (1..).zip(&slices) {
        let goal = text::one_line(first_paragraph(slice.body), 400);
        items.push(format!("{number}. **{}.** {goal}", slice.title));
    }
    items.join("\n")
}

/// The sections of a layer's artifacts that its reviewer needs most. One that only says "None." is
/// left out.
#[derive(Default)]
pub struct Highlights {
    /// A design's decisions.
    pub decisions: String,
    /// What a design leaves for a person to decide.
    pub open_questions: String,
    /// A design's first diagram.
    pub diagram: String,
    /// What a slice does.
    pub done: String,
    /// What deserves a close look in a slice, and where it departs from the plan.
    pub look_closely: String,
}

impl Highlights {
    /// Those of the `artifacts` of one layer.
    pub fn of(artifacts: &[&str]) -> Self {
        let sections = |name: &str| {
            let says_something = |text: &&str| !text.is_empty() && words(text) != ["none"];
            let of_each = artifacts.iter().map(|text| plan::section(text, name));
            Vec::from_iter(of_each.filter(says_something)).join("\n\n")
        };
        let look_closely = format!("{}\n\n{}", sections("Look Closely"), sections("Deviations"));
        let diagram = artifacts.iter().rev().find_map(|text| diagram(text));
        Self {
            decisions: sections("Decisions"),
            open_questions: sections("Open Questions"),
            diagram: diagram.unwrap_or_default().into(),
            done: sections("Done"),
            look_closely: look_closely.trim().into(),
        }
    }
}

/// An artifact as it reads inside another page: without its title, and with smaller headings.
pub fn embedded(text: &str) -> String {
    let document = Document::parse(text);
    let levels = document.headings.iter().map(|heading| heading.level);
    let Some(top_level) = levels.filter(|level| *level > HeadingLevel::H1).min() else {
        return text.into();
    };
    let mut sections = Vec::new();
    for (index, heading) in document.headings.iter().enumerate() {
        if heading.level == top_level {
            let body = document.body(index, |_| false);
            sections.push(format!("#### {}\n\n{body}", heading.title));
        }
    }
    sections.join("\n\n")
}
