//! What publishing an agent's result has in common, whatever the task.

use qrspi_git::{RefUpdate, TaskResult};
use qrspi_model::{
    Change, CheckFailure, Error, Forge, LayerName, LayerState, Note, PrRef, Result, TaskOutcome,
};
use qrspi_persist::{LeaseMode, write_logs};

use crate::task::TicketContext;

/// Publishes `change` with the `branches` that it moves, and ends the action.
///
/// It fails if the PR of one of `layers` was merged or closed while the agent ran, since that
/// layer's branch is then a dead end.
pub(super) fn result(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    layers: &[LayerName],
    change: Change,
    branches: &[RefUpdate],
) -> Result<()> {
    for head in branches.iter().filter_map(|update| update.new.as_ref()) {
        cx.unpublished().hold(head)?;
    }
    let prs = open_prs(cx, layers);
    confirm_open(cx, forge, &prs)?;
    let is_on_hosted_pr = !prs.is_empty() && !cx.runner.has_local_forge;
    // A restack has another way to try, if the remote refuses it.
    if is_on_hosted_pr && !branches.is_empty() || matches!(change, Change::Restacked { .. }) {
        cx.writer.publish(LeaseMode::Release, change, branches)?;
    } else {
        cx.writer.publish_soon(change, branches)?;
    }
    cx.once_pushed(|work| work.forget());
    Ok(())
}

/// What the `result` of a task on `layer` leaves for reviewers, made fit to be published.
pub(super) fn outcome_of(
    cx: &TicketContext<'_>,
    layer: LayerName,
    result: &TaskResult,
) -> Result<TaskOutcome> {
    let failure = result.failing.as_ref().map(|it| check_failure(cx, it));
    // Each action starts from another ledger commit, so that makes the note's key unique.
    let read_at = cx
        .snapshot
        .record
        .as_ref()
        .map_or("", |record| record.commit.short());
    let note = (!result.note.is_empty()).then(|| Note {
        key: format!("note-{read_at}"),
        text: cx.sanitize(&result.note),
    });
    let mut logs = None;
    if !result.logs.is_empty() {
        let earlier = cx.ledger().layer(layer).and_then(|it| it.logs.clone());
        let commit = write_logs(&cx.objects, cx.ticket(), earlier.as_ref(), &result.logs)?;
        cx.unpublished().hold(&commit)?;
        logs = Some(commit);
    }
    Ok(TaskOutcome {
        failure,
        note,
        logs,
        message: result.message.clone(),
        has_summary: result.has_summary,
    })
}

/// The `report` of a failed command, made fit to be published.
pub(super) fn check_failure(cx: &TicketContext<'_>, report: &str) -> CheckFailure {
    let report = cx.sanitize(report);
    CheckFailure {
        summary: cx.runner.secrets.summarize(&report),
        report,
    }
}

fn open_prs(cx: &TicketContext<'_>, layers: &[LayerName]) -> Vec<PrRef> {
    let statuses = layers.iter().filter_map(|name| cx.decision.layer(*name));
    let open = statuses.filter(|status| status.state == LayerState::Open);
    open.filter_map(|status| status.pr.clone()).collect()
}

fn confirm_open(cx: &TicketContext<'_>, forge: &dyn Forge, prs: &[PrRef]) -> Result<()> {
    if prs.is_empty() {
        return Ok(());
    }
    if cx.runner.has_local_forge {
        cx.fetch()?;
    }
    let open = forge.open_descriptions(prs)?;
    for pr in prs {
        if !open.contains_key(&pr.number) {
            return Err(Error::stale(format!("PR {} is no longer open", pr.number)));
        }
    }
    Ok(())
}
