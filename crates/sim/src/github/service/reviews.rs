//! Reviews, threads, comments and review requests.

use super::records::{Comment, Event, Pull, Review, ReviewState, Reviewer, Thread};
use super::text::{check_comment, check_length};
use super::{Answer, Refusal, Service, refuse};
use crate::git::Oid;
use crate::github::{OWNER, Permission, REPO};

pub struct NewThread {
    pub path: String,
    pub line: Option<u64>,
    pub start_line: Option<u64>,
    pub is_on_left: bool,
    pub body: String,
}

pub struct NewReview<'a> {
    pub state: ReviewState,
    pub body: &'a str,
    /// The commit reviewed, if not the head.
    pub commit: Option<&'a str>,
    pub threads: Vec<NewThread>,
}

/// Why a branch's rules dismiss an approval.
#[derive(Clone, Copy)]
pub(super) enum Dismissal {
    BaseChanged,
    MergeBaseChanged,
    Pushed,
}

impl Dismissal {
    fn message(self) -> Option<&'static str> {
        match self {
            Self::BaseChanged => Some("The base branch was changed."),
            Self::MergeBaseChanged => Some("The merge-base changed after approval."),
            Self::Pushed => None,
        }
    }
}

fn check_not_own(pull: &Pull, login: &str, state: ReviewState) -> Answer<()> {
    match state {
        _ if pull.author != login => Ok(()),
        ReviewState::Approved => refuse("Review Can not approve your own pull request"),
        ReviewState::ChangesRequested => {
            refuse("Review Can not request changes on your own pull request")
        }
        _ => Ok(()),
    }
}

fn pending_review(pull: &Pull, login: &str) -> Option<usize> {
    pull.reviews
        .iter()
        .position(|review| review.author == login && review.state == ReviewState::Pending)
}

fn not_found(what: &str, id: u64) -> Refusal {
    Refusal::new(
        "NOT_FOUND",
        format!("Could not resolve to a {what} with the id {id}."),
    )
}

impl Service {
    fn new_comment(&mut self, author: &str, body: &str, review: Option<u64>) -> Comment {
        let author = author.to_owned();
        let body = body.to_owned();
        Comment {
            id: self.next_id(),
            author,
            body,
            review,
            created_at: self.now,
            edited_at: None,
        }
    }

    /// The trees between which a PR's diff lies, with `head` as its head.
    pub(super) fn diff(&self, pull: &Pull, head: &str) -> (Option<Oid>, Oid) {
        (
            self.git
                .merge_base(&pull.base_oid, head)
                .map(|base| self.git.tree(&base)),
            self.git.tree(head),
        )
    }

    pub fn comment(&mut self, login: &str, number: u64, body: &str) -> Answer<u64> {
        check_comment(body)?;
        let comment = self.new_comment(login, body, None);
        let id = comment.id;
        let pull = self.pull_mut(number);
        pull.updated_at = comment.created_at;
        pull.comments.push(comment);
        Ok(id)
    }

    pub fn review(&mut self, login: &str, number: u64, new: NewReview<'_>) -> Answer<u64> {
        let NewReview {
            state,
            body,
            commit,
            threads,
        } = new;
        let pull = self.pull(number);
        check_not_own(pull, login, state)?;
        check_length(body)?;
        for thread in &threads {
            check_comment(&thread.body)?;
        }
        if pending_review(pull, login).is_some() {
            return refuse("User can only have one pending review per pull request");
        }
        let needs_text = matches!(
            state,
            ReviewState::Commented | ReviewState::ChangesRequested
        );
        if needs_text && body.trim().is_empty() && threads.is_empty() {
            return refuse("You need to leave a comment indicating the requested changes.");
        }
        let commit = commit.unwrap_or(&pull.head_oid).to_owned();
        let was_head =
            |event: &Event| matches!(event, Event::ForcePushed(before, _) if *before == commit);
        if commit != pull.head_oid
            && !self
                .git
                .range(&pull.base_oid, &pull.head_oid)
                .contains(&commit)
            && !pull.timeline.iter().any(|item| was_head(&item.event))
        {
            return refuse("The commitOID is not part of the pull request");
        }
        let id = self.add_review(login, number, state, body, &commit);
        for new in threads {
            let comments = vec![self.new_comment(login, &new.body, Some(id))];
            let thread = Thread {
                id: self.next_id(),
                path: new.path,
                line: new.line,
                start_line: new.start_line,
                is_on_left: new.is_on_left,
                resolved_by: None,
                comments,
                commit: commit.clone(),
            };
            self.pull_mut(number).threads.push(thread);
        }
        if state != ReviewState::Pending {
            self.fulfil_requests(login, number);
        }
        Ok(id)
    }

    fn add_review(
        &mut self,
        login: &str,
        number: u64,
        state: ReviewState,
        body: &str,
        commit: &str,
    ) -> u64 {
        let id = self.next_id();
        let now = self.now;
        let review = Review {
            id,
            author: login.to_owned(),
            state,
            body: body.to_owned(),
            commit: Some(commit.to_owned()),
            created_at: now,
            submitted_at: (state != ReviewState::Pending).then_some(now),
            edited_at: None,
            diff: self.diff(self.pull(number), commit),
        };
        let pull = self.pull_mut(number);
        pull.updated_at = now;
        pull.reviews.push(review);
        id
    }

    /// Submits a pending review, which keeps its place in the list and the commit it was begun on.
    pub fn submit_review(
        &mut self,
        login: &str,
        number: u64,
        state: ReviewState,
        body: &str,
    ) -> Answer<u64> {
        check_not_own(self.pull(number), login, state)?;
        let Some(index) = pending_review(self.pull(number), login) else {
            return refuse("No review is pending");
        };
        self.fulfil_requests(login, number);
        let now = self.now;
        let review = &mut self.pull_mut(number).reviews[index];
        review.state = state;
        review.body = body.to_owned();
        review.submitted_at = Some(now);
        Ok(review.id)
    }

    fn fulfil_requests(&mut self, login: &str, number: u64) {
        let index = self.pull_index(number);
        self.pulls[index]
            .requested
            .retain(|reviewer| match reviewer {
                Reviewer::User(user) => user != login,
                Reviewer::Team(slug) => !self.accounts.in_team(slug, login),
            });
    }

    /// The number of the PR that has a thread, and the thread's index in it.
    pub fn find_thread(&self, id: u64) -> Answer<(u64, usize)> {
        let index = |pull: &Pull| {
            Some((
                pull.number,
                pull.threads.iter().position(|thread| thread.id == id)?,
            ))
        };
        self.pulls
            .iter()
            .find_map(index)
            .ok_or_else(|| not_found("thread", id))
    }

    /// A reply joins its author's pending review if there is one, and otherwise makes a review of
    /// its own.
    pub fn reply(&mut self, login: &str, thread: u64, body: &str) -> Answer<u64> {
        check_comment(body)?;
        let (number, index) = self.find_thread(thread)?;
        let pull = self.pull(number);
        let review = match pending_review(pull, login) {
            Some(pending) => pull.reviews[pending].id,
            None => self.add_review(
                login,
                number,
                ReviewState::Commented,
                "",
                &pull.head_oid.clone(),
            ),
        };
        let comment = self.new_comment(login, body, Some(review));
        let id = comment.id;
        self.pull_mut(number).threads[index].comments.push(comment);
        Ok(id)
    }

    pub fn set_resolved(&mut self, login: &str, thread: u64, resolved: bool) -> Answer<()> {
        let (number, index) = self.find_thread(thread)?;
        self.require_author_or_write(number, login, "ResolveReviewThread")?;
        self.pull_mut(number).threads[index].resolved_by = resolved.then(|| login.to_owned());
        Ok(())
    }

    /// Changes the text of a comment or a review.
    pub fn edit_text(&mut self, id: u64, text: &str) -> Answer<()> {
        check_comment(text)?;
        let mut texts = self.pulls.iter_mut().flat_map(|pull| {
            let comments = pull
                .comments
                .iter_mut()
                .chain(pull.threads.iter_mut().flat_map(|t| &mut t.comments));
            let reviews = pull
                .reviews
                .iter_mut()
                .map(|review| (review.id, &mut review.body, &mut review.edited_at));
            comments
                .map(|comment| (comment.id, &mut comment.body, &mut comment.edited_at))
                .chain(reviews)
        });
        let (_, body, edited_at) = texts
            .find(|(found, ..)| *found == id)
            .ok_or_else(|| not_found("comment", id))?;
        *body = text.to_owned();
        *edited_at = Some(self.now);
        Ok(())
    }

    pub fn delete_comment(&mut self, id: u64) {
        for pull in &mut self.pulls {
            pull.comments.retain(|comment| comment.id != id);
            pull.threads.retain_mut(|thread| {
                thread.comments.retain(|comment| comment.id != id);
                !thread.comments.is_empty()
            });
        }
    }

    pub fn dismiss(&mut self, login: &str, id: u64, message: &str) -> Answer<()> {
        self.require_write(login, "DismissPullRequestReview")?;
        let index = |pull: &Pull| {
            Some((
                pull.number,
                pull.reviews.iter().position(|review| review.id == id)?,
            ))
        };
        let (number, index) = self
            .pulls
            .iter()
            .find_map(index)
            .ok_or_else(|| not_found("review", id))?;
        match self.pull(number).reviews[index].state {
            ReviewState::Approved | ReviewState::ChangesRequested => {}
            state => {
                return refuse(format!(
                    "Can not dismiss a {} pull request review",
                    state.name().to_lowercase()
                ));
            }
        }
        self.mark_dismissed(number, index, Some(login), Some(message));
        Ok(())
    }

    fn mark_dismissed(
        &mut self,
        number: u64,
        index: usize,
        actor: Option<&str>,
        message: Option<&str>,
    ) {
        let review = &mut self.pull_mut(number).reviews[index];
        let previous = std::mem::replace(&mut review.state, ReviewState::Dismissed);
        let event = Event::ReviewDismissed(review.id, previous, message.map(str::to_owned));
        self.record(number, actor, event);
    }

    /// Dismisses each approval for which `reason` gives one.
    pub(super) fn dismiss_approvals(
        &mut self,
        number: u64,
        actor: Option<&str>,
        reason: impl Fn(&Review) -> Option<Dismissal>,
    ) {
        for index in 0..self.pull(number).reviews.len() {
            let review = &self.pull(number).reviews[index];
            if review.state == ReviewState::Approved
                && let Some(dismissal) = reason(review)
            {
                self.mark_dismissed(number, index, actor, dismissal.message());
            }
        }
    }

    /// A merge base with new content is enough to make an approval stale, even if the patch is the
    /// same.
    pub(super) fn dismiss_stale(&mut self, number: u64, actor: Option<&str>) {
        let pull = self.pull(number);
        let on_push = self.rules.dismiss_stale;
        if !(on_push || self.rules.last_push_approval) || !self.is_protected(pull) {
            return;
        }
        let (base, head) = self.diff(pull, &pull.head_oid);
        self.dismiss_approvals(number, actor, |review| {
            let (reviewed_base, reviewed_head) = &review.diff;
            if *reviewed_base != base {
                Some(Dismissal::MergeBaseChanged)
            } else if on_push && *reviewed_head != head {
                Some(Dismissal::Pushed)
            } else {
                None
            }
        });
    }

    pub fn collect_commits(&mut self) {
        for pull in &mut self.pulls {
            for review in &mut pull.reviews {
                review
                    .commit
                    .take_if(|commit| !self.git.is_ancestor(commit, &pull.head_oid));
            }
        }
    }

    /// Asks for reviews, in place of the present requests unless `union`. No verdict changes.
    pub fn request_reviews(
        &mut self,
        login: &str,
        number: u64,
        wanted: Vec<Reviewer>,
        union: bool,
    ) -> Answer<()> {
        self.require_write(login, "RequestReviews")?;
        let mut requested = if union {
            self.pull(number).requested.clone()
        } else {
            Vec::new()
        };
        for reviewer in wanted {
            let reviewer = self.check_reviewer(number, reviewer)?;
            if !requested.contains(&reviewer) {
                requested.push(reviewer);
            }
        }
        self.pull_mut(number).requested = requested;
        Ok(())
    }

    fn check_reviewer(&self, number: u64, reviewer: Reviewer) -> Answer<Reviewer> {
        let unknown = |what: &str, key: &str| {
            Err(Refusal::new(
                "NOT_FOUND",
                format!("Could not resolve {what} with {key} '{}'.", reviewer.name()),
            ))
        };
        match &reviewer {
            Reviewer::Team(slug) if self.accounts.teams.contains_key(slug) => Ok(reviewer),
            Reviewer::Team(_) => unknown("team", "slug"),
            Reviewer::User(login) => match self.accounts.get(login) {
                None => unknown("user", "login"),
                Some(account) if account.login == self.pull(number).author => {
                    refuse("Review cannot be requested from pull request author.")
                }
                Some(account) if account.granted == Permission::None => refuse(format!(
                    "Reviews may only be requested from collaborators. One or more of the users or \
                     teams you specified is not a collaborator of the {OWNER}/{REPO} repository."
                )),
                Some(account) => Ok(Reviewer::User(account.login.clone())),
            },
        }
    }

    pub(super) fn request_code_owners(&mut self, number: u64) {
        if self.pull(number).draft || !self.is_protected(self.pull(number)) {
            return;
        }
        for owner in self.rules.code_owners.clone() {
            let reviewer = if self.accounts.teams.contains_key(&owner) {
                Reviewer::Team(owner)
            } else {
                Reviewer::User(owner)
            };
            let pull = self.pull_mut(number);
            if reviewer.name() != pull.author && !pull.requested.contains(&reviewer) {
                pull.requested.push(reviewer);
            }
        }
    }
}
