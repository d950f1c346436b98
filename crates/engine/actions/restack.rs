//! Carries out `restack`: moves layers onto their parents' tips.

use qrspi_git::RefUpdate;
use qrspi_model::{
    Change, Forge, LayerVersion, Move, ResolvedConflict, Restack, Result, Stage, Work,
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
    let branches = branch_updates(cx, restack, &moved);
    cx.writer.publish(
        LeaseMode::Release,
        Change::CaughtUp { stage, moved },
        &branches,
    )
}

fn publish_clean(
    cx: &TicketContext<'_>,
    restack: &Restack,
    moved: Vec<LayerVersion>,
) -> Result<()> {
    let branches = branch_updates(cx, restack, &moved);
    let change = Change::Restacked {
        onto: target_name(cx, restack),
        moved,
        conflict: None,
    };
    cx.writer.publish(LeaseMode::Release, change, &branches)?;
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
    let branches = branch_updates(cx, restack, &moved);
    let conflict = Some(ResolvedConflict {
        layer: first.layer,
        outcome: publish::outcome_of(cx, &result),
        reviewers: restack.reviewers.clone(),
    });
    let change = Change::Restacked {
        onto: target_name(cx, restack),
        moved,
        conflict,
    };
    Ok(publish::result(cx, forge, &layers, change, &branches)?)
}

fn branch_updates(
    cx: &TicketContext<'_>,
    restack: &Restack,
    moved: &[LayerVersion],
) -> Vec<RefUpdate> {
    let update = |(old, new): (&Move, &LayerVersion)| {
        RefUpdate::branch(
            &cx.ticket().branch(new.layer),
            Some(&old.span.head),
            Some(&new.span.head),
        )
    };
    restack.moves.iter().zip(moved).map(update).collect()
}

fn target_name(cx: &TicketContext<'_>, restack: &Restack) -> String {
    restack
        .on
        .map_or_else(|| cx.ledger().trunk, |layer| layer.to_string())
}
