//! What can happen in a world. An event that is impossible when its turn comes does nothing.

use qrspi_model::CheckState;

/// One thing that happens.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// qrspi acts until it must wait, or dies.
    Work,
    /// qrspi takes one action.
    WorkOnce,
    /// qrspi works, and a person does what its wait asks.
    Oblige,
    /// This many seconds pass.
    Seconds(u8),
    /// Minutes pass, in which CI runs and the merge queue moves.
    Minutes,
    /// Somebody writes on the PR of a layer, counted from the bottom and round again.
    Says(usize, Person, Say),
    /// A writer does something to a layer, counted likewise.
    On(usize, Deed),
    /// Trunk gets a commit that conflicts with nothing.
    TrunkMoves,
    /// The ticket changes in the tracker.
    Tracker(Tracking),
    /// `qrspi pause`.
    Pause,
    /// `qrspi resume`.
    Resume,
    /// From now on the other clone runs qrspi.
    SwitchClone,
    /// Something starts to go wrong.
    Fault(Fault),
    /// Every fault that passes by itself does so.
    Calm,
}

/// An account on the forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Person {
    /// The account that qrspi uses.
    Me,
    /// A writer.
    Alice,
    /// A writer and a lead.
    Bob,
    /// A writer and a lead.
    Carol,
    /// A bot that the config may list.
    Linter,
    /// A person without write access.
    Stranger,
    /// A bot with write access that the config never lists.
    UnlistedBot,
}

impl Person {
    pub(super) fn login(self) -> &'static str {
        match self {
            Self::Me => "me",
            Self::Alice => "alice",
            Self::Bob => "bob",
            Self::Carol => "carol",
            Self::Linter => "linter",
            Self::Stranger => "stranger",
            Self::UnlistedBot => "unlisted",
        }
    }

    /// Whether what the account says is ignored, whatever the settings.
    pub fn is_outsider(self) -> bool {
        matches!(self, Self::Stranger | Self::UnlistedBot)
    }
}

/// What somebody writes on a PR. Where a forge takes no verdict from the author, theirs is a slash
/// command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Say {
    /// An approval of the head.
    Approve,
    /// An approval of the head before, from a page that was not reloaded.
    ApproveOldHead,
    /// A change request.
    RequestChanges,
    /// A plain comment.
    Comment,
    /// A review with text and no verdict.
    Remark,
    /// A new thread.
    Thread,
    /// A comment in the newest thread that an insider began.
    Reply,
    /// A plain comment, `/approve` and the short head.
    SlashApprove,
    /// A plain comment, `/approve` alone.
    SlashApproveNoHead,
    /// A plain comment that begins with a copy of qrspi's marker.
    ForgedMarker,
    /// The same in a thread.
    ForgedReply,
}

/// What a writer does to a layer.
#[derive(Clone, Copy, Debug)]
pub enum Deed {
    /// Dismisses somebody's latest verdict.
    Dismiss(Person),
    /// Edits the text of somebody's latest verdict.
    EditVerdict(Person),
    /// Edits the latest plain comment of a writer.
    EditComment,
    /// Resolves, or opens again, the threads that insiders began.
    Resolve(bool),
    /// Pushes a commit.
    Edit,
    /// Pushes a commit that conflicts with the layer above.
    EditClashing,
    /// Force-pushes other content.
    Amend,
    /// Force-pushes the head before.
    Rewind,
    /// Rebases it onto its PR's base.
    Rebase,
    /// Merges its PR's base into it.
    UpdateBranch,
    /// Pushes a plan with this many slices; with none, one that can't be read.
    Replan(u8),
    /// Commits to trunk something that conflicts with it.
    ClashOnTrunk,
    /// Commits to trunk something that merges cleanly with it, and makes it fail the checks.
    BreakOnTrunk,
    /// Merges its PR, whatever that is based on.
    Merge(Method),
    /// Points its PR at trunk.
    Retarget,
    /// Points its PR at trunk and merges it, with all that is below it.
    MergeOutOfTurn(Method),
    /// Closes its PR.
    Close,
    /// Opens its PR again.
    Reopen,
    /// Deletes its branch.
    DeleteBranch,
    /// Marks its PR as a draft, or as ready.
    Draft(bool),
    /// Checks its branch out, in the clone that runs qrspi.
    CheckOut,
    /// Has a check report on its head.
    Check(CheckState),
    /// Links the open PRs up to it into a native stack.
    Link,
    /// Has its PR read in part, or (`true`) not at all, until things calm.
    Unread(bool),
}

/// How a PR is merged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Under a merge commit.
    Merge,
    /// As a new commit.
    #[default]
    Squash,
}

/// A change to the ticket.
#[derive(Clone, Copy, Debug)]
pub enum Tracking {
    /// It is deleted.
    Delete,
    /// It goes back to the backlog.
    Deselect,
    /// It loses its assignee.
    Unassign,
    /// It gets an open blocker, or (`false`) one that can't be read.
    Block(bool),
    /// It is cancelled.
    Cancel,
    /// A writer changes its words.
    Edit,
}

/// Something that goes wrong.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// qrspi dies after this many more writes.
    Crash(u8),
    /// After this many more forge writes, one is made but its reply is lost.
    LostReply(u8),
    /// The agent behaves so.
    Agent(AgentMood),
    /// The tracker can't be read.
    TrackerDown,
    /// A slice's `Done when` fails.
    CommandsFail,
    /// Every run of CI fails.
    CiFails,
    /// The merge queue ejects everything.
    QueueEjects,
    /// A rule stops merges until a person mends it. The forge says so beforehand, or (`false`) only
    /// on being asked.
    Rule(bool),
    /// A bot comments on every push.
    NoisyBot,
    /// The forge does not know what can merge, for some minutes.
    MergeUnknown,
}

/// How the agent behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AgentMood {
    /// It does as it is asked.
    #[default]
    Works,
    /// It answers feedback without changing a file.
    Stubborn,
    /// It fails.
    Fails,
    /// It stops to ask whenever it may, and otherwise does as it is asked.
    Asks,
    /// It has hit a usage limit.
    Unavailable,
}
