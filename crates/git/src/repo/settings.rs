//! Git's settings, as they were when the repository was opened.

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
        self.stored_setting("core.hookspath")
    }

    /// The value of `key` in the user's or the clone's files, whatever qrspi sets for its own calls.
    pub(crate) fn stored_setting(&self, key: &str) -> Option<&str> {
        let stored = self.user_settings().chain(self.clone_settings());
        stored
            .filter(|(other, _)| other == key)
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
    pub fn setting_files(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.setting_files.iter();
        files.map(|file| self.checkout().join(file))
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
