//! Adds writes to the outbox.

use qrspi_model::{LayerName, Ledger, OutboxItem, Policy, PrRef, Reply};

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

/// Posts `replies` on the PR of `layer`, and notes that what they answer has been handled.
pub(super) fn reply(ledger: &mut Ledger, layer: LayerName, replies: &[Reply]) {
    let Some(pr) = pr_of(ledger, layer) else {
        return;
    };
    for reply in replies {
        let comment = OutboxItem::Comment {
            pr: reply.pr.clone().unwrap_or_else(|| pr.clone()),
            thread: reply.thread.clone(),
            key: OutboxItem::reply_key(&reply.to),
            text: reply.text.clone(),
        };
        enqueue(ledger, comment);
        ledger.handled.insert(reply.to.clone());
    }
}

pub(super) fn label(ledger: &mut Ledger, pr: &PrRef, policy: &Policy) {
    if !policy.labels.is_empty() {
        let pr = pr.clone();
        let labels = policy.labels.clone();
        enqueue(ledger, OutboxItem::Label { pr, labels });
    }
}

/// Closes `pr`, after a comment that says why.
pub(super) fn close(ledger: &mut Ledger, pr: &PrRef, why: &str) {
    enqueue(ledger, OutboxItem::notice(pr.clone(), "closing", why));
    enqueue(ledger, OutboxItem::Close { pr: pr.clone() });
}

pub(super) fn pr_of(ledger: &Ledger, layer: LayerName) -> Option<PrRef> {
    ledger.layer(layer)?.pr.clone()
}
