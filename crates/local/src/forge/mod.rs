//! The embedded forge.

mod checkout;
mod merge;
mod read;
mod record;
mod store;
mod write;

use std::sync::Arc;

use qrspi_git::Repo;

/// Pull requests kept in the repository itself. It reads open ones as they were last fetched.
pub struct LocalForge {
    repo: Arc<Repo>,
}

impl LocalForge {
    /// The forge in `repo`.
    pub fn new(repo: Arc<Repo>) -> Self {
        Self { repo }
    }
}
