//! Counts of requests, for tests of what a client costs.

use std::time::Duration;

/// What the server has been asked for since it started, or since the counters were reset. A test's
/// calls are free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// GraphQL and REST requests, whatever their result.
    pub requests: u64,
    /// GraphQL rate-limit points.
    pub points: u64,
    /// GraphQL mutations, and REST requests other than `GET`s and token exchanges.
    pub writes: u64,
    /// The shortest time between two writes.
    pub shortest_write_gap: Option<Duration>,
    /// Runs of `git fetch`, `clone` or `ls-remote` over HTTP.
    pub fetches: u64,
    /// Runs of `git push` over HTTP.
    pub pushes: u64,
    /// Installation tokens issued.
    pub tokens: u64,
}
