//! Stand-ins for the outside, for tests only: a [`world`] of people and branches that the resolver
//! is run against, and [`github`] and [`linear`] servers on loopback.

pub mod github;
pub mod linear;
pub mod world;
