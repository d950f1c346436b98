//! What GitHub keeps about a pull request. Times are seconds since the epoch, and a bot's login
//! ends in `[bot]`.

use std::cell::Cell;
use std::collections::BTreeSet;

use crate::git::Oid;

/// Whether a PR is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PullState {
    /// Open, perhaps as a draft.
    #[default]
    Open,
    /// Closed without being merged.
    Closed,
    /// Merged, or found to be contained in its base.
    Merged,
}

impl PullState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Open => "OPEN",
            Self::Closed => "CLOSED",
            Self::Merged => "MERGED",
        }
    }
}

/// What a review says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewState {
    /// An approval.
    Approved,
    /// A change request.
    ChangesRequested,
    /// No verdict.
    Commented,
    /// A verdict that was dismissed.
    Dismissed,
    /// Not submitted, and visible only to its author.
    Pending,
}

impl ReviewState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Approved => "APPROVED",
            Self::ChangesRequested => "CHANGES_REQUESTED",
            Self::Commented => "COMMENTED",
            Self::Dismissed => "DISMISSED",
            Self::Pending => "PENDING",
        }
    }
}

/// A review of a PR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Review {
    /// Its database id.
    pub id: u64,
    /// Who wrote it.
    pub author: String,
    /// What it says.
    pub state: ReviewState,
    /// Its text.
    pub body: String,
    /// The commit that GitHub now shows it on, which need not be the one that was reviewed.
    pub commit: Option<String>,
    pub(crate) created_at: i64,
    pub(crate) submitted_at: Option<i64>,
    pub(crate) edited_at: Option<i64>,
    /// The trees of the merge base and the head when it was submitted.
    pub(crate) diff: (Option<Oid>, Oid),
}

/// A comment on a PR, or in one of its threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    /// Its database id.
    pub id: u64,
    /// Who wrote it.
    pub author: String,
    /// Its text.
    pub body: String,
    /// The review it belongs to, if it is in a thread.
    pub review: Option<u64>,
    pub(crate) created_at: i64,
    pub(crate) edited_at: Option<i64>,
}

/// A conversation on a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// Its id.
    pub id: u64,
    /// The file it is on.
    pub path: String,
    /// The line it is on.
    pub line: Option<u64>,
    /// The first line, if it is on several.
    pub start_line: Option<u64>,
    /// Whether the lines are those of the file before the change.
    pub is_on_left: bool,
    /// Who resolved it, if it is resolved.
    pub resolved_by: Option<String>,
    /// Its comments, oldest first.
    pub comments: Vec<Comment>,
    pub(crate) commit: Oid,
}

/// Something that happened to a PR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The head moved from the first commit to the second, which does not descend from it.
    ForcePushed(String, String),
    /// The review with this id lost this state, with this message.
    ReviewDismissed(u64, ReviewState, Option<String>),
    /// This base branch was deleted.
    BaseDeleted(String),
    /// This head branch was deleted.
    HeadDeleted(String),
    /// Someone changed the base from the first branch to the second.
    BaseChanged(String, String),
    /// GitHub changed the base from the first branch to the second.
    BaseChangedAutomatically(String, String),
    /// It was closed. This follows a merge too.
    Closed,
    /// It was reopened.
    Reopened,
    /// It was merged as this commit.
    Merged(String),
    /// It joined the merge queue.
    Enqueued,
    /// It left the merge queue, for this reason and with this head.
    Dequeued(String, String),
}

pub struct TimelineItem {
    pub id: u64,
    pub actor: Option<String>,
    pub at: i64,
    pub event: Event,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Reviewer {
    User(String),
    Team(String),
}

impl Reviewer {
    pub fn name(&self) -> &str {
        let (Self::User(name) | Self::Team(name)) = self;
        name
    }
}

#[derive(Default)]
pub struct Pull {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub state: PullState,
    pub draft: bool,
    /// The head branch is in a fork, so a branch of that name here has nothing to do with it.
    pub from_fork: bool,
    pub base: String,
    pub head: String,
    /// The tips, as they last were while the PR was open.
    pub base_oid: Oid,
    pub head_oid: Oid,
    pub previous_head: Option<Oid>,
    pub last_pusher: Option<String>,
    pub rewritten_while_closed: bool,
    pub opened_on_trunk: bool,
    pub merge_commit: Option<Oid>,
    pub created_at: i64,
    pub updated_at: i64,
    pub edited_at: Option<i64>,
    pub closed_at: Option<i64>,
    pub reviews: Vec<Review>,
    pub threads: Vec<Thread>,
    pub comments: Vec<Comment>,
    pub requested: Vec<Reviewer>,
    pub labels: BTreeSet<String>,
    pub timeline: Vec<TimelineItem>,
    /// How many requests have asked for mergeability since it was last in doubt, and the id of the
    /// latest.
    pub mergeability_reads: Cell<(u32, u64)>,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == PullState::Open
    }

    pub fn merged_at(&self) -> Option<i64> {
        self.closed_at.filter(|_| self.state == PullState::Merged)
    }

    pub fn review_of(&self, comment: &Comment) -> Option<&Review> {
        self.reviews
            .iter()
            .find(|review| Some(review.id) == comment.review)
    }

    /// A comment in a pending review is hidden from all but its author.
    pub fn shows(&self, comment: &Comment, viewer: &str) -> bool {
        comment.author == viewer
            || self
                .review_of(comment)
                .is_none_or(|review| review.state != ReviewState::Pending)
    }
}
