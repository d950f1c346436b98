//! Everything between qrspi and a coding agent: what a step is given, how the agent is run, and
//! whether what it wrote will do.
//!
//! [`Templates`] turn a step's [`inputs`] into a prompt. [`ClaudeAgent`], [`CodexAgent`] and
//! [`CommandAgent`] run it through a [`Launcher`], which withholds credentials and confines it in a
//! [`Sandbox`]. [`check_artifact`] judges the document that it wrote. [`protected`] and [`Secrets`]
//! say which of its changes may not be published.

mod artifact;
mod backends;
pub mod hooks;
mod launcher;
mod markdown;
mod prompt;
pub mod protected;
mod sandbox;
mod sanitize;
mod secrets;

pub use artifact::check::{Evidence, check_artifact, has_section, is_sliced};
pub use artifact::citations::Code;
pub use artifact::commit_message::{join_trailers, split_commit_message};
pub use artifact::critic;
pub use artifact::outline::{built_from, outline};
pub use artifact::plan::{planned_slices, section};
pub use artifact::reply::{
    answers, questions_in, split_section, with_section, without_thanks_mark,
};
pub use artifact::summary::{Highlights, embedded, summary};
pub use backends::{AcpAgent, AgentProgram, ClaudeAgent, CodexAgent, CommandAgent};
pub use launcher::{CommandEnd, Confinement, Denial, Grants, Launch, Launcher};
pub use markdown::unfenced;
pub use prompt::templates::{TemplateFile, Templates, Vars};
pub use prompt::{inputs, instructions};
pub use sandbox::places::readable_logins;
pub use sandbox::{Access, Rules, Sandbox};
pub use sanitize::{sanitize, sanitize_message};
pub use secrets::Secrets;
