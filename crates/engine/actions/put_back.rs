//! Stops a whole landing, and gives the top layer's branch its own commits again.

use qrspi_git::RefUpdate;
use qrspi_model::{Change, Forge, Landing, Merge, Oid, Result, Route, Span};
use qrspi_persist::LeaseMode;

use super::outbox::deliver_outbox;
use crate::task::TicketContext;

/// `tip` is that of the branch that holds the landing's head, if one still does.
///
/// What a person has pushed on top of that head becomes an edit of the top layer. If it does not
/// apply there, their branch stays as it is.
pub(super) fn run(cx: &TicketContext<'_>, forge: &dyn Forge, tip: Option<Oid>) -> Result<()> {
    let Some(landing) = cx.ledger().landing else {
        return Ok(());
    };
    let mut updates = Vec::new();
    let mut is_all_moved = true;
    if let (Some(tip), Some(top)) = (&tip, landing.layers.last()) {
        let old = cx
            .snapshot
            .layer(top.layer)
            .and_then(|it| it.branch.as_ref());
        // A landing on a branch of its own has left the layer free to be revised.
        let own_head = old
            .filter(|_| landing.route == Route::OwnPr)
            .unwrap_or(&top.head);
        match head_to_restore(cx, &landing, top, (own_head, tip))? {
            Some(head) if Some(&head) != old => {
                let branch = cx.branch(top.layer);
                updates.push(RefUpdate::branch(&branch, old, Some(&head)));
            }
            Some(_) => {}
            None => is_all_moved = false,
        }
    }
    let pushed = tip.clone().filter(|tip| *tip != landing.head);
    cx.writer
        .publish(LeaseMode::Keep, Change::PutBack { pushed }, &updates)?;

    deliver_outbox(cx, forge)?;
    match landing.own_branch(&cx.ledger()) {
        Some(branch) if is_all_moved => {
            delete_own_branch(cx, &branch, &tip.unwrap_or(landing.head))
        }
        Some(branch) => cx.warn(format!("{branch} stays, because it has somebody's commits")),
        None => {}
    }
    Ok(())
}

/// A remote that refuses force pushes may well refuse this too, which does no harm.
pub(super) fn delete_own_branch(cx: &TicketContext<'_>, branch: &str, tip: &Oid) {
    let deletion = RefUpdate::branch(branch, Some(tip), None);
    if let Err(error) = cx.runner.repo.publish(&[deletion]) {
        cx.warn(format!("{branch} stays: {error}"));
    }
}

/// The layer's `own_head`, with whatever `tip` adds to the landing; `None` if that conflicts.
fn head_to_restore(
    cx: &TicketContext<'_>,
    landing: &Landing,
    top: &Merge,
    (own_head, tip): (&Oid, &Oid),
) -> Result<Option<Oid>> {
    let objects = &cx.objects;
    let ticket = cx.ticket();
    if landing.route == Route::Squash {
        // This branch only moves forward, so it gets back the documents that the landing left off.
        let left_off = cx
            .ledger()
            .left_off_trunk(cx.snapshot.policy.keep_artifacts);
        let tree = objects.with_paths_of(tip, own_head, &left_off)?;
        let message = format!("{ticket}: Put {} back under review", top.layer);
        return objects
            .commit(&tree, std::slice::from_ref(tip), &message)
            .map(Some);
    }
    if *tip == landing.head {
        return Ok(Some(own_head.clone()));
    }

    // The person may have brought a newer trunk in, which is no edit of theirs.
    let fork = objects.merge_base(tip, &cx.snapshot.trunk)?;
    let fork = fork.unwrap_or_else(|| landing.onto.clone());
    let Some(unedited) = objects.merge_cleanly(&span(&landing.onto, &landing.head), &fork)? else {
        return Ok(None);
    };
    if unedited == objects.tree(tip)? {
        return Ok(Some(own_head.clone()));
    }
    let Some(tree) = objects.merge_cleanly(&span(&unedited, tip), own_head)? else {
        return Ok(None);
    };
    if fork == landing.onto && objects.contains(tip, &landing.head)? {
        return objects
            .replay_as(&span(&landing.head, tip), own_head, &tree)
            .map(Some);
    }
    let mut message = format!("{ticket}: Keep what was pushed while it was landing\n\n");
    for author in objects.co_authors(&span(&fork, tip))? {
        message += &format!("Co-authored-by: {author}\n");
    }
    objects
        .commit(&tree, std::slice::from_ref(own_head), &message)
        .map(Some)
}

fn span(base: &Oid, head: &Oid) -> Span {
    Span {
        base: base.clone(),
        head: head.clone(),
    }
}
