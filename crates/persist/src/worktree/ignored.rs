//! Tells apart the files that git ignores in a worktree: tools' caches, what `setup` made, and what somebody wrote.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use qrspi_model::{Context, Result};
use walkdir::WalkDir;

use super::Worktree;

/// The ends of the names of what only tools write, and can write again.
const CACHE_NAMES: [&str; 12] = [
    ".DS_Store",
    ".coverage",
    ".egg-info",
    ".eslintcache",
    ".gradle",
    ".nox",
    ".nyc_output",
    ".pnpm-store",
    ".tox",
    ".tsbuildinfo",
    "__pycache__",
    "node_modules",
];

/// The file, in the worktree's entry, that lists what `setup` and `copy` have made.
const GENERATED_FILE: &str = "qrspi-generated";

impl Worktree<'_> {
    /// The files under the `ignored` paths that an agent or a person may have written.
    pub fn authored(&self, ignored: &[String]) -> Vec<String> {
        let generated = self.generated();
        let files = self.ignored_files(ignored).into_iter();
        files
            .filter(|(_, stamp)| !generated.contains(stamp))
            .map(|(path, _)| path.to_string_lossy().into())
            .collect()
    }

    /// Runs `setup`, and notes which ignored files it makes, so that they are never taken for somebody's work. Gives
    /// its result, and the tree of the worktree's files after it.
    pub fn generating<T>(
        &self,
        setup: impl FnOnce() -> Result<T>,
    ) -> Result<(T, qrspi_model::Oid)> {
        let stamps = |ignored: &[String]| {
            BTreeSet::from_iter(
                self.ignored_files(ignored)
                    .into_iter()
                    .map(|(_, stamp)| stamp),
            )
        };
        let authored = &stamps(&self.ignored.borrow()) - &self.generated();
        let result = setup()?;
        let changes = self.changes()?;
        let generated = Vec::from_iter(&stamps(&changes.ignored) - &authored);
        fs::write(self.entry()?.join(GENERATED_FILE), generated.join("\0"))
            .context("can't note what `setup` made")?;
        Ok((result, self.capture(&changes)?))
    }

    fn generated(&self) -> BTreeSet<String> {
        let listing = self
            .entry()
            .ok()
            .and_then(|entry| fs::read_to_string(entry.join(GENERATED_FILE)).ok());
        listing
            .unwrap_or_default()
            .split('\0')
            .map(str::to_owned)
            .collect()
    }

    /// Moves the authored files under the `ignored` paths out of it, to where they are kept.
    pub(super) fn rescue_ignored(&self, ignored: &[String]) -> Result<()> {
        let generated = self.generated();
        let mut authored = self.ignored_files(ignored);
        authored.retain(|(_, stamp)| !generated.contains(stamp));
        if authored.is_empty() {
            return Ok(());
        }
        let rescued = self.new_rescue_folder();
        for (path, _) in authored {
            let from = self.path.join(&path);
            let to = rescued.join(&path);
            let make_room = fs::create_dir_all(to.parent().unwrap_or(&rescued));
            // A file in a read-only folder can be copied, but not moved.
            let moved = make_room
                .and_then(|()| fs::rename(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)));
            moved.context(format_args!("can't save {}", from.display()))?;
        }
        (self.on_rescue)(&rescued.to_string_lossy());
        Ok(())
    }

    /// Each file under the `ignored` paths that is in no cache, with a text that changes whenever the file does.
    fn ignored_files(&self, ignored: &[String]) -> Vec<(PathBuf, String)> {
        let walks = ignored
            .iter()
            .map(|path| WalkDir::new(self.path.join(path)).follow_root_links(false));
        let entries = walks.flat_map(|walk| {
            walk.into_iter()
                .filter_entry(|entry| !is_cache(entry.path()))
                .flatten()
        });
        let stamped = |entry: walkdir::DirEntry| {
            let found = entry
                .metadata()
                .ok()
                .filter(|found| found.is_file() || found.is_symlink())?;
            let path = entry.path().strip_prefix(&self.path).ok()?.to_owned();
            let stamp = format!(
                "{}.{} {} {}",
                found.mtime(),
                found.mtime_nsec(),
                found.len(),
                path.display()
            );
            Some((path, stamp))
        };
        entries.filter_map(stamped).collect()
    }
}

fn is_cache(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    CACHE_NAMES.iter().any(|cache| name.ends_with(cache))
        || is_build_cache(path)
        || is_python_environment(path)
}

/// Whether `path` is marked as a cache, as Cargo's `target` is. A tool checks what it finds there against the source,
/// so such a folder can't make a check pass. An environment of installed packages could.
pub(super) fn is_build_cache(path: &Path) -> bool {
    !path.is_symlink() && path.join("CACHEDIR.TAG").is_file() && !is_python_environment(path)
}

fn is_python_environment(path: &Path) -> bool {
    path.join("pyvenv.cfg").is_file()
}
