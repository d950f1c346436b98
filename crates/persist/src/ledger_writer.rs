//! Writes one action's changes to a ticket's ledger and branches, under the ticket's lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use parking_lot::Mutex;
use qrspi_git::{RefUpdate, Refs, Repo, done_ref, now, open_ref};
use qrspi_model::{Change, Error, Ledger, Oid, Policy, Result, TicketId};
use qrspi_resolver::apply;

use crate::publisher::{Fallback, Publisher, Write};

/// The message of a ledger commit that has no line in the log.
pub const LEASE_NOTE: &str = "lease";

/// What a write does to the lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeaseMode {
    /// Takes or renews it, because more is to come.
    Keep,
    /// Gives it up, because the action is over.
    Release,
    /// Gives it up, and moves the ledger among those that are done.
    Finish,
}

/// What a [`LedgerWriter`] works with.
pub struct WriterSettings<'a> {
    /// The clone.
    pub repo: &'a Repo,
    /// What pushes the writes.
    pub publisher: &'a Publisher,
    /// Whether the forge's writes are staged with the ledger's, and so need no lease of their own.
    pub stages_forge: bool,
    /// The rules that changes are applied under.
    pub policy: &'a Policy,
    /// How long a lease outlives a worker that has died on another machine.
    pub lease: Duration,
    /// Is told of each change once it has happened.
    pub on_change: Arc<dyn Fn(&Change) + Send + Sync>,
}

/// When a write is pushed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Push {
    Now,
    /// With the next write that can't wait, if the [`Publisher`] allows that.
    Soon,
}

/// The only writer of ledgers. Each write names the commit before it, so a worker that has been
/// overtaken can't publish.
pub struct LedgerWriter<'a> {
    settings: WriterSettings<'a>,
    worker: String,
    state: Mutex<State>,
}

struct State {
    /// The ledger with every change so far, published or not.
    ledger: Ledger,
    /// The ledger's commit, as it was read or last written.
    tip: Option<Oid>,
    /// The heads that the published ledger keeps reachable.
    reachable: BTreeSet<Oid>,
    holds_lease: bool,
    /// The log lines of the recorded changes. They go into the commit that ends the action.
    log_lines: Vec<String>,
}

impl<'a> LedgerWriter<'a> {
    /// Goes on from `ledger`, which was read from the commit `tip`, or is new. It writes nothing
    /// yet.
    pub fn new(settings: WriterSettings<'a>, ledger: Ledger, tip: Option<Oid>) -> Result<Self> {
        let worker = settings.repo.state().ensure_worker_id()?;
        let reachable = heads(&ledger);
        let state = State {
            ledger,
            tip,
            reachable,
            holds_lease: false,
            log_lines: Vec::new(),
        };
        Ok(Self {
            settings,
            worker,
            state: Mutex::new(state),
        })
    }

    /// The ledger as it would next be written.
    pub fn ledger(&self) -> Ledger {
        self.state.lock().ledger.clone()
    }

    /// The ledger's commit, as it was read or last written.
    pub fn tip(&self) -> Option<Oid> {
        self.state.lock().tip.clone()
    }

    /// Records a change that has already happened. It goes out with the next write.
    pub fn record(&self, change: Change) {
        let mut state = self.state.lock();
        self.apply(&mut state.ledger, &change);
        state.log_lines.extend(change.log_line());
        drop(state);
        self.announce(change);
    }

    /// Publishes `change` and `branches`, all or nothing. The end of an action that moves no branch
    /// may wait for the next push.
    pub fn publish(&self, mode: LeaseMode, change: Change, branches: &[RefUpdate]) -> Result<()> {
        let may_wait = mode == LeaseMode::Release && branches.is_empty();
        let push = if may_wait { Push::Soon } else { Push::Now };
        self.write(mode, Some(&change), branches, push)?;
        self.announce(change);
        Ok(())
    }

    /// Ends the action with `change` and `branches`, which may wait for the next push. No hosted PR
    /// may have one of those branches, since it would seem to lag behind.
    pub fn publish_soon(&self, change: Change, branches: &[RefUpdate]) -> Result<()> {
        self.write(LeaseMode::Release, Some(&change), branches, Push::Soon)?;
        self.announce(change);
        Ok(())
    }

    /// Takes or renews the lease.
    pub fn take_lease(&self) -> Result<()> {
        self.write(LeaseMode::Keep, None, &[], Push::Now)
    }

    /// Takes the lease for writes to the forge, with a `change` that the next run would make again.
    ///
    /// That costs no push if the remote still shows the last action's lease, and has every branch.
    pub fn lease_for_forge(&self, change: Option<Change>) -> Result<()> {
        let publisher = self.settings.publisher;
        let half = self.settings.lease.as_secs() / 2;
        let is_ready = publisher.is_leased_for(half) && !publisher.has_branches();
        let push = if is_ready || self.settings.stages_forge {
            Push::Soon
        } else {
            Push::Now
        };
        self.write(LeaseMode::Keep, change.as_ref(), &[], push)?;
        if let Some(change) = change {
            self.announce(change);
        }
        Ok(())
    }

    /// What pushes the writes.
    pub fn publisher(&self) -> &'a Publisher {
        self.settings.publisher
    }

    /// Renews the lease if half of it is gone. Call this before a write to the forge.
    ///
    /// Such a write can't name a ledger commit, as a push does. A worker that has stalled may have
    /// lost its lease, and finds that out here, because the renewal fails.
    pub fn confirm_lease(&self) -> Result<()> {
        let state = self.state.lock();
        let lease = state.ledger.lease.as_ref().filter(|_| state.holds_lease);
        let half = self.settings.lease.as_secs() / 2;
        let is_running_out = lease.is_some_and(|lease| now().until(lease.until) < half);
        drop(state);
        if is_running_out {
            self.take_lease()
        } else {
            Ok(())
        }
    }

    /// Publishes what was recorded, and leaves the ticket with no lease.
    pub fn flush(&self) -> Result<()> {
        self.write(LeaseMode::Release, None, &[], Push::Soon)
    }

    /// [`flush`](Self::flush), if this writer holds the lease.
    pub fn release_lease(&self) -> Result<()> {
        if self.holds_lease() {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Whether somebody else has written to the ledger, as far as this clone has fetched it.
    pub fn is_overtaken(&self) -> Result<bool> {
        let state = self.state.lock();
        let refs = self.settings.repo.ledger_refs()?;
        Ok(refs.get(&open_ref(&state.ledger.ticket)) != state.tip.as_ref())
    }

    /// Runs `work`, and meanwhile renews the lease whenever it is held.
    pub fn renewing_lease<T>(&self, work: impl FnOnce() -> T) -> T {
        let (working, until_finished) = crossbeam_channel::bounded::<()>(0);
        let span = tracing::Span::current();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let _entered = span.enter();
                let interval = self.settings.lease / 3;
                while until_finished.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    // If this fails for good, so does the write that ends the action, and that
                    // failure is reported.
                    if self.holds_lease() {
                        let _ = self.take_lease();
                    }
                }
            });
            let _dropped_when_finished = working;
            work()
        })
    }

    fn holds_lease(&self) -> bool {
        self.state.lock().holds_lease
    }

    fn apply(&self, ledger: &mut Ledger, change: &Change) {
        apply(ledger, change, self.settings.policy, now());
    }

    fn announce(&self, change: Change) {
        let on_change = self.settings.on_change.clone();
        self.settings
            .publisher
            .afterwards(move || on_change(&change));
    }

    fn write(
        &self,
        mode: LeaseMode,
        change: Option<&Change>,
        branches: &[RefUpdate],
        push: Push,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let holds_lease = mode == LeaseMode::Keep;

        let mut ledger = state.ledger.clone();
        let mut lines = if holds_lease {
            Vec::new()
        } else {
            state.log_lines.clone()
        };
        if let Some(change) = change {
            self.apply(&mut ledger, change);
            lines.extend(change.log_line());
        }
        self.apply(&mut ledger, &self.lease_change(mode));

        // The heads before `change` count too. A reset may drop a person's last commit from the
        // ledger in the very write that first records it.
        let reachable = &heads(&ledger) | &heads(&state.ledger);
        let objects = self.settings.repo.objects();
        let commit = objects.write_ledger(&ledger, &state.parents(&reachable), &message(&lines))?;

        let mut updates = branches.to_vec();
        let tip = state.tip.as_ref();
        updates.extend(ledger_updates(&ledger.ticket, mode, tip, &commit));
        let needs_fallback = push == Push::Soon && state.holds_lease && !branches.is_empty();
        let write = Write {
            updates: updates.clone(),
            leased_until: ledger.lease.as_ref().map(|lease| lease.until),
            fallback: needs_fallback.then(|| self.fallback(&state).into()),
            afterwards: Vec::new(),
        };
        let is_first = state.tip.is_none();
        if push == Push::Now || is_first {
            self.settings.publisher.push_with(Some(write))?;
        } else {
            self.settings.publisher.stage(write)?;
        }
        tracing::info!(commit = commit.short(), "wrote the ledger");
        if is_first {
            self.withdraw_if_done(&ledger.ticket, updates)?;
        }

        state.ledger = ledger;
        state.tip = Some(commit);
        state.reachable = reachable;
        state.holds_lease = holds_lease;
        if !holds_lease {
            state.log_lines.clear();
        }
        Ok(())
    }

    /// What [`flush`](Self::flush) would write.
    fn fallback(&self, state: &State) -> Fallback {
        let mut ledger = state.ledger.clone();
        self.apply(&mut ledger, &Change::LeaseReleased);
        Fallback {
            parents: state.parents(&heads(&ledger)),
            message: message(&state.log_lines),
            ledger,
        }
    }

    fn lease_change(&self, mode: LeaseMode) -> Change {
        match mode {
            LeaseMode::Keep => Change::LeaseTaken {
                worker: self.worker.clone(),
                seconds: self.settings.lease.as_secs(),
            },
            LeaseMode::Release | LeaseMode::Finish => Change::LeaseReleased,
        }
    }

    /// Takes back a ticket's first write if the ticket turns out to be done.
    ///
    /// A first write expects no open ledger. That is also true once another clone has taken the
    /// ticket all the way to trunk.
    fn withdraw_if_done(&self, ticket: &TicketId, mut updates: Vec<RefUpdate>) -> Result<()> {
        let repo = self.settings.repo;
        let mut refs = Refs::default();
        repo.add_done(&mut refs, [ticket])?;
        if !refs.is_done(ticket) {
            return Ok(());
        }
        for update in &mut updates {
            std::mem::swap(&mut update.old, &mut update.new);
        }
        repo.publish(&updates)?;
        Err(Error::stale(format!("{ticket} has landed meanwhile")))
    }
}

impl State {
    /// The parents of the next commit, which is to keep these heads `reachable`.
    fn parents(&self, reachable: &BTreeSet<Oid>) -> Vec<Oid> {
        let newly_reachable = reachable.difference(&self.reachable);
        self.tip.iter().chain(newly_reachable).cloned().collect()
    }
}

fn message(log_lines: &[String]) -> String {
    if log_lines.is_empty() {
        LEASE_NOTE.into()
    } else {
        log_lines.join("; ")
    }
}

/// The updates that move a ticket's ledger from the commit `old` to `new`.
fn ledger_updates(
    ticket: &TicketId,
    mode: LeaseMode,
    old: Option<&Oid>,
    new: &Oid,
) -> Vec<RefUpdate> {
    let old = old.cloned();
    let new = Some(new.clone());
    match mode {
        LeaseMode::Keep | LeaseMode::Release => vec![RefUpdate {
            name: open_ref(ticket),
            old,
            new,
        }],
        LeaseMode::Finish => vec![
            RefUpdate {
                name: done_ref(ticket),
                old: None,
                new,
            },
            RefUpdate {
                name: open_ref(ticket),
                old,
                new: None,
            },
        ],
    }
}

/// Every commit that `ledger` keeps from being lost.
fn heads(ledger: &Ledger) -> BTreeSet<Oid> {
    let revisions = ledger.layers.iter().flat_map(|layer| &layer.revisions);
    let spans = revisions
        .map(|revision| &revision.span)
        .chain(ledger.discarded.values());
    let mut heads: BTreeSet<_> = spans.map(|span| span.head.clone()).collect();
    heads.extend(ledger.layers.iter().filter_map(|layer| layer.logs.clone()));
    heads.extend(ledger.landing.as_ref().map(|landing| landing.head.clone()));
    heads.extend(ledger.pushed_on_landing.iter().cloned());
    heads
}
