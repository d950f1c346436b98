//! Has the hooks and the checks judge a slice, and finds out whose fault a failure is.

use qrspi_git::{TaskResult, now};
use qrspi_model::{BlockedCommand, Change, ErrorKind, Oid, RedTrunk, Result, Rule, Task, Work};

use super::checks::{self, Checks, FailedCheck};
use super::code::{self, CapturedChanges, CodeWorkspace};
use super::commands::CommandFailure;
use super::context::TicketContext;
use super::errors::{ActionError, AttemptError};
use super::hooks::{self, HookOutcome};

/// How long a watch leaves a blocked check or hook alone.
const BLOCKED_SECONDS: u64 = 5 * 60;

/// What the checks say of a slice.
pub(crate) enum Verdict {
    Passed,
    /// The slice is at fault, as this report shows.
    Failed(String),
    /// They can't say, because trunk fails them too or they can't run here. That has been recorded.
    Unjudged,
}

/// Sees that the hooks can do their job, before an agent is paid for. Gives the commit's `message`
/// as the hooks want it.
pub(crate) fn require_hooks(
    cx: &TicketContext<'_>,
    task: &Task,
    code: &CodeWorkspace<'_>,
    message: &str,
) -> Result<String, ActionError> {
    let workspace = &code.workspace;
    // Without `setup` the hooks may lack their programs, and mending that is the agent's task.
    if hooks::installed(cx.runner).is_empty() || code.prepared.setup_failure.is_some() {
        return Ok(message.into());
    }
    let outcome = hooks::rehearse(workspace, message)?;
    workspace.worktree.restore(&code.prepared.files)?;
    match outcome {
        HookOutcome::Passed(message) => Ok(message),
        HookOutcome::Blocked(problem) | HookOutcome::Refused(problem) => {
            workspace.worktree.advance(&code.start)?;
            note_blocked(cx, problem)?;
            Err(cx.postpone(task))
        }
    }
}

/// Captures the agent's changes, has `commit` make a result of them, and runs the `pre-commit` hook
/// on that.
pub(crate) fn capture_and_commit(
    cx: &TicketContext<'_>,
    code: &CodeWorkspace<'_>,
    commit: impl Fn(&CapturedChanges) -> Result<TaskResult, AttemptError>,
) -> Result<(CapturedChanges, TaskResult), AttemptError> {
    let worktree = &code.workspace.worktree;
    let has_hook = code.brief.is_some() && hooks::has_pre_commit(cx.runner);
    let mut may_run_again = true;
    loop {
        let changes = code.capture(cx)?;
        let result = commit(&changes)?;
        if !changes.changed || !has_hook {
            return Ok((changes, result));
        }
        cx.unpublished().hold(&result.head)?;
        cx.unpublished().hold(&changes.captured)?;
        let outcome = match hooks::pre_commit(&code.workspace, &code.start, &changes.tree) {
            Err(error) if error.kind == ErrorKind::Cancelled => {
                worktree.restore(&changes.captured)?;
                return Err(AttemptError::Unverified(Box::new(result)));
            }
            outcome => outcome?,
        };
        // A hook may be a formatter, and many of those fail once when they have changed a file.
        if may_run_again && worktree.capture_now()? != changes.captured {
            may_run_again = false;
            continue;
        }
        worktree.restore(&changes.captured)?;
        return match outcome {
            HookOutcome::Passed(()) => Ok((changes, result)),
            HookOutcome::Refused(report) => Err(AttemptError::Unusable(report)),
            HookOutcome::Blocked(problem) => {
                note_blocked(cx, problem)?;
                Err(AttemptError::Unverified(Box::new(result)))
            }
        };
    }
}

/// `result`, if it passes the slice's commands.
pub(crate) fn check(
    cx: &TicketContext<'_>,
    code: &CodeWorkspace<'_>,
    changes: &CapturedChanges,
    result: TaskResult,
) -> Result<TaskResult, AttemptError> {
    let Some(brief) = &code.brief else {
        return Ok(result);
    };
    // The commit is safe from here on, however long the checks take.
    cx.unpublished().protect(&result.head)?;
    let verdict = match judge(cx, &result.head, &brief.done_when) {
        Err(error) if error.kind == ErrorKind::Cancelled => Verdict::Unjudged,
        verdict => verdict?,
    };
    // A person may have written in the worktree meanwhile. That is in no danger, if the task ends
    // with the files as they are.
    let worktree = &code.workspace.worktree;
    let has_passed = matches!(verdict, Verdict::Passed);
    if has_passed && worktree.files_of(&result.head)? == changes.captured {
        worktree.put_off_rescue()?;
    } else {
        worktree.restore(&changes.captured)?;
    }
    match verdict {
        Verdict::Passed => Ok(result),
        Verdict::Unjudged => Err(AttemptError::Unverified(Box::new(result))),
        Verdict::Failed(mut report) => {
            // The note goes on the first line, which is the one that `status` shows.
            let end_of_line = report.find('\n').unwrap_or(report.len());
            report.insert_str(end_of_line, &code.ignored_note(changes));
            Err(AttemptError::failing(report, result))
        }
    }
}

/// How the slice's commands fail on `head`, before any agent has run in `code`.
pub(crate) fn present_failure(
    cx: &TicketContext<'_>,
    code: &CodeWorkspace<'_>,
    head: &Oid,
) -> Result<Option<String>> {
    let failed = run_checks(cx, head, code.done_when())?;
    code.workspace.worktree.restore(&code.prepared.files)?;
    Ok(failed.map(|check| check.failure.explained()))
}

/// Judges a saved result of `task`, made on `from`, that could not be judged when it was made.
pub(super) fn judge_saved(
    cx: &TicketContext<'_>,
    task: &Task,
    from: &Oid,
    head: &Oid,
) -> Result<Verdict> {
    let Some(brief) = code::brief(cx, task.layer, head)? else {
        return Ok(Verdict::Passed);
    };
    if hooks::has_pre_commit(cx.runner) {
        match pre_commit_on_saved(cx, task, from, head)? {
            HookOutcome::Passed(()) => {}
            HookOutcome::Refused(report) => return Ok(Verdict::Failed(report)),
            HookOutcome::Blocked(problem) => {
                note_blocked(cx, problem)?;
                return Ok(Verdict::Unjudged);
            }
        }
    }
    if !must_pass_commands(cx, task) {
        return Ok(Verdict::Passed);
    }
    judge(cx, head, &brief.done_when)
}

/// Only a pipeline's step can do without, such as one that writes the failing tests first.
fn must_pass_commands(cx: &TicketContext<'_>, task: &Task) -> bool {
    let Work::Step(name) = &task.work else {
        return true;
    };
    let mut steps = cx.snapshot.active_pipeline().all_steps();
    let step = steps.find(|step| step.name == *name);
    step.is_none_or(|step| step.checks.contains(&Rule::Commands))
}

/// Puts the worktree back as the agent left it, and runs the `pre-commit` hook there.
fn pre_commit_on_saved(
    cx: &TicketContext<'_>,
    task: &Task,
    from: &Oid,
    head: &Oid,
) -> Result<HookOutcome> {
    let code = CodeWorkspace::new(cx, task.layer, from, head, "unused", Vec::new())?;
    let worktree = &code.workspace.worktree;
    let changed = cx.objects.changed_paths(from, head)?;
    let files = cx
        .objects
        .with_changes(&code.prepared.files, from, head, &changed)?;
    let files = cx.objects.with_files(Some(&files), [(".qrspi", None)])?;
    worktree.write_files(&files)?;
    let outcome = hooks::pre_commit(&code.workspace, from, head);
    worktree.restore(&files)?;
    worktree.advance(head)?;
    outcome
}

/// Runs the checks on `head`. If one of the repository's own fails, it tries trunk too.
pub(crate) fn judge(cx: &TicketContext<'_>, head: &Oid, done_when: &[String]) -> Result<Verdict> {
    let Some(check) = run_checks(cx, head, done_when)? else {
        return Ok(Verdict::Passed);
    };
    let is_overruled = cx.ledger().red_trunk.is_some_and(|red| red.overruled);
    if check.may_be_trunks && !is_overruled && trunk_fails(cx, head)? {
        return Ok(Verdict::Unjudged);
    }
    Ok(Verdict::Failed(check.failure.explained()))
}

/// Runs `setup` and `verify` on the commit of trunk that `head` is built on. If they fail, it
/// records whether trunk or the sandbox is the cause.
pub(super) fn trunk_fails(cx: &TicketContext<'_>, head: &Oid) -> Result<bool> {
    let mut fails = false;
    let mut red_trunk = None;
    if let Some(commit) = cx.objects.merge_base(head, &cx.snapshot.trunk)?
        && let Some(FailedCheck { failure, .. }) = run_checks(cx, &commit, &[])?
    {
        fails = true;
        red_trunk = trunks_problem(cx, &commit, &failure)?.map(|problem| RedTrunk {
            commit,
            problem,
            overruled: false,
        });
    }
    cx.writer
        .record(Change::TrunkChecked { failure: red_trunk });
    Ok(fails)
}

/// The `failure` of a `commit` of trunk, in words. `None` if the sandbox is to blame, which is noted.
pub(crate) fn trunks_problem(
    cx: &TicketContext<'_>,
    commit: &Oid,
    failure: &CommandFailure,
) -> Result<Option<String>> {
    let headline = cx.runner.secrets.summarize(&failure.report);
    if let Some(denial) = &failure.denial {
        note_blocked(cx, format!("{headline}, and {denial}"))?;
        return Ok(None);
    }
    Ok(Some(format!("at {}, {headline}", commit.short())))
}

fn run_checks(
    cx: &TicketContext<'_>,
    head: &Oid,
    done_when: &[String],
) -> Result<Option<FailedCheck>> {
    let checks = Checks::of_code(head, done_when);
    checks::run(cx.runner, cx.ticket(), &cx.ledger().trunk, &checks)
}

fn note_blocked(cx: &TicketContext<'_>, problem: String) -> Result<()> {
    let blocked = BlockedCommand {
        problem,
        until: now().plus(BLOCKED_SECONDS),
    };
    cx.runner
        .repo
        .state()
        .set_blocked_command(cx.ticket(), &blocked)
}
