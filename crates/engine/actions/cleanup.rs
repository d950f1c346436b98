//! Carries out `cleanup`: deletes what a landed ticket no longer needs, and marks it done.

use qrspi_git::{RefUpdate, is_declined};
use qrspi_model::{Change, Forge, LayerName, Ledger, Oid, PrRef, Result};
use qrspi_persist::{LeaseMode, Worktree};

use super::outbox::deliver_outbox;
use super::put_back;
use crate::task::TicketContext;

pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    branches: &[(LayerName, Oid)],
    close: &[PrRef],
) -> Result<()> {
    let repo = &cx.runner.repo;
    let layers = &cx.decision.layers;
    cx.runner.remove_worktrees(cx.ticket(), Worktree::retire);
    repo.state().set_saved_edits(cx.ticket(), None)?;
    cx.unpublished().set_aside()?;

    let ledger = cx.ledger();
    if let Some(pr) = landed_in(cx) {
        let change = Change::LandingSummarized {
            text: landing_summary(&ledger),
            close: close.to_vec(),
            closing_text: closing_text(cx, &ledger, &pr),
            pr,
        };
        cx.writer.lease_for_forge(Some(change))?;
        deliver_outbox(cx, forge)?;
    }
    if let Some(landing) = &ledger.landing
        && let Some(branch) = landing.own_branch(&cx.ledger())
    {
        put_back::delete_own_branch(cx, &branch, &landing.head);
    }

    let approvers = layers.iter().map(|it| (it.name, it.approvers.clone()));
    let finished = Change::Finished {
        approvers: approvers.collect(),
    };
    let finish = |deletions: &[RefUpdate]| {
        cx.writer
            .publish(LeaseMode::Finish, finished.clone(), deletions)
    };
    match finish(&deletions(cx, forge, branches)?) {
        Err(error) if is_declined(&error) => {
            finish(&[])?;
            cx.warn("its branches stay, because the remote refuses to delete them".into());
        }
        outcome => outcome?,
    }
    repo.pack_refs();
    repo.state().set_last_prs(cx.ticket(), &[])?;
    repo.state().set_text(cx.ticket(), None)
}

/// The PR in which the ticket landed, or its last part did.
pub(super) fn landed_in(cx: &TicketContext<'_>) -> Option<PrRef> {
    let own = cx.ledger().landing.and_then(|landing| landing.pr);
    own.or_else(|| cx.decision.layers.iter().rev().find_map(|it| it.pr.clone()))
}

/// What a PR is told that has landed in another one, `pr`.
fn closing_text(cx: &TicketContext<'_>, ledger: &Ledger, pr: &PrRef) -> String {
    let trunk = &ledger.trunk;
    let sign = if pr.url.is_some() { "#" } else { "PR " };
    let merged = cx
        .snapshot
        .landing
        .as_ref()
        .and_then(|it| it.merged_as.as_ref());
    let place = match merged {
        Some(merged) => format!(", in {sign}{}, up to {}", pr.number, merged.commit.short()),
        None => String::new(),
    };
    format!(
        "Closing this, because it has landed on `{trunk}` with the rest of {}{place}.",
        ledger.ticket
    )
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
        let branch = cx.branch(facts.name);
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
