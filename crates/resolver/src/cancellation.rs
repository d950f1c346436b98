//! Follows a ticket's cancellation in the tracker.
//!
//! Clones can read different copies of a ticket's file, and a tracker can be down. So a
//! cancellation is recorded. One that all can read stands until all can read another status. One in
//! a checkout stands until `resume`, since switching branches is enough to hide it.

use qrspi_model::{Cancellation, ExternalChanges, Ledger, Snapshot, TicketStatus};

/// Notes in `external` a cancellation that `ledger` lacks, or that has been taken back.
pub(crate) fn note(snapshot: &Snapshot, ledger: &Ledger, external: &mut ExternalChanges) {
    let Some(ticket) = snapshot.tracker.ticket() else {
        return;
    };
    let is_shared = !snapshot.clone.has_own_status;
    match (&ticket.status, &ledger.cancelled) {
        (TicketStatus::Cancelled, None | Some(Cancellation::InCheckout)) if is_shared => {
            external.cancelled = Some(Cancellation::Shared);
        }
        (TicketStatus::Cancelled, None) => external.cancelled = Some(Cancellation::InCheckout),
        (TicketStatus::Cancelled | TicketStatus::Done, _) => {}
        (_, recorded) => {
            external.uncancelled = is_shared && *recorded == Some(Cancellation::Shared)
        }
    }
}

pub(crate) fn stands(ledger: &Ledger, external: &ExternalChanges) -> bool {
    external.cancelled.is_some() || (ledger.cancelled.is_some() && !external.uncancelled)
}
