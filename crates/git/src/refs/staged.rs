//! Changes to the shared refs that wait for a push.

use parking_lot::Mutex;
use qrspi_model::{Result, TicketId};

use crate::refs::{RefUpdate, Refs};
use crate::repo::Repo;

/// One ticket's changes to the shared refs that have not been pushed yet, oldest first.
#[derive(Default)]
pub struct Staged {
    updates: Mutex<Vec<RefUpdate>>,
    /// The folder of refs that keep git from collecting their commits, if they may have to wait.
    holding_refs: Option<String>,
}

impl Staged {
    /// None yet, for `ticket`. Its lock must be held by the time that one is added.
    pub fn of(ticket: &TicketId) -> Self {
        Self {
            updates: Mutex::default(),
            holding_refs: Some(format!("refs/qrspi/staged/{ticket}/")),
        }
    }

    /// Adds `updates`, which follow from those that are there.
    pub fn add(&self, repo: &Repo, updates: &[RefUpdate]) -> Result<()> {
        let mut all = self.updates.lock();
        if let Some(folder) = &self.holding_refs {
            for commit in updates.iter().filter_map(|update| update.new.as_ref()) {
                repo.set_private_ref(&format!("{folder}{commit}"), Some(commit))?;
            }
        }
        all.extend_from_slice(updates);
        Ok(())
    }

    /// A copy of them all.
    pub fn updates(&self) -> Vec<RefUpdate> {
        self.updates.lock().clone()
    }

    /// Forgets the oldest `count` of them.
    pub fn remove_oldest(&self, repo: &Repo, count: usize) {
        let mut updates = self.updates.lock();
        let count = count.min(updates.len());
        updates.drain(..count);
        if let Some(folder) = self
            .holding_refs
            .as_ref()
            .filter(|_| count > 0 && updates.is_empty())
        {
            // Refs that stay only keep some garbage, until the ticket's next write.
            let _ = repo.delete_private_refs(folder);
        }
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
