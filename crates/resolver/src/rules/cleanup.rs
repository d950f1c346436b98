//! Decides `cleanup`, and which branches of a finished ticket may be deleted.

use qrspi_model::{Action, Layer, LayerState, Ledger, Oid, PrState, PullRequest, Revision};

use super::{Outcome, pending, test};
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let has_landed = stack
        .layers
        .iter()
        .all(|layer| layer.state == LayerState::Landed);
    if !has_landed || !pending::is_all_built(stack) {
        return None;
    }
    if let Some(test) = test::after_merge(stack) {
        return Some(Ok(test));
    }
    let mut branches = Vec::new();
    let mut close = Vec::new();
    for layer in &stack.layers {
        let Some(tip) = tip_to_delete(stack.ledger, layer) else {
            continue;
        };
        branches.push((layer.name, tip.clone()));
        // A stack that has landed whole leaves PRs open whose work is on trunk.
        if layer.facts.pr.as_ref().is_some_and(|pr| pr.is_open()) {
            close.extend(layer.record.pr.clone());
        }
    }
    close.reverse();
    Some(Ok(Action::Cleanup { branches, close }))
}

/// The tip of a landed layer's branch, if the branch holds nothing but what landed.
///
/// A branch that was pushed to after its merge holds somebody's work, and stays. But the push may
/// be a restack by qrspi, which a person's merge overtook.
fn tip_to_delete<'a>(ledger: &Ledger, layer: &LayerView<'a>) -> Option<&'a Oid> {
    let facts = layer.facts;
    let tip = facts.branch.as_ref()?;
    let is_restack = |known: &Revision| known.span.head == *tip && known.content == facts.content;
    let merged_it =
        |pr: &PullRequest| matches!(pr.state, PrState::Merged { .. }) && pr.head == *tip;
    let has_landed = *tip == facts.span.head
        || ledger.offered.contains_key(tip)
        || facts.pr.as_ref().is_some_and(merged_it)
        || layer.record.revisions.iter().any(is_restack);
    has_landed.then_some(tip)
}

/// Whether the branch of a finished ticket's `layer`, which `cleanup` had to leave at `tip`, may be
/// deleted now. It may if the ledger keeps that very commit.
pub fn is_prunable(ledger: &Ledger, layer: &Layer, tip: &Oid) -> bool {
    let is_latest = layer.latest().is_some_and(|it| it.span.head == *tip);
    is_latest || ledger.offered.contains_key(tip)
}
