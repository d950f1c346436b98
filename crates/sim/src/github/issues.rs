//! What people do with issues, and what a test can see of them.

use super::service::issues::Change;
use super::{GitHub, Issue, IssueState, User};

impl GitHub {
    /// The issue with this number.
    pub fn issue(&self, number: u64) -> Issue {
        let issue = self
            .shared
            .with(|service| service.issues.all.get(&number).cloned());
        issue.unwrap_or_else(|| panic!("there is no issue #{number}"))
    }

    /// Every issue, oldest first.
    pub fn issues(&self) -> Vec<Issue> {
        self.shared
            .with(|service| service.issues.all.values().cloned().collect())
    }

    /// Turns the repository's issues off.
    pub fn turn_off_issues(&self) {
        self.shared.with(|service| service.issues.turned_off = true);
    }

    /// From now on, each change to an issue falls in the same second as the last. By default it is
    /// a second later.
    pub fn freeze_issue_clock(&self) {
        self.shared
            .with(|service| service.issues.frozen_clock = true);
    }
}

impl User<'_> {
    /// Opens an issue, and returns its number.
    pub fn open_issue(&self, title: &str, body: &str) -> u64 {
        self.act(|service, login| service.open_issue(login, title, body))
    }

    /// Changes an issue's title.
    pub fn rename_issue(&self, number: u64, title: &str) {
        self.act(|service, login| service.edit_issue(login, number, Change::Title, title));
    }

    /// Changes an issue's description.
    pub fn edit_issue(&self, number: u64, body: &str) {
        self.act(|service, login| service.edit_issue(login, number, Change::Body, body));
    }

    /// Closes or reopens an issue.
    pub fn set_issue_state(&self, number: u64, state: IssueState) {
        self.act(|service, login| service.set_issue_state(login, number, state));
    }

    /// Labels an issue, making the label if it is new. This takes no write access, as for a triager
    /// or a template.
    pub fn label(&self, number: u64, label: &str) {
        self.act(|service, login| service.set_label(login, number, label, true));
    }

    /// Takes a label off an issue.
    pub fn unlabel(&self, number: u64, label: &str) {
        self.act(|service, login| service.set_label(login, number, label, false));
    }

    /// Assigns an issue.
    pub fn assign(&self, number: u64, assignee: &str) {
        self.act(|service, login| service.assign(login, number, assignee));
    }

    /// Has an issue wait for another.
    pub fn add_blocker(&self, number: u64, blocker: u64) {
        self.act(|service, login| service.add_blocker(login, number, blocker));
    }

    /// Has an issue wait for one in `repository`, written `owner/name`. With no state, no token may
    /// see that one.
    pub fn add_foreign_blocker(
        &self,
        number: u64,
        repository: &str,
        blocker: u64,
        state: Option<IssueState>,
    ) {
        let blocker = (repository.to_owned(), blocker, state);
        self.act(|service, _| {
            service.issue_mut(number)?.foreign_blockers.push(blocker);
            Ok(())
        });
    }

    /// Comments on an issue, and returns the comment's id.
    pub fn comment_on_issue(&self, number: u64, body: &str) -> u64 {
        self.act(|service, login| service.comment_on_issue(login, number, body))
    }
}
