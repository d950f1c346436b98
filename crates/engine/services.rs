//! The places where a repository's state is kept: git, the forge and the tracker.

use std::sync::Arc;

use qrspi_git::{Repo, Trunk};
use qrspi_model::{Error, Forge, Result, Tracker};

use crate::config::{CONFIG_PATH, ForgeKind};

pub(crate) struct Services {
    pub repo: Arc<Repo>,
    pub forge: Arc<dyn Forge>,
    /// Whether that is qrspi's own, whose PRs are refs.
    pub has_local_forge: bool,
    /// Where the forge is, if it is a hosted one.
    pub hosting: Option<Hosting>,
    pub tracker: Arc<dyn Tracker>,
    pub trunk: Arc<Trunk>,
    /// The host of a remote that may run a forge, where nothing says which.
    pub unknown_host: Option<String>,
}

pub(crate) struct Hosting {
    pub kind: ForgeKind,
    /// The repository's web page.
    pub url: String,
}

impl Services {
    /// The branch that new tickets land on.
    pub fn trunk(&self) -> Result<String> {
        self.trunk.name(&self.repo)
    }

    /// Fails if the remote may have reviews and rules that the local forge would go around.
    pub fn require_known_forge(&self) -> Result<()> {
        let Some(host) = &self.unknown_host else {
            return Ok(());
        };
        Err(Error::usage(format!("can't tell what kind of server {host} is"))
            .because("if it is a forge, pushing to its trunk would go around its reviews and checks")
            .hint(format!(
                "set `forge.kind` in {CONFIG_PATH} to \"github\" or \"gitea\"; or to \"local\", to \
                 review with `qrspi review` and land by pushing"
            )))
    }

    pub fn is_github(&self) -> bool {
        self.hosting
            .as_ref()
            .is_some_and(|hosting| hosting.kind == ForgeKind::Github)
    }
}
