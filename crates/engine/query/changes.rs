//! Reads what a layer changes, file by file: all of it, or what is new to its reviewer.

use qrspi_git::{FileChange, FileVersion};
use qrspi_model::{Oid, Result, Review, Revision, Span};

use crate::engine::Engine;
use crate::view::{OpenLayer, TicketView};

impl Engine {
    /// The files that `span` changes.
    pub fn file_changes(&self, span: &Span) -> Result<Vec<FileChange>> {
        self.repo().objects().file_changes(span)
    }

    /// The content of `file`, unless it has over `max_bytes`.
    pub fn content(&self, file: &FileVersion, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        self.repo().objects().content(file, max_bytes)
    }

    /// What has changed in `open` since the user last reviewed it; `None` if they never have.
    ///
    /// What they reviewed is first replayed on the layer's present base, so that a restack is no
    /// change. Where that conflicts, the difference shows how the conflict was settled.
    pub fn since_last_review(
        &self,
        view: &TicketView,
        open: OpenLayer<'_>,
    ) -> Result<Option<Span>> {
        let objects = self.repo().objects();
        let reviewed = self.last_reviewed(view, open);
        let Some(reviewed) = reviewed.filter(|it| objects.has(&it.span.head)) else {
            return Ok(None);
        };
        let labels = ["the new base", "what you reviewed"];
        let base: Oid = objects.merge(&reviewed.span, &open.span.base, labels)?.tree;
        let head = objects.tree(&open.span.head)?;
        Ok(Some(Span { base, head }))
    }

    fn last_reviewed<'a>(&self, view: &'a TicketView, open: OpenLayer<'_>) -> Option<&'a Revision> {
        let user = self.reviewer();
        let is_users = |review: &&Review| {
            let comment = &review.comment;
            let author = &comment.author;
            // On some forges, a reply in a thread comes as a review that says nothing else.
            let is_only_a_reply = view.snapshot.forge.moves_approvals
                && review.state == qrspi_model::ReviewState::Commented
                && comment.body.is_empty();
            (author.is_viewer || author.login.eq_ignore_ascii_case(&user))
                && !qrspi_model::is_marked(&comment.body)
                && !is_only_a_reply
        };
        let review = open.pr.reviews.iter().rfind(is_users)?;
        let mut revisions = view
            .snapshot
            .ledger()?
            .layer(open.status.name)?
            .revisions
            .iter();
        // A forge may move a review to a newer head, so a head that is younger than it can't count.
        revisions
            .clone()
            .find(|it| Some(&it.span.head) == review.commit.as_ref() && it.at <= review.comment.at)
            .or_else(|| revisions.rfind(|it| it.at < review.comment.at))
    }
}
