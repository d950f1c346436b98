//! Tells whether a ticket's words have been changed since the work last followed them.

use qrspi_git::{Objects, Repo};
use qrspi_model::{Result, Snapshot, Tracker, Wording};

/// The wording of the ticket in `snapshot`, if its words were read and can be trusted.
pub(crate) fn read(
    repo: &Repo,
    objects: &Objects<'_>,
    tracker: &dyn Tracker,
    snapshot: &Snapshot,
) -> Result<Option<Wording>> {
    let Some(ticket) = snapshot
        .tracker
        .ticket()
        .filter(|it| it.tampered_by.is_none())
    else {
        return Ok(None);
    };
    let digest = objects.wording_of(&ticket.text)?;
    let followed = snapshot.ledger().map_or(&[][..], |it| &it.wordings);
    let mut is_edit = followed.last().is_some_and(|last| *last != digest);
    // An earlier wording in a checkout means that it is behind, unless it has had the latest too.
    if is_edit && tracker.reads_checkout() && followed.contains(&digest) {
        let copy = repo.state().text(&snapshot.ticket);
        let copied = copy.map(|text| objects.wording_of(&text)).transpose()?;
        is_edit = copied.as_ref() == followed.last();
    }
    // Trackers do not say when the words changed.
    let since = if is_edit && snapshot.policy.settle_seconds > 0 {
        repo.state()
            .first_seen(&snapshot.ticket, &digest, snapshot.now)?
    } else {
        snapshot.now
    };
    Ok(Some(Wording {
        digest,
        is_edit,
        since,
    }))
}
