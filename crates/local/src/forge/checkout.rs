//! Finds what, in a person's checkout of a branch, is in the way of a merge into that branch.

use std::path::{Path, PathBuf};

use qrspi_git::{Git, Objects, Refs, Repo};
use qrspi_model::{Oid, Result};

/// What git keeps in its folder while a merge, cherry-pick, revert or rebase is unfinished.
const UNFINISHED_OPERATIONS: [&str; 5] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
];

const STATUS: [&str; 7] = [
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--ignored",
    "--",
];

/// More paths might not fit on a command line. Git itself checks the rest, when it merges.
const MAX_CHECKED_PATHS: usize = 2000;

const MAX_NAMED_FILES: usize = 5;

/// For each of `heads`, what a person must do before it can be merged into `base`. That is nothing,
/// unless `base` is checked out.
pub(super) fn obstacles(
    repo: &Repo,
    objects: &Objects<'_>,
    refs: &Refs,
    base: &str,
    heads: &[&Oid],
) -> Result<Vec<Option<String>>> {
    let Some((dir, tip)) = refs.checkout_of(base).zip(refs.branch(base)) else {
        return Ok(vec![None; heads.len()]);
    };
    let checkout = Checkout {
        git: repo.git().within(dir),
        objects,
        dir,
        branch: base,
        tip,
    };
    if let Some(obstacle) = checkout.why_busy()? {
        return Ok(vec![Some(obstacle); heads.len()]);
    }

    let mut touched_by_head = Vec::new();
    for head in heads {
        touched_by_head.push(checkout.paths_touched_by(head)?);
    }
    let uncommitted = checkout.uncommitted_among(&touched_by_head.concat())?;
    let obstacles = touched_by_head
        .iter()
        .map(|touched| checkout.describe_overlap(&uncommitted, touched));
    Ok(obstacles.collect())
}

/// A person's checkout of a branch.
struct Checkout<'a> {
    git: Git,
    objects: &'a Objects<'a>,
    dir: &'a Path,
    branch: &'a str,
    tip: &'a Oid,
}

impl Checkout<'_> {
    /// Why nothing at all can be merged here now.
    fn why_busy(&self) -> Result<Option<String>> {
        let dir = self.dir.display();
        let git_dir = self.git_dir()?;
        let exists = |name: &&str| git_dir.join(name).exists();
        if UNFINISHED_OPERATIONS.iter().any(exists) {
            return Ok(Some(format!(
                "a merge, rebase, revert or cherry-pick is under way in {dir}; finish or abort it"
            )));
        }
        let lock = git_dir.join("index.lock");
        if lock.exists() {
            return Ok(Some(format!(
                "another git is busy in {dir}; if none is running, delete {}",
                lock.display()
            )));
        }
        Ok(None)
    }

    fn git_dir(&self) -> Result<PathBuf> {
        let dot_git = self.dir.join(".git");
        if dot_git.is_dir() {
            return Ok(dot_git);
        }
        Ok(self.git.run(&["rev-parse", "--absolute-git-dir"])?.into())
    }

    /// The paths that a merge of `head` would change.
    fn paths_touched_by(&self, head: &Oid) -> Result<Vec<String>> {
        match self.objects.merge_base(self.tip, head)? {
            Some(fork) => self.objects.changed_paths(&fork, head),
            None => Ok(Vec::new()),
        }
    }

    /// The files at or under `paths` that are changed, untracked or ignored.
    fn uncommitted_among(&self, paths: &[String]) -> Result<Vec<String>> {
        // Most layers only add files, so there is seldom anything to ask git about.
        let to_check: Vec<_> = paths
            .iter()
            .map(String::as_str)
            .filter(|path| !self.is_vacant(path))
            .take(MAX_CHECKED_PATHS)
            .collect();
        if to_check.is_empty() {
            return Ok(Vec::new());
        }
        let status = self.git.run(&[&STATUS[..], &to_check].concat())?;
        // Each entry has two letters of status and a space before its path.
        let files = status.split('\0').filter_map(|entry| entry.get(3..));
        Ok(files.map(str::to_owned).collect())
    }

    /// Whether `path` is neither on the disk nor in the branch, so that nothing is in its way.
    fn is_vacant(&self, path: &str) -> bool {
        self.dir.join(path).symlink_metadata().is_err()
            && matches!(self.objects.file(self.tip, path), Ok(None))
    }

    /// Asks a person to deal with the `uncommitted` files that are at or under a `touched` path.
    fn describe_overlap(&self, uncommitted: &[String], touched: &[String]) -> Option<String> {
        let in_the_way: Vec<_> = uncommitted
            .iter()
            .map(String::as_str)
            .filter(|file| touched.iter().any(|path| Path::new(file).starts_with(path)))
            .take(MAX_NAMED_FILES)
            .collect();
        if in_the_way.is_empty() {
            return None;
        }
        Some(format!(
            "{} is checked out in {} with uncommitted changes to {}; commit, stash or move them",
            self.branch,
            self.dir.display(),
            in_the_way.join(", ")
        ))
    }
}
