//! Checks an artifact against its template: strictly on substance, and leniently on form.

use pulldown_cmark::HeadingLevel;
use qrspi_model::{LayerName, Pipeline, Rule, Step};

use crate::citations::Code;
use crate::markdown::{Document, first_paragraph, unfenced, words};
use crate::{citations, plan, questions};
use qrspi_io::text;

/// What an artifact is checked against, besides its template.
pub struct Evidence<'a> {
    /// The pipeline that its step is in.
    pub pipeline: &'a Pipeline,
    /// The text of another of the ticket's artifacts, by its name without `.md`.
    pub artifact: &'a dyn Fn(&str) -> Option<String>,
    /// The code that it may cite.
    pub code: &'a dyn Code,
}

/// Gives the artifact of `step` as it is to be committed, or else everything that is wrong with it.
pub fn check_artifact(
    step: &Step,
    template: &str,
    bytes: &[u8],
    evidence: &Evidence<'_>,
) -> Result<String, String> {
    let text = text::decode(bytes)?;
    let text = unfenced(&text).trim();
    if text.is_empty() {
        return Err("it is empty".into());
    }
    if text == template.trim() {
        return Err("it is the template, not filled in".into());
    }
    let document = Document::parse(text);
    let mut problems = Vec::new();
    for required in Document::parse(template)
        .headings
        .iter()
        .filter(|heading| heading.level == HeadingLevel::H2)
    {
        let words = words(&required.title);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        match words[..] {
            ["qn", ..] => problems.extend(unanswered(&document, evidence)),
            ["slice", "n", ..] => problems.extend(check_slices(step, &document, evidence).err()),
            _ if document.find(&required.title).is_none() => {
                problems.push(format!("it has no section `## {}`", required.title));
            }
            _ => {}
        }
    }
    if step.checks.contains(&Rule::Questions) && questions::asked(text).is_empty() {
        problems.push("it has no questions numbered Q1, Q2, ...".into());
    }
    if step.checks.contains(&Rule::Citations) {
        problems.extend(citations::problems(text, evidence.code));
    }
    if problems.is_empty() {
        Ok(format!("{text}\n"))
    } else {
        Err(problems.join("; "))
    }
}

fn unanswered(research: &Document<'_>, evidence: &Evidence<'_>) -> Option<String> {
    let answered = questions::answered(research);
    let asking = evidence
        .pipeline
        .all_steps()
        .find(|step| step.checks.contains(&Rule::Questions))?;
    let asked = questions::asked(&(evidence.artifact)(&asking.writes)?);
    let missing: Vec<_> = asked
        .difference(&answered)
        .map(|number| format!("Q{number}"))
        .collect();
    (!missing.is_empty()).then(|| format!("it has no section for {}", missing.join(", ")))
}

fn check_slices(
    step: &Step,
    document: &Document<'_>,
    evidence: &Evidence<'_>,
) -> Result<(), String> {
    let slices = plan::slices(document)?;
    if let Some(Step {
        writes: earlier, ..
    }) = evidence
        .pipeline
        .sliced_steps()
        .take_while(|other| other.name != step.name)
        .last()
        && let Some(text) = (evidence.artifact)(earlier)
        && let Ok(expected) = plan::slices(&Document::parse(&text))
        && expected.len() != slices.len()
    {
        return Err(format!(
            "it has {} slices, and {earlier}.md has {}",
            slices.len(),
            expected.len()
        ));
    }
    if step.checks.contains(&Rule::DoneWhen) {
        plan::check_done_when(&slices)
    } else {
        Ok(())
    }
}

/// Whether an artifact's `template` asks for a section for each slice.
pub fn is_sliced(template: &str) -> bool {
    has_section(template, "Slice N")
}

/// Whether `text` has a section called `name`.
pub fn has_section(text: &str, name: &str) -> bool {
    Document::parse(text).find(name).is_some()
}

/// What a reviewer of `layer` should read first. `artifact` gives an artifact's text by its name without `.md`.
pub fn summary(
    pipeline: &Pipeline,
    layer: LayerName,
    artifact: &dyn Fn(&str) -> Option<String>,
) -> String {
    let steps = pipeline.steps(layer.stage());
    if let Some((step, section)) = steps
        .iter()
        .find_map(|step| Some((step, step.summary.as_ref()?)))
    {
        let text = artifact(&step.artifact(layer)).unwrap_or_default();
        return first_paragraph(Document::parse(&text).section(section).unwrap_or(&text)).into();
    }
    let outline = pipeline
        .sliced_steps()
        .find(|step| layer.slice().is_some() || steps.contains(step));
    let text = outline
        .and_then(|step| artifact(&step.writes))
        .unwrap_or_default();
    let slices = plan::slices(&Document::parse(&text)).unwrap_or_default();
    let item = |(number, slice): (u32, &plan::Slice<'_>)| {
        format!(
            "{number}. **{}.** {}",
            slice.title,
            text::one_line(first_paragraph(slice.body), 400)
        )
    };
    match layer.slice() {
        Some(number) => slices
            .get(number as usize - 1)
            .map_or("", |slice| first_paragraph(slice.body))
            .into(),
        None => (1..).zip(&slices).map(item).collect::<Vec<_>>().join("\n"),
    }
}

/// An artifact as it reads inside another page: without its title, and with smaller headings.
pub fn embedded(text: &str) -> String {
    let document = Document::parse(text);
    let top = document
        .headings
        .iter()
        .filter(|heading| heading.level > HeadingLevel::H1)
        .map(|heading| heading.level)
        .min();
    let sections = document
        .headings
        .iter()
        .enumerate()
        .filter(|(_, heading)| Some(heading.level) == top);
    let sections: Vec<_> = sections
        .map(|(index, heading)| {
            format!(
                "#### {}\n\n{}",
                heading.title,
                document.body(index, |_| false)
            )
        })
        .collect();
    if sections.is_empty() {
        text.into()
    } else {
        sections.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(name: &str, template: &str, text: &str) -> Result<String, String> {
        let artifact = |name: &str| match name {
            "questions" => {
                Some("## Questions\n\n1. **Q1:** How?\n- Q2. Where, unlike Q9?".to_owned())
            }
            "structure" => Some("## Slice 1: A\n## Slice 2: B".to_owned()),
            _ => None,
        };
        let step = |name: &str, checks: &[Rule], sliced| Step {
            name: name.into(),
            writes: name.into(),
            checks: checks.into(),
            sliced,
            ..Step::default()
        };
        let design = vec![
            step("questions", &[Rule::Questions], false),
            step("research", &[Rule::Citations], false),
            step("design", &[], false),
        ];
        let plan = vec![
            step("structure", &[], true),
            step("plan", &[Rule::DoneWhen], true),
        ];
        let pipeline = &Pipeline {
            design,
            plan,
            ..Pipeline::default()
        };
        let evidence = Evidence {
            pipeline,
            artifact: &artifact,
            code: &citations::tests::Sample,
        };
        check_artifact(
            pipeline.writer(name).unwrap(),
            template,
            text.as_bytes(),
            &evidence,
        )
    }

    #[test]
    fn the_template_says_which_sections_are_needed() {
        let template = "# Design\n## Risks\n## Open Questions\n### Advice only";
        assert_eq!(
            check("design", template, "# 1. RISKS:\r\nfew").unwrap_err(),
            "it has no section `## Open Questions`"
        );
        let wrapped = "```markdown\n### Risks and cures\n## open questions\n```\n";
        assert_eq!(
            check("design", template, wrapped).unwrap(),
            "### Risks and cures\n## open questions\n"
        );
    }

    #[test]
    fn a_heading_may_have_more_words_if_only_one_can_be_meant() {
        let check = |text| check("design", "## Patterns", text);
        assert!(
            check("# Research\n## Q1: Which patterns are there\n## Discovered Patterns").is_ok()
        );
        assert!(check("## Old Patterns\n## New Patterns").is_err());
        assert!(check("## Q1: Which patterns are there").is_err());
    }

    #[test]
    fn research_answers_every_question_with_real_lines() {
        let problems =
            check("research", "## Qn: <it>", "## Q1: How?\nSee src/a_b.rs:11").unwrap_err();
        assert_eq!(
            problems,
            "it has no section for Q2; src/a_b.rs:11 is cited, but the file has 10 lines"
        );
    }

    #[test]
    fn the_plan_agrees_with_the_structure() {
        let check = |text| check("plan", "## Slice N: <title>", text);
        assert_eq!(
            check("## Slice 1: A\nDone when: `a`").unwrap_err(),
            "it has 1 slices, and structure.md has 2"
        );
        assert!(
            check("## Slice 1: A\nDone when: `a`\n## Slice 2: B")
                .unwrap_err()
                .starts_with("slice 2 has no line")
        );
    }
}
