//! The `.git` that an agent finds in its worktree: a repository of its own, which borrows the clone's objects.
//!
//! Git works there as anywhere, but the commits, branches, stashes, hooks and settings that come of it never reach the
//! user's clone. qrspi writes it afresh for each task, and runs no git in it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use qrspi_git::{Repo, config_text};
use qrspi_io::folders;
use qrspi_io::url::login_in;
use qrspi_model::{Context, Oid, Result};

use super::filters;

/// The starts of the keys of the clone's settings that decide how files look to git, or who commits.
const COPIED: [&str; 10] = [
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.filemode",
    "core.precomposeunicode",
    "core.symlinks",
    "extensions.objectformat",
    "filter.",
    "user.email",
    "user.name",
];

/// The files of the clone's git folder that decide the same, or where its history ends.
const COPIED_FILES: [&str; 3] = ["info/attributes", "info/exclude", "shallow"];

const ALTERNATES: &str = "objects/info/alternates";

pub(super) struct AgentRepo<'a> {
    pub repo: &'a Repo,
    pub path: PathBuf,
    /// The branches and tags to show besides `HEAD`, by their full names.
    pub refs: &'a BTreeMap<String, Oid>,
}

impl AgentRepo<'_> {
    pub fn exists(&self) -> bool {
        self.path
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir())
    }

    /// Whether qrspi made it for a clone in this one's place.
    pub fn borrows_from_clone(&self) -> bool {
        fs::read_to_string(self.path.join(ALTERNATES)).is_ok_and(|text| text == self.alternates())
    }

    fn alternates(&self) -> String {
        format!("{}\n", self.repo.common_dir().join("objects").display())
    }

    /// Whether somebody has committed or stashed in it since it was made at `head`.
    pub fn has_history(&self, head: &Oid) -> bool {
        let has_branches = fs::read_dir(self.path.join("refs/heads"))
            .is_ok_and(|mut entries| entries.next().is_some());
        let has_moved = read_head(&self.path).is_some_and(|found| found != head.as_str());
        self.exists() && (has_moved || has_branches || self.has_stash())
    }

    /// Whether it holds work that the worktree's files do not show.
    pub fn has_stash(&self) -> bool {
        self.exists() && self.path.join("refs/stash").exists()
    }

    /// Makes it a repository at `head`, with the index of the worktree's `entry` in the clone.
    pub fn renew(&self, entry: &Path, head: &Oid) -> Result<()> {
        let config = config_text(&self.settings())?;
        self.write(entry, head, &config)
            .context(format_args!("can't write {}", self.path.display()))
    }

    fn write(&self, entry: &Path, head: &Oid, config: &str) -> io::Result<()> {
        let path = &self.path;
        let clone = self.repo.common_dir();
        self.clear()?;
        for folder in ["refs", "info", "objects/info"] {
            fs::create_dir_all(path.join(folder))?;
        }
        fs::write(path.join(ALTERNATES), self.alternates())?;
        for file in COPIED_FILES
            .into_iter()
            .filter(|file| clone.join(file).is_file())
        {
            fs::copy(clone.join(file), path.join(file))?;
        }
        filters::link_data(self.repo, path)?;
        fs::write(path.join("config"), config)?;
        let refs: String = self
            .refs
            .iter()
            .map(|(name, target)| format!("{target} {name}\n"))
            .collect();
        fs::write(path.join("packed-refs"), refs)?;
        if let Ok(index) = fs::metadata(entry.join("index")) {
            fs::copy(entry.join("index"), path.join("index"))?;
            // Git tells by the index's time which files it must read again.
            File::open(path.join("index"))?.set_modified(index.modified()?)?;
        }
        fs::write(path.join("HEAD"), format!("{head}\n"))
    }

    /// Leaves a folder with nothing in it but its submodules, so that no link of an agent's is written through.
    fn clear(&self) -> io::Result<()> {
        if !self.exists() {
            folders::remove(&self.path)?;
            return fs::create_dir(&self.path);
        }
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name() != "modules" {
                folders::remove(&entry.path())?;
            }
        }
        Ok(())
    }

    fn settings(&self) -> Vec<(String, String)> {
        let setting = |key: &str, value: &str| (key.to_owned(), value.to_owned());
        let mut settings = vec![
            setting("core.repositoryformatversion", "1"),
            setting("submodule.active", "."),
        ];
        let is_copied =
            |(key, _): &&(String, String)| COPIED.iter().any(|start| key.starts_with(start));
        settings.extend(self.repo.clone_settings().filter(is_copied).cloned());
        // A submodule's address may be relative to this.
        let url = self
            .repo
            .remote()
            .and_then(|remote| self.repo.setting(&format!("remote.{remote}.url")));
        settings.extend(
            url.filter(|url| login_in(url).is_none())
                .map(|url| setting("remote.origin.url", url)),
        );
        settings
    }
}

/// What `HEAD` holds in a git folder that an agent could write to. No git is run there.
pub(super) fn read_head(git_dir: &Path) -> Option<String> {
    let file = git_dir.join("HEAD");
    file.symlink_metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() < 1024)?;
    Some(fs::read_to_string(file).ok()?.trim().to_owned())
}
