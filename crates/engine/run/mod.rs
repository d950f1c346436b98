//! The loop of gather, resolve and act: for one ticket, for many, and again and again.

mod acting;
mod batch;
mod failures;
mod housekeeping;
mod lasting;
mod notify;
mod options;
mod report;
mod rereading;
mod retry;
mod scheduler;
mod sweep;
mod tracker_sync;
mod turn;
mod watch;
mod work;

pub use self::batch::BatchReport;
pub use self::options::WorkOptions;
pub use self::report::Report;
pub use self::scheduler::{Scheduler, Update, Waker, WatchOptions};
pub use self::sweep::BatchOptions;
