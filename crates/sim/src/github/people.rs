//! What people do on GitHub's web site, as calls for a test.

use super::service::pulls::NewPull;
use super::service::pushes::Cause;
use super::service::records::Reviewer;
use super::service::reviews::{NewReview, NewThread};
use super::service::stacks::MergeOrder;
use super::service::{Answer, Service, refuse};
use super::{GitHub, MergeMethod, OWNER, ReviewState};
use crate::git::Edit;

/// An account, to act as. PRs are named by number; reviews, threads and comments by the ids that
/// these calls return.
///
/// A call that GitHub would refuse panics with its message. Anyone may comment and review, even
/// without read access.
pub struct User<'a> {
    github: &'a GitHub,
    login: String,
}

/// A review with comments on lines, from [`User::review`]. Nothing is sent until one of its closing
/// calls.
#[must_use]
pub struct Draft<'a> {
    user: User<'a>,
    number: u64,
    commit: Option<String>,
    threads: Vec<NewThread>,
}

impl<'a> User<'a> {
    pub(super) fn new(github: &'a GitHub, login: &str) -> Self {
        Self {
            github,
            login: login.to_owned(),
        }
    }

    fn attempt<T>(&self, call: impl FnOnce(&mut Service, &str) -> Answer<T>) -> Result<T, String> {
        self.github
            .shared
            .with(|service| call(service, &self.login))
            .map_err(|refusal| refusal.message)
    }

    pub(super) fn act<T>(&self, call: impl FnOnce(&mut Service, &str) -> Answer<T>) -> T {
        self.attempt(call)
            .unwrap_or_else(|message| panic!("GitHub refused {}: {message}", self.login))
    }

    /// The account's login.
    pub fn login(&self) -> &str {
        &self.login
    }

    /// A token for the APIs and for git, which does not expire.
    pub fn token(&self) -> String {
        self.act(|service, login| match service.accounts.get(login) {
            Some(account) => Ok(account.token.clone()),
            None => refuse("Not Found"),
        })
    }

    /// Deletes the account, after which what it wrote has no author.
    pub fn delete_account(self) {
        self.github
            .shared
            .with(|service| service.accounts.delete(&self.login));
    }

    /// Points a branch, new or not, at `from`: another branch or a commit. Trunk's rules don't stop
    /// this.
    pub fn set_branch(&self, name: &str, from: &str) {
        self.act(|service, login| {
            let tip = service
                .branches
                .get(from)
                .map_or(from, String::as_str)
                .to_owned();
            let moved = service.move_branch(name, Some(&tip), Some(login), Cause::Api);
            if moved {
                Ok(())
            } else {
                refuse("Reference update failed")
            }
        });
    }

    /// Commits one file to a branch, which starts from trunk if it is new, and returns the commit.
    /// Trunk's rules don't stop this.
    pub fn commit(&self, branch: &str, path: &str, text: &str) -> String {
        self.act(|service, login| {
            let parent = service
                .branches
                .get(branch)
                .or(service.branches.get(&service.trunk))
                .cloned();
            service.git.import(
                login,
                [Edit {
                    branch,
                    parent,
                    path: path.to_owned(),
                    text,
                }],
            );
            service.scan_branches(Some(login));
            Ok(service.branches[branch].clone())
        })
    }

    /// Deletes a branch as the API does, which closes the PRs from it and those based on it.
    pub fn delete_branch(&self, name: &str) {
        self.act(|service, login| service.delete_branch(login, name));
    }

    /// Opens a PR, with the head branch's name as its title.
    pub fn open(&self, head: &str, base: &str) -> u64 {
        self.act(|service, login| {
            service.open(
                login,
                NewPull {
                    head,
                    base,
                    title: head,
                    ..NewPull::default()
                },
            )
        })
    }

    /// Opens a PR from a branch called `head` in a fork, which has one empty commit on top of
    /// `base`.
    pub fn open_from_fork(&self, head: &str, base: &str) -> u64 {
        self.act(|service, login| {
            let Some(tip) = service.branches.get(base) else {
                return refuse("Base ref must be a branch");
            };
            let fork_tip = Some(service.git.commit(
                &service.git.tree(tip),
                &[tip],
                &format!("A change by {login}"),
            ));
            service.open(
                login,
                NewPull {
                    head,
                    base,
                    title: head,
                    fork_tip,
                    ..NewPull::default()
                },
            )
        })
    }

    /// Changes a PR's title.
    pub fn set_title(&self, number: u64, title: &str) {
        self.act(|service, login| service.edit(login, number, Some(title), None, None));
    }

    /// Changes a PR's description.
    pub fn set_body(&self, number: u64, body: &str) {
        self.act(|service, login| service.edit(login, number, None, Some(body), None));
    }

    /// Changes a PR's base.
    pub fn retarget(&self, number: u64, base: &str) {
        self.act(|service, login| service.edit(login, number, None, None, Some(base)));
    }

    /// Converts a PR to a draft, or marks it ready.
    pub fn set_draft(&self, number: u64, draft: bool) {
        self.act(|service, login| service.set_draft(login, number, draft));
    }

    /// Closes a PR.
    pub fn close(&self, number: u64) {
        self.act(|service, login| service.close(login, number));
    }

    /// Reopens a PR.
    pub fn reopen(&self, number: u64) {
        self.act(|service, login| service.reopen(login, number));
    }

    /// Asks for a review from a login, or from a team as `acme/SLUG`.
    pub fn request_review(&self, number: u64, from: &str) {
        let team = from.strip_prefix(&format!("{OWNER}/"));
        let reviewer = match team {
            Some(slug) => Reviewer::Team(slug.to_owned()),
            None => Reviewer::User(from.to_owned()),
        };
        self.act(|service, login| service.request_reviews(login, number, vec![reviewer], true));
    }

    /// Begins a review.
    pub fn review(&self, number: u64) -> Draft<'a> {
        Draft {
            user: User::new(self.github, &self.login),
            number,
            commit: None,
            threads: Vec::new(),
        }
    }

    /// Approves a PR with no text, and returns the review's id.
    pub fn approve(&self, number: u64) -> u64 {
        self.review(number).approve("")
    }

    /// Requests changes, and returns the review's id.
    pub fn request_changes(&self, number: u64, body: &str) -> u64 {
        self.review(number).request_changes(body)
    }

    /// Submits the review that was left pending, and returns its id.
    pub fn submit_pending(&self, number: u64, state: ReviewState, body: &str) -> u64 {
        self.act(|service, login| service.submit_review(login, number, state, body))
    }

    /// Dismisses a review.
    pub fn dismiss(&self, review: u64, message: &str) {
        self.act(|service, login| service.dismiss(login, review, message));
    }

    /// Comments on a PR, outside any review, and returns the comment's id.
    pub fn comment(&self, number: u64, body: &str) -> u64 {
        self.act(|service, login| service.comment(login, number, body))
    }

    /// Comments on a line, in a review of its own, and returns the new thread's id.
    pub fn start_thread(&self, number: u64, path: &str, line: u64, body: &str) -> u64 {
        let review = self.review(number).thread(path, line, body).comment("");
        self.act(|service, _| {
            let thread = service
                .pull(number)
                .threads
                .iter()
                .rfind(|thread| thread.comments[0].review == Some(review));
            Ok(thread.expect("the review has a thread").id)
        })
    }

    /// Replies in a thread, and returns the comment's id.
    pub fn reply(&self, thread: u64, body: &str) -> u64 {
        self.act(|service, login| service.reply(login, thread, body))
    }

    /// Resolves a thread.
    pub fn resolve(&self, thread: u64) {
        self.act(|service, login| service.set_resolved(login, thread, true));
    }

    /// Opens a resolved thread again.
    pub fn unresolve(&self, thread: u64) {
        self.act(|service, login| service.set_resolved(login, thread, false));
    }

    /// Changes the text of a comment or a review.
    pub fn edit(&self, id: u64, body: &str) {
        self.act(|service, _| service.edit_text(id, body));
    }

    /// Deletes a comment, and its thread if that leaves it empty.
    pub fn delete_comment(&self, id: u64) {
        self.github
            .shared
            .with(|service| service.delete_comment(id));
    }

    /// Presses the merge button: merges or enqueues a PR, with those below it if it is in a native
    /// stack.
    pub fn merge(&self, number: u64, method: MergeMethod) {
        self.act(|service, login| press_merge(service, login, number, method));
    }

    /// Like [`merge`](Self::merge), but returns GitHub's refusal.
    pub fn try_merge(&self, number: u64, method: MergeMethod) -> Result<(), String> {
        self.attempt(|service, login| press_merge(service, login, number, method))
    }

    /// Links PRs, bottom first, into a native stack, and returns its number.
    pub fn stack(&self, numbers: &[u64]) -> u64 {
        self.act(|service, login| service.make_stack(login, numbers))
    }

    /// Takes every PR that is neither merged nor queued out of a native stack.
    pub fn unstack(&self, stack: u64) {
        self.act(|service, login| service.unstack(login, stack));
    }
}

fn press_merge(service: &mut Service, login: &str, number: u64, method: MergeMethod) -> Answer<()> {
    let order = MergeOrder {
        login: login.to_owned(),
        number,
        method: Some(method),
        action: "default".into(),
        title: None,
        body: None,
        expected_head: service.pull(number).head_oid.clone(),
    };
    service.merge_stack(&order).map(drop)
}

impl Draft<'_> {
    /// Adds a comment on a line.
    pub fn thread(mut self, path: &str, line: u64, body: &str) -> Self {
        self.threads.push(NewThread {
            path: path.to_owned(),
            line: Some(line),
            start_line: None,
            is_on_left: false,
            body: body.to_owned(),
        });
        self
    }

    /// Has the last comment reach back to `start_line`, on the diff's left side or its right.
    pub fn spanning_from(mut self, start_line: u64, is_on_left: bool) -> Self {
        let thread = self.threads.last_mut().expect("there is a comment");
        thread.start_line = Some(start_line);
        thread.is_on_left = is_on_left;
        self
    }

    /// Reviews an earlier head, as someone does whose page was loaded before a push.
    pub fn on_commit(mut self, commit: &str) -> Self {
        self.commit = Some(commit.to_owned());
        self
    }

    /// Submits it as an approval, and returns the review's id.
    pub fn approve(self, body: &str) -> u64 {
        self.send(ReviewState::Approved, body)
    }

    /// Submits it as a change request, and returns the review's id.
    pub fn request_changes(self, body: &str) -> u64 {
        self.send(ReviewState::ChangesRequested, body)
    }

    /// Submits it with no verdict, and returns the review's id.
    pub fn comment(self, body: &str) -> u64 {
        self.send(ReviewState::Commented, body)
    }

    /// Saves it without submitting it, and returns the review's id.
    pub fn leave_pending(self) -> u64 {
        self.send(ReviewState::Pending, "")
    }

    fn send(self, state: ReviewState, body: &str) -> u64 {
        let review = NewReview {
            state,
            body,
            commit: self.commit.as_deref(),
            threads: self.threads,
        };
        self.user
            .act(|service, login| service.review(login, self.number, review))
    }
}
