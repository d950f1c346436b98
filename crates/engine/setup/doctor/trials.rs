//! The checks that really run things: the project's commands and hooks on trunk, and an agent.

use qrspi_agent::inputs::vars;
use qrspi_model::{AgentEnd, CodeAccess, Error, Result, Running, Settings, Spend, TicketId};

use crate::config::CONFIG_PATH;
use crate::task::Runner;
use crate::task::checks::{self, Checks};
use crate::task::commands::{self, CommandFailure};
use crate::task::hooks::{self, HookOutcome};
use crate::task::workspace::{AgentJob, Workspace, WorkspaceSpec};

/// The prefix of the name that trials run under.
const NAME: &str = "DOCTOR";

/// How many of a failed command's last lines are shown.
const SHOWN_LINES: usize = 8;

/// Runs `setup` and `verify` on trunk, as they would run before a landing.
pub(super) fn checks(runner: &Runner, trunk: &str) -> Result<()> {
    runner.without_ticket(NAME, trunk, |name, tip| {
        let checks = Checks::as_on_trunk(tip, &[]);
        match checks::run(runner, name, trunk, &checks)? {
            None => Ok(()),
            Some(check) => Err(explain(runner, name, &check.failure)),
        }
    })
}

fn explain(runner: &Runner, name: &TicketId, failure: &CommandFailure) -> Error {
    let output: Vec<_> = failure.report.lines().skip(1).collect();
    let last_lines = output[output.len().saturating_sub(SHOWN_LINES)..].join("\n");
    let error = |place: &str| {
        Error::failed(format!("{} {place}\n{last_lines}", failure.headline()).trim_end())
    };
    match &failure.denial {
        Some(denial) => error("in the sandbox").hint(denial.to_string()),
        None => error("in a fresh checkout of trunk").hint(format!(
            "mend `setup` or `verify` in {CONFIG_PATH}, or else trunk; the whole output is in {}",
            runner.repo.state().transcripts(name).display()
        )),
    }
}

/// Runs the clone's hooks on an empty commit that has a slice's message.
pub(super) fn hooks(runner: &Runner, trunk: &str) -> Result<()> {
    let values = vars([
        ("ticket_id", "T-1".into()),
        ("title", "Try the hooks".into()),
        ("step", "implement".into()),
        ("code", "yes".into()),
        ("slice", "1".into()),
    ]);
    let message = runner
        .project
        .templates
        .render("commits/step.md", &values)?;
    runner.without_ticket(NAME, trunk, |name, tip| {
        let workspace =
            Workspace::for_agent(runner, name, trunk, WorkspaceSpec::for_commands(tip))?;
        let prepared = commands::prepare(&workspace, tip)?;
        let outcome = hooks::rehearse(&workspace, &message)?;
        workspace.worktree.restore(&prepared.files)?;
        workspace.worktree.advance(tip)?;
        match (outcome, prepared.setup_failure) {
            (HookOutcome::Passed(_), _) => Ok(()),
            (_, Some(failure)) => Err(Error::failed(format!(
                "they need `setup`, and {}",
                failure.headline()
            ))),
            (HookOutcome::Blocked(problem) | HookOutcome::Refused(problem), None) => {
                Err(Error::failed(problem))
            }
        }
    })
}

/// Has the agent that `settings` name write one word, and gives what that cost.
pub(super) fn agent(runner: &Runner, trunk: &str, settings: &Settings) -> Result<Spend> {
    runner.check_agent(settings)?;
    runner.without_ticket(NAME, trunk, |name, _| {
        let spec = WorkspaceSpec::new(CodeAccess::None, None, "ready.md");
        let workspace = Workspace::for_agent(runner, name, trunk, spec)?;
        let prompt = format!(
            "Write the word ready to the output file, and stop.\n\nOutput file: {}\n",
            workspace.output.display()
        );
        runner.reporter.running(name, Running::LoginTrial);
        let budget_usd = runner.project.policy.ticket_budget.usd;
        let job = AgentJob {
            step: "doctor",
            slice: None,
            may_ask: false,
            prompt: &prompt,
            settings,
            budget_usd,
            on_spend: &|_| {},
        };
        let run = workspace.run_agent(&job)?;
        let problem = match run.end {
            AgentEnd::Finished => workspace.read_output().err(),
            AgentEnd::Failed(why) | AgentEnd::Unavailable { why, .. } => Some(why),
        };
        match problem {
            None => Ok(Spend {
                runs: 1,
                ..run.spend
            }),
            Some(problem) => {
                Err(Error::failed(problem).hint(format!("read {}", run.transcript.display())))
            }
        }
    })
}
