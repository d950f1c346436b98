//! What reviewers have written that has not had its revision.

use qrspi_model::{
    Comment, Feedback, FeedbackKind, Ledger, Policy, PullRequest, ReviewState, Thread,
    ThreadContext,
};

use crate::approval::{Said, Verdicts};
use crate::voice::{Command, Voice, command, same_login, voice};

/// The threads that hold a layer back: unresolved, and with a trusted voice in them.
pub(crate) fn open_threads<'a>(
    policy: &'a Policy,
    pr: &'a PullRequest,
) -> impl Iterator<Item = &'a Thread> {
    let trusted = move |comment| matches!(voice(policy, pr, comment), Voice::Person | Voice::Bot);
    pr.threads
        .iter()
        .filter(move |thread| !thread.resolved && thread.comments.iter().any(trusted))
}

pub(crate) fn from_verdict(said: &Said<'_>, kind: FeedbackKind) -> Feedback {
    Feedback {
        id: said.comment.id.clone(),
        author: said.login().into(),
        kind,
        text: said.text.into(),
        thread: None,
    }
}

pub(crate) fn unhandled(
    policy: &Policy,
    ledger: &Ledger,
    pr: &PullRequest,
    verdicts: &Verdicts<'_>,
) -> Vec<Feedback> {
    let is_new = |comment: &Comment| !ledger.handled.contains(&comment.id);
    let from_comment = |comment: &Comment| {
        let kind = match voice(policy, pr, comment) {
            Voice::Person => FeedbackKind::Comment,
            Voice::Bot => FeedbackKind::BotComment,
            Voice::Ours | Voice::Stranger => return None,
        };
        let text = comment.body.trim();
        (is_new(comment) && !text.is_empty()).then(|| Feedback {
            id: comment.id.clone(),
            author: comment.author.login.clone(),
            kind,
            text: text.into(),
            thread: None,
        })
    };
    // A typed verdict is not also a comment. An `/approve` that does not count is no reason to start an agent either.
    let is_verdict = |comment: &Comment| match command(&comment.body) {
        Some((Command::Approve(_), _)) => true,
        Some((Command::RequestChanges, _)) => {
            policy.solo && same_login(&comment.author.login, &pr.author.login)
        }
        None => false,
    };

    let requests = verdicts.requests.iter().filter(|said| is_new(said.comment));
    let mut all: Vec<_> = requests
        .map(|said| from_verdict(said, FeedbackKind::ChangeRequest))
        .collect();
    let review_texts = pr.reviews.iter().filter(|review| match review.state {
        ReviewState::Commented => true,
        ReviewState::ChangesRequested => review.comment.author.bot,
        _ => false,
    });
    let plain = review_texts
        .map(|review| &review.comment)
        .chain(&pr.comments);
    all.extend(
        plain
            .filter(|comment| !is_verdict(comment))
            .filter_map(from_comment),
    );

    for thread in open_threads(policy, pr) {
        for (index, comment) in thread.comments.iter().enumerate() {
            let Some(feedback) = from_comment(comment) else {
                continue;
            };
            let speaker = |earlier: &Comment| match voice(policy, pr, earlier) {
                Voice::Stranger => None,
                Voice::Ours => Some(("qrspi".to_owned(), earlier.text().to_owned())),
                Voice::Person | Voice::Bot => {
                    Some((earlier.author.login.clone(), earlier.body.clone()))
                }
            };
            let earlier = thread.comments[..index]
                .iter()
                .filter_map(speaker)
                .collect();
            let context = ThreadContext {
                id: thread.id.clone(),
                place: thread.place(),
                earlier,
            };
            all.push(Feedback {
                thread: Some(context),
                ..feedback
            });
        }
    }
    all
}
