//! When a clone tries its remote again, and when it does without.

use std::fs::File;
use std::time::{Duration, Instant};

use crossbeam_channel::select;
use qrspi_model::{Cancel, Error, ErrorKind, Result};

use crate::limits::{Limits, SHORT_LIMIT};
use crate::program::{GitError, GitErrorKind};
use crate::repo::Repo;

/// How long a reader lets another process finish its fetch.
const READERS_WAIT: Duration = Duration::from_secs(1);

/// How long a reader does without the remote, before it tries again.
const OFFLINE_FOR: Duration = Duration::from_secs(30);

/// The pause before each further try of a call whose connection failed.
pub(crate) const RETRY_PAUSES: [Duration; 2] =
    [Duration::from_millis(200), Duration::from_millis(800)];

pub(crate) const MIRROR_LOCK: &str = "mirror";

impl Repo {
    /// Stops each call that uses the network after `timeout`, or when `cancel` is cancelled.
    pub fn limit_network(&mut self, timeout: Duration, cancel: Cancel) {
        self.limits = Limits::new(timeout, cancel);
    }

    /// Has fetches that fail or take long leave the clone's copy as it is, and not be errors.
    /// [`Repo::offline_because`] then says why.
    pub fn allow_offline(&mut self) {
        self.limits.is_reader = true;
    }

    /// Whether [`Repo::allow_offline`] was called.
    pub fn allows_offline(&self) -> bool {
        self.limits.is_reader
    }

    /// Keeps a fetch that has stalled from going on long after `deadline`.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        *self.limits.deadline.lock() = deadline;
    }

    /// Why the remote was not read just now, if it was not.
    pub fn offline_because(&self) -> Option<Error> {
        let offline = self.limits.offline.lock();
        let (error, since) = offline.as_ref()?;
        (since.elapsed() < OFFLINE_FOR).then(|| error.clone())
    }

    /// Has `read` ask the remote, and again if the connection fails. It gives `None` if that does
    /// not work and the clone may do without.
    pub(crate) fn read_remote<T>(&self, read: impl Fn() -> Result<T>) -> Result<Option<T>> {
        if self.offline_because().is_some() {
            return Ok(None);
        }
        match self.with_retries(read).map_err(|it| self.unreadable(it)) {
            Err(error) if self.limits.is_reader && error.kind == ErrorKind::Transient => {
                *self.limits.offline.lock() = Some((error, Instant::now()));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Runs `call`, and again if git's connection fails.
    pub fn with_retries<T>(&self, call: impl Fn() -> Result<T>) -> Result<T> {
        for pause in RETRY_PAUSES {
            match call() {
                Err(error) if GitError::kind_of(&error) == Some(GitErrorKind::Other) => {
                    self.limits.cancel.sleep(pause)?;
                }
                outcome => return outcome,
            }
        }
        call()
    }

    /// Waits for this clone's fetches to end, and holds back new ones until the result is dropped.
    ///
    /// A fetch writes a commit before its parents, and one ref after another, so nothing is whole
    /// while it runs. A clone that may do without the remote takes the refs as they are.
    pub fn hold_fetches(&self) -> Result<Option<File>> {
        if self.remote.is_none() {
            Ok(None)
        } else if self.limits.is_reader {
            self.state().try_lock(MIRROR_LOCK)
        } else {
            self.lock_mirror().map(Some)
        }
    }

    pub(crate) fn lock_mirror(&self) -> Result<File> {
        let state = self.state();
        if let Some(lock) = state.try_lock(MIRROR_LOCK)? {
            return Ok(lock);
        }
        let limit = if self.limits.is_reader {
            READERS_WAIT
        } else {
            // Its holder may try a fetch that takes just as long.
            self.limits.for_fetch().saturating_add(SHORT_LIMIT)
        };
        let (sender, taken) = crossbeam_channel::bounded(1);
        std::thread::spawn(move || drop(sender.send(state.lock(MIRROR_LOCK))));
        select! {
            recv(taken) -> lock => return lock.expect("the thread sends before it ends"),
            recv(self.limits.after_wind_down().channel()) -> _ => {}
            default(limit) => {}
        }
        self.limits.cancel.check()?;
        let message = "another qrspi is fetching or checking out in this clone";
        Err(Error::new(ErrorKind::Transient, message).hint("run again in a moment"))
    }
}
