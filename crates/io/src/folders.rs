//! Makes and deletes the folders that agents and builds write in.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use qrspi_model::{Context, Result};
use rayon::prelude::*;
use walkdir::WalkDir;

/// A temporary folder that only its owner can enter. Dropping it deletes it, even if a build has made it read-only.
pub struct Scratch(PathBuf);

impl Scratch {
    /// Makes one in `parent`.
    pub fn new_in(parent: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix("qrspi-")
            .permissions(Permissions::from_mode(0o700));
        // Permissions are matched against real paths.
        let folder = builder
            .tempdir_in(parent)
            .and_then(|folder| folder.keep().canonicalize());
        folder
            .map(Self)
            .context(format_args!("can't make a folder in {}", parent.display()))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove(&self.0);
    }
}

/// Deletes a file, a link or a whole folder, if it exists. Read-only folders, such as those of Go's cache, go too.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        _ => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
    }
}

/// [`remove`] for a checkout. Deleting one is mostly waiting for the disk, so its subfolders go side by side.
pub fn remove_large(top: &Path) -> io::Result<()> {
    let entries = WalkDir::new(top)
        .follow_root_links(false)
        .min_depth(2)
        .max_depth(2)
        .into_iter()
        .flatten();
    let folders: Vec<_> = entries.filter(|entry| entry.file_type().is_dir()).collect();
    if let Ok(pool) = rayon::ThreadPoolBuilder::new()
        .num_threads(folders.len().clamp(1, 8))
        .build()
    {
        // Whatever fails here fails again below.
        pool.install(|| {
            folders
                .par_iter()
                .for_each(|folder| _ = fs::remove_dir_all(folder.path()))
        });
    }
    remove(top)
}

/// Gives the owner full access to `top` and to each folder in it, as far as that is allowed. It follows no link.
pub fn make_writable(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        if found.is_dir() {
            let _ = fs::set_permissions(
                &path,
                Permissions::from_mode(found.permissions().mode() | 0o700),
            );
            pending.extend(
                fs::read_dir(&path)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path()),
            );
        }
    }
}

/// The real path of `path`, whose last parts need not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (Err(_), Some((parent, name))) => real_path(parent).join(name),
        (Err(_), None) => path.to_owned(),
    }
}
