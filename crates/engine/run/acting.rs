//! The loop of one ticket's run: gather, resolve and act.

use std::fs::File;
use std::time::{Duration, Instant};

use qrspi_gather::{Fetch, KnownPrs};
use qrspi_git::open_ref;
use qrspi_model::{Action, ErrorKind, Result, Running, Snapshot, Spend, TicketId};

use super::options::WorkOptions;
use super::report::Report;
use super::rereading::{Shortcut, untouched_prs};
use super::retry::RetryState;
use super::tracker_sync;
use super::turn::Turn;
use crate::engine::Engine;
use crate::view::TicketView;
use crate::writes::Writes;

/// How many short waits in a row are sat out.
const MAX_PAUSES: u32 = 3;

/// A ticket keeps its turn at landing through a wait that is no longer than this.
const TURN_KEPT_SECONDS: u64 = 5;

/// How old the view is that a run begins with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    JustRead,
    /// It may have waited for a job.
    Unknown,
}

/// Acts on the ticket in `view` until it must wait, and hands `show` how it stands before each action.
pub(super) fn act_until_waiting(
    engine: &Engine,
    mut view: TicketView,
    age: Age,
    options: WorkOptions,
    show: &dyn Fn(&TicketView),
) -> Result<Report> {
    let ticket = &view.snapshot.ticket.clone();
    let started = Instant::now();
    let spent_before = spend_of(&view.snapshot);
    let mut retries = RetryState::default();
    // The lock is held until the tracker has been told.
    let mut lock = None;
    if options.needs_job(&view.decision) {
        view = Writes::combining(&engine.services, ticket, |writes| {
            let mut run = Run {
                engine,
                ticket,
                options,
                writes,
                retries: &mut retries,
                lock: &mut lock,
                turn: Turn::default(),
                age,
                pauses: 0,
            };
            let outcome = run.until_waiting(view, show);
            // Even after a failure or an interrupt, what is finished gets published.
            let pushed = writes.publisher.push();
            outcome.and_then(|view| pushed.map(|()| view))
        })?;
    }

    if lock.is_some() {
        engine.runner.catch_up_on_rescues(ticket)?;
    }
    if let Some(refusal) = retries.refusal() {
        engine.reporter.warn(ticket, refusal.to_string());
    }
    if !options.dry_run {
        tracker_sync::update(&engine.services, &engine.reporter, &view);
    }
    Ok(Report {
        spend: spend_of(&view.snapshot).since(spent_before),
        view,
        actions: retries.actions,
        gave_up: retries.gave_up,
        elapsed: started.elapsed(),
    })
}

struct Run<'a> {
    engine: &'a Engine,
    ticket: &'a TicketId,
    options: WorkOptions,
    writes: &'a Writes,
    retries: &'a mut RetryState,
    lock: &'a mut Option<File>,
    turn: Turn,
    age: Age,
    /// How many short waits have been sat out since the last action.
    pauses: u32,
}

impl Run<'_> {
    fn until_waiting(
        &mut self,
        mut view: TicketView,
        show: &dyn Fn(&TicketView),
    ) -> Result<TicketView> {
        loop {
            let action = &view.decision.action;
            tracing::info!(next = action.name(), "resolved");
            let may_act = self.options.allows_action(self.retries.actions.len());
            if action.wait().is_some() || !may_act {
                let goes_on = self.push_or_lose()? || (may_act && self.sit_out(&view)?);
                if !goes_on {
                    return Ok(view);
                }
                view = self.read(Fetch::Refs)?;
            } else if self.lock.is_none() {
                view = self.take_lock(view)?;
            } else if self.take_turn(action)? {
                view = self.read(Fetch::Refs)?;
            } else {
                show(&view);
                view = self.act(&view)?;
            }
        }
    }

    /// Sleeps through the wait in `view`, if it will soon end by itself. Says whether it did.
    fn sit_out(&mut self, view: &TicketView) -> Result<bool> {
        let seconds = self.options.short_wait(&view.decision);
        let Some(seconds) = seconds.filter(|_| self.pauses < MAX_PAUSES) else {
            return Ok(false);
        };
        if seconds > TURN_KEPT_SECONDS {
            self.turn.give_up();
        }
        let runner = &self.engine.runner;
        runner
            .reporter
            .running(self.ticket, Running::Pause { seconds });
        runner.cancel.sleep(Duration::from_secs(seconds))?;
        self.pauses += 1;
        Ok(true)
    }

    /// Takes the ticket's lock on this machine, and gives the ticket as it then stands.
    fn take_lock(&mut self, mut view: TicketView) -> Result<TicketView> {
        self.engine.preflight(&view.snapshot)?;
        *self.lock = self.engine.try_lock(self.ticket)?;
        if self.lock.is_none() {
            view.snapshot.clone.locked = true;
            return Ok(self.engine.judge(view.snapshot));
        }
        if self.age == Age::JustRead && !self.may_be_half_done(&view.snapshot)? {
            return Ok(view);
        }
        self.read(Fetch::RefsAndTags)
    }

    /// Whether the lock's last holder may have been at work since `snapshot` was read.
    fn may_be_half_done(&self, snapshot: &Snapshot) -> Result<bool> {
        let refs = self.engine.repo().ledger_refs()?;
        let read_at = snapshot.record.as_ref().map(|record| &record.commit);
        let is_leased = snapshot.ledger().is_some_and(|it| it.lease.is_some());
        Ok(is_leased || refs.get(&open_ref(self.ticket)) != read_at)
    }

    /// Takes the turn at landing if `action` needs it. Says whether it had to wait.
    fn take_turn(&mut self, action: &Action) -> Result<bool> {
        let runner = &self.engine.runner;
        self.turn.prepare_for(action, &runner.repo, &runner.cancel)
    }

    /// Carries out the decision in `view`, and gives the ticket as it then stands.
    fn act(&mut self, view: &TicketView) -> Result<TicketView> {
        let action = &view.decision.action;
        self.turn.count(action);
        let outcome = self.engine.perform(view, self.writes);
        let has_worked = outcome.is_ok();
        let back_off = self.retries.note(action, outcome)?;
        self.engine.runner.cancel.sleep(back_off)?;

        let mut next = match Shortcut::after(view).filter(|_| has_worked) {
            None => self.read(Fetch::Refs)?,
            Some(Shortcut::NoFetch) if self.engine.runner.has_local_forge => {
                self.read(Fetch::Nothing)?
            }
            Some(Shortcut::NoFetch) => {
                let untouched = untouched_prs(view);
                self.read_with(Fetch::Nothing, KnownPrs::JustRead(&untouched))?
            }
            Some(Shortcut::NoFetchToLand) => match self.read(Fetch::Nothing)? {
                next if matches!(next.decision.action, Action::Land(_)) => next,
                _ => self.read(Fetch::Refs)?,
            },
        };
        // What is staged hides what others have pushed to the same refs.
        if self.writes.publisher.is_overtaken()? && self.push_or_lose()? {
            next = self.read(Fetch::Refs)?;
        }
        self.retries
            .check(self.ticket, action, &next.decision.action)?;
        self.pauses = 0;
        Ok(next)
    }

    /// Pushes what is staged. Says whether that was refused, so that the ticket must be read again.
    fn push_or_lose(&mut self) -> Result<bool> {
        match self.writes.publisher.push() {
            Ok(()) => Ok(false),
            Err(error) if error.kind == ErrorKind::Stale => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn read(&mut self, fetch: Fetch) -> Result<TicketView> {
        self.read_with(fetch, KnownPrs::None)
    }

    fn read_with(&mut self, mut fetch: Fetch, mut known: KnownPrs<'_>) -> Result<TicketView> {
        if let Some(loss) = self.writes.publisher.take_loss() {
            tracing::info!(actions = loss.actions, "a staged write was refused");
            self.retries.forget_last(loss.actions);
            fetch = Fetch::Refs;
            known = KnownPrs::None;
        }
        let mut snapshot = self
            .engine
            .snapshot_with(self.ticket, self.writes, fetch, known)?;
        snapshot.clone.laps = self.turn.laps;
        Ok(self.engine.judge(snapshot))
    }
}

fn spend_of(snapshot: &Snapshot) -> Spend {
    snapshot
        .ledger()
        .map(|ledger| ledger.spend)
        .unwrap_or_default()
}
