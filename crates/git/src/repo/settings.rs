//! Git's settings, as they were when the repository was opened.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gix::bstr::BString;
use qrspi_model::{Context, Result, TicketId};

use crate::repo::Repo;

impl Repo {
    /// Every setting, with its key in lower case. A key may come often.
    pub fn settings(&self) -> &[(String, String)] {
        &self.settings
    }

    /// The last value of `key` among [`Repo::settings`].
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings
            .iter()
            .rfind(|(other, _)| other == key)
            .map(|(_, value)| value.as_str())
    }

    /// The settings of the system and of the user, which any clone of theirs has.
    pub fn user_settings(&self) -> impl Iterator<Item = &(String, String)> {
        self.settings_in(&["system", "global"])
    }

    /// The settings of this clone alone.
    pub fn clone_settings(&self) -> impl Iterator<Item = &(String, String)> {
        self.settings_in(&["local", "worktree"])
    }

    fn settings_in(&self, scopes: &[&str]) -> impl Iterator<Item = &(String, String)> {
        let scoped = self.settings.iter().zip(&self.scopes);
        scoped
            .filter(|(_, scope)| scopes.contains(&scope.as_str()))
            .map(|(setting, _)| setting)
    }

    /// The value of `core.hooksPath` that the user's own git uses. qrspi's git overrides it, so as
    /// to run no hook.
    pub fn hooks_path(&self) -> Option<&str> {
        let stored = self.user_settings().chain(self.clone_settings());
        stored
            .filter(|(key, _)| key == "core.hookspath")
            .last()
            .map(|(_, value)| value.as_str())
    }

    /// The name and command of each filter, such as that of LFS, that files pass through on their
    /// way in and out of git.
    pub fn filter_commands(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.iter().filter_map(|(key, command)| {
            let (name, kind) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            matches!(kind, "clean" | "smudge" | "process").then_some((name, command.as_str()))
        })
    }

    /// Whether some objects are fetched only when git asks for them, which gix never does.
    pub(crate) fn is_partial(&self) -> bool {
        self.settings
            .iter()
            .any(|(key, _)| key.ends_with(".promisor"))
    }

    /// The files that the settings come from.
    pub fn setting_files(&self) -> Result<Vec<PathBuf>> {
        let args = ["config", "--list", "--show-origin", "--name-only", "-z"];
        let listing = self.git.run(&args)?;
        let files: BTreeSet<_> = listing
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("file:"))
            .collect();
        let paths = files.into_iter().map(|file| self.checkout().join(file));
        Ok(paths.collect())
    }

    /// Runs `work`, which starts a program that `ticket`'s agent controls, with no sandbox.
    ///
    /// If that changes a setting that can name a program or a server, every later git call fails.
    pub fn watching_settings<T>(
        &self,
        ticket: &TicketId,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(guard) = self.git.guard() else {
            return work();
        };
        let before = guard.take_snapshot()?;
        self.state().set_settings_snapshot(ticket, Some(&before))?;
        let outcome = work();
        if guard.is_unchanged_since(&before) {
            self.state().set_settings_snapshot(ticket, None)?;
        }
        outcome
    }
}

/// The text of a config file that holds `settings`.
pub fn config_text<'a>(settings: impl IntoIterator<Item = &'a (String, String)>) -> Result<String> {
    let mut file = gix::config::File::default();
    for (key, value) in settings {
        let Some((path, name)) = key.rsplit_once('.') else {
            continue;
        };
        let (section, subsection) = match path.split_once('.') {
            Some((section, subsection)) => (section, Some(BString::from(subsection))),
            None => (path, None),
        };
        let cant_copy = format!("can't copy git's setting {section}.{name}");
        let mut new_section = file.new_section(section, subsection).context(&cant_copy)?;
        new_section.push(name, value.as_str()).context(&cant_copy)?;
    }
    Ok(file.to_bstring().to_string())
}
