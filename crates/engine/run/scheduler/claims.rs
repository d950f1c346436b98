//! Keeps a repository's threads from handling one ticket at once, or on facts that are out of date.

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;
use qrspi_model::TicketId;

#[derive(Default)]
pub(super) struct Claims(Mutex<BTreeMap<TicketId, Claim>>);

enum Claim {
    Held,
    /// Free, and last handled on facts from this time.
    Free(Instant),
}

impl Claims {
    /// Claims `ticket`, unless it is held or was handled on facts newer than `read_at`.
    pub fn take(&self, ticket: &TicketId, read_at: Instant) -> bool {
        let mut claims = self.0.lock();
        match claims.get(ticket) {
            Some(Claim::Held) => false,
            Some(Claim::Free(as_of)) if *as_of > read_at => false,
            _ => {
                claims.insert(ticket.clone(), Claim::Held);
                true
            }
        }
    }

    pub fn free(&self, ticket: &TicketId, as_of: Instant) {
        self.0.lock().insert(ticket.clone(), Claim::Free(as_of));
    }

    pub fn is_held(&self, ticket: &TicketId) -> bool {
        matches!(self.0.lock().get(ticket), Some(Claim::Held))
    }
}
