//! Starts the git program, and traces each call.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use qrspi_io::process;
use qrspi_model::{Cancel, Context, Env, Error, ErrorKind, Result};

use super::error::GitError;

/// The settings of every call.
const SETTINGS: [(&str, &str); 7] = [
    // An agent can write hooks, config and replacement refs, so none of them may take effect.
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.useReplaceRefs", "false"),
    // Other tickets' threads use the repository too. So git must not clean it up unasked, and it
    // waits longer than usual for their locks.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("core.filesRefLockTimeout", "5000"),
    ("core.packedRefsTimeout", "5000"),
];

/// What git printed on standard output, or how it failed.
pub(super) type Outcome = Result<Vec<u8>, GitError>;

/// The git program with its folder and environment. It does not check the settings before a call.
#[derive(Clone)]
pub(super) struct Runner {
    /// A whole path, which lets the standard library start git without forking this process.
    program: PathBuf,
    pub dir: PathBuf,
    pub env: Env,
    /// How long a call may take, and what ends it sooner.
    pub limit: Option<(Duration, Cancel)>,
}

impl Runner {
    /// Finds git on the `PATH` of `env`.
    pub fn new(dir: &Path, env: &Env) -> Result<Self> {
        let program = which::which_in("git", env.get("PATH"), dir).map_err(|_| {
            Error::usage("git is not on the PATH").hint("install git 2.39 or later")
        })?;
        let mut env = env.clone();
        for (key, value) in SETTINGS {
            env.set_git_config(key, value);
        }
        env.set("GIT_OPTIONAL_LOCKS", "0");
        env.set("GIT_LITERAL_PATHSPECS", "1");
        Ok(Self {
            program,
            dir: dir.to_owned(),
            env,
            limit: None,
        })
    }

    /// Runs git to its end. The outer error means that it could not be started, or was stopped.
    pub fn run<S: AsRef<OsStr>>(&self, args: &[S], stdin: Stdio) -> Result<Outcome> {
        let subcommand = subcommand_of(args);
        // Arguments, variables and output may hold secrets, so only the subcommand is traced.
        let _span = tracing::debug_span!("git", subcommand).entered();
        let started = Instant::now();
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .envs(self.env.iter())
            .stdin(stdin);
        let cant_run = format_args!("can't run git in {}", self.dir.display());
        let output = match &self.limit {
            None => command.output().context(cant_run)?,
            Some((limit, cancel)) => process::output_within(&mut command, *limit, cancel)
                .context(cant_run)?
                .ok_or_else(|| stopped(subcommand, *limit, cancel))?,
        };
        tracing::debug!(status = %output.status, elapsed = ?started.elapsed(), "ended");

        if output.status.success() {
            return Ok(Ok(output.stdout));
        }
        Ok(Err(GitError::new(
            subcommand,
            output.status,
            &output.stderr,
        )))
    }
}

fn stopped(subcommand: &str, limit: Duration, cancel: &Cancel) -> Error {
    cancel.check().err().unwrap_or_else(|| {
        let seconds = limit.as_secs();
        let message = format!("git {subcommand} did not end within {seconds} s, and was stopped");
        Error::new(ErrorKind::Transient, message)
            .hint("check the connection; if it is only slow, raise `git_timeout`")
    })
}

/// The first argument. If that is an option such as `--git-dir=…`, its value is left out.
fn subcommand_of<S: AsRef<OsStr>>(args: &[S]) -> &str {
    let first = args.first().and_then(|first| first.as_ref().to_str());
    let first = first.unwrap_or_default();
    first.split_once('=').map_or(first, |(option, _)| option)
}
