//! The books for one repository: what to read and when, and which tickets wait for a job.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::thread::Scope;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use qrspi_git::now;
use qrspi_model::{ErrorKind, Notice, Oid, Origin, Reason, Result, Snapshot, TicketId, Topic};

use super::messages::{Message, News, Update};
use super::threads::Worker;
use crate::config::TrackerKind;
use crate::engine::Engine;
use crate::run::report::Report;
use crate::run::sweep::BatchOptions;
use crate::view::TicketView;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A ticket that got nowhere rests for this many intervals, so that a lasting fault is not met on
/// every sweep.
const RESTING_INTERVALS: u32 = 4;

/// Webhooks cause this many sweeps in an interval at most.
const NOTICED_SWEEPS: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::run) enum Sweeps {
    Once,
    /// With this time between them, or else the config's.
    Every(Option<Duration>),
}

pub(super) struct Repository<'a> {
    worker: Worker<'a>,
    sweeps: Sweeps,
    next_sweep: Option<Instant>,
    last_sweep: Instant,
    is_sweeping: bool,
    is_looking: bool,
    /// The tickets to look at, and when.
    looks: BTreeMap<TicketId, Instant>,
    /// The tickets to look at once their claim is free.
    missed: BTreeSet<TicketId>,
    /// The tickets that the host or a webhook has asked about, since they were last left.
    woken: BTreeSet<TicketId>,
    known: BTreeMap<TicketId, Known>,
    /// The tickets that got nowhere, and when.
    resting: BTreeMap<TicketId, Instant>,
    pub queue: VecDeque<Snapshot>,
    pub running: usize,
    pub last_start: Option<Instant>,
}

/// What webhooks may know a ticket by.
struct Known {
    as_of: Instant,
    prs: Vec<u64>,
    heads: Vec<Oid>,
}

impl<'a> Repository<'a> {
    pub fn new(
        place: usize,
        engine: &'a Engine,
        batch: &'a BatchOptions,
        sweeps: Sweeps,
        sender: Sender<Message>,
    ) -> Self {
        Self {
            worker: Worker {
                place,
                engine,
                batch,
                claims: Default::default(),
                memory: (sweeps != Sweeps::Once).then(Default::default),
                sender,
            },
            sweeps,
            next_sweep: Some(Instant::now()),
            last_sweep: Instant::now(),
            is_sweeping: false,
            is_looking: false,
            looks: BTreeMap::new(),
            missed: BTreeSet::new(),
            woken: BTreeSet::new(),
            known: BTreeMap::new(),
            resting: BTreeMap::new(),
            queue: VecDeque::new(),
            running: 0,
            last_start: None,
        }
    }

    pub fn engine(&self) -> &'a Engine {
        self.worker.engine
    }

    pub fn is_cancelled(&self) -> bool {
        self.engine().runner.cancel.check().is_err()
    }

    pub fn has_threads(&self) -> bool {
        self.is_sweeping || self.is_looking || self.running > 0
    }

    /// When [`Self::start_reads`] next has something to start.
    pub fn next_read(&self) -> Option<Instant> {
        let sweep = self.next_sweep.filter(|_| !self.is_sweeping);
        let look = self.looks.values().min().filter(|_| !self.is_looking);
        sweep.into_iter().chain(look.copied()).min()
    }

    pub fn start_reads<'scope>(&mut self, scope: &'scope Scope<'scope, '_>)
    where
        'a: 'scope,
    {
        let now = Instant::now();
        if !self.is_sweeping && self.next_sweep.take_if(|at| *at <= now).is_some() {
            self.is_sweeping = true;
            self.last_sweep = now;
            let worker = self.worker.clone();
            scope.spawn(move || worker.sweep());
        }
        if !self.is_looking {
            let due = self.looks.extract_if(.., |_, at| *at <= now);
            let tickets: Vec<_> = due.map(|(ticket, _)| ticket).collect();
            if !tickets.is_empty() {
                self.is_looking = true;
                let worker = self.worker.clone();
                scope.spawn(move || worker.look(&tickets));
            }
        }
    }

    pub fn start_job<'scope>(&mut self, scope: &'scope Scope<'scope, '_>)
    where
        'a: 'scope,
    {
        if let Some(snapshot) = self.queue.pop_front() {
            self.running += 1;
            self.last_start = Some(Instant::now());
            let worker = self.worker.clone();
            scope.spawn(move || worker.job(snapshot));
        }
    }

    /// A ticket that no sweep has found may be out of scope, so only a sweep may bring it in.
    pub fn look(&mut self, ticket: Option<TicketId>) {
        match ticket {
            Some(ticket) if self.sweeps == Sweeps::Once || self.known.contains_key(&ticket) => {
                self.resting.remove(&ticket);
                self.woken.insert(ticket.clone());
                self.looks.insert(ticket, Instant::now());
            }
            _ => self.sweep_by(Instant::now()),
        }
    }

    pub fn notice(&mut self, notice: &Notice) {
        if !self.hears(&notice.origin) {
            return;
        }
        let is_meant = |(ticket, known): &(&TicketId, &Known)| match &notice.topic {
            Topic::Pr(number) => known.prs.contains(number),
            Topic::Commit(commit) => known.heads.contains(commit),
            Topic::Ticket(id) => id == *ticket,
            Topic::Trunk => false,
        };
        let meant = self.known.iter().find(is_meant);
        if let Some(ticket) = meant.map(|(ticket, _)| ticket.clone()) {
            self.look(Some(ticket));
        } else if matches!(notice.topic, Topic::Ticket(_) | Topic::Trunk) {
            self.sweep_by(self.last_sweep + self.pause() / NOTICED_SWEEPS);
        }
    }

    /// Enters `news` in the books, and gives what the host is to be told.
    pub fn take(&mut self, news: News) -> Option<Update> {
        match news {
            News::Due(view, read_at) => {
                let ticket = &view.snapshot.ticket;
                if self.is_resting(ticket) {
                    self.release(ticket, read_at);
                } else {
                    self.queue.push_back(view.snapshot.clone());
                }
                self.note(&view, read_at);
                Some(Update::Seen(view))
            }
            News::Seen(view, read_at) => {
                let known = self.known.get(&view.snapshot.ticket)?;
                (known.as_of <= read_at).then(|| {
                    self.note(&view, read_at);
                    Update::Seen(view)
                })
            }
            News::Idle(ticket, report, read_at) => {
                let was_woken = self.woken.remove(&ticket);
                if report.is_ok() {
                    self.resting.remove(&ticket);
                }
                self.leave(&ticket, &report, read_at, was_woken);
                Some(Update::Left(ticket, report))
            }
            News::JobEnded(ticket, report) => {
                self.running -= 1;
                self.after_job(&ticket, &report);
                self.leave(&ticket, &report, Instant::now(), true);
                Some(Update::Left(ticket, report))
            }
            News::Missed(ticket) => {
                if self.worker.claims.is_held(&ticket) {
                    self.missed.insert(ticket);
                } else {
                    self.looks.insert(ticket, Instant::now());
                }
                None
            }
            News::LookEnded => {
                self.is_looking = false;
                None
            }
            News::SweepEnded(found) => {
                self.is_sweeping = false;
                self.after_sweep(&found);
                Some(Update::Swept(found))
            }
        }
    }

    fn hears(&self, origin: &Origin) -> bool {
        let engine = self.engine();
        match origin {
            Origin::Linear => engine.project.config.tracker.kind == TrackerKind::Linear,
            Origin::Repository(name) => engine.services.hosting.as_ref().is_some_and(|hosting| {
                let ending = format!("/{name}").to_lowercase();
                hosting.url.to_lowercase().ends_with(&ending)
            }),
        }
    }

    fn note(&mut self, view: &TicketView, as_of: Instant) {
        let snapshot = &view.snapshot;
        let of_layers = snapshot.layers.iter().flat_map(|layer| &layer.pr);
        let prs = of_layers.chain(snapshot.landing.iter().flat_map(|it| &it.pr));
        let (prs, heads) = prs.map(|pr| (pr.number, pr.head.clone())).unzip();
        let known = Known { as_of, prs, heads };
        self.known.insert(snapshot.ticket.clone(), known);
    }

    /// With `is_fresh`, something has just happened to the ticket, and a wait that ends at a known
    /// time is followed up. Otherwise sweeps do that, or a wait that lasts would be read without
    /// pause.
    fn leave(
        &mut self,
        ticket: &TicketId,
        report: &Result<Report>,
        as_of: Instant,
        is_fresh: bool,
    ) {
        if let Ok(Report { view, .. }) = report {
            self.note(view, as_of);
            if let Some(at) = view.decision.look_again
                && is_fresh
                && self.sweeps != Sweeps::Once
            {
                let wait = Duration::from_secs(now().until(at)).min(DAY);
                let at = Instant::now() + wait;
                self.looks.entry(ticket.clone()).or_insert(at);
            }
        }
        self.release(ticket, as_of);
    }

    fn release(&mut self, ticket: &TicketId, as_of: Instant) {
        self.worker.claims.free(ticket, as_of);
        if self.missed.remove(ticket) {
            self.looks.insert(ticket.clone(), Instant::now());
        }
    }

    fn after_job(&mut self, ticket: &TicketId, report: &Result<Report>) {
        if self.sweeps == Sweeps::Once {
            return;
        }
        match report {
            Ok(report) if !report.actions.is_empty() => {
                // It may have more to do, or have been another's blocker.
                let wait = report.view.decision.action.wait();
                if wait.is_none_or(|wait| wait.reason == Reason::Done) {
                    self.sweep_by(Instant::now());
                }
            }
            Ok(report) if report.view.snapshot.ledger().is_some_and(|it| it.paused) => {}
            _ => _ = self.resting.insert(ticket.clone(), Instant::now()),
        }
    }

    fn after_sweep(&mut self, found: &Result<Vec<TicketId>>) {
        if self.sweeps == Sweeps::Once {
            return;
        }
        self.sweep_by(Instant::now() + self.pause());
        let Engine {
            warnings, reporter, ..
        } = self.engine();
        match found {
            Ok(found) => {
                let found: BTreeSet<_> = found.iter().collect();
                let claims = &self.worker.claims;
                self.known
                    .retain(|ticket, _| found.contains(ticket) || claims.is_held(ticket));
                self.looks.retain(|it, _| self.known.contains_key(it));
                if warnings.end("sweep") {
                    reporter.warn_all("the outage is over, and tickets can be read again".into());
                }
            }
            Err(error) if matches!(error.kind, ErrorKind::Usage | ErrorKind::Cancelled) => {}
            Err(_) if self.is_cancelled() || self.worker.batch.work.is_past_deadline() => {}
            Err(error) => {
                let hint = error.hint.as_deref().unwrap_or("see `qrspi doctor`");
                let warning = format!("{error}; trying again until it works ({hint})");
                warnings.begin(reporter, "sweep", warning);
            }
        }
    }

    fn sweep_by(&mut self, at: Instant) {
        self.next_sweep = Some(self.next_sweep.map_or(at, |other| other.min(at)));
    }

    fn is_resting(&mut self, ticket: &TicketId) -> bool {
        let rest = self.pause() * RESTING_INTERVALS;
        self.resting.retain(|_, since| since.elapsed() < rest);
        self.resting.contains_key(ticket)
    }

    /// A rate limit is the account's, so all the repositories that share one slow down alike.
    fn pause(&self) -> Duration {
        let engine = self.engine();
        let configured = engine.project.config.watch.interval.map(|period| period.0);
        let interval = match self.sweeps {
            Sweeps::Every(Some(chosen)) => chosen,
            _ => configured.unwrap_or(DEFAULT_INTERVAL),
        };
        let services = &engine.services;
        let allowances = [services.forge.allowance(), services.tracker.allowance()];
        paced(interval, allowances.into_iter().flatten().reduce(f64::min))
    }
}

/// The time between sweeps, when `allowance` is the share of the rate limit that is left. It is up
/// to ten times as long as `interval`.
fn paced(interval: Duration, allowance: Option<f64>) -> Duration {
    let slowdown = match allowance {
        Some(left) if left.is_finite() => (0.5 / left.max(0.0)).clamp(1.0, 10.0),
        _ => 1.0,
    };
    interval
        .clamp(Duration::from_millis(100), DAY)
        .mul_f64(slowdown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_slow_down_as_the_rate_limit_runs_low() {
        let seconds = [None, Some(0.9), Some(0.25), Some(0.0)]
            .map(|left| paced(Duration::from_secs(30), left).as_secs());
        assert_eq!(seconds, [30, 30, 60, 300]);
        assert_eq!(paced(Duration::ZERO, None), Duration::from_millis(100));
    }
}
