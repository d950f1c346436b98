//! The steps that make the forge agree with the ledger.

use serde::{Deserialize, Serialize};

use crate::{Feedback, LayerName, Oid, PrRef, Task};

/// One step of a `submit`: something that the forge lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "chore", rename_all = "snake_case")]
pub enum SubmitStep {
    /// Put back a branch that is gone.
    Restore {
        /// The layer.
        layer: LayerName,
        /// Its tip.
        head: Oid,
    },
    /// Open a PR for a layer, or adopt the open one of its branch.
    Open {
        /// The layer.
        layer: LayerName,
        /// The branch to merge into.
        base: String,
        /// Whether the layer's checks fail, or it is unfinished.
        draft: bool,
        /// Who to ask for review.
        reviewers: Vec<String>,
    },
    /// Open again a PR that lost its base branch. If the forge refuses, the layer is left with no
    /// PR.
    Reopen {
        /// The layer.
        layer: LayerName,
        /// The PR.
        pr: PrRef,
    },
    /// Point a PR at the right base.
    Retarget {
        /// The PR.
        pr: PrRef,
        /// The branch to merge into.
        base: String,
    },
    /// Take out of the merge queue a PR that may no longer land.
    Dequeue {
        /// The PR.
        pr: PrRef,
    },
    /// Open the PR of a landing that has its own, or adopt the open one of its branch.
    OpenLanding {
        /// The branch.
        branch: String,
    },
    /// Stop the landing, and give the top layer's branch its own commits again.
    PutBack {
        /// The tip of the branch that holds the landing's head, if one still does. A person may
        /// have pushed on top of that head.
        tip: Option<Oid>,
    },
    /// Write in the ledger what people have answered to a question.
    TakeAnswers {
        /// The task that the question holds.
        task: Task,
        /// Their comments.
        comments: Vec<Feedback>,
    },
    /// Write the ticket's cancellation in the ledger, and do nothing more.
    RecordCancellation,
    /// Something that is done once, however it goes. `key` is noted in the ledger afterwards.
    Once {
        /// The key under which the ledger remembers it.
        key: String,
        /// What to do.
        what: Once,
    },
}

impl SubmitStep {
    /// Whether it stops a landing.
    pub fn is_put_back(&self) -> bool {
        matches!(self, Self::PutBack { .. })
    }
}

/// The things that are done only once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Once {
    /// Say on a PR that a person is needed.
    Tell {
        /// The PR to say it on.
        pr: PrRef,
        /// What to say.
        text: String,
    },
    /// Ask again for an approval that the forge dismissed.
    AskAgain {
        /// The PR to review.
        pr: PrRef,
        /// Who to ask.
        reviewer: String,
    },
    /// Ask for the approvals that trunk's rules want of a landing, and say why.
    AskForLanding {
        /// The PR that holds the landing's head.
        pr: PrRef,
        /// Who to ask.
        reviewers: Vec<String>,
        /// What to say.
        text: String,
    },
    /// Run failed checks again, in case they are flaky.
    Rerun {
        /// The forge's name for each run.
        reruns: Vec<String>,
    },
    /// Link PRs into a native stack.
    Link {
        /// The PRs, bottom first.
        prs: Vec<PrRef>,
    },
}
