//! Stores and publishes qrspi's work.
//!
//! A [`LedgerWriter`] applies changes to a ticket's ledger, and has a [`Publisher`] push it together
//! with the branches. [`deliver`] makes the writes in its outbox on the forge. A [`Worktree`] is
//! where agents edit files.

mod artifacts;
mod ledger_writer;
mod outbox;
mod publisher;
mod restack;
mod unpublished;
mod worktree;

pub use artifacts::{ArtifactStore, revision_log_of, ticket_text, write_logs};
pub use ledger_writer::{LEASE_NOTE, LeaseMode, LedgerWriter, WriterSettings};
pub use outbox::deliver;
pub use publisher::{Loss, Publisher};
pub use restack::replay_stack;
pub use unpublished::UnpublishedWork;
pub use worktree::{
    Changes, History, RescuedWork, Spare, Worktree, filter_data, ignored_dotenv_files,
    ignored_in_checkout,
};
