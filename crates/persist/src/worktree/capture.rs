//! Reads what has been written in a worktree, and stores it as a tree.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread;

use qrspi_git::Git;
use qrspi_model::{Oid, Result};

use super::changes::{self, Changes};
use super::{Worktree, ignored};

/// The tree that an index holds. Asking git for it means reading the whole index.
#[derive(Clone)]
pub(super) struct IndexTree {
    tree: Oid,
    stamp: IndexStamp,
}

/// An index's inode, size and time, which change whenever it is written.
type IndexStamp = (u64, u64, i64, i64);

impl Worktree<'_> {
    /// What is in it that was not checked out or captured.
    pub fn changes(&self) -> Result<Changes> {
        let git = self.git()?;
        if !self.agent_repo().exists() {
            self.renew_agent_repo(&self.head()?)?;
        }
        let mut changes = self.read_every_folder(&git)?;
        if self.track_force_added(&git, &changes.ignored)? {
            changes = Changes::read(&git, self.repo.git(), &self.path)?;
        }
        changes.drop_untouched(&git, &self.path, &self.entry().folder()?)?;
        changes.add_renames_of_case(&git, &self.path)?;
        changes.set_oversized_apart(&self.path);
        self.ignored.replace(changes.ignored.clone());
        if !changes.is_staged {
            self.note_index(&self.head()?)?;
        }
        Ok(changes)
    }

    /// Reads the changes, in unreadable folders too. Those are rare and take a whole walk to find, so
    /// git does not wait for it, and reads again if there was one.
    fn read_every_folder(&self, git: &Git) -> Result<Changes> {
        let path = &self.path;
        let read = || Changes::read(git, self.repo.git(), path);
        thread::scope(|scope| {
            let walk = scope.spawn(|| ignored::make_folders_readable(path));
            let changes = read();
            let found = walk.join().ok();
            self.has_empty_folder
                .set(found.as_ref().is_none_or(|it| it.empty));
            self.is_ordinary
                .set(found.as_ref().is_some_and(|it| !it.odd));
            match found {
                Some(found) if !found.unreadable => changes,
                _ => read(),
            }
        })
    }

    /// Adds to qrspi's index the `ignored` files that somebody wrote and then staged with
    /// `git add --force`. Says whether there were any.
    fn track_force_added(&self, git: &Git, ignored: &[PathBuf]) -> Result<bool> {
        if self.is_for_checks || ignored.is_empty() {
            return Ok(false);
        }
        let staged = self.agent_repo().staged(git).unwrap_or_default();
        let mut forced: Vec<_> = staged.into_iter().map(|file| file.path).collect();
        forced.retain(|path| ignored.iter().any(|folder| path.starts_with(folder)));
        if forced.is_empty() {
            return Ok(false);
        }
        let authored = self.ignored_files()?.authored(ignored);
        forced.retain(|path| authored.contains(path));
        forced.retain(|path| !changes::is_oversized(&self.path.join(path)));
        changes::update_index(git, "--add", &forced)?;
        Ok(!forced.is_empty())
    }

    /// The tree of what is in it, given its present `changes`. Ignored and oversized files are left
    /// out.
    pub fn capture(&self, changes: &Changes) -> Result<Oid> {
        changes.write_to_index(&self.git()?)?;
        self.index_tree()
    }

    /// Reads its changes, and gives their [`Worktree::capture`].
    pub fn capture_now(&self) -> Result<Oid> {
        self.capture(&self.changes()?)
    }

    /// The files under the `ignored` paths that an agent or a person may have written.
    pub fn authored(&self, ignored: &[PathBuf]) -> Vec<String> {
        let Ok(files) = self.ignored_files() else {
            return Vec::new();
        };
        let authored = files.authored(ignored);
        let names = authored.iter().map(|path| path.display().to_string());
        names.collect()
    }

    /// Runs `setup`, and notes which ignored files it makes, so that they are never taken for
    /// somebody's work. Work that it overwrites is saved. Gives its result, and the tree of the
    /// worktree's files after it.
    pub fn generating<T>(&self, setup: impl FnOnce() -> Result<T>) -> Result<(T, Oid)> {
        let files = self.ignored_files()?;
        let ignored_before = self.ignored.borrow().clone();
        let authored_before = files.authored_stamps(&ignored_before);
        if !self.is_for_checks {
            let at_risk = files.worth_backing_up(&ignored_before);
            self.rescue().back_up(&at_risk)?;
        }
        let result = setup();
        self.rescue().overwritten_files()?;
        let result = result?;

        let changes = self.changes()?;
        files.record_generated(&changes.ignored, &authored_before)?;
        // What `setup` makes is never published, and so may have any size.
        changes::update_index(&self.git()?, "--add", &changes.oversized)?;
        let tree = self.capture(&changes)?;
        self.hold(&tree)?;
        Ok((result, tree))
    }

    /// The tree that qrspi's index holds.
    pub(super) fn index_tree(&self) -> Result<Oid> {
        if let Some(known) = &*self.index_tree.borrow()
            && Some(known.stamp) == self.index_stamp()
        {
            return Ok(known.tree.clone());
        }
        let tree = self.git()?.oid(&["write-tree"])?;
        self.note_index(&tree)?;
        Ok(tree)
    }

    /// Notes that qrspi's index now holds the files of `commit`.
    pub(super) fn note_index(&self, commit: &Oid) -> Result<()> {
        let tree = self.repo.objects().tree(commit)?;
        let known = self.index_stamp().map(|stamp| IndexTree { tree, stamp });
        self.index_tree.replace(known);
        Ok(())
    }

    fn index_stamp(&self) -> Option<IndexStamp> {
        let index = self.entry().index().ok()?.metadata().ok()?;
        Some((index.ino(), index.len(), index.mtime(), index.mtime_nsec()))
    }
}
