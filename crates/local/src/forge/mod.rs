//! The embedded forge.

mod checkout;
mod merge;
mod read;
mod record;
mod store;
mod write;

use std::sync::Arc;

use qrspi_git::{RefUpdate, Refs, Repo, Staged};
use qrspi_model::Result;

/// Pull requests kept in the repository itself. It reads open ones as they were last fetched.
pub struct LocalForge {
    repo: Arc<Repo>,
    /// Where its writes wait for a push, unless it pushes each at once.
    staged: Option<Arc<Staged>>,
}

impl LocalForge {
    /// The forge in `repo`.
    pub fn new(repo: Arc<Repo>) -> Self {
        Self { repo, staged: None }
    }

    /// The same forge, which adds its writes to `staged` for the caller to push. A merge is still
    /// pushed at once, so nothing may be staged by then.
    pub fn staging(repo: Arc<Repo>, staged: Arc<Staged>) -> Self {
        let staged = Some(staged);
        Self { repo, staged }
    }

    fn refs(&self) -> Result<Refs> {
        match &self.staged {
            Some(staged) => staged.refs(&self.repo),
            None => self.repo.refs(),
        }
    }

    fn publish(&self, updates: &[RefUpdate]) -> Result<()> {
        match &self.staged {
            Some(staged) => staged.add(&self.repo, updates),
            None => self.repo.publish(updates),
        }
    }
}
