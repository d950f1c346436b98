//! Finds the ignored files in the user's own checkout, which are kept from worktrees and commits.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use qrspi_git::Repo;

use super::{gitmodules, ignored};

/// How many entries of one ignored folder are looked at. The shallowest come first.
const MAX_SEARCHED_ENTRIES: usize = 5000;

/// The ends of the names of the `.env` files that packages ship as samples.
const SAMPLE_ENDINGS: [&str; 4] = [".dist", ".example", ".sample", ".template"];

/// What git ignores in the checkout and its submodules. A folder that is ignored whole is listed
/// without its files.
pub fn ignored_in_checkout(repo: &Repo) -> Vec<PathBuf> {
    let list = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ];
    let mut ignored = Vec::new();
    let mut pending = vec![(repo.checkout().to_owned(), 0)];
    while let Some((dir, depth)) = pending.pop() {
        // A bare clone has no files to list.
        let listing = repo.git().within(&dir).bytes(&list).unwrap_or_default();
        for path in listing.split(|byte| *byte == 0) {
            if !path.is_empty() {
                ignored.push(dir.join(OsStr::from_bytes(path)));
            }
        }
        for path in gitmodules::declared(repo.git(), &dir).unwrap_or_default() {
            let submodule = dir.join(path);
            if depth < gitmodules::MAX_DEPTH && gitmodules::is_repository(&submodule) {
                pending.push((submodule, depth + 1));
            }
        }
    }
    // Git also lists what is in a folder that ignores itself, as a virtual environment does.
    ignored.sort();
    ignored.dedup_by(|path, earlier| path.starts_with(earlier));
    ignored
}

/// The `.env*` files that git ignores in the checkout and its submodules, but for those in caches
/// such as `node_modules`.
pub fn ignored_dotenv_files(repo: &Repo) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in ignored_in_checkout(repo) {
        if path.is_dir() {
            files.extend(dotenv_files_under(path));
        } else if is_dotenv(&path) {
            files.push(path);
        }
    }
    files
}

fn dotenv_files_under(top: PathBuf) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut entries_left = MAX_SEARCHED_ENTRIES;
    let mut pending = VecDeque::from([top]);
    while entries_left > 0
        && let Some(folder) = pending.pop_front()
    {
        if folder.is_symlink() || folder.ends_with(".git") || ignored::is_cache(&folder) {
            continue;
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            entries_left = entries_left.saturating_sub(1);
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push_back(path);
            } else if is_dotenv(&path) && !is_sample(&path) {
                files.push(path);
            }
        }
    }
    files
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_bytes().starts_with(b".env")
}

fn is_sample(path: &Path) -> bool {
    let path = path.to_string_lossy();
    SAMPLE_ENDINGS.iter().any(|ending| path.ends_with(ending))
}
