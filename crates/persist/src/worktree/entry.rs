//! A worktree's entry in the clone's git folder, which holds qrspi's own index and `HEAD` for it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qrspi_git::{Git, Repo, worktree_owner};
use qrspi_io::folders;
use qrspi_model::{Context, Error, Oid, Result};

use super::filters;

/// The reason in the worktree's lock, by which it is known as qrspi's.
const LOCK_REASON: &str = "qrspi workspace";

/// The file that is written once a worktree's work is saved, before its files are deleted.
const REMOVAL_FILE: &str = "qrspi-removing";

/// The file that is written when checks have ended, until the worktree is next looked at.
const CHECKED_FILE: &str = "qrspi-checked";

/// These would leave files out of the worktree or of its index, or hide a rename of case alone.
const SETTINGS_TURNED_OFF: [&str; 5] = [
    "core.sparseCheckout",
    "core.splitIndex",
    "core.ignoreStat",
    "core.ignoreCase",
    "submodule.recurse",
];

/// The entry, which need not exist, of the worktree at the path `worktree`.
pub(super) struct Entry<'a> {
    pub repo: &'a Repo,
    pub worktree: &'a Path,
}

impl Entry<'_> {
    pub fn exists(&self) -> bool {
        self.find_folder().is_some()
    }

    /// Registers the worktree with the clone, at `head` and with no files yet.
    pub fn add(&self, head: &Oid) -> Result<()> {
        let _locks = self.lock_all_entries()?;
        self.delete_folder()?;
        self.repo.make_worktrees_folder()?;
        let git = self.repo.git().clone();
        let git = git
            .with_config("core.sparseCheckout", "false")
            .with_config("worktree.useRelativePaths", "false");
        git.run(&[
            "worktree",
            "add",
            "--quiet",
            "--no-checkout",
            "--detach",
            "--lock",
            "--reason",
            LOCK_REASON,
            &self.worktree.to_string_lossy(),
            head.as_str(),
        ])?;
        Ok(())
    }

    /// Drops the entry, and the folder of worktrees if that is now empty.
    pub fn remove(&self) -> Result<()> {
        let _locks = self.lock_all_entries()?;
        self.delete_folder()?;
        if let Some(worktrees) = self.worktree.parent() {
            self.repo.remove_worktrees_folder(worktrees);
        }
        Ok(())
    }

    /// Notes that all that the worktree now holds may be deleted.
    pub fn start_removal(&self) -> Result<()> {
        fs::write(self.folder()?.join(REMOVAL_FILE), "removing\n")
            .context("can't write to the worktree's entry in the git folder")
    }

    /// When a removal began that did not come to an end.
    pub fn removal_started_at(&self) -> Option<SystemTime> {
        let file = self.find_folder()?.join(REMOVAL_FILE);
        file.metadata().ok()?.modified().ok()
    }

    pub fn note_end_of_checks(&self) -> Result<()> {
        fs::write(self.folder()?.join(CHECKED_FILE), "checked\n")
            .context("can't write to the worktree's entry in the git folder")
    }

    /// If this fails, the worktree is looked at once more than it need be.
    pub fn forget_end_of_checks(&self) {
        if let Some(folder) = self.find_folder() {
            let _ = fs::remove_file(folder.join(CHECKED_FILE));
        }
    }

    pub fn checks_ended_at(&self) -> Option<SystemTime> {
        let file = self.find_folder()?.join(CHECKED_FILE);
        file.metadata().ok()?.modified().ok()
    }

    /// `git worktree remove` would refuse once the clone has been moved.
    fn delete_folder(&self) -> Result<()> {
        let Some(folder) = self.find_folder() else {
            return Ok(());
        };
        folders::remove(&folder).context("can't remove the worktree's entry in the git folder")
    }

    /// Git reads every worktree's entry as it adds one, fetches or lists refs, and fails on one
    /// that is half made.
    fn lock_all_entries(&self) -> Result<(File, Option<File>)> {
        let entries = self.repo.state().lock("worktrees")?;
        let fetches = self.repo.hold_fetches()?;
        Ok((entries, fetches))
    }

    pub fn folder(&self) -> Result<PathBuf> {
        self.find_folder().ok_or_else(|| {
            Error::failed(format!("git no longer knows {}", self.worktree.display()))
                .hint("move it away, and run again")
        })
    }

    /// The file of qrspi's own index.
    pub fn index(&self) -> Result<PathBuf> {
        Ok(self.folder()?.join("index"))
    }

    pub fn head(&self) -> Result<Oid> {
        match self.repo.read_ref_file(&self.head_file()?) {
            Some(head) => Ok(head),
            None => self.git()?.oid(&["rev-parse", "--verify", "HEAD"]),
        }
    }

    pub fn set_head(&self, commit: &Oid) -> Result<()> {
        if self
            .repo
            .write_ref_file(&self.head_file()?, commit)
            .is_none()
        {
            // With reftable, git passes over this in silence unless it is run in the worktree.
            self.git()?
                .run(&["update-ref", "--no-deref", "HEAD", commit.as_str()])?;
        }
        Ok(())
    }

    /// The path of the worktree's `HEAD` in the clone's git folder.
    fn head_file(&self) -> Result<String> {
        let folder = self.folder()?;
        let name = folder.file_name().unwrap_or_default();
        Ok(format!("worktrees/{}/HEAD", name.display()))
    }

    /// The entry is found by the worktree's name, wherever the worktree was made.
    fn find_folder(&self) -> Option<PathBuf> {
        let is_own = |folder: &PathBuf| {
            let reason = fs::read_to_string(folder.join("locked")).unwrap_or_default();
            reason.trim() == LOCK_REASON
                && recorded_place(folder)
                    .is_some_and(|place| place.file_name() == self.worktree.file_name())
        };
        let entries = fs::read_dir(self.repo.common_dir().join("worktrees")).ok()?;
        entries.flatten().map(|entry| entry.path()).find(is_own)
    }

    /// Where the worktree's files really are, if it has any.
    pub fn find_worktree(&self) -> Option<PathBuf> {
        let mut place = recorded_place(&self.find_folder()?)?;

        // A checkout that has been moved has taken the worktrees in it along.
        let old_worktrees = self.repo.old_worktrees();
        let in_checkout = old_worktrees.join(self.worktree.file_name()?);
        let was_in_checkout = place.parent().and_then(Path::file_name) == old_worktrees.file_name();
        if was_in_checkout && in_checkout.is_dir() {
            place = in_checkout;
        }

        // A copy of a clone has the original's entries, and must leave its worktrees alone.
        let is_anothers = worktree_owner(&place).is_some_and(|owner| owner != self.repo.home());
        (place.is_dir() && !is_anothers).then_some(place)
    }

    /// Git, told exactly where to work, so that it reads nothing of the `.git` that agents have.
    pub fn git(&self) -> Result<Git> {
        let folder = self.folder()?;
        // The ticket's lock is held, so these were left by a process that was killed.
        for lock in ["index.lock", "HEAD.lock"] {
            let _ = fs::remove_file(folder.join(lock));
        }
        filters::link_data(self.repo, &folder)
            .context("can't give the worktree the keys of the clone's filters")?;

        let mut git = self.repo.online()?.within(self.worktree);
        for key in SETTINGS_TURNED_OFF {
            git = git.with_config(key, "false");
        }
        let workers = self.repo.setting("checkout.workers").unwrap_or("0");
        Ok(git
            .with_config("checkout.workers", workers)
            // The index is ours alone. Refreshing it spares the next `status` from reading files.
            .with_var("GIT_OPTIONAL_LOCKS", "1")
            .with_var("GIT_DIR", &folder)
            .with_var("GIT_WORK_TREE", self.worktree))
    }
}

/// Where the entry in `folder` says that its worktree is.
fn recorded_place(folder: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(folder.join("gitdir")).ok()?;
    Some(folder.join(link.trim_end()).parent()?.to_owned())
}
