//! Runs the git program.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use qrspi_model::{Context, Env, Error, Oid, Result};

use crate::guard::Guard;

/// An agent can write hooks and config, so nothing that they name may run. Nor may git tidy the repository behind the
/// backs of other tickets' threads, whose locks it waits for longer than it would by itself.
const SETTINGS: [(&str, &str); 7] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.useReplaceRefs", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("core.filesRefLockTimeout", "5000"),
    ("core.packedRefsTimeout", "5000"),
];

/// The git program, set to run in one place.
#[derive(Clone)]
pub struct Git {
    /// Found once: with a whole path, starting it needs no copy of this process.
    program: PathBuf,
    dir: PathBuf,
    env: Env,
    guard: Option<Arc<Guard>>,
}

impl Git {
    /// Git in `dir`, with `env` and nothing else.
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
            guard: None,
        })
    }

    /// The same git, which asks `guard` before each call.
    pub(crate) fn guarded(self, guard: Guard) -> Self {
        Self {
            guard: Some(Arc::new(guard)),
            ..self
        }
    }

    pub(crate) fn guard(&self) -> Option<&Guard> {
        self.guard.as_deref()
    }

    /// The same git in another folder.
    #[must_use]
    pub fn within(&self, dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            ..self.clone()
        }
    }

    /// The same git with one more variable.
    #[must_use]
    pub fn with_var(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.set(name, value.as_ref());
        self
    }

    /// The same git with one more setting.
    #[must_use]
    pub fn with_config(mut self, key: &str, value: &str) -> Self {
        self.env.set_git_config(key, value);
        self
    }

    /// Runs a command, and gives what it printed, less the final newline.
    pub fn run<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<String> {
        checked(args, self.output(args, Stdio::null())?)
    }

    /// Runs a command that prints paths, which need not be Unicode.
    pub fn bytes<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<Vec<u8>> {
        let mut output = self.output(args, Stdio::null())?;
        let printed = std::mem::take(&mut output.stdout);
        checked(args, output).map(|_| printed)
    }

    /// Runs a command that prints an object id.
    pub fn oid<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<Oid> {
        self.run(args)?.parse()
    }

    /// Runs a command that may well fail, such as a look-up.
    pub fn ask<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<Option<String>> {
        Ok(checked(args, self.output(args, Stdio::null())?).ok())
    }

    /// Runs a command with `input` on its standard input.
    pub fn feed<S: AsRef<OsStr>>(&self, args: &[S], input: &[u8]) -> Result<String> {
        // A file can't fill up and deadlock, as a pipe can.
        let write = || {
            let mut file = tempfile::tempfile_in(self.env.temp_dir())?;
            file.write_all(input)?;
            file.rewind().map(|()| file)
        };
        checked(
            args,
            self.output(
                args,
                write().context("can't write a temporary file")?.into(),
            )?,
        )
    }

    fn output<S: AsRef<OsStr>>(&self, args: &[S], stdin: Stdio) -> Result<Output> {
        self.guard().map_or(Ok(()), Guard::check)?;
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .envs(self.env.iter())
            .stdin(stdin);
        command
            .output()
            .context(format_args!("can't run git in {}", self.dir.display()))
    }
}

fn checked<S: AsRef<OsStr>>(args: &[S], output: Output) -> Result<String> {
    if output.status.success() {
        let text = String::from_utf8_lossy(&output.stdout);
        return Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned());
    }
    let name = args
        .first()
        .map(|name| name.as_ref().to_string_lossy())
        .unwrap_or_default();
    Err(Error::failed(format!("git {name} failed"))
        .because(String::from_utf8_lossy(&output.stderr).trim()))
}
