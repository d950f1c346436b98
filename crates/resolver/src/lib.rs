//! Decides what to do about a ticket. [`resolve`] is a pure function: it has no I/O, clock or git, and time is an
//! input.
//!
//! Every judgement in qrspi is made here: whose word counts, what an approval covers, when to stop trying, and what
//! comes next.

mod approval;
mod build;
mod checks;
mod chores;
mod entry;
mod feedback;
mod land;
mod rework;
mod stack;
mod table;
mod voice;

use qrspi_model::{
    Action, Cause, Decision, ExternalChanges, LayerName, LayerState, LayerStatus, Progress, Record,
    Snapshot, Step, Timestamp, Wait,
};

use crate::stack::Stack;

/// How soon a read that the forge had not caught up with is worth repeating.
const SETTLE_SECONDS: u64 = 2;

/// Picks the next action for the ticket in `snapshot`.
pub fn resolve(snapshot: &Snapshot) -> Decision {
    let (action, layers, news, progress) = match &snapshot.record {
        None => (
            entry::decide(snapshot),
            Vec::new(),
            ExternalChanges::default(),
            None,
        ),
        Some(record) if record.done => (
            wait(snapshot, vec![Cause::Landed]),
            landed(record),
            ExternalChanges::default(),
            Some(Progress::Done),
        ),
        Some(record) => {
            let stack = Stack::new(snapshot, &record.ledger);
            (
                table::decide(&stack),
                stack.standings(),
                stack.news.clone(),
                stack.progress(),
            )
        }
    };
    let look_again = action.wait().and_then(|wait| {
        wait.causes
            .iter()
            .filter_map(|c| lifts_at(c, snapshot.now))
            .min()
    });
    // Under a deferred gate, the plan may still be only the agent's own word.
    let is_deferred = snapshot
        .record
        .as_ref()
        .is_some_and(|record| !record.ledger.pipeline.deferred.is_empty());
    let is_unapproved = |layer: &LayerStatus| {
        layer.name.slice().is_none() && layer.state == LayerState::Open && !layer.approved
    };
    let trusts_plan = !(is_deferred && layers.iter().any(is_unapproved));
    Decision {
        action,
        layers,
        news,
        progress,
        look_again,
        trusts_plan,
    }
}

/// The action that runs `step` on `layer` out of turn, because a person has asked for it, with attempts of its own.
///
/// It is `None` unless the layer is still to land and has been through that step. No gate is passed this way: the
/// result is new content, and needs approval like any other.
pub fn repeat(snapshot: &Snapshot, layer: LayerName, step: &Step) -> Option<Decision> {
    let record = snapshot.record.as_ref().filter(|record| !record.done)?;
    let stack = Stack::new(snapshot, &record.ledger);
    let action = table::out_of_turn(&stack, build::again(&stack, layer, step)?);
    Some(Decision {
        action,
        ..resolve(snapshot)
    })
}

fn wait(snapshot: &Snapshot, causes: Vec<Cause>) -> Action {
    Action::Wait(Wait::new(&snapshot.ticket, snapshot.now, causes))
}

fn landed(record: &Record) -> Vec<LayerStatus> {
    let standing = |layer: &qrspi_model::Layer| {
        Some(LayerStatus {
            name: layer.name,
            branch: record.ledger.ticket.branch(layer.name),
            head: layer.latest()?.span.head.clone(),
            pr: layer.pr.clone(),
            state: LayerState::Landed,
            approved: !layer.approvers.is_empty(),
            approvers: layer.approvers.clone(),
            causes: Vec::new(),
        })
    };
    record.ledger.layers.iter().filter_map(standing).collect()
}

/// When `cause` may go away with no person doing anything.
fn lifts_at(cause: &Cause, now: Timestamp) -> Option<Timestamp> {
    match cause {
        Cause::Leased { until }
        | Cause::Settling { until, .. }
        | Cause::AgentUnavailable { until, .. }
        | Cause::ChecksMayStart { until, .. } => Some(*until),
        Cause::Incomplete { .. } | Cause::MergeUnknown { .. } => Some(now.plus(SETTLE_SECONDS)),
        Cause::ChecksRunning { .. } | Cause::ChecksMissing { .. } | Cause::Queued { .. } => {
            Some(now.plus(300))
        }
        _ => None,
    }
}
