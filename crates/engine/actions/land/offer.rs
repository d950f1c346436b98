//! Puts the head of a whole landing in a PR to trunk, where the forge's checks and rules judge it.

use qrspi_git::{RefUpdate, is_declined};
use qrspi_model::{Change, Forge, Landing, Oid, PrChange, Result, Route};
use qrspi_persist::LeaseMode;

use super::commits::TrunkCommits;

/// Tries each of `routes`, until the remote takes the push.
pub(super) fn run(
    commits: &TrunkCommits<'_, '_>,
    forge: &dyn Forge,
    onto: &Oid,
    routes: &[Route],
) -> Result<()> {
    let TrunkCommits { cx, land, top } = *commits;
    let Some((&route, fallbacks)) = routes.split_first() else {
        return Ok(());
    };
    let landing = commits.write(route, onto)?;
    if landing.tree == cx.objects.tree(onto)? {
        // Trunk has all of it already, and the next snapshot shows that.
        let head = onto.clone();
        let change = Change::LandingBegun(Landing { head, ..landing });
        return cx.writer.publish(LeaseMode::Release, change, &[]);
    }
    if cx
        .ledger()
        .landing
        .is_some_and(|it| it.offered_at.is_some())
    {
        return push(commits, landing);
    }

    cx.writer.record(Change::LandingBegun(landing.clone()));
    super::start(cx, land)?;
    // The new base comes first, since only the push starts the checks that trunk's PRs get.
    let retarget = PrChange::Base(cx.ledger().trunk);
    let mut outcome = forge
        .update(&top.pr, &retarget)
        .and_then(|()| push(commits, landing));
    for &route in fallbacks {
        if outcome.as_ref().is_err_and(is_declined) {
            // A squash needs nothing of trunk's, and so leaves the top layer easy to put back.
            let base = cx
                .snapshot
                .layer(land.merges[0].layer)
                .map(|it| &it.span.base);
            let onto = base.filter(|_| route == Route::Squash).unwrap_or(onto);
            outcome = commits
                .write(route, onto)
                .and_then(|landing| push(commits, landing));
        }
    }
    outcome.or_else(|error| super::record_failure(cx, land, top, error))
}

fn push(commits: &TrunkCommits<'_, '_>, landing: Landing) -> Result<()> {
    let TrunkCommits { cx, top, .. } = *commits;
    let head = Some(&landing.head);
    let update = match landing.own_branch(&cx.ledger()) {
        Some(branch) => RefUpdate::branch(&branch, None, head),
        None => RefUpdate::branch(&cx.branch(top.layer), commits.top_tip(), head),
    };
    let change = Change::LandingOffered(landing);
    cx.writer.publish(LeaseMode::Release, change, &[update])
}
