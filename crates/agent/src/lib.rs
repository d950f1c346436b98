//! Everything between qrspi and a coding agent: what a step is given, how the agent is run, and whether what it wrote
//! will do.
//!
//! [`Templates`] turn a step's [`inputs`] into a prompt. [`ClaudeAgent`], [`CodexAgent`] and [`CommandAgent`] run it
//! through a [`Launcher`], which withholds credentials and confines it in a [`Sandbox`]. [`check_artifact`] judges the
//! result.

mod artifact;
mod backends;
mod citations;
pub mod critic;
mod defuse;
pub mod hooks;
pub mod inputs;
pub mod instructions;
mod launcher;
mod markdown;
mod plan;
pub mod protected;
mod questions;
mod reply;
mod sandbox;
mod secrets;
mod templates;

pub use artifact::{Evidence, check_artifact, embedded, has_section, is_sliced, summary};
pub use backends::{AgentProgram, ClaudeAgent, CodexAgent, CommandAgent};
pub use citations::Code;
pub use defuse::defuse;
pub use launcher::{CommandEnd, Confinement, Denial, Grants, Launch, Launcher};
pub use markdown::unfenced;
pub use plan::planned_slices;
pub use reply::{answers, questions_in};
pub use sandbox::places::readable_logins;
pub use sandbox::{Access, Rules, Sandbox};
pub use secrets::Secrets;
pub use templates::{TemplateFile, Templates, Vars};
