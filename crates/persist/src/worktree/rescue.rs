//! Saves what somebody has written in a worktree, before it is overwritten or deleted.
//!
//! Files that a commit can hold go under `refs/qrspi/rescue/`. All else goes into a folder beside the worktree.

use std::fs;
use std::path::PathBuf;

use qrspi_model::{Context, Oid, Result};

use super::Worktree;
use crate::UnpublishedWork;

impl Worktree<'_> {
    /// Saves what it holds besides the commit that it was given.
    pub(super) fn rescue(&self) -> Result<()> {
        match self.head() {
            Ok(head) if !self.agent_repo().has_history(&head) => self.rescue_changes_from(&head),
            _ => self.set_aside(),
        }
    }

    /// Saves its files, unless they are those of `known`. If the folder stays, they then agree with its index.
    pub(super) fn rescue_changes_from(&self, known: &Oid) -> Result<()> {
        let changes = self
            .changes()
            .ok()
            .filter(|changes| changes.nested.is_empty());
        let Some(tree) = changes.and_then(|changes| self.capture(&changes).ok()) else {
            return self.set_aside();
        };
        let objects = self.repo.objects();
        if objects.tree(known)? != tree {
            let commit = objects.record(
                &tree,
                &[self.head()?],
                &format!("Work left in the worktree of {}", self.ticket),
            )?;
            (self.on_rescue)(
                &UnpublishedWork {
                    repo: self.repo,
                    ticket: self.ticket,
                }
                .rescue(&commit)?,
            );
        }
        Ok(())
    }

    /// Keeps the agent's repository if it holds a stash, which is work that the files do not show.
    pub(super) fn rescue_stash(&self) -> Result<()> {
        if !self.agent_repo().has_stash() {
            return Ok(());
        }
        let rescued = self.new_rescue_folder();
        let moved = fs::create_dir(&rescued)
            .and_then(|()| fs::rename(self.path.join(".git"), rescued.join(".git")));
        moved.context(format_args!(
            "can't save the stash in {}",
            self.path.display()
        ))?;
        (self.on_rescue)(&format!("{}, as a stash", rescued.display()));
        Ok(())
    }

    /// Keeps the whole folder, since no commit can hold what is in it.
    pub(super) fn set_aside(&self) -> Result<()> {
        let rescued = self.new_rescue_folder();
        fs::rename(&self.path, &rescued)
            .context(format_args!("can't move {} aside", self.path.display()))?;
        (self.on_rescue)(&rescued.to_string_lossy());
        Ok(())
    }

    /// A path beside it that is not taken.
    pub(super) fn new_rescue_folder(&self) -> PathBuf {
        let place = |second: i64| {
            self.path
                .with_file_name(format!("{}-rescued-{second}", self.ticket))
        };
        let now = qrspi_git::now().0;
        (now..)
            .map(place)
            .find(|path| path.symlink_metadata().is_err())
            .unwrap_or_else(|| place(now))
    }
}
