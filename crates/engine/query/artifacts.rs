//! Reads what a ticket has produced so far: its artifacts, its patches and its log.

use std::path::PathBuf;

use qrspi_git::LogEntry;
use qrspi_model::{LayerName, PullRequest, Result, Snapshot, Timestamp};
use qrspi_persist::{ArtifactStore, LEASE_NOTE};

use crate::engine::Engine;

impl Engine {
    /// The name and text of each artifact of `layer`, in the order that they were written.
    pub fn artifacts(
        &self,
        snapshot: &Snapshot,
        layer: LayerName,
    ) -> Result<Vec<(String, String)>> {
        match snapshot.span_of(layer) {
            Some(span) => ArtifactStore::new(self.repo(), snapshot, &span.head).of_layer(layer),
            None => Ok(Vec::new()),
        }
    }

    /// The patch that `layer` makes to everything but its own [artifacts](Engine::artifacts).
    pub fn patch(&self, snapshot: &Snapshot, layer: LayerName) -> Result<Option<String>> {
        let Some(span) = snapshot.span_of(layer) else {
            return Ok(None);
        };
        let mut left_out = vec![snapshot.ticket.revision_log(layer)];
        for (name, _) in self.artifacts(snapshot, layer)? {
            left_out.push(snapshot.ticket.artifact(&format!("{name}.md")));
        }
        self.repo().objects().diff(span, &left_out).map(Some)
    }

    /// What has been done to a ticket, oldest first.
    pub fn log(&self, snapshot: &Snapshot) -> Result<Vec<LogEntry>> {
        let Some(record) = &snapshot.record else {
            return Ok(Vec::new());
        };
        let mut entries = self.repo().objects().ledger_log(record)?;
        entries.retain(|entry| entry.message != LEASE_NOTE);
        Ok(entries)
    }

    /// When something last happened to a ticket that has begun: in its ledger, or on a PR.
    pub fn last_change(&self, snapshot: &Snapshot) -> Option<Timestamp> {
        let commit = &snapshot.record.as_ref()?.commit;
        let written = self.repo().objects().info(commit).ok()?.committed_at;
        let prs = snapshot.layers.iter().flat_map(|layer| &layer.pr);
        let comments = prs.flat_map(PullRequest::all_comments);
        comments.map(|comment| comment.at).chain([written]).max()
    }

    /// The folder with the prompts and transcripts of a ticket's runs in this clone, if it has one.
    pub fn transcripts(&self, snapshot: &Snapshot) -> Option<PathBuf> {
        let folder = self.repo().state().transcripts(&snapshot.ticket);
        folder.is_dir().then_some(folder)
    }
}
