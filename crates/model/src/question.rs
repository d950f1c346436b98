//! What an agent has stopped to say, and what people answered.

use serde::{Deserialize, Serialize};

use crate::{FeedbackId, Task};

/// How many times an agent may stop to ask during one task.
pub const MAX_QUESTIONS: usize = 3;

/// A question, or a report that the plan is wrong or that there is nothing to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Question {
    /// The task that it stopped.
    pub task: Task,
    /// The agent's words.
    pub text: String,
    /// How it stands.
    pub state: QuestionState,
    /// The feedback that came before it and had no reply yet. None of that is an answer to it.
    #[serde(default)]
    pub earlier_feedback: Vec<FeedbackId>,
    /// What people answered.
    #[serde(default)]
    pub answers: Vec<Answer>,
}

/// How a [`Question`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum QuestionState {
    /// It holds its task.
    Waiting,
    /// A person has answered it, changed what it is about, or said to go on.
    Lifted,
    /// Its task is over.
    Closed,
}

/// One person's answer to a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Answer {
    /// Who gave it.
    pub by: String,
    /// What they wrote.
    pub text: String,
}

impl Question {
    /// Whether it holds its task.
    pub fn is_waiting(&self) -> bool {
        self.state == QuestionState::Waiting
    }
}
