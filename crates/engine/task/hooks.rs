//! Runs the clone's `pre-commit` and `commit-msg` hooks on a slice, confined like any other
//! command.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qrspi_agent::hooks::{files_in, lacks_program, private_files, programs_named};
use qrspi_agent::{Denial, Grants};
use qrspi_git::Repo;
use qrspi_io::text;
use qrspi_model::{Context, Oid, Result, Running};
use qrspi_persist::ignored_in_checkout;
use regex::Regex;

use super::commands::{self, CommandFailure, Program};
use super::confinement::config_path;
use super::runner::Runner;
use super::workspace::{Workspace, read_plain_file};

const PRE_COMMIT: &str = "pre-commit";
const COMMIT_MSG: &str = "commit-msg";

const TURN_OFF: &str = "set `hooks = false` in .qrspi/config.toml";

/// What a hook says, with nothing to judge yet, when one of its programs is not there.
static MISSING_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)not found|not installed|no such file|no module named|cannot find module|can't (?:find|open)")
        .expect("the pattern is sound")
});

/// What came of running a hook.
pub(crate) enum HookOutcome<T = ()> {
    /// It has no objection, or there is no such hook.
    Passed(T),
    /// It objects to the code, with this report. Only the first line may be published, since the
    /// rest may quote a secret.
    Refused(String),
    /// It can't do its job, and no agent could mend that. This says why, and gives the cure.
    Blocked(String),
}

/// The names of the hooks that run on a slice.
pub(crate) fn installed(runner: &Runner) -> Vec<&'static str> {
    [PRE_COMMIT, COMMIT_MSG]
        .into_iter()
        .filter(|name| find(runner, name).is_some())
        .collect()
}

pub(super) fn has_pre_commit(runner: &Runner) -> bool {
    find(runner, PRE_COMMIT).is_some()
}

/// Runs both hooks with nothing staged, to see whether they can do their job. Gives the commit's
/// `message` as `commit-msg` has left it.
pub(crate) fn rehearse(workspace: &Workspace<'_>, message: &str) -> Result<HookOutcome<String>> {
    if let Some(failure) = run(workspace, PRE_COMMIT, None)? {
        // Git gives 128 when it can't go on. With nothing staged, no code can be the cause.
        let git_gave_up = failure.status == Some(128);
        if cannot_start(&failure) || git_gave_up || MISSING_PROGRAM.is_match(&failure.report) {
            return Ok(HookOutcome::Blocked(explain_blocked(&failure)));
        }
    }
    // The message is qrspi's and not the agent's, so a refusal needs a person.
    Ok(match commit_msg(workspace, message)? {
        HookOutcome::Refused(why) => HookOutcome::Blocked(format!(
            "{why}; write one that it takes in .qrspi-templates/commits/ (`qrspi init --templates` \
             copies those out), or {TURN_OFF}"
        )),
        outcome => outcome,
    })
}

/// Runs `pre-commit` with the code of `tree` staged, where the agent began at `start`.
pub(super) fn pre_commit(
    workspace: &Workspace<'_>,
    start: &Oid,
    tree: &Oid,
) -> Result<HookOutcome> {
    workspace.worktree.stage(tree)?;
    let failure = run(workspace, PRE_COMMIT, None);
    workspace.worktree.stage(start)?;
    let Some(failure) = failure? else {
        return Ok(HookOutcome::Passed(()));
    };
    let changed = workspace.runner.repo.objects().changed_paths(start, tree)?;
    if cannot_start(&failure) || lacks_program(&failure.report, &workspace.dir, &changed) {
        return Ok(HookOutcome::Blocked(explain_blocked(&failure)));
    }
    Ok(HookOutcome::Refused(failure.report))
}

/// Runs `commit-msg`, and gives `message` as that has left it.
pub(super) fn commit_msg(workspace: &Workspace<'_>, message: &str) -> Result<HookOutcome<String>> {
    if find(workspace.runner, COMMIT_MSG).is_none() {
        return Ok(HookOutcome::Passed(message.into()));
    }
    let file = workspace.exchange.join("COMMIT_EDITMSG");
    fs::write(&file, format!("{message}\n")).context("can't write the commit's message")?;
    let failure = run(workspace, COMMIT_MSG, Some(&file))?;
    let edited = read_plain_file(&file).and_then(|bytes| text::decode(&bytes));
    let _ = fs::remove_file(&file);
    Ok(match failure {
        None => HookOutcome::Passed(
            workspace
                .runner
                .secrets
                .redact(edited.as_deref().unwrap_or(message)),
        ),
        Some(failure) if cannot_start(&failure) => HookOutcome::Blocked(explain_blocked(&failure)),
        Some(failure) => HookOutcome::Refused(format!(
            "the commit-msg hook refuses the message \"{}\"{}",
            message.lines().next().unwrap_or_default(),
            last_words(&failure),
        )),
    })
}

/// Where git looks for the clone's hooks.
pub(super) fn folder(runner: &Runner) -> PathBuf {
    match runner.repo.hooks_path() {
        Some(path) => config_path(&runner.env, &runner.repo, Path::new(path)),
        None => runner.repo.common_dir().join("hooks"),
    }
}

/// The clone's hook called `name`, if git would run it and the config lets qrspi.
fn find(runner: &Runner, name: &str) -> Option<PathBuf> {
    if runner.project.config.hooks == Some(false) {
        return None;
    }
    let hook = folder(runner).join(name);
    let metadata = hook.metadata().ok()?;
    (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then_some(hook)
}

fn run(
    workspace: &Workspace<'_>,
    name: &str,
    argument: Option<&Path>,
) -> Result<Option<CommandFailure>> {
    let runner = workspace.runner;
    let Some(hook) = find(runner, name) else {
        return Ok(None);
    };
    runner
        .reporter
        .running(workspace.ticket, Running::Hook { name: name.into() });
    // The shell runs a hook that has no `#!` line, as git does. It also gives an exit status for a
    // hook that can't be started.
    let mut words: Vec<_> = ["/bin/sh", "-c", r#""$0" "$@""#].map(OsString::from).into();
    words.push(hook.clone().into());
    words.extend(argument.map(OsString::from));

    // A hook's tools are often installed in the checkout. The worktree's own come first, if
    // `setup` has made any.
    let users_path: Vec<_> = split_paths(runner.env.get("PATH").unwrap_or_default()).collect();
    let mut path = Vec::new();
    let mut read = programs_of(&runner.repo, &hook);
    for folder in &users_path {
        if let Ok(within) = folder.strip_prefix(runner.repo.checkout()) {
            path.push(workspace.dir.join(within));
            read.push(installation(folder).into());
        }
    }
    path.extend(users_path);
    // A hook may run others, from its own folder or from the git folder's.
    let hooks_folder = folder(runner);
    for folder in [&hooks_folder, &runner.repo.common_dir().join("hooks")] {
        for other in files_in(folder) {
            read.extend(programs_of(&runner.repo, &other));
        }
    }
    let hidden = private_files(&read, &ignored_in_checkout(&runner.repo));

    let program = Program {
        kind: name,
        name: format!("the {name} hook"),
        words,
        grants: Grants {
            read,
            hidden,
            ..Grants::default()
        },
        variables: vec![(
            "PATH".into(),
            join_paths(path).context("can't set the hook's PATH")?,
        )],
    };
    let secrets = runner.secrets.get();
    let is_secret = |key: &str, value: &str| secrets.are_in_git_setting(key, value);
    workspace
        .worktree
        .with_clones_hooks(&hooks_folder, is_secret, || {
            commands::run(workspace, program)
        })
}

/// What `hook` needs to read of the user's checkout and git folder in order to run.
fn programs_of(repo: &Repo, hook: &Path) -> Vec<PathBuf> {
    let folder = hook.parent().unwrap_or(hook);
    // Husky's hooks are in `.husky/_`, and run the scripts of the same names in `.husky`.
    let own_folder = folder
        .parent()
        .filter(|_| folder.ends_with("_"))
        .unwrap_or(folder);
    let target = hook.canonicalize().unwrap_or_else(|_| hook.to_owned());
    let script = text::read(hook).ok().flatten().unwrap_or_default();

    let mut programs = vec![
        own_folder.to_owned(),
        target.parent().unwrap_or(folder).to_owned(),
        target.clone(),
    ];
    programs.extend(programs_named(repo.home(), &script, Some(folder)));
    programs.extend(programs_named(repo.home(), &script, target.parent()));
    programs.retain(|path| !repo.checkout().starts_with(path));
    programs
}

/// The virtual environment or `node_modules` that holds a folder of programs, or else that folder.
fn installation(programs: &Path) -> &Path {
    let is_installation =
        |folder: &&Path| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").is_file();
    programs
        .parent()
        .filter(is_installation)
        .unwrap_or(programs)
}

/// The shell gives 126 and 127 for a program that it can't run or find.
fn cannot_start(failure: &CommandFailure) -> bool {
    matches!(failure.status, Some(126 | 127))
        || matches!(
            failure.denial,
            Some(Denial::Hidden(_) | Denial::ReadOnly(_) | Denial::UnfetchedHistory)
        )
}

fn explain_blocked(failure: &CommandFailure) -> String {
    let problem = format!("{}{}", failure.headline(), last_words(failure));
    match &failure.denial {
        Some(denial) => format!("{problem}, and {denial}; or {TURN_OFF}"),
        None => format!(
            "{problem}, so it can't start; install what it needs, have `setup` do that, or \
             {TURN_OFF}"
        ),
    }
}

/// The last line that a hook printed, in brackets.
fn last_words(failure: &CommandFailure) -> String {
    let printed = failure.report.lines().skip(1);
    match printed.filter(|line| !line.trim().is_empty()).last() {
        Some(line) => format!(" ({})", text::one_line(line, 200)),
        None => String::new(),
    }
}
