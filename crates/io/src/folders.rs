//! Makes and deletes the folders that agents and builds write in.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use qrspi_model::{Context, Result};
use rayon::prelude::*;
use walkdir::WalkDir;

/// Deleting is mostly waiting for the disk, so more threads than cores still help.
const MAX_DELETING_THREADS: usize = 8;

/// A temporary folder that only its owner can enter. Dropping it deletes it, even if a build has
/// made it read-only.
pub struct Scratch(PathBuf);

impl Scratch {
    /// Makes a new folder in `parent`.
    pub fn new_in(parent: &Path) -> Result<Self> {
        let cant_make = format!("can't make a folder in {}", parent.display());
        let folder = tempfile::Builder::new()
            .prefix("qrspi-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)
            .context(&cant_make)?;
        // A sandbox matches its rules against real paths.
        let path = folder.keep().canonicalize().context(&cant_make)?;
        Ok(Self(path))
    }

    /// The folder's real path.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove(&self.0);
    }
}

/// Deletes a file, a link or a whole folder, if it exists. Read-only folders, such as those of Go's
/// cache, go too.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if !metadata.is_dir() => fs::remove_file(path),
        _ => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
    }
}

/// Like [`remove`], but faster for a checkout, since it deletes subfolders in parallel.
pub fn remove_large(top: &Path) -> io::Result<()> {
    let second_level = WalkDir::new(top)
        .follow_root_links(false)
        .min_depth(2)
        .max_depth(2);
    let folders: Vec<_> = second_level
        .into_iter()
        .filter_map(Result::ok)
        .filter(|entry| entry.file_type().is_dir())
        .collect();
    let threads = folders.len().clamp(1, MAX_DELETING_THREADS);
    if let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        pool.install(|| {
            folders.par_iter().for_each(|folder| {
                // What is left is tried again below, where a failure is reported.
                let _ = fs::remove_dir_all(folder.path());
            });
        });
    }
    remove(top)
}

/// Gives the owner full access to `top` and to each folder in it, as far as that is allowed. It
/// follows no link.
pub fn make_writable(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        if !metadata.is_dir() {
            continue;
        }
        let mode = metadata.permissions().mode() | 0o700;
        let _ = fs::set_permissions(&path, Permissions::from_mode(mode));
        if let Ok(entries) = fs::read_dir(&path) {
            pending.extend(entries.flatten().map(|entry| entry.path()));
        }
    }
}

/// The real path of `path`, whose last parts need not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.to_owned(),
    }
}
