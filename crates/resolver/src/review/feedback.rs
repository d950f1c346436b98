//! Finds what reviewers have written that has not been answered.

use qrspi_model::{
    Comment, Feedback, FeedbackKind, Ledger, Policy, PullRequest, Review, ReviewState, Thread,
    ThreadContext,
};

use super::approval::{GivenVerdict, Verdicts};
use super::trust::{AuthorRole, Command, command, role_of, same_login};

/// The threads that hold a layer back: those that are unresolved, and have a trusted comment.
pub(crate) fn open_threads<'a>(
    policy: &'a Policy,
    pr: &'a PullRequest,
) -> impl Iterator<Item = &'a Thread> {
    let is_trusted = move |comment| {
        matches!(
            role_of(policy, pr, comment),
            AuthorRole::Writer | AuthorRole::TrustedBot
        )
    };
    pr.threads
        .iter()
        .filter(move |thread| !thread.resolved && thread.comments.iter().any(is_trusted))
}

pub(crate) fn from_verdict(verdict: &GivenVerdict<'_>, kind: FeedbackKind) -> Feedback {
    Feedback {
        id: verdict.comment.id.clone(),
        author: verdict.login().into(),
        kind,
        text: verdict.text.into(),
        thread: None,
    }
}

/// The change requests, then the plain comments, and then the comments in open threads.
pub(crate) fn unanswered(
    policy: &Policy,
    ledger: &Ledger,
    pr: &PullRequest,
    verdicts: &Verdicts<'_>,
) -> Vec<Feedback> {
    let is_new = |comment: &Comment| !ledger.handled.contains(&comment.id);
    let mut all = Vec::new();
    for request in verdicts
        .requests
        .iter()
        .filter(|request| is_new(request.comment))
    {
        all.push(from_verdict(request, FeedbackKind::ChangeRequest));
    }

    let review_texts = pr.reviews.iter().filter(|review| is_only_a_comment(review));
    for comment in review_texts
        .map(|review| &review.comment)
        .chain(&pr.comments)
    {
        if is_new(comment) && !is_typed_verdict(policy, pr, comment) {
            all.extend(from_comment(policy, pr, comment));
        }
    }

    for thread in open_threads(policy, pr) {
        for (index, comment) in thread.comments.iter().enumerate() {
            if is_new(comment)
                && let Some(mut feedback) = from_comment(policy, pr, comment)
            {
                feedback.thread = Some(thread_context(policy, pr, thread, index));
                all.push(feedback);
            }
        }
    }
    all
}

/// A bot gives no verdict, so its change request is read as a comment.
fn is_only_a_comment(review: &Review) -> bool {
    match review.state {
        ReviewState::Commented => true,
        ReviewState::ChangesRequested => review.comment.author.bot,
        _ => false,
    }
}

/// An `/approve` is no reason to start an agent, even where it does not count as an approval.
fn is_typed_verdict(policy: &Policy, pr: &PullRequest, comment: &Comment) -> bool {
    match command(&comment.body) {
        Some((Command::Approve(_), _)) => true,
        Some((Command::RequestChanges, _)) => {
            policy.solo && same_login(&comment.author.login, &pr.author.login)
        }
        None => false,
    }
}

fn from_comment(policy: &Policy, pr: &PullRequest, comment: &Comment) -> Option<Feedback> {
    let kind = match role_of(policy, pr, comment) {
        AuthorRole::Writer => FeedbackKind::Comment,
        AuthorRole::TrustedBot => FeedbackKind::BotComment,
        AuthorRole::Qrspi | AuthorRole::Stranger => return None,
    };
    let text = comment.body.trim();
    (!text.is_empty()).then(|| Feedback {
        id: comment.id.clone(),
        author: comment.author.login.clone(),
        kind,
        text: text.into(),
        thread: None,
    })
}

/// Where the comment at `index` stands in `thread`.
fn thread_context(
    policy: &Policy,
    pr: &PullRequest,
    thread: &Thread,
    index: usize,
) -> ThreadContext {
    let who_said_what = |comment: &Comment| match role_of(policy, pr, comment) {
        AuthorRole::Stranger => None,
        AuthorRole::Qrspi => Some(("qrspi".to_owned(), comment.text().to_owned())),
        AuthorRole::Writer | AuthorRole::TrustedBot => {
            Some((comment.author.login.clone(), comment.body.clone()))
        }
    };
    ThreadContext {
        id: thread.id.clone(),
        place: thread.place(),
        earlier: thread.comments[..index]
            .iter()
            .filter_map(who_said_what)
            .collect(),
    }
}
