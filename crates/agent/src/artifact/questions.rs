//! Reads the numbers of the research questions, and of their answers.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Tag, TagEnd};
use regex::Regex;

use crate::markdown::{Document, events, prose};

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^[\W\d]*?Q(?:uestion)?\s?([0-9]{1,4})\b").expect("the pattern is sound")
});

static PLAIN_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\W*([0-9]{1,4})[.:)]\s").expect("the pattern is sound"));

/// The numbers of the questions in `text`. They are labelled `Q1`, `Q2`, or else they are a
/// numbered list.
pub(crate) fn asked(text: &str) -> BTreeSet<u32> {
    let labelled = labels(&prose(text));
    // Without a Q1, a label is only a mention of another question, at the start of a wrapped line.
    if labelled.contains(&1) {
        return labelled;
    }
    let mut numbered = list_numbers(text);
    numbered.extend(heading_numbers(&Document::parse(text)));
    if numbered.is_empty() {
        labelled
    } else {
        numbered
    }
}

/// The numbers of the questions that `research` has a heading for.
pub(crate) fn answered(research: &Document<'_>) -> BTreeSet<u32> {
    let labelled: BTreeSet<_> = research
        .headings
        .iter()
        .flat_map(|heading| labels(&heading.title))
        .collect();
    if labelled.is_empty() {
        heading_numbers(research)
    } else {
        labelled
    }
}

fn labels(text: &str) -> BTreeSet<u32> {
    LABEL
        .captures_iter(text)
        .filter_map(|parts| parts[1].parse().ok())
        .collect()
}

fn heading_numbers(document: &Document<'_>) -> BTreeSet<u32> {
    let number = |title: &str| PLAIN_NUMBER.captures(title)?[1].parse().ok();
    document
        .headings
        .iter()
        .filter_map(|heading| number(&heading.title))
        .collect()
}

/// The numbers of the items in the outermost numbered lists.
fn list_numbers(text: &str) -> BTreeSet<u32> {
    let mut numbers = BTreeSet::new();
    // For each open list, the number of its next item; `None` for bullets.
    let mut lists: Vec<Option<u64>> = Vec::new();
    for event in events(text) {
        match event {
            Event::Start(Tag::List(first)) => lists.push(first),
            Event::End(TagEnd::List(_)) => _ = lists.pop(),
            Event::Start(Tag::Item) => {
                if let [Some(next)] = &mut lists[..] {
                    numbers.extend(u32::try_from(*next));
                    *next += 1;
                }
            }
            _ => {}
        }
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numbered_list_is_questions_even_where_a_wrapped_line_starts_with_a_label() {
        let text =
            "1. What is there?\n2. How is it tested?\n   1. By unit?\n3. And unlike\n   Q2, where?";
        assert_eq!(asked(text), [1, 2, 3].into());
    }

    #[test]
    fn labels_win_over_a_list_of_something_else() {
        assert_eq!(
            asked("Q1. Which of these?\n\n1. a\n2. b\n3. c\n\nQ2. Why?"),
            [1, 2].into()
        );
    }

    #[test]
    fn answers_may_be_numbered_either_way() {
        for text in [
            "## Q1: A\n## 2. Question 2: B",
            "## 1. A\n## 2) B\n## Patterns",
        ] {
            assert_eq!(answered(&Document::parse(text)), [1, 2].into());
        }
    }
}
