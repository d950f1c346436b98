//! Many tickets, side by side.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use qrspi_gather::Scope;
use qrspi_model::{Cause, Error, Reason, Result, Snapshot, Ticket, TicketId};

use crate::config::TrackerKind;
use crate::{Engine, Report, WorkOptions, resolve};

/// Which tickets to work, and how.
#[derive(Clone, Debug, Default)]
pub struct BatchOptions {
    /// Only these; if there are none, every ticket that is in flight or selected.
    pub tickets: Vec<TicketId>,
    /// Whether tickets in flight are left alone too, if they are outside the tracker's project.
    pub project_only: bool,
    /// How many at once. Zero is read as one.
    pub jobs: usize,
    /// How far to go with each.
    pub work: WorkOptions,
}

/// What came of each ticket: those in flight first.
pub type BatchReport = Vec<(TicketId, Result<Report>)>;

impl Engine {
    /// Reads all the tickets at once, and works each until it must wait. One ticket's failure touches no other.
    pub fn batch(&self, options: &BatchOptions) -> Result<BatchReport> {
        self.retry_blocked_commands(options.work)?;
        let mut reports = self.side_by_side(self.sweep(options)?, options);
        let mut landed = landed_in(&reports);
        while !landed.is_empty() {
            let was_blocked = |(_, report): &&(TicketId, Result<Report>)| {
                let mut causes = report
                    .iter()
                    .filter_map(|report| report.view.decision.action.wait())
                    .flat_map(|wait| &wait.causes);
                causes.any(|cause| matches!(cause, Cause::Blocked { by } if landed.contains(by)))
            };
            let freed: Vec<_> = reports
                .iter()
                .filter(was_blocked)
                .map(|(ticket, _)| ticket.clone())
                .collect();
            if freed.is_empty() {
                break;
            }
            let more = self.side_by_side(self.gather(Scope::Only(&freed))?, options);
            landed = landed_in(&more);
            reports.retain(|(ticket, _)| !freed.contains(ticket));
            reports.extend(more);
        }
        Ok(reports)
    }

    /// The tickets of a batch that can act now, and those that can't be read. It changes nothing.
    pub fn due(&self, options: &BatchOptions) -> Result<Vec<(TicketId, Result<()>)>> {
        let options = BatchOptions {
            work: WorkOptions {
                dry_run: true,
                ..options.work
            },
            ..options.clone()
        };
        let waits = |snapshot: &Snapshot| resolve(snapshot).action.wait().is_some();
        let due = self
            .sweep(&options)?
            .into_iter()
            .filter(|(_, read)| !read.as_ref().is_ok_and(waits));
        Ok(due.map(|(ticket, read)| (ticket, read.map(drop))).collect())
    }

    /// Reads the tickets of a batch, and settles with the tracker for those that landed while it was down.
    pub(crate) fn sweep(
        &self,
        options: &BatchOptions,
    ) -> Result<Vec<(TicketId, Result<Snapshot>)>> {
        if !options.tickets.is_empty() {
            return self.gather(Scope::Only(&options.tickets));
        }
        let mut gathered = self.gather_all(Scope::Active)?;
        if !options.work.dry_run {
            gathered
                .landed
                .iter()
                .for_each(|ticket| self.tell_landed(ticket));
        }
        let Some(project) = &self.config.tracker.project else {
            return Ok(gathered.tickets);
        };
        let is_in = |ticket: &Ticket| {
            ticket
                .project
                .as_ref()
                .is_some_and(|own| own.eq_ignore_ascii_case(project))
        };
        // What is in flight goes on wherever its ticket has been moved to, unless the user asks for one project.
        let is_outside = |snapshot: &Snapshot| {
            (snapshot.record.is_none() || options.project_only)
                && snapshot
                    .tracker
                    .ticket()
                    .is_some_and(|ticket| !is_in(ticket))
        };
        gathered
            .tickets
            .retain(|(_, read)| !read.as_ref().is_ok_and(is_outside));
        // Linear checks the name itself. Another tracker may list no finished ticket, so a name once seen stays good.
        let is_known =
            || self.config.tracker.kind == TrackerKind::Linear || self.project_seen.get().is_some();
        if !gathered.tickets.is_empty() {
            let _ = self.project_seen.set(());
        } else if !is_known() && !self.tracker.list()?.values().flatten().any(is_in) {
            return Err(
                Error::usage(format!("no ticket is in a project called {project:?}"))
                    .hint("check the name, or use --all-projects"),
            );
        }
        Ok(gathered.tickets)
    }

    /// Works one ticket, so that not even a panic touches another.
    pub(crate) fn drive_apart(
        &self,
        snapshot: Result<Snapshot>,
        options: WorkOptions,
    ) -> Result<Report> {
        catch_unwind(AssertUnwindSafe(|| self.drive(snapshot?, options))).unwrap_or_else(|_| {
            Err(Error::failed("qrspi hit a fault of its own")
                .hint("run again, and please report it if it recurs"))
        })
    }

    fn side_by_side(
        &self,
        tickets: Vec<(TicketId, Result<Snapshot>)>,
        options: &BatchOptions,
    ) -> BatchReport {
        let jobs = options.jobs.clamp(1, tickets.len().max(1));
        let queue = Mutex::new(tickets.into_iter().enumerate());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = |(place, (ticket, snapshot))| {
            (place, (ticket, self.drive_apart(snapshot, options.work)))
        };
        let mut reports: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..jobs)
                .map(|_| scope.spawn(|| Vec::from_iter(std::iter::from_fn(next).map(work))))
                .collect();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_default())
                .collect()
        });
        reports.sort_by_key(|(place, _)| *place);
        reports.into_iter().map(|(_, report)| report).collect()
    }
}

fn landed_in(reports: &BatchReport) -> Vec<TicketId> {
    let is_done = |report: &Report| {
        report
            .view
            .decision
            .action
            .wait()
            .is_some_and(|wait| wait.reason == Reason::Done)
    };
    reports
        .iter()
        .filter(|(_, report)| report.as_ref().is_ok_and(is_done))
        .map(|(ticket, _)| ticket.clone())
        .collect()
}
