//! Lets one push carry several of a ticket's writes.
//!
//! A push can take half a second. So the write that ends one action is staged, and goes out with the
//! one that begins the next. The ledger gets the same commits either way. Nothing stays staged while
//! an agent runs, or for longer than [`MAX_DELAY`].
//!
//! A staged write may turn out to be refused, after the action that made it has ended. It is then
//! lost, with all that came after it. The run reads the ticket again and redoes them one push at a
//! time, which shows any error in the action that it belongs to. An agent's result is saved until it
//! is pushed, so that costs no agent run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qrspi_git::{RefUpdate, Repo, Staged, now, open_ref};
use qrspi_model::{Error, ErrorKind, Ledger, Oid, Result, TicketId, Timestamp};

/// The longest that a write waits for a push to carry it.
const MAX_DELAY: Duration = Duration::from_secs(5);

/// Pushes the writes of one ticket, during one run.
pub struct Publisher {
    repo: Arc<Repo>,
    staged: Arc<Staged>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whether writes may wait for a later push.
    may_delay: bool,
    /// The writes that make up the staged updates, oldest first.
    writes: VecDeque<Write>,
    /// What is to be called once the local forge's updates that follow those are pushed.
    after_forge: Vec<Callback>,
    /// When the oldest of them was made.
    waiting_since: Option<Instant>,
    /// When the lease ends that the last push gave this worker.
    leased_until: Option<Timestamp>,
    loss: Option<Loss>,
}

/// Staged writes that could not be pushed.
pub struct Loss {
    /// Why.
    pub error: Error,
    /// How many actions they ended.
    pub actions: usize,
}

/// One commit of the ledger, with the refs that change with it.
pub(crate) struct Write {
    pub updates: Vec<RefUpdate>,
    /// The lease that it takes, if it does not end its action.
    pub leased_until: Option<Timestamp>,
    /// What to publish instead, if it is staged and then refused.
    pub fallback: Option<Box<Fallback>>,
    /// Is called in order, once it is pushed.
    pub afterwards: Vec<Callback>,
}

type Callback = Box<dyn FnOnce() + Send>;

/// A ledger without an action's result. It still has what the action's agents have cost.
pub(crate) struct Fallback {
    pub ledger: Ledger,
    /// The commit before it, and then those that it keeps reachable.
    pub parents: Vec<Oid>,
    pub message: String,
}

impl Publisher {
    /// One that pushes each write at once.
    pub fn immediate(repo: Arc<Repo>) -> Self {
        Self {
            repo,
            staged: Arc::default(),
            state: Mutex::default(),
        }
    }

    /// One that lets writes wait. Its owner must call [`Publisher::push`] before it ends.
    pub fn combining(repo: Arc<Repo>, ticket: &TicketId) -> Self {
        let state = State {
            may_delay: repo.remote().is_some(),
            ..State::default()
        };
        Self {
            repo,
            staged: Arc::new(Staged::of(ticket)),
            state: Mutex::new(state),
        }
    }

    /// The updates that wait. The local forge may add its own, which go with the ledger's next write.
    pub fn staged(&self) -> &Arc<Staged> {
        &self.staged
    }

    /// Whether writes may wait for a later push.
    pub fn may_delay(&self) -> bool {
        self.state.lock().may_delay
    }

    /// Whether some write waits.
    pub fn is_waiting(&self) -> bool {
        !self.state.lock().writes.is_empty()
    }

    /// Whether a write that moves a branch waits.
    pub fn has_branches(&self) -> bool {
        let updates = self.staged.updates();
        updates.iter().any(|it| it.branch_name().is_some())
    }

    /// Calls `callback` once all that waits has been pushed, and never if that is lost.
    pub fn afterwards(&self, callback: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if !self.forge_updates(&state).is_empty() {
            state.after_forge.push(Box::new(callback));
        } else if let Some(last) = state.writes.back_mut() {
            last.afterwards.push(Box::new(callback));
        } else if state.loss.is_none() {
            drop(state);
            callback();
        }
    }

    /// Pushes the writes that wait. It fails if some were lost.
    pub fn push(&self) -> Result<()> {
        self.push_with(None)
    }

    /// Pushes the writes that wait, if they have waited too long. A failure shows at the next write.
    pub fn push_if_overdue(&self) {
        let waiting_since = self.state.lock().waiting_since;
        if waiting_since.is_some_and(|since| since.elapsed() >= MAX_DELAY) {
            let _ = self.push();
        }
    }

    /// Whether a write that waits is bound to be refused, as far as this clone has fetched.
    pub fn is_overtaken(&self) -> Result<bool> {
        let _no_push_meanwhile = self.state.lock();
        let updates = RefUpdate::combined(&self.staged.updates());
        if updates.is_empty() {
            return Ok(false);
        }
        let refs = self.repo.refs()?;
        Ok(updates
            .iter()
            .any(|it| refs.get(&it.name) != it.old.as_ref()))
    }

    /// What was lost, if anything. Every write fails until this is called.
    pub fn take_loss(&self) -> Option<Loss> {
        let mut state = self.state.lock();
        let loss = state.loss.take()?;
        self.staged.remove_oldest(&self.repo, usize::MAX);
        state.after_forge.clear();
        Some(loss)
    }

    /// Whether the remote shows this worker's lease, with at least `seconds` left.
    pub(crate) fn is_leased_for(&self, seconds: u64) -> bool {
        let until = self.state.lock().leased_until;
        until.is_some_and(|until| now().until(until) >= seconds)
    }

    /// Has `write` wait for the next push, if it may.
    pub(crate) fn stage(&self, write: Write) -> Result<()> {
        let mut state = self.state.lock();
        if !state.may_delay {
            drop(state);
            return self.push_with(Some(write));
        }
        self.enqueue(&mut state, write)?;
        state.waiting_since.get_or_insert_with(Instant::now);
        Ok(())
    }

    /// Pushes the writes that wait, and then `last`.
    pub(crate) fn push_with(&self, last: Option<Write>) -> Result<()> {
        let mut state = self.state.lock();
        if let Some(loss) = &state.loss {
            return Err(loss.error.clone());
        }
        let mut is_last_retryable = false;
        if let Some(mut last) = last {
            // Its action is still running, and deals with a refusal. But that can't make the local
            // forge's writes again.
            last.fallback = None;
            is_last_retryable = !self.enqueue(&mut state, last)?;
        }
        state.waiting_since = None;
        let mut unpushed = std::mem::take(&mut state.writes);
        let mut pushed = Vec::new();
        let outcome = self.push_all(&mut unpushed, &mut pushed);

        let settled = pushed.iter().chain(&unpushed);
        let count = settled.map(|write| write.updates.len()).sum();
        self.staged.remove_oldest(&self.repo, count);
        if let Some(write) = pushed.last() {
            state.leased_until = write.leased_until;
        }
        let outcome = match outcome {
            Err(error) if unpushed.len() > usize::from(is_last_retryable) => {
                Err(self.lose(&mut state, unpushed, error))
            }
            outcome => outcome,
        };
        drop(state);
        for callback in pushed.into_iter().flat_map(|write| write.afterwards) {
            callback();
        }
        outcome
    }

    /// Adds `write`, with the updates that the local forge has staged since the last one. Says
    /// whether there were any.
    fn enqueue(&self, state: &mut State, mut write: Write) -> Result<bool> {
        let of_forge = self.forge_updates(state);
        self.staged.add(&self.repo, &write.updates)?;
        write.afterwards.append(&mut state.after_forge);
        let has_forge_updates = !of_forge.is_empty();
        if has_forge_updates {
            // Its ledger tells of those, which would be lost.
            write.fallback = None;
            write.updates.splice(..0, of_forge);
        }
        state.writes.push_back(write);
        Ok(has_forge_updates)
    }

    /// The updates that the local forge has staged since the last write.
    fn forge_updates(&self, state: &State) -> Vec<RefUpdate> {
        let in_writes = state.writes.iter().map(|it| it.updates.len()).sum();
        self.staged.updates().split_off(in_writes)
    }

    /// Moves as many writes as the remote takes from `unpushed` to `pushed`.
    fn push_all(&self, unpushed: &mut VecDeque<Write>, pushed: &mut Vec<Write>) -> Result<()> {
        if unpushed.len() > 1 {
            let all: Vec<_> = unpushed.iter().flat_map(|it| it.updates.clone()).collect();
            match self.repo.publish(&RefUpdate::combined(&all)) {
                Ok(()) => pushed.extend(unpushed.drain(..)),
                Err(error) if is_outage(&error) => return Err(error),
                // One at a time shows which of them is refused.
                Err(_) => {}
            }
        }
        while let Some(write) = unpushed.front() {
            self.repo.publish(&RefUpdate::combined(&write.updates))?;
            pushed.extend(unpushed.pop_front());
        }
        Ok(())
    }

    /// Gives up the `lost` writes, the first of which has failed with `error`.
    fn lose(&self, state: &mut State, mut lost: VecDeque<Write>, mut error: Error) -> Error {
        let ended_actions = lost.iter().filter(|write| write.leased_until.is_none());
        let actions = ended_actions.count();
        if !is_outage(&error) {
            if let Some(fallback) = lost.pop_front().and_then(|write| write.fallback) {
                // This fails if the ledger has moved. The lease is then another clone's, or lapses.
                let _ = self.publish_fallback(&fallback);
            }
            error = error.with_kind(ErrorKind::Stale);
        }
        state.may_delay = false;
        state.leased_until = None;
        state.loss = Some(Loss {
            error: error.clone(),
            actions,
        });
        error
    }

    fn publish_fallback(&self, fallback: &Fallback) -> Result<()> {
        let Fallback {
            ledger,
            parents,
            message,
        } = fallback;
        let commit = self.repo.objects().write_ledger(ledger, parents, message)?;
        self.repo.publish(&[RefUpdate {
            name: open_ref(&ledger.ticket),
            old: parents.first().cloned(),
            new: Some(commit),
        }])
    }
}

/// Whether `error` would end any other push as well.
fn is_outage(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Transient | ErrorKind::Cancelled)
}
