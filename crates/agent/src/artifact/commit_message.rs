//! The commit message that an agent writes at the end of its log or its reply.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Tag};
use qrspi_io::text;
use regex::Regex;

use crate::markdown::{Document, events, words};
use crate::sanitize::without_escapes;

const MAX_SUBJECT_LENGTH: usize = 200;
const MAX_BODY_BYTES: usize = 8000;

/// A line such as `Signed-off-by: Ann <ann@example.com>`.
static TRAILER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[A-Z][A-Za-z-]*: \S").expect("the pattern is sound"));

/// The trailers that an agent can't vouch for, such as a person's sign-off.
static OUR_TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^\s*(ticket|pull-request|[a-z-]+-by)\s*:";
    Regex::new(pattern).expect("the pattern is sound")
});

/// `text` without its section `Commit message`, and the message in that section if there is one.
pub fn split_commit_message(text: &str) -> (String, Option<String>) {
    let document = Document::parse(text);
    let mut headings = document.headings.iter();
    let Some(index) = headings.rposition(|it| words(&it.title) == ["commit", "message"]) else {
        return (text.into(), None);
    };
    let written = out_of_fence(document.body(index, |_| false));
    let written = without_escapes(&written);
    let mut lines = written.lines().filter(|line| !OUR_TRAILER.is_match(line));
    let subject = text::one_line(lines.next().unwrap_or_default(), MAX_SUBJECT_LENGTH);
    let body = text::head(Vec::from_iter(lines).join("\n").trim(), MAX_BODY_BYTES);
    let message = (!subject.is_empty()).then(|| format!("{subject}\n\n{body}").trim().to_owned());
    (document.without(index), message)
}

/// The content of the code block that `section` opens with, or else all of it.
fn out_of_fence(section: &str) -> String {
    let mut events = events(section);
    if !matches!(events.next(), Some(Event::Start(Tag::CodeBlock(_)))) {
        return section.into();
    }
    let mut content = String::new();
    while let Some(Event::Text(text)) = events.next() {
        content += &text;
    }
    content.trim().into()
}

/// `message`, with the paragraphs of trailers at its end made into one, since git reads only the
/// last. No trailer is kept twice.
pub fn join_trailers(message: &str) -> String {
    let mut paragraphs: Vec<_> = message.trim().split("\n\n").map(str::trim_end).collect();
    let is_trailers = |paragraph: &&&str| paragraph.lines().all(|line| TRAILER.is_match(line));
    let count = paragraphs
        .iter()
        .skip(1)
        .rev()
        .take_while(is_trailers)
        .count();
    let mut trailers = Vec::new();
    for line in paragraphs
        .drain(paragraphs.len() - count..)
        .flat_map(str::lines)
    {
        if !trailers.contains(&line) {
            trailers.push(line);
        }
    }
    format!("{}\n\n{}", paragraphs.join("\n\n"), trailers.join("\n"))
        .trim()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_is_taken_out_of_the_log_with_or_without_a_fence() {
        for written in [
            "feat: round\nBecause.",
            "```text\nfeat: round\n\nBecause.\n```",
        ] {
            let log =
                format!("## Done\n\nIt.\n\n## Commit Message\n\n{written}\n\n## Notes\n\nNone.");
            let (rest, message) = split_commit_message(&log);
            assert_eq!(rest, "## Done\n\nIt.\n\n## Notes\n\nNone.");
            assert_eq!(message.unwrap(), "feat: round\n\nBecause.");
        }
        assert_eq!(split_commit_message("## Done").1, None);
        assert_eq!(split_commit_message("## Commit message\n\n").1, None);
    }

    #[test]
    fn an_agent_cannot_say_who_approved() {
        let log = "## Commit message\n\nRound\n\nWhy.\n\napproved\u{1}-by: boss\nSigned-off-by: B\nCo-Authored-By: A <a@b>";
        assert_eq!(split_commit_message(log).1.unwrap(), "Round\n\nWhy.");
    }

    #[test]
    fn trailers_end_up_in_one_paragraph_and_the_subject_is_none_of_them() {
        assert_eq!(
            join_trailers(
                "Fix: it\n\nTicket: T-1\nChange-Id: I1\n\nTicket: T-1\nApproved-by: ann\n"
            ),
            "Fix: it\n\nTicket: T-1\nChange-Id: I1\nApproved-by: ann"
        );
        assert_eq!(join_trailers("Fix: it\n\nWhy.\n"), "Fix: it\n\nWhy.");
    }
}
