//! Runs a batch again and again. No ticket waits for another's agent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::thread::Scope;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select};
use qrspi_model::{ErrorKind, Result, Snapshot, TicketId};

use super::batch::{BatchOptions, has_work};
use super::work::{Report, WorkOptions};
use crate::engine::Engine;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A ticket that got nowhere rests for this many intervals, so that a lasting fault is not met on
/// every sweep.
const RESTING_INTERVALS: u32 = 4;

/// How to watch.
#[derive(Clone, Debug)]
pub struct WatchOptions {
    /// Which tickets, and how many at once. Its deadline ends the watch.
    pub batch: BatchOptions,
    /// The time between sweeps, unless it is the config's.
    pub interval: Option<Duration>,
}

type OnReport<'a> = &'a mut dyn FnMut(&TicketId, &Result<Report>);

impl Engine {
    /// Sweeps until it is cancelled, and hands `on_report` each ticket as it is left. Only a faulty
    /// set-up is an error.
    pub fn watch(
        &self,
        options: &WatchOptions,
        on_report: &mut dyn FnMut(&TicketId, &Result<Report>),
    ) -> Result<()> {
        let configured = self.project.config.watch.interval.map(|period| period.0);
        let (to_reports, reports) = crossbeam_channel::unbounded();
        let mut watch = Watch {
            engine: self,
            batch: &options.batch,
            interval: options.interval.or(configured).unwrap_or(DEFAULT_INTERVAL),
            running: BTreeSet::new(),
            resting: BTreeMap::new(),
            to_reports,
            reports,
        };
        self.repo().set_deadline(options.batch.work.deadline);
        self.runner.is_watching.store(true, Ordering::Relaxed);
        let outcome = std::thread::scope(|scope| watch.run(scope, on_report));
        self.runner.is_watching.store(false, Ordering::Relaxed);
        if self.runner.cancel.check().is_ok() {
            for (ticket, report) in watch.reports.try_iter() {
                on_report(&ticket, &report);
            }
        }
        outcome
    }
}

struct Watch<'a> {
    engine: &'a Engine,
    batch: &'a BatchOptions,
    interval: Duration,
    running: BTreeSet<TicketId>,
    /// The tickets that got nowhere, and when.
    resting: BTreeMap<TicketId, Instant>,
    to_reports: Sender<(TicketId, Result<Report>)>,
    reports: Receiver<(TicketId, Result<Report>)>,
}

impl<'a> Watch<'a> {
    fn run<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        on_report: OnReport<'_>,
    ) -> Result<()>
    where
        'a: 'scope,
    {
        let engine = self.engine;
        while !self.is_over() {
            let pause = self.pause();
            self.resting
                .retain(|_, since| since.elapsed() < pause * RESTING_INTERVALS);
            match engine.sweep(self.batch) {
                Ok(tickets) => {
                    if engine.warnings.end("sweep") {
                        let news = "the outage is over, and tickets can be read again";
                        engine.reporter.warn_all(news.into());
                    }
                    for (ticket, snapshot) in tickets {
                        self.start(scope, ticket, snapshot, on_report);
                    }
                }
                Err(error) if error.kind == ErrorKind::Usage => return Err(error),
                Err(_) if self.is_over() => break,
                Err(error) => {
                    let hint = error.hint.as_deref().unwrap_or("see `qrspi doctor`");
                    let warning = format!("{error}; trying again until it works ({hint})");
                    engine.warnings.begin(&engine.reporter, "sweep", warning);
                }
            }
            self.wait_for_next_sweep(pause, on_report);
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.engine.runner.cancel.check().is_err() || self.batch.work.is_past_deadline()
    }

    fn pause(&self) -> Duration {
        let services = &self.engine.services;
        let allowances = [services.forge.allowance(), services.tracker.allowance()];
        paced(
            self.interval,
            allowances.into_iter().flatten().reduce(f64::min),
        )
    }

    /// Starts on a ticket, in a thread of its own if it has work to do and a job is free.
    fn start<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        ticket: TicketId,
        snapshot: Result<Snapshot>,
        on_report: OnReport<'_>,
    ) where
        'a: 'scope,
    {
        if self.running.contains(&ticket) || self.resting.contains_key(&ticket) {
            return;
        }
        let engine = self.engine;
        let options = WorkOptions {
            impatient: true,
            ..self.batch.work
        };
        if !snapshot.as_ref().is_ok_and(has_work) {
            on_report(&ticket, &engine.work_isolated(&ticket, snapshot, options));
        } else if self.running.len() < self.batch.jobs.max(1) {
            self.running.insert(ticket.clone());
            let to_reports = self.to_reports.clone();
            scope.spawn(move || {
                let report = engine.work_isolated(&ticket, snapshot, options);
                to_reports
                    .send((ticket, report))
                    .expect("the watch outlives its threads");
            });
        }
    }

    /// Waits for `pause`, and passes on reports meanwhile. A ticket that got somewhere ends the
    /// wait, since it frees a job and may be another's blocker.
    fn wait_for_next_sweep(&mut self, pause: Duration, on_report: OnReport<'_>) {
        let due = Instant::now() + pause;
        let until = self
            .batch
            .work
            .deadline
            .map_or(due, |deadline| deadline.min(due));
        loop {
            let (ticket, report) = select! {
                recv(self.reports) -> report => report.expect("the watch holds a sender"),
                recv(self.engine.runner.cancel.channel()) -> _ => return,
                recv(crossbeam_channel::at(until)) -> _ => return,
            };
            on_report(&ticket, &report);
            self.running.remove(&ticket);
            if report.is_ok_and(|report| !report.actions.is_empty()) {
                return;
            }
            self.resting.insert(ticket, Instant::now());
        }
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
