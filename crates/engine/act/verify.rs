//! Has the hooks and the checks judge a slice, and finds out whose fault a failure is.

use qrspi_git::{TaskResult, now};
use qrspi_model::{BlockedCommand, ErrorKind, Oid, RedTrunk, Result, Task};

use super::attempts::Fault;
use super::code::{CapturedChanges, CodeWorkspace};
use super::{Act, Acted};
use crate::commands::CheckFailure;
use crate::hooks::HookOutcome;

/// How long a watch leaves a blocked check or hook alone.
const BLOCKED_SECONDS: u64 = 5 * 60;

/// What the checks say of a slice.
pub(super) enum Verdict {
    Passed,
    /// It is at fault, as this report shows.
    Failed(String),
    /// They can't say, since trunk fails them too, or they can't run here. That has been noted.
    Unjudged,
}

impl Act<'_> {
    /// Sees that the hooks can do their job, before an agent is paid for. Gives the commit's `message` as they want it.
    pub(super) fn require_hooks(
        &self,
        task: &Task,
        code: &CodeWorkspace<'_>,
        message: &str,
    ) -> Acted<String> {
        let workspace = &code.workspace;
        let has_hooks = ["pre-commit", "commit-msg"]
            .iter()
            .any(|name| self.engine.hook(name).is_some());
        // Without `setup` they may lack their programs, and mending that is then the agent's task.
        if !has_hooks || code.setup_failure.is_some() {
            return Ok(message.into());
        }
        let outcome = match workspace.try_pre_commit()? {
            Some(problem) => HookOutcome::Blocked(problem),
            None => workspace.commit_msg(message)?,
        };
        workspace.worktree.restore(&code.prepared)?;
        match outcome {
            HookOutcome::Passed(message) => Ok(message),
            HookOutcome::Blocked(problem) | HookOutcome::Refused(problem) => {
                workspace.worktree.advance(&code.start)?;
                self.note_blocked(problem)?;
                Err(self.postpone(task))
            }
        }
    }

    /// Takes the agent's changes, has `commit` make a result of them, and puts that before the `pre-commit` hook.
    pub(super) fn take_and_commit(
        &self,
        code: &CodeWorkspace<'_>,
        commit: impl Fn(&CapturedChanges) -> Result<TaskResult, Fault>,
    ) -> Result<(CapturedChanges, TaskResult), Fault> {
        let worktree = &code.workspace.worktree;
        let mut may_run_again = true;
        loop {
            let changes = self.take_code(code)?;
            let product = commit(&changes)?;
            if !changes.changed || code.brief.is_none() || self.engine.hook("pre-commit").is_none()
            {
                return Ok((changes, product));
            }
            let outcome = match code.workspace.pre_commit(&code.start, &changes.tree) {
                Err(error) if error.kind == ErrorKind::Cancelled => {
                    return Err(self.unverified(code, &changes, product));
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
                HookOutcome::Passed(()) => Ok((changes, product)),
                HookOutcome::Refused(report) => Err(Fault::Unusable(report)),
                HookOutcome::Blocked(problem) => {
                    self.note_blocked(problem)?;
                    Err(Fault::Unverified(Box::new(product)))
                }
            };
        }
    }

    /// `product`, if it passes the slice's commands.
    pub(super) fn checked(
        &self,
        code: &CodeWorkspace<'_>,
        changes: &CapturedChanges,
        product: TaskResult,
    ) -> Result<TaskResult, Fault> {
        let Some(brief) = &code.brief else {
            return Ok(product);
        };
        // The commit is safe from here on, however long the checks take.
        self.keeping().hold(&product.head)?;
        let mut report = match self.judge(&product.head, &brief.done_when) {
            Ok(Verdict::Failed(report)) => report,
            Ok(Verdict::Passed) => {
                return Ok(code
                    .workspace
                    .worktree
                    .restore(&changes.captured)
                    .map(|()| product)?);
            }
            Ok(Verdict::Unjudged) => return Err(self.unverified(code, changes, product)),
            Err(error) if error.kind == ErrorKind::Cancelled => {
                return Err(self.unverified(code, changes, product));
            }
            Err(error) => return Err(error.into()),
        };
        code.workspace.worktree.restore(&changes.captured)?;
        // The first line is what `status` shows.
        report.insert_str(
            report.find('\n').unwrap_or(report.len()),
            &code.ignored_note(changes),
        );
        Err(Fault::Flawed(
            report.clone(),
            Box::new(TaskResult {
                failing: Some(report),
                ..product
            }),
        ))
    }

    /// Saves whatever was written in the worktree while `product` was being judged, which did not come to an end.
    fn unverified(
        &self,
        code: &CodeWorkspace<'_>,
        changes: &CapturedChanges,
        product: TaskResult,
    ) -> Fault {
        match code.workspace.worktree.restore(&changes.captured) {
            Ok(()) => Fault::Unverified(Box::new(product)),
            Err(error) => Fault::Error(error),
        }
    }

    /// Judges a result of `task`, made on `from`, that was kept because it could not be judged then.
    pub(super) fn judge_again(&self, task: &Task, from: &Oid, head: &Oid) -> Result<Verdict> {
        let Some(brief) = self.brief(task.layer, head)? else {
            return Ok(Verdict::Passed);
        };
        if self.engine.hook("pre-commit").is_some() {
            let code = self.code_workspace(task.layer, [from, head], "unused", Vec::new())?;
            let worktree = &code.workspace.worktree;
            let changed = self.objects.changed_paths(from, head)?;
            let files = self
                .objects
                .with_changes(&code.prepared, from, head, &changed)?;
            let files = self.objects.with_files(Some(&files), [(".qrspi", None)])?;
            worktree.write_files(&files)?;
            let outcome = code.workspace.pre_commit(from, head);
            worktree.restore(&files)?;
            worktree.advance(head)?;
            match outcome? {
                HookOutcome::Passed(()) => {}
                HookOutcome::Refused(report) => return Ok(Verdict::Failed(report)),
                HookOutcome::Blocked(problem) => {
                    return self.note_blocked(problem).map(|()| Verdict::Unjudged);
                }
            }
        }
        self.judge(head, &brief.done_when)
    }

    /// Runs the checks on `head`. If one of the repository's own fails, tries trunk too.
    fn judge(&self, head: &Oid, done_when: &[String]) -> Result<Verdict> {
        let Some(failure) = self.run_checks(head, done_when)? else {
            return Ok(Verdict::Passed);
        };
        let is_overruled = self
            .session
            .ledger()
            .red_trunk
            .is_some_and(|red| red.overruled);
        if !failure.is_done_when && !is_overruled && self.trunk_fails(head)? {
            return Ok(Verdict::Unjudged);
        }
        Ok(Verdict::Failed(failure.command.explained()))
    }

    pub(super) fn run_checks(
        &self,
        head: &Oid,
        done_when: &[String],
    ) -> Result<Option<CheckFailure>> {
        self.engine
            .run_checks(self.ticket, &self.session.ledger().trunk, head, done_when)
    }

    /// Runs `setup` and `verify` on the commit of trunk that `head` is built on. If they fail, notes whether trunk or
    /// the sandbox is the cause.
    pub(super) fn trunk_fails(&self, head: &Oid) -> Result<bool> {
        let fork = self.objects.merge_base(head, &self.snapshot.trunk)?;
        let failure = fork
            .as_ref()
            .map(|fork| self.run_checks(fork, &[]))
            .transpose()?
            .flatten();
        let mut red_trunk = None;
        if let Some((commit, CheckFailure { command, .. })) = fork.zip(failure.as_ref()) {
            let headline = self.summary(&command.report);
            match &command.denial {
                Some(denial) => self.note_blocked(format!("{headline}, and {denial}"))?,
                None => {
                    red_trunk = Some(RedTrunk {
                        problem: format!("at {}, {headline}", commit.short()),
                        commit,
                        overruled: false,
                    })
                }
            }
        }
        self.session.note(|ledger| ledger.red_trunk = red_trunk);
        Ok(failure.is_some())
    }

    fn note_blocked(&self, problem: String) -> Result<()> {
        let blocked = BlockedCommand {
            problem,
            until: now().plus(BLOCKED_SECONDS),
        };
        self.engine
            .repo
            .state()
            .set_blocked_command(self.ticket, &blocked)
    }
}
