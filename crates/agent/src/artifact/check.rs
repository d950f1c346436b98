//! Checks an artifact against its template: strictly on substance, and leniently on form.

use pulldown_cmark::HeadingLevel;
use qrspi_io::text;
use qrspi_model::{Pipeline, Rule, Step};

use super::citations::{self, Code};
use super::{plan, questions};
use crate::markdown::{Document, unfenced, words};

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
    for heading in Document::parse(template).headings {
        if heading.level == HeadingLevel::H2 {
            problems.extend(check_section(step, &heading.title, &document, evidence).err());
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

/// Checks `document` for the section that its template calls `title`. The titles `Qn` and `Slice N`
/// stand for one section for each question or slice.
fn check_section(
    step: &Step,
    title: &str,
    document: &Document<'_>,
    evidence: &Evidence<'_>,
) -> Result<(), String> {
    let words = words(title);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    match words[..] {
        ["qn", ..] => check_answers(document, evidence),
        ["slice", "n", ..] => check_slices(step, document, evidence),
        _ if document.find(title).is_some() => Ok(()),
        _ => Err(format!("it has no section `## {title}`")),
    }
}

fn check_answers(research: &Document<'_>, evidence: &Evidence<'_>) -> Result<(), String> {
    let mut steps = evidence.pipeline.all_steps();
    let asking = steps.find(|step| step.checks.contains(&Rule::Questions));
    let Some(text) = asking.and_then(|step| (evidence.artifact)(&step.writes)) else {
        return Ok(());
    };
    let unanswered = &questions::asked(&text) - &questions::answered(research);
    if unanswered.is_empty() {
        return Ok(());
    }
    let labels: Vec<_> = unanswered
        .iter()
        .map(|number| format!("Q{number}"))
        .collect();
    Err(format!("it has no section for {}", labels.join(", ")))
}

fn check_slices(
    step: &Step,
    document: &Document<'_>,
    evidence: &Evidence<'_>,
) -> Result<(), String> {
    let slices = plan::slices(document)?;
    let sliced_steps = evidence.pipeline.sliced_steps();
    let earlier_step = sliced_steps
        .take_while(|other| other.name != step.name)
        .last();
    if let Some(earlier) = earlier_step.map(|step| &step.writes)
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
