//! A sealed place to run the real binary in, with real git and a scripted agent.
#![allow(
    dead_code,
    unused_imports,
    reason = "each test binary uses its own part"
)]

pub mod contract;
mod counted;
pub mod fixture;
mod hub;
pub mod journeys;
mod processes;
mod relay;
mod run;
mod sandboxes;
mod served;
mod world;

pub use counted::GitCalls;
pub use hub::Hub;
pub use processes::{eventually, side_by_side};
pub use relay::{Passing, relay, rewriting_relay};
pub use run::Run;
pub use sandboxes::{Backend, User};
pub use served::Served;
pub use world::World;
