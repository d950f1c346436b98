//! Finds the links in folders of logins. Whoever keeps their settings in a folder of dotfiles has
//! `~/.ssh/id_ed25519` as a link, and hiding `~/.ssh` does not hide its target.

use std::collections::VecDeque;
use std::env::split_paths;
use std::fs;
use std::path::{Path, PathBuf};

use qrspi_model::Env;

/// How many entries of one folder are looked at. The shallowest come first.
const MAX_SEARCHED_ENTRIES: usize = 500;

/// What is here is no login of the user's, and every program may need it.
const SYSTEM_FOLDERS: [&str; 9] = [
    "/bin",
    "/dev/null",
    "/etc/pki",
    "/etc/ssl",
    "/lib",
    "/proc",
    "/sbin",
    "/sys",
    "/usr",
];

/// A symbolic link, by real paths.
pub(crate) struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

/// The links under `folder` that lead out of it, but for those to something that builds need.
pub(crate) fn leading_out_of(folder: &Path, env: &Env) -> Vec<Link> {
    let Ok(top) = folder.canonicalize() else {
        return Vec::new();
    };
    let mut links = Vec::new();
    let mut entries_left = MAX_SEARCHED_ENTRIES;
    let mut pending = VecDeque::from([top.clone()]);
    while entries_left > 0
        && let Some(folder) = pending.pop_front()
    {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            entries_left = entries_left.saturating_sub(1);
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            let path = entry.path();
            if kind.is_dir() {
                pending.push_back(path);
            } else if kind.is_symlink()
                && let Ok(target) = path.canonicalize()
                && !target.starts_with(&top)
                && !is_needed(&target, env)
            {
                links.push(Link { path, target });
            }
        }
    }
    links
}

/// Whether `target` is part of the system, is a program, or holds the home folder or programs.
fn is_needed(target: &Path, env: &Env) -> bool {
    let values = ["HOME", "PATH", "TMPDIR"]
        .into_iter()
        .filter_map(|name| env.get(name));
    let needed_folders = values.flat_map(split_paths).chain(["/tmp".into()]);
    let mut needed_folders = needed_folders.filter_map(|folder| folder.canonicalize().ok());
    SYSTEM_FOLDERS
        .iter()
        .any(|system| target.starts_with(system))
        || target
            .iter()
            .any(|part| part == "bin" || part == "node_modules")
        || needed_folders.any(|folder| folder.starts_with(target))
}
