//! What qrspi needs of a tracker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Result, TicketId};

/// Where tickets come from. It decides whether work may begin, and after that is only told how it
/// goes.
pub trait Tracker: Send + Sync {
    /// Reads `ids`, in as few requests as it can. A ticket that does not exist is left out.
    fn read(&self, ids: &[TicketId]) -> Result<BTreeMap<TicketId, Result<Ticket>>>;

    /// Reads every ticket in scope. A hosted tracker leaves out those that are finished.
    fn list(&self) -> Result<BTreeMap<TicketId, Result<Ticket>>>;

    /// Reads the tickets in scope that are selected, or that were last told of some progress short
    /// of done. It may give others too, but a sweep pays for all that it gives.
    fn active(&self) -> Result<BTreeMap<TicketId, Result<Ticket>>> {
        self.list()
    }

    /// Makes a ticket that is not yet selected. If one was made with the same key before, gives
    /// that one.
    fn create(&self, new: &NewTicket) -> Result<TicketId>;

    /// Has `id` wait for `blocker`, unless it does already.
    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()>;

    /// Selects a ticket for work. If it has nobody, it is assigned to the account in use, or where
    /// there are no accounts, to `assignee`.
    fn select(&self, id: &TicketId, assignee: &str) -> Result<()>;

    /// Tells the tracker how far a ticket has come, and where its PRs are. Saying it twice does no
    /// harm, and a failure stops nothing.
    fn report(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()>;

    /// What its members have said of a ticket, and the images in that and in its description.
    fn discussion(&self, _id: &TicketId) -> Result<Discussion> {
        Ok(Discussion::default())
    }

    /// A sentence about each thing in scope that may be meant as a ticket, and is not read as one.
    fn passed_over(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether the status of `id`, as it is read, may be one that other clones do not see.
    fn has_own_status(&self, _id: &TicketId) -> bool {
        false
    }

    /// Whether tickets are read from the checkout, where they may be older than in another clone.
    fn reads_checkout(&self) -> bool {
        false
    }

    /// A line for each PR's description, which links it to the ticket without letting a merge close
    /// the ticket.
    fn reference(&self, _id: &TicketId) -> String {
        String::new()
    }

    /// How much is left of the scarcest rate limit, from 0 to 1, where that is known.
    fn allowance(&self) -> Option<f64> {
        None
    }

    /// Checks the login, the scope and the names of statuses, and says what it found, for `doctor`.
    fn check(&self) -> Result<String> {
        Ok(format!("tickets in scope: {}", self.list()?.len()))
    }
}

/// What goes with a ticket's own words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Discussion {
    /// The comments of members, oldest first.
    pub comments: Vec<TicketComment>,
    /// The images.
    pub images: Vec<Image>,
    /// A sentence about each thing that is missing, because of a limit or a failure.
    pub left_out: Vec<String>,
}

/// A member's comment on a ticket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TicketComment {
    /// Who wrote it.
    pub author: String,
    /// Its text, in Markdown.
    pub body: String,
}

/// An image that was uploaded to the tracker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Its address, as the ticket or a comment has it.
    pub url: String,
    /// The extension for its file, such as `png`.
    pub extension: &'static str,
    /// Its content.
    pub bytes: Vec<u8>,
}

/// A ticket to make.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NewTicket {
    /// Letters, digits and hyphens that name this creation, so that trying it again makes no second
    /// ticket.
    pub key: String,
    /// What it says.
    #[serde(flatten)]
    pub text: TicketText,
    /// The ticket that it is part of.
    pub parent: Option<TicketId>,
}

/// One of a ticket's PRs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Link {
    /// What to call it.
    pub title: String,
    /// Its web page.
    pub url: String,
}

/// A ticket, as its tracker has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ticket {
    /// What it says.
    #[serde(flatten)]
    pub text: TicketText,
    /// Its status.
    pub status: TicketStatus,
    /// Who it is assigned to.
    pub assignee: Option<String>,
    /// The tickets that must finish first.
    #[serde(default)]
    pub blockers: Vec<Blocker>,
    /// Its labels.
    #[serde(default)]
    pub labels: Vec<String>,
    /// How soon it is wanted: lower is sooner, and `None` is last.
    #[serde(default)]
    pub priority: Option<u32>,
    /// Where a person reads and edits it: a web page or a path.
    #[serde(default)]
    pub url: Option<String>,
    /// The project that it belongs to.
    #[serde(default)]
    pub project: Option<String>,
    /// The progress that its status stands for, if any.
    #[serde(default)]
    pub progress: Option<Progress>,
    /// Who, with no write access, last changed its words after it was selected. Its `text` is then
    /// left empty.
    #[serde(default)]
    pub tampered_by: Option<String>,
}

impl Ticket {
    /// A ticket with these words and this status, and nothing else.
    pub fn new(text: TicketText, status: TicketStatus) -> Self {
        let (assignee, blockers, labels, priority, url, project, progress, tampered_by) =
            Default::default();
        Self {
            text,
            status,
            assignee,
            blockers,
            labels,
            priority,
            url,
            project,
            progress,
            tampered_by,
        }
    }
}

/// The words of a ticket.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TicketText {
    /// Its title.
    pub title: String,
    /// The rest, in Markdown.
    pub body: String,
}

/// A ticket's status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum TicketStatus {
    /// Chosen for work.
    Selected,
    /// Finished.
    Done,
    /// Given up.
    Cancelled,
    /// Anything else, by the tracker's name for it.
    Other(String),
}

impl TicketStatus {
    /// The status that goes by `name`, in any letter case.
    pub fn named(name: String) -> Self {
        match name.to_lowercase().as_str() {
            "selected" => Self::Selected,
            "done" => Self::Done,
            "cancelled" | "canceled" => Self::Cancelled,
            _ => Self::Other(name),
        }
    }

    /// The status in a word or two.
    pub fn name(&self) -> &str {
        match self {
            Self::Selected => "selected",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
            Self::Other(name) => name,
        }
    }
}

/// A ticket that another waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Blocker {
    /// Its id.
    pub id: TicketId,
    /// Its status; `None` where it could not be read.
    pub status: Option<TicketStatus>,
}

/// How far a ticket has come, as its tracker is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// The design has a PR.
    DesignReview,
    /// The plan has a PR.
    PlanReview,
    /// A slice has a PR.
    CodeReview,
    /// Everything is on trunk.
    Done,
}
