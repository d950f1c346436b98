//! The details of the larger [`Change`](crate::Change)s.

use serde::Serialize;

use crate::{
    FeedbackId, Given, Hold, LayerName, Mark, Oid, PrRef, Revision, Span, Stage, Task, ThreadId,
};

/// A new version of a layer, as qrspi publishes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LayerVersion {
    /// The layer.
    pub layer: LayerName,
    /// Its own commits.
    #[serde(flatten)]
    pub span: Span,
    /// The head of the first version that had the same content.
    pub content: Oid,
    /// The layer that it is built on; `None` for trunk.
    pub on: Option<LayerName>,
}

impl LayerVersion {
    /// A version whose content no earlier one had.
    pub fn with_new_content(layer: LayerName, span: Span, on: Option<LayerName>) -> Self {
        let content = span.head.clone();
        Self {
            layer,
            span,
            content,
            on,
        }
    }
}

/// What any task of an agent's leaves for reviewers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TaskOutcome {
    /// How the layer's commands still fail, if they do.
    pub failure: Option<CheckFailure>,
    /// What the agent wrote for reviewers, if anything.
    pub note: Option<Note>,
    /// The commit that now holds a slice's logs, if the task added to them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<Oid>,
    /// The commit message that the agent wrote, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether those logs sum up the slice anew.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_summary: bool,
}

/// How a layer's `Done when` or `verify` command fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CheckFailure {
    /// The command, and the end of its output.
    pub report: String,
    /// The same on one line.
    pub summary: String,
}

/// A comment from the agent that answers nobody.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    /// The key in its hidden marker.
    pub key: String,
    /// Its text.
    pub text: String,
}

/// A step of the pipeline that is finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FinishedStep {
    /// The step's name.
    pub step: String,
    /// Its layer, with the step's commit on top if it made one.
    #[serde(flatten)]
    pub version: LayerVersion,
    /// What it leaves for reviewers.
    #[serde(flatten)]
    pub outcome: TaskOutcome,
    /// A critic's marks on it.
    pub marks: Vec<Mark>,
    /// The titles of the plan's slices, if the step is a slice's.
    pub slice_titles: Option<Vec<String>>,
    /// Where its layer stands, and what it was given.
    #[serde(flatten)]
    pub footing: Footing,
}

/// What a layer's first result is made on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Footing {
    /// What the step was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given: Option<Given>,
    /// The plan's slices, bottom first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<LayerName>,
}

/// An agent has stopped to say something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Asked {
    /// Its task.
    pub task: Task,
    /// Its words.
    pub text: String,
    /// The feedback that it was answering.
    pub earlier_feedback: Vec<FeedbackId>,
    /// An empty first version, if the layer had none to open a PR with.
    pub version: Option<LayerVersion>,
    /// What that version is made on.
    #[serde(flatten)]
    pub footing: Footing,
}

/// An amendment that is finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FinishedAmendment {
    /// The layer.
    pub layer: LayerName,
    /// Its new version, unless it needed no change.
    pub version: Option<LayerVersion>,
    /// What it now follows.
    pub given: Option<Given>,
    /// What it leaves for reviewers.
    #[serde(flatten)]
    pub outcome: TaskOutcome,
    /// Who to ask, if the layer needs another review.
    pub reviewers: Vec<String>,
}

/// A revision that is finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FinishedRevision {
    /// The layer, and what the attempts were counted under.
    pub task: Task,
    /// The layer's new version, if it has one.
    pub version: Option<LayerVersion>,
    /// Whether anything changed besides the revision log.
    pub changed: bool,
    /// The answers to reviewers.
    pub replies: Vec<Reply>,
    /// What else it leaves for reviewers.
    #[serde(flatten)]
    pub outcome: TaskOutcome,
    /// The newest verdict on the layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_verdict: Option<FeedbackId>,
    /// The hash of the ticket's new wording, if the revision follows one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wording: Option<Oid>,
    /// Whether the layer was approved before the revision.
    pub was_approved: bool,
    /// Who to ask, if the layer needs another review.
    pub reviewers: Vec<String>,
}

/// The answer to one piece of feedback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reply {
    /// The feedback that it answers.
    pub to: FeedbackId,
    /// The PR to post it on, if that is not the layer's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr: Option<PrRef>,
    /// The thread to post it in, if any.
    pub thread: Option<ThreadId>,
    /// Its text.
    pub text: String,
    /// The approval that it leaves in doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

/// A conflict that an agent has resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ResolvedConflict {
    /// The layer that conflicted.
    pub layer: LayerName,
    /// What the agent leaves for reviewers.
    #[serde(flatten)]
    pub outcome: TaskOutcome,
    /// Who to ask for another review.
    pub reviewers: Vec<String>,
}

/// What an undo takes back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Undo {
    /// The line in the log that is undone.
    pub undoes: String,
    /// The ledger commit before that line. Another undo goes on from there.
    pub back_to: Oid,
    /// The stage that had begun in that commit.
    pub begun: Stage,
    /// The layers that did not exist then.
    pub discarded: Vec<LayerName>,
    /// The layers that go back to how they were, bottom first.
    pub restored: Vec<RestoredLayer>,
    /// The summaries that were due then.
    pub stale_steps: Vec<String>,
    /// The stack as it was, bottom first.
    pub order: Vec<LayerName>,
}

/// A layer as it was before the change that is undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RestoredLayer {
    /// The layer.
    pub layer: LayerName,
    /// The version that it goes back to.
    pub revision: Revision,
    /// The PR that it had.
    pub pr: Option<PrRef>,
    /// The steps that it had finished.
    pub steps: Vec<String>,
    /// How its commands failed, if they did.
    pub failing: Option<String>,
    /// The critics' marks that it had, by step.
    pub marks: Vec<(String, Vec<Mark>)>,
    /// The commit that held its logs.
    pub logs: Option<Oid>,
    /// Whether it had changed since the agent last summed it up.
    pub summary_is_old: bool,
    /// What it had been given.
    pub given: Option<Given>,
    /// The commit message that it had.
    pub message: Option<String>,
}
