//! Any agent that speaks the Agent Client Protocol, version 1.

mod permissions;
mod session;

use std::fs::File;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use qrspi_io::process::Dialogue;
use qrspi_model::{Agent, AgentRun, CodeAccess, Context, Error, Job, Result};

use self::session::Session;
use super::output::json_lines;
use super::program::AgentProgram;
use crate::launcher::Grants;
use crate::sandbox::places;

/// How long it gets to end its turn, once that is cancelled.
const GRACE: Duration = Duration::from_secs(3);

/// The agents whose folders are known, by a word that is in both those and their commands.
const KNOWN: [&str; 6] = ["opencode", "goose", "copilot", "gemini", "claude", "codex"];

/// The program in the config's `command`, under the user's own login or key.
pub struct AcpAgent(pub AgentProgram);

impl AcpAgent {
    fn program(&self) -> Result<PathBuf> {
        let hint =
            "set `command` under [agent] in .qrspi/config.toml, like [\"opencode\", \"acp\"]";
        if self.0.command.is_empty() {
            return Err(Error::usage("an ACP agent needs a command").hint(hint));
        }
        let found = self.0.find("");
        found.map_err(|error| error.hint(format!("install it, or {hint}")))
    }

    /// Its own state if it is a known agent, and else that of any.
    fn state(&self) -> Vec<PathBuf> {
        let is_named = |name: &&str| {
            let mut words = self.0.command.iter();
            words.any(|word| word.rsplit('/').next().is_some_and(|it| it.contains(name)))
        };
        let name = KNOWN.into_iter().find(is_named).unwrap_or_default();
        let mut own = places::AGENT_STATE.to_vec();
        own.retain(|place| place.to_lowercase().contains(name));
        places::resolve(self.0.env(), &own)
    }
}

impl Agent for AcpAgent {
    fn check(&self) -> Result<()> {
        self.program().map(drop)
    }

    fn run(&self, job: &Job<'_>) -> Result<AgentRun> {
        let grants = Grants {
            write: self.state(),
            only_reads_code: job.code != CodeAccess::Write,
            ..Grants::for_any_model()
        };
        let (input, mut to_agent) = io::pipe().context("can't make a pipe to the agent")?;
        let log = job.transcript.with_extension("stderr.log");
        let stderr = File::create(log).context("can't write the transcript")?;
        // An agent that does not read must not hold up the watch on its time.
        let (sender, lines) = crossbeam_channel::unbounded::<String>();
        std::thread::spawn(move || lines.iter().try_for_each(|it| writeln!(to_agent, "{it}")));

        let session = Mutex::new(Session::begin(job, &self.0.private, sender));
        let must_stop = || session.lock().is_over_budget();
        let ask_to_stop = || session.lock().cancel();
        let mut launch = self.0.launch(self.program()?, job, grants);
        launch.grace = GRACE;
        launch.dialogue = Some(Dialogue {
            input: &input,
            stderr: &stderr,
            must_stop: &must_stop,
            ask_to_stop: &ask_to_stop,
        });
        let end = self.0.launcher.run_agent(&launch, &mut |lines| {
            let mut session = session.lock();
            json_lines(lines).for_each(|message| session.take(message));
            match session.is_over() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })?;
        Ok(session.lock().outcome(end))
    }
}
