//! Words the replies to reviewers.

use qrspi_io::text;
use qrspi_model::{Feedback, FeedbackKind, Reply};

use crate::task::TicketContext;

/// How much of a comment a reply quotes.
const MAX_QUOTE_LENGTH: usize = 160;

/// How much of a comment the ledger keeps.
const MAX_KEPT_BYTES: usize = 8000;

/// `answer` as it is posted. Its `outcome` comes from qrspi, and not from the agent.
pub(super) fn to(
    cx: &TicketContext<'_>,
    feedback: &Feedback,
    answer: &str,
    outcome: &str,
) -> Reply {
    let Feedback { id, thread, .. } = feedback;
    let quote = match thread {
        Some(_) => String::new(),
        None => format!("{}\n\n", quote(feedback)),
    };
    let words = cx.sanitize(&format!("{quote}{answer}"));
    let landing_pr = cx.snapshot.landing.as_ref().and_then(|it| it.pr.as_ref());
    let is_on_landing_pr = landing_pr.is_some_and(|pr| pr.all_comments().any(|it| it.id == *id));
    let landing = cx.ledger().landing.filter(|_| is_on_landing_pr);
    Reply {
        to: id.clone(),
        pr: landing.and_then(|it| it.pr),
        thread: thread.as_ref().map(|thread| thread.id.clone()),
        text: format!("{}\n\n_{outcome}_", words.trim_end())
            .trim_start()
            .into(),
        hold: None,
    }
}

/// The start of `feedback`, as a block quote on one line.
pub(super) fn quote(feedback: &Feedback) -> String {
    let author = &feedback.author;
    let said = text::one_line(&feedback.text, MAX_QUOTE_LENGTH);
    if feedback.kind == FeedbackKind::TicketEdit {
        format!("> {said}")
    } else if said.is_empty() {
        format!("> {author} requested changes")
    } else {
        format!("> {author}: {said}")
    }
}

/// A comment's `text` as the ledger keeps it for a later prompt.
pub(super) fn quotable(cx: &TicketContext<'_>, text: &str) -> String {
    text::head(&cx.runner.secrets.redact(text), MAX_KEPT_BYTES)
}
