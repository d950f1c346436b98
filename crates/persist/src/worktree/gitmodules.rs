//! Finds the submodules in a folder of checked out files.

use std::fs;
use std::path::Path;

use qrspi_git::Git;
use qrspi_model::Result;

/// Submodules are not nested this deep, unless links lead in a circle.
pub(super) const MAX_DEPTH: u32 = 16;

/// The paths that `.gitmodules` declares inside `dir`.
pub(super) fn declared(git: &Git, dir: &Path) -> Result<Vec<String>> {
    let file = dir.join(".gitmodules");
    if !file.symlink_metadata().is_ok_and(|file| file.is_file()) {
        return Ok(Vec::new());
    }
    let listing = git.ask(&[
        "config",
        "--file",
        &file.to_string_lossy(),
        "-z",
        "--get-regexp",
        r"^submodule\..*\.path$",
    ])?;
    let mut paths = Vec::new();
    for entry in listing.unwrap_or_default().split('\0') {
        if let Some((_, path)) = entry.split_once('\n')
            && let Ok(real) = dir.join(path).canonicalize()
            && real.starts_with(dir)
            && real != dir
        {
            paths.push(path.to_owned());
        }
    }
    Ok(paths)
}

/// The submodules in the index whose folders hold files and no repository.
pub(super) fn with_plain_files(git: &Git, dir: &Path) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for entry in git.run(&["ls-files", "--stage", "-z"])?.split('\0') {
        if entry.starts_with("160000 ")
            && let Some((_, path)) = entry.split_once('\t')
            && has_entries(&dir.join(path))
            && !is_repository(&dir.join(path))
        {
            paths.push(path.to_owned());
        }
    }
    Ok(paths)
}

pub(super) fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
}

pub(super) fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
