//! Carries out `land`: merges the bottom layer, or a native stack, into trunk.

use qrspi_agent::inputs::vars;
use qrspi_model::{
    Change, Error, ErrorKind, Forge, Land, LayerName, Merge, MergeOutcome, MergeRequest, Refusal,
    Result, Snapshot, Task, Work,
};
use qrspi_persist::LeaseMode;
use qrspi_resolver::confirms_merge;

use crate::task::TicketContext;

pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    land: &Land,
    read_again: &dyn Fn() -> Result<Snapshot>,
) -> Result<()> {
    let (Some(bottom), Some(top)) = (land.merges.first(), land.merges.last()) else {
        return Ok(());
    };
    let layers = land.layers();
    let request = merge_request(cx, land, top)?;
    cx.writer.publish(
        LeaseMode::Keep,
        Change::MergeStarted {
            layers: layers.clone(),
        },
        &[],
    )?;

    let outcome = take_last_look(land, read_again).and_then(|()| forge.merge(&request));
    let MergeRequest {
        pr, base: trunk, ..
    } = request;
    let change = match outcome {
        Ok(MergeOutcome::Merged) => Change::Merged { layers, pr, trunk },
        Ok(MergeOutcome::Queued) => Change::MergeQueued { layers, pr, trunk },
        Err(error) if error.kind == ErrorKind::Refused => {
            let why = cx.runner.secrets.summarize(&error.to_string());
            let refusal = Refusal {
                head: bottom.head.clone(),
                approvals: land.approvals(),
                why,
            };
            Change::MergeRefused { layers, refusal }
        }
        Err(error) => {
            cx.writer.record(failure(cx, bottom.layer, &error));
            let names = LayerName::list(&layers);
            return Err(error.while_doing(format!("can't merge {names} of {}", cx.ticket())));
        }
    };
    cx.writer.record(change);
    cx.writer.release_lease()
}

/// Reads everything once more. Taking the lease, or waiting for another ticket to land, was time
/// enough for a review to come in or for trunk to move.
fn take_last_look(land: &Land, read_again: &dyn Fn() -> Result<Snapshot>) -> Result<()> {
    if confirms_merge(read_again()?, land) {
        return Ok(());
    }
    Err(Error::stale("it has changed since it was read"))
}

/// Only a real failure spends the attempt. An outage, a stale read or an interrupt does not.
fn failure(cx: &TicketContext<'_>, bottom: LayerName, error: &Error) -> Change {
    let task = Task::new(bottom, Work::Land);
    match error.kind {
        ErrorKind::Failed => Change::AttemptFailed {
            task,
            problem: cx.runner.secrets.summarize(&error.to_string()),
        },
        _ => Change::AttemptRefunded { task },
    }
}

fn merge_request(cx: &TicketContext<'_>, land: &Land, top: &Merge) -> Result<MergeRequest> {
    let project = &cx.runner.project;
    let pr = cx
        .snapshot
        .layer(top.layer)
        .and_then(|facts| facts.pr.as_ref());
    let approvers = cx
        .decision
        .layer(top.layer)
        .map(|status| status.approvers.join(", "));
    let values = vars([
        ("ticket_id", cx.ticket().to_string()),
        ("layer", top.layer.to_string()),
        ("title", cx.sanitize(pr.map_or("", |pr| &pr.title))),
        ("pr", top.pr.number.to_string()),
        ("approvers", cx.sanitize(&approvers.unwrap_or_default())),
    ]);
    Ok(MergeRequest {
        pr: top.pr.clone(),
        head: top.head.clone(),
        base: cx.ledger().trunk,
        expected: land.merges.iter().map(|merge| merge.pr.number).collect(),
        method: project.config.forge.merge_method,
        message: project.templates.render("commits/merge.md", &values)?,
    })
}
