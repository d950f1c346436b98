//! Reads the tickets that a batch or a watch is about.

use std::collections::BTreeMap;

use qrspi_gather::{KnownPrs, Scope};
use qrspi_model::{Cause, Error, Result, Snapshot, Ticket, TicketId};
use qrspi_resolver::resolve;

use super::options::WorkOptions;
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

type Snapshots = Vec<(TicketId, Result<Snapshot>)>;

impl Engine {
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
        let tickets = self.sweep(&options, KnownPrs::None)?.into_iter();
        Ok(tickets
            .map(|(ticket, read)| (ticket, read.map(|it| self.judge(it))))
            .collect())
    }

    /// Reads the tickets of a batch. If that fails for good, `notify` is told.
    pub(super) fn sweep(&self, options: &BatchOptions, known: KnownPrs<'_>) -> Result<Snapshots> {
        let tickets = self.read_batch(options, known);
        if !options.work.dry_run {
            notify::of_sweep(&self.runner, tickets.as_ref().err());
        }
        tickets
    }

    /// Reads the tickets of a batch. It also updates the tracker on those that landed while the
    /// tracker was down.
    fn read_batch(&self, options: &BatchOptions, known: KnownPrs<'_>) -> Result<Snapshots> {
        if !options.tickets.is_empty() {
            return Ok(self
                .gather_all(Scope::Only(&options.tickets), known)?
                .tickets);
        }
        let mut gathered = self.gather_all(Scope::Active, known)?;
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
        refuse_circles(&mut gathered.tickets);
        Ok(gathered.tickets)
    }

    /// Fails if the name of the tracker's project looks like a slip, since no ticket is in it.
    fn check_project_name(&self, project: &str, found: &Snapshots) -> Result<()> {
        // A tracker may not list finished tickets, so a name that was once seen stays good.
        if !found.is_empty() {
            self.tracker_project_seen.get_or_init(|| ());
        }
        let checks_it_itself = matches!(
            self.project.config.tracker.kind,
            TrackerKind::Linear | TrackerKind::Jira
        );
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
}

fn is_in_project(ticket: &Ticket, project: &str) -> bool {
    ticket
        .project
        .as_ref()
        .is_some_and(|own| own.eq_ignore_ascii_case(project))
}

/// Makes an error of each ticket that can never begin, since its blockers lead round in a circle.
fn refuse_circles(tickets: &mut Snapshots) {
    let not_begun = tickets.iter().flat_map(|(_, read)| read);
    let not_begun = not_begun.filter(|snapshot| snapshot.record.is_none());
    let mut stuck: BTreeMap<_, _> = not_begun
        .map(|it| (it.ticket.clone(), blockers_of(it)))
        .collect();
    loop {
        let is_free = |blockers: &Vec<_>| blockers.iter().all(|it| !stuck.contains_key(it));
        let free = stuck.iter().filter(|(_, blockers)| is_free(blockers));
        let free: Vec<_> = free.map(|(ticket, _)| ticket.clone()).collect();
        if free.is_empty() {
            break;
        }
        free.iter().for_each(|ticket| _ = stuck.remove(ticket));
    }
    for (ticket, read) in tickets.iter_mut().filter(|it| stuck.contains_key(&it.0)) {
        let message =
            format!("{ticket} can never begin, since its blockers lead round in a circle");
        let hint = format!("`qrspi status {ticket}` shows its blockers; drop one of the links");
        *read = Err(Error::usage(message).hint(hint));
    }
}

fn blockers_of(snapshot: &Snapshot) -> Vec<TicketId> {
    let action = resolve(snapshot).action;
    let causes = action.wait().into_iter().flat_map(|wait| &wait.causes);
    let blockers = causes.filter_map(|cause| match cause {
        Cause::Blocked { by } => Some(by.clone()),
        _ => None,
    });
    blockers.collect()
}
