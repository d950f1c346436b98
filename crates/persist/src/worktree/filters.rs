//! Lets the clone's filters work in a worktree.
//!
//! A filter such as git-crypt keeps its key in the git folder, and finds that by asking git. In a
//! worktree, git names another folder, so the key is linked into that one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use qrspi_git::Repo;

/// The starts of the names of what git, LFS and qrspi keep in a git folder. Names in capitals are
/// git's too.
const NOT_FILTER_DATA: [&str; 24] = [
    "branches",
    "commondir",
    "config",
    "description",
    "fsmonitor",
    "gc.",
    "gitdir",
    "hooks",
    "index",
    "info",
    "lfs",
    "locked",
    "logs",
    "modules",
    "objects",
    "packed-refs",
    "qrspi",
    "rebase-",
    "ref",
    "rr-cache",
    "sequencer",
    "shallow",
    "sharedindex",
    "worktrees",
];

/// What in the clone's git folder may belong to a filter.
pub fn filter_data(repo: &Repo) -> Vec<PathBuf> {
    if repo.filter_commands().all(|(name, _)| name == "lfs") {
        return Vec::new();
    }
    let is_data = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.starts_with(|c: char| c.is_uppercase() || c == '.')
            && !NOT_FILTER_DATA.iter().any(|own| name.starts_with(own))
    };
    let entries = fs::read_dir(repo.common_dir())
        .into_iter()
        .flatten()
        .flatten();
    entries.filter(is_data).map(|entry| entry.path()).collect()
}

/// Links the filters' data into `git_dir`.
pub(super) fn link_data(repo: &Repo, git_dir: &Path) -> io::Result<()> {
    for data in filter_data(repo) {
        let link = git_dir.join(data.file_name().unwrap_or_default());
        if link.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(data, link)?;
        }
    }
    Ok(())
}
