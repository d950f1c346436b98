//! Merging, at once or through the merge queue.

use super::pushes::{Cause, Updates};
use super::records::{Event, Pull, PullState};
use super::{Answer, Refusal, Service, refuse};
use crate::git::Oid;
use crate::github::{MergeMethod, OWNER};

pub const QUEUE_ONLY: &str = "Changes must be made through the merge queue";

/// How to merge, and what to call the commit.
#[derive(Clone)]
pub struct Merge {
    pub method: MergeMethod,
    pub title: Option<String>,
    pub body: Option<String>,
}

impl From<MergeMethod> for Merge {
    fn from(method: MergeMethod) -> Self {
        Self {
            method,
            title: None,
            body: None,
        }
    }
}

impl Service {
    /// The refusal of a merge whose `side`, `Head` or `Base`, moved.
    pub fn race<T>(&self, side: &str) -> Answer<T> {
        let kind = if self.switches.merge_races_are_typed {
            "UNPROCESSABLE"
        } else {
            ""
        };
        Err(Refusal::new(
            kind,
            format!("{side} branch was modified. Review and try the merge again."),
        ))
    }

    fn check_single(&self, number: u64, expected_head: Option<&str>) -> Answer<()> {
        let pull = self.pull(number);
        if self.stack_of(number).is_some() {
            return refuse(
                "This pull request is part of a stack and must be merged using the \
                 asynchronous merge REST API.",
            );
        }
        if expected_head.is_some_and(|head| head != pull.head_oid) {
            return self.race("Head");
        }
        self.check_mergeable(pull)
    }

    /// Merges a PR into whatever its base is now.
    pub fn merge(
        &mut self,
        login: &str,
        number: u64,
        expected_head: Option<&str>,
        merge: &Merge,
    ) -> Answer<()> {
        self.require_write(login, "MergePullRequest")?;
        self.check_single(number, expected_head)?;
        if self.queue_method(self.pull(number)).is_some() {
            if !self.switches.direct_merge_enqueues {
                return self.violation(QUEUE_ONLY);
            }
            self.join_queue(login, number);
            return Ok(());
        }
        self.check_method(self.pull(number), merge.method)?;
        self.land(&[number], merge, Some(login)).map(drop)
    }

    pub fn enqueue(&mut self, login: &str, number: u64, expected_head: Option<&str>) -> Answer<()> {
        self.require_write(login, "EnqueuePullRequest")?;
        if self.queue_method(self.pull(number)).is_none() {
            return refuse(format!(
                "No merge queue found for branch '{}'",
                self.pull(number).base
            ));
        }
        if self.queue_position(number).is_some() {
            return refuse("Pull request is already in the queue");
        }
        self.check_single(number, expected_head)?;
        self.join_queue(login, number);
        Ok(())
    }

    pub fn queue_position(&self, number: u64) -> Option<usize> {
        self.queue.iter().position(|(queued, _)| *queued == number)
    }

    pub(super) fn join_queue(&mut self, login: &str, number: u64) {
        if self.queue_position(number).is_none() {
            self.queue.push((number, self.now));
            self.record(number, Some(login), Event::Enqueued);
        }
    }

    fn leave_queue(&mut self, number: u64, reason: &str) {
        if let Some(position) = self.queue_position(number) {
            self.queue.remove(position);
            self.record(
                number,
                None,
                Event::Dequeued(reason.to_owned(), self.pull(number).head_oid.clone()),
            );
        }
    }

    /// A PR and those above it in its native stack.
    fn with_those_above(&self, number: u64) -> Vec<u64> {
        let stack = self
            .stack_of(number)
            .map_or_else(|| vec![number], |stack| stack.pulls.clone());
        stack
            .into_iter()
            .skip_while(|below| *below != number)
            .collect()
    }

    pub fn eject(&mut self, number: u64, reason: &str) {
        for number in self.with_those_above(number) {
            self.leave_queue(number, reason);
        }
    }

    pub fn advance_queue(&mut self) -> Vec<u64> {
        let Some(&(front, _)) = self.queue.first() else {
            return Vec::new();
        };
        let Some(method) = self.rules.merge_queue else {
            return Vec::new();
        };
        let mut group = self.with_those_above(front);
        group.retain(|&number| self.queue_position(number).is_some());
        let reason = if group
            .iter()
            .any(|&number| self.conflicts(self.pull(number)))
        {
            "merge_conflict"
        } else if group
            .iter()
            .any(|&number| self.check_mergeable(self.pull(number)).is_err())
        {
            "branch_protection_failure"
        } else if self.land(&group, &method.into(), None).is_err() {
            "merge_conflict"
        } else {
            return group;
        };
        self.eject(front, reason);
        Vec::new()
    }

    /// Merges a chain of PRs, bottom first, into the bottom one's base: all of them or none.
    /// Returns the new tip.
    pub(super) fn land(
        &mut self,
        numbers: &[u64],
        merge: &Merge,
        actor: Option<&str>,
    ) -> Answer<Oid> {
        let bottom = self.pull(numbers[0]);
        let base = bottom.base.clone();
        let old = bottom.base_oid.clone();
        let Some(commits) = self.merge_commits(numbers, &old, merge) else {
            let rebase = merge.method == MergeMethod::Rebase;
            return refuse(if rebase {
                "This branch can't be rebased"
            } else {
                "Pull Request is not mergeable"
            });
        };
        let tip = commits
            .last()
            .expect("there is a commit for each PR")
            .clone();
        if !self.git.move_branch(&base, Some(&old), Some(&tip)) {
            return self.race("Base");
        }
        for (&number, commit) in numbers.iter().zip(commits) {
            self.mark_merged(number, commit, actor);
        }
        self.branches_moved(
            &Updates::from([(base.clone(), Some(tip.clone()))]),
            actor,
            Cause::Api,
        );
        self.rebase_rest_of_stack(numbers[numbers.len() - 1], &base, actor);
        self.after_merging(numbers, actor);
        Ok(tip)
    }

    /// Writes the commits of a merge onto `tip`, and returns the one that stands for each PR; none
    /// on a conflict.
    fn merge_commits(&self, numbers: &[u64], tip: &str, merge: &Merge) -> Option<Vec<Oid>> {
        let top = self.pull(*numbers.last()?);
        let message = |pull: &Pull, title: String, body: String| {
            let given = |text: &Option<String>| text.clone().filter(|_| pull.number == top.number);
            format!(
                "{}\n\n{}",
                given(&merge.title).unwrap_or(title),
                given(&merge.body).unwrap_or(body)
            )
        };
        if merge.method == MergeMethod::Merge {
            let title = format!(
                "Merge pull request #{} from {OWNER}/{}",
                top.number, top.head
            );
            let tree = self.git.merge(tip, &top.head_oid)?;
            let commit = self.git.commit(
                &tree,
                &[tip, &top.head_oid],
                &message(top, title, top.title.clone()),
            );
            return Some(vec![commit; numbers.len()]);
        }
        let mut tip = tip.to_owned();
        let mut below = None;
        let mut commits = Vec::new();
        for pull in numbers.iter().map(|&number| self.pull(number)) {
            let upstream = below.unwrap_or(&pull.base_oid);
            let head = &pull.head_oid;
            tip = if merge.method == MergeMethod::Rebase {
                self.git.rebase(upstream, head, &tip)?
            } else {
                let tree = match below {
                    Some(from) => self.git.apply(from, head, &tip)?,
                    None => self.git.merge(&tip, head)?,
                };
                let title = format!("{} (#{})", pull.title, pull.number);
                self.git.commit(
                    &tree,
                    &[&tip],
                    &message(pull, title, self.git.messages(upstream, head)),
                )
            };
            commits.push(tip.clone());
            below = Some(head);
        }
        Some(commits)
    }

    pub(super) fn mark_merged(&mut self, number: u64, commit: Oid, actor: Option<&str>) {
        self.leave_queue(number, "merged");
        let now = self.now;
        let pull = self.pull_mut(number);
        pull.state = PullState::Merged;
        pull.closed_at = Some(now);
        pull.merge_commit = Some(commit.clone());
        self.record(number, actor, Event::Merged(commit));
        self.record(number, actor, Event::Closed);
    }

    /// Acts on the closing keywords of PRs that were just merged, and auto-deletes their branches.
    pub(super) fn after_merging(&mut self, numbers: &[u64], actor: Option<&str>) {
        for &number in numbers {
            let pull = self.pull(number);
            if pull.base == self.trunk
                && (pull.opened_on_trunk || self.switches.retarget_activates_keywords)
            {
                self.close_by_keywords(&pull.body.clone(), actor);
            }
            let pull = self.pull(number);
            let head = pull.head.clone();
            let should_delete = self.rules.auto_delete
                && !pull.from_fork
                && head != self.trunk
                && self.branches.get(&head) == Some(&pull.head_oid)
                && !self
                    .pulls
                    .iter()
                    .any(|other| other.is_open() && !other.from_fork && other.head == head);
            if should_delete && self.move_branch(&head, None, actor, Cause::AutoDelete) {
                self.record(number, actor, Event::HeadDeleted(head));
            }
        }
    }
}
