//! How far one ticket's run goes, and which waits it sits out.

use std::time::Instant;

use qrspi_git::now;
use qrspi_model::{Decision, Reason};

/// A wait that ends by itself this soon is sat out, so that a whole stack lands in one run.
const SHORT_WAIT_SECONDS: u64 = 90;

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

impl WorkOptions {
    pub(super) fn is_past_deadline(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Whether working a ticket with this `decision` may take a while.
    pub(super) fn needs_job(&self, decision: &Decision) -> bool {
        !self.dry_run && (decision.action.wait().is_none() || self.short_wait(decision).is_some())
    }

    pub(super) fn allows_action(&self, taken: usize) -> bool {
        !(self.dry_run || self.is_past_deadline() || (self.once && taken > 0))
    }

    /// How many seconds to sit out, if `decision` is a wait for the forge that will soon end.
    pub(super) fn short_wait(&self, decision: &Decision) -> Option<u64> {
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
