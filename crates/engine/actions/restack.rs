//! Carries out `restack`: moves layers onto their parents' tips.

use qrspi_git::{RefUpdate, is_declined};
use qrspi_model::{
    Change, Forge, LayerVersion, Move, ResolvedConflict, Restack, Result, Span, Stage, Work,
};
use qrspi_persist::{LeaseMode, replay_stack};

use super::{conflict, publish};
use crate::task::{ActionError, TicketContext};

/// Publishes the layers that move cleanly.
///
/// A conflict goes to the agent only once it is in the lowest layer to move. A person who has to
/// step in then finds that layer on top of a parent that will not move again.
pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    restack: &Restack,
) -> Result<(), ActionError> {
    let moved = replay_stack(&cx.objects, restack, None)?;
    match restack.moves.first() {
        Some(first) if moved.is_empty() => run_with_conflict(cx, forge, restack, first),
        _ => Ok(publish_clean(cx, restack, moved)?),
    }
}

/// Moves the stack onto trunk's tip before `stage` begins, as far as it moves cleanly.
pub(super) fn catch_up(cx: &TicketContext<'_>, restack: &Restack, stage: Stage) -> Result<()> {
    let moved = replay_stack(&cx.objects, restack, None)?;
    move_branches(cx, restack, moved, |moved, branches| {
        let change = Change::CaughtUp { stage, moved };
        cx.writer.publish(LeaseMode::Release, change, branches)
    })
}

fn publish_clean(
    cx: &TicketContext<'_>,
    restack: &Restack,
    moved: Vec<LayerVersion>,
) -> Result<()> {
    move_branches(cx, restack, moved, |moved, branches| {
        let change = Change::Restacked {
            onto: target_name(cx, restack),
            moved,
            conflict: None,
        };
        cx.writer.publish(LeaseMode::Release, change, branches)
    })?;
    // A result that was saved for a conflict is of no use once the conflict is gone.
    let saved_for = cx.snapshot.clone.saved_result.as_ref();
    if saved_for.is_some_and(|task| task.work == Work::Conflict) {
        cx.unpublished().set_aside()?;
    }
    Ok(())
}

fn run_with_conflict(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    restack: &Restack,
    first: &Move,
) -> Result<(), ActionError> {
    let result = conflict::resolve(cx, restack, first)?;
    let moved = replay_stack(&cx.objects, restack, Some(result.head.clone()))?;
    let layers: Vec<_> = moved.iter().map(|version| version.layer).collect();
    let conflict = ResolvedConflict {
        layer: first.layer,
        outcome: publish::outcome_of(cx, first.layer, &result)?,
        reviewers: restack.reviewers.clone(),
    };
    Ok(move_branches(cx, restack, moved, |moved, branches| {
        let change = Change::Restacked {
            onto: target_name(cx, restack),
            moved,
            conflict: Some(conflict.clone()),
        };
        publish::result(cx, forge, &layers, change, branches)
    })?)
}

/// Has `publish` give the branches the heads in `moved`. Where the remote refuses force pushes, each
/// gets the same tree in a merge of its new base. No such merge reaches trunk in a whole landing.
fn move_branches(
    cx: &TicketContext<'_>,
    restack: &Restack,
    moved: Vec<LayerVersion>,
    publish: impl Fn(Vec<LayerVersion>, &[RefUpdate]) -> Result<()>,
) -> Result<()> {
    let update = |(old, new): (&Move, &LayerVersion)| {
        let branch = cx.branch(new.layer);
        RefUpdate::branch(&branch, Some(&old.span.head), Some(&new.span.head))
    };
    let publish = |moved: Vec<LayerVersion>| {
        let branches: Vec<_> = restack.moves.iter().zip(&moved).map(update).collect();
        publish(moved, &branches)
    };
    match publish(moved.clone()) {
        Err(error) if is_declined(&error) && !moved.is_empty() => {
            publish(as_merges(cx, restack, moved)?)
        }
        outcome => outcome,
    }
}

fn as_merges(
    cx: &TicketContext<'_>,
    restack: &Restack,
    mut moved: Vec<LayerVersion>,
) -> Result<Vec<LayerVersion>> {
    let mut base = restack.onto.clone();
    for (old, version) in restack.moves.iter().zip(&mut moved) {
        let below = version
            .on
            .map_or_else(|| cx.ledger().trunk, |it| it.to_string());
        let message = format!("{}: Merge {below} into {}", cx.ticket(), version.layer);
        let parents = [old.span.head.clone(), base.clone()];
        let head = cx.objects.commit(&version.span.head, &parents, &message)?;
        if version.content == version.span.head {
            version.content = head.clone();
        }
        version.span = Span {
            base,
            head: head.clone(),
        };
        base = head;
    }
    Ok(moved)
}

fn target_name(cx: &TicketContext<'_>, restack: &Restack) -> String {
    restack
        .on
        .map_or_else(|| cx.ledger().trunk, |layer| layer.to_string())
}
