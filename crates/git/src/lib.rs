//! qrspi's use of git.
//!
//! A [`Repo`] reads and publishes [`Refs`] through the [`Git`] program, so that the user's
//! credentials, ref storage and filters work. Its [`Objects`] read, merge and write commits in
//! memory, through gix.
//!
//! Ledgers are stored here, and so is the little that one clone keeps for itself ([`CloneState`]).

mod clone_state;
mod documents;
mod inputs;
mod ledgers;
mod limits;
mod objects;
mod program;
mod publish;
mod refs;
mod remote;
mod replay;
mod repo;
mod trunk;

pub use clone_state::{CloneState, SavedEdits, SavedResult, TaskResult};
pub use documents::Format;
pub use ledgers::{LogEntry, done_ref, log_line_in, open_ref};
pub use objects::Objects;
pub use objects::commits::{CommitInfo, now};
pub use objects::file_changes::{FileChange, FileVersion};
pub use objects::trees::MAX_FILE_BYTES;
pub use program::{Git, GitError, GitErrorKind};
pub use publish::is_declined;
pub use refs::staged::Staged;
pub use refs::{RefUpdate, Refs};
pub use remote::fetch::Wanted;
pub use remote::network_host;
pub use replay::merge::{Conflict, Merged};
pub use repo::identity::Identity;
pub use repo::locate::worktree_owner;
pub use repo::settings::config_text;
pub use repo::{Login, Repo, Tags};
pub use trunk::Trunk;
