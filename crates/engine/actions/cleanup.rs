//! Carries out `cleanup`: deletes what a landed ticket no longer needs, and marks it done.

use qrspi_git::RefUpdate;
use qrspi_model::{Change, Forge, LayerName, Ledger, Oid, PrChange, PrRef, Result};
use qrspi_persist::LeaseMode;

use super::submit::deliver_outbox;
use crate::task::TicketContext;

pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    branches: &[(LayerName, Oid)],
    close: &[PrRef],
) -> Result<()> {
    let repo = &cx.runner.repo;
    let layers = &cx.decision.layers;
    cx.runner.remove_worktrees(cx.ticket());
    repo.state().set_saved_edits(cx.ticket(), None)?;
    cx.unpublished().set_aside()?;

    for pr in close {
        forge.update(pr, &PrChange::Close)?;
    }
    if let Some(pr) = layers.iter().rev().find_map(|layer| layer.pr.clone()) {
        let text = landing_summary(&cx.ledger());
        cx.writer
            .publish(LeaseMode::Keep, Change::LandingSummarized { pr, text }, &[])?;
        deliver_outbox(cx, forge)?;
    }

    let deletions = deletions(cx, forge, branches)?;
    let approvers = layers
        .iter()
        .map(|layer| (layer.name, layer.approvers.clone()))
        .collect();
    cx.writer.publish(
        LeaseMode::Finish,
        Change::Finished { approvers },
        &deletions,
    )?;
    repo.pack_refs();
    repo.state().set_text(cx.ticket(), None)
}

/// Deletes those of `branches` that nobody is using, and warns of every branch that stays.
fn deletions(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    branches: &[(LayerName, Oid)],
) -> Result<Vec<RefUpdate>> {
    let mut deletions = Vec::new();
    for facts in cx
        .snapshot
        .layers
        .iter()
        .filter(|facts| facts.branch.is_some())
    {
        let branch = cx.ticket().branch(facts.name);
        let Some((_, tip)) = branches.iter().find(|(layer, _)| *layer == facts.name) else {
            cx.warn(format!(
                "{branch} stays, because it has commits that came after its merge"
            ));
            continue;
        };
        if cx.snapshot.clone.checked_out.contains(&facts.name) {
            cx.warn(format!(
                "{branch} has landed, but stays because it is checked out"
            ));
        } else if forge.is_targeted(&branch)? {
            cx.warn(format!(
                "{branch} has landed, but stays because an open PR is based on it"
            ));
        } else {
            deletions.push(RefUpdate::branch(&branch, Some(tip), None));
        }
    }
    Ok(deletions)
}

fn landing_summary(ledger: &Ledger) -> String {
    let Ledger {
        ticket,
        trunk,
        spend,
        ..
    } = ledger;
    let mut text = format!("{ticket} has landed on `{trunk}`, after {spend}.\n\n");
    text += "| Task | Cost |\n|---|---|\n";
    for (task, spend) in &ledger.spend_by_task {
        text += &format!("| {task} | {spend} |\n");
    }
    text
}
