//! Sends all that a reviewer has to say of one layer, as one review.

use qrspi_model::{
    Error, LayerName, LineComment, NewReview, Oid, Result, Thread, ThreadId, TicketId, Verdict,
};

use super::review::ReviewRequest;
use crate::engine::Engine;
use crate::view::{OpenLayer, TicketView};

/// A review of one layer, with comments on its lines and replies in its threads.
#[derive(Clone, Debug)]
pub struct WholeReview {
    /// The layer.
    pub layer: LayerName,
    /// The head that was read. The review is refused if the layer has another.
    pub head: Oid,
    /// What the reviewer decides.
    pub verdict: Verdict,
    /// What they say of the whole.
    pub message: String,
    /// What they say of single lines.
    pub comments: Vec<LineComment>,
    /// What they add to threads.
    pub replies: Vec<(ThreadId, String)>,
    /// The threads that they find settled.
    pub resolved: Vec<ThreadId>,
    /// The layers that they know a change request would discard. It is refused if it would discard
    /// any other.
    pub discards: Vec<LayerName>,
}

impl Engine {
    /// Gives a review. All of it is checked before any is sent. If sending fails halfway, it can be
    /// sent again, and nothing is said twice.
    pub fn send_review(&self, ticket: &TicketId, whole: &WholeReview) -> Result<()> {
        self.runner.refuse_agents()?;
        let has_parts =
            !(whole.comments.is_empty() && whole.replies.is_empty() && whole.resolved.is_empty());
        let may_be_empty = match whole.verdict {
            Verdict::Approve => true,
            Verdict::RequestChanges => !whole.comments.is_empty(),
            Verdict::Comment => has_parts,
        };
        let body = self.checked_message(&whole.message, may_be_empty)?;
        let view = self.read(ticket)?;
        let open = self.layer_as_read(&view, whole)?;

        let mut comments = whole.comments.clone();
        for comment in &mut comments {
            self.layer_with_line(&view, Some(whole.layer), &comment.path, comment.line)?;
            comment.body = self.checked_message(&comment.body, false)?;
        }
        let mut replies = Vec::new();
        for (id, text) in &whole.replies {
            let text = self.checked_message(text, false)?;
            let last = thread_of(open, id)?.comments.last();
            if last.is_none_or(|last| last.body != text) {
                replies.push((id, text));
            }
        }
        let resolved = whole.resolved.iter().map(|id| thread_of(open, id));
        let resolved: Vec<_> = resolved.collect::<Result<_>>()?;

        let forge = &self.services.forge;
        for (id, text) in replies {
            forge.comment(open.pr_ref, Some(id), &text)?;
        }
        for thread in resolved.iter().filter(|thread| !thread.resolved) {
            forge.resolve_thread(open.pr_ref, &thread.id)?;
        }
        if whole.verdict == Verdict::Comment && body.is_empty() && comments.is_empty() {
            return Ok(());
        }
        let review = NewReview {
            verdict: whole.verdict,
            head: whole.head.clone(),
            body,
            at: None,
        };
        self.submit(&view, open, review, &comments)
    }

    /// The layer under review, if the review would do what the reviewer was shown.
    fn layer_as_read<'a>(
        &self,
        view: &'a TicketView,
        whole: &WholeReview,
    ) -> Result<OpenLayer<'a>> {
        let layer = whole.layer;
        let open = view.open_layers().find(|open| open.status.name == layer);
        let open = open.ok_or_else(|| {
            Error::stale(format!("{layer} is no longer open for review"))
                .hint("see where the ticket stands")
        })?;
        if open.status.head != whole.head {
            let [read, now] = [&whole.head, &open.status.head].map(Oid::short);
            return Err(
                Error::stale(format!("{layer} has changed since you read it"))
                    .because(format!("it went from {read} to {now}"))
                    .hint("read it again"),
            );
        }
        let discards = view.discarded_by_change_request(layer);
        let is_unknown = |layer| !whole.discards.contains(layer);
        if whole.verdict == Verdict::RequestChanges && discards.iter().any(is_unknown) {
            let discards = LayerName::list(&discards);
            return Err(Error::stale(format!("this would now discard {discards}"))
                .hint("read it again, and send it if you still mean it"));
        }
        let request = ReviewRequest {
            verdict: whole.verdict,
            message: String::new(),
            layer: Some(layer),
            at: None,
            head: Some(whole.head.to_string()),
        };
        self.layers_to_review(view, &request)?;
        Ok(open)
    }
}

fn thread_of<'a>(open: OpenLayer<'a>, id: &ThreadId) -> Result<&'a Thread> {
    let mut threads = open.pr.threads.iter();
    threads.find(|thread| thread.id == *id).ok_or_else(|| {
        Error::stale(format!("{} has no thread {id}", open.status.name)).hint("read it again")
    })
}
