//! A repository's issues, as a tracker.

mod discussion;
mod entry;
mod read;
mod records;
mod write;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use qrspi_model::{
    Discussion, Error, Link, NewTicket, Progress, Result, Ticket, TicketId, Tracker,
};

use super::GitHub;
use super::error::is_forbidden;
use super::queries::issue_settings::{
    self, IssueSettingsRepository as Repository, RepositoryPermission as Permission,
};
use super::queries::me::{self, MeViewer as Viewer};
use super::queries::{IssueSettings, Me};

const PREFIX: &str = "GH";
const ACCESS_HINT: &str =
    "give the account write access to the repository, and its token write access to issues";

type Tickets = BTreeMap<TicketId, Result<Ticket>>;

/// The issues of one repository. Issue 42 is the ticket `GH-42`, and is selected while it is open
/// and has the entry label from somebody with write access.
pub struct Issues {
    github: Arc<GitHub>,
    label: String,
    viewer: OnceLock<Viewer>,
    /// Set once the server has shown that it has no issue dependencies.
    lacks_dependencies: OnceLock<()>,
    writers: entry::Writers,
}

impl Issues {
    /// The entry label, unless another is chosen.
    pub const DEFAULT_LABEL: &str = crate::issue_text::ENTRY_LABEL;

    /// The issues of `github`'s repository, with this entry label. Nothing is sent yet.
    pub fn new(github: Arc<GitHub>, label: impl Into<String>) -> Self {
        Self {
            github,
            label: label.into(),
            viewer: OnceLock::new(),
            lacks_dependencies: OnceLock::new(),
            writers: entry::Writers::default(),
        }
    }

    fn viewer(&self) -> Result<&Viewer> {
        if let Some(viewer) = self.viewer.get() {
            return Ok(viewer);
        }
        let viewer = self.github.query::<Me>(me::Variables)?.viewer;
        Ok(self.viewer.get_or_init(|| viewer))
    }

    fn repository(&self) -> Result<Repository> {
        let (owner, repo) = self.github.names();
        let label = self.label.clone();
        let found = self
            .github
            .query::<IssueSettings>(issue_settings::Variables { owner, repo, label })?
            .repository;
        let found = found.ok_or_else(|| self.github.no_repository())?;
        if found.has_issues_enabled {
            Ok(found)
        } else {
            Err(turned_off())
        }
    }

    fn check_setup(&self) -> Result<String> {
        let repository = self.repository()?;
        let login = &self.viewer()?.login;
        // GitHub does not show an App its permission.
        if !matches!(
            repository.viewer_permission,
            None | Some(Permission::ADMIN | Permission::MAINTAIN | Permission::WRITE)
        ) {
            return Err(Error::failed(format!("{login} has no write access")).hint(ACCESS_HINT));
        }
        let count = self.open_issues(Some(&self.label))?.len();
        let label = &self.label;
        let mut found = match repository.label {
            Some(_) => {
                format!("logged in to GitHub as {login}; open issues labelled {label}: {count}")
            }
            None => {
                format!(
                    "logged in to GitHub as {login}; the label {label} is made when a \
                     ticket is first selected"
                )
            }
        };
        if self.lacks_dependencies.get().is_some() {
            found
                .push_str("; this server has no issue dependencies, so nothing can block a ticket");
        }
        Ok(found)
    }
}

fn turned_off() -> Error {
    Error::usage("the repository has issues turned off")
        .hint("turn them on in its settings, or use another tracker")
}

fn ticket_id(number: u32) -> Result<TicketId> {
    format!("{PREFIX}-{number}").parse()
}

/// Adds what was being done to an error. If access was denied, its hint becomes one about issues.
fn doing(what: impl Into<String>) -> impl FnOnce(Error) -> Error {
    |mut error| {
        if is_forbidden(&error) {
            error = error.hint(ACCESS_HINT);
        }
        error.while_doing(what)
    }
}

impl Tracker for Issues {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        self.numbered(ids)
            .and_then(|issues| self.tickets(issues))
            .map_err(doing("can't read issues"))
    }

    fn list(&self) -> Result<Tickets> {
        self.open_issues(None)
            .and_then(|issues| self.tickets(issues))
            .map_err(doing("can't list issues"))
    }

    fn active(&self) -> Result<Tickets> {
        self.open_issues(Some(&self.label))
            .and_then(|issues| self.tickets(issues))
            .map_err(doing("can't list issues"))
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        self.create_issue(new)
            .map_err(doing("can't make the issue"))
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        self.add_blocker(id, blocker)
            .map_err(doing(format!("can't have {id} wait for {blocker}")))
    }

    fn select(&self, id: &TicketId, _assignee: &str) -> Result<()> {
        self.select_issue(id)
            .map_err(doing(format!("can't select {id}")))
    }

    fn report(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()> {
        self.report_progress(id, progress, links)
            .map_err(doing(format!("can't update {id}")))
    }

    fn discussion(&self, id: &TicketId) -> Result<Discussion> {
        self.read_discussion(id)
    }

    fn reference(&self, id: &TicketId) -> String {
        if id.prefix() == PREFIX {
            format!("Part of #{}", id.number())
        } else {
            String::new()
        }
    }

    fn check(&self) -> Result<String> {
        self.check_setup()
            .map_err(doing("can't use the repository's issues"))
    }
}
