//! Judges whether the forge's checks on a PR have passed.

use qrspi_model::{
    Cause, Check, CheckState, Layer, LayerFacts, LayerName, Ledger, PullRequest, Snapshot,
    Timestamp,
};

use super::trust::is_writer;

/// How a PR's checks stand.
#[derive(Default)]
pub(crate) struct Checks<'a> {
    /// Why they are not a pass.
    pub causes: Vec<Cause>,
    /// The runs that failed for good, and are the agent's to mend.
    pub failed: Vec<&'a Check>,
    /// The runs to repeat first, in case they are flaky.
    pub reruns: Vec<String>,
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

        let is_absent = |name: &&String| pr.checks.iter().all(|check| check.name != **name);
        let missing: Vec<_> = pr
            .required_checks
            .iter()
            .filter(is_absent)
            .cloned()
            .collect();
        if !missing.is_empty() {
            checks.causes.push(Cause::ChecksMissing {
                layer,
                names: missing,
            });
        } else if pr.checks.is_empty() && snapshot.forge.has_checks {
            let until = pushed_by(snapshot, record, facts, pr)
                .max(pr.opened_at)
                .plus(grace);
            if snapshot.now < until {
                checks.causes.push(Cause::ChecksMayStart { layer, until });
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
    record: &Layer,
    facts: &LayerFacts,
    pr: &PullRequest,
) -> Timestamp {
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
