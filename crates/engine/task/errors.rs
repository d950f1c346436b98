//! The ways in which an action, or one attempt in it, can stop short.

use qrspi_git::TaskResult;
use qrspi_model::{Error, Task};

/// Why an action did not finish.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ActionError {
    /// Something broke.
    #[error(transparent)]
    Failed(#[from] Error),
    /// The last attempt failed. The ledger says so, and the resolver decides what follows.
    #[error(transparent)]
    GaveUp(Error),
    /// Another clone wrote to the ledger first.
    #[error(transparent)]
    Overtaken(Error),
    /// The agent stopped this task, with these words. They have yet to be published.
    #[error("the agent stopped to ask")]
    Asks(Task, String),
    /// It can't be done now, and the next snapshot shows why.
    #[error("it has to wait")]
    Postponed,
}

impl ActionError {
    /// The error to report. A postponed action has none.
    pub fn into_error(self) -> Option<Error> {
        match self {
            Self::Failed(error) | Self::GaveUp(error) | Self::Overtaken(error) => Some(error),
            Self::Asks(..) | Self::Postponed => None,
        }
    }
}

/// Why the work of one attempt is not accepted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AttemptError {
    /// The work can't be published. The agent is told this problem.
    #[error("{0}")]
    Unusable(String),
    /// The work is whole, but has a problem. If no attempt does better, it is published with the
    /// problem showing.
    #[error("{problem}")]
    Flawed {
        problem: String,
        result: Box<TaskResult>,
    },
    /// The work is whole, but could not be judged. Trunk fails `verify` too, a check or hook can't
    /// run, or qrspi was told to stop.
    #[error("the work could not be checked")]
    Unverified(Box<TaskResult>),
    /// The agent stopped, with these words.
    #[error("{0}")]
    Asks(String),
    /// Something broke that is not the agent's doing.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<String> for AttemptError {
    fn from(problem: String) -> Self {
        Self::Unusable(problem)
    }
}

impl AttemptError {
    /// Work on which the slice's commands fail, as `report` shows.
    pub fn failing(report: String, mut result: TaskResult) -> Self {
        result.failing = Some(report.clone());
        Self::Flawed {
            problem: report,
            result: Box::new(result),
        }
    }
}
