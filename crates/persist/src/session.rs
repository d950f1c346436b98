//! One action's writes to a ticket's ledger and branches, under its lease.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use qrspi_git::{RefUpdate, Refs, Repo, done_ref, now, open_ref};
use qrspi_model::{Error, ExternalChanges, Lease, Ledger, Oid, Result, TicketId};

/// The message of a ledger commit that only takes, renews or gives up the lease.
pub const LEASE_NOTE: &str = "lease";

/// What a write does to the lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeaseMode {
    /// Takes or renews it: more is to come.
    Keep,
    /// Gives it up: the action is over.
    Release,
    /// Gives it up, and moves the ledger among those that are done.
    Finish,
}

/// A ledger being written to. Each write names the commit before it, so a worker that has been overtaken can't publish.
pub struct LedgerWriter<'a> {
    repo: &'a Repo,
    worker: String,
    /// How long a lease outlives a worker that has died on another machine.
    lease: Duration,
    state: Mutex<State>,
}

struct State {
    ledger: Ledger,
    tip: Option<Oid>,
    /// The heads that the published ledger keeps reachable.
    reachable: BTreeSet<Oid>,
    holds_lease: bool,
}

impl<'a> LedgerWriter<'a> {
    /// Goes on from `ledger`, which was read from `tip`, or is new. Nothing is written yet.
    pub fn new(
        repo: &'a Repo,
        mut ledger: Ledger,
        tip: Option<Oid>,
        news: &ExternalChanges,
        lease: Duration,
    ) -> Result<Self> {
        let reachable = heads(&ledger);
        ledger.take_in(news);
        let state = Mutex::new(State {
            ledger,
            tip,
            reachable,
            holds_lease: false,
        });
        Ok(Self {
            repo,
            worker: repo.state().ensure_worker_id()?,
            lease,
            state,
        })
    }

    /// The ledger as it would next be written.
    pub fn ledger(&self) -> Ledger {
        self.state().ledger.clone()
    }

    /// Notes something that has already happened, to go out with the next write whatever that is.
    pub fn note(&self, edit: impl FnOnce(&mut Ledger)) {
        edit(&mut self.state().ledger);
    }

    /// Publishes `branches` and the edited ledger, all or nothing.
    pub fn write(
        &self,
        hold: LeaseMode,
        message: &str,
        branches: &[RefUpdate],
        edit: impl FnOnce(&mut Ledger),
    ) -> Result<()> {
        let mut state = self.state();
        let mut ledger = state.ledger.clone();
        edit(&mut ledger);
        let holds_lease = hold == LeaseMode::Keep;
        ledger.lease = holds_lease.then(|| Lease {
            worker: self.worker.clone(),
            until: now().plus(self.lease.as_secs()),
        });

        // Noted heads count too: a reset drops a person's last commit from the ledger in the write that first sees it.
        let reachable = &heads(&ledger) | &heads(&state.ledger);
        let parents: Vec<_> = state
            .tip
            .iter()
            .chain(reachable.difference(&state.reachable))
            .cloned()
            .collect();
        let commit = self
            .repo
            .objects()
            .write_ledger(&ledger, &parents, message)?;
        let mut updates = branches.to_vec();
        let open = RefUpdate {
            name: open_ref(&ledger.ticket),
            old: state.tip.clone(),
            new: Some(commit.clone()),
        };
        if hold == LeaseMode::Finish {
            updates.push(RefUpdate {
                name: done_ref(&ledger.ticket),
                old: None,
                new: open.new.clone(),
            });
        }
        updates.push(if hold == LeaseMode::Finish {
            RefUpdate { new: None, ..open }
        } else {
            open
        });
        self.repo.publish(&updates)?;
        if state.tip.is_none() {
            self.withdraw_if_done(&ledger.ticket, updates)?;
        }
        *state = State {
            ledger,
            tip: Some(commit),
            reachable,
            holds_lease,
        };
        Ok(())
    }

    /// Takes or renews the lease.
    pub fn claim(&self) -> Result<()> {
        self.write(LeaseMode::Keep, LEASE_NOTE, &[], |_| {})
    }

    /// Comes before a write to the forge, which can't name a commit as a push does. If this worker has stalled for so
    /// long that its lease may have been taken, it renews that, and so fails if it was.
    pub fn fence(&self) -> Result<()> {
        let state = self.state();
        let left = state
            .ledger
            .lease
            .as_ref()
            .filter(|_| state.holds_lease)
            .map(|lease| now().until(lease.until));
        drop(state);
        if left.is_some_and(|left| left < self.lease.as_secs() / 2) {
            self.claim()
        } else {
            Ok(())
        }
    }

    /// Gives up the lease, if it is held, and publishes what was noted.
    pub fn release(&self, message: &str) -> Result<()> {
        if self.state().holds_lease {
            self.write(LeaseMode::Release, message, &[], |_| {})
        } else {
            Ok(())
        }
    }

    /// The ledger's commit, as it was read or last written.
    pub fn tip(&self) -> Option<Oid> {
        self.state().tip.clone()
    }

    /// Whether somebody else has written to the ledger, as far as this clone has fetched it.
    pub fn is_overtaken(&self) -> Result<bool> {
        let state = self.state();
        Ok(self.repo.refs()?.get(&open_ref(&state.ledger.ticket)) != state.tip.as_ref())
    }

    /// Runs `work`, renewing the lease meanwhile whenever it is held.
    pub fn renewing<T>(&self, work: impl FnOnce() -> T) -> T {
        let (finished, until_finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let pause = self.lease / 3;
                while until_finished.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    // If this fails for good, so does the write that ends the action, and that one is reported.
                    let holds_lease = self.state().holds_lease;
                    let _ = holds_lease.then(|| self.claim());
                }
            });
            let _finished = finished;
            work()
        })
    }

    /// A ticket's first write expects no open ledger, which also holds once another clone has taken it all the way.
    fn withdraw_if_done(&self, ticket: &TicketId, made: Vec<RefUpdate>) -> Result<()> {
        let mut refs = Refs::default();
        self.repo.add_done(&mut refs, [ticket])?;
        if !refs.is_done(ticket) {
            return Ok(());
        }
        self.repo.publish(&Vec::from_iter(made.into_iter().map(
            |RefUpdate { name, old, new }| RefUpdate {
                name,
                old: new,
                new: old,
            },
        )))?;
        Err(Error::stale(format!("{ticket} has landed meanwhile")))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn heads(ledger: &Ledger) -> BTreeSet<Oid> {
    let published = ledger
        .layers
        .iter()
        .flat_map(|layer| &layer.revisions)
        .map(|revision| &revision.span);
    published
        .chain(ledger.discarded.values())
        .map(|span| span.head.clone())
        .collect()
}
