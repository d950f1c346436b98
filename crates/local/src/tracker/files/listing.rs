//! Sorts the files of a folder by the tickets that they are named for.

use std::collections::BTreeMap;

use qrspi_model::{Error, Result, Ticket, TicketId};

use super::names::{FileName, is_plainly_no_ticket};
use super::parse::parse_ticket;
use super::statuses::StatusWords;

pub(super) struct Listing {
    /// Its path from the top of the checkout.
    pub folder: String,
    /// More than one file is an error of that ticket alone.
    files: BTreeMap<TicketId, Vec<TicketFile>>,
    /// The paths that may be meant as tickets, and are not named like one.
    pub misnamed: Vec<String>,
}

pub(super) struct TicketFile {
    /// Its path from the top of the checkout.
    pub path: String,
    name: FileName,
}

impl Listing {
    pub fn of(folder: &str, mut names: Vec<String>) -> Self {
        let mut listing = Self {
            folder: folder.into(),
            files: BTreeMap::new(),
            misnamed: Vec::new(),
        };
        names.sort();
        for written in names {
            let path = format!("{folder}/{written}");
            if let Some(file) = TicketFile::at(&path) {
                let files = listing.files.entry(file.name.id.clone()).or_default();
                files.push(file);
            } else if !is_plainly_no_ticket(&written) {
                listing.misnamed.push(path);
            }
        }
        listing
    }

    pub fn ids(&self) -> impl Iterator<Item = &TicketId> {
        self.files.keys()
    }

    pub fn files(&self) -> impl Iterator<Item = (&TicketId, &TicketFile)> {
        let all = self.files.iter();
        all.flat_map(|(id, files)| files.iter().map(move |file| (id, file)))
    }

    /// The file of a ticket, if it has any. `place` follows the names in the error for several.
    pub fn only_file(&self, id: &TicketId, place: &str) -> Option<Result<&TicketFile>> {
        Some(match &self.files.get(id)?[..] {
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

    /// The ticket that this file holds if it has `content`.
    pub fn parse(&self, content: &str, statuses: &StatusWords) -> Result<Ticket, String> {
        let mut ticket = parse_ticket(content, &self.name, statuses)?;
        ticket.url = Some(self.path.clone());
        Ok(ticket)
    }
}
