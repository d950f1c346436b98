//! Adds, changes and discards layers.

use qrspi_model::{Layer, LayerName, LayerVersion, Ledger, OutboxItem, Revision, Timestamp};

use super::landing;
use super::outbox::{self, enqueue, pr_of};

/// Changes the layer called `name`, if there is one.
pub(super) fn edit(ledger: &mut Ledger, name: LayerName, edit: impl FnOnce(&mut Layer)) {
    if let Some(layer) = ledger.layers.iter_mut().find(|layer| layer.name == name) {
        edit(layer);
    }
}

/// Adds a version of a layer, and the layer too if it is new.
pub(super) fn add_revision(ledger: &mut Ledger, name: LayerName, revision: Revision) -> &mut Layer {
    let latest = ledger.layer(name).and_then(Layer::latest);
    if latest.is_none_or(|latest| latest.content != revision.content) {
        forget_tests(ledger, name, revision.foreign);
    }
    let layer = match ledger
        .layers
        .binary_search_by_key(&name, |layer| layer.name)
    {
        Ok(index) => &mut ledger.layers[index],
        Err(index) => ledger.layers.insert_mut(index, Layer::new(name)),
    };
    layer.revisions.push(revision);
    layer
}

/// Notes that the layer `edited` has other content, so that no earlier pass holds for what stands on
/// it. qrspi checks its own edits as it makes them, but nobody has checked a `foreign` one.
fn forget_tests(ledger: &mut Ledger, edited: LayerName, foreign: bool) {
    ledger.tested.clear();
    // The message for the whole change may tell of what is no longer there.
    ledger.message = None;
    for layer in &mut ledger.layers {
        let is_affected = layer.name > edited || (layer.name == edited && foreign);
        if is_affected && layer.name.slice().is_some() {
            layer.untested = true;
            // The plan may now say that one of those no longer holds.
            if foreign || edited.slice().is_none() {
                layer.also_done_when.clear();
            }
        }
    }
}

/// Adds a version that qrspi publishes at the time `now`.
pub(super) fn publish<'a>(
    ledger: &'a mut Ledger,
    version: &LayerVersion,
    now: Timestamp,
) -> &'a mut Layer {
    let revision = Revision {
        span: version.span.clone(),
        content: version.content.clone(),
        on: version.on,
        at: now,
        foreign: false,
    };
    add_revision(ledger, version.layer, revision)
}

/// Notes how the commands of a layer fail, if they do. Its PR is a draft for as long as they do.
pub(super) fn set_failing(ledger: &mut Ledger, name: LayerName, failing: Option<String>) {
    let was_draft = ledger
        .layer(name)
        .is_some_and(|layer| layer.failing.is_some());
    let draft = failing.is_some();
    edit(ledger, name, |layer| layer.failing = failing);
    if draft != was_draft
        && let Some(pr) = pr_of(ledger, name)
    {
        // The opposite write may still be waiting. Only the latest counts.
        let opposite = OutboxItem::Draft {
            pr: pr.clone(),
            draft: !draft,
        };
        ledger.outbox.retain(|item| *item != opposite);
        enqueue(ledger, OutboxItem::Draft { pr, draft });
    }
}

/// Throws the layers called `names` away. Their PRs are to be closed, with a comment that gives
/// the `reason`, and their branches deleted.
pub(super) fn discard(ledger: &mut Ledger, names: &[LayerName], reason: &str) {
    if !names.is_empty() {
        ledger.tested.clear();
        landing::stop(ledger);
    }
    let gone: Vec<_> = ledger
        .layers
        .extract_if(.., |layer| names.contains(&layer.name))
        .collect();
    for layer in gone.iter().rev() {
        let Some(latest) = layer.latest() else {
            continue;
        };
        ledger.discarded.insert(layer.name, latest.span.clone());
        if let Some(pr) = &layer.pr {
            let text = format!(
                "Closing this, because {reason}.\n\nIts commits are not lost: the last was {}.",
                latest.span.head.short()
            );
            outbox::close(ledger, pr, &text);
        }
    }
    // Branches go last. Deleting a base would close the PR on top of it with no word of why.
    for layer in gone.iter().rev() {
        enqueue(ledger, OutboxItem::DeleteBranch { layer: layer.name });
    }
}
