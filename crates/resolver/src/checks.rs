//! Whether a layer's checks have passed.

use qrspi_model::{
    Cause, Check, CheckState, Layer, LayerFacts, Ledger, PullRequest, Snapshot, Timestamp,
};

use crate::voice::is_writer;

/// How a PR's checks stand.
#[derive(Default)]
pub(crate) struct Checks<'a> {
    /// Why they are not a pass.
    pub causes: Vec<Cause>,
    /// The runs that failed for good, and are the agent's to mend.
    pub failed: Vec<&'a Check>,
    /// What to run again first, in case it is flaky.
    pub reruns: Vec<String>,
}

/// The key under which a head's one re-run is noted.
pub(crate) fn rerun_key(pr: &PullRequest) -> String {
    format!("rerun-{}", pr.head)
}

impl<'a> Checks<'a> {
    pub fn judge(
        snapshot: &Snapshot,
        ledger: &Ledger,
        layer: &Layer,
        facts: &LayerFacts,
        pr: &'a PullRequest,
    ) -> Self {
        let mut checks = Self::default();
        let layer_name = facts.name;
        let grace = snapshot.policy.check_grace_seconds;
        let in_state = |state| pr.checks.iter().filter(move |check| check.state == state);
        let names = |checks: &[&Check]| {
            checks
                .iter()
                .map(|check| check.name.clone())
                .collect::<Vec<_>>()
        };
        let running: Vec<_> = in_state(CheckState::Pending).collect();
        let failed: Vec<_> = in_state(CheckState::Failed).collect();

        if !running.is_empty() {
            checks.causes.push(Cause::ChecksRunning {
                layer: layer_name,
                names: names(&running),
            });
        }
        let rerun_at = ledger.once.get(&rerun_key(pr));
        // Just after a re-run is asked for, the forge may still show the old failure.
        let restarting = rerun_at
            .map(|at| at.plus(grace))
            .filter(|until| snapshot.now < *until);
        if let Some(until) = restarting.filter(|_| !failed.is_empty()) {
            checks.causes.push(Cause::ChecksMayStart {
                layer: layer_name,
                until,
            });
        } else if !failed.is_empty() {
            checks.causes.push(Cause::ChecksFailed {
                layer: layer_name,
                names: names(&failed),
            });
            if rerun_at.is_none() {
                checks.reruns = failed
                    .iter()
                    .filter_map(|check| check.rerun.clone())
                    .collect();
                checks.reruns.sort();
                checks.reruns.dedup();
            }
            if checks.reruns.is_empty() {
                checks.failed = failed;
            } else if !running.is_empty() {
                // A forge runs nothing again while the rest is still going.
                checks.reruns.clear();
            }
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
                layer: layer_name,
                names: missing,
            });
        } else if pr.checks.is_empty() && snapshot.forge.has_checks {
            let until = pushed_by(snapshot, layer, facts, pr)
                .max(pr.opened_at)
                .plus(grace);
            if snapshot.now < until {
                checks.causes.push(Cause::ChecksMayStart {
                    layer: layer_name,
                    until,
                });
            }
        }
        checks
    }
}

/// A time by which the head had been pushed.
fn pushed_by(
    snapshot: &Snapshot,
    layer: &Layer,
    facts: &LayerFacts,
    pr: &PullRequest,
) -> Timestamp {
    let head = &facts.span.head;
    if let Some(revision) = layer
        .latest()
        .filter(|revision| revision.span.head == *head)
    {
        return revision.at;
    }
    // A forge does not say when somebody else's plain push came. But an approval of it came later.
    let committed = facts
        .versions
        .get(head)
        .map(|version| version.committed_at)
        .filter(|at| *at <= snapshot.now);
    let forced = pr.force_pushes.last().map(|push| push.at);
    let writers = pr
        .all_comments()
        .filter(|comment| is_writer(&comment.author));
    writers
        .map(|comment| comment.at)
        .chain(committed)
        .chain(forced)
        .max()
        .unwrap_or_default()
}
