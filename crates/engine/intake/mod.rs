//! How tickets come to be: by hand, by interview, from a feature's proposal, or from past reviews.

mod interview;
mod learn;
mod proposal;
mod tickets;

pub use self::interview::{Conversation, Turn};
pub use self::learn::Lesson;
pub use self::proposal::{Proposal, Proposed};
pub use self::tickets::{Begun, Listed};
