//! Works many tickets, side by side.

use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use qrspi_gather::Scope;
use qrspi_model::{Cause, Error, Reason, Result, Snapshot, Ticket, TicketId, Wait};
use qrspi_resolver::resolve;

use super::work::{Report, WorkOptions};
use super::{notify, tracker_sync};
use crate::config::TrackerKind;
use crate::engine::Engine;
use crate::view::TicketView;

/// Which tickets to work, and how.
#[derive(Clone, Debug, Default)]
pub struct BatchOptions {
    /// Only these. If there are none, every ticket that is in flight or selected.
    pub tickets: Vec<TicketId>,
    /// Whether tickets in flight are left alone too, if they are outside the tracker's project.
    pub project_only: bool,
    /// How many at once. Zero is read as one.
    pub jobs: usize,
    /// How far to go with each.
    pub work: WorkOptions,
}

/// What came of each ticket. Those in flight come first.
pub type BatchReport = Vec<(TicketId, Result<Report>)>;

type Snapshots = Vec<(TicketId, Result<Snapshot>)>;

impl Engine {
    /// Reads all the tickets at once, and works each until it must wait. One ticket's failure does
    /// not affect another.
    pub fn batch(&self, options: &BatchOptions) -> Result<BatchReport> {
        self.prepare_run(options.work)?;
        let mut reports = self.work_side_by_side(self.sweep(options)?, options);
        let mut unblocked = unblocked_by(&reports, &reports);
        while !unblocked.is_empty() {
            let newer = self.work_side_by_side(self.gather(Scope::Only(&unblocked))?, options);
            reports.retain(|(ticket, _)| !unblocked.contains(ticket));
            let newer_start = reports.len();
            reports.extend(newer);
            unblocked = unblocked_by(&reports[newer_start..], &reports);
        }
        Ok(reports)
    }

    /// The tickets of a batch that can act now, and those that can't be read. It changes nothing.
    pub fn due(&self, options: &BatchOptions) -> Result<Vec<(TicketId, Result<()>)>> {
        let mut tickets = self.preview(options)?;
        let waits = |view: &TicketView| view.decision.action.wait().is_some();
        tickets.retain(|(_, read)| !read.as_ref().is_ok_and(waits));
        Ok(tickets
            .into_iter()
            .map(|(ticket, read)| (ticket, read.map(drop)))
            .collect())
    }

    /// Every ticket of a batch, with what it would do next. It changes nothing.
    pub fn preview(&self, options: &BatchOptions) -> Result<Vec<(TicketId, Result<TicketView>)>> {
        let mut options = options.clone();
        options.work.dry_run = true;
        let tickets = self.sweep(&options)?.into_iter();
        Ok(tickets
            .map(|(ticket, read)| (ticket, read.map(|it| self.judge(it))))
            .collect())
    }

    /// Reads the tickets of a batch. If that fails for good, `notify` is told.
    pub(super) fn sweep(&self, options: &BatchOptions) -> Result<Snapshots> {
        let tickets = self.read_batch(options);
        if !options.work.dry_run {
            notify::of_sweep(&self.runner, tickets.as_ref().err());
        }
        tickets
    }

    /// Reads the tickets of a batch. It also updates the tracker on those that landed while the
    /// tracker was down.
    fn read_batch(&self, options: &BatchOptions) -> Result<Snapshots> {
        if !options.tickets.is_empty() {
            return self.gather(Scope::Only(&options.tickets));
        }
        let mut gathered = self.gather_all(Scope::Active)?;
        if !options.work.dry_run {
            for ticket in &gathered.landed {
                tracker_sync::mark_done(&self.services, &self.reporter, ticket);
            }
        }
        if let Some(project) = &self.project.config.tracker.project {
            // A ticket in flight goes on wherever it has been moved, unless the user says
            // otherwise.
            let is_outside = |snapshot: &Snapshot| {
                let is_bound = snapshot.record.is_none() || options.project_only;
                is_bound
                    && snapshot
                        .tracker
                        .ticket()
                        .is_some_and(|it| !is_in_project(it, project))
            };
            gathered
                .tickets
                .retain(|(_, read)| !read.as_ref().is_ok_and(is_outside));
            self.check_project_name(project, &gathered.tickets)?;
        }
        Ok(gathered.tickets)
    }

    /// Fails if the name of the tracker's project looks like a slip, since no ticket is in it.
    fn check_project_name(&self, project: &str, found: &Snapshots) -> Result<()> {
        // A tracker may not list finished tickets, so a name that was once seen stays good.
        if !found.is_empty() {
            self.tracker_project_seen.get_or_init(|| ());
        }
        let checks_it_itself = self.project.config.tracker.kind == TrackerKind::Linear;
        if checks_it_itself || self.tracker_project_seen.get().is_some() {
            return Ok(());
        }
        let tickets = self.services.tracker.list()?;
        if tickets
            .values()
            .flatten()
            .any(|ticket| is_in_project(ticket, project))
        {
            return Ok(());
        }
        Err(
            Error::usage(format!("no ticket is in a project called {project:?}"))
                .hint("check the name, or use --all-projects"),
        )
    }

    /// Works one ticket, so that not even a panic affects another.
    pub(super) fn work_isolated(
        &self,
        ticket: &TicketId,
        snapshot: Result<Snapshot>,
        options: WorkOptions,
    ) -> Result<Report> {
        let snapshot = self.notifying(ticket, options, snapshot)?;
        let work = AssertUnwindSafe(|| self.work_from(snapshot, options));
        catch_unwind(work).unwrap_or_else(|_| {
            Err(Error::failed("qrspi hit a fault of its own")
                .hint("run again, and please report it if it recurs"))
        })
    }

    /// Each job has a plain thread. A thread of a work-stealing pool could take up a second ticket
    /// while it waits, with the first one's locks still held.
    fn work_side_by_side(&self, tickets: Snapshots, options: &BatchOptions) -> BatchReport {
        let jobs = options.jobs.max(1).min(tickets.len());
        let queue = Mutex::new(tickets.into_iter().enumerate());
        let next = || queue.lock().next();
        let reports = Mutex::new(Vec::with_capacity(queue.lock().len()));
        std::thread::scope(|scope| {
            for _ in 0..jobs {
                scope.spawn(|| {
                    while let Some((place, (ticket, snapshot))) = next() {
                        let report = self.work_isolated(&ticket, snapshot, options.work);
                        reports.lock().push((place, (ticket, report)));
                    }
                });
            }
        });
        drop(queue);
        let mut reports = reports.into_inner();
        reports.sort_unstable_by_key(|(place, _)| *place);
        reports.into_iter().map(|(_, report)| report).collect()
    }
}

pub(super) fn has_work(snapshot: &Snapshot) -> bool {
    resolve(snapshot).action.wait().is_none()
}

fn is_in_project(ticket: &Ticket, project: &str) -> bool {
    ticket
        .project
        .as_ref()
        .is_some_and(|own| own.eq_ignore_ascii_case(project))
}

/// The tickets in `all` that were waiting for one that has landed in `newest`.
fn unblocked_by(newest: &[(TicketId, Result<Report>)], all: &BatchReport) -> Vec<TicketId> {
    let landed = waiting_tickets(newest, |wait| wait.reason == Reason::Done);
    let is_lifted = |cause: &Cause| matches!(cause, Cause::Blocked { by } if landed.contains(by));
    waiting_tickets(all, |wait| wait.causes.iter().any(is_lifted))
}

fn waiting_tickets(
    reports: &[(TicketId, Result<Report>)],
    is_wanted: impl Fn(&Wait) -> bool,
) -> Vec<TicketId> {
    let waits_so = |report: &Report| report.view.decision.action.wait().is_some_and(&is_wanted);
    let wanted = reports
        .iter()
        .filter(|(_, report)| report.as_ref().is_ok_and(waits_so));
    wanted.map(|(ticket, _)| ticket.clone()).collect()
}
