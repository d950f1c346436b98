//! A repository's issues, as a tracker.

mod entry;
mod read;
mod records;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use qrspi_model::{
    Discussion, Error, Link, NewTicket, Progress, Result, Ticket, TicketId, Tracker,
};

use super::Gitea;

const PREFIX: &str = "GT";

type Tickets = BTreeMap<TicketId, Result<Ticket>>;

/// The issues of one repository. Issue 42 is the ticket `GT-42`, and is selected while it is open
/// and has the entry label from somebody with write access.
pub struct Issues {
    gitea: Arc<Gitea>,
    label: String,
    /// By number, a digest of each stranger's issue as a writer has vouched for it.
    vouched: Mutex<HashMap<u32, String>>,
}

impl Issues {
    /// The issues of `gitea`'s repository, with this entry label. Nothing is sent yet.
    pub fn new(gitea: Arc<Gitea>, label: impl Into<String>) -> Self {
        Self {
            gitea,
            label: label.into(),
            vouched: Mutex::default(),
        }
    }

    fn path(&self, number: u32, rest: &str) -> String {
        self.gitea.repo_path(format!("/issues/{number}{rest}"))
    }
}

fn ticket_id(number: u32) -> Result<TicketId> {
    format!("{PREFIX}-{number}").parse()
}

impl Tracker for Issues {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        let read = self.numbered(ids).and_then(|issues| self.tickets(issues));
        read.map_err(|error| error.while_doing("can't read issues"))
    }

    fn list(&self) -> Result<Tickets> {
        let read = self.open_issues(false).and_then(|it| self.tickets(it));
        read.map_err(|error| error.while_doing("can't list issues"))
    }

    fn active(&self) -> Result<Tickets> {
        let read = self.open_issues(true).and_then(|it| self.tickets(it));
        read.map_err(|error| error.while_doing("can't list issues"))
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        let made = self.create_issue(new);
        made.map_err(|error| error.while_doing("can't make the issue"))
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        let added = self.add_blocker(id, blocker);
        added.map_err(|error| error.while_doing(format!("can't have {id} wait for {blocker}")))
    }

    fn select(&self, id: &TicketId, _assignee: &str) -> Result<()> {
        let selected = self.select_issue(id);
        selected.map_err(|error| error.while_doing(format!("can't select {id}")))
    }

    fn report(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()> {
        let told = self.report_progress(id, progress, links);
        told.map_err(|error| error.while_doing(format!("can't update {id}")))
    }

    fn discussion(&self, id: &TicketId) -> Result<Discussion> {
        self.read_discussion(id)
    }

    fn reference(&self, id: &TicketId) -> String {
        match id.prefix() {
            PREFIX => format!("Part of #{}", id.number()),
            _ => String::new(),
        }
    }

    fn check(&self) -> Result<String> {
        let login = self.gitea.viewer()?;
        if !self.gitea.repository()?.permissions.push {
            return Err(Error::failed(format!("{login} has no write access"))
                .hint("give the account write access to the repository"));
        }
        let label = &self.label;
        let count = self.open_issues(true)?.len();
        Ok(format!(
            "logged in to Gitea as {login}; open issues labelled {label}: {count}"
        ))
    }
}
