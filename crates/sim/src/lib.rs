//! Stand-ins for the outside, for tests only: a [`world`] of people and branches that the resolver
//! is run against, and [`github`], [`gitlab`], [`jira`] and [`linear`] servers on loopback.

mod git;
pub mod github;
pub mod gitlab;
mod http;
pub mod jira;
pub mod linear;
pub mod world;
