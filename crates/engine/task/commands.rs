//! Runs the project's own commands in a workspace, confined: `setup`, `format` and the checks.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use qrspi_agent::{CommandEnd, Denial, Grants, Launch};
use qrspi_io::text;
use qrspi_model::{Context, Oid, Result, Running};

use super::workspace::Workspace;

/// How much of the end of a failed command's output is shown.
const MAX_FAILURE_BYTES: usize = 6000;

/// A program to run in a workspace.
pub(super) struct Program<'a> {
    /// What its transcript is named after.
    pub kind: &'a str,
    /// What a report of its failure calls it.
    pub name: String,
    pub words: Vec<OsString>,
    pub grants: Grants,
    pub variables: Vec<(String, OsString)>,
}

/// A command that failed.
pub(crate) struct CommandFailure {
    /// Which command failed and how, and then the end of its output. It holds no known secret.
    pub report: String,
    /// Its exit status, if it ended by itself.
    pub status: Option<i32>,
    /// What the sandbox kept from it, if that looks like the cause.
    pub denial: Option<Denial>,
}

/// A worktree after `copy` and `setup`.
pub(crate) struct Prepared {
    /// The tree of its files.
    pub files: Oid,
    pub setup_failure: Option<CommandFailure>,
}

impl CommandFailure {
    /// The first line of the report.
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

/// Brings in the `copy` files and runs `setup`, where the code of `start` has just been checked
/// out.
pub(crate) fn prepare(workspace: &Workspace<'_>, start: &Oid) -> Result<Prepared> {
    let runner = workspace.runner;
    let config = &runner.project.config;
    if config.setup.is_none() && config.copy.is_empty() {
        return unprepared(workspace, start);
    }
    let (setup_failure, files) = workspace.worktree.generating(|| {
        for path in &config.copy {
            let from = runner.repo.checkout().join(path);
            copy_into(&from, &workspace.dir, path)
                .context(format_args!("can't copy {}", from.display()))
                .map_err(|error| error.hint("make the file, or take it out of `copy`"))?;
        }
        let Some(setup) = &config.setup else {
            return Ok(None);
        };
        runner.reporter.running(
            workspace.ticket,
            Running::Setup {
                command: setup.clone(),
            },
        );
        shell(
            workspace,
            "setup",
            setup,
            &[],
            Grants::for_setup(&runner.env),
        )
    })?;
    Ok(Prepared {
        files,
        setup_failure,
    })
}

/// A worktree that holds the code of `start`, and nothing more.
pub(crate) fn unprepared(workspace: &Workspace<'_>, start: &Oid) -> Result<Prepared> {
    let files = workspace.worktree.files_of(start)?;
    Ok(Prepared {
        files,
        setup_failure: None,
    })
}

/// Runs `format` on `files`, and says whether there was anything to run. Its failure is only a
/// warning, since `verify` is where style is enforced.
pub(crate) fn format(workspace: &Workspace<'_>, files: &[String]) -> Result<bool> {
    let runner = workspace.runner;
    let Some(command) = runner
        .project
        .config
        .format
        .as_ref()
        .filter(|_| !files.is_empty())
    else {
        return Ok(false);
    };
    runner.reporter.running(
        workspace.ticket,
        Running::Format {
            command: command.clone(),
        },
    );
    if let Some(failure) = shell(workspace, "format", command, files, Grants::default())? {
        let mut warning = runner.secrets.summarize(&failure.report);
        if let Some(denial) = &failure.denial {
            warning += &format!(", and {denial}");
        }
        runner.reporter.warn(workspace.ticket, warning);
    }
    Ok(true)
}

/// Runs one `Done when` or `verify` command.
pub(super) fn check(workspace: &Workspace<'_>, command: &str) -> Result<Option<CommandFailure>> {
    workspace.runner.reporter.running(
        workspace.ticket,
        Running::Check {
            command: command.into(),
        },
    );
    shell(workspace, "check", command, &[], Grants::default())
}

/// Runs `script` under `sh`, with `arguments` as `"$@"`.
fn shell(
    workspace: &Workspace<'_>,
    kind: &str,
    script: &str,
    arguments: &[String],
    grants: Grants,
) -> Result<Option<CommandFailure>> {
    let mut words: Vec<_> = ["/bin/sh", "-c", script, "sh"].map(OsString::from).into();
    words.extend(arguments.iter().map(OsString::from));
    let name = format!("`{}`", workspace.runner.secrets.redact(script));
    run(
        workspace,
        Program {
            kind,
            name,
            words,
            grants,
            variables: Vec::new(),
        },
    )
}

/// Runs `program`, and gives how it failed, if it did.
pub(super) fn run(
    workspace: &Workspace<'_>,
    program: Program<'_>,
) -> Result<Option<CommandFailure>> {
    let runner = workspace.runner;
    let ticket = workspace.ticket;
    let launch = Launch {
        words: program.words,
        variables: program.variables,
        grants: program.grants,
        dir: &workspace.dir,
        exchange: &workspace.exchange,
        stdin: "",
        dialogue: None,
        transcript: &runner.repo.state().next_transcript(ticket, program.kind)?,
        timeout: runner.project.config.command_timeout(),
        grace: Duration::ZERO,
        cancel: &runner.cancel,
    };
    let activity = |detail: &str| runner.activity(ticket, detail);
    let failure = runner.untrusted(ticket, || runner.launcher.run_command(&launch, &activity))?;
    let Some(CommandEnd {
        end,
        output,
        denial,
    }) = failure
    else {
        return Ok(None);
    };
    // The output is redacted before it is cut, or the cut could leave most of a secret.
    let output = text::tail(&runner.secrets.redact(&output), MAX_FAILURE_BYTES);
    let report = format!(
        "{} {}\n{output}",
        program.name,
        end.failure().unwrap_or_default()
    );
    Ok(Some(CommandFailure {
        report: report.trim_end().into(),
        status: end.code(),
        denial,
    }))
}

/// Copies the file `from` to `path` in the worktree at `dir`.
fn copy_into(from: &Path, dir: &Path, path: &Path) -> io::Result<()> {
    let to = dir.join(path);
    let folder = to.parent().unwrap_or(dir);
    // The code may have a link where the file or its folder is to go, and that is not followed.
    if !qrspi_io::folders::real_path(folder).starts_with(dir.canonicalize()?) {
        return Err(io::Error::other(
            "its folder is a link that leads out of the worktree",
        ));
    }
    fs::create_dir_all(folder)?;
    let _ = fs::remove_file(&to);
    fs::copy(from, &to)?;
    Ok(())
}
