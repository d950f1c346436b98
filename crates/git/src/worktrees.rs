//! Where a clone's worktrees are. They lie outside it, since tools look for packages and settings in the folders above
//! their own, and would find the user's.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use qrspi_io::folders::real_path;
use qrspi_model::{Context, Error, Result, TicketId};

use crate::Repo;

/// The file, beside a clone's worktrees, that holds the path of the clone.
const OWNER_FILE: &str = ".clone";

/// Where worktrees used to be, in the main checkout. One may still hold work.
const OLD_FOLDER: &str = ".worktrees";

impl Repo {
    /// Keeps this clone's worktrees in a folder of its own under `root`.
    pub fn use_worktrees(&mut self, root: &Path) -> Result<()> {
        let name = self
            .home()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        // Build scripts often fail on a space or a colon in their path.
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let id = self
            .objects()
            .fingerprint(self.common_dir.as_os_str().as_bytes())?;
        self.worktrees =
            Some(real_path(root).join(format!("{}-{}", name.trim_matches('-'), id.short())));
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
        real_path(&self.home().join(OLD_FOLDER))
    }

    /// Makes the folder for worktrees, which only the user can enter.
    pub fn make_worktrees_folder(&self) -> Result<()> {
        let folder = self.worktrees()?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let made = made
            .and_then(|()| fs::write(folder.join(OWNER_FILE), self.home().as_os_str().as_bytes()));
        made.context(format_args!("can't make {}", folder.display()))
            .map_err(|error| {
                error
                    .hint("set `worktrees` in .qrspi/config.toml to a folder that you can write to")
            })
    }

    /// Removes `folder`, which held worktrees, if it holds no more.
    pub fn remove_worktrees_folder(&self, folder: &Path) {
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        if entries.all(|entry| entry.file_name() == OWNER_FILE) {
            // An empty folder that stays does no harm.
            let _ = fs::remove_file(folder.join(OWNER_FILE));
            let _ = fs::remove_dir(folder);
        }
    }
}

/// The main checkout of the clone whose worktree is at `top`, if that is one of qrspi's and the clone is still there.
pub fn worktree_owner(top: &Path) -> Option<PathBuf> {
    top.file_stem()?.to_str()?.parse::<TicketId>().ok()?;
    let folder = top.parent()?;
    let owner = match fs::read(folder.join(OWNER_FILE)) {
        Ok(path) => PathBuf::from(std::ffi::OsString::from_vec(path)),
        Err(_) => folder
            .parent()
            .filter(|_| folder.ends_with(OLD_FOLDER))?
            .to_owned(),
    };
    (owner != top && owner.is_dir()).then_some(owner)
}
