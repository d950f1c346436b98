//! Has a clone's tickets take turns at landing, so that one's merge does not undo another's test.

use std::fs::File;
use std::time::Duration;

use qrspi_git::Repo;
use qrspi_model::{Action, Cancel, Result, Subject};

const LOCK: &str = "landing";

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// One ticket's place in the turns, during one run.
#[derive(Default)]
pub(super) struct Turn {
    lock: Option<File>,
    /// How many times the ticket was tested again because trunk had moved.
    pub laps: u32,
}

impl Turn {
    /// Takes the turn if `action` needs it, and gives it up if `action` may take long without it.
    /// Says whether it had to wait, in which case trunk has most likely moved.
    pub fn prepare_for(&mut self, action: &Action, repo: &Repo, cancel: &Cancel) -> Result<bool> {
        if !action.leads_to_merge() {
            // Layers that land one by one are retargeted and restacked between their merges.
            if !matches!(action, Action::Submit { .. } | Action::Restack(_)) {
                self.give_up();
            }
            return Ok(false);
        }
        let mut has_waited = false;
        while self.lock.is_none() {
            self.lock = repo.state().try_lock(LOCK)?;
            if self.lock.is_none() {
                cancel.sleep(POLL_INTERVAL)?;
                has_waited = true;
            }
        }
        Ok(has_waited)
    }

    pub fn give_up(&mut self) {
        self.lock = None;
    }

    /// Notes that `action` is being taken.
    pub fn count(&mut self, action: &Action) {
        if let Action::Test(test) = action
            && let Subject::Merge { is_lap: true, .. } = test.subject
        {
            self.laps += 1;
        }
    }
}
