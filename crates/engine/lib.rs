//! qrspi takes a ticket to merged code through coding agents, as a stack of reviewed pull requests.
//!
//! An [`Engine`] gathers a [`Snapshot`](model::Snapshot), has the pure [`resolve`] pick an action, acts, and gathers
//! again. It never prints, exits or reads the environment: it takes values, and emits [`Event`](model::Event)s.
//!
//! ```no_run
//! # fn main() -> qrspi::model::Result<()> {
//! let env = [("PATH", "/usr/bin:/bin"), ("HOME", "/home/bot")].into_iter().collect();
//! let engine = qrspi::Engine::from_config("/srv/project", env)?;
//! let report = engine.work(&"T-1".parse()?, qrspi::WorkOptions::default())?;
//! assert!(report.view.decision.action.wait().is_some());
//! # Ok(()) }
//! ```

mod act;
mod batch;
mod builder;
mod by_hand;
mod commands;
pub mod config;
mod confinement;
mod doctor;
mod engine;
mod headway;
mod hooks;
mod init;
mod interview;
mod known_secrets;
mod pipelines;
mod prompts;
mod proposal;
mod reading;
mod review;
mod telling;
mod templates;
mod tickets;
mod tidy;
mod toml_file;
mod toolchain;
mod trial;
mod undo;
mod watch;
mod wiring;
mod work;
mod workspace;

pub use batch::{BatchOptions, BatchReport};
pub use builder::Builder;
pub use by_hand::StepRequest;
pub use config::Config;
pub use doctor::{DoctorOptions, Finding, Health};
pub use engine::{Engine, View};
pub use interview::{Conversation, Turn};
pub use proposal::{Proposal, Proposed};
pub use qrspi_gather::Scope;
pub use qrspi_git::LogEntry;
pub use qrspi_io::text;
pub use qrspi_local::title_and_body;
pub use qrspi_model as model;
pub use qrspi_resolver::resolve;
pub use review::ReviewRequest;
pub use tickets::{Begun, Listed};
pub use watch::WatchOptions;
pub use work::{Report, WorkOptions};

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
