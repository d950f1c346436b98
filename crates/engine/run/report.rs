//! What came of one ticket's run.

use std::time::Duration;

use qrspi_model::{Error, Spend};

use crate::view::TicketView;

/// What came of working a ticket.
#[derive(Clone, Debug)]
pub struct Report {
    /// Where it was left.
    pub view: TicketView,
    /// The names of the actions taken, in order.
    pub actions: Vec<&'static str>,
    /// Set if a task's last attempt was spent in this run, with nothing to show.
    pub gave_up: Option<Error>,
    /// How long it took.
    pub elapsed: Duration,
    /// What its agents cost in this run.
    pub spend: Spend,
}

impl Report {
    /// Whether it was this run that brought the ticket to its end on trunk.
    pub(super) fn has_just_landed(&self) -> bool {
        let record = self.view.snapshot.record.as_ref();
        !self.actions.is_empty() && record.is_some_and(|record| record.done)
    }
}
