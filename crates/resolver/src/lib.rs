//! qrspi's state machine, as pure functions. They have no I/O, clock or git; time is an input.
//!
//! - [`resolve`] picks the next action for a ticket.
//! - [`request`] judges a command of a person's, such as `pause` or `undo`.
//! - [`apply`] is the only way in which a ledger changes.
//!
//! Every judgement is made here: whose word counts, what an approval covers, when to stop trying,
//! and what comes next.

mod apply;
mod blockers;
mod cancellation;
mod entry;
mod judge;
mod landing;
mod paths;
mod request;
mod resolve;
mod review;
mod rules;
mod stack;
mod table;
mod wording;

pub use apply::apply;
pub use blockers::agent_blocker;
pub use request::request;
pub use resolve::{confirms_merge, resolve};
pub use review::feedback::from_writers;
pub use rules::cleanup::is_prunable;
pub use rules::reset::discarded_by_change_request;
