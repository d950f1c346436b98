//! Git's settings, as they were when the repository was opened.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gix::bstr::BString;
use qrspi_model::{Context, Result};

use crate::Repo;

impl Repo {
    /// Every setting, with its key in lower case. A key may come often.
    pub fn settings(&self) -> &[(String, String)] {
        &self.config
    }

    /// The last value of `key` among [`Repo::settings`].
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.config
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
        let scoped = self.config.iter().zip(&self.scopes);
        scoped
            .filter(|(_, scope)| scopes.contains(&scope.as_str()))
            .map(|(setting, _)| setting)
    }

    /// The value of `core.hooksPath` that the user's own git goes by. qrspi's git overrides it, to run no hook.
    pub fn hooks_path(&self) -> Option<&str> {
        let stored = self.user_settings().chain(self.clone_settings());
        stored
            .filter(|(key, _)| key == "core.hookspath")
            .last()
            .map(|(_, value)| value.as_str())
    }

    /// The commands of the filters, such as that of LFS, that files pass through on their way in and out of git.
    pub fn filter_commands(&self) -> impl Iterator<Item = (&str, &str)> {
        self.config.iter().filter_map(|(key, command)| {
            let (name, kind) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            matches!(kind, "clean" | "smudge" | "process").then_some((name, command.as_str()))
        })
    }

    /// The files that the settings come from.
    pub fn setting_files(&self) -> Result<Vec<PathBuf>> {
        let listing = self
            .git
            .run(&["config", "--list", "--show-origin", "--name-only", "-z"])?;
        let files: BTreeSet<_> = listing
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("file:"))
            .collect();
        Ok(files
            .into_iter()
            .map(|file| self.checkout().join(file))
            .collect())
    }
}

/// The text of a file that holds `settings`.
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
        let pushed = file
            .new_section(section, subsection)
            .and_then(|mut new| new.push(name, value.as_str()).map(drop));
        pushed.context(format_args!("can't copy git's setting {section}.{name}"))?;
    }
    Ok(file.to_bstring().to_string())
}
