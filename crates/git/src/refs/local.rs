//! Writes the refs of this clone, and names its copies of the shared ones.

use std::fs;
use std::time::Duration;

use qrspi_model::{Oid, Result};

use super::files::FileUpdate;
use crate::refs::RefUpdate;
use crate::remote::MIRROR_LOCK;
use crate::repo::Repo;

/// Where the remote's refs are copied. Using `refs/remotes/` would defeat the user's own
/// `--force-with-lease`.
const MIRROR: &str = "refs/qrspi/mirror/";

/// Git has waited for a lock file about this long by the time that it gives up.
const LOCK_IS_STALE_AFTER: Duration = Duration::from_secs(4);

impl Repo {
    /// Where this clone keeps the shared ref `name`.
    pub(crate) fn local_name(&self, name: &str) -> String {
        if self.remote.is_some() {
            name.replacen("refs/", MIRROR, 1)
        } else {
            name.into()
        }
    }

    /// Deletes the lock files that a killed git has left in the mirror. Only qrspi writes there, and
    /// the caller holds its lock.
    pub(crate) fn remove_stale_locks(&self) {
        let entries = walkdir::WalkDir::new(self.common_dir().join(MIRROR));
        for entry in entries.into_iter().flatten() {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if entry.path().extension() == Some("lock".as_ref())
                && age() > Some(LOCK_IS_STALE_AFTER)
            {
                // If it stays, git's next error names it.
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Moves the clone's refs into one file, where the archive costs git next to nothing. It does
    /// no harm if it fails.
    pub fn pack_refs(&self) {
        if let Ok(Some(_lock)) = self.state().try_lock(MIRROR_LOCK) {
            let _ = self.git.ask(&["pack-refs", "--all"]);
        }
    }

    /// Points a ref that is never shared at `commit`, or deletes it.
    pub fn set_private_ref(&self, name: &str, commit: Option<&Oid>) -> Result<()> {
        if commit.is_none() && self.delete_ref_file(name).is_some() {
            return Ok(());
        }
        self.set_refs(&[(name.to_owned(), commit)])
    }

    /// Deletes the refs in `folder`, which is never shared.
    pub fn delete_private_refs(&self, folder: &str) -> Result<()> {
        let mut names = self.private_refs(folder)?.into_keys();
        names.try_for_each(|name| self.set_private_ref(&name, None))
    }

    /// Records in the mirror that the remote has accepted `updates`.
    pub(crate) fn update_mirror(&self, updates: &[RefUpdate]) -> Result<()> {
        let _lock = self.lock_mirror()?;
        let copies = updates
            .iter()
            .map(|update| (self.local_name(&update.name), update.new.as_ref()));
        self.set_refs(&Vec::from_iter(copies))?;
        let made = updates.iter().filter(|update| update.new.is_some());
        let names = made.map(|update| update.name.clone());
        self.seen_since_fetch.lock().extend(names);
        Ok(())
    }

    /// Points each of this clone's own refs at its commit, whatever it is now, or deletes it.
    fn set_refs(&self, refs: &[(String, Option<&Oid>)]) -> Result<()> {
        let as_files: Option<Vec<_>> = refs
            .iter()
            .map(|(name, new)| {
                Some(FileUpdate {
                    name,
                    old: None,
                    new: (*new)?,
                })
            })
            .collect();
        if as_files.is_some_and(|it| self.write_ref_files(&it).is_some()) {
            return Ok(());
        }
        let commands = refs
            .iter()
            .map(|(name, commit)| set_or_delete(name, *commit));
        self.run_transaction(&String::from_iter(commands))
    }

    /// Makes all of `updates` to this clone's own refs, or none of them.
    pub(crate) fn update_refs(&self, updates: &[RefUpdate]) -> Result<()> {
        let as_files: Option<Vec<_>> = updates.iter().map(as_file_update).collect();
        if as_files.is_some_and(|it| self.write_ref_files(&it).is_some()) {
            return Ok(());
        }
        let commands: String = updates.iter().map(compare_and_set).collect();
        self.run_transaction(&commands)
    }

    fn run_transaction(&self, commands: &str) -> Result<()> {
        let args = ["update-ref", "-m", "qrspi", "--stdin"];
        self.git.feed(&args, commands.as_bytes())?;
        Ok(())
    }
}

/// `None` for a deletion, and for a branch, whose log people may rely on.
fn as_file_update(update: &RefUpdate) -> Option<FileUpdate<'_>> {
    let new = update
        .new
        .as_ref()
        .filter(|_| update.branch_name().is_none())?;
    Some(FileUpdate {
        name: &update.name,
        old: Some(update.old.as_ref()),
        new,
    })
}

/// The line for `git update-ref` that changes a ref, whatever it is now.
fn set_or_delete(name: &str, commit: Option<&Oid>) -> String {
    match commit {
        Some(commit) => format!("update {name} {commit}\n"),
        None => format!("delete {name}\n"),
    }
}

/// The line for `git update-ref` that changes a ref only if it still has its old value.
fn compare_and_set(update: &RefUpdate) -> String {
    // Git writes an absent ref as zeros, as many as this repository's ids have digits.
    let any_id = update.old.as_ref().or(update.new.as_ref());
    let absent = "0".repeat(any_id.map_or(0, |id| id.as_str().len()));
    let new = update.new.as_ref().map_or(absent.as_str(), Oid::as_str);
    let old = update.old.as_ref().map_or(absent.as_str(), Oid::as_str);
    format!("update {} {new} {old}\n", update.name)
}
