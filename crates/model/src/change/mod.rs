//! Everything that can happen to a ledger.
//!
//! An action does its I/O, and then describes the outcome as a [`Change`]. The resolver's `apply`
//! turns that into the next ledger. The same value gives the line in `qrspi log`, and the event.

mod results;
mod words;

use serde::Serialize;

pub use self::results::{
    Asked, CheckFailure, FinishedAmendment, FinishedRevision, FinishedStep, Footing, LayerVersion,
    Note, Reply, ResolvedConflict, RestoredLayer, TaskOutcome, Undo,
};
use crate::{
    Answer, ExternalChanges, Landing, LayerName, Oid, Once, OutboxItem, PrRef, RedTrunk, Refusal,
    Replaced, Spend, Stage, Task, Tested, TicketId,
};

/// One thing that has happened to a ticket. Any text in it is fit to be published.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// People have commented or pushed since the ledger was last written.
    ExternalChangesSeen(ExternalChanges),
    /// A worker took or renewed the lease.
    LeaseTaken {
        /// The id of the worker's clone.
        worker: String,
        /// How long the lease lasts.
        seconds: u64,
    },
    /// The lease was given up.
    LeaseReleased,
    /// Work on a stage began.
    StageBegun {
        /// The stage.
        stage: Stage,
    },

    /// An agent is about to be run.
    AttemptStarted {
        /// Its task.
        task: Task,
        /// Which attempt this is, counted from 1.
        number: u32,
    },
    /// An attempt failed.
    AttemptFailed {
        /// Its task.
        task: Task,
        /// What was wrong, on one line.
        problem: String,
    },
    /// An attempt never had its chance, and does not count.
    AttemptRefunded {
        /// Its task.
        task: Task,
    },
    /// Another attempt would only repeat the last, so none is left.
    AttemptsHalted {
        /// The task.
        task: Task,
    },
    /// An agent stopped to say something. Its attempt does not count.
    Asked(Asked),
    /// People answered it.
    Answered {
        /// The task that goes on.
        task: Task,
        /// What they said.
        answers: Vec<Answer>,
        /// The replies to those that are comments. With none, the answers came by a command, and
        /// are posted.
        replies: Vec<Reply>,
    },
    /// A task's last attempt failed, and left nothing to publish.
    GaveUp {
        /// The task.
        task: Task,
        /// What was wrong, on one line.
        problem: String,
    },
    /// A task needs an agent, and has to wait.
    Postponed {
        /// The task.
        task: Task,
        /// Whether it waits because trunk fails `verify`.
        trunk_fails: bool,
    },
    /// A critic is about to be run.
    CriticStarted {
        /// The task whose result it judges.
        task: Task,
    },
    /// An agent's run ended.
    AgentCharged {
        /// Its task.
        task: Task,
        /// Its time, tokens and money. The run itself was counted when it started.
        spend: Spend,
    },
    /// An agent could do nothing at all, so its run does not count against the budget.
    RunRefunded {
        /// Its task.
        task: Task,
    },
    /// `verify` was run on trunk.
    TrunkChecked {
        /// How it failed, if it did.
        failure: Option<RedTrunk>,
    },

    /// A step of the pipeline was finished.
    StepFinished(FinishedStep),
    /// Feedback was answered, or failed checks were mended.
    Revised(FinishedRevision),
    /// A layer was brought up to date with the documents that it is built on.
    Amended(FinishedAmendment),
    /// The stack was given the slices that the plan now has.
    Rearranged {
        /// The layers that were thrown away, top first.
        dropped: Vec<LayerName>,
        /// The plan's slices, bottom first.
        order: Vec<LayerName>,
    },
    /// The stack was moved onto trunk's tip, before a stage began.
    CaughtUp {
        /// The stage that begins.
        stage: Stage,
        /// The layers as they now are, bottom first.
        moved: Vec<LayerVersion>,
    },
    /// Layers were moved onto their parents' tips.
    Restacked {
        /// The name of the layer, or of trunk, that the first one went onto.
        onto: String,
        /// The layers as they now are, bottom first.
        moved: Vec<LayerVersion>,
        /// The conflict that an agent resolved in the first one, if it had one.
        conflict: Option<ResolvedConflict>,
    },
    /// The ticket went back to an earlier stage.
    Reset {
        /// The stage that must change.
        to: Stage,
        /// Who requested the change.
        by: String,
        /// The layers that were thrown away, top first.
        discarded: Vec<LayerName>,
        /// What their PRs are told, after "Closing this, because".
        reason: String,
        /// What the rebuilding of each is to know.
        replaced: Vec<(LayerName, Replaced)>,
    },

    /// A branch that was gone was put back.
    BranchRestored {
        /// Its name.
        branch: String,
    },
    /// The branch of a discarded layer was looked at, before it is deleted.
    DiscardedBranchSeen {
        /// The discarded layer.
        layer: LayerName,
        /// Its tip, which a person may have pushed since.
        head: Oid,
    },
    /// The branch of a discarded layer was deleted.
    BranchDeleted {
        /// Its name.
        branch: String,
        /// The tip that it had.
        head: Oid,
    },
    /// A layer got a PR.
    PrOpened {
        /// The layer.
        layer: LayerName,
        /// The PR.
        pr: PrRef,
        /// Who is to be asked for review.
        reviewers: Vec<String>,
    },
    /// A PR that had lost its base branch was opened again.
    PrReopened {
        /// The PR.
        pr: PrRef,
    },
    /// The forge would not open a layer's PR again, so the layer needs a new one.
    PrLost {
        /// The layer.
        layer: LayerName,
    },
    /// A PR got another base.
    PrRetargeted {
        /// The PR.
        pr: PrRef,
        /// The branch that it now merges into.
        base: String,
    },
    /// A PR was taken out of the merge queue.
    PrDequeued {
        /// The PR.
        pr: PrRef,
    },
    /// Something that is done only once was done.
    DoneOnce {
        /// The key under which the ledger remembers it.
        key: String,
        /// What was done.
        what: Once,
    },
    /// The forge refused something that is done only once. It is not tried again.
    SkippedOnce {
        /// The key under which the ledger remembers it.
        key: String,
    },
    /// A write in the outbox was made.
    Delivered {
        /// The write.
        item: OutboxItem,
    },
    /// The forge refused a write in the outbox. It is not tried again.
    Dropped {
        /// The write.
        item: OutboxItem,
    },

    /// A slice's commands were run again.
    SliceTested {
        /// The slice.
        layer: LayerName,
        /// The slices whose `Done when` was among them.
        done_when: Vec<u32>,
        /// How they fail, if they do.
        failure: Option<CheckFailure>,
    },
    /// The checks were run on a tree that trunk would have.
    MergeTested {
        /// How they came out.
        #[serde(flatten)]
        tested: Tested,
        /// The command that failed, and the end of its output; empty if none did.
        report: String,
    },
    /// The checks were run on what the forge had merged.
    MergedTested {
        /// The top layer.
        layer: LayerName,
        /// The tree that was merged.
        tree: Oid,
        /// How they fail, if they do.
        failure: Option<CheckFailure>,
        /// The PR on which to tell of a failure.
        pr: Option<PrRef>,
    },
    /// The head of a whole landing was written. No branch has it yet.
    LandingBegun(Landing),
    /// A branch was given the head of a whole landing.
    LandingOffered(Landing),
    /// A landing got a PR of its own.
    LandingPrOpened {
        /// The PR.
        pr: PrRef,
    },
    /// A landing was stopped, and the stack put back.
    PutBack {
        /// What a person had pushed on top of its head, if anything.
        pushed: Option<Oid>,
    },
    /// The forge is about to be asked for a merge.
    MergeStarted {
        /// The layers to merge, bottom first.
        layers: Vec<LayerName>,
    },
    /// Layers were merged.
    Merged {
        /// The layers, bottom first.
        layers: Vec<LayerName>,
        /// The PR of the top one.
        pr: PrRef,
        /// The branch that they went into.
        trunk: String,
    },
    /// Layers were put in the merge queue.
    MergeQueued {
        /// The layers, bottom first.
        layers: Vec<LayerName>,
        /// The PR of the top one.
        pr: PrRef,
        /// The branch that they are queued for.
        trunk: String,
    },
    /// The forge refused a merge.
    MergeRefused {
        /// The layers, bottom first.
        layers: Vec<LayerName>,
        /// What it refused, and why.
        refusal: Refusal,
    },
    /// The summary of a landed ticket is ready to be posted.
    LandingSummarized {
        /// The PR to post it on.
        pr: PrRef,
        /// The summary.
        text: String,
        /// The PRs that are still open though their work has landed, top first.
        close: Vec<PrRef>,
        /// What those are told.
        closing_text: String,
    },
    /// The ticket is done.
    Finished {
        /// Who approved each layer.
        approvers: Vec<(LayerName, Vec<String>)>,
    },

    /// `learn` made the ticket.
    LearningBegun {
        /// The tickets whose reviews it turns into rules.
        from: Vec<TicketId>,
    },
    /// A person paused the ticket.
    Paused,
    /// A person let the ticket go on.
    Resumed {
        /// The layers whose PR is not open, and that need a new one.
        lost_prs: Vec<LayerName>,
    },
    /// A person renewed its attempts, along with those of the tickets that had failed alike.
    Retried,
    /// A person gave the ticket up.
    Abandoned {
        /// The layers that were thrown away, bottom first.
        discarded: Vec<LayerName>,
    },
    /// A person took back the last change to the ticket's branches.
    Undone(Undo),
}

impl Change {
    /// Whether a person asked for it with a command.
    pub fn is_manual(&self) -> bool {
        match self {
            Self::Paused | Self::Resumed { .. } | Self::Abandoned { .. } | Self::Undone(_) => true,
            Self::Answered { replies, .. } => replies.is_empty(),
            _ => false,
        }
    }
}
