//! Adds, changes and discards layers.

use qrspi_model::{
    CodeAccess, Footing, Layer, LayerName, LayerVersion, Ledger, OutboxItem, QuestionState,
    Revision, Timestamp,
};

use super::outbox::{self, enqueue, pr_of};
use super::questions;

/// Changes the layer called `name`, if there is one.
pub(super) fn edit(ledger: &mut Ledger, name: LayerName, edit: impl FnOnce(&mut Layer)) {
    if let Some(layer) = ledger.layers.iter_mut().find(|layer| layer.name == name) {
        edit(layer);
    }
}

/// Adds a version of a layer. A new layer goes on top, until it is arranged.
pub(super) fn add_revision(ledger: &mut Ledger, name: LayerName, revision: Revision) -> &mut Layer {
    let index = ledger.layers.iter().position(|layer| layer.name == name);
    let index = index.unwrap_or_else(|| {
        ledger.layers.push(Layer::new(name));
        ledger.layers.len() - 1
    });
    let latest = ledger.layers[index].latest();
    if latest.is_none_or(|latest| latest.content != revision.content) {
        note_new_content(ledger, index, revision.foreign);
    }
    let layer = &mut ledger.layers[index];
    layer.revisions.push(revision);
    layer
}

/// Notes that the layer at `index` has other content. qrspi checks its own edits as it makes them,
/// but nobody has checked a `foreign` one.
fn note_new_content(ledger: &mut Ledger, index: usize, foreign: bool) {
    let edited = &mut ledger.layers[index];
    let is_slice = edited.name.slice().is_some();
    edited.summary_is_old = is_slice;
    edited.revised_for.clear();
    // The plan, or a person, may now mean an earlier slice's command to fail.
    forget_tests(ledger, index + usize::from(!foreign), foreign || !is_slice);
    if is_slice {
        outdate_summaries(ledger);
    }
    let from_it: Vec<_> = ledger.layers[index..].iter().map(|it| it.name).collect();
    questions::settle(ledger, QuestionState::Lifted, |it| {
        from_it.contains(&it.layer)
    });
}

/// Notes that no earlier pass holds for the slices from the index `first` up. With `anew`, they
/// are held only to their own commands again.
fn forget_tests(ledger: &mut Ledger, first: usize, anew: bool) {
    ledger.tested.clear();
    for layer in ledger.layers.iter_mut().skip(first) {
        layer.untested = layer.name.slice().is_some();
        if anew {
            layer.also_done_when.clear();
        }
    }
}

/// Has the steps that sum up the slices run again. One that writes code would outdate itself.
fn outdate_summaries(ledger: &mut Ledger) {
    // The message for the whole change may tell of what is no longer there.
    ledger.message = None;
    let has_run = |name: &String| ledger.layers.iter().any(|it| it.steps.contains(name));
    let summaries = ledger
        .pipeline
        .finish
        .iter()
        .filter(|it| it.code != CodeAccess::Write);
    ledger.stale_steps = summaries
        .map(|it| it.name.clone())
        .filter(has_run)
        .collect();
}

/// Sorts the layers by stage, and the slices as `order` has them. Those that it lacks come first.
pub(super) fn arrange(ledger: &mut Ledger, order: &[LayerName]) {
    let place = |name| order.iter().position(|it| *it == name);
    let before: Vec<_> = ledger.layers.iter().map(|layer| layer.name).collect();
    ledger
        .layers
        .sort_by_key(|it| (it.name.stage(), place(it.name)));
    let mut pairs = ledger.layers.iter().zip(before);
    if let Some(first) = pairs.position(|(now, before)| now.name != before) {
        forget_tests(ledger, first, true);
    }
}

/// Records what the layer `name` was begun from, and puts it in its place.
pub(super) fn set_footing(ledger: &mut Ledger, name: LayerName, footing: &Footing) {
    let was_untested = ledger.layer(name).is_some_and(|layer| layer.untested);
    arrange(ledger, &footing.order);
    edit(ledger, name, |layer| {
        layer.given.clone_from(&footing.given);
        // It was built and checked in that place.
        layer.untested = was_untested;
    });
}

/// Follows a plan that has `dropped` some slices, and has the rest in this `order`.
pub(super) fn rearrange(ledger: &mut Ledger, dropped: &[LayerName], order: &[LayerName]) {
    outdate_summaries(ledger);
    if let Some(first) = ledger
        .layers
        .iter()
        .position(|it| dropped.contains(&it.name))
    {
        forget_tests(ledger, first, true);
    }
    discard(ledger, dropped, "the plan no longer has this slice");
    arrange(ledger, order);
    outbox::describe(ledger);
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
    edit_draft(ledger, name, |layer| layer.failing = failing);
}

/// Changes the layer called `name`, and has its PR follow if that makes it a draft, or ready.
pub(super) fn edit_draft(ledger: &mut Ledger, name: LayerName, change: impl FnOnce(&mut Layer)) {
    let is_draft = |ledger: &Ledger| ledger.layer(name).is_some_and(Layer::is_draft);
    let was_draft = is_draft(ledger);
    edit(ledger, name, change);
    let draft = is_draft(ledger);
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

/// Forgets the landing, if there is one, and closes its own PR.
pub(super) fn stop_landing(ledger: &mut Ledger) {
    let Some(landing) = ledger.landing.take() else {
        return;
    };
    if let Some(pr) = landing.pr {
        let text = "Closing this, because it no longer holds what is to land.";
        outbox::close(ledger, &pr, text);
    }
    outbox::describe(ledger);
}

/// Throws the layers called `names` away. Their PRs are to be closed, with a comment that gives
/// the `reason`, and their branches deleted.
pub(super) fn discard(ledger: &mut Ledger, names: &[LayerName], reason: &str) {
    if !names.is_empty() {
        ledger.tested.clear();
        stop_landing(ledger);
    }
    questions::settle(ledger, QuestionState::Closed, |it| {
        names.contains(&it.layer)
    });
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
