//! Reads the slices of `structure.md`, `plan.md` and `worktree.md`.

use std::sync::LazyLock;

use pulldown_cmark::HeadingLevel;
use qrspi_io::text;
use qrspi_model::{PlannedSlice, Rule, Step};
use regex::Regex;

use super::done_when::done_when;
use crate::markdown::{Document, words};
use crate::protected::allowed_paths;

/// Far more than anybody would review as one stack.
const MAX_SLICES: usize = 100;

static SLICE_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    // A label such as "Session 1 —" or "PR 2:" may come first.
    let label = r"(?:[a-z]+\s*#?[0-9]+\s*[:.(/|,–—-]+\s*)??";
    let pattern = format!(r"(?i)^[\W\d]*{label}slice[\s#-]*([0-9]{{1,6}})\b\s*[:.)–—-]*\s*(.*)$");
    Regex::new(&pattern).expect("the pattern is sound")
});

static MISNUMBERED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?i)^[\W\d]*slice\s+(?:[a-z]|[ivx]+|one|two|three|four|five|six|seven|eight|nine|ten)\b";
    Regex::new(pattern).expect("the pattern is sound")
});

/// One slice's section of one document.
pub(crate) struct Slice<'a> {
    pub title: String,
    pub body: &'a str,
}

/// A heading that opens a slice.
struct SliceHeading {
    /// Its place among the document's headings.
    index: usize,
    level: HeadingLevel,
    number: usize,
    title: String,
}

/// The headings that open slices.
///
/// Headings such as "Slice 2 tests" are part of the section that they stand in. So deeper ones
/// count only where the shallowest do not make up all the slices by themselves.
fn slice_headings(document: &Document<'_>) -> Vec<SliceHeading> {
    let mut headings = Vec::new();
    for (index, heading) in document.headings.iter().enumerate() {
        if let Some(parts) = SLICE_HEADING.captures(&heading.title)
            && let Ok(number) = parts[1].parse()
        {
            headings.push(SliceHeading {
                index,
                level: heading.level,
                number,
                title: text::one_line(&parts[2], 120),
            });
        }
    }
    let top_level = headings.iter().map(|heading| heading.level).min();
    let is_top = |heading: &SliceHeading| Some(heading.level) == top_level;
    let top = headings.iter().filter(|heading| is_top(heading));
    let top_numbers: Vec<_> = top.map(|heading| heading.number).collect();
    if headings
        .iter()
        .all(|heading| top_numbers.contains(&heading.number))
    {
        headings.retain(is_top);
    } else {
        headings.dedup_by(|later, earlier| {
            later.number == earlier.number && later.level > earlier.level
        });
    }
    headings
}

/// The text under heading number `index`, which never runs on into a slice.
pub(crate) fn body<'a>(document: &Document<'a>, index: usize) -> &'a str {
    let slices = slice_headings(document);
    document.body(index, |other| {
        slices.iter().any(|slice| slice.index == other)
    })
}

/// The text of the section called `name`; empty if `text` has none.
pub fn section<'a>(text: &'a str, name: &str) -> &'a str {
    let document = Document::parse(text);
    let index = document.find(name);
    index.map_or("", |index| body(&document, index))
}

/// The slices of a document, which must be numbered from 1 with none left out.
pub(crate) fn slices<'a>(document: &Document<'a>) -> Result<Vec<Slice<'a>>, String> {
    if let Some(heading) = document
        .headings
        .iter()
        .find(|heading| MISNUMBERED.is_match(&heading.title))
    {
        return Err(format!(
            "the heading {:?} is not of the form `Slice 1: title`",
            heading.title
        ));
    }
    let headings = slice_headings(document);
    if !(1..=MAX_SLICES).contains(&headings.len()) {
        return Err(format!(
            "it needs 1 to {MAX_SLICES} headings of the form `## Slice 1: title`"
        ));
    }
    let mut slices = Vec::new();
    for (expected, heading) in (1..).zip(headings) {
        let number = heading.number;
        if number != expected {
            return Err(format!(
                "slice {number} stands where slice {expected} should"
            ));
        }
        slices.push(Slice {
            title: heading.title,
            body: body(document, heading.index),
        });
    }
    Ok(slices)
}

/// Fails unless every slice has a command that shows it to be done.
pub(crate) fn check_done_when(slices: &[Slice<'_>]) -> Result<(), String> {
    for (number, slice) in (1..).zip(slices) {
        let Some(commands) = done_when(slice.body) else {
            return Err(format!(
                "the Done when of slice {number} has more than one piece of code; give one \
                 command, joining several with &&"
            ));
        };
        if commands.is_empty() {
            return Err(format!(
                "slice {number} has no line of the form Done when: `command`"
            ));
        }
    }
    Ok(())
}

/// The slices in the artifact of the `plan` step, or else why it can't be relied on.
///
/// It must have as many as the `outline` that it was written from: a heading that has stopped
/// parsing would otherwise drop a slice unseen.
pub fn planned_slices(
    plan: (&Step, &[u8]),
    outline: Option<(&Step, &[u8])>,
) -> Result<Vec<PlannedSlice>, String> {
    let (step, bytes) = plan;
    let name = &step.writes;
    let in_plan = |why| format!("{name}.md: {why}");
    let text = text::decode(bytes).map_err(in_plan)?;
    let planned = slices(&Document::parse(&text)).map_err(in_plan)?;
    let mut allows: Vec<_> = planned.iter().map(|it| allowed_paths(it.body)).collect();
    if let Some((outline_step, bytes)) = outline {
        let outline = &outline_step.writes;
        let outlined = allowed_by_slice(bytes).map_err(|why| format!("{outline}.md: {why}"))?;
        let count = outlined.len();
        for (paths, more) in allows.iter_mut().zip(outlined) {
            paths.extend(more);
        }
        if count != planned.len() {
            return Err(format!(
                "{outline}.md has {count} slices, and {name}.md has {}",
                planned.len()
            ));
        }
    }
    if step.checks.contains(&Rule::DoneWhen) {
        check_done_when(&planned).map_err(in_plan)?;
    }
    let planned = (1..)
        .zip(planned)
        .zip(allows)
        .map(|((number, slice), allows)| PlannedSlice {
            layer: None,
            allows,
            gated: has_human_gate(slice.body),
            done_when: done_when(slice.body).unwrap_or_default(),
            supersedes: superseded_by(number, slice.body),
            title: slice.title,
        });
    Ok(planned.collect())
}

/// The protected paths that each slice of `document` may change.
fn allowed_by_slice(document: &[u8]) -> Result<Vec<Vec<String>>, String> {
    let text = text::decode(document)?;
    let slices = slices(&Document::parse(&text))?;
    Ok(slices.iter().map(|it| allowed_paths(it.body)).collect())
}

/// The earlier slices that the section of the slice `number` names in a line such as
/// `Supersedes: slices 1 and 2`. Only the numbers that come first count, so a reason may follow.
fn superseded_by(number: u32, body: &str) -> Vec<u32> {
    let mut slices = Vec::new();
    for line in body.lines() {
        let words = words(line);
        let Some(("supersedes", rest)) = words.split_first().map(|(it, rest)| (&**it, rest)) else {
            continue;
        };
        let named = rest
            .iter()
            .filter(|word| !matches!(word.as_str(), "slice" | "slices" | "and"));
        slices.extend(named.map_while(|word| word.parse::<u32>().ok()));
    }
    slices.retain(|slice| *slice < number);
    slices
}

/// Whether a slice's section has the line `Gate: human`.
fn has_human_gate(body: &str) -> bool {
    let label = ["gate", "human"].map(String::from);
    body.lines().any(|line| words(line).starts_with(&label))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn titles(plan: &str) -> Result<Vec<String>, String> {
        Ok(read(plan, None)?
            .into_iter()
            .map(|slice| slice.title)
            .collect())
    }

    fn read(plan: &str, structure: Option<&[u8]>) -> Result<Vec<PlannedSlice>, String> {
        let step = |name: &str| Step {
            writes: name.into(),
            checks: vec![Rule::DoneWhen],
            ..Step::default()
        };
        planned_slices(
            (&step("plan"), plan.as_bytes()),
            Some(&step("structure")).zip(structure),
        )
    }

    #[test]
    fn a_gate_line_is_read_however_it_is_dressed() {
        let plan = "## Slice 1: A\nNo gate: humans.\nDone when: `a`\n## Slice 2: B\n- **GATE:** Human (it migrates)\n\nDone when: `b`";
        assert_eq!(
            read(plan, None)
                .unwrap()
                .iter()
                .map(|slice| slice.gated)
                .collect::<Vec<_>>(),
            [false, true]
        );
    }

    #[test]
    fn headings_are_read_in_any_case_level_and_line_ending() {
        let plan = "# SLICE 1 - One\r\nDone when: `a`\r\n### **slice 2:** `Two`\r\n#### Slice 2 tests\r\nDone when: `b`";
        assert_eq!(titles(plan).unwrap(), ["One", "Two"]);
    }

    #[test]
    fn a_label_may_come_before_the_slices_number() {
        let plan = "## Session 1 — Slice 1: One\nDone when: `a`\n## Slice 2: Slice 1 again\nDone when: `b`";
        assert_eq!(titles(plan).unwrap(), ["One", "Slice 1 again"]);
    }

    #[test]
    fn a_heading_in_a_code_block_is_not_a_slice() {
        assert_eq!(
            titles("## Slice 1: One\n```\n## Slice 2: Two\n```\nDone when: `a`").unwrap(),
            ["One"]
        );
    }

    #[test]
    fn a_slice_never_runs_on_into_the_next() {
        let text = "# Slice 1: One\nfirst\n### Slice 2: Two\nsecond";
        assert_eq!(slices(&Document::parse(text)).unwrap()[0].body, "first");
    }

    #[test]
    fn a_plan_that_would_lose_a_slice_is_refused() {
        let one = "## Slice 1: One\nDone when: `a`\n";
        assert_eq!(
            titles(&format!("{one}## Slice 3: Three")).unwrap_err(),
            "plan.md: slice 3 stands where slice 2 should"
        );
        assert!(
            titles(&format!("{one}## Slice two"))
                .unwrap_err()
                .contains("\"Slice two\" is not of the form")
        );
        let structure = b"## Slice 1: One\n## Slice 2: Two";
        let renamed = read(&format!("{one}## Part 2: Two"), Some(structure));
        assert_eq!(
            renamed.unwrap_err(),
            "structure.md has 2 slices, and plan.md has 1"
        );
    }

    #[test]
    fn headings_that_only_speak_of_slices_are_not_slices() {
        let plan = "## Contracts\n### Slice 1 types\n### Slice 2: types\n## Slice 1: A\nDone when: `a`\n## Slice 2: B\nDone when: `b`\n## Slice order";
        assert_eq!(titles(plan).unwrap(), ["A", "B"]);
        assert_eq!(
            body(&Document::parse(plan), 0),
            "### Slice 1 types\n### Slice 2: types"
        );
    }
}
