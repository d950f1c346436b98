//! Issues, with their labels, comments, history and links.

use std::collections::BTreeMap;

use super::records::Comment;
use super::text::check_text;
use super::{Answer, Refusal, Service, refuse};
use crate::github::Permission;

/// Whether an issue is open, or why it was closed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IssueState {
    /// Open.
    #[default]
    Open,
    /// Closed as completed.
    Completed,
    /// Closed as not planned.
    NotPlanned,
    /// Closed as a duplicate.
    Duplicate,
}

/// An issue as it stands.
#[derive(Clone, Debug, Default)]
pub struct Issue {
    /// Its number, which no PR has.
    pub number: u64,
    /// Who opened it.
    pub author: String,
    /// Its title.
    pub title: String,
    /// Its description.
    pub body: String,
    /// Whether it is open.
    pub state: IssueState,
    /// The names of its labels.
    pub labels: Vec<String>,
    /// Who it is assigned to.
    pub assignees: Vec<String>,
    /// The issues of this repository that block it.
    pub blocked_by: Vec<u64>,
    /// The issue that it is a sub-issue of.
    pub parent: Option<u64>,
    /// Its comments, oldest first.
    pub comments: Vec<Comment>,
    /// Its blockers in other repositories: `owner/name`, number and state. One with no state may
    /// not be seen.
    pub(crate) foreign_blockers: Vec<(String, u64, Option<IssueState>)>,
    /// Who changed what and when, oldest first.
    pub(crate) history: Vec<(String, Change, i64)>,
    pub(crate) created_at: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Body,
    Title,
    Labelled(String),
}

#[derive(Default)]
pub struct Issues {
    pub all: BTreeMap<u64, Issue>,
    pub labels: Vec<String>,
    pub turned_off: bool,
    /// Whether changes may share a second. If not, each is a second after the last, as a person's
    /// would be.
    pub frozen_clock: bool,
}

impl Issues {
    pub fn label(&self, name: &str) -> Option<&String> {
        self.labels
            .iter()
            .find(|label| label.eq_ignore_ascii_case(name))
    }
}

impl Service {
    pub fn issue_mut(&mut self, number: u64) -> Answer<&mut Issue> {
        let missing = || {
            Refusal::new(
                "NOT_FOUND",
                format!("Could not resolve to an Issue with the number of {number}."),
            )
        };
        self.issues.all.get_mut(&number).ok_or_else(missing)
    }

    /// An issue that `login` may change as its author or as a writer.
    fn own_issue(&mut self, login: &str, number: u64, action: &str) -> Answer<&mut Issue> {
        if self.issue_mut(number)?.author != login {
            self.require_write(login, action)?;
        }
        self.issue_mut(number)
    }

    fn record_change(&mut self, login: &str, number: u64, change: Change) -> Answer<()> {
        let step = i64::from(!self.issues.frozen_clock);
        let issue = self.issue_mut(number)?;
        let last = issue
            .history
            .last()
            .map_or(issue.created_at, |(.., at)| *at);
        issue.history.push((login.into(), change, last + step));
        Ok(())
    }

    pub fn open_issue(&mut self, login: &str, title: &str, body: &str) -> Answer<u64> {
        if self.issues.turned_off {
            return refuse("Issues has been disabled in this repository.");
        }
        check_text(Some(title), Some(body))?;
        let number = self.next_number();
        let author = login.into();
        let created_at = self.now;
        let issue = Issue {
            number,
            author,
            title: title.into(),
            body: body.into(),
            created_at,
            ..Issue::default()
        };
        self.issues.all.insert(number, issue);
        Ok(number)
    }

    pub fn edit_issue(
        &mut self,
        login: &str,
        number: u64,
        change: Change,
        text: &str,
    ) -> Answer<()> {
        let issue = self.own_issue(login, number, "UpdateIssue")?;
        if change == Change::Title {
            issue.title = text.into();
        } else {
            issue.body = text.into();
        }
        self.record_change(login, number, change)
    }

    pub fn set_issue_state(&mut self, login: &str, number: u64, state: IssueState) -> Answer<()> {
        self.own_issue(login, number, "CloseIssue")?.state = state;
        Ok(())
    }

    pub fn create_label(&mut self, login: &str, name: &str) -> Answer<()> {
        self.require_write(login, "CreateLabel")?;
        if self.issues.label(name).is_some() {
            return refuse("Name has already been taken");
        }
        self.issues.labels.push(name.into());
        Ok(())
    }

    /// Puts a label on or takes it off, making it if it is new. No permission is checked, since a
    /// triager can do this, and so can an issue's author through a template.
    pub fn set_label(&mut self, login: &str, number: u64, name: &str, on: bool) -> Answer<()> {
        if self.issues.label(name).is_none() {
            self.issues.labels.push(name.into());
        }
        let name = self.issues.label(name).cloned().unwrap_or_default();
        let labels = &mut self.issue_mut(number)?.labels;
        if !on {
            labels.retain(|label| *label != name);
        } else if !labels.contains(&name) {
            labels.push(name.clone());
            self.record_change(login, number, Change::Labelled(name))?;
        }
        Ok(())
    }

    pub fn assign(&mut self, login: &str, number: u64, assignee: &str) -> Answer<()> {
        self.require_write(login, "AddAssigneesToAssignable")?;
        if super::accounts::is_bot(assignee)
            || self.accounts.permission(assignee) == Permission::None
        {
            return refuse(format!("{assignee} can't be assigned"));
        }
        let assignees = &mut self.issue_mut(number)?.assignees;
        if !assignees.iter().any(|present| present == assignee) {
            assignees.push(assignee.into());
        }
        Ok(())
    }

    pub fn add_blocker(&mut self, login: &str, number: u64, blocker: u64) -> Answer<()> {
        self.require_write(login, "AddBlockedBy")?;
        if number == blocker || self.issue_mut(blocker)?.blocked_by.contains(&number) {
            return refuse("Validation failed: this dependency would create a cycle");
        }
        let blockers = &mut self.issue_mut(number)?.blocked_by;
        if blockers.contains(&blocker) {
            return refuse("Validation failed: Target issue has already been taken");
        }
        blockers.push(blocker);
        Ok(())
    }

    pub fn add_sub_issue(&mut self, login: &str, parent: u64, child: u64) -> Answer<()> {
        self.require_write(login, "AddSubIssue")?;
        self.issue_mut(parent)?;
        match &mut self.issue_mut(child)?.parent {
            Some(_) => return refuse("Sub issue may only have one parent"),
            none => *none = Some(parent),
        }
        Ok(())
    }

    pub fn comment_on_issue(&mut self, login: &str, number: u64, body: &str) -> Answer<u64> {
        check_text(None, Some(body))?;
        let id = self.next_id();
        let created_at = self.now;
        let comment = Comment {
            id,
            author: login.into(),
            body: body.into(),
            review: None,
            created_at,
            edited_at: None,
        };
        self.issue_mut(number)?.comments.push(comment);
        Ok(id)
    }

    pub fn edit_issue_comment(&mut self, login: &str, id: u64, body: &str) -> Answer<()> {
        check_text(None, Some(body))?;
        let may_edit_any = self.require_write(login, "UpdateIssueComment");
        let mut comments = self
            .issues
            .all
            .values_mut()
            .flat_map(|issue| &mut issue.comments);
        let Some(comment) = comments.find(|comment| comment.id == id) else {
            return Err(Refusal::new(
                "NOT_FOUND",
                "Could not resolve to a node with that global id.",
            ));
        };
        if comment.author != login {
            may_edit_any?;
        }
        comment.body = body.into();
        comment.edited_at = Some(self.now);
        Ok(())
    }
}
