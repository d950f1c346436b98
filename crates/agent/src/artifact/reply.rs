//! Splits an agent's reply among the comments that it answers.

use qrspi_model::{Feedback, FeedbackId};

use crate::markdown::{Document, Heading, unfenced, words};

/// The answer to each of `feedback`, or else which have none.
///
/// A `## <id>` section answers that comment alone. A reply with no such section is an answer to
/// each, and is posted under each; but once the agent answers one by name, it must name them all.
pub fn answers(reply: &str, feedback: &[Feedback]) -> Result<Vec<(FeedbackId, String)>, String> {
    let reply = unfenced(reply).trim();
    let document = Document::parse(reply);
    let headings = &document.headings;
    let opens_answer = |index: usize| feedback.iter().any(|it| names(&headings[index], &it.id));
    let answers_by_name = (0..headings.len()).any(opens_answer);

    let mut answers = Vec::new();
    let mut missing = Vec::new();
    for Feedback { id, .. } in feedback {
        let answer = match headings.iter().position(|heading| names(heading, id)) {
            Some(index) => document.body(index, opens_answer),
            None if answers_by_name => "",
            None => reply,
        };
        if answer.is_empty() {
            missing.push(format!("`## {id}`"));
        }
        answers.push((id.clone(), answer.to_owned()));
    }
    if missing.is_empty() {
        Ok(answers)
    } else {
        Err(format!(
            "the reply has no answer under {}",
            missing.join(", ")
        ))
    }
}

/// `answer` without its line `Asks: nothing`, and whether it had one. The agent marks so a comment
/// that needs no change, such as thanks.
pub fn without_thanks_mark(answer: &str) -> (String, bool) {
    let is_mark = |line: &&str| words(line) == ["asks", "nothing"];
    let (marks, rest): (Vec<_>, Vec<_>) = answer.lines().partition(is_mark);
    (rest.join("\n").trim().into(), !marks.is_empty())
}

/// `reply` without its last section called `name`, and the text of that section if it has any.
pub fn split_section(reply: &str, name: &str) -> (String, Option<String>) {
    let document = Document::parse(reply);
    let mut headings = document.headings.iter();
    let Some(index) = headings.rposition(|it| words(&it.title) == words(name)) else {
        return (reply.into(), None);
    };
    let body = Some(document.body(index, |_| false)).filter(|body| !body.is_empty());
    (document.without(index), body.map(String::from))
}

/// `text`, with `body` in place of what is under the heading called `name`.
pub fn with_section(text: &str, name: &str, body: &str) -> String {
    let document = Document::parse(text);
    match document.find(name) {
        Some(index) => document.with_body(index, body),
        None => text.into(),
    }
}

/// Whether the first word of `heading` is `id`.
fn names(heading: &Heading, id: &FeedbackId) -> bool {
    let first = heading.title.split_whitespace().next().unwrap_or_default();
    let first = first.trim_matches(|c: char| !c.is_alphanumeric());
    first.eq_ignore_ascii_case(&id.0)
}

/// The questions in an interviewer's reply, if it opens with the heading `Questions`.
pub fn questions_in(reply: &str) -> Option<&str> {
    let (first, rest) = unfenced(reply).trim().split_once('\n')?;
    (first.starts_with('#') && words(first) == ["questions"]).then(|| rest.trim())
}

#[cfg(test)]
mod tests {
    use qrspi_model::FeedbackKind;

    use super::*;

    fn texts(reply: &str) -> Result<Vec<String>, String> {
        let comment =
            |id: &str| Feedback::new(FeedbackId(id.into()), "ann", FeedbackKind::Comment, "");
        Ok(answers(reply, &[comment("c-1"), comment("c-12")])?
            .into_iter()
            .map(|(_, text)| text)
            .collect())
    }

    #[test]
    fn each_section_answers_its_own_comment() {
        assert_eq!(
            texts("Replies:\n## `C-12`\nsecond\n### c-1:\nfirst").unwrap(),
            ["first", "second"]
        );
    }

    #[test]
    fn an_answer_to_one_comment_does_not_answer_another() {
        assert_eq!(
            texts("Replies:\n## c-12\nsecond").unwrap_err(),
            "the reply has no answer under `## c-1`"
        );
    }
}
