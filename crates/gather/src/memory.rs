//! Spares a watch from reading every PR in every sweep.
//!
//! A sweep asks the forge which PRs have changed, and reads those. Some things change unannounced,
//! such as a check or a person's rights. So each sweep also reads its share of the others, oldest
//! first, and gets round to all of them in [`CYCLE`].
//!
//! What is remembered can only keep a ticket waiting. A ticket that has something to do is read whole
//! again before it acts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qrspi_model::{
    CheckState, ErrorKind, ForgeReader, Ledger, PrRef, PullRequest, RecentChanges, Result,
};

/// Every PR is read again within this time, and one sweep more.
const CYCLE: Duration = Duration::from_secs(10 * 60);

/// The PRs as earlier sweeps have read them.
#[derive(Default)]
pub struct PrMemory(Mutex<State>);

#[derive(Default)]
struct State {
    prs: BTreeMap<u64, Remembered>,
    /// What the forge said in the last sweep, and when that was.
    last: Option<(RecentChanges, Instant)>,
    /// The part of a PR that the last sweep's share left over.
    share_left_over: f64,
}

struct Remembered {
    pr: PullRequest,
    read_at: Instant,
}

impl PrMemory {
    /// Has the next sweep read the PRs of this ticket.
    pub fn forget(&self, ledger: &Ledger) {
        let mut state = self.0.lock();
        for pr in ledger.prs() {
            state.prs.remove(&pr.number);
        }
    }

    /// [`ForgeReader::read`], of only those that may have changed.
    pub(crate) fn read(
        &self,
        forge: &dyn ForgeReader,
        wanted: &[PrRef],
    ) -> Result<BTreeMap<u64, PullRequest>> {
        let now = Instant::now();
        let changes = match forge.recent_changes() {
            Err(error) if matches!(error.kind, ErrorKind::Transient | ErrorKind::Cancelled) => {
                return Err(error);
            }
            changes => changes.ok().flatten(),
        };
        let Some(changes) = changes else {
            return forge.read(wanted);
        };

        let mut state = self.0.lock();
        state.forget_outdated(changes, now);
        let mut earlier = std::mem::take(&mut state.prs);
        let mut prs = BTreeMap::new();
        let mut unknown = Vec::new();
        for pr_ref in wanted {
            match earlier.remove(&pr_ref.number) {
                Some(known) => {
                    prs.insert(pr_ref.number, known.pr.clone());
                    state.prs.insert(pr_ref.number, known);
                }
                None => unknown.push(pr_ref.clone()),
            }
        }
        drop(state);
        if unknown.is_empty() {
            return Ok(prs);
        }

        let read = forge.read(&unknown)?;
        let mut state = self.0.lock();
        for pr in read.values().filter(|pr| is_at_rest(pr)).cloned() {
            state.prs.insert(pr.number, Remembered { pr, read_at: now });
        }
        prs.extend(read);
        Ok(prs)
    }
}

impl State {
    fn forget_outdated(&mut self, changes: RecentChanges, now: Instant) {
        if let Some((earlier, asked_at)) = self.last.take() {
            self.forget_changed(&earlier, &changes);
            self.forget_oldest(now - asked_at);
        }
        self.prs.retain(|_, known| now - known.read_at < CYCLE);
        self.last = Some((changes, now));
    }

    /// The forge counts in seconds, so a PR may have changed again in the second of the last look.
    fn forget_changed(&mut self, earlier: &RecentChanges, later: &RecentChanges) {
        let mut reaches_back = later.changed_at.is_empty();
        for (number, at) in &later.changed_at {
            if earlier.changed_at.get(number) == Some(at) && at.plus(1) < earlier.as_of {
                reaches_back = true;
            } else {
                self.prs.remove(number);
            }
        }
        if !reaches_back {
            self.prs.clear();
        }
    }

    /// Forgets the share of the PRs that is due after the time `passed`.
    fn forget_oldest(&mut self, passed: Duration) {
        let share = self.share_left_over + self.prs.len() as f64 * passed.div_duration_f64(CYCLE);
        self.share_left_over = share.fract();
        let mut by_age: Vec<_> = self
            .prs
            .values()
            .map(|it| (it.read_at, it.pr.number))
            .collect();
        by_age.sort();
        for (_, number) in by_age.into_iter().take(share as usize) {
            self.prs.remove(&number);
        }
    }
}

/// Whether `pr` was read whole, and is not about to change unannounced.
fn is_at_rest(pr: &PullRequest) -> bool {
    pr.gaps.is_empty() && pr.checks.iter().all(|it| it.state != CheckState::Pending)
}
