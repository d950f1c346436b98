//! Where a clone keeps what agents and commands have printed.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use qrspi_model::{Context, Result, TicketId};

use super::CloneState;

impl CloneState {
    /// The folder of a ticket's transcripts.
    pub fn transcripts(&self, ticket: impl Display) -> PathBuf {
        self.0.join("transcripts").join(ticket.to_string())
    }

    /// The tickets that have transcripts.
    pub fn transcribed_tickets(&self) -> Vec<TicketId> {
        let entries = fs::read_dir(self.transcripts("")).into_iter().flatten();
        let names = entries.flatten().map(|entry| entry.file_name());
        names
            .filter_map(|name| name.to_str()?.parse().ok())
            .collect()
    }

    /// A path for the next transcript of a ticket, numbered in order.
    pub fn next_transcript(&self, ticket: impl Display, name: &str) -> Result<PathBuf> {
        let dir = self.transcripts(ticket);
        let cant_make = format!("can't make {}", dir.display());
        fs::create_dir_all(&dir).context(&cant_make)?;
        let entries = fs::read_dir(&dir).context(&cant_make)?;
        let last = entries.flatten().filter_map(transcript_number).max();
        let number = last.unwrap_or(0).saturating_add(1);
        Ok(dir.join(format!("{number:03}-{name}.log")))
    }
}

/// The number in a name like `007-design.log`.
fn transcript_number(entry: fs::DirEntry) -> Option<u32> {
    let name = entry.file_name();
    let (number, _) = name.to_str()?.split_once('-')?;
    number.parse().ok()
}
