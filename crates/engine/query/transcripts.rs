//! Reads the prompts and transcripts of a ticket's runs in this clone.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use qrspi_io::text;
use qrspi_model::{Context, Error, Result, TicketId};

use crate::engine::Engine;

const MAX_SHOWN_BYTES: usize = 512 << 10;

/// This much more is read, so that a secret across the cut is still redacted.
const MARGIN_BYTES: usize = 512 << 10;

impl Engine {
    /// The names of a ticket's prompts and transcripts, oldest first.
    pub fn transcript_names(&self, ticket: &TicketId) -> Vec<String> {
        let entries = fs::read_dir(self.repo().state().transcripts(ticket));
        let entries = entries.into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_file()));
        let mut names: Vec<_> = files.flat_map(|it| it.file_name().into_string()).collect();
        names.sort();
        names
    }

    /// The last 512 KiB of the one called `name`, with its secrets redacted.
    pub fn transcript(&self, ticket: &TicketId, name: &str) -> Result<String> {
        if !self.transcript_names(ticket).iter().any(|it| it == name) {
            return Err(Error::usage(format!("{ticket} has no such transcript"))
                .hint("it may have been cleaned up"));
        }
        let path = self.repo().state().transcripts(ticket).join(name);
        let end = read_end(&path).context("can't read the transcript")?;
        let redacted = self.runner.secrets.redact(&String::from_utf8_lossy(&end));
        Ok(text::tail(&redacted, MAX_SHOWN_BYTES))
    }
}

fn read_end(path: &Path) -> io::Result<Vec<u8>> {
    let limit = (MAX_SHOWN_BYTES + MARGIN_BYTES) as u64;
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(limit),
    ))?;
    let mut end = Vec::new();
    file.take(limit).read_to_end(&mut end)?;
    Ok(end)
}
