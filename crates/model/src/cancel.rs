//! Stopping work that is under way.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::{Error, ErrorKind, Result};

/// Tells running work to stop. Cancelling one clone cancels them all.
#[derive(Clone, Debug)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    /// Dropping this closes the channel, which wakes everybody who waits on it.
    sender: Arc<Mutex<Option<Sender<Infallible>>>>,
    receiver: Receiver<Infallible>,
}

impl Default for Cancel {
    fn default() -> Self {
        Self::with_flag(Arc::default())
    }
}

impl Cancel {
    /// A token whose [`check`](Self::check) also fails once a signal handler has raised `flag`.
    ///
    /// The flag wakes nobody, so a thread should still call [`cancel`](Self::cancel).
    pub fn with_flag(flag: Arc<AtomicBool>) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        Self {
            flag,
            sender: Arc::new(Mutex::new(Some(sender))),
            receiver,
        }
    }

    /// Stops the work.
    pub fn cancel(&self) {
        self.flag.store(true, Ordering::SeqCst);
        if let Ok(mut sender) = self.sender.lock() {
            *sender = None;
        }
    }

    /// Fails if the work has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.flag.load(Ordering::SeqCst) {
            return Err(Error::new(ErrorKind::Cancelled, "interrupted")
                .hint("run the same command to carry on"));
        }
        Ok(())
    }

    /// Waits for `duration`. It fails as soon as the work is cancelled.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let _closed_or_timed_out = self.receiver.recv_timeout(duration);
        self.check()
    }

    /// A channel that closes when the work is cancelled, for use in `crossbeam_channel::select!`.
    pub fn channel(&self) -> &Receiver<Infallible> {
        &self.receiver
    }
}
