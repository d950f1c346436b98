//! What the scheduler's threads do: a sweep, a look at some tickets, or a job.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use qrspi_gather::{KnownPrs, PrMemory, Scope};
use qrspi_model::{Decision, Error, Reason, Result, Snapshot, TicketId};

use super::claims::Claims;
use super::messages::{Message, News};
use crate::engine::Engine;
use crate::run::acting::Age;
use crate::run::report::Report;
use crate::run::sweep::BatchOptions;
use crate::view::TicketView;

/// What a thread needs, to do something for one repository.
#[derive(Clone)]
pub(super) struct Worker<'a> {
    pub place: usize,
    pub engine: &'a Engine,
    pub batch: &'a BatchOptions,
    pub claims: Arc<Claims>,
    /// The PRs of earlier sweeps, unless there is only one.
    pub memory: Option<Arc<PrMemory>>,
    pub sender: Sender<Message>,
}

impl Worker<'_> {
    pub fn sweep(&self) {
        let read_at = Instant::now();
        let known = self
            .memory
            .as_deref()
            .map_or(KnownPrs::None, KnownPrs::FromSweeps);
        let found = isolated(|| self.engine.sweep(self.batch, known)).map(|tickets| {
            let ids = tickets.iter().map(|(id, _)| id.clone()).collect();
            for (ticket, snapshot) in tickets {
                self.handle(ticket, snapshot, read_at);
            }
            ids
        });
        if found.is_ok() && !self.batch.work.dry_run {
            self.engine.keep_house_if_due();
        }
        self.send(News::SweepEnded(found));
    }

    pub fn look(&self, tickets: &[TicketId]) {
        let read_at = Instant::now();
        let read = isolated(|| self.engine.gather(Scope::Only(tickets)));
        let read = read.unwrap_or_else(|error| {
            let failed = |ticket: &TicketId| (ticket.clone(), Err(error.clone()));
            tickets.iter().map(failed).collect()
        });
        for (ticket, snapshot) in read {
            // A webhook may have told of a change that the next sweep would not see.
            if let Ok(snapshot) = &snapshot {
                self.forget_prs(snapshot);
            }
            if !self.handle(ticket.clone(), snapshot, read_at) {
                self.send(News::Missed(ticket));
            }
        }
        self.send(News::LookEnded);
    }

    pub fn job(&self, snapshot: Snapshot) {
        let ticket = snapshot.ticket.clone();
        let show = |view: &TicketView| self.send(News::Seen(view.clone().into(), Instant::now()));
        let report = isolated(|| {
            let view = self.engine.judge(snapshot);
            self.engine
                .work_from(view, Age::Unknown, self.batch.work, &show)
        });
        if let Ok(report) = &report {
            self.forget_prs(&report.view.snapshot);
        }
        self.send(News::JobEnded(ticket, report.into()));
    }

    /// Asks for a job if the ticket has work to do, and otherwise tells the tracker and `notify`
    /// where it stands. Says whether the ticket could be claimed.
    fn handle(&self, ticket: TicketId, snapshot: Result<Snapshot>, read_at: Instant) -> bool {
        let view = isolated(|| Ok(self.engine.judge(snapshot?)));
        if let Ok(view) = &view
            && !waits_for_word(&view.decision)
        {
            self.forget_prs(&view.snapshot);
        }
        if !self.claims.take(&ticket, read_at) {
            if let Ok(view) = view {
                self.send(News::Seen(view.into(), read_at));
            }
            return false;
        }
        match view {
            Ok(view) if self.batch.work.needs_job(&view.decision) => {
                self.send(News::Due(view.into(), read_at));
            }
            idle => {
                let report = isolated(|| self.leave(&ticket, idle));
                self.send(News::Idle(ticket, report.into(), read_at));
            }
        }
        true
    }

    fn leave(&self, ticket: &TicketId, view: Result<TicketView>) -> Result<Report> {
        let view = self.engine.notifying(ticket, self.batch.work, view)?;
        self.engine
            .work_from(view, Age::Unknown, self.batch.work, &|_| {})
    }

    fn forget_prs(&self, snapshot: &Snapshot) {
        if let Some((memory, ledger)) = self.memory.as_ref().zip(snapshot.ledger()) {
            memory.forget(ledger);
        }
    }

    fn send(&self, news: News) {
        let message = Message::News(self.place, news);
        self.sender
            .send(message)
            .expect("the scheduler outlives its threads");
    }
}

/// Whether the ticket waits for a person to write something, which a forge announces as a change. It
/// does not announce that a thread was resolved, or that a check has ended.
fn waits_for_word(decision: &Decision) -> bool {
    let reason = decision.action.wait().map(|wait| wait.reason);
    matches!(
        reason,
        Some(
            Reason::Review
                | Reason::Question
                | Reason::NeedsHuman
                | Reason::Paused
                | Reason::Closed
        )
    )
}

/// Runs `work`, so that not even a panic affects another ticket.
fn isolated<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::failed("qrspi hit a fault of its own")
            .hint("run again, and please report it if it recurs"))
    })
}
