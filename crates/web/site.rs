//! What the page is about.

use std::sync::Arc;

use qrspi::model::{Error, Result, TicketId};
use qrspi::{Engine, TicketView, Waker};

use super::board::Board;

pub struct Site {
    /// In the scheduler's order.
    pub repositories: Vec<Repository>,
    /// The folders that could not be opened, by name.
    pub broken: Vec<(String, Error)>,
    pub board: Arc<Board>,
    pub waker: Waker,
    /// Whether this process works the tickets too.
    pub works: bool,
}

#[derive(Clone)]
pub struct Repository {
    /// Unique, and fit to be part of an address.
    pub name: String,
    pub engine: Arc<Engine>,
}

/// The ticket that an address names.
pub(super) struct Addressed<'a> {
    pub site: &'a Site,
    pub place: usize,
    pub repository: &'a Repository,
    pub id: TicketId,
}

impl Site {
    pub(super) fn repository(&self, name: &str) -> Result<(usize, &Repository)> {
        let mut all = self.repositories.iter().enumerate();
        all.find(|(_, it)| it.name == name).ok_or_else(|| {
            Error::usage("no such repository is served here").hint("go back to the inbox")
        })
    }

    pub(super) fn ticket(&self, repository: &str, id: &str) -> Result<Addressed<'_>> {
        let (place, repository) = self.repository(repository)?;
        Ok(Addressed {
            site: self,
            place,
            repository,
            id: id.parse()?,
        })
    }
}

impl Addressed<'_> {
    pub fn engine(&self) -> &Engine {
        &self.repository.engine
    }

    /// The ticket as the scheduler last saw it. One that it does not follow is read now.
    pub fn view(&self) -> Result<Arc<TicketView>> {
        let entry = self.site.board.entry(self.place, &self.id);
        match entry.and_then(|entry| entry.view) {
            Some(view) => Ok(view),
            None => self.engine().view(&self.id).map(Arc::new),
        }
    }

    /// Its page, below the site's root.
    pub fn path(&self) -> String {
        ticket_path(self.repository, &self.id)
    }
}

pub(super) fn ticket_path(repository: &Repository, ticket: &TicketId) -> String {
    format!("/r/{}/{ticket}", repository.name)
}
