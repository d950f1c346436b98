//! Revises a slice.

use qrspi_agent::inputs::{self, vars};
use qrspi_git::TaskResult;
use qrspi_model::{Forge, Result, Revise};

use super::{commit, prompt};
use crate::task::assignment::Assignment;
use crate::task::code::CodeWorkspace;
use crate::task::prompts::Prompt;
use crate::task::{ActionError, TicketContext, attempts, message, verify};

pub(super) fn revise(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    revise: &Revise,
    assignment: &Assignment<'_>,
) -> Result<TaskResult, ActionError> {
    let layer = revise.task.layer;
    let head = &revise.span.head;
    let code = CodeWorkspace::new(cx, layer, head, head, "reply.md", Vec::new())?;

    let mut failure = None;
    if cx
        .ledger()
        .layer(layer)
        .is_some_and(|layer| layer.failing.is_some())
    {
        // A person's commit may have mended it already.
        failure = verify::present_failure(cx, &code, head)?;
        if failure.is_none() && revise.feedback.is_empty() && revise.failed_checks.is_empty() {
            return Ok(attempts::accept(
                cx,
                &code.workspace,
                TaskResult::of(head.clone()),
            )?);
        }
    }
    let message = verify::require_hooks(cx, &revise.task, &code, &commit::message(cx, revise)?)?;
    let prompt = code_prompt(cx, forge, revise, &code, failure.as_deref())?;
    attempts::run(cx, assignment, &code.workspace, &prompt, || {
        let mut answered = commit::read_answers(cx, revise, &code.workspace)?;
        answered.message = message::checked(cx, &code.workspace)?;
        let (changes, result) = verify::capture_and_commit(cx, &code, |changes| {
            Ok(commit::commit(
                cx,
                revise,
                &changes.tree,
                answered.clone(),
                &message,
            )?)
        })?;
        if changes.changed || failure.is_some() {
            verify::check(cx, &code, &changes, result)
        } else {
            Ok(result)
        }
    })
}

/// `failure` is how the slice's own commands fail.
fn code_prompt(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    revise: &Revise,
    code: &CodeWorkspace<'_>,
    failure: Option<&str>,
) -> Result<Prompt> {
    let pipeline = cx.snapshot.active_pipeline();
    let sources = cx.sources(&revise.span.head);
    let first_step = pipeline.slice.first();
    let built_from = first_step
        .and_then(|step| inputs::for_step(pipeline, step, revise.task.layer, &sources).ok());
    let failures = format!(
        "{}\n\n{}",
        failure.unwrap_or_default(),
        prompt::check_logs(cx, forge, revise)
    );

    let message = cx
        .ledger()
        .layer(revise.task.layer)
        .and_then(|it| it.message.clone());
    let mut values = code
        .brief
        .as_ref()
        .map(|brief| brief.vars.clone())
        .unwrap_or_default();
    values.extend(vars([
        ("brief", inputs::tagged(&built_from.unwrap_or_default())),
        ("diff", inputs::diff(&cx.objects.code_diff(&revise.span)?)),
        ("feedback", inputs::feedback(&revise.feedback)),
        ("failures", failures.trim().into()),
        ("commit_message", message.unwrap_or_default()),
    ]));
    prompt::with_context(cx, "revise-code", &pipeline.slice, values)
}
