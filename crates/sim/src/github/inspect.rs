//! What a test can look at.

use super::service::Service;
use super::service::records::Pull;
use super::{Comment, Counters, Event, GitHub, PullState, Review, Thread};

/// A pull request as it stands, pending reviews included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    /// Its number.
    pub number: u64,
    /// Who opened it.
    pub author: String,
    /// Whether it is open.
    pub state: PullState,
    /// Whether it is a draft.
    pub draft: bool,
    /// Its title.
    pub title: String,
    /// Its description.
    pub body: String,
    /// The base branch.
    pub base: String,
    /// The head branch.
    pub head: String,
    /// The head commit.
    pub head_oid: String,
    /// The commit it was merged as.
    pub merge_commit: Option<String>,
    /// Whether it is in the merge queue.
    pub queued: bool,
    /// The number of its native stack.
    pub stack: Option<u64>,
    /// The logins and team slugs whose review is requested.
    pub requested: Vec<String>,
    /// Its labels, sorted.
    pub labels: Vec<String>,
    /// Its reviews, oldest first.
    pub reviews: Vec<Review>,
    /// Its threads, oldest first.
    pub threads: Vec<Thread>,
    /// The comments outside threads, oldest first.
    pub comments: Vec<Comment>,
    /// What happened to it, oldest first.
    pub events: Vec<Event>,
}

fn describe(service: &Service, pull: &Pull) -> PullRequest {
    PullRequest {
        number: pull.number,
        author: pull.author.clone(),
        state: pull.state,
        draft: pull.draft,
        title: pull.title.clone(),
        body: pull.body.clone(),
        base: pull.base.clone(),
        head: pull.head.clone(),
        head_oid: pull.head_oid.clone(),
        merge_commit: pull.merge_commit.clone(),
        queued: service.queue_position(pull.number).is_some(),
        stack: service.stack_of(pull.number).map(|stack| stack.number),
        requested: pull
            .requested
            .iter()
            .map(|reviewer| reviewer.name().to_owned())
            .collect(),
        labels: pull.labels.iter().cloned().collect(),
        reviews: pull.reviews.clone(),
        threads: pull.threads.clone(),
        comments: pull.comments.clone(),
        events: pull
            .timeline
            .iter()
            .map(|item| item.event.clone())
            .collect(),
    }
}

impl GitHub {
    /// The PR with this number.
    pub fn pull(&self, number: u64) -> PullRequest {
        self.shared
            .with(|service| describe(service, service.pull(number)))
    }

    /// The newest PR, in any state, whose head is this branch of the repository itself.
    pub fn pull_for(&self, branch: &str) -> Option<PullRequest> {
        self.shared.with(|service| {
            service
                .pulls
                .iter()
                .rfind(|pull| pull.head == branch && !pull.from_fork)
                .map(|pull| describe(service, pull))
        })
    }

    /// Every PR, oldest first.
    pub fn pulls(&self) -> Vec<PullRequest> {
        self.shared.with(|service| {
            service
                .pulls
                .iter()
                .map(|pull| describe(service, pull))
                .collect()
        })
    }

    /// The names of the branches, sorted.
    pub fn branches(&self) -> Vec<String> {
        self.shared
            .with(|service| service.branches.keys().cloned().collect())
    }

    /// The commit at the tip of a branch.
    pub fn tip(&self, branch: &str) -> Option<String> {
        self.shared
            .with(|service| service.branches.get(branch).cloned())
    }

    /// The text of a file on a branch.
    pub fn file(&self, branch: &str, path: &str) -> Option<String> {
        self.shared
            .with(|service| service.git.file(service.branches.get(branch)?, path))
    }

    /// What the server has been asked for.
    pub fn counters(&self) -> Counters {
        self.shared.with(|service| service.counters)
    }

    /// Sets the counters to zero. The accounts' allowances stay spent.
    pub fn reset_counters(&self) {
        self.shared.with(|service| {
            service.counters = Counters::default();
            service.last_write = None;
        });
    }
}
