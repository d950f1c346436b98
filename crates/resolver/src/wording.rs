//! Turns a change to the ticket's title or body into feedback on the lowest layer.

use qrspi_model::{Feedback, FeedbackId, FeedbackKind, Ledger, Oid, Snapshot, Wording};

use crate::review::feedback::{hold_on, newest_approval};
use crate::review::readiness::Review;

/// The ticket's new wording, if work has been done from another.
pub(crate) fn edit<'a>(snapshot: &'a Snapshot, ledger: &Ledger) -> Option<&'a Wording> {
    let wording = snapshot.wording.as_ref()?;
    (wording.is_edit && ledger.has_work()).then_some(wording)
}

/// The hash of the wording that the ledger should record, if no work has to follow it first.
pub(crate) fn to_record(snapshot: &Snapshot, ledger: &Ledger) -> Option<Oid> {
    let wording = snapshot.wording.as_ref()?;
    let is_new = ledger.wordings.is_empty() || wording.is_edit;
    (is_new && edit(snapshot, ledger).is_none()).then(|| wording.digest.clone())
}

/// The feedback that stands for the edit. It has none of the ticket's words, since it is published.
pub(crate) fn as_feedback(wording: &Wording, ledger: &Ledger, review: &Review<'_>) -> Feedback {
    let id = format!(
        "ticket-{}-{}",
        ledger.wordings.len(),
        wording.digest.short()
    );
    let text = "The ticket's title or body has changed.";
    Feedback {
        // Trackers do not say who edited, so whoever approved last is asked to look again.
        follows_approval: newest_approval(&review.verdicts).map(hold_on),
        ..Feedback::new(FeedbackId(id), "the ticket", FeedbackKind::TicketEdit, text)
    }
}
