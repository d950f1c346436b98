//! Revises a slice.

use qrspi_git::TaskResult;
use qrspi_model::{Forge, Result, Revise};

use super::{commit, prompt};
use crate::task::assignment::Assignment;
use crate::task::code::CodeWorkspace;
use crate::task::prompts::{self, Prompt};
use crate::task::{ActionError, TicketContext, attempts, built_slice, verify};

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
        let mut answered = commit::read_answers(revise, built_slice::reply(cx, &code.workspace))?;
        built_slice::take_endings(cx, layer, &revise.span, &code.workspace, &mut answered)?;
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
    let failures = format!(
        "{}\n\n{}",
        failure.unwrap_or_default(),
        prompt::check_logs(cx, forge, revise)
    );
    let mut values = built_slice::values(cx, revise.task.layer, &revise.span, code)?;
    values.extend(prompt::values(cx, revise)?);
    values.insert("failures".into(), failures.trim().into());
    let steps = &cx.snapshot.active_pipeline().slice;
    prompts::with_context(&cx.runner.project, "revise-code", steps, values)
}
