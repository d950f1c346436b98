//! Judges `qrspi undo`: the layers go back to the heads that they had before qrspi last moved them.

use std::collections::BTreeSet;

use qrspi_model::{
    Denied, Found, LastMove, Layer, LayerName, Ledger, Oid, RestoredLayer, Revision, Snapshot,
    Undo, UndoObstacle,
};

use crate::resolve::resolve;

pub(super) fn decide(
    snapshot: &Snapshot,
    ledger: &Ledger,
    last: &LastMove,
) -> Result<Undo, Denied> {
    take_back(snapshot, ledger, last).map_err(|obstacle| Denied::CannotUndo {
        log_line: last.log_line.clone(),
        obstacle,
    })
}

fn take_back(snapshot: &Snapshot, ledger: &Ledger, last: &LastMove) -> Result<Undo, UndoObstacle> {
    if let Some((layer, _)) = resolve(snapshot).external.pushed.first() {
        return Err(UndoObstacle::Pushed(*layer));
    }
    if ledger
        .landing
        .as_ref()
        .is_some_and(|it| it.offered_at.is_some())
    {
        return Err(UndoObstacle::Landing);
    }
    let moved = moved_layers(last);
    for merged in snapshot
        .layers
        .iter()
        .filter(|facts| facts.found != Found::Alone)
    {
        if moved.contains(&merged.name) || carries_merged_layer(&last.before, merged.name) {
            return Err(UndoObstacle::Merged(merged.name));
        }
    }

    let mut undo = Undo {
        undoes: last.log_line.clone(),
        back_to: last.commit_before.clone(),
        begun: last.before.begun,
        discarded: Vec::new(),
        restored: Vec::new(),
        stale_steps: last.before.stale_steps.clone(),
        order: last.before.layers.iter().map(|layer| layer.name).collect(),
    };
    for name in moved {
        // The branch is about to be overwritten, so the ledger must have what is on it.
        let tip = last.tips.get(&name);
        if tip.is_some() && tip != known_head(ledger, name) {
            return Err(UndoObstacle::Pushed(name));
        }
        let revision = revision_to_restore(last, name)?;
        match last.before.layer(name).zip(revision) {
            Some((layer, revision)) => undo.restored.push(restored(layer, revision)),
            None => undo.discarded.push(name),
        }
    }
    Ok(undo)
}

/// The layers that the write made, moved, discarded or gave another log.
fn moved_layers(last: &LastMove) -> BTreeSet<LayerName> {
    let before = last.before.results();
    let after = last.after.results();
    let names = before.keys().chain(after.keys()).copied();
    names
        .filter(|name| before.get(name) != after.get(name))
        .collect()
}

/// Whether the stack in `before` was still built on top of the layer `merged`.
///
/// That is false if `merged` was the top layer, or if a higher layer had already been restacked off
/// it. Going back to `before` then does not bring the merged commits back.
fn carries_merged_layer(before: &Ledger, merged: LayerName) -> bool {
    let mut above = before
        .layers
        .iter()
        .filter(|layer| before.is_below(merged, layer.name))
        .peekable();
    let was_moved_off = |layer: &Layer| {
        let latest = layer.latest();
        latest.is_some_and(|it| it.on.is_none_or(|on| before.is_below(on, merged)))
    };
    above.peek().is_some() && !above.any(was_moved_off)
}

/// The newest head that `ledger` has for the layer `name`, whether that is in the stack or discarded.
fn known_head(ledger: &Ledger, name: LayerName) -> Option<&Oid> {
    let span = match ledger.layer(name) {
        Some(layer) => &layer.latest()?.span,
        None => ledger.discarded.get(&name)?,
    };
    Some(&span.head)
}

/// The version that the layer `name` had before the write, if it had one.
fn revision_to_restore(last: &LastMove, name: LayerName) -> Result<Option<Revision>, UndoObstacle> {
    if let Some(layer) = last.after.layer(name) {
        // A step that only wrote a log left the branch where it was.
        let before = last.before.layer(name);
        if before.is_some_and(|before| before.revisions.len() == layer.revisions.len()) {
            return Ok(layer.latest().cloned());
        }
        // The write may also have been the first to record a person's commit. The layer then goes
        // back to that commit, which the ledger before the write does not have.
        return match &layer.revisions[..] {
            [.., newest] if newest.foreign => Err(UndoObstacle::NotOurs(name)),
            [.., previous, _] => Ok(Some(previous.clone())),
            _ => Ok(None),
        };
    }

    // The write discarded the layer. If a person had pushed to it by then, their commit comes back
    // with it. That is new content, which no earlier approval covers.
    let mut revision = last.before.layer(name).and_then(Layer::latest).cloned();
    if let Some(revision) = &mut revision
        && let Some(span) = last.discarded.get(&name)
        && *span != revision.span
    {
        revision.span = span.clone();
        revision.content = span.head.clone();
        revision.foreign = true;
    }
    Ok(revision)
}

fn restored(layer: &Layer, revision: Revision) -> RestoredLayer {
    RestoredLayer {
        layer: layer.name,
        revision,
        pr: layer.pr.clone(),
        steps: layer.steps.clone(),
        failing: layer.failing.clone(),
        marks: layer.marks.clone(),
        logs: layer.logs.clone(),
        summary_is_old: layer.summary_is_old,
        given: layer.given.clone(),
        message: layer.message.clone(),
    }
}
