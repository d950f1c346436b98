//! The `.git` that an agent finds in its worktree: a repository of its own, which borrows the
//! clone's objects.
//!
//! Git works there as anywhere, but the commits, branches, stashes, hooks and settings that come of
//! it never reach the user's clone. qrspi writes it afresh for each task. It runs no git in it,
//! since git would obey the settings there, and follows no link in it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qrspi_git::{Git, MAX_FILE_BYTES, Repo, Tags, config_text};
use qrspi_io::folders;
use qrspi_model::{Context, Oid, Result};
use walkdir::WalkDir;

use super::filters;
use super::settings::{self, Setting};
use super::spare::copy_index;

/// The files of the clone's git folder that decide how files look to git, or where history ends.
const COPIED_FILES: [&str; 3] = ["info/attributes", "info/exclude", "shallow"];

const ALTERNATES: &str = "objects/info/alternates";

/// The refs that the repository has besides its own branch.
#[derive(Clone)]
pub(super) struct ShownRefs {
    pub trunk_name: String,
    /// The commit that stands for trunk.
    pub trunk: Oid,
    pub tags: Arc<Tags>,
}

/// A file that was added or changed with `git add`.
pub(super) struct StagedFile {
    pub path: PathBuf,
    blob: Oid,
}

pub(super) struct AgentRepo<'a> {
    pub repo: &'a Repo,
    pub path: PathBuf,
}

impl AgentRepo<'_> {
    pub fn exists(&self) -> bool {
        let metadata = self.path.symlink_metadata();
        metadata.is_ok_and(|metadata| metadata.is_dir())
    }

    pub fn index(&self) -> PathBuf {
        self.path.join("index")
    }

    /// Whether qrspi made it for a clone in this one's place.
    pub fn borrows_from_clone(&self) -> bool {
        self.read(ALTERNATES) == self.alternates()
    }

    fn alternates(&self) -> String {
        format!("{}\n", self.repo.common_dir().join("objects").display())
    }

    /// Whether somebody has committed or stashed in it. The reflogs count too, since a commit may
    /// be on no branch.
    pub fn has_own_commits(&self) -> bool {
        if !self.exists() {
            return false;
        }
        // Refs in this format can't be read here, so they may name anything.
        if self.path.join("reftable").exists() {
            return true;
        }
        let mut lines = Vec::new();
        for place in [
            "HEAD",
            "refs/heads",
            "refs/stash",
            "logs/HEAD",
            "logs/refs/heads",
        ] {
            let walk = WalkDir::new(self.path.join(place)).follow_root_links(false);
            for entry in walk.into_iter().flatten() {
                let text = read_plain_file(entry.path()).unwrap_or_default();
                lines.extend(text.lines().map(str::to_owned));
            }
        }
        for line in self.read("packed-refs").lines() {
            if line.contains(" refs/heads/") || line.ends_with(" refs/stash") {
                lines.push(line.to_owned());
            }
        }
        // A line of a reflog starts with two ids. The first is all zeros for a new ref.
        let words = lines.iter().flat_map(|line| line.split(' ').take(2));
        let ids = words.filter(|word| word.contains(|digit| digit != '0'));
        let objects = self.repo.objects();
        ids.filter_map(|id| id.parse::<Oid>().ok())
            .any(|commit| !objects.has(&commit))
    }

    pub fn has_stash(&self) -> bool {
        let is_packed = || self.read("packed-refs").contains(" refs/stash\n");
        self.exists() && (self.path.join("refs/stash").exists() || is_packed())
    }

    /// Whether its index has content that the clone lacks. `git` works in the worktree's entry.
    pub fn has_own_staged_content(&self, git: &Git) -> bool {
        let folders = fs::read_dir(self.path.join("objects"))
            .into_iter()
            .flatten();
        let has_objects = folders.flatten().any(|entry| entry.file_name() != "info");
        if !self.exists() || !has_objects {
            return false;
        }
        let objects = self.repo.objects();
        match self.staged(git) {
            Ok(staged) => staged.iter().any(|file| !objects.has(&file.blob)),
            // An index that can't be read may hold anything.
            Err(_) => true,
        }
    }

    /// The files in its index that differ from the `HEAD` of the entry in which `git` works.
    pub fn staged(&self, git: &Git) -> Result<Vec<StagedFile>> {
        let index = self.index();
        if !index.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Ok(Vec::new());
        }
        let listing = git.clone().with_var("GIT_INDEX_FILE", index).bytes(&[
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            "--diff-filter=AMT",
            "--ignore-submodules",
            "--ita-invisible-in-index",
            "HEAD",
            "--",
        ])?;
        // Each file has two fields: `:<old mode> <new mode> <old id> <new id> <status>`, and a
        // path.
        let mut fields = listing.split(|byte| *byte == 0);
        let mut staged = Vec::new();
        while let Some(summary) = fields.next()
            && let Some(path) = fields.next()
        {
            let summary = String::from_utf8_lossy(summary);
            staged.push(StagedFile {
                path: OsStr::from_bytes(path).into(),
                blob: summary.split(' ').nth(3).unwrap_or_default().parse()?,
            });
        }
        Ok(staged)
    }

    /// Makes it a repository with a copy of `index`, on `branch`, which is at `head`.
    pub fn renew(
        &self,
        index: &Path,
        branch: &str,
        head: &Oid,
        shown: Option<&ShownRefs>,
    ) -> Result<()> {
        let config = config_text(&settings::for_agents(self.repo))?;
        let write = || {
            self.clear()?;
            self.borrow_from_clone()?;
            fs::write(self.path.join("config"), config)?;
            if index.exists() {
                copy_index(index, &self.index())?;
            }
            self.write_refs(branch, head, shown)
        };
        write().context(format_args!("can't write {}", self.path.display()))
    }

    /// Leaves a folder with nothing in it but its submodules, so that no link of an agent's is
    /// written through.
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

    fn borrow_from_clone(&self) -> io::Result<()> {
        for folder in ["info", "objects/info"] {
            fs::create_dir_all(self.path.join(folder))?;
        }
        fs::write(self.path.join(ALTERNATES), self.alternates())?;
        for file in COPIED_FILES {
            let original = self.repo.common_dir().join(file);
            if original.is_file() {
                fs::copy(original, self.path.join(file))?;
            }
        }
        filters::link_data(self.repo, &self.path)
    }

    fn write_refs(&self, branch: &str, head: &Oid, shown: Option<&ShownRefs>) -> io::Result<()> {
        let origin = self.path.join("refs/remotes/origin");
        fs::create_dir_all(&origin)?;
        let mut refs = BTreeMap::from([(format!("refs/heads/{branch}"), head)]);
        if let Some(shown) = shown {
            let remote_trunk = format!("refs/remotes/origin/{}", shown.trunk_name);
            fs::write(origin.join("HEAD"), format!("ref: {remote_trunk}\n"))?;
            refs.insert(remote_trunk, &shown.trunk);
            refs.insert(format!("refs/heads/{}", shown.trunk_name), &shown.trunk);
        }
        let tags = shown.into_iter().flat_map(|shown| &*shown.tags);
        let mut lines = String::new();
        for (name, id) in refs.iter().map(|(name, id)| (name, *id)).chain(tags) {
            lines.extend([id.as_str(), " ", name, "\n"]);
        }
        fs::write(self.path.join("packed-refs"), lines)?;
        fs::write(
            self.path.join("HEAD"),
            format!("ref: refs/heads/{branch}\n"),
        )
    }

    /// Calls `run` while it has these `settings` too, and a link to the clone's `hooks` folder.
    pub fn with_hooks<T>(
        &self,
        settings: &[Setting],
        run: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let failed = format!("can't write {}", self.path.display());
        let own_config = self.read("config");
        let hooks_config = format!("{own_config}\n{}", config_text(settings)?);
        self.reset_hooks_and_config(&hooks_config)
            .and_then(|()| {
                symlink(
                    self.repo.common_dir().join("hooks"),
                    self.path.join("hooks"),
                )
            })
            .context(&failed)?;
        let outcome = run();
        if self.exists() {
            self.reset_hooks_and_config(&own_config).context(&failed)?;
        }
        outcome
    }

    fn reset_hooks_and_config(&self, config: &str) -> io::Result<()> {
        folders::remove(&self.path.join("hooks"))?;
        folders::remove(&self.path.join("config"))?;
        fs::write(self.path.join("config"), config)
    }

    /// One of its files; empty if that is missing.
    fn read(&self, name: &str) -> String {
        read_plain_file(&self.path.join(name)).unwrap_or_default()
    }
}

/// The text of a file that an agent could have replaced with a link, a pipe or something huge.
pub(super) fn read_plain_file(file: &Path) -> Option<String> {
    let metadata = file.symlink_metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}
