//! The places where a repository's state is kept: git, the forge and the tracker.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use qrspi_git::Repo;
use qrspi_model::{Forge, Result, Tracker};

use crate::config::ForgeKind;

pub(crate) struct Services {
    pub repo: Arc<Repo>,
    pub forge: Arc<dyn Forge>,
    /// Where the forge is, if it is a hosted one.
    pub hosting: Option<Hosting>,
    pub tracker: Arc<dyn Tracker>,
    /// The name of trunk: the config's, or else the one that was detected on first use.
    pub trunk: OnceLock<String>,
    /// Held during a merge, so that tickets land one at a time.
    pub merge_lock: Mutex<()>,
}

pub(crate) struct Hosting {
    pub kind: ForgeKind,
    /// The repository's web page.
    pub url: String,
}

impl Services {
    pub fn trunk(&self) -> Result<&str> {
        if let Some(trunk) = self.trunk.get() {
            return Ok(trunk);
        }
        let detected = self.repo.detect_trunk()?;
        Ok(self.trunk.get_or_init(|| detected))
    }

    pub fn is_github(&self) -> bool {
        self.hosting
            .as_ref()
            .is_some_and(|hosting| hosting.kind == ForgeKind::Github)
    }
}
