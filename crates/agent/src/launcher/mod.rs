//! Starts agents, and the commands that run their code: in the sandbox, and without the user's credentials.

mod denial;
mod environment;
mod grants;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use qrspi_io::folders::Scratch;
use qrspi_io::process::{self, End, OnOutput, Supervision};
use qrspi_io::text;
use qrspi_model::{Cancel, Context, Env, Error, Job, Result};

pub use self::denial::Denial;
use self::denial::FailedCommand;
pub use self::grants::Grants;
use crate::sandbox::{Access, Rules, Sandbox, places};

/// How much of the end of a command's output is kept.
const MAX_KEPT_BYTES: usize = 64 << 10;

/// What the user and the repository have a [`Launcher`] keep from programs.
pub struct Confinement {
    /// Whether programs run in a sandbox.
    pub use_sandbox: bool,
    /// The user's checkout. A program's relative path starts there.
    pub checkout: PathBuf,
    /// The addresses that a program must not push to by accident.
    pub remote_urls: Vec<String>,
    /// The text of the global git settings that programs get in place of the user's.
    pub git_config: String,
    /// Adds the rules for the repository's own folders. It is asked before each run, since checkouts come and go.
    pub repository_rules: Box<dyn Fn(&mut Rules) + Send + Sync>,
    /// More paths to hide.
    pub hide: Vec<PathBuf>,
    /// Paths to leave as they are.
    pub allow: Vec<PathBuf>,
    /// More variables to withhold.
    pub withhold: Vec<String>,
    /// Variables to pass on, whatever they look like.
    pub pass: Vec<String>,
}

/// Starts the programs that an agent controls.
pub struct Launcher {
    /// The user's whole environment.
    env: Env,
    confinement: Confinement,
    sandbox: OnceLock<Result<Sandbox>>,
    caches: OnceLock<Vec<PathBuf>>,
}

/// One run of a program.
pub struct Launch<'a> {
    /// The program's path, and then its arguments.
    pub words: Vec<OsString>,
    /// Variables to set besides.
    pub variables: Vec<(String, OsString)>,
    /// What it gets that other programs don't.
    pub grants: Grants,
    /// Its working directory.
    pub dir: &'a Path,
    /// The other folder that it must be able to write to.
    pub exchange: &'a Path,
    /// Its standard input.
    pub stdin: &'a str,
    /// The file that takes all that it prints.
    pub transcript: &'a Path,
    /// How long it may take.
    pub timeout: Duration,
    /// How long it gets to end by itself when its time is up.
    pub grace: Duration,
    /// Ends it early.
    pub cancel: &'a Cancel,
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

impl<'a> Launch<'a> {
    /// The run of an agent's `program` for `job`, with the variables that describe the job.
    pub(crate) fn for_job(program: PathBuf, job: &Job<'a>, grants: Grants) -> Self {
        let mut launch = Self {
            words: vec![program.into()],
            variables: Vec::new(),
            grants,
            dir: job.dir,
            exchange: job.exchange,
            stdin: job.prompt,
            transcript: job.transcript,
            timeout: job.timeout,
            grace: Duration::ZERO,
            cancel: job.cancel,
        };
        launch
            .grants
            .read
            .extend(job.instructions.map(Path::to_owned));
        launch.env("QRSPI_TICKET", job.ticket.to_string());
        launch.env("QRSPI_STEP", job.step);
        launch.env("QRSPI_OUTPUT", job.output);
        launch.env(
            "QRSPI_SLICE",
            job.slice
                .map(|number| number.to_string())
                .unwrap_or_default(),
        );
        if let Some(model) = job.model {
            launch.env("QRSPI_MODEL", model);
        }
        if let Some(artifacts) = job.artifacts {
            launch.env("QRSPI_ARTIFACTS", artifacts);
        }
        launch
    }

    pub(crate) fn args<S: AsRef<OsStr>>(&mut self, arguments: impl IntoIterator<Item = S>) {
        self.words.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().to_owned()),
        );
    }

    /// Sets a variable.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables
            .push((name.into(), value.as_ref().to_owned()));
    }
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
        self.sandbox
            .get_or_init(|| Sandbox::detect(&self.env))
            .as_ref()
            .map(Some)
            .map_err(Error::clone)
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
            output = text::tail(&(std::mem::take(&mut output) + lines), MAX_KEPT_BYTES);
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

    pub(crate) fn run(&self, launch: &Launch<'_>, on_output: OnOutput<'_>) -> Result<End> {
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
        // A program may open its own output again, as `/dev/stderr`.
        rules.set(
            Access::Write,
            [temp.path(), launch.transcript]
                .into_iter()
                .chain(git_config.parent()),
        );
        let mut env = self.environment(launch, &rules);
        env.set("TMPDIR", temp.path());
        env.set("GIT_CONFIG_GLOBAL", git_config);

        let sandbox = self.sandbox()?;
        let texts = launch
            .words
            .iter()
            .chain(env.iter().map(|(_, value)| value));
        let named: Vec<_> = texts
            .filter_map(|text| text.to_str())
            .flat_map(denial::paths_in)
            .map(Path::new)
            .collect();
        let mut words = sandbox
            .map(|sandbox| sandbox.prefix(&rules, &named))
            .unwrap_or_default();
        words.extend(launch.words.iter().cloned());

        let mut command = Command::new(words.remove(0));
        command
            .args(words)
            .current_dir(launch.dir)
            .env_clear()
            .envs(env.iter());
        let supervision = Supervision {
            stdin: launch.stdin,
            temp_dir: temp.path(),
            transcript: launch.transcript,
            stderr: None,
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
        rules.set(
            Access::Write,
            self.caches.get_or_init(|| places::make_caches(&self.env)),
        );
        rules.set(Access::Hidden, places::credentials(&self.env));
        (self.confinement.repository_rules)(&mut rules);
        rules.set(Access::Read, &launch.grants.read);
        rules.set(Access::Hidden, &launch.grants.hidden);
        rules.set(Access::Write, &launch.grants.write);
        rules.set(Access::Hidden, &self.confinement.hide);
        rules.set(Access::Write, &self.confinement.allow);
        rules.set(
            if launch.grants.only_reads_code {
                Access::Read
            } else {
                Access::Write
            },
            [launch.dir],
        );
        rules.set(Access::Write, [launch.exchange]);
        rules.hide_targets(&places::credential_links(&self.env, &self.confinement.hide));
        rules
    }

    /// Makes the global git settings of the programs that share `exchange`. They are theirs to change.
    fn write_git_config(&self, exchange: &Path) -> std::io::Result<PathBuf> {
        let folder = exchange.with_file_name("git");
        let file = folder.join("config");
        if !folder.exists() {
            fs::create_dir(&folder)?;
            fs::write(&file, &self.confinement.git_config)?;
        }
        Ok(file)
    }

    /// Finds a program: on the PATH, or by a path from the user's checkout. Never in an agent's worktree.
    pub(crate) fn find(&self, program: &str) -> Result<PathBuf> {
        let found =
            which::which_in(program, self.env.get("PATH"), self.checkout()).map_err(|_| {
                let place = if program.contains('/') {
                    "is missing, or not executable"
                } else {
                    "is not on the PATH"
                };
                Error::usage(format!("the agent program {program} {place}"))
            })?;
        Ok(self.reachable(found))
    }

    /// An argument of `agent.command` as its program gets it. One that starts with `./` is a path from the checkout.
    pub(crate) fn resolve_argument(&self, argument: &str) -> PathBuf {
        argument.strip_prefix("./").map_or_else(
            || argument.into(),
            |path| self.reachable(self.checkout().join(path)),
        )
    }

    /// A link in the checkout is hidden with the rest of it, so its target is named instead.
    fn reachable(&self, path: PathBuf) -> PathBuf {
        path.canonicalize()
            .ok()
            .filter(|_| path.starts_with(self.checkout()))
            .unwrap_or(path)
    }

    /// The run of the agent that `command` names, where `program` is its first word. It may read the files among them.
    pub(crate) fn agent_launch<'a>(
        &self,
        program: PathBuf,
        command: &[String],
        job: &Job<'a>,
        grants: Grants,
    ) -> Launch<'a> {
        let mut launch = Launch::for_job(program, job, grants);
        launch.args(
            command
                .iter()
                .skip(1)
                .map(|argument| self.resolve_argument(argument)),
        );
        let named = launch.words.iter().map(PathBuf::from);
        launch
            .grants
            .read
            .extend(named.filter(|path| path.is_absolute() && !self.checkout().starts_with(path)));
        launch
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
        [
            &self.caches.get_or_init(|| places::make_caches(&self.env))[..],
            &self.confinement.allow,
        ]
        .concat()
    }
}

pub(crate) fn report_last_line(lines: &str, activity: &dyn Fn(&str)) {
    if let Some(line) = lines.lines().rfind(|line| !line.trim().is_empty()) {
        activity(&text::one_line(line, 200));
    }
}
