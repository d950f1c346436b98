//! qrspi takes a ticket to merged code through coding agents, as a stack of reviewed pull requests.
//!
//! An [`Engine`] gathers a [`Snapshot`](model::Snapshot), has the pure [`resolve`] pick an action,
//! carries that out, and gathers again. It never prints, exits or reads the environment: it takes
//! values, and emits [`Event`](model::Event)s.
//!
//! ```no_run
//! # fn main() -> qrspi::model::Result<()> {
//! let env = [("PATH", "/usr/bin:/bin"), ("HOME", "/home/bot")].into_iter().collect();
//! let engine = qrspi::Engine::from_config("/srv/project", env)?;
//! let report = engine.work(&"T-1".parse()?, qrspi::WorkOptions::default())?;
//! assert!(report.view.decision.action.wait().is_some());
//! # Ok(()) }
//! ```

mod actions;
pub mod config;
mod engine;
mod intake;
mod manual;
mod query;
mod reporter;
mod run;
mod services;
mod setup;
mod task;
mod view;
mod writes;

pub use config::Config;
pub use engine::Engine;
pub use intake::{Begun, Conversation, Lesson, Listed, Proposal, Proposed, Turn};
pub use manual::{ReviewRequest, WholeReview};
pub use qrspi_gather::Scope;
pub use qrspi_git::{FileChange, FileVersion, LogEntry};
#[cfg(feature = "hosted")]
pub use qrspi_hosted::read_webhook;
pub use qrspi_model as model;
pub use qrspi_model::StepRequest;
pub use qrspi_resolver::resolve;
pub use run::{
    BatchOptions, BatchReport, Report, Scheduler, Update, Waker, WatchOptions, WorkOptions,
};
pub use setup::{Builder, DoctorOptions, Finding, Health};
pub use view::{Actor, OpenLayer, TicketView};

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
