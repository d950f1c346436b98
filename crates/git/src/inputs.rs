//! Names what a layer was built from: the ticket's words, and its documents.

use qrspi_model::{Layer, Ledger, Oid, Result, TicketId, TicketText};

use crate::Objects;

impl Objects<'_> {
    /// The hash of a ticket's words. White space and the ticks in a task list do not count.
    pub fn wording_of(&self, text: &TicketText) -> Result<Oid> {
        let body = text.body.replace("[x]", "[ ]").replace("[X]", "[ ]");
        let words = text.title.split_whitespace().chain(body.split_whitespace());
        self.fingerprint(Vec::from_iter(words).join(" ").as_bytes())
    }

    /// The tree of the folder of a ticket's documents in `commit`, if that has one.
    pub fn documents_in(&self, commit: &Oid, ticket: &TicketId) -> Option<Oid> {
        self.id_of(commit, ticket.artifact("").trim_end_matches('/'))
    }

    /// The tree of the folder of documents that the finished steps of `layer` were given.
    pub fn folder_given_to(&self, ledger: &Ledger, layer: &Layer) -> Option<Oid> {
        match &layer.given {
            Some(given) => Some(given.folder.clone()),
            None => self.documents_in(&layer.revisions.first()?.span.base, &ledger.ticket),
        }
    }
}
