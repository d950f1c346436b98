//! Puts a whole [`Decision`] together.

use qrspi_model::{
    Action, Cause, Decision, ExternalChanges, Land, Layer, LayerState, LayerStatus, Ledger,
    Progress, Snapshot, Timestamp, Work,
};

use crate::judge::judge;
use crate::{entry, table};

/// How soon to read again when the forge had not caught up with a push.
const FORGE_LAG_SECONDS: u64 = 2;

/// How soon to read again while checks run, or a merge queue works.
const CHECKS_SECONDS: u64 = 300;

/// Picks the next action for the ticket in `snapshot`.
pub fn resolve(snapshot: &Snapshot) -> Decision {
    let mut decision = match &snapshot.record {
        None => not_begun(snapshot),
        Some(record) if record.done => landed(snapshot, &record.ledger),
        Some(record) => in_flight(snapshot, &record.ledger),
    };
    // What was read may be halfway through the other process's action, so nothing else is reported.
    if snapshot.clone.locked {
        decision.action = Action::waiting(snapshot, vec![Cause::Locked]);
    }
    if let Some(wait) = decision.action.wait() {
        let ends = wait
            .causes
            .iter()
            .filter_map(|cause| may_end_at(cause, snapshot.now));
        decision.look_again = ends.min();
    }
    decision
}

/// Whether `land` is still what comes next, in a snapshot that was read after its attempt was
/// counted. This is the last look before a merge.
pub fn confirms_merge(mut snapshot: Snapshot, land: &Land) -> bool {
    if let Some(record) = &mut snapshot.record {
        // The attempt that was just counted is this one, and may be the last that is allowed.
        record
            .ledger
            .attempts
            .retain(|attempts| attempts.task.work != Work::Land);
    }
    matches!(resolve(&snapshot).action, Action::Land(now) if now == *land)
}

fn with_no_layers(action: Action) -> Decision {
    Decision {
        action,
        layers: Vec::new(),
        external: ExternalChanges::default(),
        progress: None,
        look_again: None,
        trusts_plan: true,
    }
}

fn not_begun(snapshot: &Snapshot) -> Decision {
    let mut decision = with_no_layers(entry::decide(snapshot));
    decision.external.wording = snapshot.wording.as_ref().map(|it| it.digest.clone());
    decision
}

fn in_flight(snapshot: &Snapshot, ledger: &Ledger) -> Decision {
    let stack = judge(snapshot, ledger);
    let action = table::decide(&stack);
    let layers = stack.statuses();
    Decision {
        action,
        trusts_plan: stack.trusts_plan(),
        layers,
        progress: stack.progress(),
        external: stack.external,
        look_again: None,
    }
}

fn landed(snapshot: &Snapshot, ledger: &Ledger) -> Decision {
    let status = |layer: &Layer| {
        Some(LayerStatus {
            name: layer.name,
            branch: ledger.branch(layer.name),
            head: layer.latest()?.span.head.clone(),
            pr: layer.pr.clone(),
            state: LayerState::Landed,
            approved: !layer.approvers.is_empty(),
            approvers: layer.approvers.clone(),
            causes: Vec::new(),
        })
    };
    let mut causes = vec![Cause::Landed];
    if let Some(problem) = ledger.broke_trunk.clone() {
        causes.push(Cause::BrokeTrunk { problem });
    }
    Decision {
        layers: ledger.layers.iter().filter_map(status).collect(),
        progress: Some(Progress::Done),
        ..with_no_layers(Action::waiting(snapshot, causes))
    }
}

/// When `cause` may go away with no person doing anything.
fn may_end_at(cause: &Cause, now: Timestamp) -> Option<Timestamp> {
    match cause {
        Cause::Leased { until }
        | Cause::Settling { until, .. }
        | Cause::AgentUnavailable { until, .. }
        | Cause::ApprovalsMayLapse { until, .. }
        | Cause::ChecksMayStart { until, .. } => Some(*until),
        Cause::ChecksExpected { until, .. } => Some(now.plus(CHECKS_SECONDS).min(*until)),
        Cause::Incomplete { .. } | Cause::MergeUnknown { .. } => Some(now.plus(FORGE_LAG_SECONDS)),
        Cause::ChecksRunning { .. }
        | Cause::ChecksMissing { .. }
        | Cause::Queued { .. }
        | Cause::TrunkKeepsMoving => Some(now.plus(CHECKS_SECONDS)),
        _ => None,
    }
}
