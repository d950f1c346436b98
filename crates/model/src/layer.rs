//! What a ledger records of one layer of the stack.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Feedback, FeedbackId, Given, LayerName, Oid, PrRef, Timestamp};

/// One branch of the stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Layer {
    /// The layer's name.
    pub name: LayerName,
    /// The names of the steps that are finished.
    pub steps: Vec<String>,
    /// Every version that the branch is known to have had, oldest first. There is at least one.
    pub revisions: Vec<Revision>,
    /// Its PR.
    #[serde(default)]
    pub pr: Option<PrRef>,
    /// How its `Done when` or `verify` command fails, while it does.
    #[serde(default)]
    pub failing: Option<String>,
    /// The forge's last refusal to merge it.
    #[serde(default)]
    pub refused: Option<Refusal>,
    /// Who had approved it, noted when the ticket is done.
    #[serde(default)]
    pub approvers: Vec<String>,
    /// The critics' marks on it as it was built, by step.
    #[serde(default)]
    pub marks: Vec<(String, Vec<Mark>)>,
    /// A commit whose files are the logs and summaries of a slice. No branch holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs: Option<Oid>,
    /// The agent's message for the commit that trunk gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether it, or what it stands on, has changed since its commands last ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untested: bool,
    /// The other slices whose `Done when` it must pass: those that it has been seen to break, and
    /// those that were merged into it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub also_done_when: BTreeSet<u32>,
    /// What its finished steps were given. Where this is missing, it is what its first version sat
    /// on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<Given>,
    /// The feedback that its last change of content answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revised_for: Vec<FeedbackId>,
    /// Its revisions since the last verdict on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub streak: Option<Streak>,
    /// The approvals that are in doubt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// Whether it is unfinished, and has a PR only for the sake of a question.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opened_to_ask: bool,
    /// Whether it has changed since the agent last summed it up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub summary_is_old: bool,
}

/// A layer that a reset threw away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Replaced {
    /// Its title, if it was a slice.
    pub title: String,
    /// Its commits.
    pub span: Span,
    /// The PR that it had.
    pub pr: Option<PrRef>,
    /// The change request, the guidance that it was built with, and what was said on its PR.
    pub feedback: Vec<Feedback>,
}

/// Revisions of a layer with no verdict between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Streak {
    /// How many there were.
    pub count: u32,
    /// The verdict that came before them, if any.
    pub after: Option<FeedbackId>,
}

/// An approval whose author then wrote something, and was answered with no change. It holds the
/// landing for as long as it is their latest verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hold {
    /// Its author.
    pub by: String,
    /// The approval.
    pub approval: FeedbackId,
}

/// The commits `base..head`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Span {
    /// The commit that they start from.
    pub base: Oid,
    /// The last of them.
    pub head: Oid,
}

/// One version of a layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Revision {
    /// Its own commits.
    #[serde(flatten)]
    pub span: Span,
    /// The head of the first version that had the same content.
    pub content: Oid,
    /// The layer that it was built on; `None` for trunk.
    pub on: Option<LayerName>,
    /// When it was published, or first seen.
    pub at: Timestamp,
    /// Whether somebody other than qrspi pushed it.
    #[serde(default)]
    pub foreign: bool,
}

/// A merge that the forge turned down. It is not tried again until the head or the approvals
/// change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Refusal {
    /// The head that it would not merge.
    pub head: Oid,
    /// The approvals that it had then.
    pub approvals: Vec<FeedbackId>,
    /// The forge's words.
    pub why: String,
}

/// A critic's mark on one item of a step's checklist. It is a model's opinion, and approves
/// nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Mark {
    /// The item.
    pub item: String,
    /// Whether it passed; `None` if the critic did not say.
    pub passed: Option<bool>,
    /// The critic's reason.
    pub note: String,
}

impl Layer {
    /// A layer with no versions, steps or PR yet.
    pub fn new(name: LayerName) -> Self {
        Self {
            name,
            steps: Vec::new(),
            revisions: Vec::new(),
            pr: None,
            failing: None,
            refused: None,
            approvers: Vec::new(),
            marks: Vec::new(),
            logs: None,
            message: None,
            untested: false,
            also_done_when: BTreeSet::new(),
            given: None,
            revised_for: Vec::new(),
            streak: None,
            holds: Vec::new(),
            opened_to_ask: false,
            summary_is_old: false,
        }
    }

    /// A slice's number in the plan that it was given.
    pub fn place_given(&self) -> Option<u32> {
        self.given
            .as_ref()
            .and_then(|it| it.place)
            .or(self.name.slice())
    }

    /// Whether its PR should be a draft.
    pub fn is_draft(&self) -> bool {
        self.failing.is_some() || self.opened_to_ask
    }

    /// The version last recorded.
    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
    }
}
