//! Why a ticket waits.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{LayerName, Task, ThreadId, TicketId, Timestamp};

/// A decision to do nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Wait {
    /// The kind of the most pressing cause.
    pub reason: Reason,
    /// Everything that is in the way.
    pub causes: Vec<Cause>,
    /// The causes in words, a line each.
    pub detail: String,
}

/// The kinds of wait, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The ticket may not begin.
    EntryBlocked,
    /// A person paused it.
    Paused,
    /// A person cancelled it, or closed one of its PRs.
    Closed,
    /// Something could not be read whole.
    Incomplete,
    /// Another worker is acting on it.
    Busy,
    /// The agent has stopped to say something.
    Question,
    /// qrspi can do no more by itself.
    NeedsHuman,
    /// The agent has hit a usage limit, or can't log in.
    AgentUnavailable,
    /// A layer needs a verdict.
    Review,
    /// A thread is open.
    Threads,
    /// Checks have not passed.
    Checks,
    /// The forge has not merged yet, or won't.
    Merge,
    /// It has landed.
    Done,
}

impl Reason {
    /// Its name, as in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::EntryBlocked => "entry_blocked",
            Self::Paused => "paused",
            Self::Closed => "closed",
            Self::Incomplete => "incomplete",
            Self::Busy => "busy",
            Self::Question => "question",
            Self::NeedsHuman => "needs_human",
            Self::AgentUnavailable => "agent_unavailable",
            Self::Review => "review",
            Self::Threads => "threads",
            Self::Checks => "checks",
            Self::Merge => "merge",
            Self::Done => "done",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One thing that is in the way. [`Cause::words`] says what a person can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum Cause {
    /// The tracker has no such ticket.
    NoTicket,
    /// The tracker can't be read.
    TrackerUnreadable {
        /// The reason.
        why: String,
    },
    /// It has not been chosen for work.
    NotSelected {
        /// The status that it has.
        status: String,
    },
    /// It has no assignee.
    NotAssigned,
    /// Another ticket must finish first.
    Blocked {
        /// The other ticket.
        by: TicketId,
    },
    /// A ticket that blocks it can't be read.
    BlockerUnreadable {
        /// The other ticket.
        by: TicketId,
    },
    /// A person paused it.
    Paused,
    /// It was cancelled in the tracker, and nobody has taken that back.
    Cancelled,
    /// A person gave it up.
    Abandoned,
    /// A person closed a PR.
    PrClosed {
        /// The layer.
        layer: LayerName,
    },
    /// Something was read only in part.
    Incomplete {
        /// The reason.
        why: String,
    },
    /// The forge refuses to show part of a PR, and time will not mend that.
    Unreadable {
        /// What is missing.
        why: String,
        /// What a person must do.
        cure: String,
    },
    /// Another clone holds it.
    Leased {
        /// When it ends.
        until: Timestamp,
    },
    /// Another process on this machine holds it.
    Locked,
    /// A task has no attempts left.
    AttemptsSpent {
        /// The task.
        task: Task,
        /// How many were made.
        count: u32,
        /// What went wrong.
        problem: Option<String>,
    },
    /// The agent has stopped to say something.
    Question {
        /// The task that it stopped.
        task: Task,
        /// Its words.
        text: String,
    },
    /// A layer has been revised many times, with no verdict between.
    RevisionsSpent {
        /// The layer.
        layer: LayerName,
        /// How many times.
        count: u32,
    },
    /// Several tickets in a row have failed alike in this clone, so no agent is started.
    FailingAlike {
        /// The tickets.
        tickets: Vec<TicketId>,
        /// What went wrong.
        problem: String,
    },
    /// The plan does not say what the slices are.
    PlanUnreadable {
        /// The reason.
        why: String,
    },
    /// The ticket's budget is spent.
    BudgetSpent {
        /// The limit, in words.
        limit: String,
    },
    /// This run's budget is spent.
    RunBudgetSpent {
        /// The limit, in words.
        limit: String,
    },
    /// The next step needs the ticket's text, and this clone has none.
    NoTicketText,
    /// The ticket is ready to land, and the tracker can't make sense of it.
    TicketMalformed {
        /// What is wrong with it.
        why: String,
    },
    /// A stranger changed the ticket after it was selected.
    Tampered {
        /// Who did it.
        by: String,
    },
    /// A branch that must move is checked out.
    CheckedOut {
        /// The layer.
        layer: LayerName,
    },
    /// A check or a hook can't do its job in this clone.
    CommandBlocked {
        /// What is wrong, and the cure.
        problem: String,
    },
    /// The agent can't work.
    AgentUnavailable {
        /// The reason.
        why: String,
        /// When it ends.
        until: Timestamp,
    },
    /// A layer has too few approvals of its present content.
    NeedsApproval {
        /// The layer.
        layer: LayerName,
        /// How many more it needs.
        missing: u32,
        /// Who is asked for them.
        from: Vec<String>,
        /// Why an approval that was given does not count.
        lost: Option<Lost>,
    },
    /// Trunk's rules want an approval of the head that is to land.
    NeedsLandingApproval {
        /// The top layer.
        layer: LayerName,
        /// What they require.
        why: String,
        /// Who is asked for it.
        from: Vec<String>,
    },
    /// The only reviewer is the PR's author.
    SelfReview {
        /// The layer.
        layer: LayerName,
    },
    /// A change request stands.
    ChangesRequested {
        /// The layer.
        layer: LayerName,
        /// Who did it.
        by: String,
        /// Whether it has had its revision.
        answered: bool,
    },
    /// An approver then wrote something or the ticket changed, and the answer changed nothing.
    ApprovalInDoubt {
        /// The layer.
        layer: LayerName,
        /// The approver.
        by: String,
    },
    /// A layer has yet to follow a change to the documents that it is built on.
    Outdated {
        /// The layer.
        layer: LayerName,
    },
    /// A PR is marked as not ready.
    Draft {
        /// The layer.
        layer: LayerName,
    },
    /// New comments wait, in case more are coming.
    Settling {
        /// The layer.
        layer: LayerName,
        /// When it ends.
        until: Timestamp,
    },
    /// A thread is not resolved.
    OpenThread {
        /// The layer.
        layer: LayerName,
        /// The thread.
        thread: ThreadId,
        /// Its `path:line`.
        place: String,
        /// Whether `qrspi review` may be unable to resolve it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        only_on_page: bool,
    },
    /// Checks have not finished.
    ChecksRunning {
        /// The layer.
        layer: LayerName,
        /// The names of the checks.
        names: Vec<String>,
    },
    /// Required checks have not started.
    ChecksMissing {
        /// The layer.
        layer: LayerName,
        /// The names of the checks.
        names: Vec<String>,
    },
    /// It was just pushed, and checks may yet start.
    ChecksMayStart {
        /// The layer.
        layer: LayerName,
        /// When it ends.
        until: Timestamp,
    },
    /// Checks that ran on the head before have not started on this one.
    ChecksExpected {
        /// The layer.
        layer: LayerName,
        /// The names of the checks.
        names: Vec<String>,
        /// When they are no longer waited for.
        until: Timestamp,
    },
    /// Checks have not started, or not finished, long after the push.
    ChecksOverdue {
        /// The layer.
        layer: LayerName,
        /// The names of the checks.
        names: Vec<String>,
    },
    /// Checks fail.
    ChecksFailed {
        /// The layer.
        layer: LayerName,
        /// The names of the checks.
        names: Vec<String>,
    },
    /// Trunk itself fails `verify`.
    RedTrunk {
        /// What went wrong.
        problem: String,
    },
    /// A PR is in the merge queue.
    Queued {
        /// The layer.
        layer: LayerName,
    },
    /// The forge has not worked out whether a PR can merge.
    MergeUnknown {
        /// The layer.
        layer: LayerName,
    },
    /// The forge may be about to dismiss an approval, because of a push.
    ApprovalsMayLapse {
        /// The layer.
        layer: LayerName,
        /// When it ends.
        until: Timestamp,
    },
    /// Trunk moved each time that the ticket was tested against it.
    TrunkKeepsMoving,
    /// Something is in the way of a merge.
    MergeBlocked {
        /// The layer.
        layer: LayerName,
        /// The reason.
        why: String,
    },
    /// The forge turned a merge down.
    MergeRefused {
        /// The layer.
        layer: LayerName,
        /// The reason.
        why: String,
    },
    /// Everything is on trunk.
    Landed,
    /// What was merged is not what was tested, and it fails the checks.
    BrokeTrunk {
        /// How it fails.
        problem: String,
    },
}

/// Why an approval that was given does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Lost {
    /// The layer's content is no longer what was approved.
    Changed,
    /// The forge's rules dismissed it, though the content is the same.
    Lapsed,
    /// A `/approve` comment did not name a head.
    NoHead,
}

impl Wait {
    /// A wait for `causes`, of which there is at least one.
    pub fn new(ticket: &TicketId, now: Timestamp, causes: Vec<Cause>) -> Self {
        let reason = causes
            .iter()
            .map(Cause::reason)
            .min()
            .unwrap_or(Reason::Incomplete);
        let detail = causes
            .iter()
            .map(|cause| cause.words(ticket, now))
            .collect::<Vec<_>>()
            .join("\n");
        Self {
            reason,
            causes,
            detail,
        }
    }
}

impl Cause {
    /// Whether `resume` is one of its cures.
    pub fn yields_to_resume(&self) -> bool {
        use Cause::*;
        matches!(
            self,
            Paused
                | Cancelled
                | Abandoned
                | PrClosed { .. }
                | AttemptsSpent { .. }
                | RevisionsSpent { .. }
                | FailingAlike { .. }
                | BudgetSpent { .. }
                | CommandBlocked { .. }
                | AgentUnavailable { .. }
                | ApprovalInDoubt { .. }
                | RedTrunk { .. }
                | MergeRefused { .. }
        )
    }

    /// The kind of wait that it makes.
    pub fn reason(&self) -> Reason {
        use Cause::*;
        match self {
            NoTicket
            | TrackerUnreadable { .. }
            | NotSelected { .. }
            | NotAssigned
            | Blocked { .. }
            | BlockerUnreadable { .. } => Reason::EntryBlocked,
            Paused => Reason::Paused,
            Cancelled | Abandoned | PrClosed { .. } => Reason::Closed,
            Incomplete { .. } => Reason::Incomplete,
            Leased { .. } | Locked => Reason::Busy,
            Question { .. } => Reason::Question,
            AttemptsSpent { .. }
            | RevisionsSpent { .. }
            | FailingAlike { .. }
            | PlanUnreadable { .. }
            | BudgetSpent { .. }
            | RunBudgetSpent { .. }
            | NoTicketText
            | Unreadable { .. }
            | TicketMalformed { .. }
            | Tampered { .. }
            | CheckedOut { .. }
            | CommandBlocked { .. } => Reason::NeedsHuman,
            AgentUnavailable { .. } => Reason::AgentUnavailable,
            NeedsApproval { .. }
            | NeedsLandingApproval { .. }
            | SelfReview { .. }
            | ChangesRequested { .. }
            | ApprovalInDoubt { .. }
            | Outdated { .. }
            | Draft { .. }
            | Settling { .. } => Reason::Review,
            OpenThread { .. } => Reason::Threads,
            ChecksRunning { .. }
            | ChecksMissing { .. }
            | ChecksMayStart { .. }
            | ChecksExpected { .. }
            | ChecksOverdue { .. }
            | ChecksFailed { .. }
            | RedTrunk { .. } => Reason::Checks,
            Queued { .. }
            | MergeUnknown { .. }
            | ApprovalsMayLapse { .. }
            | TrunkKeepsMoving
            | MergeBlocked { .. }
            | MergeRefused { .. } => Reason::Merge,
            Landed | BrokeTrunk { .. } => Reason::Done,
        }
    }

    /// Whether it stays until a person does something about it, and is news to them.
    pub fn needs_person(&self) -> bool {
        use Cause::*;
        match self {
            Settling { .. } | Outdated { .. } => false,
            Question { .. }
            | BlockerUnreadable { .. }
            | ChecksOverdue { .. }
            | ChecksFailed { .. }
            | RedTrunk { .. }
            | MergeBlocked { .. }
            | MergeRefused { .. }
            | BrokeTrunk { .. }
            | PrClosed { .. } => true,
            _ => matches!(
                self.reason(),
                Reason::NeedsHuman | Reason::AgentUnavailable | Reason::Review | Reason::Threads
            ),
        }
    }
}
