//! Works many tickets, side by side, until each must wait.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_model::{Cause, Reason, Result, TicketId, Wait};

use super::report::Report;
use super::scheduler::{Scheduler, Sweeps, Update};
use super::sweep::BatchOptions;
use crate::engine::Engine;

/// What came of each ticket. Those in flight come first.
pub type BatchReport = Vec<(TicketId, Result<Report>)>;

type Reports = BTreeMap<TicketId, Box<Result<Report>>>;

impl Engine {
    /// Reads all the tickets at once, and works each until it must wait. One ticket's failure does
    /// not affect another.
    pub fn batch(&self, options: &BatchOptions) -> Result<BatchReport> {
        self.prepare_run(options.work)?;
        let scheduler = Scheduler::default();
        let waker = scheduler.waker();
        let mut order = Vec::new();
        let mut reports = Reports::new();
        let mut lifted = BTreeSet::new();
        scheduler.dispatch(&[self], options, Sweeps::Once, &mut |place, update| {
            match update {
                Update::Swept(found) => order = found?,
                Update::Left(ticket, report) => {
                    reports.insert(ticket, report);
                    for (ticket, blocker) in lifted_blocks(&reports) {
                        if lifted.insert((ticket.clone(), blocker.clone())) {
                            waker.look(place, Some(ticket));
                        }
                    }
                }
                Update::Seen(_) => {}
            }
            Ok(())
        })?;
        let mut in_order = Vec::with_capacity(order.len());
        for ticket in order {
            if let Some(report) = reports.remove(&ticket) {
                in_order.push((ticket, *report));
            }
        }
        Ok(in_order)
    }
}

/// Each ticket that waits for one which has since landed, with that one.
fn lifted_blocks(reports: &Reports) -> Vec<(&TicketId, &TicketId)> {
    let has_landed = |ticket| {
        let wait = reports.get(ticket).and_then(|report| wait_of(report));
        wait.is_some_and(|wait| wait.reason == Reason::Done)
    };
    let mut lifted = Vec::new();
    for (ticket, report) in reports {
        for cause in wait_of(report).iter().flat_map(|wait| &wait.causes) {
            if let Cause::Blocked { by } = cause
                && has_landed(by)
            {
                lifted.push((ticket, by));
            }
        }
    }
    lifted
}

fn wait_of(report: &Result<Report>) -> Option<&Wait> {
    report.as_ref().ok()?.view.decision.action.wait()
}
