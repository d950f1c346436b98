//! The rules of the action table, a file for each action. Each `decide` says whether its action
//! comes next. The file of the same name in the engine's `actions` folder carries it out.

pub(crate) mod amend;
pub(crate) mod answer;
pub(crate) mod build;
pub(crate) mod cleanup;
pub(crate) mod escalate;
pub(crate) mod land;
mod pending;
pub(crate) mod put_back;
pub(crate) mod rearrange;
pub(crate) mod reset;
pub(crate) mod restack;
pub(crate) mod revise;
pub(crate) mod submit;
pub(crate) mod test;

use qrspi_model::{Action, Cause};

/// What a rule says: nothing, an action, or why its action is due and can't be taken.
pub(crate) type Outcome = Option<Result<Action, Cause>>;
