//! The part of `doctor` that really runs things: the project's commands and hooks on trunk, and one tiny agent run.

use qrspi_agent::inputs::vars;
use qrspi_model::{AgentEnd, CodeAccess, Error, Event, Oid, Result, Settings, TicketId};

use crate::Engine;
use crate::commands::CommandFailure;
use crate::config::CONFIG_PATH;
use crate::hooks::HookOutcome;
use crate::workspace::WorkspaceSpec;

impl Engine {
    /// Runs `work` on the tip of trunk, under a name that no ticket has, and then removes its worktrees.
    ///
    /// The name is the first like `PREFIX-1` that is free, so that whatever a killed run left under it is cleared away.
    pub(crate) fn without_ticket<T>(
        &self,
        prefix: &str,
        work: impl FnOnce(&TicketId, &Oid) -> Result<T>,
    ) -> Result<T> {
        let mut number = 1;
        let (name, _lock) = loop {
            let name: TicketId = format!("{prefix}-{number}").parse()?;
            match self.lock(&name)? {
                Some(lock) => break (name, lock),
                None => number += 1,
            }
        };
        self.repo.fetch()?;
        let tip = self.repo.trunk_tip(&self.repo.refs()?, self.trunk()?)?;
        let outcome = work(&name, &tip);
        (self.events)(Event::Stopped {
            ticket: name.clone(),
        });
        self.remove_worktrees(&name);
        outcome
    }

    /// Runs `setup` and `verify` on trunk, as they would run on a slice.
    pub(crate) fn try_checks(&self) -> Result<()> {
        self.without_ticket("DOCTOR", |name, tip| {
            match self.run_checks(name, self.trunk()?, tip, &[])? {
                None => Ok(()),
                Some(failure) => Err(self.trial_error(name, &failure.command)),
            }
        })
    }

    fn trial_error(&self, name: &TicketId, failure: &CommandFailure) -> Error {
        let mut last_lines: Vec<_> = failure.report.lines().skip(1).collect();
        last_lines.drain(..last_lines.len().saturating_sub(8));
        let transcripts = self.repo.state().transcripts(name);
        let error = |place: &str| {
            Error::failed(
                format!("{} {place}\n{}", failure.headline(), last_lines.join("\n")).trim_end(),
            )
        };
        match &failure.denial {
            Some(denial) => error("in the sandbox").hint(denial.to_string()),
            None => error("in a fresh checkout of trunk").hint(format!(
                "mend `setup` or `verify` in {CONFIG_PATH}, or else trunk; the whole output is in {}",
                transcripts.display()
            )),
        }
    }

    /// Runs the clone's hooks on an empty commit with a slice's message.
    pub(crate) fn try_hooks(&self) -> Result<()> {
        self.without_ticket("DOCTOR", |name, tip| {
            let workspace = self.workspace(
                name,
                self.trunk()?,
                WorkspaceSpec::new(CodeAccess::Write, Some(tip), "unused"),
            )?;
            let (setup_failure, prepared) = workspace.prepare(tip)?;
            let values = vars([
                ("ticket_id", "T-1".into()),
                ("title", "Try the hooks".into()),
                ("step", "implement".into()),
                ("code", "yes".into()),
                ("slice", "1".into()),
            ]);
            let message = self.templates.render("commits/step.md", &values)?;
            let problem = match (
                setup_failure,
                workspace.try_pre_commit()?,
                workspace.commit_msg(&message)?,
            ) {
                (_, None, HookOutcome::Passed(_)) => None,
                (Some(failure), ..) => {
                    Some(format!("they need `setup`, and {}", failure.headline()))
                }
                (_, Some(problem), _)
                | (_, _, HookOutcome::Blocked(problem) | HookOutcome::Refused(problem)) => {
                    Some(problem)
                }
            };
            workspace.worktree.restore(&prepared)?;
            workspace.worktree.advance(tip)?;
            problem.map_or(Ok(()), |problem| Err(Error::failed(problem)))
        })
    }

    /// Has the agent that `settings` name write one word. Says what that cost.
    pub(crate) fn try_agent(&self, settings: &Settings) -> Result<String> {
        self.check_agent(settings)?;
        self.without_ticket("DOCTOR", |name, _| {
            let workspace = self.workspace(
                name,
                self.trunk()?,
                WorkspaceSpec::new(CodeAccess::None, None, "ready.md"),
            )?;
            let prompt = format!(
                "Write the word ready to the output file, and stop.\n\nOutput file: {}\n",
                workspace.output.display()
            );
            self.running(name, "agent: one tiny run".into());
            let (run, transcript) = workspace.run(
                "doctor",
                None,
                &prompt,
                settings,
                self.policy.ticket_budget.usd,
            )?;
            let problem = match run.end {
                AgentEnd::Finished => workspace.written().err(),
                AgentEnd::Failed(why) | AgentEnd::Unavailable { why, .. } => Some(why),
            };
            match problem {
                None => Ok(qrspi_model::Spend {
                    runs: 1,
                    ..run.spend
                }
                .to_string()),
                Some(problem) => {
                    Err(Error::failed(problem).hint(format!("read {}", transcript.display())))
                }
            }
        })
    }
}
