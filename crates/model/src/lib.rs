//! The words that qrspi's parts share, with no I/O.
//!
//! A [`Snapshot`] is everything known about one ticket, a [`Decision`] is what to do about it, and a [`Ledger`] is what
//! has been done. [`Forge`], [`Tracker`] and [`Agent`] are the three things outside.

mod action;
mod agent;
mod budget;
mod cancel;
mod env;
mod error;
mod event;
mod forge;
mod ids;
mod ledger;
mod marker;
mod pipeline;
mod pull_request;
mod secret;
mod snapshot;
mod tracker;
mod wait;

pub use action::*;
pub use agent::*;
pub use budget::*;
pub use cancel::*;
pub use env::*;
pub use error::*;
pub use event::*;
pub use forge::*;
pub use ids::*;
pub use ledger::*;
pub use marker::*;
pub use pipeline::*;
pub use pull_request::*;
pub use secret::*;
pub use snapshot::*;
pub use tracker::*;
pub use wait::*;
