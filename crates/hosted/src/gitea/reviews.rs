//! Turns Gitea's reviews and line comments into the model's.

use qrspi_model::{Anchor, Author, Comment, FeedbackId, Review, ReviewState, Thread, ThreadId};

use super::records::{self, Event, Note, User};

/// The account that Gitea Actions writes as.
const ACTIONS_USER: i64 = -2;
/// What Gitea writes when a branch's rules dismiss an approval.
const LAPSE_MESSAGE: &str = "New commits pushed, approval review dismissed automatically";
const THREAD: &str = "thread-";

/// Who `user` is. `can_write` and `is_viewer` are false, for the caller to fill in.
pub(super) fn author(user: Option<&User>) -> Author {
    let login = user.map_or("Ghost", |user| &user.login).into();
    Author {
        login,
        bot: user.is_some_and(|user| user.id == ACTIONS_USER),
        can_write: false,
        is_viewer: false,
    }
}

pub(super) fn comment(event: &Event) -> Comment {
    Comment {
        id: FeedbackId(format!("comment-{}", event.id)),
        author: author(event.user.as_ref()),
        at: event.created_at.0,
        body: event.body.clone(),
        edited: event.updated_at > event.created_at,
    }
}

/// The submitted reviews, oldest first. The timeline has the time of submission, and the text as it
/// was last edited.
pub(super) fn reviews(records: &[records::Review], events: &[Event]) -> Vec<Review> {
    let event_of = |kind: &str, id| {
        events
            .iter()
            .rfind(|event| event.kind == kind && event.review_id == id)
    };
    let mut submitted: Vec<_> = records
        .iter()
        .filter(|review| review.is_submitted())
        .map(|review| (review, event_of("review", review.id)))
        .collect();
    submitted.sort_by_key(|(review, event)| {
        event.map_or((review.submitted_at, u64::MAX), |event| {
            (event.created_at, event.id)
        })
    });
    let mut reviews = Vec::new();
    for (index, &(review, event)) in submitted.iter().enumerate() {
        let is_replaced = submitted[index + 1..]
            .iter()
            .any(|(later, _)| later.is_verdict() && later.user_id() == review.user_id());
        let dismissal = event_of("dismiss_review", review.id);
        let comment = Comment {
            id: FeedbackId(format!("review-{}", review.id)),
            author: author(review.user.as_ref()),
            at: event.map_or(review.submitted_at.0, |event| event.created_at.0),
            body: event.map_or(&review.body, |event| &event.body).clone(),
            edited: event.is_some_and(|event| event.updated_at > event.created_at),
        };
        reviews.push(Review {
            comment,
            state: review_state(review, dismissal, is_replaced),
            commit: review.commit_id.parse().ok(),
        });
    }
    reviews
}

/// `is_replaced` is whether the review's author has given another verdict since.
fn review_state(
    review: &records::Review,
    dismissal: Option<&Event>,
    is_replaced: bool,
) -> ReviewState {
    // Gitea also marks a verdict as dismissed, with no event, when its author gives another.
    let is_dismissed = review.dismissed && (dismissal.is_some() || !is_replaced);
    let is_lapsed = dismissal.is_some_and(|event| event.body.starts_with(LAPSE_MESSAGE));
    match (review.state.as_str(), is_dismissed) {
        ("APPROVED", false) => ReviewState::Approved,
        ("APPROVED", true) if is_lapsed => ReviewState::Lapsed,
        ("REQUEST_CHANGES", false) => ReviewState::ChangesRequested,
        ("APPROVED" | "REQUEST_CHANGES", true) => ReviewState::Dismissed,
        _ => ReviewState::Commented,
    }
}

/// The people and teams who were asked for a review, and have given no verdict since.
pub(super) fn requested(records: &[records::Review], owner: &str) -> Vec<String> {
    let name = |request: &records::Review| {
        let Some(user) = &request.user else {
            return Some(format!("{owner}/{}", request.team.as_ref()?.name));
        };
        let answers = |other: &records::Review| {
            other.id > request.id && other.is_verdict() && other.user_id() == Some(user.id)
        };
        (!records.iter().any(answers)).then(|| user.login.clone())
    };
    let mut names: Vec<_> = records
        .iter()
        .filter(|review| review.state == "REQUEST_REVIEW")
        .filter_map(name)
        .collect();
    names.sort();
    names.dedup();
    names
}

/// Groups line comments as the PR's page does: a conversation is one review's comments on one line,
/// and a reply that is typed there joins that review. An older API can only answer with a new review, so
/// an answer by qrspi, which `is_ours` recognises, joins the conversation before it on that line.
pub(super) fn threads(mut notes: Vec<Note>, is_ours: impl Fn(&Comment) -> bool) -> Vec<Thread> {
    struct Group {
        reviews: Vec<u64>,
        lines: (u32, u32),
        thread: Thread,
    }

    notes.sort_by_key(|note| note.id);
    let mut groups: Vec<Group> = Vec::new();
    for note in notes {
        let comment = Comment {
            id: FeedbackId(format!("note-{}", note.id)),
            author: author(note.user.as_ref()),
            at: note.created_at.0,
            body: note.body,
            edited: note.updated_at > note.created_at,
        };
        let review = note.pull_request_review_id;
        let lines = (note.position, note.original_position);
        let is_here = |group: &Group| group.lines == lines && group.thread.path == note.path;
        let own = groups
            .iter()
            .position(|group| is_here(group) && group.reviews.contains(&review));
        // With several conversations on the line, an answer is most likely to one that is waiting
        // for it.
        let is_waiting = |group: &Group| {
            !group.thread.resolved && !group.thread.comments.last().is_some_and(&is_ours)
        };
        let answered = || {
            let waiting = groups
                .iter()
                .position(|group| is_here(group) && is_waiting(group));
            waiting
                .or_else(|| groups.iter().rposition(is_here))
                .filter(|_| is_ours(&comment))
        };
        let index = own.or_else(answered).unwrap_or(groups.len());
        if index == groups.len() {
            let id = ThreadId(format!("{THREAD}{review}-{}", note.id));
            let line = [note.position, note.original_position]
                .into_iter()
                .find(|line| *line > 0);
            let thread = Thread {
                id,
                path: note.path,
                line,
                anchor: Anchor {
                    is_in_base: note.position == 0,
                    ..Anchor::default()
                },
                resolved: false,
                comments: Vec::new(),
            };
            groups.push(Group {
                reviews: Vec::new(),
                lines,
                thread,
            });
        }
        let group = &mut groups[index];
        group.reviews.push(review);
        group.thread.resolved |= note.resolver.is_some();
        group.thread.comments.push(comment);
    }
    groups.into_iter().map(|group| group.thread).collect()
}

/// The review, and the comment in it, that begin a thread.
pub(super) fn thread_start(thread: &ThreadId) -> Option<(u64, u64)> {
    let (review, note) = thread.0.strip_prefix(THREAD)?.split_once('-')?;
    Some((review.parse().ok()?, note.parse().ok()?))
}
