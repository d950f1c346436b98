//! The facade. Its methods are in `run`, `query`, `manual`, `intake` and `setup`.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use qrspi_git::Repo;
use qrspi_model::{Error, ErrorKind, Forge, Result, Spend, TicketId};

use crate::config::Project;
use crate::reporter::{Reporter, Warnings};
use crate::services::Services;
use crate::task::Runner;

/// qrspi, for one repository. It can be shared between threads.
pub struct Engine {
    pub(crate) project: Arc<Project>,
    pub(crate) services: Services,
    pub(crate) runner: Runner,
    pub(crate) reporter: Reporter,
    pub(crate) first_trunk: OnceLock<String>,
    /// Set once a sweep has met a ticket of the config's `tracker.project`.
    pub(crate) tracker_project_seen: OnceLock<()>,
    pub(crate) warnings: Warnings,
}

impl Engine {
    /// The branch that new tickets land on, as it was when this was first asked.
    pub fn trunk(&self) -> Result<&str> {
        if let Some(trunk) = self.first_trunk.get() {
            return Ok(trunk);
        }
        let trunk = self.services.trunk()?;
        Ok(self.first_trunk.get_or_init(|| trunk))
    }

    /// The top of the checkout that config, templates and tickets are read from.
    pub fn checkout(&self) -> &Path {
        self.repo().checkout()
    }

    /// The forge in use.
    pub fn forge(&self) -> Arc<dyn Forge> {
        self.services.forge.clone()
    }

    /// The remote that work is shared through, if there is one.
    pub fn remote(&self) -> Option<&str> {
        self.repo().remote()
    }

    /// What agents have cost since the engine was made, or during a watch since its day began.
    pub fn run_spend(&self) -> Spend {
        self.runner.own_spend()
    }

    pub(crate) fn repo(&self) -> &Repo {
        &self.services.repo
    }

    /// Takes the ticket's lock on this machine, unless another process has it.
    pub(crate) fn try_lock(&self, ticket: &TicketId) -> Result<Option<File>> {
        self.repo().state().try_lock(&ticket.to_string())
    }

    /// Takes the ticket's lock on this machine, and fails if another process has it.
    pub(crate) fn lock(&self, ticket: &TicketId) -> Result<File> {
        self.try_lock(ticket)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Transient,
                format!("another qrspi is working on {ticket}"),
            )
            .hint(format!("wait for it to finish, or hold the ticket with `qrspi pause {ticket}`, and run again"))
        })
    }
}
