//! Turns the agent's answers and edits into the revision's commit.

use std::collections::BTreeSet;

use qrspi_agent::inputs::vars;
use qrspi_agent::{answers, without_thanks_mark};
use qrspi_git::TaskResult;
use qrspi_io::text;
use qrspi_model::{Feedback, Oid, Result, Revise};
use qrspi_persist::revision_log_of;

use crate::task::TicketContext;

/// How much of a comment the revision log quotes.
const MAX_QUOTE_BYTES: usize = 4000;

/// The agent's `reply`, as a result that leaves the head where it is.
pub(super) fn read_answers(
    revise: &Revise,
    reply: Result<String, String>,
) -> Result<TaskResult, String> {
    let mut result = TaskResult::of(revise.span.head.clone());
    if revise.feedback.is_empty() {
        result.note = reply.unwrap_or_default();
    } else {
        result.replies = answers(&reply?, &revise.feedback)?;
    }
    Ok(result)
}

/// `answered`, with a commit of `tree`, and a new entry in the revision log.
///
/// A document's log is in its commit. If nothing else has changed, the replies are the only record,
/// since a push would cost an approval and might bring a bot's next comment.
pub(super) fn commit(
    cx: &TicketContext<'_>,
    revise: &Revise,
    tree: &Oid,
    mut answered: TaskResult,
    message: &str,
) -> Result<TaskResult> {
    let layer = revise.task.layer;
    let parent = &revise.span.head;
    let is_changed = cx.objects.tree(parent)? != *tree;
    if !is_changed && revise.feedback.is_empty() {
        return Ok(answered);
    }
    let entry = log_entry(cx, revise, &answered, is_changed)?;
    let with_entry = |earlier: &str| {
        format!("{}\n\n{entry}\n", earlier.trim_end())
            .trim_start()
            .to_owned()
    };
    let commit = |tree: &Oid| {
        cx.objects
            .commit(tree, std::slice::from_ref(parent), message)
    };

    if let Some(name) = revision_log_of(layer) {
        let log = with_entry(&cx.sources(parent).get(&name).unwrap_or_default());
        answered.logs.push((name, log));
        if is_changed {
            answered.head = commit(tree)?;
        }
        return Ok(answered);
    }
    if !is_changed {
        return Ok(answered);
    }
    let path = cx.ticket().revision_log(layer);
    let earlier = cx.objects.file(parent, &path)?.unwrap_or_default();
    let log = with_entry(&String::from_utf8_lossy(&earlier));
    let file = (path.as_str(), Some(log.as_bytes()));
    let head = commit(&cx.objects.with_files(Some(tree), [file])?)?;
    Ok(TaskResult { head, ..answered })
}

pub(super) fn message(cx: &TicketContext<'_>, revise: &Revise) -> Result<String> {
    let authors: BTreeSet<_> = revise
        .feedback
        .iter()
        .map(|it| it.author.as_str())
        .collect();
    let values = vars([
        ("ticket_id", cx.ticket().to_string()),
        ("layer", revise.task.layer.to_string()),
        (
            "reviewers",
            cx.sanitize(&Vec::from_iter(authors).join(", ")),
        ),
    ]);
    cx.runner
        .project
        .templates
        .render("commits/revise.md", &values)
}

fn log_entry(
    cx: &TicketContext<'_>,
    revise: &Revise,
    answered: &TaskResult,
    is_changed: bool,
) -> Result<String> {
    let mut entries = String::new();
    for (feedback, (_, answer)) in revise.feedback.iter().zip(&answered.replies) {
        let (answer, _) = without_thanks_mark(answer);
        entries += &format!("{}\n{answer}\n\n", quoted(feedback));
    }
    entries += &answered.note;
    let values = vars([
        ("layer", revise.task.layer.to_string()),
        (
            "outcome",
            if is_changed { "changed" } else { "unchanged" }.into(),
        ),
        ("entries", cx.runner.secrets.redact(entries.trim())),
    ]);
    cx.runner
        .project
        .templates
        .render("revision-log.md", &values)
}

/// Who wrote `feedback` and where, and its text as a block quote.
fn quoted(feedback: &Feedback) -> String {
    let mut quote = match &feedback.thread {
        Some(thread) => format!("**{}**, at `{}`:\n\n", feedback.author, thread.place),
        None => format!("**{}**:\n\n", feedback.author),
    };
    for line in text::head(&feedback.text, MAX_QUOTE_BYTES).lines() {
        quote += &format!("> {line}\n");
    }
    quote
}
