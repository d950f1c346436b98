//! Revises the design or the plan.

use qrspi_agent::inputs::{self, vars};
use qrspi_git::TaskResult;
use qrspi_model::{Result, Revise};

use super::{commit, prompt};
use crate::task::assignment::Assignment;
use crate::task::documents::DocumentWorkspace;
use crate::task::prompts::{self, Prompt};
use crate::task::{ActionError, TicketContext, attempts};

pub(super) fn revise(
    cx: &TicketContext<'_>,
    revise: &Revise,
    assignment: &Assignment<'_>,
) -> Result<TaskResult, ActionError> {
    let documents = DocumentWorkspace::new(cx, revise.task.layer, &revise.span.head)?;
    let prompt = document_prompt(cx, revise, &documents)?;
    let message = commit::message(cx, revise)?;
    attempts::run(cx, assignment, &documents.workspace, &prompt, || {
        let answered = commit::read_answers(revise, documents.workspace.reply())?;
        if revise.answer_only {
            return Ok(answered);
        }
        let tree = documents.checked_tree(cx)?;
        Ok(commit::commit(cx, revise, &tree, answered, &message)?)
    })
}

fn document_prompt(
    cx: &TicketContext<'_>,
    revise: &Revise,
    documents: &DocumentWorkspace<'_>,
) -> Result<Prompt> {
    let layer = revise.task.layer;
    let ledger = cx.ledger();
    let failing = ledger.layer(layer).and_then(|it| it.failing.clone());
    let built_on = if ledger.is_built_on(layer) { "yes" } else { "" };
    let mut values = documents.values(cx);
    values.extend(prompt::values(cx, revise)?);
    values.extend(vars([
        ("stage", layer.stage().to_string()),
        ("ticket", inputs::ticket(&cx.sources(&revise.span.head))),
        ("failures", failing.unwrap_or_default()),
        ("built_on", built_on.into()),
    ]));
    let name = if revise.answer_only {
        "answer"
    } else {
        "revise-document"
    };
    prompts::with_context(&cx.runner.project, name, &documents.steps, values)
}
