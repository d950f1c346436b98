//! The loop: gather, resolve, act, until a ticket must wait.

use std::fs::File;
use std::time::{Duration, Instant};

use qrspi_git::now;
use qrspi_model::{
    Action, Decision, Error, ErrorKind, Event, Reason, Result, Snapshot, Spend, TicketId,
};

use crate::act::{Act, Halt};
use crate::headway::Headway;
use crate::{Engine, View};

/// A wait that lifts by itself this soon is sat out, so that landing a stack is one run and not one for each layer.
const SHORT_WAIT_SECONDS: u64 = 90;

/// How far to go.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkOptions {
    /// Take one action at most.
    pub once: bool,
    /// Take none.
    pub dry_run: bool,
    /// Begin none after this.
    pub deadline: Option<Instant>,
    /// Return at any wait, even one that will lift by itself within moments.
    pub impatient: bool,
}

/// What came of working a ticket.
#[derive(Clone, Debug)]
pub struct Report {
    /// Where it was left.
    pub view: View,
    /// The names of the actions taken, in order.
    pub actions: Vec<&'static str>,
    /// Set if a task's last attempt was spent in this run, with nothing to show.
    pub gave_up: Option<Error>,
    /// How long it took.
    pub elapsed: Duration,
    /// What its agents cost in this run.
    pub spend: Spend,
}

impl Engine {
    /// Acts on a ticket until it must wait.
    pub fn work(&self, ticket: &TicketId, options: WorkOptions) -> Result<Report> {
        self.retry_blocked_commands(options)?;
        let snapshot = self.snapshot(ticket)?;
        let begun_with = snapshot
            .record
            .as_ref()
            .map(|record| &record.ledger.pipeline.name);
        if let Some((begun_with, _)) = begun_with
            .zip(self.chosen_pipeline.as_ref())
            .filter(|(a, b)| !a.eq_ignore_ascii_case(b))
        {
            self.warn(
                Some(ticket),
                format!("it keeps the pipeline that it began with, {begun_with}"),
            );
        }
        self.drive(snapshot, options)
    }

    /// Takes the one action that `snapshot` resolves to, for a host that gathers and resolves by itself, and may say
    /// no.
    ///
    /// The ticket is read once more. If its ledger has moved, or it now needs anything else than `decision`, nothing is
    /// done, and the error is [`ErrorKind::Stale`].
    pub fn act(&self, snapshot: &Snapshot, decision: &Decision) -> Result<()> {
        let ticket = &snapshot.ticket;
        let _lock = self.lock_or_fail(ticket)?;
        let view = self.judge(self.snapshot(ticket)?);
        let [then, now] = [snapshot, &view.snapshot]
            .map(|read| read.record.as_ref().map(|record| &record.commit));
        if then != now || view.decision.action != decision.action {
            return Err(
                Error::stale(format!("{ticket} has changed since it was read"))
                    .hint("gather it again"),
            );
        }
        let outcome = Act::perform(self, &view);
        if let Ok(after) = self.snapshot(ticket).map(|snapshot| self.judge(snapshot)) {
            self.tell_tracker(&after);
            self.notify(ticket, Ok(&after));
        }
        (self.events)(Event::Stopped {
            ticket: ticket.clone(),
        });
        match outcome {
            Ok(()) | Err(Halt::Postponed) => Ok(()),
            Err(Halt::Failed(error) | Halt::GaveUp(error) | Halt::Overtaken(error)) => Err(error),
        }
    }

    /// Whoever starts a run may have mended a hook or the sandbox's settings, and trying those again costs nothing.
    pub(crate) fn retry_blocked_commands(&self, options: WorkOptions) -> Result<()> {
        if options.dry_run {
            Ok(())
        } else {
            self.repo.state().clear_blocked_commands()
        }
    }

    pub(crate) fn lock_or_fail(&self, ticket: &TicketId) -> Result<File> {
        self.lock(ticket)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Transient,
                format!("another qrspi is working on {ticket}"),
            )
            .hint("wait for it to finish, or stop it, and run again")
        })
    }

    pub(crate) fn drive(&self, snapshot: Snapshot, options: WorkOptions) -> Result<Report> {
        let ticket = snapshot.ticket.clone();
        let report = self.act_until_waiting(snapshot, options);
        if !options.dry_run {
            self.notify(&ticket, report.as_ref().map(|report| &report.view));
        }
        (self.events)(Event::Stopped { ticket });
        report
    }

    fn act_until_waiting(&self, snapshot: Snapshot, options: WorkOptions) -> Result<Report> {
        let ticket = snapshot.ticket.clone();
        let started = Instant::now();
        let spent_before = spend(&snapshot);
        let mut view = self.judge(snapshot);
        let mut headway = Headway::default();
        let mut lock = None;
        let mut pauses = 0;
        loop {
            let is_late = options
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline);
            if options.dry_run || is_late || (options.once && !headway.actions.is_empty()) {
                break;
            }
            if let Action::Wait(wait) = &view.decision.action {
                let time_left = options.deadline.map_or(u64::MAX, |at| {
                    at.saturating_duration_since(Instant::now()).as_secs()
                });
                let may_lift = !options.impatient
                    && matches!(
                        wait.reason,
                        Reason::Incomplete | Reason::Checks | Reason::Merge
                    );
                let pause = view.decision.look_again.map(|at| now().until(at));
                let Some(pause) = pause.filter(|pause| {
                    may_lift && *pause <= SHORT_WAIT_SECONDS.min(time_left) && pauses < 3
                }) else {
                    break;
                };
                (self.events)(Event::Running {
                    ticket: ticket.clone(),
                    detail: format!("waiting {pause} s for the forge"),
                });
                self.sleep(Duration::from_secs(pause))?;
                pauses += 1;
            } else if lock.is_none() {
                // What was read before the lock may be the doing of whoever had it, so it is read again.
                lock = self.lock(&ticket)?;
                if lock.is_none() {
                    view = self.locked_out(view.snapshot);
                    break;
                }
            } else {
                let last = &view.decision.action;
                self.sleep(headway.note(last, Act::perform(self, &view))?)?;
                let next = self.judge(self.snapshot(&ticket)?);
                headway.check(&ticket, last, &next.decision.action)?;
                view = next;
                pauses = 0;
                continue;
            }
            view = self.judge(self.snapshot(&ticket)?);
        }
        headway
            .refusal()
            .into_iter()
            .for_each(|refusal| self.warn(Some(&ticket), refusal.to_string()));
        if !options.dry_run {
            self.tell_tracker(&view);
        }
        Ok(Report {
            spend: spend(&view.snapshot).since(spent_before),
            view,
            actions: headway.actions,
            gave_up: headway.gave_up,
            elapsed: started.elapsed(),
        })
    }

    pub(crate) fn sleep(&self, duration: Duration) -> Result<()> {
        let started = Instant::now();
        while let Some(left) = duration.checked_sub(started.elapsed()) {
            self.cancel.check()?;
            std::thread::sleep(left.min(Duration::from_millis(100)));
        }
        Ok(())
    }
}

fn spend(snapshot: &Snapshot) -> Spend {
    snapshot
        .record
        .as_ref()
        .map(|record| record.ledger.spend)
        .unwrap_or_default()
}
