//! The loop of gather, resolve and act: for one ticket, for many, and again and again.

mod batch;
mod failures;
mod lasting;
mod notify;
mod retry;
mod tracker_sync;
mod turn;
mod watch;
mod work;

pub use self::batch::{BatchOptions, BatchReport};
pub use self::watch::WatchOptions;
pub use self::work::{Report, WorkOptions};
