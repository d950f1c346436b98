//! Jira, as a tracker: Cloud through version 3 of its API, and Data Center through version 2.

mod connect;
mod create;
mod from_markdown;
mod read;
mod records;
mod rest;
mod to_markdown;
mod write;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use qrspi_model::{
    Discussion, Link, NewTicket, Progress, Result, Ticket, TicketId, TokenSource, Tracker,
};
use url::Url;

pub(crate) use self::connect::SERVICE;
use crate::http::Transport;
use crate::service::TrackerConfig;

type Tickets = BTreeMap<TicketId, Result<Ticket>>;

/// The issues of one site, within a project or a filter.
pub(crate) struct Jira {
    transport: Transport,
    login: Login,
    /// The site, with a slash at the end.
    url: Url,
    config: TrackerConfig,
    /// The account in use, as an assignee is named.
    account: OnceLock<serde_json::Value>,
}

struct Login {
    /// Only Cloud takes one.
    email: Option<String>,
    token: Arc<dyn TokenSource>,
}

impl Jira {
    fn is_cloud(&self) -> bool {
        self.login.email.is_some()
    }

    fn selected_status(&self) -> &str {
        let name = self.config.statuses.selected.as_deref();
        name.unwrap_or("Selected for Development")
    }

    fn status_for(&self, progress: Progress) -> &str {
        let names = &self.config.statuses;
        let (chosen, usual) = match progress {
            Progress::DesignReview => (&names.design_review, "Design Review"),
            Progress::PlanReview => (&names.plan_review, "Plan Review"),
            Progress::CodeReview => (&names.code_review, "Code Review"),
            Progress::Done => (&names.done, "Done"),
        };
        chosen.as_deref().unwrap_or(usual)
    }
}

impl Tracker for Jira {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        let read = self.read_tickets(ids);
        read.map_err(|error| error.while_doing("can't read Jira's issues"))
    }

    fn list(&self) -> Result<Tickets> {
        let found = self.unfinished("");
        found.map_err(|error| error.while_doing("can't list Jira's issues"))
    }

    fn active(&self) -> Result<Tickets> {
        let found = self.unfinished(&self.active_statuses());
        found.map_err(|error| error.while_doing("can't list Jira's issues"))
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        let made = self.create_issue(new);
        made.map_err(|error| error.while_doing("can't make the issue"))
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        let linked = self.link("Blocks", blocker, id);
        linked.map_err(|error| error.while_doing(format!("can't have {id} wait for {blocker}")))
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

    fn allowance(&self) -> Option<f64> {
        self.transport.remaining_share()
    }

    fn check(&self) -> Result<String> {
        let checked = self.check_setup();
        checked.map_err(|error| error.while_doing("can't use Jira"))
    }
}
