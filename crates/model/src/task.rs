//! The pieces of work whose attempts are counted.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::LayerName;

/// A piece of work that has a cap on its attempts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Task {
    /// The layer that it is for.
    pub layer: LayerName,
    /// The kind of work.
    pub work: Work,
}

/// The kinds of [`Task`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// A step of the pipeline, by name.
    Step(String),
    /// A revision that a person asked for.
    Revise,
    /// A revision that a failed check or a bot asked for. Success does not renew its attempts, so
    /// it can't loop.
    Repair,
    /// Bringing a layer up to date with the documents that it is built on.
    Amend,
    /// Resolving a conflict.
    Conflict,
    /// Testing one tree that trunk would have.
    Test,
    /// Merging.
    Land,
}

impl Task {
    /// The task of doing `work` on `layer`.
    pub fn new(layer: LayerName, work: Work) -> Self {
        Self { layer, work }
    }

    /// Whether it is `other`, taking a repair for a revision. One turns into the other when a person
    /// comments.
    pub fn is_same_work(&self, other: &Self) -> bool {
        let revises = |task: &Self| matches!(task.work, Work::Revise | Work::Repair);
        self == other || (self.layer == other.layer && revises(self) && revises(other))
    }
}

/// Words for people. Nothing that is stored as a key is made from them.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layer = self.layer;
        match &self.work {
            Work::Step(step) if layer.slice().is_some() => write!(f, "the {step} step of {layer}"),
            Work::Step(step) => write!(f, "the {step} step"),
            Work::Revise => write!(f, "revising {layer}"),
            Work::Repair => write!(f, "repairing {layer}"),
            Work::Amend => write!(f, "amending {layer}"),
            Work::Conflict => write!(f, "resolving the conflict in {layer}"),
            Work::Test => write!(f, "testing {layer} on trunk"),
            Work::Land => write!(f, "merging {layer}"),
        }
    }
}

/// The attempts at one task since a person last renewed them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Attempts {
    /// The task.
    pub task: Task,
    /// How many were begun.
    pub count: u32,
    /// What was wrong with the last one, if it came to an end.
    pub problem: Option<String>,
    /// Whether the task is known to need an agent. A restack needs one only if it conflicts, and
    /// only trying it shows that.
    #[serde(default)]
    pub needs_agent: bool,
    /// Whether the task is out of attempts whatever `count` says. A task is halted when another
    /// attempt would repeat the last, and a repair when another task has failed in the same way.
    #[serde(default)]
    pub halted: bool,
}

impl Attempts {
    /// No attempts yet at `task`.
    pub fn none(task: Task) -> Self {
        Self {
            task,
            count: 0,
            problem: None,
            needs_agent: false,
            halted: false,
        }
    }
}
