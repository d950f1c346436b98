//! Runs the scheduler for one repository.

use qrspi_model::{ErrorKind, Result, TicketId};

use super::report::Report;
use super::scheduler::{Scheduler, Update, WatchOptions};
use crate::engine::Engine;

impl Engine {
    /// Sweeps until it is cancelled, and hands `on_report` each ticket as it is left. Only a faulty
    /// set-up is an error.
    pub fn watch(
        &self,
        options: &WatchOptions,
        on_report: &mut dyn FnMut(&TicketId, &Result<Report>),
    ) -> Result<()> {
        Scheduler::default().run(&[self], options, &mut |_, update| {
            match update {
                Update::Left(ticket, report) => on_report(&ticket, &report),
                Update::Swept(Err(error)) if error.kind == ErrorKind::Usage => return Err(error),
                _ => {}
            }
            Ok(())
        })
    }
}
