//! Has a second agent, with a fresh context, mark a step's result against its checklist.

use qrspi_agent::inputs::{self, vars};
use qrspi_agent::{Vars, critic};
use qrspi_git::TaskResult;
use qrspi_model::{AgentEnd, Build, Change, CodeAccess, ErrorKind, Result, Running, Span};

use super::agent_runs;
use super::context::TicketContext;
use super::errors::AttemptError;
use super::prompts::{self, Prompt};
use super::workspace::WorkspaceSpec;

/// `result` with its marks, unless an item failed. The critic sees the step's `inputs`, and no
/// more.
///
/// A critic that can't be run, or says nothing of use, leaves its items unmarked. That never holds
/// work back.
pub(crate) fn review(
    cx: &TicketContext<'_>,
    build: &Build,
    inputs: &Vars,
    mut result: TaskResult,
) -> Result<TaskResult, AttemptError> {
    let checklist = &build.step.checklist;
    if checklist.is_empty() {
        return Ok(result);
    }
    cx.unpublished().hold(&result.head)?;
    let reply = ask(cx, build, inputs, &result)?;
    result.marks = critic::marks(&reply, checklist);
    for mark in &mut result.marks {
        mark.note = cx.sanitize(&mark.note);
    }
    if result.marks.iter().any(|mark| mark.passed.is_none()) {
        cx.warn(format!(
            "the critic left part of the checklist of {} unmarked",
            build.task()
        ));
    }

    let failed = result
        .marks
        .iter()
        .filter(|mark| mark.passed == Some(false));
    let failed: Vec<_> = failed
        .map(|mark| format!("- {} {}", mark.item, mark.note))
        .collect();
    if failed.is_empty() {
        return Ok(result);
    }
    let problem = format!(
        "a critic failed {} of {} checklist items\n{}",
        failed.len(),
        checklist.len(),
        failed.join("\n")
    );
    Err(AttemptError::Flawed {
        problem,
        result: Box::new(result),
    })
}

/// The critic's reply about `result`; empty if it gave none.
fn ask(
    cx: &TicketContext<'_>,
    build: &Build,
    inputs: &Vars,
    result: &TaskResult,
) -> Result<String> {
    let step = &build.step;
    if !agent_runs::may_start(cx, &step.settings) {
        return Ok(String::new());
    }
    let code = if step.code == CodeAccess::None {
        CodeAccess::None
    } else {
        CodeAccess::Read
    };
    let workspace = cx.workspace(WorkspaceSpec::new(code, None, "marks.md"))?;
    let prompt = workspace.render(&prompt(cx, build, inputs, result)?)?;
    let files_before = match step.code {
        CodeAccess::Write => Some(workspace.worktree.capture_now()?),
        _ => None,
    };

    let task = build.task();
    cx.writer
        .record(Change::CriticStarted { task: task.clone() });
    cx.runner
        .reporter
        .running(cx.ticket(), Running::Critic { task: task.clone() });
    let mut reply = String::new();
    match agent_runs::run(cx, &workspace, &task, "critic", &prompt, &step.settings) {
        Ok(run) if run.end == AgentEnd::Finished => reply = workspace.reply().unwrap_or_default(),
        Err(error) if error.kind != ErrorKind::Cancelled => {
            cx.warn(format!("the critic could not be run: {error}"));
        }
        _ => {}
    }
    if let Some(files) = files_before {
        workspace.worktree.restore(&files)?;
    }
    Ok(reply)
}

fn prompt(
    cx: &TicketContext<'_>,
    build: &Build,
    inputs: &Vars,
    result: &TaskResult,
) -> Result<Prompt> {
    let step = &build.step;
    let head = &result.head;
    let artifact = match result.logs.first() {
        Some((_, log)) => Some(log.clone()),
        None => cx.sources(head).get(&step.artifact(build.layer)),
    };
    let change = Span {
        base: build.span.head.clone(),
        head: head.clone(),
    };
    let numbered = (1..)
        .zip(&step.checklist)
        .map(|(number, item): (u32, _)| format!("{number}. {item}"));
    let values = vars([
        ("step", step.name.clone()),
        ("inputs", inputs::tagged(inputs)),
        ("result", artifact.unwrap_or_default()),
        ("diff", inputs::diff(&cx.objects.code_diff(&change)?)),
        ("checklist", numbered.collect::<Vec<_>>().join("\n")),
    ]);
    let preface = prompts::preface(&cx.runner.project, &step.context, &[])?;
    Ok(Prompt {
        preface,
        ..Prompt::new("critic", values)
    })
}
