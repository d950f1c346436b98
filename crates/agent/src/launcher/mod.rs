//! Starts agents, and the commands that run their code: in the sandbox, and without the user's
//! credentials.

mod confinement;
mod denial;
mod environment;
mod grants;
mod launch;

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use qrspi_io::folders::Scratch;
use qrspi_io::process::{self, End, OnOutput, Supervision};
use qrspi_io::text;
use qrspi_model::{Context, Env, Error, ErrorKind, Result};

pub use self::confinement::Confinement;
pub use self::denial::Denial;
use self::denial::FailedCommand;
use self::environment::Environment;
pub use self::grants::Grants;
pub use self::launch::Launch;
use crate::sandbox::{Access, Rules, Sandbox, places};

/// How much of the end of a command's output is kept.
const MAX_KEPT_BYTES: usize = 64 << 10;

/// Starts the programs that an agent controls.
pub struct Launcher {
    /// The user's whole environment.
    env: Env,
    confinement: Confinement,
    sandbox: OnceLock<Result<Sandbox>>,
    caches: OnceLock<Vec<PathBuf>>,
}

/// How a command failed.
pub struct CommandEnd {
    /// The way that it ended.
    pub end: End,
    /// The end of what it printed.
    pub output: String,
    /// What the sandbox kept from it, if that looks like the cause.
    pub denial: Option<Denial>,
}

impl Launcher {
    /// A launcher for the user whose variables are `env`.
    pub fn new(env: Env, confinement: Confinement) -> Self {
        Self {
            env,
            confinement,
            sandbox: OnceLock::new(),
            caches: OnceLock::new(),
        }
    }

    /// The sandbox that programs run in; `None` if it is turned off. Fails if none works here.
    pub fn sandbox(&self) -> Result<Option<&Sandbox>> {
        if !self.confinement.use_sandbox {
            return Ok(None);
        }
        match self.sandbox.get_or_init(|| Sandbox::detect(&self.env)) {
            Ok(sandbox) => Ok(Some(sandbox)),
            Err(error) => Err(Error::clone(error)),
        }
    }

    /// Runs a command, handing `activity` its last line now and then. Gives `None` if it succeeds.
    pub fn run_command(
        &self,
        launch: &Launch<'_>,
        activity: &dyn Fn(&str),
    ) -> Result<Option<CommandEnd>> {
        let mut output = String::new();
        let end = self.run(launch, &mut |lines| {
            report_last_line(lines, activity);
            output.push_str(lines);
            output = text::tail(&output, MAX_KEPT_BYTES);
            ControlFlow::Continue(())
        })?;
        if end.failure().is_none() {
            return Ok(None);
        }
        let denial = self.find_denial(launch, &output);
        Ok(Some(CommandEnd {
            end,
            output,
            denial,
        }))
    }

    fn find_denial(&self, launch: &Launch<'_>, output: &str) -> Option<Denial> {
        let arguments = launch.words.iter().skip(1);
        let arguments: Vec<_> = arguments.map(|word| word.to_string_lossy()).collect();
        let rules = self.rules(launch);
        let failed = FailedCommand {
            command: &arguments.join(" "),
            output,
            rules: self.confinement.use_sandbox.then_some(&rules),
            withheld: &self.withheld(&launch.grants),
            home: self.env.get("HOME"),
        };
        failed.denial()
    }

    /// Runs an agent. One that is cancelled counts as stopped, so that its cost is still reported.
    pub(crate) fn run_agent(&self, launch: &Launch<'_>, on_output: OnOutput<'_>) -> Result<End> {
        match self.run(launch, on_output) {
            Err(error) if error.kind == ErrorKind::Cancelled => Ok(End::Stopped),
            end => end,
        }
    }

    /// Runs a program to its end, handing `on_output` what it prints.
    fn run(&self, launch: &Launch<'_>, on_output: OnOutput<'_>) -> Result<End> {
        let temp = Scratch::new_in(self.env.temp_dir())?;
        let git_config = self
            .write_git_config(launch.exchange)
            .context("can't write the agent's git settings")?;
        File::options()
            .append(true)
            .create(true)
            .open(launch.transcript)
            .context("can't write the transcript")?;

        let mut rules = self.rules(launch);
        rules.set(Access::Write, [temp.path()]);
        rules.set(Access::Write, git_config.parent());
        // A program may open its own output again, as `/dev/stderr`.
        rules.set(Access::Write, [launch.transcript]);
        let mut env = self.environment().for_launch(launch, &rules);
        env.set("TMPDIR", temp.path());
        env.set("GIT_CONFIG_GLOBAL", git_config);

        let sandbox = self.sandbox()?;
        let mut words = match sandbox {
            Some(sandbox) => sandbox.prefix(&rules, &mentioned_paths(launch, &env)),
            None => Vec::new(),
        };
        words.extend(launch.words.iter().cloned());
        let mut command = Command::new(words.remove(0));
        command
            .args(words)
            .current_dir(launch.dir)
            .env_clear()
            .envs(env.iter());
        let supervision = Supervision {
            stdin: launch.stdin,
            dialogue: launch.dialogue,
            temp_dir: temp.path(),
            transcript: launch.transcript,
            stderr: launch.dialogue.map(|dialogue| dialogue.stderr),
            timeout: launch.timeout,
            grace: launch.grace,
            cancel: launch.cancel,
        };
        let spawn = |command: &mut Command| match sandbox {
            Some(sandbox) => sandbox.spawn(command, &rules),
            None => command.spawn(),
        };
        process::run(command, &supervision, &spawn, on_output)
    }

    /// What `launch` may do with each path. Of two rules for one path, the later holds.
    fn rules(&self, launch: &Launch<'_>) -> Rules {
        let mut rules = Rules::default();
        if !self.confinement.use_sandbox {
            return rules;
        }
        rules.set(Access::Write, self.caches());
        rules.set(Access::Hidden, places::credentials(&self.env));
        (self.confinement.repository_rules)(&mut rules);
        rules.set(Access::Read, &launch.grants.read);
        rules.set(Access::Hidden, &launch.grants.hidden);
        rules.set(Access::Write, &launch.grants.write);
        rules.set(Access::Hidden, &self.confinement.hide);
        rules.set(Access::Write, &self.confinement.allow);
        let code_access = if launch.grants.only_reads_code {
            Access::Read
        } else {
            Access::Write
        };
        rules.set(code_access, [launch.dir]);
        rules.set(Access::Write, [launch.exchange]);
        rules.hide_targets(&places::credential_links(&self.env, &self.confinement.hide));
        rules
    }

    /// Makes the global git settings of the programs that share `exchange`. They are theirs to
    /// change.
    fn write_git_config(&self, exchange: &Path) -> std::io::Result<PathBuf> {
        let folder = exchange.with_file_name("git");
        let file = folder.join("config");
        if !folder.exists() {
            fs::create_dir(&folder)?;
            fs::write(&file, &self.confinement.git_config)?;
        }
        Ok(file)
    }

    pub(crate) fn checkout(&self) -> &Path {
        &self.confinement.checkout
    }

    /// The user's whole environment.
    pub(crate) fn user_env(&self) -> &Env {
        &self.env
    }

    /// The paths that the user has opened to every program.
    pub(crate) fn open_paths(&self) -> Vec<PathBuf> {
        [self.caches(), &self.confinement.allow].concat()
    }

    /// The names of the user's variables that a program with `grants` does not get.
    pub(crate) fn withheld(&self, grants: &Grants) -> Vec<&str> {
        self.environment().withheld(grants)
    }

    fn environment(&self) -> Environment<'_> {
        Environment {
            user: &self.env,
            confinement: &self.confinement,
        }
    }

    fn caches(&self) -> &[PathBuf] {
        self.caches.get_or_init(|| places::make_caches(&self.env))
    }
}

/// The paths in the command line of `launch` and in its variables.
fn mentioned_paths<'a>(launch: &'a Launch<'_>, env: &'a Env) -> Vec<&'a Path> {
    let values = env.iter().map(|(_, value)| value);
    let texts = launch
        .words
        .iter()
        .chain(values)
        .filter_map(|text| text.to_str());
    texts.flat_map(denial::paths_in).map(Path::new).collect()
}

pub(crate) fn report_last_line(lines: &str, activity: &dyn Fn(&str)) {
    if let Some(line) = lines.lines().rfind(|line| !line.trim().is_empty()) {
        activity(line);
    }
}
