//! How a layer stands, and what people did on it, in a few words. The terminal and the page say the
//! same.

use qrspi::TicketView;
use qrspi::model::{
    Cause, Comment, LayerState, LayerStatus, PullRequest, Reason, Review, ReviewState,
};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

pub fn notes_on(view: &TicketView, layer: &LayerStatus) -> Vec<(Tone, String)> {
    let is_asking = view.question().is_some_and(|it| it.0.layer == layer.name);
    let note = match layer.state {
        _ if is_asking => (Tone::Warn, "needs an answer".into()),
        LayerState::Building => (Tone::Plain, "being built".into()),
        LayerState::Closed => (Tone::Bad, "closed".into()),
        LayerState::Absorbed(lower) => (Tone::Plain, format!("merged into {lower}")),
        LayerState::Landed => (Tone::Good, "landed".into()),
        LayerState::Open => return notes_on_open(layer),
    };
    vec![note]
}

fn notes_on_open(layer: &LayerStatus) -> Vec<(Tone, String)> {
    let mut notes = Vec::new();
    if layer.approved {
        let approvers = layer.approvers.join(", ");
        notes.push((Tone::Good, format!("approved by {approvers}")));
    }
    let on_causes = layer.causes.iter().filter_map(note_on);
    notes.extend(on_causes.map(|(tone, words)| (tone, words.into())));
    notes.dedup();
    notes
}

fn note_on(cause: &Cause) -> Option<(Tone, &'static str)> {
    Some(match cause {
        Cause::ChangesRequested { .. } => (Tone::Bad, "changes requested"),
        Cause::NeedsApproval { .. } | Cause::NeedsLandingApproval { .. } => {
            (Tone::Warn, "needs review")
        }
        Cause::ApprovalInDoubt { .. } => (Tone::Warn, "in doubt"),
        Cause::Outdated { .. } => (Tone::Warn, "out of date"),
        Cause::Draft { .. } => (Tone::Warn, "draft"),
        Cause::OpenThread { .. } => (Tone::Warn, "open thread"),
        Cause::ChecksFailed { .. } => (Tone::Bad, "checks fail"),
        _ if cause.reason() == Reason::Checks => (Tone::Warn, "checks pending"),
        _ => return None,
    })
}

/// What was said on `pr` outside its threads, oldest first, each with what its author did.
pub fn conversation(pr: &PullRequest) -> Vec<(&Comment, &'static str)> {
    let reviews = pr.reviews.iter();
    let reviews = reviews.filter_map(|it| Some((&it.comment, verb_of(it)?)));
    let mut all: Vec<_> = reviews
        .chain(pr.comments.iter().map(|it| (it, "")))
        .collect();
    all.sort_by_key(|(comment, _)| comment.at);
    all
}

/// `None` if `review` only holds threads.
fn verb_of(review: &Review) -> Option<&'static str> {
    Some(match review.state {
        ReviewState::Approved => "approved",
        ReviewState::ChangesRequested => "requested changes",
        ReviewState::Dismissed | ReviewState::Lapsed => "gave a review that was dismissed",
        ReviewState::Commented if review.comment.body.is_empty() => return None,
        ReviewState::Commented => "",
    })
}
