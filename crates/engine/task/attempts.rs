//! Runs an agent until its work is accepted, or its attempts are spent.

use std::path::{Path, PathBuf};

use qrspi_git::{SavedResult, TaskResult};
use qrspi_model::{
    AgentEnd, Change, CodeAccess, Error, ErrorKind, Oid, Result, Running, Task, Work,
};
use qrspi_persist::LeaseMode;

use super::assignment::Assignment;
use super::context::TicketContext;
use super::errors::{ActionError, AttemptError};
use super::prompts::{self, Prompt};
use super::verify::{self, Verdict};
use super::workspace::{FinishedRun, Workspace};
use super::{agent_runs, discussion, questions, saved_edits};

/// The result of `assignment`, ready to be published.
///
/// That is the result that an earlier run saved, if it still fits. Otherwise `make` makes one,
/// which is saved until it is published.
pub(crate) fn reuse_or_make(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
    make: impl FnOnce() -> Result<TaskResult, ActionError>,
) -> Result<TaskResult, ActionError> {
    let task = &assignment.task;
    let trunk_was_red = task.layer.slice().is_some() && cx.ledger().blocking_red_trunk().is_some();
    if trunk_was_red && verify::trunk_fails(cx, assignment.from)? {
        return Err(cx.postpone(task));
    }
    if let Some(result) = reuse(cx, assignment)? {
        return Ok(result);
    }
    if assignment.attempts_left == 0 {
        return Err(ActionError::Postponed);
    }
    let result = make()?;
    cx.writer.publisher().push()?;
    cx.unpublished().save(&SavedResult {
        task: task.clone(),
        inputs: assignment.inputs.clone(),
        from: assignment.from.clone(),
        product: result.clone(),
    })?;
    if result.unverified {
        cx.runner.cancel.check()?;
        return Err(cx.postpone(task));
    }
    Ok(result)
}

fn reuse(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
) -> Result<Option<TaskResult>, ActionError> {
    let task = &assignment.task;
    match &cx.snapshot.clone.saved_result {
        Some(saved_for) if saved_for == task => cx.writer.publisher().push()?,
        // It may be the last task's, which a staged write is about to publish.
        _ if cx.writer.publisher().is_waiting() => {
            cx.once_pushed(|work| work.set_aside());
            return Ok(None);
        }
        _ => {}
    }
    let Some(result) = cx
        .unpublished()
        .reuse(task, &assignment.inputs, assignment.from)?
    else {
        return Ok(None);
    };
    if result.unverified {
        match verify::judge_saved(cx, task, assignment.from, &result.head)? {
            Verdict::Passed => {}
            Verdict::Failed(_) => {
                cx.unpublished().set_aside()?;
                return Ok(None);
            }
            Verdict::Unjudged => return Err(cx.postpone(task)),
        }
    }
    cx.runner
        .reporter
        .did(cx.ticket(), format!("found the finished result of {task}"));
    Ok(Some(result))
}

/// Has the agent work on `prompt` in `workspace`, until `judge` accepts what it has left there.
pub(crate) fn run(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
    workspace: &Workspace<'_>,
    prompt: &Prompt,
    judge: impl Fn() -> Result<TaskResult, AttemptError>,
) -> Result<TaskResult, ActionError> {
    let outcome = run_until_accepted(cx, assignment, workspace, prompt, judge);
    match outcome {
        Err(ActionError::Postponed | ActionError::Asks(..)) => {
            saved_edits::save(cx, assignment, workspace)?;
        }
        Err(ActionError::Failed(_)) => {}
        _ => saved_edits::forget(cx, &assignment.task)?,
    }
    outcome
}

/// Work with a flaw, which is published if no later attempt does better.
struct Fallback {
    result: TaskResult,
    /// The worktree's files as that attempt left them, if it changed code.
    files: Option<Oid>,
}

impl Fallback {
    /// Keeps `result`, with the files as they are now.
    fn hold(cx: &TicketContext<'_>, workspace: &Workspace<'_>, result: TaskResult) -> Result<Self> {
        let files = workspace.capture_code()?;
        for object in files.iter().chain([&result.head]) {
            cx.unpublished().hold(object)?;
        }
        Ok(Self { result, files })
    }
}

/// An attempt that failed.
struct Failure {
    summary: String,
    transcript: PathBuf,
    /// What it left in the workspace, if that could be read.
    left: Option<Edits>,
}

/// What an attempt has written.
#[derive(PartialEq)]
struct Edits {
    code: Option<Oid>,
    files: Vec<(PathBuf, String)>,
}

impl Failure {
    /// Whether it changed nothing and failed as the `earlier` one did, so that the next attempt
    /// would be given just what it was.
    fn repeats(&self, earlier: &Self) -> bool {
        self.summary == earlier.summary && self.left.is_some() && self.left == earlier.left
    }
}

fn run_until_accepted(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
    workspace: &Workspace<'_>,
    prompt: &Prompt,
    judge: impl Fn() -> Result<TaskResult, AttemptError>,
) -> Result<TaskResult, ActionError> {
    let task = &assignment.task;
    let project = &cx.runner.project;
    let prompt = workspace.render(prompt)?
        + &discussion::note(cx, prompt, workspace)?
        + &questions::note(cx, task, workspace)?;
    let made = cx
        .ledger()
        .attempts(task)
        .map_or(0, |attempts| attempts.count);
    let most = made.saturating_add(assignment.attempts_left);

    let mut postscript = String::new();
    if saved_edits::restore(cx, assignment, workspace)? {
        cx.runner.reporter.did(
            cx.ticket(),
            format!("carry on from the saved edits of {task}"),
        );
        postscript = prompts::carry_on_note(project, &workspace.output)?;
    }
    let mut fallback: Option<Fallback> = None;
    let mut last_failure: Option<Failure> = None;
    for number in made.saturating_add(1)..=most {
        let run = start(
            cx,
            assignment,
            number,
            workspace,
            &format!("{prompt}{postscript}"),
        )?;
        let judged = questions::check(workspace).and_then(|()| match run.end {
            AgentEnd::Failed(problem) => Err(AttemptError::Unusable(problem)),
            _ => judge(),
        });
        let problem = match judged {
            Ok(result) => return Ok(accept(cx, workspace, result)?),
            Err(AttemptError::Unusable(problem)) => problem,
            Err(AttemptError::Asks(words)) => match questions::admit(cx, task, &words) {
                Ok(words) => return Err(ActionError::Asks(task.clone(), words)),
                Err(problem) => problem,
            },
            Err(AttemptError::Flawed { problem, result }) => {
                let has_passing = fallback
                    .as_ref()
                    .is_some_and(|it| it.result.failing.is_none());
                if result.failing.is_none() || !has_passing {
                    fallback = Some(Fallback::hold(cx, workspace, *result)?);
                }
                problem
            }
            Err(AttemptError::Unverified(mut result)) => {
                refund(cx, task);
                result.unverified = true;
                return Ok(accept(cx, workspace, *result)?);
            }
            Err(AttemptError::Failed(error)) => {
                if error.kind == ErrorKind::Cancelled {
                    refund(cx, task);
                }
                return Err(error.into());
            }
        };
        let summary = cx.runner.secrets.summarize(&problem);
        cx.warn(format!("attempt {number} of {most} failed: {summary}"));
        cx.writer.record(Change::AttemptFailed {
            task: task.clone(),
            problem: summary.clone(),
        });
        postscript = prompts::retry_note(project, problem, &workspace.output, number, most)?;
        let code = (number < most)
            .then(|| workspace.capture_code().ok())
            .flatten();
        let failure = Failure {
            summary,
            transcript: run.transcript,
            left: code.map(|code| Edits {
                code,
                files: saved_edits::edited_files(workspace),
            }),
        };
        let is_repeat = last_failure.is_some_and(|earlier| failure.repeats(&earlier));
        last_failure = Some(failure);
        if is_repeat {
            cx.warn("no more attempts are made, since the next would only repeat this one".into());
            cx.writer
                .record(Change::AttemptsHalted { task: task.clone() });
            break;
        }
    }

    if let Some(Fallback { result, files }) = fallback {
        // A later attempt may have left files of its own.
        if let Some(files) = files {
            workspace.worktree.restore(&files)?;
        }
        return Ok(accept(cx, workspace, result)?);
    }
    let failure = last_failure.ok_or(ActionError::Postponed)?;
    Err(give_up(cx, task, failure.summary, &failure.transcript))
}

/// Publishes that an attempt has begun, and only then runs the agent. So a crash can't make a run
/// that is not counted.
fn start(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
    number: u32,
    workspace: &Workspace<'_>,
    prompt: &str,
) -> Result<FinishedRun, ActionError> {
    let Assignment { task, settings, .. } = assignment;
    cx.runner.cancel.check()?;
    cx.runner.check_agent(settings)?;
    if !agent_runs::may_start(cx, settings) {
        return Err(cx.postpone(task));
    }
    cx.writer.publish(
        LeaseMode::Keep,
        Change::AttemptStarted {
            task: task.clone(),
            number,
        },
        &[],
    )?;
    cx.runner.reporter.running(
        cx.ticket(),
        Running::Agent {
            task: task.clone(),
            attempt: number,
        },
    );

    let step = match &task.work {
        Work::Step(step) => step,
        Work::Amend => "amend",
        Work::Conflict => "conflict",
        _ => "revise",
    };
    let error = match agent_runs::run(cx, workspace, task, step, prompt, settings) {
        Ok(FinishedRun {
            end: AgentEnd::Unavailable { .. },
            ..
        }) => ActionError::Postponed,
        Ok(run) => return Ok(run),
        Err(error) => ActionError::Failed(error),
    };
    refund(cx, task);
    Err(error)
}

fn refund(cx: &TicketContext<'_>, task: &Task) {
    cx.writer
        .record(Change::AttemptRefunded { task: task.clone() });
}

fn give_up(cx: &TicketContext<'_>, task: &Task, problem: String, transcript: &Path) -> ActionError {
    let ticket = cx.ticket();
    let error = Error::failed(format!("{ticket}: {task} has no attempts left"))
        .because(&problem)
        .hint(format!(
            "mend the cause, and run `qrspi resume {ticket}`; the transcript is {}",
            transcript.display()
        ));
    let change = Change::GaveUp {
        task: task.clone(),
        problem,
    };
    match cx.writer.publish(LeaseMode::Release, change, &[]) {
        Ok(()) => ActionError::GaveUp(error),
        Err(unpublished) => ActionError::Failed(unpublished),
    }
}

/// Notes that the worktree's files are in `result`, so that they are not taken for interrupted
/// work.
pub(crate) fn accept(
    cx: &TicketContext<'_>,
    workspace: &Workspace<'_>,
    result: TaskResult,
) -> Result<TaskResult> {
    if workspace.code == CodeAccess::Write {
        // The commit is safe from here on, even if this process dies before the result is saved.
        cx.unpublished().protect(&result.head)?;
        workspace.worktree.advance(&result.head)?;
    }
    Ok(result)
}
