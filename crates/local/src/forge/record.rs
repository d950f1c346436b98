//! A pull request as `pr.json` holds it. The names of the fields here are that file's format.

use qrspi_git::{Objects, Refs, now};
use qrspi_model::{
    Anchor, Author, Comment, Error, FeedbackId, LineComment, Mergeability, NewReview, Oid,
    PrChange, PrRef, PrState, PullRequest, Result, Review, ReviewState, Thread, ThreadId,
    Timestamp, Verdict,
};
use serde::{Deserialize, Serialize};

/// The author of every PR, and of what qrspi posts.
pub(super) const QRSPI: &str = "qrspi";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PrRecord {
    pub version: u32,
    pub number: u64,
    pub title: String,
    pub body: String,
    pub opened_at: Timestamp,
    pub branch: String,
    pub base: String,
    /// The head when the record was last written. While the PR is open, its true head is the tip of
    /// its branch.
    pub head: Oid,
    pub draft: bool,
    pub state: State,
    pub requested: Vec<String>,
    pub reviews: Vec<ReviewRecord>,
    pub threads: Vec<ThreadRecord>,
    pub comments: Vec<CommentRecord>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Open,
    /// A checked-out base is about to be moved to this commit. The PR is merged if the base has the
    /// commit, and else it is open.
    Merging(Oid),
    Merged(Oid),
    Closed,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct CommentRecord {
    id: FeedbackId,
    author: String,
    at: Timestamp,
    body: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ReviewRecord {
    #[serde(flatten)]
    comment: CommentRecord,
    verdict: Verdict,
    commit: Oid,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ThreadRecord {
    id: ThreadId,
    path: String,
    line: u32,
    resolved_by: Option<String>,
    comments: Vec<CommentRecord>,
}

/// A PR's state and head as they are now, which its record may not know yet.
pub(super) struct Status {
    pub state: PrState,
    pub head: Oid,
}

impl PrRecord {
    pub fn pr_ref(&self) -> PrRef {
        PrRef::numbered(self.number)
    }

    pub fn has_approval(&self) -> bool {
        self.reviews
            .iter()
            .any(|review| review.verdict == Verdict::Approve)
    }

    /// People merge and delete branches with plain git, so this looks at the branches as well.
    pub fn status(&self, objects: &Objects<'_>, refs: &Refs) -> Result<Status> {
        let is_on_base = |commit: &Oid| match refs.branch(&self.base) {
            Some(base) => objects.contains(base, commit),
            None => Ok(false),
        };
        let merged_as = |commit: &Oid| PrState::Merged {
            commit: Some(commit.clone()),
        };
        let (state, head) = match (&self.state, refs.branch(&self.branch)) {
            (State::Merged(commit), _) => (merged_as(commit), &self.head),
            (State::Merging(commit), _) if is_on_base(commit)? => (merged_as(commit), &self.head),
            (State::Closed, _) | (_, None) => (PrState::Closed, &self.head),
            (_, Some(tip)) if is_on_base(tip)? => (merged_as(tip), tip),
            (_, Some(tip)) => (PrState::Open, tip),
        };
        let head = head.clone();
        Ok(Status { state, head })
    }

    pub fn into_pull_request(self, status: Status) -> PullRequest {
        PullRequest {
            number: self.number,
            title: self.title,
            body: self.body,
            author: author(QRSPI),
            opened_at: self.opened_at,
            state: status.state,
            draft: self.draft,
            base: self.base,
            head: status.head,
            reviews: self.reviews.into_iter().map(Review::from).collect(),
            threads: self.threads.into_iter().map(Thread::from).collect(),
            comments: self.comments.into_iter().map(Comment::from).collect(),
            force_pushes: Vec::new(),
            requested: self.requested,
            checks: Vec::new(),
            required_checks: Vec::new(),
            mergeability: Mergeability::Clear,
            native_stack: Vec::new(),
            gaps: Vec::new(),
            cure: None,
            unnamed_requests: 0,
        }
    }

    /// Makes `change`. Once a PR is merged, only its body can change.
    pub fn apply(&mut self, change: &PrChange) -> Result<()> {
        match change {
            PrChange::Body(body) => self.body.clone_from(body),
            _ if matches!(self.state, State::Merged(_)) => {
                return Err(Error::refused(format!("PR {} is merged", self.number)));
            }
            PrChange::Base(base) => self.base.clone_from(base),
            PrChange::Draft(draft) => self.draft = *draft,
            PrChange::Close => self.state = State::Closed,
            PrChange::Reopen => self.state = State::Open,
            PrChange::Dequeue => {}
        }
        Ok(())
    }

    /// Adds a comment in `thread`, or else on the PR itself.
    pub fn add_comment(
        &mut self,
        thread: Option<&ThreadId>,
        author: &str,
        body: &str,
    ) -> Result<()> {
        let comment = self.new_comment(author, body);
        match thread {
            Some(thread) => self.find_thread(thread)?.comments.push(comment),
            None => self.comments.push(comment),
        }
        Ok(())
    }

    /// Adds a review, and a thread for each of its comments on a line.
    pub fn add_review(&mut self, reviewer: &str, review: &NewReview, comments: &[LineComment]) {
        let (summary, comments) = review.parts(comments);
        for LineComment { path, line, body } in &comments {
            self.add_thread(path, *line, reviewer, body);
        }
        self.reviews.push(ReviewRecord {
            comment: self.new_comment(reviewer, summary),
            verdict: review.verdict,
            commit: review.head.clone(),
        });
        self.requested
            .retain(|requested| !requested.eq_ignore_ascii_case(reviewer));
    }

    /// Marks a thread as resolved by `reviewer`, unless it is resolved already.
    pub fn resolve_thread(&mut self, thread: &ThreadId, reviewer: &str) -> Result<()> {
        let thread = self.find_thread(thread)?;
        if thread.resolved_by.is_none() {
            thread.resolved_by = Some(reviewer.into());
        }
        Ok(())
    }

    fn add_thread(&mut self, path: &str, line: u32, author: &str, body: &str) {
        self.threads.push(ThreadRecord {
            id: ThreadId(format!("t{}-{}", self.number, self.threads.len() + 1)),
            path: path.into(),
            line,
            resolved_by: None,
            comments: vec![self.new_comment(author, body)],
        });
    }

    fn find_thread(&mut self, id: &ThreadId) -> Result<&mut ThreadRecord> {
        self.threads
            .iter_mut()
            .find(|thread| thread.id == *id)
            .ok_or_else(|| Error::refused(format!("there is no thread {id}")))
    }

    /// Comments are never deleted, so counting them gives an id that no other on any PR has.
    fn new_comment(&self, author: &str, body: &str) -> CommentRecord {
        let in_threads = self.threads.iter().flat_map(|thread| &thread.comments);
        let count = self.reviews.len() + self.comments.len() + in_threads.count();
        CommentRecord {
            id: FeedbackId(format!("c{}-{}", self.number, count + 1)),
            author: author.into(),
            at: now(),
            body: body.into(),
        }
    }
}

/// Whoever can write a PR's refs can write to the repository, so every author is a writer.
fn author(login: &str) -> Author {
    Author {
        login: login.into(),
        bot: login == QRSPI,
        can_write: true,
        is_viewer: login == QRSPI,
    }
}

impl From<CommentRecord> for Comment {
    fn from(comment: CommentRecord) -> Self {
        Self {
            author: author(&comment.author),
            id: comment.id,
            at: comment.at,
            body: comment.body,
            edited: false,
        }
    }
}

impl From<ReviewRecord> for Review {
    fn from(review: ReviewRecord) -> Self {
        Self {
            comment: review.comment.into(),
            commit: Some(review.commit),
            state: match review.verdict {
                Verdict::Approve => ReviewState::Approved,
                Verdict::RequestChanges => ReviewState::ChangesRequested,
                Verdict::Comment => ReviewState::Commented,
            },
        }
    }
}

impl From<ThreadRecord> for Thread {
    fn from(thread: ThreadRecord) -> Self {
        Self {
            id: thread.id,
            path: thread.path,
            line: Some(thread.line),
            anchor: Anchor::default(),
            resolved: thread.resolved_by.is_some(),
            comments: thread.comments.into_iter().map(Comment::from).collect(),
        }
    }
}
