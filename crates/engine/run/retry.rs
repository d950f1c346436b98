//! Tells a run that is making progress from one that is going round in circles.

use std::time::Duration;

use qrspi_model::{Action, Error, ErrorKind, Result, TicketId};

use crate::task::ActionError;

/// This is several times what the largest plan takes to build or to land.
const MAX_TRIES: usize = 2000;

/// How many times in a row an action may be dropped, or leave the decision as it was.
const MAX_SETBACKS: u32 = 6;

const FIRST_BACK_OFF: Duration = Duration::from_millis(100);

/// How one ticket's run has gone so far.
#[derive(Default)]
pub(super) struct RetryState {
    /// The names of the actions taken.
    pub actions: Vec<&'static str>,
    /// Set if a task's last attempt was spent.
    pub gave_up: Option<Error>,
    /// Why the last action was dropped, if it was.
    dropped: Option<Error>,
    was_overtaken: bool,
    tries: usize,
    setbacks: u32,
}

impl RetryState {
    /// Notes how `action` went. Gives the pause before the ticket is read again, or else the error
    /// that ends the run.
    pub fn note(&mut self, action: &Action, outcome: Result<(), ActionError>) -> Result<Duration> {
        let was_refused = self.refusal().is_some();
        self.was_overtaken = matches!(outcome, Err(ActionError::Overtaken(_)));
        self.dropped = match outcome {
            Ok(()) | Err(ActionError::Asks(..) | ActionError::Postponed) => None,
            Err(ActionError::GaveUp(error)) => {
                self.gave_up = Some(error);
                None
            }
            Err(ActionError::Overtaken(error)) => Some(error),
            Err(ActionError::Failed(error)) => match error.kind {
                ErrorKind::Stale => Some(error),
                // A forge refuses a write to a PR that has just been merged or closed, and one
                // more look shows that.
                ErrorKind::Refused if !was_refused => Some(error),
                _ => return Err(error),
            },
        };
        if self.dropped.is_none() {
            self.actions.push(action.name());
        }
        self.tries += 1;
        Ok(FIRST_BACK_OFF * (2u32.pow(self.setbacks) - 1))
    }

    /// Notes that the last `count` actions have come to nothing after all.
    pub fn forget_last(&mut self, count: usize) {
        let left = self.actions.len().saturating_sub(count);
        self.actions.truncate(left);
    }

    /// The forge's refusal of the last action, if it was refused.
    pub fn refusal(&self) -> Option<&Error> {
        self.dropped
            .as_ref()
            .filter(|error| error.kind == ErrorKind::Refused)
    }

    /// Fails if going on from the `last` action to the `next` would be one try too many.
    pub fn check(&mut self, ticket: &TicketId, last: &Action, next: &Action) -> Result<()> {
        // While another clone takes the actions the ticket moves on, however often this one loses.
        if !self.was_overtaken {
            let is_setback = self.dropped.is_some() || next == last;
            self.setbacks = if is_setback { self.setbacks + 1 } else { 0 };
        }
        if self.setbacks < MAX_SETBACKS && self.tries < MAX_TRIES {
            return Ok(());
        }
        let mut error = Error::failed(format!("{ticket} is getting nowhere, trying to {last}"));
        if let Some(cause) = self.dropped.take() {
            error = error.because(&cause).with_source(cause);
        }
        Err(error.hint(format!(
            "something keeps changing it back; see `qrspi log {ticket}`, and run again"
        )))
    }
}
