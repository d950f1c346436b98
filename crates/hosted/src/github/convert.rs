//! Turns GitHub's account of a PR into the model's.

use qrspi_model::{
    Anchor, Author, Check, Comment, FeedbackId, ForcePush, Mergeability, PrState, PullRequest,
    Result, Review, ReviewState, Thread, ThreadId,
};
use serde_json::Value;

use super::pages::RawPr;
use super::queries::pull_requests::{
    DiffSide, EventNode, MergeStateStatus, MergeableState, Pr, PullRequestReviewDecision,
    PullRequestReviewState, PullRequestState, ReviewNode, ThreadNode, Who, WhoOn,
};
use super::queries::threads::{Note, NoteAuthorOn, PullRequestReviewCommentState};
use super::rules::Rules;
use crate::gaps::Gaps;
use crate::http::try_later;

/// What GitHub calls an account that was deleted.
pub(super) const GHOST: &str = "ghost";
/// What GitHub writes when its rules dismiss an approval. After a push it writes no message at all,
/// whereas a person must give one.
const LAPSE_MESSAGES: [&str; 2] = [
    "The base branch was changed.",
    "The merge-base changed after approval.",
];

/// Converts `raw`, given the comments of each of its threads in `notes`. Every author's `can_write`
/// is false, for the caller to fill in, and so are its gaps.
pub(super) fn pull_request(
    raw: RawPr,
    notes: Vec<Result<Vec<Note>>>,
    checks: Vec<Check>,
    rules: &Rules,
) -> (PullRequest, Gaps) {
    let RawPr {
        pr,
        lists,
        mut gaps,
    } = raw;
    let events = &lists.events.nodes;
    let mut threads = Vec::new();
    for (node, notes) in lists.threads.nodes.into_iter().zip(notes) {
        match notes {
            Ok(notes) => threads.extend(thread(node, notes)),
            Err(error) => gaps.add_about(format!("a thread on {}", node.path), &error),
        }
    }
    let comments = lists.comments.nodes.into_iter().map(|node| Comment {
        id: feedback_id("comment", node.full_database_id, &node.id),
        author: author(node.author.as_ref(), node.viewer_did_author),
        at: node.created_at.0,
        body: node.body,
        edited: node.last_edited_at.is_some(),
    });
    let mut reviews: Vec<_> = lists
        .reviews
        .nodes
        .into_iter()
        .filter_map(|node| review(node, events))
        .collect();
    // GitHub lists a review by when its draft was begun.
    reviews.sort_by_key(|review| review.comment.at);
    let native_stack = native_stack(&pr).unwrap_or_else(|| {
        gaps.add(try_later("the PRs of its stack"));
        Vec::new()
    });
    let requests = pr.review_requests.as_ref().map_or(0, |it| it.total_count);
    let converted = PullRequest {
        number: pr.number.unsigned_abs(),
        author: author(pr.author.as_ref(), pr.viewer_did_author),
        opened_at: pr.created_at.0,
        state: state(&pr, events),
        draft: pr.is_draft,
        reviews,
        comments: comments.collect(),
        force_pushes: events.iter().filter_map(force_push).collect(),
        requested: Vec::new(),
        unnamed_requests: requests.try_into().unwrap_or(0),
        checks,
        required_checks: rules.checks.clone(),
        mergeability: mergeability(&pr, rules, &threads),
        threads,
        native_stack,
        gaps: Vec::new(),
        cure: None,
        title: pr.title,
        body: pr.body,
        base: pr.base_ref_name,
        head: pr.head_ref_oid,
    };
    (converted, gaps)
}

pub(super) fn author(who: Option<&Who>, is_viewer: bool) -> Author {
    account(
        who.map(|who| (who.login.as_str(), who.on == WhoOn::Bot)),
        is_viewer,
    )
}

fn account(login_and_bot: Option<(&str, bool)>, is_viewer: bool) -> Author {
    let (login, bot) = login_and_bot.unwrap_or((GHOST, false));
    Author {
        login: login.trim_end_matches("[bot]").into(),
        bot,
        can_write: false,
        is_viewer,
    }
}

/// Each kind of feedback is numbered on its own, so the kind is part of the id.
fn feedback_id(kind: &str, database_id: Option<Value>, node_id: &str) -> FeedbackId {
    let id = match database_id {
        Some(Value::String(digits)) => digits,
        Some(number) => number.to_string(),
        None => node_id.to_owned(),
    };
    let id = id.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    FeedbackId(format!("{kind}-{id}"))
}

fn review(node: ReviewNode, events: &[EventNode]) -> Option<Review> {
    let is_dismissal_by_rule = |event: &EventNode| {
        let EventNode::ReviewDismissedEvent(event) = event else {
            return false;
        };
        event
            .review
            .as_ref()
            .is_some_and(|review| review.id == node.id)
            && event.previous_review_state == PullRequestReviewState::APPROVED
            && event
                .dismissal_message
                .as_deref()
                .is_none_or(|message| LAPSE_MESSAGES.contains(&message.trim()))
    };
    let state = match node.state {
        PullRequestReviewState::PENDING => return None,
        PullRequestReviewState::APPROVED => ReviewState::Approved,
        PullRequestReviewState::CHANGES_REQUESTED => ReviewState::ChangesRequested,
        PullRequestReviewState::DISMISSED if events.iter().any(is_dismissal_by_rule) => {
            ReviewState::Lapsed
        }
        PullRequestReviewState::DISMISSED => ReviewState::Dismissed,
        PullRequestReviewState::COMMENTED | PullRequestReviewState::Other(_) => {
            ReviewState::Commented
        }
    };
    let comment = Comment {
        id: feedback_id("review", node.full_database_id, &node.id),
        author: author(node.author.as_ref(), node.viewer_did_author),
        at: node.submitted_at.unwrap_or(node.created_at).0,
        body: node.body,
        edited: node.last_edited_at.is_some(),
    };
    Some(Review {
        comment,
        state,
        commit: node.commit.map(|commit| commit.oid),
    })
}

/// `None` for a thread that is only in the viewer's draft review.
fn thread(node: ThreadNode, notes: Vec<Note>) -> Option<Thread> {
    let published = notes
        .into_iter()
        .filter(|note| note.state != PullRequestReviewCommentState::PENDING);
    let comment = |note: Note| Comment {
        id: feedback_id("note", note.full_database_id, &note.id),
        author: account(
            note.author
                .as_ref()
                .map(|who| (who.login.as_str(), who.on == NoteAuthorOn::Bot)),
            note.viewer_did_author,
        ),
        at: note.published_at.unwrap_or(note.created_at).0,
        body: note.body,
        edited: note.last_edited_at.is_some(),
    };
    let comments: Vec<_> = published.map(comment).collect();
    if comments.is_empty() {
        return None;
    }
    let (first, last) = match node.line {
        Some(line) => (node.start_line, Some(line)),
        None => (node.original_start_line, node.original_line),
    };
    Some(Thread {
        id: ThreadId(node.id),
        path: node.path,
        line: last.and_then(|line| line.try_into().ok()),
        anchor: Anchor {
            first_line: first.and_then(|line| line.try_into().ok()),
            is_in_base: node.diff_side == DiffSide::LEFT,
            is_outdated: node.is_outdated && node.line.is_none(),
        },
        resolved: node.is_resolved,
        comments,
    })
}

fn state(pr: &Pr, events: &[EventNode]) -> PrState {
    match pr.state {
        PullRequestState::OPEN => PrState::Open,
        PullRequestState::MERGED => PrState::Merged {
            commit: pr.merge_commit.as_ref().map(|merge| merge.oid.clone()),
        },
        PullRequestState::CLOSED | PullRequestState::Other(_) => {
            // A base that is deleted after a person closed the PR is not why it is closed.
            let since_open = events
                .rsplit(|event| *event == EventNode::ReopenedEvent)
                .next()
                .unwrap_or_default();
            let lost_base = |event: &EventNode| {
                let EventNode::BaseRefDeletedEvent(event) = event else {
                    return false;
                };
                event
                    .base_ref_name
                    .as_ref()
                    .is_none_or(|name| *name == pr.base_ref_name)
            };
            let mut before_closing = since_open
                .iter()
                .take_while(|event| **event != EventNode::ClosedEvent);
            if before_closing.any(lost_base) {
                PrState::BaseDeleted
            } else {
                PrState::Closed
            }
        }
    }
}

fn force_push(event: &EventNode) -> Option<ForcePush> {
    let EventNode::HeadRefForcePushedEvent(push) = event else {
        return None;
    };
    Some(ForcePush {
        at: push.created_at.0,
        before: push.before_commit.as_ref().map(|commit| commit.oid.clone()),
        after: push.after_commit.as_ref().map(|commit| commit.oid.clone()),
    })
}

/// `None` if the stack was not shown whole.
fn native_stack(pr: &Pr) -> Option<Vec<u64>> {
    let Some(stack) = &pr.stack else {
        return Some(Vec::new());
    };
    if stack.entries.page_info.has_next_page {
        return None;
    }
    let mut open = Vec::new();
    for entry in stack.entries.nodes.as_ref()? {
        let entry = entry.as_ref()?;
        let member = entry.pull_request.as_ref()?;
        if member.state == PullRequestState::OPEN {
            open.push((entry.position, member.number.unsigned_abs()));
        }
    }
    open.sort_unstable();
    Some(open.into_iter().map(|(_, number)| number).collect())
}

fn mergeability(pr: &Pr, rules: &Rules, threads: &[Thread]) -> Mergeability {
    use MergeStateStatus as Status;
    let lacks_review = matches!(
        pr.review_decision,
        Some(
            PullRequestReviewDecision::REVIEW_REQUIRED
                | PullRequestReviewDecision::CHANGES_REQUESTED
        )
    );
    let lacks_resolution = rules.conversations && threads.iter().any(|thread| !thread.resolved);
    match (&pr.mergeable, &pr.merge_state_status) {
        _ if pr.is_in_merge_queue => Mergeability::Queued,
        (MergeableState::CONFLICTING, _) | (_, Status::DIRTY | Status::BEHIND) => {
            Mergeability::Behind
        }
        (MergeableState::UNKNOWN | MergeableState::Other(_), _) | (_, Status::UNKNOWN) => {
            Mergeability::Unknown
        }
        // The queue itself may be what blocks a direct merge. If it is not, joining it gives the
        // reason.
        (_, Status::BLOCKED) if pr.is_merge_queue_enabled && !lacks_review && !lacks_resolution => {
            Mergeability::Clear
        }
        (_, Status::BLOCKED) => {
            let base = pr
                .stack
                .as_ref()
                .map_or(&pr.base_ref_name, |stack| &stack.base_ref_name);
            let requested_changes =
                pr.review_decision == Some(PullRequestReviewDecision::CHANGES_REQUESTED);
            let needs_review = pr.review_decision != Some(PullRequestReviewDecision::APPROVED);
            Mergeability::Blocked(rules.explain(
                base,
                requested_changes,
                needs_review,
                lacks_resolution,
            ))
        }
        _ if pr.is_draft => Mergeability::Blocked("it is a draft".into()),
        (_, Status::CLEAN | Status::HAS_HOOKS | Status::UNSTABLE) => Mergeability::Clear,
        _ => Mergeability::Unknown,
    }
}
