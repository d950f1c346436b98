//! Lets an agent stop and say why, and tells it what people answered.

use std::fs;

use qrspi_agent::inputs::{self, vars};
use qrspi_io::text;
use qrspi_model::{Ledger, MAX_QUESTIONS, Question, Result, Task, Work};

use super::context::TicketContext;
use super::errors::AttemptError;
use super::workspace::{Workspace, read_plain_file};

const MAX_QUESTION_BYTES: usize = 4000;

/// What follows the prompt of `task`: the questions so far with their answers, and how to ask.
pub(super) fn note(
    cx: &TicketContext<'_>,
    task: &Task,
    workspace: &Workspace<'_>,
) -> Result<String> {
    let ledger = cx.ledger();
    // A revision's reply is its way to ask something back.
    let is_offered = ledger.may_ask(task) && task.work != Work::Revise;
    let ask = is_offered.then(|| workspace.ask_file().display().to_string());
    let earlier = ledger
        .questions
        .iter()
        .filter(|it| bears_on(&ledger, it, task));
    let values = vars([
        ("ask", ask.unwrap_or_default()),
        ("questions", inputs::questions(earlier)),
    ]);
    let note = cx
        .runner
        .project
        .templates
        .render("prompts/ask.md", &values)?;
    Ok(if note.is_empty() {
        note
    } else {
        format!("\n{note}\n")
    })
}

/// Whether `task` is told of `question`. A step that is kept from the ticket gets only its own.
fn bears_on(ledger: &Ledger, question: &Question, task: &Task) -> bool {
    let is_kept_from_ticket = match &task.work {
        Work::Step(name) => {
            let mut design = ledger.pipeline.design.iter();
            design.any(|step| step.name == *name && !step.needs_ticket())
        }
        _ => false,
    };
    let is_answered = !question.answers.is_empty();
    let is_of_layer = question.task.layer == task.layer && is_answered && !is_kept_from_ticket;
    is_of_layer || question.task.is_same_work(task)
}

/// Fails with what the agent has written to its ask file, if anything. The file is then removed.
pub(super) fn check(workspace: &Workspace<'_>) -> Result<(), AttemptError> {
    let file = workspace.ask_file();
    if file.symlink_metadata().is_err() {
        return Ok(());
    }
    let content = read_plain_file(&file);
    // If this fails, the next attempt is taken to ask the same.
    let _ = fs::remove_file(&file);
    let words = text::decode(&content?).map_err(|why| format!("ask.txt: {why}"))?;
    if words.trim().is_empty() {
        return Ok(());
    }
    Err(AttemptError::Asks(words))
}

/// `words` as they are published, or else the problem if `task` has no questions left.
pub(super) fn admit(cx: &TicketContext<'_>, task: &Task, words: &str) -> Result<String, String> {
    let words = text::head(&cx.sanitize(words.trim()), MAX_QUESTION_BYTES);
    if cx.ledger().may_ask(task) {
        return Ok(words);
    }
    Err(format!(
        "the agent stopped to ask, which it may do {MAX_QUESTIONS} times in a task and never in a \
         step that is run again: {}",
        text::one_line(&words, MAX_QUESTION_BYTES)
    ))
}
