//! Changes to the shared refs that wait for a push.

use parking_lot::Mutex;
use qrspi_model::Result;

use crate::refs::{RefUpdate, Refs};
use crate::repo::Repo;

/// One ticket's changes to the shared refs that have not been pushed yet, oldest first.
#[derive(Default)]
pub struct Staged(Mutex<Vec<RefUpdate>>);

impl Staged {
    /// Adds `updates`, which follow from those that are there.
    pub fn add(&self, updates: &[RefUpdate]) {
        self.0.lock().extend_from_slice(updates);
    }

    /// A copy of them all.
    pub fn updates(&self) -> Vec<RefUpdate> {
        self.0.lock().clone()
    }

    /// Forgets the oldest `count` of them.
    pub fn remove_oldest(&self, count: usize) {
        let mut updates = self.0.lock();
        let count = count.min(updates.len());
        updates.drain(..count);
    }

    /// [`Repo::refs`], as they will be after the push.
    pub fn refs(&self, repo: &Repo) -> Result<Refs> {
        // These are read first, since another thread may push them meanwhile.
        let updates = self.updates();
        let mut refs = repo.refs()?;
        for RefUpdate { name, new, .. } in updates {
            match new {
                Some(new) => refs.tips.insert(name, new),
                None => refs.tips.remove(&name),
            };
        }
        Ok(refs)
    }
}

impl RefUpdate {
    /// One update for each ref that `updates` change, from its first value to its last.
    pub fn combined(updates: &[Self]) -> Vec<Self> {
        let mut combined: Vec<Self> = Vec::new();
        for update in updates {
            match combined.iter_mut().find(|it| it.name == update.name) {
                Some(earlier) => earlier.new.clone_from(&update.new),
                None => combined.push(update.clone()),
            }
        }
        combined.retain(|it| it.old.is_some() || it.new.is_some());
        combined
    }
}
