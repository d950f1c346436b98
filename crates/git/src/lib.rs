//! qrspi's use of git. A [`Repo`] reads and publishes [`Refs`] through the git program, so that the user's credentials,
//! ref storage and filters work; its [`Objects`] read, merge and write commits in memory, through gix.
//!
//! Ledgers are stored here, and so is the little that one clone keeps for itself ([`CloneState`]).

mod clone_state;
mod commits;
mod disjoint;
mod documents;
mod guard;
mod ledgers;
mod objects;
mod program;
mod refs;
mod remote;
mod replay;
mod repo;
mod settings;
mod worktrees;

pub use clone_state::{CloneState, SavedEdits, SavedResult, TaskResult};
pub use commits::{CommitInfo, Identity, now};
pub use documents::Format;
pub use ledgers::{LogEntry, done_ref, open_ref};
pub use objects::{MAX_FILE_BYTES, Objects};
pub use program::Git;
pub use refs::{RefUpdate, Refs};
pub use replay::{Conflict, Merged};
pub use repo::{Login, Repo};
pub use settings::config_text;
pub use worktrees::worktree_owner;
