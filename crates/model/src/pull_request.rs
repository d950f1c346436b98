//! A pull request as a forge reports it: who said what, with what permission, on which commit. No
//! judgement is here.

use serde::{Deserialize, Serialize};

use crate::{FeedbackId, Oid, ThreadId, Timestamp};

/// Enough to find a PR again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PrRef {
    /// Its number in the repository.
    pub number: u64,
    /// The forge's own id for it, where that is not the number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its web page, where it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl PrRef {
    /// The PR with this number, of which nothing else is known.
    pub fn numbered(number: u64) -> Self {
        Self {
            number,
            id: None,
            url: None,
        }
    }
}

/// One PR, read at one time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PullRequest {
    /// Its number in the repository.
    pub number: u64,
    /// Its title.
    #[serde(default)]
    pub title: String,
    /// Its description.
    #[serde(default)]
    pub body: String,
    /// Who opened it.
    pub author: Author,
    /// When it was opened.
    pub opened_at: Timestamp,
    /// Open, closed or merged.
    pub state: PrState,
    /// Whether it is marked as not ready.
    pub draft: bool,
    /// The branch that it would merge into.
    pub base: String,
    /// The commit that the forge shows as its head.
    pub head: Oid,
    /// Every review, oldest first.
    pub reviews: Vec<Review>,
    /// Every review thread, resolved ones too.
    pub threads: Vec<Thread>,
    /// Every comment outside a review or thread, oldest first.
    pub comments: Vec<Comment>,
    /// Every force push, oldest first.
    pub force_pushes: Vec<ForcePush>,
    /// The people and teams whose review is asked for.
    #[serde(default)]
    pub requested: Vec<String>,
    /// How many more are asked, whom the forge does not name.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unnamed_requests: u32,
    /// The newest run of each check on the head.
    pub checks: Vec<Check>,
    /// The names of the checks that the base requires.
    pub required_checks: Vec<String>,
    /// Whether the forge would merge it.
    pub mergeability: Mergeability,
    /// The numbers of the open PRs in the forge's own stack that holds this one, bottom first;
    /// empty outside one.
    #[serde(default)]
    pub native_stack: Vec<u64>,
    /// What could not be read. Nothing is decided from a PR with a gap.
    pub gaps: Vec<String>,
    /// What a person must do about the gaps, if time will not close them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cure: Option<String>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// Where a PR is in its life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PrState {
    /// It can be reviewed.
    Open,
    /// A person closed it, or deleted its head branch.
    Closed,
    /// The forge closed it, because its base branch was deleted.
    BaseDeleted,
    /// It was merged into its base, which need not be trunk.
    Merged {
        /// The commit that the merge put on the base, if the forge says.
        commit: Option<Oid>,
    },
}

/// Whoever wrote something on a forge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Author {
    /// Their account's name; a bot's has no `[bot]`.
    pub login: String,
    /// Whether the account is a program's.
    #[serde(default)]
    pub bot: bool,
    /// Whether they can write to the repository. Where that could not be read, the PR has a gap.
    pub can_write: bool,
    /// Whether this is the account that qrspi is using.
    #[serde(default)]
    pub is_viewer: bool,
}

/// One submitted review. Drafts of reviews are left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Review {
    /// Who said what, and when it was submitted.
    #[serde(flatten)]
    pub comment: Comment,
    /// Its verdict as it stands.
    pub state: ReviewState,
    /// The commit that the forge now says it is of.
    pub commit: Option<Oid>,
}

/// A review's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ReviewState {
    /// An approval.
    Approved,
    /// A change request.
    ChangesRequested,
    /// No verdict.
    Commented,
    /// A verdict that a person dismissed.
    Dismissed,
    /// An approval that the forge's own rules dismissed, after a push or a change of base.
    Lapsed,
}

/// Something that somebody wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Comment {
    /// Its id.
    pub id: FeedbackId,
    /// Who wrote it.
    pub author: Author,
    /// When, by the forge's clock.
    pub at: Timestamp,
    /// Its text as it stands.
    pub body: String,
    /// Whether the text was changed afterwards.
    #[serde(default)]
    pub edited: bool,
}

/// A conversation about one place in the diff.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Thread {
    /// Its id.
    pub id: ThreadId,
    /// The file that it is about.
    pub path: String,
    /// The line that it is about, if one.
    pub line: Option<u32>,
    /// Which lines that is, exactly.
    #[serde(default, skip_serializing_if = "Anchor::is_plain")]
    pub anchor: Anchor,
    /// Whether somebody marked it settled.
    pub resolved: bool,
    /// What was said, oldest first.
    pub comments: Vec<Comment>,
}

/// How a thread's `line` is to be read. By default it is one line of the file as it now is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Anchor {
    /// The first of the lines, if it is the last of several.
    pub first_line: Option<u32>,
    /// Whether it is a line of the file before the PR's change.
    pub is_in_base: bool,
    /// Whether it is a line of an earlier head, which has changed since.
    pub is_outdated: bool,
}

impl Anchor {
    fn is_plain(&self) -> bool {
        *self == Self::default()
    }
}

impl Thread {
    /// `path:line`, `path:first-last` or the path alone, and which version that is if not the head.
    pub fn place(&self) -> String {
        let path = &self.path;
        let Some(last) = self.line else {
            return path.clone();
        };
        let version = if self.anchor.is_in_base {
            " (before the change)"
        } else if self.anchor.is_outdated {
            " (in an earlier version)"
        } else {
            ""
        };
        match self.anchor.first_line.filter(|first| *first < last) {
            Some(first) => format!("{path}:{first}-{last}{version}"),
            None => format!("{path}:{last}{version}"),
        }
    }
}

/// A push that replaced a PR's head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ForcePush {
    /// When, by the forge's clock.
    pub at: Timestamp,
    /// The head that it replaced, if the forge still knows.
    pub before: Option<Oid>,
    /// The head that it set, if the forge still knows.
    pub after: Option<Oid>,
}

/// One run of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Check {
    /// The forge's id for this run, by which its log is found.
    pub id: String,
    /// The check's name.
    pub name: String,
    /// How it stands.
    pub state: CheckState,
    /// What the check said of itself, and where to read more.
    #[serde(default)]
    pub summary: String,
    /// What to name to the forge to have it run again, where it can.
    #[serde(default)]
    pub rerun: Option<String>,
}

/// How a check stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    /// Not finished, or waiting for a person to let it run.
    Pending,
    /// Passed, skipped or neutral.
    Passed,
    /// Failed, timed out or cancelled.
    Failed,
}

/// Whether the forge would merge a PR now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Mergeability {
    /// Nothing that the forge knows of is in the way.
    Clear,
    /// The forge has not worked it out yet.
    Unknown,
    /// The forge demands that it be brought up to date with its base, by rule or because they
    /// conflict.
    Behind,
    /// It is in a merge queue.
    Queued,
    /// A rule is in the way, in these words.
    Blocked(String),
}

impl PullRequest {
    /// Whether it can be reviewed.
    pub fn is_open(&self) -> bool {
        self.state == PrState::Open
    }

    /// Everything written on it: review texts, thread comments and plain comments.
    pub fn all_comments(&self) -> impl Iterator<Item = &Comment> {
        let reviews = self.reviews.iter().map(|review| &review.comment);
        reviews
            .chain(self.threads.iter().flat_map(|thread| &thread.comments))
            .chain(&self.comments)
    }
}
