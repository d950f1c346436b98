//! Has an agent do one task: prepares its workspace and prompt, runs it, and judges its work.
//!
//! A [`Runner`] starts agents and commands. A [`TicketContext`] is what a task knows of its ticket.

pub(crate) mod agent_runs;
pub(crate) mod assignment;
pub(crate) mod attempts;
pub(crate) mod built_slice;
pub(crate) mod checks;
pub(crate) mod code;
pub(crate) mod commands;
pub(crate) mod confinement;
mod context;
pub(crate) mod critic;
mod day_budget;
mod discussion;
pub(crate) mod documents;
mod errors;
pub(crate) mod hooks;
mod known_secrets;
pub(crate) mod message;
pub(crate) mod old_code;
pub(crate) mod prompts;
mod protection;
mod questions;
mod runner;
mod saved_edits;
pub(crate) mod sources;
mod trunk_files;
pub(crate) mod verify;
pub(crate) mod workspace;

pub(crate) use self::context::TicketContext;
pub(crate) use self::day_budget::DayBudget;
pub(crate) use self::errors::{ActionError, AttemptError};
pub(crate) use self::known_secrets::KnownSecrets;
pub(crate) use self::runner::{Agents, Runner};
