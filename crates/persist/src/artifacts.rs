//! Reads what a ticket has produced. Its documents and code are in its branches' commits, and its
//! slices' logs are with the ledger.

use qrspi_git::{Objects, Repo};
use qrspi_io::text;
use qrspi_model::{Error, LayerName, Oid, PlanFacts, Result, Snapshot, TicketId, TicketText};

/// A ticket's artifacts and code in one commit.
pub struct ArtifactStore<'a> {
    repo: &'a Repo,
    snapshot: &'a Snapshot,
    objects: Objects<'a>,
    commit: &'a Oid,
}

impl<'a> ArtifactStore<'a> {
    /// The artifacts of the ticket in `snapshot`, as `commit` has them. A tree will do as well.
    pub fn new(repo: &'a Repo, snapshot: &'a Snapshot, commit: &'a Oid) -> Self {
        Self {
            repo,
            snapshot,
            objects: repo.objects(),
            commit,
        }
    }

    /// The artifact called `name`, if it is there.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        let file = format!("{name}.md");
        let path = self.snapshot.ticket.artifact(&file);
        let bytes = match self.read_log(&file)? {
            Some(log) => Some(log),
            None => self.objects.file(self.commit, &path)?,
        };
        let Some(bytes) = bytes else {
            return Ok(None);
        };
        text::decode(&bytes).map(Some).map_err(|why| {
            Error::failed(format!("can't read {path}"))
                .because(why)
                .hint("mend it with a commit on its branch")
        })
    }

    fn read_log(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let layers = self.snapshot.ledger().map_or(&[][..], |it| &it.layers);
        for logs in layers.iter().rev().flat_map(|layer| &layer.logs) {
            if let Some(log) = self.objects.file(logs, file)? {
                return Ok(Some(log));
            }
        }
        Ok(None)
    }

    /// The artifact called `name`, if it is there and can be read.
    pub fn get(&self, name: &str) -> Option<String> {
        self.read(name).ok().flatten()
    }

    /// The name and text of each artifact of `layer`, in the order that they were written.
    pub fn of_layer(&self, layer: LayerName) -> Result<Vec<(String, String)>> {
        let pipeline = self.snapshot.active_pipeline();
        let record = self
            .snapshot
            .ledger()
            .and_then(|ledger| ledger.layer(layer));
        let finished = record.map_or(&[][..], |record| &record.steps);
        let mut artifacts = Vec::new();
        for step in pipeline.steps(layer.stage()).iter().chain(&pipeline.finish) {
            let name = step.artifact(layer);
            if finished.contains(&step.name)
                && let Some(text) = self.read(&name)?
            {
                artifacts.push((name, text));
            }
        }
        if let Some(name) = revision_log_of(layer)
            && let Some(text) = self.read(&name)?
        {
            artifacts.push((name, text));
        }
        Ok(artifacts)
    }

    /// The ticket's own text.
    pub fn ticket_text(&self) -> Option<TicketText> {
        ticket_text(self.repo, self.snapshot)
    }

    /// The plan's slices.
    pub fn plan(&self) -> &PlanFacts {
        &self.snapshot.plan
    }

    /// The path of every file.
    pub fn paths(&self) -> Vec<String> {
        self.objects.paths(self.commit).unwrap_or_default()
    }

    /// How many lines the file at `path` has, if there is one.
    pub fn line_count(&self, path: &str) -> Option<usize> {
        let content = self.objects.file(self.commit, path).ok().flatten()?;
        Some(content.split_inclusive(|byte| *byte == b'\n').count())
    }

    /// The patch that one layer makes to the code, or else that of every slice.
    pub fn code_diff(&self, only: Option<LayerName>) -> Result<String> {
        let mut diff = String::new();
        for layer in &self.snapshot.layers {
            if only.map_or(layer.name.slice().is_some(), |only| layer.name == only) {
                diff += &self.objects.code_diff(&layer.span)?;
                diff.push('\n');
            }
        }
        Ok(diff)
    }
}

/// The name of the log of the revisions of `layer`, if that is a slice.
pub fn revision_log_of(layer: LayerName) -> Option<String> {
    Some(format!("revision-log-{}", layer.slice()?))
}

/// Writes the commit that holds a slice's logs: the `earlier` ones, and then `logs` by their names.
pub fn write_logs(
    objects: &Objects<'_>,
    ticket: &TicketId,
    earlier: Option<&Oid>,
    logs: &[(String, String)],
) -> Result<Oid> {
    let files: Vec<_> = logs.iter().map(|(name, _)| format!("{name}.md")).collect();
    let texts = logs.iter().map(|(_, text)| Some(text.as_bytes()));
    let tree = objects.with_files(earlier, files.iter().map(String::as_str).zip(texts))?;
    objects.record(&tree, &[], &format!("{ticket}: Keep a slice's logs"))
}

/// The ticket's text from the tracker. If that is missing, or a stranger has edited it, this gives
/// the clone's own copy.
pub fn ticket_text(repo: &Repo, snapshot: &Snapshot) -> Option<TicketText> {
    match snapshot.tracker.ticket() {
        Some(ticket) if ticket.tampered_by.is_none() => Some(ticket.text.clone()),
        _ => repo.state().text(&snapshot.ticket),
    }
}
