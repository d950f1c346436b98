//! Opening, editing, retargeting, closing and reopening pull requests.

use super::issues::IssueState;
use super::records::{Event, Pull, PullState};
use super::reviews::Dismissal;
use super::text::check_text;
use super::{Answer, Service, refuse};
use crate::git::Oid;
use crate::github::{OWNER, REPO};

const NO_DRAFTS: &str = "Draft pull requests are not supported in this repository.";

#[derive(Default)]
pub struct NewPull<'a> {
    pub head: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub draft: bool,
    /// The tip of the head branch, if that is in a fork.
    pub fork_tip: Option<Oid>,
}

/// The refusal of a PR whose `side`, `Head` or `Base`, is not a branch.
pub fn missing_branch<T>(side: &str, base: &str, head: &str) -> Answer<T> {
    refuse(format!(
        "Head sha can't be blank, Base sha can't be blank, No commits between {base} and {head}, \
         {side} ref must be a branch"
    ))
}

impl Service {
    pub fn open(&mut self, author: &str, new: NewPull<'_>) -> Answer<u64> {
        let NewPull {
            head,
            base,
            title,
            body,
            draft,
            fork_tip,
        } = new;
        let from_fork = fork_tip.is_some();
        if !from_fork {
            self.require_write(author, "CreatePullRequest")?;
        }
        check_text(Some(title), Some(body))?;
        let Some(base_oid) = self.branches.get(base).cloned() else {
            return missing_branch("Base", base, head);
        };
        let Some(head_oid) = fork_tip.or_else(|| self.branches.get(head).cloned()) else {
            return missing_branch("Head", base, head);
        };
        if !from_fork && self.is_proposed(head, base) {
            return refuse(format!("A pull request already exists for {OWNER}:{head}."));
        }
        if self.git.is_ancestor(&head_oid, &base_oid) {
            return refuse(format!("No commits between {base} and {head}"));
        }
        if self.git.merge_base(&base_oid, &head_oid).is_none() {
            return refuse(format!(
                "The {head} branch has no history in common with {base}"
            ));
        }
        if draft && !self.switches.drafts {
            return refuse(NO_DRAFTS);
        }
        let number = self.next_number();
        self.pulls.push(Pull {
            number,
            author: author.to_owned(),
            title: title.to_owned(),
            body: body.to_owned(),
            draft,
            from_fork,
            base: base.to_owned(),
            head: head.to_owned(),
            base_oid,
            head_oid,
            last_pusher: Some(author.to_owned()),
            opened_on_trunk: base == self.trunk,
            created_at: self.now,
            updated_at: self.now,
            ..Pull::default()
        });
        self.unwritten.insert(number);
        self.request_code_owners(number);
        self.trigger_workflows(number);
        Ok(number)
    }

    fn is_proposed(&self, head: &str, base: &str) -> bool {
        self.pulls
            .iter()
            .any(|pull| pull.head == head && pull.base == base && pull.is_open() && !pull.from_fork)
    }

    pub fn edit(
        &mut self,
        login: &str,
        number: u64,
        title: Option<&str>,
        body: Option<&str>,
        base: Option<&str>,
    ) -> Answer<()> {
        self.require_author_or_write(number, login, "UpdatePullRequest")?;
        check_text(title, body)?;
        if let Some(base) = base.filter(|base| *base != self.pull(number).base) {
            self.retarget(login, number, base)?;
        }
        let now = self.now;
        let pull = self.pull_mut(number);
        pull.updated_at = now;
        if let Some(title) = title {
            pull.title = title.to_owned();
        }
        if let Some(body) = body.filter(|body| *body != pull.body) {
            pull.body = body.to_owned();
            pull.edited_at = Some(now);
        }
        Ok(())
    }

    fn retarget(&mut self, login: &str, number: u64, base: &str) -> Answer<()> {
        let pull = self.pull(number);
        let head = &pull.head;
        if !pull.is_open() {
            return refuse("Cannot change the base branch of a closed pull request.");
        }
        if self.stack_of(number).is_some() {
            return refuse(
                "Cannot change the base branch because the pull request is part of a stack.",
            );
        }
        let Some(tip) = self.branches.get(base) else {
            return refuse(format!("Proposed base branch '{base}' was not found"));
        };
        if self.git.is_ancestor(&pull.head_oid, tip) {
            return refuse(format!(
                "There are no new commits between base branch '{base}' and head branch '{head}'"
            ));
        }
        if self.is_proposed(head, base) {
            return refuse(format!(
                "A pull request already exists for base branch '{base}' and head branch '{head}'"
            ));
        }
        self.change_base(number, base, Some(login), Event::BaseChanged);
        Ok(())
    }

    /// Changes a PR's base to a branch that exists. This starts no workflow.
    pub(super) fn change_base(
        &mut self,
        number: u64,
        base: &str,
        actor: Option<&str>,
        event: fn(String, String) -> Event,
    ) {
        self.eject(number, "manual");
        let tip = self.branches[base].clone();
        let pull = self.pull_mut(number);
        let old = std::mem::replace(&mut pull.base, base.to_owned());
        pull.base_oid = tip;
        pull.mergeability_reads.take();
        self.record(number, actor, event(old, base.to_owned()));
        let dismisses = self.rules.dismiss_stale
            || self.rules.last_push_approval
            || (self.rules.need_review() && self.switches.retarget_always_dismisses);
        if dismisses && self.is_protected(self.pull(number)) {
            self.dismiss_approvals(number, actor, |_| Some(Dismissal::BaseChanged));
        }
        self.request_code_owners(number);
    }

    pub fn set_draft(&mut self, login: &str, number: u64, draft: bool) -> Answer<()> {
        let action = if draft {
            "ConvertPullRequestToDraft"
        } else {
            "MarkPullRequestReadyForReview"
        };
        self.require_author_or_write(number, login, action)?;
        if !self.pull(number).is_open() {
            return refuse("Pull request is closed");
        }
        if draft && !self.switches.drafts {
            return refuse(NO_DRAFTS);
        }
        self.pull_mut(number).draft = draft;
        if draft {
            self.eject(number, "manual");
        }
        self.request_code_owners(number);
        Ok(())
    }

    pub fn close(&mut self, login: &str, number: u64) -> Answer<()> {
        self.require_author_or_write(number, login, "ClosePullRequest")?;
        match self.pull(number).state {
            PullState::Open => self.mark_closed(number, Some(login)),
            PullState::Closed => {}
            PullState::Merged => {
                return refuse("Could not close the pull request: it is already merged.");
            }
        }
        Ok(())
    }

    pub(super) fn mark_closed(&mut self, number: u64, actor: Option<&str>) {
        self.eject(number, "manual");
        let now = self.now;
        let pull = self.pull_mut(number);
        pull.state = PullState::Closed;
        pull.closed_at = Some(now);
        pull.rewritten_while_closed = false;
        self.record(number, actor, Event::Closed);
    }

    pub fn reopen(&mut self, login: &str, number: u64) -> Answer<()> {
        self.require_author_or_write(number, login, "ReopenPullRequest")?;
        let pull = self.pull(number);
        let cannot = |reason: String| refuse(format!("Could not open the pull request. {reason}"));
        match pull.state {
            PullState::Open => return Ok(()),
            PullState::Merged => return cannot("It is already merged.".into()),
            PullState::Closed => {}
        }
        let Some(base) = self.branches.get(&pull.base).cloned() else {
            return cannot(format!("The {} branch has been deleted.", pull.base));
        };
        let head = if pull.from_fork {
            Some(&pull.head_oid)
        } else {
            self.branches.get(&pull.head)
        };
        let Some(head) = head.cloned() else {
            return cannot(format!("The {} branch has been deleted.", pull.head));
        };
        if pull.rewritten_while_closed
            && !(self.switches.restored_head_reopens && head == pull.head_oid)
        {
            return cannot(format!(
                "The {} branch was force-pushed or recreated.",
                pull.head
            ));
        }
        if !pull.from_fork && self.is_proposed(&pull.head, &pull.base) {
            return cannot(format!(
                "There is already an open pull request from {} to {}.",
                pull.head, pull.base
            ));
        }
        if self.git.is_ancestor(&head, &base) {
            return cannot(format!(
                "There are no new commits on the {} branch.",
                pull.head
            ));
        }
        if head != pull.head_oid {
            self.head_moved(number, &head, None);
        }
        let pull = self.pull_mut(number);
        pull.state = PullState::Open;
        pull.closed_at = None;
        pull.base_oid = base;
        pull.mergeability_reads.take();
        self.record(number, Some(login), Event::Reopened);
        self.dismiss_stale(number, Some(login));
        self.trigger_workflows(number);
        Ok(())
    }

    /// Closes the PRs and issues that text which has reached trunk names after a word such as
    /// `fixes`.
    pub(super) fn close_by_keywords(&mut self, text: &str, actor: Option<&str>) {
        const KEYWORDS: [&str; 9] = [
            "close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved",
        ];
        let text = text.to_lowercase();
        let repository = format!("{OWNER}/{REPO}");
        let words: Vec<_> = text.split_whitespace().collect();
        for pair in words.windows(2) {
            let keyword = pair[0]
                .trim_start_matches(|c: char| c.is_ascii_punctuation())
                .trim_end_matches(':');
            let reference = pair[1].trim_start_matches(&repository).strip_prefix('#');
            let number = reference.and_then(|rest| {
                rest.trim_end_matches(|c: char| !c.is_alphanumeric())
                    .parse()
                    .ok()
            });
            let Some(number) = number.filter(|_| KEYWORDS.contains(&keyword)) else {
                continue;
            };
            if self.has_pull(number) && self.pull(number).is_open() {
                self.mark_closed(number, actor);
            } else if let Some(issue) = self
                .issues
                .all
                .get_mut(&number)
                .filter(|issue| issue.state == IssueState::Open)
            {
                issue.state = IssueState::Completed;
            }
        }
    }
}
