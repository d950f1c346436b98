//! A batch, again and again, in which no ticket waits for another's agent.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use qrspi_model::{ErrorKind, Result, Spend, TicketId};
use qrspi_resolver::resolve;

use crate::{BatchOptions, Engine, Report, WorkOptions};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A ticket that failed is left alone for this many intervals, so that a lasting fault is not met on every sweep.
const RESTS: u32 = 4;

/// How to watch.
#[derive(Clone, Debug)]
pub struct WatchOptions {
    /// Which tickets, and how many at once. Its deadline ends the watch.
    pub batch: BatchOptions,
    /// The time between sweeps, unless it is the config's.
    pub interval: Option<Duration>,
}

/// The time between sweeps when `allowance` is what is left of the rate limit: up to ten times as long.
fn paced(interval: Duration, allowance: Option<f64>) -> Duration {
    let slowdown = allowance
        .filter(|left| left.is_finite())
        .map_or(1.0, |left| (0.5 / left.max(0.0)).clamp(1.0, 10.0));
    interval
        .clamp(Duration::from_millis(100), DAY)
        .mul_f64(slowdown)
}

impl Engine {
    /// Sweeps until it is cancelled, handing `on_report` each ticket as it is left. Only a faulty set-up is an error.
    pub fn watch(
        &self,
        options: &WatchOptions,
        on_report: &mut dyn FnMut(&TicketId, &Result<Report>),
    ) -> Result<()> {
        let interval = options
            .interval
            .or(self.config.watch.interval.map(|period| period.0))
            .unwrap_or(Duration::from_secs(30));
        let batch = &options.batch;
        let work = WorkOptions {
            impatient: true,
            ..options.batch.work
        };
        let is_over = || {
            self.cancel.check().is_err()
                || work
                    .deadline
                    .is_some_and(|deadline| Instant::now() >= deadline)
        };
        let (finished, reports) = mpsc::channel::<(TicketId, Result<Report>)>();
        // For each ticket that is left alone: `None` while it runs, or else when it failed.
        let mut busy: BTreeMap<TicketId, Option<Instant>> = BTreeMap::new();
        let mut day_began = Instant::now();

        let outcome = std::thread::scope(|scope| {
            while !is_over() {
                if day_began.elapsed() >= DAY {
                    day_began = Instant::now();
                    *self.run_spend_mut() = Spend::default();
                }
                let pause = paced(
                    interval,
                    self.forge
                        .allowance()
                        .into_iter()
                        .chain(self.tracker.allowance())
                        .reduce(f64::min),
                );
                busy.retain(|_, failed| failed.is_none_or(|at| at.elapsed() < pause * RESTS));
                let tickets = match self.sweep(batch) {
                    Err(error) if error.kind == ErrorKind::Usage => return Err(error),
                    Err(_) if is_over() => break,
                    swept => swept
                        .inspect_err(|error| self.warn(None, format!("{error}; trying again")))
                        .unwrap_or_default(),
                };
                for (ticket, snapshot) in tickets {
                    let has_work = snapshot
                        .as_ref()
                        .is_ok_and(|snapshot| resolve(snapshot).action.wait().is_none());
                    if busy.contains_key(&ticket)
                        || (has_work
                            && busy.values().filter(|failed| failed.is_none()).count()
                                >= batch.jobs.max(1))
                    {
                        continue;
                    }
                    if has_work {
                        busy.insert(ticket.clone(), None);
                        let finished = finished.clone();
                        scope.spawn(move || {
                            finished
                                .send((ticket, self.drive_apart(snapshot, work)))
                                .is_ok()
                        });
                    } else {
                        on_report(&ticket, &self.drive_apart(snapshot, work));
                    }
                }
                // A ticket that got somewhere frees a job, and may be another's blocker, so the next sweep is at once.
                let swept = Instant::now();
                while swept.elapsed() < pause && !is_over() {
                    let Ok((ticket, report)) = reports.recv_timeout(Duration::from_millis(100))
                    else {
                        continue;
                    };
                    on_report(&ticket, &report);
                    match report {
                        Ok(report) if !report.actions.is_empty() => {
                            busy.remove(&ticket);
                            break;
                        }
                        _ => busy.insert(ticket, Some(Instant::now())),
                    };
                }
            }
            Ok(())
        });
        reports
            .try_iter()
            .filter(|_| self.cancel.check().is_ok())
            .for_each(|(ticket, report)| on_report(&ticket, &report));
        outcome
    }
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
