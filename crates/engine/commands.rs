//! Runs the project's own commands, confined: `setup`, `format`, and the checks that judge a slice.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use qrspi_agent::{CommandEnd, Denial, Grants, Launch};
use qrspi_io::text;
use qrspi_model::{Context, Oid, Result, TicketId};

use crate::Engine;
use crate::workspace::Workspace;

/// How much of the end of a failed command's output is shown.
const MAX_FAILURE_BYTES: usize = 6000;

/// A command that failed.
pub(crate) struct CommandFailure {
    /// Which, how, and then the end of its output. It holds no known secret.
    pub report: String,
    /// Its exit status, if it ended by itself.
    pub status: Option<i32>,
    /// What the sandbox kept from it, if that looks like the cause.
    pub denial: Option<Denial>,
}

impl CommandFailure {
    /// Its first line.
    pub fn headline(&self) -> &str {
        self.report.lines().next().unwrap_or_default()
    }

    /// The report, and what the sandbox has to do with it.
    pub fn explained(&self) -> String {
        match &self.denial {
            Some(denial) => format!("{}\n\nIt may have failed because {denial}.", self.report),
            None => self.report.clone(),
        }
    }
}

/// One of the checks that failed.
pub(crate) struct CheckFailure {
    pub command: CommandFailure,
    /// Whether it is the slice's own `Done when`, which trunk is not meant to pass.
    pub is_done_when: bool,
}

impl Engine {
    /// Runs `setup`, `done_when` and `verify` on the code of `tree`, and gives the first to fail.
    ///
    /// They run in a checkout that no agent has touched, from which all that earlier runs made is removed, but for
    /// build caches. So only what is committed can make them pass.
    pub(crate) fn run_checks(
        &self,
        ticket: &TicketId,
        trunk: &str,
        tree: &Oid,
        done_when: &[String],
    ) -> Result<Option<CheckFailure>> {
        let verify = self.config.verify.as_ref();
        let done_when = done_when.iter().filter(|command| Some(*command) != verify);
        let commands: Vec<_> = done_when.chain(verify).collect();
        if commands.is_empty() && self.config.setup.is_none() {
            return Ok(None);
        }
        let workspace = self.checks_workspace(ticket, trunk, tree)?;
        if let Err(error) = workspace.worktree.fill_submodules() {
            let command = CommandFailure {
                report: self.secrets().redact(&error.to_string()),
                status: None,
                denial: None,
            };
            return Ok(Some(CheckFailure {
                command,
                is_done_when: false,
            }));
        }
        let (setup_failure, prepared) = workspace.prepare(tree)?;
        let run = || {
            if let Some(command) = setup_failure {
                return Ok(Some(CheckFailure {
                    command,
                    is_done_when: false,
                }));
            }
            for script in commands {
                if let Some(command) = workspace.shell("check", script, &[], Grants::default())? {
                    return Ok(Some(CheckFailure {
                        command,
                        is_done_when: Some(script) != verify,
                    }));
                }
            }
            Ok(None)
        };
        let failure = run();
        workspace.worktree.restore(&prepared)?;
        workspace.worktree.advance(tree)?;
        failure
    }
}

impl Workspace<'_> {
    /// Brings in the `copy` files and runs `setup`, where the code of `start` has just been checked out. Gives how
    /// `setup` failed, if it did, and the tree of the worktree's files afterwards.
    pub fn prepare(&self, start: &Oid) -> Result<(Option<CommandFailure>, Oid)> {
        let engine = self.engine;
        if engine.config.setup.is_none() && engine.config.copy.is_empty() {
            return Ok((
                None,
                engine
                    .repo
                    .objects()
                    .with_files(Some(start), [(".qrspi", None)])?,
            ));
        }
        self.worktree.generating(|| {
            for path in &engine.config.copy {
                let from = engine.checkout().join(path);
                copy_into(&from, &self.dir, path)
                    .context(format_args!("can't copy {}", from.display()))
                    .map_err(|error| error.hint("make the file, or take it out of `copy`"))?;
            }
            match &engine.config.setup {
                Some(setup) => self.shell("setup", setup, &[], Grants::for_setup(&engine.env)),
                None => Ok(None),
            }
        })
    }

    /// Runs `script` under `sh`, with `arguments` as `"$@"`. Its transcript is named after its `kind`.
    pub fn shell(
        &self,
        kind: &str,
        script: &str,
        arguments: &[String],
        grants: Grants,
    ) -> Result<Option<CommandFailure>> {
        self.engine
            .running(self.ticket, format!("{kind}: {script}"));
        let words = ["/bin/sh", "-c", script, "sh"]
            .into_iter()
            .chain(arguments.iter().map(String::as_str));
        let name = format!("`{}`", self.engine.secrets().redact(script));
        self.run_command(
            kind,
            &name,
            words.map(OsString::from).collect(),
            grants,
            Vec::new(),
        )
    }

    /// Runs the program that `words` name. A failure's report calls it `name`.
    pub fn run_command(
        &self,
        kind: &str,
        name: &str,
        words: Vec<OsString>,
        grants: Grants,
        variables: Vec<(String, OsString)>,
    ) -> Result<Option<CommandFailure>> {
        let engine = self.engine;
        let launch = Launch {
            words,
            variables,
            grants,
            dir: &self.dir,
            exchange: &self.exchange,
            stdin: "",
            transcript: &engine.repo.state().next_transcript(self.ticket, kind)?,
            timeout: engine.config.command_timeout(),
            grace: Duration::ZERO,
            cancel: &engine.cancel,
        };
        let activity = |detail: &str| engine.activity(self.ticket, detail);
        let failure = engine.untrusted(self.ticket, || {
            engine.launcher.run_command(&launch, &activity)
        })?;
        Ok(failure.map(
            |CommandEnd {
                 end,
                 output,
                 denial,
             }| {
                // It is cut only after this, or the cut could leave most of a secret.
                let output = text::tail(&engine.secrets().redact(&output), MAX_FAILURE_BYTES);
                let report = format!("{name} {}\n{output}", end.failure().unwrap_or_default());
                CommandFailure {
                    report: report.trim_end().into(),
                    status: end.code(),
                    denial,
                }
            },
        ))
    }
}

/// Copies the file `from` to `path` in the worktree at `dir`.
fn copy_into(from: &Path, dir: &Path, path: &Path) -> io::Result<()> {
    let to = dir.join(path);
    let folder = to.parent().unwrap_or(dir);
    // The code may have a link where the file or its folder is to go, and the copy must not follow that.
    if !qrspi_io::folders::real_path(folder).starts_with(dir.canonicalize()?) {
        return Err(io::Error::other(
            "its folder is a link that leads out of the worktree",
        ));
    }
    fs::create_dir_all(folder)?;
    let _ = fs::remove_file(&to);
    fs::copy(from, &to).map(drop)
}
