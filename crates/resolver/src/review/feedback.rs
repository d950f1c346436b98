//! Finds what reviewers have written, and which of it has not been answered.

use qrspi_model::{
    Comment, Feedback, FeedbackKind, Hold, Ledger, Lost, Policy, PullRequest, Review, ReviewState,
    Thread, ThreadContext, TypedVerdict, typed_verdict,
};

use super::approval::{GivenVerdict, Stance, Verdicts};
use super::trust::{AuthorRole, role_of, same_login};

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
    let id = verdict.comment.id.clone();
    Feedback::new(id, verdict.login(), kind, verdict.text)
}

/// All that writers have said on `pr`, answered or not, but for their approvals.
pub fn from_writers(policy: &Policy, pr: &PullRequest) -> Vec<Feedback> {
    let mut all = everything(policy, pr);
    all.retain(|feedback| feedback.kind != FeedbackKind::BotComment);
    all
}

/// All that writers and trusted bots have said on `pr`, answered or not, but for approvals.
pub(crate) fn everything(policy: &Policy, pr: &PullRequest) -> Vec<Feedback> {
    let is_said = |review: &&Review| {
        matches!(
            review.state,
            ReviewState::Commented | ReviewState::ChangesRequested
        )
    };
    let is_approval =
        |it: &&Comment| matches!(typed_verdict(&it.body), Some((TypedVerdict::Approve(_), _)));
    let reviews = pr.reviews.iter().filter(is_said).map(|it| &it.comment);
    let plain = reviews.chain(&pr.comments).filter(|it| !is_approval(it));
    let mut all: Vec<_> = plain
        .filter_map(|it| from_comment(policy, pr, it))
        .collect();
    for thread in &pr.threads {
        all.extend((0..thread.comments.len()).filter_map(|at| from_thread(policy, pr, thread, at)));
    }
    all
}

/// What writers have said with their approvals of `pr`, though they may have changed their minds.
pub(crate) fn with_approvals(policy: &Policy, pr: &PullRequest) -> Vec<Feedback> {
    let words = |review: &Review| {
        let comment = &review.comment;
        let text = match (review.state, typed_verdict(&comment.body)) {
            (_, Some((TypedVerdict::Approve(_), rest))) => rest,
            (ReviewState::Approved, _) => &comment.body,
            _ => "",
        };
        let text = text.trim();
        let is_by_writer = role_of(policy, pr, comment) == AuthorRole::Writer;
        let id = comment.id.clone();
        let author = &comment.author.login;
        (is_by_writer && !text.is_empty())
            .then(|| Feedback::new(id, author, FeedbackKind::Approval, text))
    };
    pr.reviews.iter().filter_map(words).collect()
}

/// The change requests, then the plain comments, and then the comments in threads.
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
    let mut add = |mut feedback: Feedback, follows: &dyn Fn(&Comment) -> bool| {
        let approval = approval_of(verdicts, &feedback.author).filter(|it| follows(it));
        feedback.follows_approval = approval.map(hold_on);
        all.push(feedback);
    };

    let review_texts = pr.reviews.iter().filter(|review| is_only_a_comment(review));
    for comment in review_texts
        .map(|review| &review.comment)
        .chain(&pr.comments)
    {
        if is_new(comment)
            && !is_typed_verdict(policy, pr, comment)
            && let Some(feedback) = from_comment(policy, pr, comment)
        {
            add(feedback, &|approval| may_follow(pr, comment, approval));
        }
    }

    for thread in &pr.threads {
        for (index, comment) in thread.comments.iter().enumerate() {
            // Resolving a bot's thread is how a person says that it needs nothing.
            let is_waved_off =
                |it: &Feedback| thread.resolved && it.kind == FeedbackKind::BotComment;
            if is_new(comment)
                && let Some(feedback) = from_thread(policy, pr, thread, index)
                && !is_waved_off(&feedback)
            {
                add(feedback, &|approval| comment.at >= approval.at);
            }
        }
    }
    all
}

/// The latest verdict of `login`, if that is an approval.
pub(crate) fn approval_of<'a>(verdicts: &Verdicts<'a>, login: &str) -> Option<&'a Comment> {
    let mut latest = verdicts.latest.iter();
    let verdict = latest.find(|verdict| same_login(verdict.login(), login))?;
    let approves = matches!(
        verdict.stance,
        Stance::Approves | Stance::LostApproval(Lost::Lapsed)
    );
    approves.then_some(verdict.comment)
}

/// The newest approval that stands.
pub(crate) fn newest_approval<'a>(verdicts: &Verdicts<'a>) -> Option<&'a Comment> {
    let mut latest = verdicts.latest.iter().rev();
    latest.find_map(|verdict| approval_of(verdicts, verdict.login()))
}

pub(crate) fn hold_on(approval: &Comment) -> Hold {
    Hold {
        by: approval.author.login.clone(),
        approval: approval.id.clone(),
    }
}

/// Whether `comment` may have been written after `approval`. Two reviews have the forge's order.
/// Otherwise only their times tell, and those may be the same.
fn may_follow(pr: &PullRequest, comment: &Comment, approval: &Comment) -> bool {
    let place = |comment: &Comment| pr.reviews.iter().position(|it| it.comment.id == comment.id);
    match (place(comment), place(approval)) {
        (Some(comment), Some(approval)) => comment.cmp(&approval).is_gt(),
        _ => comment.at >= approval.at,
    }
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
    match typed_verdict(&comment.body) {
        Some((TypedVerdict::Approve(_), _)) => true,
        Some((TypedVerdict::RequestChanges, _)) => {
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
    (!text.is_empty()).then(|| Feedback::new(comment.id.clone(), &comment.author.login, kind, text))
}

fn from_thread(
    policy: &Policy,
    pr: &PullRequest,
    thread: &Thread,
    index: usize,
) -> Option<Feedback> {
    let mut feedback = from_comment(policy, pr, &thread.comments[index])?;
    feedback.thread = Some(thread_context(policy, pr, thread, index));
    Some(feedback)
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
