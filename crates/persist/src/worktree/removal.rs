//! Saves what is unpublished in a worktree, before that is reused or deleted.

use std::path::PathBuf;

use qrspi_io::folders;
use qrspi_model::{Context, Oid, Result};

use super::{Worktree, ignored};

impl Worktree<'_> {
    /// Notes that something may have been written here while checks ran. To look takes time, and
    /// whatever uses the worktree next looks anyway.
    pub fn put_off_rescue(&self) -> Result<()> {
        self.entry().note_end_of_checks()
    }

    /// Makes the rescue that was [put off](Self::put_off_rescue), if nothing has since.
    pub fn catch_up_on_rescue(&self) -> Result<()> {
        if self.entry().checks_ended_at().is_none() || self.find().as_ref() != Some(&self.path) {
            return Ok(());
        }
        self.restore(&self.head()?)
    }

    /// Deletes it. Anything unpublished that was in it is saved first.
    pub fn remove(&self) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let Some(place) = self.find() else {
            return self.entry().remove();
        };
        let found = self.at(place);
        found.rescue_before_removal()?;
        found.delete()
    }

    /// Deletes it, once all is saved.
    pub(super) fn delete(&self) -> Result<()> {
        self.entry().start_removal()?;
        folders::remove_large(&self.path)
            .context(format_args!("can't remove {}", self.path.display()))?;
        self.entry().remove()
    }

    pub(super) fn rescue_before_removal(&self) -> Result<()> {
        // After a removal that failed, git would take all that is gone for somebody's change.
        if let Some(started_at) = self.entry().removal_started_at() {
            let written = ignored::written_since(&self.path, started_at);
            return self.rescue().files(&written);
        }
        self.rescue_unpublished()?;
        if self.path.is_dir() && !self.is_for_checks {
            self.rescue_ignored(&self.ignored.borrow())?;
        }
        Ok(())
    }

    /// Saves what it holds besides the commit that it was given, ignored files aside.
    pub(super) fn rescue_unpublished(&self) -> Result<()> {
        // A run may have been killed during `setup`.
        self.rescue().overwritten_files()?;
        let agent_repo = self.agent_repo();
        let Ok(head) = self.head() else {
            return self.rescue().whole_worktree();
        };
        if agent_repo.has_own_commits() {
            return self.rescue().whole_worktree();
        }
        self.rescue_changes_from(&head)?;
        // The clone has the content of every file by now, so what it lacks was only staged.
        if agent_repo.has_own_staged_content(&self.git()?) {
            self.rescue().git_folder("as staged files")?;
        }
        Ok(())
    }

    /// Saves its files, unless they are those of `known`. If the folder stays, they then agree with
    /// its index.
    pub(super) fn rescue_changes_from(&self, known: &Oid) -> Result<()> {
        let mut changes = self.changes();
        let mut rescue = self.rescue();
        let checks_ended_at = self.entry().checks_ended_at();
        self.entry().forget_end_of_checks();
        // What the checks have left is saved too, since a person may have written it. But that is
        // rare, so nobody is warned.
        let is_left_by_checks = changes
            .as_ref()
            .ok()
            .zip(checks_ended_at)
            .is_some_and(|(found, at)| self.is_for_checks && !found.has_any_since(&self.path, at));
        if is_left_by_checks {
            rescue.report = &|_| {};
        }
        if let Ok(found) = &changes
            && !found.oversized.is_empty()
        {
            if is_left_by_checks {
                // A copy from each run of the checks would fill the disk.
                self.remove_files(&found.oversized)?;
            } else {
                rescue.files(&found.oversized)?;
            }
            changes = self.changes();
        }
        let tree = match changes {
            Ok(changes) if changes.nested.is_empty() => self.capture(&changes).ok(),
            _ => None,
        };
        let Some(tree) = tree else {
            return rescue.whole_worktree();
        };
        if self.repo.objects().tree(known)? != tree {
            rescue.tree(&tree, self.head()?)?;
        }
        Ok(())
    }

    pub(super) fn rescue_ignored(&self, ignored: &[PathBuf]) -> Result<()> {
        let authored = self.ignored_files()?.authored(ignored);
        self.rescue().files(&authored)
    }

    pub(super) fn rescue_stash(&self) -> Result<()> {
        if self.agent_repo().has_stash() {
            self.rescue().git_folder("as a stash")?;
        }
        Ok(())
    }
}
