//! A worktree's entry in the clone's git folder, which holds qrspi's own index and `HEAD` for it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use qrspi_git::{Git, worktree_owner};
use qrspi_io::folders;
use qrspi_model::{Context, Error, Oid, Result};

use super::{Worktree, filters};

/// The reason in the worktree's lock, by which it is known as qrspi's.
const LOCK_REASON: &str = "qrspi workspace";

impl Worktree<'_> {
    /// Registers it with the clone, at `head` and with no files yet.
    pub(super) fn add_entry(&self, head: &Oid) -> Result<()> {
        let _alone = self.lock_entries()?;
        self.remove_entry_locked()?;
        self.repo.make_worktrees_folder()?;
        let add = [
            "worktree",
            "add",
            "--quiet",
            "--no-checkout",
            "--detach",
            "--lock",
            "--reason",
            LOCK_REASON,
        ];
        let git = self
            .repo
            .git()
            .clone()
            .with_config("core.sparseCheckout", "false");
        git.with_config("worktree.useRelativePaths", "false")
            .run(&[&add[..], &[&self.path.to_string_lossy(), head.as_str()]].concat())
            .map(drop)
    }

    /// Drops its entry, and the folder of worktrees if that is now empty.
    pub(super) fn remove_entry(&self) -> Result<()> {
        let _alone = self.lock_entries()?;
        self.remove_entry_locked()?;
        self.repo
            .remove_worktrees_folder(self.path.parent().unwrap_or(&self.path));
        Ok(())
    }

    /// `git worktree remove` would refuse once the clone has been moved.
    fn remove_entry_locked(&self) -> Result<()> {
        let removed = self
            .find_entry()
            .map_or(Ok(()), |entry| folders::remove(&entry));
        removed.context("can't remove the worktree's entry in the git folder")
    }

    /// Git reads every worktree's entry as it adds one, fetches or lists refs, and fails on one that is half made.
    fn lock_entries(&self) -> Result<(File, Option<File>)> {
        Ok((
            self.repo.state().lock("worktrees")?,
            self.repo.hold_fetches()?,
        ))
    }

    pub(super) fn entry(&self) -> Result<PathBuf> {
        self.find_entry().ok_or_else(|| {
            Error::failed(format!("git no longer knows {}", self.path.display()))
                .hint("move it away, and run again")
        })
    }

    /// Its entry, if qrspi has made it, here or in another place.
    pub(super) fn find_entry(&self) -> Option<PathBuf> {
        let entries = fs::read_dir(self.repo.common_dir().join("worktrees"))
            .ok()?
            .flatten()
            .map(|entry| entry.path());
        let is_own = |entry: &PathBuf| {
            fs::read_to_string(entry.join("locked"))
                .is_ok_and(|reason| reason.trim() == LOCK_REASON)
                && recorded_place(entry)
                    .is_some_and(|place| place.file_name() == self.path.file_name())
        };
        entries.into_iter().find(is_own)
    }

    /// Where its files are, if it has any. That may be where an earlier release, or another setting, put them.
    pub fn find(&self) -> Option<PathBuf> {
        let recorded = recorded_place(&self.find_entry()?)?;
        // A checkout that has been moved has taken the worktrees in it along.
        let in_checkout = self.repo.old_worktrees().join(self.path.file_name()?);
        let was_in_checkout =
            recorded.parent().and_then(Path::file_name) == self.repo.old_worktrees().file_name();
        let place = if was_in_checkout && in_checkout.is_dir() {
            in_checkout
        } else {
            recorded
        };
        // A copy of a clone has the original's entries, and must leave the original's worktrees alone.
        let is_anothers = worktree_owner(&place).is_some_and(|owner| owner != self.repo.home());
        (place.is_dir() && !is_anothers).then_some(place)
    }

    /// Git, told exactly where to work, so that it reads nothing of the `.git` that agents have.
    pub(super) fn git(&self) -> Result<Git> {
        let entry = self.entry()?;
        // The ticket's lock is held, so these were left by a process that was killed.
        for lock in ["index.lock", "HEAD.lock"] {
            let _ = fs::remove_file(entry.join(lock));
        }
        filters::link_data(self.repo, &entry)
            .context("can't give the worktree the keys of the clone's filters")?;

        // These would leave files out of the worktree or of its index, or hide a rename of case alone.
        let off = [
            "core.sparseCheckout",
            "core.splitIndex",
            "core.ignoreStat",
            "core.ignoreCase",
            "submodule.recurse",
        ];
        let git = off.iter().fold(self.repo.online()?, |git, key| {
            git.with_config(key, "false")
        });
        let git = git.with_config(
            "checkout.workers",
            self.repo.setting("checkout.workers").unwrap_or("0"),
        );
        // The index is ours alone, and what one look has learnt spares the next from reading files.
        let git = git.within(&self.path).with_var("GIT_OPTIONAL_LOCKS", "1");
        Ok(git
            .with_var("GIT_DIR", &entry)
            .with_var("GIT_WORK_TREE", &self.path))
    }
}

fn recorded_place(entry: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(entry.join("gitdir")).ok()?;
    Some(entry.join(link.trim_end()).parent()?.to_owned())
}
