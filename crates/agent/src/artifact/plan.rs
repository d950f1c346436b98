//! Reads the slices of `structure.md`, `plan.md` and `worktree.md`.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Tag, TagEnd};
use qrspi_model::{PlannedSlice, Rule, Step};
use regex::Regex;

use crate::markdown::{Document, Heading, events, words};
use qrspi_io::text;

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

/// The places and numbers of the headings that open slices.
///
/// Headings such as "Slice 2 tests" are part of the section that they stand in. So deeper ones count only where the
/// shallowest do not make up all the slices by themselves.
fn slice_headings(document: &Document<'_>) -> Vec<(usize, usize)> {
    let number = |(index, heading): (usize, &Heading)| {
        Some((
            index,
            SLICE_HEADING.captures(&heading.title)?[1].parse().ok()?,
        ))
    };
    let mut all: Vec<(usize, usize)> = document
        .headings
        .iter()
        .enumerate()
        .filter_map(number)
        .collect();
    let level = |index: usize| document.headings[index].level;
    let shallowest = all.iter().map(|(index, _)| level(*index)).min();
    let top: Vec<_> = all
        .iter()
        .copied()
        .filter(|(index, _)| Some(level(*index)) == shallowest)
        .collect();
    if all
        .iter()
        .all(|(_, number)| top.iter().any(|(_, other)| other == number))
    {
        return top;
    }
    all.dedup_by(|(index, number), (earlier, same)| {
        number == same && level(*index) > level(*earlier)
    });
    all
}

/// The text under heading number `index`, which never runs on into a slice.
pub(crate) fn body<'a>(document: &Document<'a>, index: usize) -> &'a str {
    let next = slice_headings(document)
        .into_iter()
        .find(|(other, _)| *other > index);
    document.body(index, |heading| {
        next.is_some_and(|(next, _)| std::ptr::eq(heading, &document.headings[next]))
    })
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
    let slice = |(expected, (index, number)): (usize, (usize, usize))| {
        if number != expected {
            return Err(format!(
                "slice {number} stands where slice {expected} should"
            ));
        }
        let title = SLICE_HEADING
            .captures(&document.headings[index].title)
            .map(|parts| text::one_line(&parts[2], 120));
        Ok(Slice {
            title: title.unwrap_or_default(),
            body: body(document, index),
        })
    };
    (1..).zip(headings).map(slice).collect()
}

/// The commands of the ``Done when: `command` `` lines in a slice's section, unless one of them names several.
pub(crate) fn done_when(body: &str) -> Option<Vec<String>> {
    let is_label = |line: &str| words(line) == ["done", "when"];
    let mut commands = Vec::new();
    let mut line = String::new();
    let mut block = None;
    // What ends the stretch, after a command, in which more code would be a second one: its line, or a list of them.
    let mut in_listing = false;
    let mut has_command = false;
    for event in events(body) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => block = Some(String::new()),
            Event::Text(text) => block.as_mut().unwrap_or(&mut line).push_str(&text),
            Event::Code(_) if has_command => return None,
            Event::Code(code) => {
                has_command = is_label(&line);
                commands.extend(has_command.then(|| code.trim().to_owned()));
                line.push_str(" code ");
            }
            Event::End(TagEnd::CodeBlock) => {
                let script = block.take().filter(|_| is_label(&line)).unwrap_or_default();
                commands.push(if script.trim().contains('\n') {
                    format!("set -e\n{}", script.trim())
                } else {
                    script.trim().into()
                });
                line.clear();
            }
            Event::Start(Tag::Strong | Tag::Emphasis)
            | Event::End(TagEnd::Strong | TagEnd::Emphasis) => {}
            // The command may be on the line after its label.
            _ if is_label(&line) => in_listing |= matches!(event, Event::Start(Tag::List(_))),
            _ => {
                in_listing &= !matches!(event, Event::End(TagEnd::List(_)));
                has_command &= in_listing;
                line.clear();
            }
        }
    }
    commands.retain(|command| !command.is_empty());
    Some(commands)
}

/// Fails unless every slice has a command that shows it to be done.
pub(crate) fn check_done_when(slices: &[Slice<'_>]) -> Result<(), String> {
    (1..).zip(slices).try_for_each(|(number, slice): (u32, _)| match done_when(slice.body) {
        None => Err(format!(
            "the Done when of slice {number} has more than one piece of code; give one command, joining several with &&"
        )),
        Some(commands) if commands.is_empty() => {
            Err(format!("slice {number} has no line of the form Done when: `command`"))
        }
        Some(_) => Ok(()),
    })
}

/// The slices in the artifact of the `plan` step, or else why it can't be relied on.
///
/// It must have as many as the `outline` that it was written from: a heading that has stopped parsing would otherwise
/// drop a slice unseen.
pub fn planned_slices(
    plan: (&Step, &[u8]),
    outline: Option<(&Step, &[u8])>,
) -> Result<Vec<PlannedSlice>, String> {
    let step = plan.0;
    let name = &plan.0.writes;
    let in_plan = |why| format!("{name}.md: {why}");
    let plan = text::decode(plan.1).map_err(in_plan)?;
    let planned = slices(&Document::parse(&plan)).map_err(in_plan)?;
    if let Some((
        Step {
            writes: outline, ..
        },
        bytes,
    )) = outline
    {
        let count = text::decode(bytes).and_then(|text| Ok(slices(&Document::parse(&text))?.len()));
        let count = count.map_err(|why| format!("{outline}.md: {why}"))?;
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
    let is_gated = |body: &str| {
        body.lines()
            .any(|line| words(line).starts_with(&["gate".into(), "human".into()]))
    };
    Ok(planned
        .into_iter()
        .map(|slice| PlannedSlice {
            gated: is_gated(slice.body),
            title: slice.title,
        })
        .collect())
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
    fn done_when_is_read_however_it_is_dressed() {
        for body in [
            "Done when: `make test`",
            "1. edit `a`\n\n- **Done when:** `make test` passes\n- then `b`",
            "step\n**DONE WHEN**: ``make test``",
            "Done when:\n\n```sh\nmake test\n```",
            "### Done when\n\n`make test`",
        ] {
            assert_eq!(done_when(body).unwrap(), ["make test"], "{body}");
        }
        assert!(
            done_when("It is done when `x` works.\n\n```\nDone when: `no`\n```")
                .unwrap()
                .is_empty()
        );
    }

    #[test]
    fn no_part_of_a_done_when_is_dropped() {
        assert_eq!(done_when("Done when: `a` and `b` pass"), None);
        assert_eq!(done_when("Done when:\n\n- `a`\n- `b`"), None);
        assert_eq!(
            done_when("Done when:\n```\na\nb\n```").unwrap(),
            ["set -e\na\nb"]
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
