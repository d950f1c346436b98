//! The git program.

pub(crate) mod config;
mod error;
mod guard;
mod runner;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use qrspi_model::{Cancel, Context, Env, Oid, Result};

use self::config::Setting;
pub use self::error::{GitError, GitErrorKind};
use self::guard::Guard;
pub(crate) use self::guard::SettingsSnapshot;
use self::runner::{Outcome, Runner};

/// The git program, set to run in one place.
///
/// When git exits with a failure, the error has a [`GitError`] as its source.
#[derive(Clone)]
pub struct Git {
    runner: Runner,
    guard: Option<Arc<Guard>>,
}

impl Git {
    /// Git in `dir`, with `env` and nothing else.
    pub fn new(dir: &Path, env: &Env) -> Result<Self> {
        Ok(Self {
            runner: Runner::new(dir, env)?,
            guard: None,
        })
    }

    /// The same git, which refuses to run while its settings differ from a snapshot in `folder`.
    pub(crate) fn guarded(mut self, folder: PathBuf) -> Self {
        let guard = Guard::new(self.runner.clone(), folder);
        self.guard = Some(Arc::new(guard));
        self
    }

    pub(crate) fn guard(&self) -> Option<&Guard> {
        self.guard.as_deref()
    }

    /// The same git in another folder.
    #[must_use]
    pub fn within(&self, dir: &Path) -> Self {
        let mut git = self.clone();
        git.runner.dir = dir.to_owned();
        git
    }

    /// The same git with one more variable.
    #[must_use]
    pub fn with_var(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.runner.env.set(name, value.as_ref());
        self
    }

    /// The same git with one more setting.
    #[must_use]
    pub fn with_config(mut self, key: &str, value: &str) -> Self {
        self.runner.env.set_git_config(key, value);
        self
    }

    /// The same git, whose calls are stopped after `limit`, or by `cancel`.
    #[must_use]
    pub(crate) fn limited(mut self, limit: Duration, cancel: Cancel) -> Self {
        self.runner.limit = Some((limit, cancel));
        self
    }

    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.runner.env.get(name)
    }

    /// Runs a command, and returns what it printed, without the final newline.
    pub fn run<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<String> {
        let stdout = self.bytes(args)?;
        Ok(to_text(&stdout))
    }

    /// Runs a command that prints paths, which need not be Unicode.
    pub fn bytes<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<Vec<u8>> {
        let outcome = self.call(args, Stdio::null())?;
        Ok(outcome?)
    }

    /// Runs a command that prints an object id.
    pub fn oid<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<Oid> {
        self.run(args)?.parse()
    }

    /// Runs a command that may well fail, such as a look-up. `None` if it does.
    pub fn ask<S: AsRef<OsStr>>(&self, args: &[S]) -> Result<Option<String>> {
        let outcome = self.call(args, Stdio::null())?;
        Ok(outcome.ok().map(|stdout| to_text(&stdout)))
    }

    /// Runs a command with `input` on its standard input.
    pub fn feed<S: AsRef<OsStr>>(&self, args: &[S], input: &[u8]) -> Result<String> {
        let input = self
            .input_file(input)
            .context("can't write a temporary file")?;
        let outcome = self.call(args, input.into())?;
        Ok(to_text(&outcome?))
    }

    /// Every setting, in the order that git reads them.
    pub(crate) fn list_settings(&self) -> Result<Vec<Setting>> {
        let listing = self.bytes(&config::LIST)?;
        Ok(config::parse(&listing))
    }

    /// Input goes through a file, since a pipe can fill up and deadlock.
    fn input_file(&self, input: &[u8]) -> io::Result<File> {
        let mut file = tempfile::tempfile_in(self.runner.env.temp_dir())?;
        file.write_all(input)?;
        file.rewind()?;
        Ok(file)
    }

    fn call<S: AsRef<OsStr>>(&self, args: &[S], stdin: Stdio) -> Result<Outcome> {
        if let Some(guard) = &self.guard {
            guard.check()?;
        }
        self.runner.run(args, stdin)
    }
}

fn to_text(stdout: &[u8]) -> String {
    let text = String::from_utf8_lossy(stdout);
    text.strip_suffix('\n').unwrap_or(&text).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Git in a new repository, with none of the user's settings.
    fn new_repository() -> (tempfile::TempDir, Git) {
        let folder = tempfile::tempdir().unwrap();
        let mut env: Env = std::env::vars()
            .filter(|(name, _)| name == "PATH")
            .collect();
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        let git = Git::new(folder.path(), &env).unwrap();
        git.run(&["init", "--quiet"]).unwrap();
        (folder, git)
    }

    #[test]
    fn a_failure_has_a_typed_source() {
        let (_folder, git) = new_repository();
        let error = git.run(&["rev-parse", "--verify", "absent"]).unwrap_err();
        assert_eq!(error.message, "git rev-parse failed");

        let failure = error.find_source::<GitError>().unwrap();
        assert_eq!(failure.subcommand, "rev-parse");
        assert_eq!(failure.status.code(), Some(128));
        assert_eq!(failure.kind, GitErrorKind::Other);
        assert_eq!(error.causes, [failure.stderr.as_str()]);
    }

    #[test]
    fn a_held_index_lock_is_told_apart() {
        let (folder, git) = new_repository();
        File::create(folder.path().join(".git/index.lock")).unwrap();
        let error = git.run(&["add", "--all"]).unwrap_err();

        let failure = error.find_source::<GitError>().unwrap();
        assert_eq!(failure.kind, GitErrorKind::IndexLocked);
    }
}
