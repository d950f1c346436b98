//! An agent's work that a clone keeps until it is published.

use std::path::PathBuf;

use qrspi_model::{FeedbackId, Mark, Oid, Span, Task};
use serde::{Deserialize, Serialize};

/// What an agent made, checked and committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskResult {
    /// The layer's new head; the old one, if nothing changed.
    pub head: Oid,
    /// The answer to each piece of feedback.
    pub replies: Vec<(FeedbackId, String)>,
    /// What the agent wrote for reviewers besides.
    pub note: String,
    /// How the layer's commands still fail.
    pub failing: Option<String>,
    /// A critic's marks on it.
    pub marks: Vec<Mark>,
    /// Whether its commands have yet to pass on it, because trunk was failing or they were
    /// interrupted.
    pub unverified: bool,
    /// The logs of a slice that it adds or replaces, each by its name without `.md`.
    #[serde(default)]
    pub logs: Vec<(String, String)>,
    /// The agent's commit message.
    #[serde(default)]
    pub message: Option<String>,
    /// Whether its logs sum up the slice anew.
    #[serde(default)]
    pub has_summary: bool,
}

impl TaskResult {
    /// A result of `head` and nothing more.
    pub fn of(head: Oid) -> Self {
        Self {
            head,
            replies: Vec::new(),
            note: String::new(),
            failing: None,
            marks: Vec::new(),
            unverified: false,
            logs: Vec::new(),
            message: None,
            has_summary: false,
        }
    }
}

/// A [`TaskResult`] that has not been published.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedResult {
    /// The task that it is the result of.
    pub task: Task,
    /// What it was made from. It can be used while all of these are still among the task's inputs.
    pub inputs: Vec<String>,
    /// The commit that it was made on.
    pub from: Oid,
    /// The result.
    pub product: TaskResult,
}

/// What an agent had done when a usage limit or a budget cut it short.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedEdits {
    /// What it was doing.
    pub task: Task,
    /// What it was working from; see [`SavedResult::inputs`].
    pub inputs: Vec<String>,
    /// The commit that it started from.
    pub from: Oid,
    /// The worktree's files before and after its edits, if it made any.
    pub code: Option<Span>,
    /// Its output and the documents that it could edit, each by its path in the folder that holds
    /// them.
    pub files: Vec<(PathBuf, String)>,
}
