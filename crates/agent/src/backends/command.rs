//! Any program as an agent.

use std::ops::ControlFlow;
use std::path::PathBuf;

use qrspi_model::{Agent, AgentEnd, AgentRun, Error, Job, Result, Spend};

use super::program::AgentProgram;
use crate::launcher::{Grants, report_last_line};
use crate::sandbox::places;

/// `EX_TEMPFAIL`, by which a program says that it can't work just now.
const TRY_LATER: i32 = 75;

/// A program that takes the prompt on standard input, and the rest in `QRSPI_` variables.
pub struct CommandAgent(pub AgentProgram);

impl CommandAgent {
    fn program(&self) -> Result<PathBuf> {
        let hint = "set `command` under [agent] in .qrspi/config.toml, like [\"./my-agent\"]";
        let Some((program, arguments)) = self.0.command.split_first() else {
            return Err(Error::usage("the agent's command is empty").hint(hint));
        };
        let checkout = self.0.launcher.checkout();
        let is_missing = |path: &&String| path.starts_with("./") && !checkout.join(path).exists();
        if program.ends_with("sh")
            && let Some(path) = arguments.iter().find(is_missing)
        {
            return Err(Error::usage(format!("the agent's script {path} is missing")).hint(hint));
        }
        let found = self.0.find(program);
        found.map_err(|error| error.hint(format!("install it, or {hint}")))
    }
}

impl Agent for CommandAgent {
    fn check(&self) -> Result<()> {
        self.program().map(drop)
    }

    fn run(&self, job: &Job<'_>) -> Result<AgentRun> {
        let state = places::resolve(self.0.env(), places::AGENT_STATE);
        let grants = Grants {
            write: state,
            ..Grants::for_any_model()
        };
        let launch = self.0.launch(self.program()?, job, grants);
        let end = self.0.launcher.run_agent(&launch, &mut |lines| {
            report_last_line(lines, job.activity);
            ControlFlow::Continue(())
        })?;
        let end = match end.failure() {
            None => AgentEnd::Finished,
            Some(failure) if end.code() == Some(TRY_LATER) => AgentEnd::Unavailable {
                why: format!("it {failure}"),
                until: None,
            },
            Some(failure) => AgentEnd::Failed(format!("the agent {failure}")),
        };
        Ok(AgentRun {
            end,
            spend: Spend::default(),
        })
    }
}
