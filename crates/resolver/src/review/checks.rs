//! Judges whether the forge's checks on a PR have passed.

use qrspi_model::{
    Cause, Check, CheckState, Found, Landing, LandingMode, Layer, LayerFacts, LayerName, Ledger,
    PullRequest, Snapshot, Timestamp,
};

use super::trust::is_writer;

/// A check that has run for this long is waiting for a person or a runner. It is the longest that
/// GitHub lets a job run.
const LONGEST_RUN_SECONDS: u64 = 6 * 60 * 60;

/// How a PR's checks stand.
#[derive(Default)]
pub(crate) struct Checks<'a> {
    /// Why they are not a pass.
    pub causes: Vec<Cause>,
    /// The runs that failed for good, and are the agent's to mend.
    pub failed: Vec<&'a Check>,
    /// The runs to repeat first, in case they are flaky.
    pub reruns: Vec<String>,
    /// Set if those that are waited for should have ended long ago.
    pub overdue: Option<Cause>,
}

/// The key under which the ledger remembers a head's one re-run.
pub(crate) fn rerun_key(pr: &PullRequest) -> String {
    format!("rerun-{}", pr.head.as_str())
}

impl<'a> Checks<'a> {
    pub fn judge(
        snapshot: &Snapshot,
        ledger: &Ledger,
        record: &Layer,
        facts: &LayerFacts,
        pr: &'a PullRequest,
    ) -> Self {
        let mut checks = Self::default();
        let layer = facts.name;
        let grace = snapshot.policy.check_grace_seconds;
        let awaits_head = |it: &Landing| it.is_top(layer) && it.offered_at.is_none();
        if are_moot(snapshot, layer) || ledger.landing.as_ref().is_some_and(awaits_head) {
            return checks;
        }

        let running = in_state(pr, CheckState::Pending);
        if !running.is_empty() {
            checks.causes.push(Cause::ChecksRunning {
                layer,
                names: names(&running),
            });
        }

        let failed = in_state(pr, CheckState::Failed);
        if !failed.is_empty() {
            let rerun_at = ledger.once.get(&rerun_key(pr));
            match rerun_at.map(|at| at.plus(grace)) {
                // Just after a re-run is asked for, the forge may still show the old failure.
                Some(until) if snapshot.now < until => {
                    checks.causes.push(Cause::ChecksMayStart { layer, until });
                }
                Some(_) => checks.add_failures(layer, failed, Vec::new()),
                None => {
                    let reruns = reruns_of(&failed);
                    checks.add_failures(layer, failed, reruns);
                }
            }
        }
        // A forge runs nothing again while the rest is still going.
        if !running.is_empty() {
            checks.reruns.clear();
        }

        let missing = absent(pr, &pr.required_checks);
        // Linking PRs into a native stack starts no checks. Such a stack then lands in one PR.
        let may_never_start =
            !pr.native_stack.is_empty() && snapshot.policy.landing == LandingMode::Whole;
        if !missing.is_empty() && !may_never_start {
            checks.causes.push(Cause::ChecksMissing {
                layer,
                names: missing,
            });
        }
        if snapshot.forge.has_checks {
            let pushed_at = pushed_by(snapshot, ledger, record, facts, pr).max(pr.opened_at);
            match checks.causes.first() {
                None => checks
                    .causes
                    .extend(late_checks(snapshot, facts, pr, pushed_at)),
                Some(first) => checks.overdue = overdue(snapshot, first, pushed_at),
            }
        }
        checks
    }

    /// The agent gets the `failed` checks only when there are no `reruns` to try first.
    fn add_failures(&mut self, layer: LayerName, failed: Vec<&'a Check>, reruns: Vec<String>) {
        self.causes.push(Cause::ChecksFailed {
            layer,
            names: names(&failed),
        });
        if reruns.is_empty() {
            self.failed = failed;
        }
        self.reruns = reruns;
    }
}

/// Whether `layer` is a document whose checks hold nothing, since the ticket lands in another PR.
/// It lands in a document's own once every slice has been merged, and no layer is open above it.
fn are_moot(snapshot: &Snapshot, layer: LayerName) -> bool {
    let layers = snapshot.layers.iter();
    let mut above = layers.filter(|it| it.name.stage() > layer.stage());
    let has_slices = above.clone().any(|it| it.name.slice().is_some());
    let carries_ticket = has_slices && above.all(|it| it.found != Found::Alone);
    layer.slice().is_none() && snapshot.policy.landing == LandingMode::Whole && !carries_ticket
}

/// The wait for checks that may yet start on a head that was pushed at `pushed_at`. Those that have
/// passed say nothing of them: some report success at once.
fn late_checks(
    snapshot: &Snapshot,
    facts: &LayerFacts,
    pr: &PullRequest,
    pushed_at: Timestamp,
) -> Option<Cause> {
    let layer = facts.name;
    let policy = &snapshot.policy;
    let names = absent(pr, &facts.earlier_checks);
    let until = pushed_at.plus(policy.check_wait_seconds);
    if !names.is_empty() && snapshot.now < until {
        return Some(Cause::ChecksExpected {
            layer,
            names,
            until,
        });
    }
    let until = pushed_at.plus(policy.check_grace_seconds);
    let waits = snapshot.now < until && !is_spared_grace(snapshot, facts);
    waits.then_some(Cause::ChecksMayStart { layer, until })
}

/// Whether the checks that `cause` waits for are overdue on a head that was pushed at `pushed_at`.
fn overdue(snapshot: &Snapshot, cause: &Cause, pushed_at: Timestamp) -> Option<Cause> {
    let policy = &snapshot.policy;
    let (layer, names, seconds) = match cause {
        Cause::ChecksRunning { layer, names } => (layer, names, LONGEST_RUN_SECONDS),
        Cause::ChecksMissing { layer, names } => (layer, names, policy.check_wait_seconds),
        _ => return None,
    };
    (pushed_at.plus(seconds) < snapshot.now).then(|| Cause::ChecksOverdue {
        layer: *layer,
        names: names.clone(),
    })
}

/// Layers that land one by one are each pushed again on the way. If nothing has shown that there is
/// any CI, only the first slice waits for it.
fn is_spared_grace(snapshot: &Snapshot, facts: &LayerFacts) -> bool {
    let has_landed = |it: &LayerFacts| it.found == Found::OnTrunk;
    let shows_ci = |it: &LayerFacts| {
        let has_checks = |pr: &PullRequest| !pr.checks.is_empty() || !pr.required_checks.is_empty();
        !it.earlier_checks.is_empty() || it.pr.as_ref().is_some_and(has_checks)
    };
    let mut slices = snapshot
        .layers
        .iter()
        .filter(|it| it.name.slice().is_some());
    snapshot.policy.landing == LandingMode::Layers
        && facts.content != facts.span.head
        && (facts.name.slice().is_none() || slices.any(has_landed))
        && !snapshot.layers.iter().any(shows_ci)
}

/// Those of `names` that no check on `pr` has.
fn absent(pr: &PullRequest, names: &[String]) -> Vec<String> {
    let is_absent = |name: &&String| pr.checks.iter().all(|check| check.name != **name);
    names.iter().filter(is_absent).cloned().collect()
}

fn in_state(pr: &PullRequest, state: CheckState) -> Vec<&Check> {
    pr.checks
        .iter()
        .filter(|check| check.state == state)
        .collect()
}

fn names(checks: &[&Check]) -> Vec<String> {
    checks.iter().map(|check| check.name.clone()).collect()
}

fn reruns_of(failed: &[&Check]) -> Vec<String> {
    let mut reruns: Vec<_> = failed
        .iter()
        .filter_map(|check| check.rerun.clone())
        .collect();
    reruns.sort();
    reruns.dedup();
    reruns
}

/// A time by which the head had been pushed.
fn pushed_by(
    snapshot: &Snapshot,
    ledger: &Ledger,
    record: &Layer,
    facts: &LayerFacts,
    pr: &PullRequest,
) -> Timestamp {
    let landing = ledger.landing.as_ref().filter(|it| it.head == pr.head);
    if let Some(offered_at) = landing.and_then(|landing| landing.offered_at) {
        return offered_at;
    }
    let head = &facts.span.head;
    if let Some(revision) = record
        .latest()
        .filter(|revision| revision.span.head == *head)
    {
        return revision.at;
    }
    // A forge does not say when somebody else's plain push came, but an approval of it came later.
    let committed = facts.versions.get(head).map(|version| version.committed_at);
    let committed = committed.filter(|at| *at <= snapshot.now);
    let forced = pr.force_pushes.last().map(|push| push.at);
    let by_writers = pr
        .all_comments()
        .filter(|comment| is_writer(&comment.author));
    let commented = by_writers.map(|comment| comment.at);
    commented
        .chain(committed)
        .chain(forced)
        .max()
        .unwrap_or_default()
}
