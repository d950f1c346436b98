//! Sorts the files of a folder by the tickets that they are named for.

use qrspi_model::{Error, Result, Ticket, TicketId};

use super::names::{FileName, is_plainly_no_ticket};
use super::parse::parse_ticket;
use super::statuses::StatusWords;

pub(super) struct Listing {
    /// Its path from the top of the checkout.
    pub folder: String,
    /// In order of their tickets. More than one for a ticket is an error of that ticket alone.
    files: Vec<TicketFile>,
    /// The paths that may be meant as tickets, and are not named like one.
    pub misnamed: Vec<String>,
}

pub(super) struct TicketFile {
    /// Its path from the top of the checkout.
    pub path: String,
    name: FileName,
}

impl Listing {
    pub fn of(folder: &str, names: Vec<String>) -> Self {
        let mut files = Vec::with_capacity(names.len());
        let mut misnamed = Vec::new();
        for written in names {
            let path = [folder, "/", &written].concat();
            match FileName::parse(&written) {
                Some(name) => files.push(TicketFile { path, name }),
                None if is_plainly_no_ticket(&written) => {}
                None => misnamed.push(path),
            }
        }
        files.sort_unstable_by(|a, b| (a.id(), &a.path).cmp(&(b.id(), &b.path)));
        Self {
            folder: folder.into(),
            files,
            misnamed,
        }
    }

    /// The ticket of each file.
    pub fn ids(&self) -> impl Iterator<Item = &TicketId> {
        self.files.iter().map(TicketFile::id)
    }

    pub fn files(&self) -> &[TicketFile] {
        &self.files
    }

    /// The file of a ticket, if it has any. `place` follows the names in the error for several.
    pub fn only_file(&self, id: &TicketId, place: &str) -> Option<Result<&TicketFile>> {
        let start = self.files.partition_point(|file| file.id() < id);
        let end = self.files.partition_point(|file| file.id() <= id);
        Some(match &self.files[start..end] {
            [] => return None,
            [file] => Ok(file),
            several => {
                let paths: Vec<_> = several.iter().map(|file| file.path.as_str()).collect();
                let message = format!("{}{place} are the same ticket", paths.join(" and "));
                Err(Error::usage(message).hint("rename or delete one"))
            }
        })
    }
}

impl TicketFile {
    /// The file at `path`, if that is named for a ticket.
    pub fn at(path: &str) -> Option<Self> {
        Some(Self {
            path: path.into(),
            name: FileName::parse(path.rsplit('/').next()?)?,
        })
    }

    /// The file that a new ticket gets.
    pub fn new(folder: &str, id: &TicketId) -> Self {
        Self {
            path: format!("{folder}/{id}.md"),
            name: FileName {
                id: id.clone(),
                words: String::new(),
            },
        }
    }

    pub fn id(&self) -> &TicketId {
        &self.name.id
    }

    /// The ticket that this file holds if it has `content`.
    pub fn parse(&self, content: &str, statuses: &StatusWords) -> Result<Ticket, String> {
        let mut ticket = parse_ticket(content, &self.name, statuses)?;
        ticket.url = Some(self.path.clone());
        Ok(ticket)
    }
}
