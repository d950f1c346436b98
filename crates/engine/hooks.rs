//! Runs the clone's `pre-commit` and `commit-msg` hooks on a slice, confined like any other command.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qrspi_agent::{Grants, hooks};
use qrspi_io::text;
use qrspi_model::{Context, Oid, Result};
use regex::Regex;

use crate::Engine;
use crate::commands::CommandFailure;
use crate::confinement::{config_path, programs_named};
use crate::workspace::Workspace;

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
    /// It objects to the code, with this report. Only the first line may be published: the rest may quote a secret.
    Refused(String),
    /// It can't do its job, and no agent could mend that. This says why, and gives the cure.
    Blocked(String),
}

impl Engine {
    /// Where git looks for the clone's hooks.
    pub(crate) fn hooks_folder(&self) -> PathBuf {
        match self.repo.hooks_path() {
            Some(path) => config_path(&self.env, &self.repo, Path::new(path)),
            None => self.repo.common_dir().join("hooks"),
        }
    }

    /// The clone's hook called `name`, if git would run it and the config lets qrspi.
    pub(crate) fn hook(&self, name: &str) -> Option<PathBuf> {
        let hook = self.hooks_folder().join(name);
        let is_program = hook
            .metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
        (is_program && self.config.hooks != Some(false)).then_some(hook)
    }
}

impl Workspace<'_> {
    /// Runs `pre-commit` with nothing staged, to see whether it can start. If it can't, says why.
    pub fn try_pre_commit(&self) -> Result<Option<String>> {
        let Some(failure) = self.run_hook("pre-commit", None)? else {
            return Ok(None);
        };
        // Git gives 128 when it can't go on. With nothing staged, no code is the cause.
        let cannot_start = is_blocked(&failure)
            || failure.status == Some(128)
            || MISSING_PROGRAM.is_match(&failure.report);
        Ok(cannot_start.then(|| self.blocked(&failure)))
    }

    /// Runs `pre-commit` with the code of `tree` staged, where the agent began at `start`.
    pub fn pre_commit(&self, start: &Oid, tree: &Oid) -> Result<HookOutcome> {
        self.worktree.stage(tree)?;
        let failure = self.run_hook("pre-commit", None);
        self.worktree.stage(start)?;
        let changed = self.engine.repo.objects().changed_paths(start, tree)?;
        Ok(match failure? {
            None => HookOutcome::Passed(()),
            Some(failure) if hooks::lacks_program(&failure.report, &self.dir, &changed) => {
                HookOutcome::Blocked(self.blocked(&failure))
            }
            Some(failure) if is_blocked(&failure) => HookOutcome::Blocked(self.blocked(&failure)),
            Some(failure) => HookOutcome::Refused(failure.report),
        })
    }

    /// Runs `commit-msg` on `message`, and gives it as the hook has left it. The message is qrspi's and not the
    /// agent's, so a refusal needs a person.
    pub fn commit_msg(&self, message: &str) -> Result<HookOutcome<String>> {
        if self.engine.hook("commit-msg").is_none() {
            return Ok(HookOutcome::Passed(message.into()));
        }
        let file = self.exchange.join("COMMIT_EDITMSG");
        fs::write(&file, format!("{message}\n")).context("can't write the commit's message")?;
        let failure = self.run_hook("commit-msg", Some(&file))?;
        let edited =
            crate::workspace::read_plain_file(&file).and_then(|bytes| text::decode(&bytes));
        let _ = fs::remove_file(&file);
        Ok(match failure {
            None => HookOutcome::Passed(
                self.engine
                    .secrets()
                    .redact(edited.as_deref().unwrap_or(message)),
            ),
            Some(failure) if is_blocked(&failure) => HookOutcome::Blocked(self.blocked(&failure)),
            Some(failure) => HookOutcome::Blocked(format!(
                "the commit-msg hook refuses the message \"{}\"{}; write one that it takes in .qrspi-templates/commits/ \
                 (`qrspi init --templates` copies those out), or {TURN_OFF}",
                message.lines().next().unwrap_or_default(),
                last_words(&failure),
            )),
        })
    }

    fn blocked(&self, failure: &CommandFailure) -> String {
        let problem = format!("{}{}", failure.headline(), last_words(failure));
        match &failure.denial {
            Some(denial) => format!("{problem}, and {denial}; or {TURN_OFF}"),
            None => format!(
                "{problem}, so it can't start; install what it needs, have `setup` do that, or {TURN_OFF}"
            ),
        }
    }

    fn run_hook(&self, name: &str, argument: Option<&Path>) -> Result<Option<CommandFailure>> {
        let engine = self.engine;
        let Some(hook) = engine.hook(name) else {
            return Ok(None);
        };
        engine.running(self.ticket, format!("hook: {name}"));
        // As git does, the shell runs a hook that has no `#!` line, and gives a status for one that can't be started.
        let words = ["/bin/sh", "-c", r#""$0" "$@""#]
            .map(Path::new)
            .into_iter()
            .chain([&*hook])
            .chain(argument);
        let words = words.map(OsString::from).collect();

        // A hook's tools are often installed in the checkout. The worktree's own, if `setup` has made any, come first.
        let path = Vec::from_iter(split_paths(engine.env.get("PATH").unwrap_or_default()));
        let in_checkout: Vec<_> = path
            .iter()
            .filter(|folder| folder.starts_with(engine.checkout()))
            .cloned()
            .collect();
        let in_worktree = in_checkout
            .iter()
            .filter_map(|folder| Some(self.dir.join(folder.strip_prefix(engine.checkout()).ok()?)));
        let path = join_paths(in_worktree.chain(path.iter().cloned()))
            .context("can't set the hook's PATH")?;

        let read = [
            hook_programs(engine, &hook),
            in_checkout
                .iter()
                .map(|folder| installation(folder).into())
                .collect(),
        ];
        let mut read = read.concat();
        // A hook may run others, from its own folder or from the git folder's.
        let own_hooks = engine.repo.common_dir().join("hooks");
        for other in [
            hooks::files_in(&engine.hooks_folder()),
            hooks::files_in(&own_hooks),
        ]
        .concat()
        {
            read.extend(hook_programs(engine, &other));
        }
        let grants = Grants {
            hidden: hooks::private_files(&read, &qrspi_persist::ignored_in_checkout(&engine.repo)),
            read,
            ..Grants::default()
        };
        let title = format!("the {name} hook");
        let secrets = engine.secrets();
        self.worktree.with_clones_hooks(
            &engine.hooks_folder(),
            |key, value| secrets.are_in_git_setting(key, value),
            || self.run_command(name, &title, words, grants, vec![("PATH".into(), path)]),
        )
    }
}

/// What `hook` needs to read of the user's checkout and git folder in order to run.
fn hook_programs(engine: &Engine, hook: &Path) -> Vec<PathBuf> {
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
    programs.extend(programs_named(&engine.repo, &script, Some(folder)));
    programs.extend(programs_named(&engine.repo, &script, target.parent()));
    programs.retain(|path| !engine.checkout().starts_with(path));
    programs
}

/// The virtual environment or `node_modules` that a folder of programs belongs to, or else the folder itself.
fn installation(programs: &Path) -> &Path {
    let is_installation =
        |folder: &&Path| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").is_file();
    programs
        .parent()
        .filter(is_installation)
        .unwrap_or(programs)
}

/// The shell gives 126 and 127 for a program that it can't run or find.
fn is_blocked(failure: &CommandFailure) -> bool {
    matches!(failure.status, Some(126 | 127))
        || matches!(
            failure.denial,
            Some(
                qrspi_agent::Denial::Hidden(_)
                    | qrspi_agent::Denial::ReadOnly(_)
                    | qrspi_agent::Denial::UnfetchedHistory
            )
        )
}

/// The last line that a hook printed, in brackets.
fn last_words(failure: &CommandFailure) -> String {
    let last = failure
        .report
        .lines()
        .skip(1)
        .filter(|line| !line.trim().is_empty())
        .last();
    last.map_or(String::new(), |line| {
        format!(" ({})", text::one_line(line, 200))
    })
}
