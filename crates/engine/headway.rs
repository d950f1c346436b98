//! Tells a run that is getting somewhere from one that is going round in circles.

use std::time::Duration;

use qrspi_model::{Action, Error, ErrorKind, Result, TicketId};

use crate::act::Halt;

/// Several times what a stack of the most slices that a plan may have takes to build or to land.
const MAX_TRIES: usize = 2000;

/// How many times in a row an action may be dropped, or leave the decision as it was.
const MAX_SETBACKS: u32 = 6;

/// How one ticket's run has gone so far.
#[derive(Default)]
pub(crate) struct Headway {
    /// The names of the actions taken.
    pub actions: Vec<&'static str>,
    /// Set if a task's last attempt was spent.
    pub gave_up: Option<Error>,
    /// Why the last action was dropped, if it was.
    dropped: Option<Error>,
    is_overtaken: bool,
    tries: usize,
    setbacks: u32,
}

impl Headway {
    /// Takes in how `action` went. Gives the pause before the ticket is read again, or the error that ends the run.
    pub fn note(&mut self, action: &Action, outcome: Result<(), Halt>) -> Result<Duration> {
        let was_refused = self.refusal().is_some();
        self.is_overtaken = matches!(outcome, Err(Halt::Overtaken(_)));
        self.dropped = match outcome {
            Ok(()) | Err(Halt::Postponed) => None,
            Err(Halt::GaveUp(error)) => {
                self.gave_up = Some(error);
                None
            }
            Err(Halt::Overtaken(error)) => Some(error),
            Err(Halt::Failed(error)) if error.kind == ErrorKind::Stale => Some(error),
            // A forge refuses a write to a PR that has just been merged or closed, which one more look shows.
            Err(Halt::Failed(error)) if error.kind == ErrorKind::Refused && !was_refused => {
                Some(error)
            }
            Err(Halt::Failed(error)) => return Err(error),
        };
        self.actions
            .extend(self.dropped.is_none().then(|| action.name()));
        self.tries += 1;
        Ok(Duration::from_millis(100) * (2u32.pow(self.setbacks) - 1))
    }

    /// The forge's refusal of the last action, if it was refused.
    pub fn refusal(&self) -> Option<&Error> {
        self.dropped
            .as_ref()
            .filter(|error| error.kind == ErrorKind::Refused)
    }

    /// Fails if going on from the `last` action to the `next` would be one time round too many.
    pub fn check(&mut self, ticket: &TicketId, last: &Action, next: &Action) -> Result<()> {
        // While another clone takes the actions, the ticket moves on, however often this one comes second.
        if !self.is_overtaken {
            self.setbacks = if self.dropped.is_some() || next == last {
                self.setbacks + 1
            } else {
                0
            };
        }
        if self.setbacks < MAX_SETBACKS && self.tries < MAX_TRIES {
            return Ok(());
        }
        let error = Error::failed(format!("{ticket} is getting nowhere, trying to {last}")).hint(
            format!("something keeps changing it back; see `qrspi log {ticket}`, and run again"),
        );
        Err(self.dropped.iter().fold(error, Error::because))
    }
}
