//! Runs an agent until its work passes, or its attempts are spent.

use std::path::PathBuf;

use qrspi_agent::inputs::vars;
use qrspi_git::{SavedResult, TaskResult, now};
use qrspi_io::text;
use qrspi_model::{
    AgentEnd, CodeAccess, Error, ErrorKind, Oid, Outage, Result, Settings, Spend, Task, Work,
};
use qrspi_persist::{LEASE_NOTE, LeaseMode};

use super::verify::Verdict;
use super::{Act, Acted, Halt};
use crate::prompts::Prompt;
use crate::workspace::Workspace;

/// How long an agent that can't work is left alone, when it does not say.
const OUTAGE_SECONDS: u64 = 5 * 60;

/// One task for an agent.
pub(super) struct Assignment<'a> {
    pub task: &'a Task,
    pub attempts_left: u32,
    pub settings: Settings,
    /// The commit that the result is made on.
    pub from: &'a Oid,
    /// What the result is made from; see [`SavedResult::inputs`].
    pub inputs: Vec<String>,
}

/// Why an attempt will not do.
pub(super) enum Fault {
    /// Its work can't be shown.
    Unusable(String),
    /// Its work is whole, but has this problem. If no attempt does better, it is published, showing the problem.
    Flawed(String, Box<TaskResult>),
    /// Its work is whole, but could not be judged: trunk fails `verify` too, a check or hook is blocked, or qrspi was told to stop.
    Unverified(Box<TaskResult>),
    /// Not the agent's doing.
    Error(Error),
}

impl From<String> for Fault {
    fn from(problem: String) -> Self {
        Self::Unusable(problem)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Act<'_> {
    /// The result that an earlier run could not publish, if it still fits; and else what `make` makes, now kept.
    pub(super) fn produce(
        &self,
        assignment: &Assignment<'_>,
        make: impl FnOnce() -> Acted<TaskResult>,
    ) -> Acted<TaskResult> {
        let Assignment {
            task, from, inputs, ..
        } = assignment;
        if task.layer.slice().is_some()
            && self.session.ledger().standing_red_trunk().is_some()
            && self.trunk_fails(from)?
        {
            return Err(self.postpone(task));
        }
        if let Some(product) = self.keeping().reuse(task, inputs, from)? {
            match if product.unverified {
                self.judge_again(task, from, &product.head)?
            } else {
                Verdict::Passed
            } {
                Verdict::Passed => {
                    self.did(format!("found the finished result of {task}"));
                    return Ok(product);
                }
                Verdict::Failed(_) => self.keeping().set_aside()?,
                Verdict::Unjudged => return Err(self.postpone(task)),
            }
        }
        if assignment.attempts_left == 0 {
            return Err(Halt::Postponed);
        }
        let product = make()?;
        self.keeping().keep(&SavedResult {
            task: (*task).clone(),
            inputs: inputs.clone(),
            from: (*from).clone(),
            product: product.clone(),
        })?;
        if product.unverified {
            self.engine.cancel.check()?;
            Err(self.postpone(task))
        } else {
            Ok(product)
        }
    }

    /// Publishes what has been noted, and with it that `task` needs an agent, which the resolver can't always foresee.
    pub(super) fn postpone(&self, task: &Task) -> Halt {
        let ledger = self.session.ledger();
        let published = self.snapshot.record.as_ref().map(|record| &record.ledger);
        if published == Some(&ledger) && ledger.attempts(task).is_some() {
            return Halt::Postponed;
        }
        let message = if ledger.standing_red_trunk().is_some() {
            "wait, since trunk fails verify"
        } else {
            LEASE_NOTE
        };
        let written = self
            .session
            .write(LeaseMode::Release, message, &[], |ledger| {
                _ = ledger.attempts_mut(task)
            });
        written.map_or_else(Halt::Failed, |()| Halt::Postponed)
    }

    /// Has the agent work at `workspace` on `prompt`, until `judge` is content.
    pub(super) fn attempt(
        &self,
        assignment: &Assignment<'_>,
        workspace: &Workspace<'_>,
        prompt: &Prompt,
        judge: impl Fn() -> Result<TaskResult, Fault>,
    ) -> Acted<TaskResult> {
        let outcome = self.attempt_until_content(assignment, workspace, prompt, judge);
        match outcome {
            Err(Halt::Postponed) => self.save_edits(assignment, workspace)?,
            Err(Halt::Failed(_)) => {}
            _ => self
                .engine
                .repo
                .state()
                .set_saved_edits(self.ticket, None)?,
        }
        outcome
    }

    fn attempt_until_content(
        &self,
        assignment: &Assignment<'_>,
        workspace: &Workspace<'_>,
        prompt: &Prompt,
        judge: impl Fn() -> Result<TaskResult, Fault>,
    ) -> Acted<TaskResult> {
        let task = assignment.task;
        let output = workspace.output.display().to_string();
        let artifacts = workspace
            .artifacts
            .as_ref()
            .map(|folder| folder.display().to_string());
        let prompt = self.engine.render(
            self.ticket,
            prompt,
            output.clone(),
            artifacts.unwrap_or_default(),
        )?;

        let made = self
            .session
            .ledger()
            .attempts(task)
            .map_or(0, |attempts| attempts.count);
        let most = made.saturating_add(assignment.attempts_left);
        let mut retry = String::new();
        let mut flawed = None;
        let mut last = None;
        if self.restore_edits(assignment, workspace)? {
            self.did(format!("carry on from the saved edits of {task}"));
            let values = vars([("output", output.clone())]);
            retry = format!(
                "\n{}\n",
                self.engine
                    .templates
                    .render("prompts/carry-on.md", &values)?
            );
        }
        for number in made.saturating_add(1)..=most {
            let (end, transcript) =
                self.run_agent(assignment, number, workspace, &format!("{prompt}{retry}"))?;
            let problem = match end.map_err(Fault::Unusable).and_then(|()| judge()) {
                Ok(product) => return self.leave(workspace, product),
                Err(Fault::Error(error)) => {
                    if error.kind == ErrorKind::Cancelled {
                        self.refund(task);
                    }
                    return Err(error.into());
                }
                Err(Fault::Unverified(product)) => {
                    self.refund(task);
                    return self.leave(
                        workspace,
                        TaskResult {
                            unverified: true,
                            ..*product
                        },
                    );
                }
                Err(Fault::Unusable(problem)) => problem,
                Err(Fault::Flawed(problem, product)) => {
                    let files = (workspace.code == CodeAccess::Write)
                        .then(|| workspace.worktree.capture_now());
                    flawed = Some((*product, files.transpose()?));
                    problem
                }
            };
            let summary = self.summary(&problem);
            self.warn(format!("attempt {number} of {most} failed: {summary}"));
            self.session
                .note(|ledger| ledger.attempts_mut(task).problem = Some(summary.clone()));
            retry = self.engine.retry_note(problem, &output, number, most)?;
            last = Some((summary, transcript));
        }
        if let Some((product, flawed_files)) = flawed {
            if let Some(flawed_files) = flawed_files {
                // A later attempt may have left its files.
                workspace.worktree.restore(&flawed_files)?;
            }
            return self.leave(workspace, product);
        }
        let (summary, transcript) = last.ok_or(Halt::Postponed)?;
        self.session
            .release(&format!("give up on {task}: {summary}"))?;
        let hint = format!(
            "mend the cause, and run `qrspi resume {}`; the transcript is {}",
            self.ticket,
            transcript.display()
        );
        Err(Halt::GaveUp(
            Error::failed(format!("{}: {task} has no attempts left", self.ticket))
                .because(summary)
                .hint(hint),
        ))
    }

    /// The first line of a problem, as it may be published.
    pub(super) fn summary(&self, problem: &str) -> String {
        text::one_line(
            &self.public(problem.lines().next().unwrap_or_default()),
            300,
        )
    }

    /// Whether another agent may start. The resolver said so, but attempts and other tickets have run since.
    pub(super) fn may_start_agent(&self, settings: &Settings) -> bool {
        let settings = self.engine.agent(settings).1;
        let is_unavailable = self
            .engine
            .repo
            .state()
            .outages()
            .iter()
            .any(|outage| outage.holds(&settings, now()));
        !is_unavailable
            && self
                .snapshot
                .policy
                .spent_budget(&self.session.ledger(), self.engine.run_spend())
                .is_none()
    }

    /// Counts an attempt, and only then runs the agent. Gives how it ended, and its transcript.
    fn run_agent(
        &self,
        assignment: &Assignment<'_>,
        number: u32,
        workspace: &Workspace<'_>,
        prompt: &str,
    ) -> Acted<(Result<(), String>, PathBuf)> {
        let task = assignment.task;
        let step = match &task.work {
            Work::Step(step) => step,
            Work::Conflict => "conflict",
            _ => "revise",
        };
        self.engine.cancel.check()?;
        self.engine.check_agent(&assignment.settings)?;
        if !self.may_start_agent(&assignment.settings) {
            return Err(self.postpone(task));
        }
        let attempt = if number > 1 {
            format!(", attempt {number}")
        } else {
            String::new()
        };
        self.session.write(
            LeaseMode::Keep,
            &format!("start {task}{attempt}"),
            &[],
            |ledger| {
                ledger.attempts_mut(task).count += 1;
                ledger.charge(
                    task,
                    Spend {
                        runs: 1,
                        ..Spend::default()
                    },
                );
            },
        )?;
        self.running(format!("agent: {task}{attempt}"));
        let halt = match self.run_at(workspace, task, step, prompt, &assignment.settings) {
            Ok((AgentEnd::Finished, transcript)) => return Ok((Ok(()), transcript)),
            Ok((AgentEnd::Failed(problem), transcript)) => return Ok((Err(problem), transcript)),
            Ok((AgentEnd::Unavailable { .. }, _)) => Halt::Postponed,
            Err(error) => Halt::Failed(error),
        };
        self.refund(task);
        Err(halt)
    }

    /// Runs an agent once, charging `task` for it, and noting if it can't work.
    pub(super) fn run_at(
        &self,
        workspace: &Workspace<'_>,
        task: &Task,
        step: &str,
        prompt: &str,
        settings: &Settings,
    ) -> Result<(AgentEnd, PathBuf)> {
        let budget_usd = self
            .snapshot
            .policy
            .usd_left(&self.session.ledger(), self.engine.run_spend());
        let (run, transcript) =
            workspace.run(step, task.layer.slice(), prompt, settings, budget_usd)?;
        self.session.note(|ledger| ledger.charge(task, run.spend));
        if let AgentEnd::Unavailable { why, until } = &run.end {
            if run.spend.tokens == 0 {
                // Or asking again every few minutes would use the budget up before the agent came back.
                self.session.note(|ledger| ledger.take_back_run(task));
                self.engine.take_back_run();
            }
            let until = until
                .filter(|until| *until > now())
                .unwrap_or_else(|| now().plus(OUTAGE_SECONDS));
            let Settings { agent, model, .. } = self.engine.agent(settings).1;
            self.engine.repo.state().add_outage(Outage {
                agent,
                model,
                why: why.clone(),
                until,
            })?;
        }
        Ok((run.end, transcript))
    }

    /// Takes back an attempt that never had its chance.
    pub(super) fn refund(&self, task: &Task) {
        self.session.note(|ledger| {
            let attempts = ledger.attempts_mut(task);
            attempts.count = attempts.count.saturating_sub(1);
        });
    }

    /// Marks the worktree's files, which have been captured, as accounted for, so that they are not taken for
    /// interrupted work.
    pub(super) fn leave(
        &self,
        workspace: &Workspace<'_>,
        product: TaskResult,
    ) -> Acted<TaskResult> {
        if workspace.code == CodeAccess::Write {
            // The commit is safe from here on, even if this process dies before it is kept.
            self.keeping().hold(&product.head)?;
            workspace.worktree.advance(&product.head)?;
        }
        Ok(product)
    }

    /// How the revisions and conflicts of `task`'s layer are run.
    pub(super) fn stage_settings(&self, task: &Task) -> Settings {
        self.session.ledger().pipeline.settings_for(task)
    }
}
