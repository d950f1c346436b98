//! Linear, as a tracker.

mod connect;
mod discussion;
mod error;
mod filters;
mod graphql;
mod limits;
mod queries;
mod read;
mod records;
mod scope;
mod settings;
mod write;

use std::collections::BTreeMap;
use std::time::Duration;

use qrspi_model::{
    Discussion, Error, Link, NewTicket, Progress, Result, Secret, Ticket, TicketId, Tracker,
};

use crate::http::{Api, Credentials, Transport};
use crate::settings::parse_web_url;
pub(crate) use connect::SERVICE;
use error::{LOGIN_HINT, URL_HINT};
pub use settings::{API_URL, Auth, Scope, Settings, Statuses};

/// Work does not depend on the tracker, so it must not wait long for it.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const API: Api = Api {
    reports_rate_limit: limits::reports_rate_limit,
    allowances: limits::allowances,
    ..Api::new("Linear", LOGIN_HINT)
};

type Tickets = BTreeMap<TicketId, Result<Ticket>>;

/// One Linear workspace.
pub struct Linear {
    transport: Transport,
    url: String,
    auth: Auth,
    scope: Scope,
    statuses: Statuses,
}

impl Linear {
    /// Makes a client. Nothing is sent yet.
    pub fn new(settings: Settings) -> Result<Self> {
        let url = parse_web_url(settings.url.trim())
            .ok_or_else(|| Error::usage("Linear's address is not a web URL").hint(URL_HINT))?;
        let mut network = settings.network;
        network.longest_wait = network.longest_wait.min(LONGEST_WAIT);
        network.pause = network.pause.or(Some(Duration::ZERO));
        Ok(Self {
            transport: Transport::new(API, &url, network)?,
            url: url.into(),
            auth: settings.auth,
            scope: settings.scope,
            statuses: settings.statuses,
        })
    }

    /// The last known share, from 0 to 1, that is left of the scarcest rate limit. `None` if none
    /// has been seen.
    pub fn remaining_share(&self) -> Option<f64> {
        self.transport.remaining_share()
    }
}

impl Credentials for Auth {
    fn current(&self) -> Result<Secret> {
        let (Self::ApiKey(tokens) | Self::OAuth(tokens)) = self;
        tokens.token()
    }

    fn prefix(&self) -> &'static str {
        match self {
            Self::ApiKey(_) => "",
            Self::OAuth(_) => "Bearer ",
        }
    }
}

impl Tracker for Linear {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        self.by_id(ids)
            .map_err(|error| error.while_doing("can't read tickets from Linear"))
    }

    fn list(&self) -> Result<Tickets> {
        self.in_scope(filters::unfinished())
            .map_err(|error| error.while_doing("can't list tickets in Linear"))
    }

    fn active(&self) -> Result<Tickets> {
        let states = filters::named(&self.statuses.active());
        self.in_scope(states)
            .map_err(|error| error.while_doing("can't list tickets in Linear"))
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        self.create_issue(new)
            .map_err(|error| error.while_doing("can't make the ticket in Linear"))
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        self.add_blocker(id, blocker)
            .map_err(|error| error.while_doing(format!("can't have {id} wait for {blocker}")))
    }

    fn select(&self, id: &TicketId, _assignee: &str) -> Result<()> {
        self.select_issue(id)
            .map_err(|error| error.while_doing(format!("can't select {id}")))
    }

    fn report(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()> {
        self.report_progress(id, progress, links)
            .map_err(|error| error.while_doing(format!("can't update {id} in Linear")))
    }

    fn discussion(&self, id: &TicketId) -> Result<Discussion> {
        self.read_discussion(id)
    }

    fn allowance(&self) -> Option<f64> {
        self.remaining_share()
    }

    /// Linear's GitHub integration would link a PR by its branch's name, and finish the ticket when
    /// that PR merges.
    fn reference(&self, id: &TicketId) -> String {
        format!("Ignore {id}")
    }

    fn check(&self) -> Result<String> {
        self.check_setup()
    }
}
