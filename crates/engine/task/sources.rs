//! Lets prompts and artifact checks read from an [`ArtifactStore`].

use qrspi_agent::Code;
use qrspi_agent::inputs::Sources;
use qrspi_git::Repo;
use qrspi_model::{LayerName, Oid, PlanFacts, Result, Snapshot, TicketText};
use qrspi_persist::ArtifactStore;

pub(crate) struct StepSources<'a>(ArtifactStore<'a>);

impl<'a> StepSources<'a> {
    pub fn new(repo: &'a Repo, snapshot: &'a Snapshot, commit: &'a Oid) -> Self {
        Self(ArtifactStore::new(repo, snapshot, commit))
    }

    /// The artifact called `name`, if it is there and can be read.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name)
    }
}

impl Code for StepSources<'_> {
    fn paths(&self) -> Vec<String> {
        self.0.paths()
    }

    fn lines_in(&self, path: &str) -> Option<usize> {
        self.0.line_count(path)
    }
}

impl Sources for StepSources<'_> {
    fn ticket(&self) -> Option<TicketText> {
        self.0.ticket_text()
    }

    fn artifact(&self, name: &str) -> Result<Option<String>> {
        self.0.read(name)
    }

    fn plan(&self) -> &PlanFacts {
        self.0.plan()
    }

    fn diff(&self, only: Option<LayerName>) -> Result<String> {
        self.0.code_diff(only)
    }
}
