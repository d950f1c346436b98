//! What a webhook says has changed. It is a reason to look, and never a fact.

use crate::{Oid, TicketId};

/// Where something has changed, and what.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Where.
    pub origin: Origin,
    /// What.
    pub topic: Topic,
}

/// Who sent a [`Notice`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The forge of the repository with this `owner/name`.
    Repository(String),
    /// Linear.
    Linear,
}

/// What a [`Notice`] is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The PR with this number.
    Pr(u64),
    /// The checks of a commit.
    Commit(Oid),
    /// A ticket, which may be new.
    Ticket(TicketId),
    /// The default branch.
    Trunk,
}
