//! How qrspi's work is kept and published.
//!
//! A [`LedgerWriter`] publishes a ticket's branches and ledger together. A [`Worktree`] is where agents edit files.
//! [`deliver`] makes the writes that a ledger owes to the forge.

mod keeping;
mod outbox;
mod restack;
mod session;
mod worktree;

pub use keeping::UnpublishedWork;
pub use outbox::deliver;
pub use restack::{Moved, replay_stack};
pub use session::{LEASE_NOTE, LeaseMode, LedgerWriter};
pub use worktree::{
    Changes, History, Worktree, filter_data, ignored_dotenv_files, ignored_in_checkout,
};
