//! Carries out `land`: puts the stack on trunk, or in the one PR that will take it there.

mod commits;
mod offer;
mod taken_out;

use qrspi_model::{
    Change, Error, ErrorKind, Forge, Land, LandStep, LayerName, Merge, MergeOutcome, MergeRequest,
    Oid, PrRef, Refusal, Result, Route, Snapshot, Task, TrunkPush, Work,
};
use qrspi_persist::LeaseMode;
use qrspi_resolver::confirms_merge;

use self::commits::TrunkCommits;
use crate::task::TicketContext;

/// `read_again` gives a fresh snapshot of the ticket.
pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    land: &Land,
    read_again: &dyn Fn() -> Result<Snapshot>,
) -> Result<()> {
    let Some(top) = land.merges.last() else {
        return Ok(());
    };
    let commits = TrunkCommits { cx, land, top };
    let merge = |pr: &PrRef, head: &Oid, expected, message| {
        let request = MergeRequest {
            pr: pr.clone(),
            head: head.clone(),
            base: cx.ledger().trunk,
            expected,
            method: land.method,
            message,
        };
        merge_with(cx, land, (top, pr), read_again, || forge.merge(&request))
    };
    match &land.step {
        LandStep::MergePrs => {
            let numbers = land.merges.iter().map(|merge| merge.pr.number).collect();
            merge(
                &top.pr,
                &top.head,
                numbers,
                commits.message_of(std::slice::from_ref(top), &top.pr)?,
            )
        }
        LandStep::MergeHead { pr, head } => {
            merge(pr, head, vec![pr.number], commits.message_of_all(pr)?)
        }
        LandStep::Offer { onto, routes } => offer::run(&commits, forge, onto, routes),
        LandStep::Push { onto } => {
            let landing = commits.write(Route::Push, onto)?;
            let prs = land
                .merges
                .iter()
                .map(|it| (it.pr.clone(), it.head.clone()));
            let push = TrunkPush {
                trunk: cx.ledger().trunk,
                from: onto.clone(),
                to: landing.head.clone(),
                prs: prs.collect(),
            };
            cx.writer.record(Change::LandingBegun(landing));
            if push.to == push.from {
                // Trunk has all of it already, and the next snapshot shows that.
                return cx.writer.flush();
            }
            let push = || forge.push_to_trunk(&push).map(|()| MergeOutcome::Merged);
            merge_with(cx, land, (top, &top.pr), read_again, push)
        }
    }
}

/// Counts the attempt, looks once more, and then has `merge` land the `top` layer in this `pr`.
fn merge_with(
    cx: &TicketContext<'_>,
    land: &Land,
    (top, pr): (&Merge, &PrRef),
    read_again: &dyn Fn() -> Result<Snapshot>,
    merge: impl FnOnce() -> Result<MergeOutcome>,
) -> Result<()> {
    start(cx, land)?;
    let layers = land.layers();
    let pr = pr.clone();
    let trunk = cx.ledger().trunk;
    let change = match take_last_look(land, read_again).and_then(|()| merge()) {
        Ok(MergeOutcome::Merged) => Change::Merged { layers, pr, trunk },
        Ok(MergeOutcome::Queued) => Change::MergeQueued { layers, pr, trunk },
        Err(error) => return record_failure(cx, land, top, error),
    };
    cx.writer.record(change);
    cx.writer.release_lease()
}

fn start(cx: &TicketContext<'_>, land: &Land) -> Result<()> {
    let layers = land.layers();
    let change = Change::MergeStarted { layers };
    cx.writer.publish(LeaseMode::Keep, change, &[])
}

/// Reads everything once more. Taking the lease was time enough for a review to come in, or for
/// trunk to move.
fn take_last_look(land: &Land, read_again: &dyn Fn() -> Result<Snapshot>) -> Result<()> {
    if confirms_merge(read_again()?, land) {
        return Ok(());
    }
    Err(Error::stale("it has changed since it was read"))
}

/// A refusal becomes a wait. Only a real failure spends the attempt: an outage, a stale read or an
/// interrupt does not.
fn record_failure(cx: &TicketContext<'_>, land: &Land, top: &Merge, error: Error) -> Result<()> {
    let layers = land.layers();
    let task = Task::new(top.layer, Work::Land);
    let why = cx.runner.secrets.summarize(&error.to_string());
    match error.kind {
        ErrorKind::Refused => {
            let refusal = Refusal {
                head: top.head.clone(),
                approvals: land.approvals(),
                why,
            };
            cx.writer.record(Change::MergeRefused { layers, refusal });
            return cx.writer.release_lease();
        }
        ErrorKind::Failed => cx
            .writer
            .record(Change::AttemptFailed { task, problem: why }),
        _ => cx.writer.record(Change::AttemptRefunded { task }),
    }
    let names = LayerName::list(&layers);
    Err(error.while_doing(format!("can't merge {names} of {}", cx.ticket())))
}
