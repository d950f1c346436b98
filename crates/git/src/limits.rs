//! How long a clone waits for its remote.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qrspi_model::{Cancel, Error};

/// How long a fetch may take when somebody is waiting for it, or the run's time is up.
pub(crate) const SHORT_LIMIT: Duration = Duration::from_secs(10);

/// How long pushes go on after a cancellation, to publish finished work and give up leases.
const WIND_DOWN: Duration = Duration::from_secs(10);

pub(crate) struct Limits {
    pub timeout: Duration,
    pub cancel: Cancel,
    /// Is cancelled a while after `cancel`.
    after_wind_down: OnceLock<Cancel>,
    pub deadline: Mutex<Option<Instant>>,
    pub is_reader: bool,
    /// Why a reader last did without the remote, and when.
    pub offline: Mutex<Option<(Error, Instant)>>,
}

impl Limits {
    pub fn new(timeout: Duration, cancel: Cancel) -> Self {
        Self {
            timeout,
            cancel,
            after_wind_down: OnceLock::new(),
            deadline: Mutex::default(),
            is_reader: false,
            offline: Mutex::default(),
        }
    }

    /// How long the next fetch may take.
    pub fn for_fetch(&self) -> Duration {
        let left = match *self.deadline.lock() {
            _ if self.is_reader => Duration::ZERO,
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => self.timeout,
        };
        left.max(SHORT_LIMIT).min(self.timeout)
    }

    pub fn after_wind_down(&self) -> &Cancel {
        self.after_wind_down.get_or_init(|| {
            let late = Cancel::default();
            let to_cancel = late.clone();
            let first = self.cancel.channel().clone();
            // The thread also ends when the last copy of `cancel` is dropped.
            std::thread::spawn(move || {
                let _closed = first.recv();
                std::thread::sleep(WIND_DOWN);
                to_cancel.cancel();
            });
            late
        })
    }
}
