//! What the resolver decides. It carries exact heads and ids, so that acting works nothing out again.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    Check, FeedbackId, LayerName, Oid, PrRef, Progress, Revision, Span, Stage, Step, Task,
    ThreadId, Timestamp, Wait, Work,
};

/// The resolver's answer for one ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Decision {
    /// What to do.
    #[serde(flatten)]
    pub action: Action,
    /// How each layer stands, bottom first.
    pub layers: Vec<LayerStatus>,
    /// What people have done that the ledger does not know yet.
    pub news: ExternalChanges,
    /// What the tracker should be told.
    pub progress: Option<Progress>,
    /// When the answer may change with no person doing anything.
    pub look_again: Option<Timestamp>,
    /// Whether a slice may change the protected paths that the plan names.
    pub trusts_plan: bool,
}

/// One small thing to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// Run the next step of the design.
    Design(Build),
    /// Run the next step of the plan.
    Plan(Build),
    /// Run the next step of a slice.
    Advance(Build),
    /// Drain the outbox, and then do these.
    Submit {
        /// What the forge lacks besides.
        chores: Vec<SubmitStep>,
    },
    /// Throw away the layers above a stage that must change.
    Reset(Reset),
    /// Move layers onto their parents' tips.
    Restack(Restack),
    /// Answer feedback, or mend failed checks.
    Revise(Revise),
    /// Merge into trunk.
    Land(Land),
    /// Delete what a landed ticket no longer needs, and mark it done.
    Cleanup {
        /// The branches that hold nothing but what landed, with their tips.
        branches: Vec<(LayerName, Oid)>,
        /// Those of their PRs that are still open, top first.
        close: Vec<PrRef>,
    },
    /// Do nothing.
    Wait(Wait),
}

/// A step to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Build {
    /// The layer that it adds to.
    pub layer: LayerName,
    /// The step.
    pub step: Step,
    /// The layer's commits so far. For a new layer, both ends are its parent's tip.
    #[serde(flatten)]
    pub span: Span,
    /// The layer below; `None` for trunk.
    pub on: Option<LayerName>,
    /// How many times the agent may be run.
    pub attempts_left: u32,
    /// What the approvers of the stage before wrote.
    pub guidance: Vec<Feedback>,
    /// Set when the stage begins on a stack that is behind trunk. The action then only begins it and catches up.
    pub catch_up: Option<Restack>,
}

impl Build {
    /// What its attempts are counted under.
    pub fn task(&self) -> Task {
        Task {
            layer: self.layer,
            work: Work::Step(self.step.name.clone()),
        }
    }
}

/// Something that the forge lacks, worked out from what it has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "chore", rename_all = "snake_case")]
pub enum SubmitStep {
    /// Put back a branch that is gone.
    Restore {
        /// Whose.
        layer: LayerName,
        /// Its tip.
        head: Oid,
    },
    /// Open a PR for a layer, or adopt the open one of its branch.
    Open {
        /// Whose.
        layer: LayerName,
        /// The branch to merge into.
        base: String,
        /// Whether the layer's checks fail.
        draft: bool,
        /// Who to ask for review.
        reviewers: Vec<String>,
    },
    /// Open again a PR that lost its base branch. If the forge refuses, the layer is left with no PR.
    Reopen {
        /// Whose.
        layer: LayerName,
        /// Which.
        pr: PrRef,
    },
    /// Point a PR at the right base.
    Retarget {
        /// Which.
        pr: PrRef,
        /// The branch to merge into.
        base: String,
    },
    /// Take out of the merge queue a PR that may no longer land.
    Dequeue {
        /// Which.
        pr: PrRef,
    },
    /// Something that is done once, however it goes. `key` is noted in the ledger afterwards.
    Once {
        /// What it is remembered by.
        key: String,
        /// What to do.
        what: Once,
    },
}

/// The chores that are done once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Once {
    /// Say on a PR that a person is needed.
    Tell {
        /// Where.
        pr: PrRef,
        /// What.
        text: String,
    },
    /// Ask again for an approval that the forge dismissed.
    AskAgain {
        /// Of what.
        pr: PrRef,
        /// From whom.
        reviewer: String,
    },
    /// Run failed checks again, in case they are flaky.
    Rerun {
        /// What each is named by.
        reruns: Vec<String>,
    },
    /// Link PRs into a native stack.
    Link {
        /// Which, bottom first.
        prs: Vec<PrRef>,
    },
}

/// A reset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Reset {
    /// The stage that must change.
    pub to: Stage,
    /// Who asked.
    pub by: String,
    /// The layers to throw away, top first.
    pub discard: Vec<LayerName>,
}

/// A restack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Restack {
    /// Where the first layer goes. Each of the others goes on the one before it.
    pub onto: Oid,
    /// The layer whose tip that is; `None` for trunk.
    pub on: Option<LayerName>,
    /// The layers to move, bottom first.
    pub moves: Vec<Move>,
    /// How many times the agent may be run, if the first layer conflicts.
    pub attempts_left: u32,
    /// Who to ask for review after a conflict.
    pub reviewers: Vec<String>,
}

/// One layer in a restack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Move {
    /// Which.
    pub layer: LayerName,
    /// Its own commits.
    #[serde(flatten)]
    pub span: Span,
    /// Its content id, which a clean replay keeps.
    pub content: Oid,
}

/// A revision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Revise {
    /// The layer, and what the attempts are counted under.
    pub task: Task,
    /// The layer's commits so far.
    #[serde(flatten)]
    pub span: Span,
    /// What to answer.
    pub feedback: Vec<Feedback>,
    /// The forge's checks to mend.
    pub failed_checks: Vec<Check>,
    /// Whether later work is built on the layer, so that comments get answers but no edit.
    pub answer_only: bool,
    /// How many times the agent may be run.
    pub attempts_left: u32,
    /// Who to ask for review afterwards.
    pub reviewers: Vec<String>,
}

/// Something that a trusted reviewer wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Feedback {
    /// Its id.
    pub id: FeedbackId,
    /// Who wrote it.
    pub author: String,
    /// What sort of thing it is.
    pub kind: FeedbackKind,
    /// What they wrote.
    pub text: String,
    /// The thread that it is in, if one.
    pub thread: Option<ThreadContext>,
}

/// The sorts of [`Feedback`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum FeedbackKind {
    /// The text of an approval. It triggers nothing.
    Approval,
    /// A change request.
    ChangeRequest,
    /// A person's comment.
    Comment,
    /// A trusted bot's comment.
    BotComment,
}

/// Where in a thread a comment stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ThreadContext {
    /// The thread.
    pub id: ThreadId,
    /// Its `path:line`.
    pub place: String,
    /// Who said what before, leaving out strangers.
    pub earlier: Vec<(String, String)>,
}

/// A merge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Land {
    /// What merges, bottom first: one layer, or those of a native stack.
    pub merges: Vec<Merge>,
}

/// One layer in a merge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Merge {
    /// Which.
    pub layer: LayerName,
    /// Its PR.
    pub pr: PrRef,
    /// The head that is approved.
    pub head: Oid,
    /// The approvals that count.
    pub approvals: Vec<FeedbackId>,
}

/// How one layer stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LayerStatus {
    /// Which.
    pub name: LayerName,
    /// Its branch.
    pub branch: String,
    /// Its head.
    pub head: Oid,
    /// Its PR.
    pub pr: Option<PrRef>,
    /// Where it is in its life.
    pub state: LayerState,
    /// Whether it has enough approvals of its present content, and no standing change request.
    pub approved: bool,
    /// Who approves of it as it stands.
    pub approvers: Vec<String>,
    /// What keeps it from being ready.
    pub causes: Vec<crate::Cause>,
}

/// Where a layer is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LayerState {
    /// It has no PR to review yet.
    Building,
    /// Its PR is open.
    Open,
    /// A person closed its PR.
    Closed,
    /// It was merged into this lower layer, and lands with it.
    Absorbed(LayerName),
    /// It is on trunk.
    Landed,
}

/// What people have done that the ledger does not know yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ExternalChanges {
    /// People's feedback that has not renewed the attempts yet.
    pub heard: Vec<FeedbackId>,
    /// Heads that somebody else pushed.
    pub pushed: Vec<(LayerName, Revision)>,
    /// Whether any of it gives the attempts back.
    pub renews: bool,
}

impl Action {
    /// Its name, as in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Design(_) => "design",
            Self::Plan(_) => "plan",
            Self::Advance(_) => "advance",
            Self::Submit { .. } => "submit",
            Self::Reset(_) => "reset",
            Self::Restack(_) => "restack",
            Self::Revise(_) => "revise",
            Self::Land(_) => "land",
            Self::Cleanup { .. } => "cleanup",
            Self::Wait(_) => "wait",
        }
    }

    /// The step that it runs, if it runs one.
    pub fn build(&self) -> Option<&Build> {
        match self {
            Self::Design(build) | Self::Plan(build) | Self::Advance(build) => Some(build),
            _ => None,
        }
    }

    /// The wait, if it is one.
    pub fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Wait(wait) => Some(wait),
            _ => None,
        }
    }
}

/// Says what the action will do; for a wait, every cause, a line each.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(layers: impl Iterator<Item = LayerName>) -> String {
            layers
                .map(|layer| layer.to_string())
                .collect::<Vec<_>>()
                .join(", ")
        }
        match self {
            Self::Design(build) | Self::Plan(build) | Self::Advance(build) => {
                match build.catch_up {
                    Some(_) => write!(f, "catch up with trunk, then run {}", build.task()),
                    None => write!(f, "run {}", build.task()),
                }
            }
            Self::Submit { .. } => write!(f, "bring the pull requests up to date"),
            Self::Reset(reset) => write!(
                f,
                "go back to the {}, as {} requested changes",
                reset.to, reset.by
            ),
            Self::Restack(restack) => {
                let onto = restack.on.map_or("trunk".into(), |layer| layer.to_string());
                write!(
                    f,
                    "move {} onto {onto}",
                    list(restack.moves.iter().map(|moved| moved.layer))
                )
            }
            Self::Revise(revise) => match revise.feedback.len() {
                0 => write!(f, "mend the failing checks of {}", revise.task.layer),
                1 => write!(f, "answer 1 comment on {}", revise.task.layer),
                count => write!(f, "answer {count} comments on {}", revise.task.layer),
            },
            Self::Land(land) => write!(
                f,
                "merge {}",
                list(land.merges.iter().map(|merge| merge.layer))
            ),
            Self::Cleanup { .. } => write!(f, "delete the landed branches and the worktree"),
            Self::Wait(wait) => f.write_str(&wait.detail),
        }
    }
}
