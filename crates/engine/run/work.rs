//! Works one ticket: gather, resolve and act, until it must wait.

use std::time::{Duration, Instant};

use qrspi_git::now;
use qrspi_model::{Decision, Error, Reason, Result, Running, Snapshot, Spend, TicketId};

use super::retry::RetryState;
use super::turn::Turn;
use super::{failures, lasting, notify, tracker_sync};
use crate::actions;
use crate::engine::Engine;
use crate::task::ActionError;
use crate::view::TicketView;

/// A wait that ends by itself this soon is sat out, so that a whole stack lands in one run.
const SHORT_WAIT_SECONDS: u64 = 90;

/// How many short waits in a row are sat out.
const MAX_PAUSES: u32 = 3;

/// A ticket keeps its turn at landing through a wait that is no longer than this.
const TURN_KEPT_SECONDS: u64 = 5;

/// How far to go.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkOptions {
    /// Take one action at most.
    pub once: bool,
    /// Take no action.
    pub dry_run: bool,
    /// Begin no action after this time.
    pub deadline: Option<Instant>,
    /// Return at any wait, even one that will end by itself within moments.
    pub impatient: bool,
}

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

impl WorkOptions {
    pub(super) fn is_past_deadline(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Whether working a ticket with this `decision` may take a while.
    pub(super) fn needs_job(&self, decision: &Decision) -> bool {
        !self.dry_run && (decision.action.wait().is_none() || self.short_wait(decision).is_some())
    }

    fn allows_action(&self, taken: usize) -> bool {
        !(self.dry_run || self.is_past_deadline() || (self.once && taken > 0))
    }

    /// How many seconds to sit out, if `decision` is a wait for the forge that will soon end.
    fn short_wait(&self, decision: &Decision) -> Option<u64> {
        let reason = decision.action.wait()?.reason;
        if self.impatient || !matches!(reason, Reason::Incomplete | Reason::Checks | Reason::Merge)
        {
            return None;
        }
        let seconds = now().until(decision.look_again?);
        let time_left = self
            .deadline
            .map(|at| at.saturating_duration_since(Instant::now()));
        let fits = time_left.is_none_or(|left| seconds <= left.as_secs());
        (fits && seconds <= SHORT_WAIT_SECONDS).then_some(seconds)
    }
}

impl Engine {
    /// Acts on a ticket until it must wait.
    pub fn work(&self, ticket: &TicketId, options: WorkOptions) -> Result<Report> {
        self.prepare_run(options)?;
        let snapshot = self.notifying(ticket, options, self.snapshot(ticket))?;
        if let Some(ledger) = snapshot.ledger()
            && let Some(chosen) = &self.project.chosen_pipeline
            && !ledger.pipeline.name.eq_ignore_ascii_case(chosen)
        {
            let name = &ledger.pipeline.name;
            self.reporter.warn(
                ticket,
                format!("it keeps the pipeline that it began with, {name}"),
            );
        }
        self.work_from(self.judge(snapshot), options, &|_| {})
    }

    /// Takes the one action that `snapshot` resolves to. This is for a host that gathers and
    /// resolves by itself, and may say no.
    ///
    /// The ticket is read once more. If its ledger has moved, or it now needs anything other than
    /// `decision`, nothing is done, and the error is [`Stale`](qrspi_model::ErrorKind::Stale).
    pub fn act(&self, snapshot: &Snapshot, decision: &Decision) -> Result<()> {
        let ticket = &snapshot.ticket;
        let _span = ticket_span(ticket);
        let _lock = self.lock(ticket)?;
        let mut turn = Turn::default();
        turn.prepare_for(&decision.action, self.repo(), &self.runner.cancel)?;
        let view = self.read(ticket)?;
        let commit = |snapshot: &Snapshot| snapshot.record.as_ref().map(|it| it.commit.clone());
        if commit(snapshot) != commit(&view.snapshot) || view.decision.action != decision.action {
            return Err(
                Error::stale(format!("{ticket} has changed since it was read"))
                    .hint("gather it again"),
            );
        }
        let outcome = self.perform(&view);
        if let Ok(after) = self.read(ticket) {
            tracker_sync::update(&self.services, &self.reporter, &after);
            notify::if_needed(&self.runner, ticket, Ok(&after));
        }
        self.reporter.stopped(ticket);
        outcome
            .err()
            .and_then(ActionError::into_error)
            .map_or(Ok(()), Err)
    }

    /// Carries out the decision in `view`. The ticket's lock must be held.
    pub(crate) fn perform(&self, view: &TicketView) -> Result<(), ActionError> {
        if self.repo().allows_offline() {
            let error = Error::usage("this engine was built for reading");
            return Err(error.hint("build one without `reading`").into());
        }
        let read_again = || self.snapshot(&view.snapshot.ticket);
        actions::perform(view, &self.services, &self.runner, &read_again)
    }

    pub(super) fn prepare_run(&self, options: WorkOptions) -> Result<()> {
        self.repo().set_deadline(options.deadline);
        if options.dry_run {
            return Ok(());
        }
        // Whoever starts a run may have mended a hook or the sandbox's settings, and trying those
        // again costs nothing.
        self.repo().state().clear_blocked_commands()
    }

    /// Passes on `read`. If the ticket could not be read, `notify` is told.
    pub(super) fn notifying<T>(
        &self,
        ticket: &TicketId,
        options: WorkOptions,
        read: Result<T>,
    ) -> Result<T> {
        if let Err(error) = &read
            && !options.dry_run
            && *error != ticket.unknown()
        {
            notify::if_needed(&self.runner, ticket, Err(error));
        }
        read
    }

    /// Works the ticket in `view`, and hands `show` how it stands before each action.
    pub(super) fn work_from(
        &self,
        view: TicketView,
        options: WorkOptions,
        show: &dyn Fn(&TicketView),
    ) -> Result<Report> {
        let ticket = view.snapshot.ticket.clone();
        let _span = ticket_span(&ticket);
        let report = self
            .act_until_waiting(view, options, show)
            .and_then(|report| {
                let gave_up = report.gave_up.as_ref();
                failures::note(self.repo(), &report.view.snapshot, gave_up, report.spend)?;
                lasting::check_wait(self.repo(), &report.view)?;
                Ok(report)
            });
        if !options.dry_run {
            notify::if_needed(
                &self.runner,
                &ticket,
                report.as_ref().map(|report| &report.view),
            );
        }
        self.reporter.stopped(&ticket);
        report
    }

    fn act_until_waiting(
        &self,
        mut view: TicketView,
        options: WorkOptions,
        show: &dyn Fn(&TicketView),
    ) -> Result<Report> {
        let ticket = view.snapshot.ticket.clone();
        let started = Instant::now();
        let spent_before = spend_of(&view.snapshot);
        let mut retries = RetryState::default();
        let mut lock = None;
        let mut pauses = 0;
        let mut turn = Turn::default();
        let read = |turn: &Turn| -> Result<TicketView> {
            let mut snapshot = self.snapshot(&ticket)?;
            snapshot.clone.laps = turn.laps;
            Ok(self.judge(snapshot))
        };

        while options.allows_action(retries.actions.len()) {
            let action = &view.decision.action;
            tracing::info!(next = action.name(), "resolved");
            if action.wait().is_some() {
                let Some(seconds) = options
                    .short_wait(&view.decision)
                    .filter(|_| pauses < MAX_PAUSES)
                else {
                    break;
                };
                if seconds > TURN_KEPT_SECONDS {
                    turn.give_up();
                }
                self.reporter.running(&ticket, Running::Pause { seconds });
                self.runner.cancel.sleep(Duration::from_secs(seconds))?;
                pauses += 1;
                view = read(&turn)?;
            } else if lock.is_none() {
                self.preflight(&view.snapshot)?;
                lock = self.try_lock(&ticket)?;
                view = match lock {
                    // What was read before the lock may be half of its last holder's work.
                    Some(_) => read(&turn)?,
                    None => self.locked_out(view.snapshot),
                };
            } else if turn.prepare_for(action, self.repo(), &self.runner.cancel)? {
                view = read(&turn)?;
            } else {
                show(&view);
                turn.count(action);
                let back_off = retries.note(action, self.perform(&view))?;
                self.runner.cancel.sleep(back_off)?;
                let next = read(&turn)?;
                retries.check(&ticket, action, &next.decision.action)?;
                pauses = 0;
                view = next;
            }
        }
        turn.give_up();

        if let Some(refusal) = retries.refusal() {
            self.reporter.warn(&ticket, refusal.to_string());
        }
        if !options.dry_run {
            tracker_sync::update(&self.services, &self.reporter, &view);
        }
        Ok(Report {
            spend: spend_of(&view.snapshot).since(spent_before),
            view,
            actions: retries.actions,
            gave_up: retries.gave_up,
            elapsed: started.elapsed(),
        })
    }

    /// The view of a ticket whose lock another process on this machine holds.
    fn locked_out(&self, mut snapshot: Snapshot) -> TicketView {
        snapshot.clone.locked = true;
        self.judge(snapshot)
    }
}

fn ticket_span(ticket: &TicketId) -> tracing::span::EnteredSpan {
    tracing::info_span!("ticket", id = %ticket).entered()
}

fn spend_of(snapshot: &Snapshot) -> Spend {
    snapshot
        .ledger()
        .map(|ledger| ledger.spend)
        .unwrap_or_default()
}
