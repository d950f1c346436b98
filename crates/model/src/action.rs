//! The actions that the resolver can pick. Each carries exact heads and ids, so that carrying it
//! out needs no further judgement.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Check, Feedback, FeedbackId, Given, Land, LandStep, LayerName, Oid, PrRef, Replaced,
    Snapshot, Span, Stage, Step, Subject, SubmitStep, Task, Test, Wait, Work,
};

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
    /// Make the forge agree with the ledger.
    Submit {
        /// What to do once the outbox has been delivered.
        #[serde(rename = "chores")]
        steps: Vec<SubmitStep>,
    },
    /// Throw away the layers above a stage that must change.
    Reset(Reset),
    /// Move layers onto their parents' tips.
    Restack(Restack),
    /// Give the stack the slices that the plan now has, in its order.
    Rearrange(Rearrange),
    /// Bring a layer up to date with the documents that it is built on.
    Amend(Amend),
    /// Answer feedback, or mend failed checks.
    Revise(Revise),
    /// Run the checks, with no agent.
    Test(Test),
    /// Merge into trunk, or get ready to.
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
    /// What the approvers of the stage before wrote, what was said of a discarded version, and the
    /// comments on the unfinished layer.
    pub guidance: Vec<Feedback>,
    /// What it is given, if the ticket has documents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<Given>,
    /// Set when the stage begins on a stack that is behind trunk. The action then only begins it
    /// and catches up.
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

/// Going back to an earlier stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Reset {
    /// The stage that must change.
    pub to: Stage,
    /// Who asked.
    pub by: String,
    /// The layers to throw away, top first.
    pub discard: Vec<LayerName>,
    /// What the rebuilding of each is to know.
    #[serde(default)]
    pub replaced: Vec<(LayerName, Replaced)>,
}

/// Following a plan that has dropped or moved slices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Rearrange {
    /// The layers that the plan no longer has, top first.
    pub drop: Vec<LayerName>,
    /// The plan's slices, bottom first.
    pub order: Vec<LayerName>,
}

/// Bringing one layer up to date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Amend {
    /// The layer, and what the attempts are counted under.
    pub task: Task,
    /// The layer's commits so far.
    #[serde(flatten)]
    pub span: Span,
    /// What it is given now.
    pub given: Option<Given>,
    /// The feedback that changed the documents, with the layer that each was on.
    pub reasons: Vec<(LayerName, Feedback)>,
    /// The comments on the layer itself. They get their replies afterwards.
    pub guidance: Vec<Feedback>,
    /// How many times the agent may be run.
    pub attempts_left: u32,
    /// Who to ask for review afterwards.
    pub reviewers: Vec<String>,
}

/// Moving a run of layers.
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
    /// The layer.
    pub layer: LayerName,
    /// Its own commits.
    #[serde(flatten)]
    pub span: Span,
    /// Its content id, which a clean replay keeps.
    pub content: Oid,
}

/// Answering feedback on one layer.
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
    /// Whether the comments get answers but no edit, as a bot's do once later work is built on the
    /// layer.
    pub answer_only: bool,
    /// The newest verdict on the layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_verdict: Option<FeedbackId>,
    /// The hash of the ticket's new wording, if that is among the feedback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Oid>,
    /// How many times the agent may be run.
    pub attempts_left: u32,
    /// Who to ask for review afterwards.
    pub reviewers: Vec<String>,
}

impl Action {
    /// A wait for `causes`, of which there is at least one.
    pub fn waiting(snapshot: &Snapshot, causes: Vec<Cause>) -> Self {
        Self::Wait(Wait::new(&snapshot.ticket, snapshot.now, causes))
    }

    /// Its name, as in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Design(_) => "design",
            Self::Plan(_) => "plan",
            Self::Advance(_) => "advance",
            Self::Submit { .. } => "submit",
            Self::Reset(_) => "reset",
            Self::Restack(_) => "restack",
            Self::Rearrange(_) => "rearrange",
            Self::Amend(_) => "amend",
            Self::Revise(_) => "revise",
            Self::Test(_) => "test",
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

    /// Whether trunk must not move between it and the merge, if the merge is to follow at once.
    pub fn leads_to_merge(&self) -> bool {
        match self {
            Self::Test(test) => matches!(test.subject, Subject::Merge { .. }),
            Self::Land(_) => true,
            _ => false,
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
        match self {
            Self::Design(build) | Self::Plan(build) | Self::Advance(build) => {
                match build.catch_up {
                    Some(_) => write!(f, "catch up with trunk, then run {}", build.task()),
                    None => write!(f, "run {}", build.task()),
                }
            }
            Self::Submit { steps } if steps.iter().any(SubmitStep::is_put_back) => {
                write!(f, "stop the landing, and put the stack back")
            }
            Self::Submit { steps } if steps.contains(&SubmitStep::RecordCancellation) => {
                write!(f, "record that it is cancelled, and stop")
            }
            Self::Submit { steps } if matches!(steps[..], [SubmitStep::TakeAnswers { .. }]) => {
                write!(f, "take the answer to the agent's question")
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
                    LayerName::list(restack.moves.iter().map(|moved| &moved.layer))
                )
            }
            Self::Rearrange(rearrange) => match &rearrange.drop[..] {
                [] => write!(f, "put the slices in the plan's order"),
                drop => write!(
                    f,
                    "drop {}, as the plan has",
                    LayerName::list(drop.iter().rev())
                ),
            },
            Self::Amend(amend) => write!(f, "bring {} up to date", amend.task.layer),
            Self::Revise(revise) if revise.wording.is_some() => {
                write!(
                    f,
                    "revise {} for the change to the ticket",
                    revise.task.layer
                )
            }
            Self::Revise(revise) => match revise.feedback.len() {
                0 => write!(f, "mend the failing checks of {}", revise.task.layer),
                1 => write!(f, "answer 1 comment on {}", revise.task.layer),
                count => write!(f, "answer {count} comments on {}", revise.task.layer),
            },
            Self::Test(test) => match test.subject {
                Subject::Slice { .. } => write!(f, "run the checks of {} again", test.layer),
                Subject::Merge { .. } => write!(f, "test {} as it would be on trunk", test.layer),
                Subject::Merged(_) => write!(f, "test what was merged"),
            },
            Self::Land(land) => {
                let layers = LayerName::list(&land.layers());
                match land.step {
                    LandStep::Offer { .. } => {
                        write!(f, "put {layers} in one pull request to trunk")
                    }
                    _ => write!(f, "merge {layers}"),
                }
            }
            Self::Cleanup { .. } => write!(f, "delete the landed branches and the worktree"),
            Self::Wait(wait) => f.write_str(&wait.detail),
        }
    }
}
