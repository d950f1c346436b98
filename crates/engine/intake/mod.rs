//! How tickets come to be: by hand, by interview, or from a feature's proposal.

mod interview;
mod proposal;
mod tickets;

pub use self::interview::{Conversation, Turn};
pub use self::proposal::{Proposal, Proposed};
pub use self::tickets::{Begun, Listed};
