//! Finds the repository that holds a folder.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use qrspi_model::{Env, Error, ErrorKind, Result, TicketId};

use crate::program::Git;

/// The file, beside a clone's worktrees, that holds the path of the clone.
pub(super) const OWNER_FILE: &str = ".clone";

/// Where earlier releases kept worktrees, in the main checkout. One may still hold work.
pub(super) const OLD_WORKTREES_FOLDER: &str = ".worktrees";

const SHOW_COMMON_DIR: [&str; 3] = ["rev-parse", "--path-format=absolute", "--git-common-dir"];

/// The folders of a repository.
pub(super) struct Location {
    /// The git folder that all the clone's checkouts share.
    pub common_dir: PathBuf,
    /// The top of the checkout that the search began in.
    pub checkout: PathBuf,
    /// The top of the clone's main checkout.
    pub home: PathBuf,
}

/// Finds the repository that holds `dir`, and returns it with git in its checkout.
///
/// An agent's worktree holds a repository of the agent's own. From there, this finds the clone that
/// the worktree belongs to.
pub(super) fn locate(dir: &Path, env: &Env) -> Result<(Location, Git)> {
    if !dir.is_dir() {
        let message = format!("{} is not a folder", dir.display());
        return Err(Error::usage(message).hint("check the path"));
    }
    let git = Git::new(dir, env)?;
    let (common_dir, top) = find_folders(&git, dir)?;
    if let Some(top) = &top
        && common_dir == top.join(".git")
        && let Some(owner) = worktree_owner(top)
    {
        return locate(&owner, env);
    }

    let home = find_home(&git, &common_dir, top.as_deref())?;
    let checkout = top.unwrap_or_else(|| home.clone());
    let git = git.within(&checkout);
    let location = Location {
        common_dir,
        checkout,
        home,
    };
    Ok((location, git))
}

/// The git folder that all the checkouts share, and the top of this checkout if there is one.
fn find_folders(git: &Git, dir: &Path) -> Result<(PathBuf, Option<PathBuf>)> {
    let both = git.ask(&[&SHOW_COMMON_DIR[..], &["--show-toplevel"]].concat())?;
    // Both paths are absolute, and a folder's name may have a line break in it.
    match both.as_ref().and_then(|both| both.rsplit_once("\n/")) {
        Some((common_dir, top)) => Ok((common_dir.into(), Some(Path::new("/").join(top)))),
        None => Ok((find_common_dir(git, dir)?, None)),
    }
}

fn find_common_dir(git: &Git, dir: &Path) -> Result<PathBuf> {
    let found = git.run(&SHOW_COMMON_DIR);
    found.map(PathBuf::from).map_err(|mut error| {
        error.message = format!("{} is not in a git repository", dir.display());
        error
            .with_kind(ErrorKind::Usage)
            .hint("go to your project, or name it with -C DIR; `qrspi demo` makes a sample")
    })
}

/// The top of the main checkout. `top` is that of the checkout that `git` runs in, if there is one.
fn find_home(git: &Git, common_dir: &Path, top: Option<&Path>) -> Result<PathBuf> {
    if let Some(top) = top
        && is_main_checkout(git, common_dir, top)?
    {
        return Ok(top.to_owned());
    }
    if common_dir.ends_with(".git")
        && let Some(parent) = common_dir.parent()
    {
        return Ok(parent.to_owned());
    }
    // A submodule's git folder is far from its files, and a bare clone has no files of its own.
    let in_git_folder = git.within(common_dir);
    let configured = in_git_folder.ask(&["config", "--file", "config", "core.worktree"])?;
    let files = configured.and_then(|path| common_dir.join(path).canonicalize().ok());
    Ok(files.unwrap_or_else(|| common_dir.to_owned()))
}

fn is_main_checkout(git: &Git, common_dir: &Path, top: &Path) -> Result<bool> {
    if common_dir == top.join(".git") {
        return Ok(true);
    }
    let git_dir = git.run(&["rev-parse", "--absolute-git-dir"])?;
    Ok(common_dir.as_os_str() == git_dir.as_str())
}

/// The main checkout of the clone whose worktree is at `top`. `None` unless that is one of qrspi's
/// worktrees, and the clone is still there.
pub fn worktree_owner(top: &Path) -> Option<PathBuf> {
    let name = top.file_stem()?.to_str()?;
    if name.parse::<TicketId>().is_err() {
        return None;
    }
    let folder = top.parent()?;
    let owner = match fs::read(folder.join(OWNER_FILE)) {
        Ok(path) => PathBuf::from(OsString::from_vec(path)),
        Err(_) if folder.ends_with(OLD_WORKTREES_FOLDER) => folder.parent()?.to_owned(),
        Err(_) => return None,
    };
    (owner != top && owner.is_dir()).then_some(owner)
}
