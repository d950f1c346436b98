//! Splits an agent's reply among the comments that it answers.

use qrspi_model::{Feedback, FeedbackId};

use crate::markdown::{Document, Heading, unfenced, words};

/// The answer to each of `feedback`, or else which have none.
///
/// A `## <id>` section answers that comment alone. A reply with no such section is an answer to each, and is posted
/// under each; but once the agent answers one by name, it must name them all.
pub fn answers(reply: &str, feedback: &[Feedback]) -> Result<Vec<(FeedbackId, String)>, String> {
    let reply = unfenced(reply).trim();
    let document = Document::parse(reply);
    let names = |heading: &Heading, id: &FeedbackId| {
        let first = heading.title.split_whitespace().next().unwrap_or_default();
        first
            .trim_matches(|c: char| !c.is_alphanumeric())
            .eq_ignore_ascii_case(&id.0)
    };
    let names_any =
        |heading: &Heading| feedback.iter().any(|feedback| names(heading, &feedback.id));
    let by_name = document.headings.iter().any(names_any);
    let answer = |id: &FeedbackId| match document
        .headings
        .iter()
        .position(|heading| names(heading, id))
    {
        Some(index) => document.body(index, names_any),
        None if by_name => "",
        None => reply,
    };
    let answers: Vec<_> = feedback
        .iter()
        .map(|feedback| (feedback.id.clone(), answer(&feedback.id).to_owned()))
        .collect();
    let missing: Vec<_> = answers
        .iter()
        .filter(|(_, text)| text.is_empty())
        .map(|(id, _)| format!("`## {id}`"))
        .collect();
    if missing.is_empty() {
        Ok(answers)
    } else {
        Err(format!(
            "the reply has no answer under {}",
            missing.join(", ")
        ))
    }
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
        let comment = |id: &str| Feedback {
            id: FeedbackId(id.into()),
            author: "ann".into(),
            kind: FeedbackKind::Comment,
            text: String::new(),
            thread: None,
        };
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
