//! Adds writes to the outbox.

use qrspi_model::{LayerName, Ledger, OutboxItem, PrRef};

/// Adds `item`, unless it is there.
pub(super) fn enqueue(ledger: &mut Ledger, item: OutboxItem) {
    if !ledger.outbox.contains(&item) {
        ledger.outbox.push(item);
    }
}

/// Descriptions show heads, summaries and the whole stack, so they follow any change to a layer.
pub(super) fn describe(ledger: &mut Ledger) {
    if ledger.layers.iter().any(|layer| layer.pr.is_some()) {
        enqueue(ledger, OutboxItem::Describe);
    }
}

/// Asks for a review of `layer`, if it has a PR and there is somebody to ask.
pub(super) fn request_review(ledger: &mut Ledger, layer: LayerName, reviewers: &[String]) {
    if !reviewers.is_empty()
        && let Some(pr) = pr_of(ledger, layer)
    {
        enqueue(
            ledger,
            OutboxItem::RequestReview {
                pr,
                reviewers: reviewers.to_vec(),
            },
        );
    }
}

pub(super) fn pr_of(ledger: &Ledger, layer: LayerName) -> Option<PrRef> {
    ledger.layer(layer)?.pr.clone()
}
