//! What a ticket has produced so far: its artifacts, its patches and its log.

use std::path::PathBuf;

use qrspi_agent::Code;
use qrspi_agent::inputs::Sources;
use qrspi_git::{LogEntry, Objects};
use qrspi_io::text;
use qrspi_model::{Error, LayerName, Oid, Result, Snapshot, Span, TicketText};
use qrspi_persist::LEASE_NOTE;

use crate::Engine;

/// A ticket's artifacts as they are in one commit.
pub(crate) struct Shelf<'a> {
    engine: &'a Engine,
    snapshot: &'a Snapshot,
    objects: Objects<'a>,
    commit: &'a Oid,
}

impl Shelf<'_> {
    /// An artifact, if it is there and readable.
    pub fn get(&self, name: &str) -> Option<String> {
        self.artifact(name).ok().flatten()
    }
}

impl Code for Shelf<'_> {
    fn paths(&self) -> Vec<String> {
        self.objects.paths(self.commit).unwrap_or_default()
    }

    fn lines_in(&self, path: &str) -> Option<usize> {
        let content = self.objects.file(self.commit, path).ok().flatten()?;
        Some(content.split_inclusive(|byte| *byte == b'\n').count())
    }
}

impl Sources for Shelf<'_> {
    fn ticket(&self) -> Option<TicketText> {
        self.engine.text(self.snapshot)
    }

    fn artifact(&self, name: &str) -> Result<Option<String>> {
        let path = self.snapshot.ticket.artifact(&format!("{name}.md"));
        let unreadable = |why| {
            Error::failed(format!("can't read {path}"))
                .because(why)
                .hint("mend it with a commit on its branch")
        };
        self.objects
            .file(self.commit, &path)?
            .map(|bytes| text::decode(&bytes).map_err(unreadable))
            .transpose()
    }

    fn diff(&self, only: Option<LayerName>) -> Result<String> {
        let slices =
            self.snapshot.layers.iter().filter(|layer| {
                only.map_or(layer.name.slice().is_some(), |only| layer.name == only)
            });
        slices
            .map(|slice| Ok(self.objects.code_diff(&slice.span)? + "\n"))
            .collect()
    }
}

impl Engine {
    pub(crate) fn shelf<'a>(&'a self, snapshot: &'a Snapshot, commit: &'a Oid) -> Shelf<'a> {
        Shelf {
            engine: self,
            snapshot,
            objects: self.repo.objects(),
            commit,
        }
    }

    /// The artifacts of `layer` as it stands, by name, in the order that they were written.
    pub fn artifacts(
        &self,
        snapshot: &Snapshot,
        layer: LayerName,
    ) -> Result<Vec<(String, String)>> {
        let (Some(record), Some(span)) = (&snapshot.record, span(snapshot, layer)) else {
            return Ok(Vec::new());
        };
        let pipeline = &record.ledger.pipeline;
        let shelf = self.shelf(snapshot, &span.head);
        let finished = record
            .ledger
            .layer(layer)
            .map_or(&[][..], |layer| &layer.steps);
        let steps = pipeline
            .steps(layer.stage())
            .iter()
            .chain(&pipeline.finish)
            .filter(|step| finished.contains(&step.name));
        let read = |name: String| Ok(shelf.artifact(&name)?.map(|text| (name, text)));
        steps
            .filter_map(|step| read(step.artifact(layer)).transpose())
            .collect()
    }

    /// The patch that `layer` makes to everything but its own [artifacts](Engine::artifacts).
    pub fn patch(&self, snapshot: &Snapshot, layer: LayerName) -> Result<Option<String>> {
        let own = self
            .artifacts(snapshot, layer)?
            .into_iter()
            .map(|(name, _)| snapshot.ticket.artifact(&format!("{name}.md")));
        let own: Vec<_> = own.chain([snapshot.ticket.revision_log(layer)]).collect();
        span(snapshot, layer)
            .map(|span| self.repo.objects().diff(span, &own))
            .transpose()
    }

    /// What has been done to a ticket, oldest first.
    pub fn log(&self, snapshot: &Snapshot) -> Result<Vec<LogEntry>> {
        let Some(record) = &snapshot.record else {
            return Ok(Vec::new());
        };
        let mut entries = self.repo.objects().ledger_log(record)?;
        entries.retain(|entry| entry.message != LEASE_NOTE);
        Ok(entries)
    }

    /// The folder with the prompts and transcripts of a ticket's runs in this clone, if there were any.
    pub fn transcripts(&self, snapshot: &Snapshot) -> Option<PathBuf> {
        Some(self.repo.state().transcripts(&snapshot.ticket)).filter(|folder| folder.is_dir())
    }
}

/// A layer's commits: as gathered, or as last recorded once the ticket is done.
fn span(snapshot: &Snapshot, layer: LayerName) -> Option<&Span> {
    let gathered = snapshot
        .layers
        .iter()
        .find(|facts| facts.name == layer)
        .map(|facts| &facts.span);
    gathered.or_else(|| {
        Some(
            &snapshot
                .record
                .as_ref()?
                .ledger
                .layer(layer)?
                .latest()?
                .span,
        )
    })
}
