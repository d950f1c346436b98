//! The `submit` row: where the forge lags behind the ledger.

use qrspi_model::{Action, LayerState, Lost, Once, PrState, SubmitStep};

use crate::approval::Stance;
use crate::stack::{Stack, View};
use crate::table::Row;
use crate::{build, checks};

pub(crate) fn submit(stack: &Stack<'_>) -> Row {
    // Above a PR that a person closed, nothing is put right: they may be taking the stack apart.
    let standing = stack
        .live()
        .take_while(|view| view.state != LayerState::Closed);
    let mut chores = Vec::new();
    for view in standing {
        chores.extend(for_layer(stack, view));
        // A branch that has moved since its PR merged brings more with its new PR, perhaps the very layers above.
        if view
            .facts
            .branch
            .as_ref()
            .is_some_and(|tip| *tip != view.facts.span.head)
        {
            break;
        }
    }
    if chores.is_empty() && stack.live().all(|view| view.state != LayerState::Closed) {
        let is_new = |(key, _): &(String, Once)| !stack.ledger.once.contains_key(key);
        chores.extend(
            once(stack)
                .filter(is_new)
                .map(|(key, what)| SubmitStep::Once { key, what }),
        );
    }
    // A solo reviewer copies the head to approve from the description, so that follows a push of their own.
    let shows_old_head =
        stack.snapshot.policy.solo && stack.open().any(|(view, ..)| stack.was_pushed_to(view));
    (!chores.is_empty() || !stack.ledger.outbox.is_empty() || shows_old_head)
        .then_some(Ok(Action::Submit { chores }))
}

fn for_layer(stack: &Stack<'_>, view: &View<'_>) -> Vec<SubmitStep> {
    let layer = view.name;
    let ticket = &stack.snapshot.ticket;
    let base = || {
        stack.parent(layer).map_or_else(
            || stack.ledger.trunk.clone(),
            |parent| ticket.branch(parent.name),
        )
    };
    let restore = |view: &View<'_>| {
        view.facts.branch.is_none().then(|| SubmitStep::Restore {
            layer: view.name,
            head: view.facts.span.head.clone(),
        })
    };
    let mut chores = Vec::from_iter(restore(view));
    match view.record.pr.clone().zip(view.facts.pr.as_ref()) {
        Some((pr, read)) if read.is_open() => {
            chores.extend(
                Some(base())
                    .filter(|base| *base != read.base)
                    .map(|base| SubmitStep::Retarget { pr, base }),
            );
        }
        Some((pr, read)) if read.state == PrState::BaseDeleted => {
            // A PR reopens only onto the base that it had. Cleanup deletes that branch again.
            let lost_base = stack
                .layers
                .iter()
                .find(|lower| ticket.branch(lower.name) == read.base);
            chores.extend(
                lost_base
                    .filter(|lower| lower.state != LayerState::Building)
                    .and_then(restore),
            );
            chores.push(SubmitStep::Reopen { layer, pr });
        }
        // A PR that was merged into a dead branch is replaced at once: until then the layer's head can't move.
        old if old.is_some() || build::is_reviewable(stack, layer.stage()) => {
            let draft = view.record.failing.is_some();
            let reviewers = stack.reviewers(layer.stage()).to_vec();
            chores.push(SubmitStep::Open {
                layer,
                base: base(),
                draft,
                reviewers,
            });
        }
        _ => {}
    }
    chores
}

/// The chores that are done once, by key, whether or not they have been.
fn once<'a>(stack: &'a Stack<'_>) -> impl Iterator<Item = (String, Once)> + 'a {
    let asks = stack.open().flat_map(|(view, pr, _)| {
        view.verdicts
            .with(Stance::Approved(Lost::Lapsed))
            .map(move |said| {
                (
                    format!("ask-{}", said.comment.id),
                    Once::AskAgain {
                        pr: pr.clone(),
                        reviewer: said.login().into(),
                    },
                )
            })
    });
    let reruns = stack
        .open()
        .filter(|(view, ..)| !view.checks.reruns.is_empty() && view.record.failing.is_none());
    let reruns = reruns.map(|(view, _, read)| {
        (
            checks::rerun_key(read),
            Once::Rerun {
                reruns: view.checks.reruns.clone(),
            },
        )
    });
    asks.chain(reruns).chain(link(stack))
}

fn link(stack: &Stack<'_>) -> Option<(String, Once)> {
    let snapshot = stack.snapshot;
    if !(snapshot.policy.native_stack && snapshot.forge.has_stacks) {
        return None;
    }
    let numbers: Vec<_> = stack.open().map(|(_, pr, _)| pr.number).collect();
    let is_linked = stack
        .open()
        .all(|(.., read)| read.native_stack.starts_with(&numbers));
    // A forge links only a straight line of commits.
    let is_straight = stack
        .open()
        .skip(1)
        .all(|(view, ..)| view.facts.span.base == *stack.parent_tip(view.name));
    (numbers.len() > 1 && is_straight && !is_linked).then(|| {
        let key = numbers
            .iter()
            .fold("link".to_owned(), |key, number| format!("{key}-{number}"));
        (
            key,
            Once::Link {
                prs: stack.open().map(|(_, pr, _)| pr.clone()).collect(),
            },
        )
    })
}
