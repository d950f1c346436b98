//! Reads git, the forge and the tracker into snapshots, for many tickets at once.
//!
//! A [`Gatherer`] reports raw facts and judges none of them. It holds only the half of the forge
//! that reads.

mod approvals;
mod checks;
mod gatherer;
mod landing;
mod layers;
mod owners;
mod tickets;
mod wording;

pub use gatherer::{Gathered, Gatherer};
pub use layers::{OutlineReader, PlanParser};
pub use tickets::Scope;
