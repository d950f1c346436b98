//! Where a clone's worktrees are.
//!
//! They lie outside the clone, since tools look for packages and settings in the folders above
//! their own, and would find the user's.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use qrspi_io::folders::real_path;
use qrspi_model::{Context, Error, Result};

use crate::repo::Repo;
use crate::repo::locate::{OLD_WORKTREES_FOLDER, OWNER_FILE};

impl Repo {
    /// Keeps this clone's worktrees in a folder of its own under `root`.
    pub fn use_worktrees(&mut self, root: &Path) -> Result<()> {
        let name = self.home().file_name().unwrap_or_default();
        // Build scripts often fail on a space or a colon in their path.
        let is_unsafe = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let name = name.to_string_lossy().replace(is_unsafe, "-");
        let clone_path = self.common_dir().as_os_str().as_bytes();
        let clone_id = self.objects().fingerprint(clone_path)?;
        let folder = format!("{}-{}", name.trim_matches('-'), clone_id.short());
        self.worktrees = Some(real_path(root).join(folder));
        Ok(())
    }

    /// The folder that holds this clone's worktrees, which need not exist yet.
    pub fn worktrees(&self) -> Result<&Path> {
        self.worktrees.as_deref().ok_or_else(|| {
            Error::usage("there is nowhere to put the agents' worktrees, since HOME is not set")
                .hint("set HOME or XDG_STATE_HOME, or set `worktrees` in .qrspi/config.toml")
        })
    }

    /// The folder in the checkout where earlier releases kept the worktrees.
    pub fn old_worktrees(&self) -> PathBuf {
        real_path(&self.home().join(OLD_WORKTREES_FOLDER))
    }

    /// Makes the folder for worktrees, which only the user can enter.
    pub fn make_worktrees_folder(&self) -> Result<()> {
        let folder = self.worktrees()?;
        let hint = "set `worktrees` in .qrspi/config.toml to a folder that you can write to";
        make_folder(folder, self.home())
            .context(format_args!("can't make {}", folder.display()))
            .map_err(|error| error.hint(hint))
    }

    /// Removes `folder`, which held worktrees, if it holds no more.
    pub fn remove_worktrees_folder(&self, folder: &Path) {
        let Ok(entries) = fs::read_dir(folder) else {
            return;
        };
        let mut names = entries.flatten().map(|entry| entry.file_name());
        if names.all(|name| name == OWNER_FILE) {
            // If these fail, an empty folder stays, which does no harm.
            let _ = fs::remove_file(folder.join(OWNER_FILE));
            let _ = fs::remove_dir(folder);
        }
    }
}

fn make_folder(folder: &Path, owner: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    fs::write(folder.join(OWNER_FILE), owner.as_os_str().as_bytes())
}
