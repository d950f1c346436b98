//! Reads git, the forge and the tracker into snapshots, for many tickets at once.
//!
//! A [`Gatherer`] reports raw facts and judges none of them. It holds only the half of the forge
//! that reads.

mod approvals;
mod checks;
mod fetching;
mod forge;
mod further;
mod gatherer;
mod landing;
mod layers;
mod memory;
mod owners;
mod snapshot;
mod tickets;
mod wording;

pub use fetching::Fetch;
pub use forge::KnownPrs;
pub use gatherer::{Gathered, Gatherer};
pub use layers::{OutlineReader, PlanParser};
pub use memory::PrMemory;
pub use tickets::Scope;
