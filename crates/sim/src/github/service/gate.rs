//! Whether a pull request may be merged, and how the API sums that up.

use std::collections::BTreeMap;

use super::records::{Pull, PullState, Review, ReviewState};
use super::{Answer, Service, refuse};
use crate::github::{MergeMethod, Outcome, Permission, Protection};

impl Service {
    /// Trunk's rules govern the PRs based on it, and every PR of a native stack that is.
    pub fn is_protected(&self, pull: &Pull) -> bool {
        let base = match self.stack_of(pull.number) {
            Some(stack) => &stack.base,
            None => &pull.base,
        };
        *base == self.trunk
    }

    pub fn queue_method(&self, pull: &Pull) -> Option<MergeMethod> {
        self.rules.merge_queue.filter(|_| self.is_protected(pull))
    }

    pub fn conflicts(&self, pull: &Pull) -> bool {
        self.git.merge(&pull.base_oid, &pull.head_oid).is_none()
    }

    /// The writers' latest verdicts that are in `state`. A dismissed verdict hides its author's
    /// earlier ones.
    fn verdicts<'a>(&self, pull: &'a Pull, state: ReviewState) -> Vec<&'a Review> {
        let latest: BTreeMap<_, _> = pull
            .reviews
            .iter()
            .filter(|review| !matches!(review.state, ReviewState::Commented | ReviewState::Pending))
            .filter(|review| self.accounts.permission(&review.author) >= Permission::Write)
            .map(|review| (&review.author, review))
            .collect();
        latest
            .into_values()
            .filter(|review| review.state == state)
            .collect()
    }

    fn missing_review(&self, pull: &Pull) -> Option<String> {
        let rules = &self.rules;
        let approvals = self.verdicts(pull, ReviewState::Approved);
        let by_owner = |review: &&Review| {
            rules.code_owners.iter().any(|owner| {
                *owner == review.author || self.accounts.in_team(owner, &review.author)
            })
        };
        let of_last_push = |review: &&Review| {
            pull.last_pusher.as_ref() != Some(&review.author)
                && review.diff.1 == self.git.tree(&pull.head_oid)
        };
        if rules.need_review()
            && !self
                .verdicts(pull, ReviewState::ChangesRequested)
                .is_empty()
        {
            Some("1 review requesting changes by reviewers with write access.".into())
        } else if approvals.len() < rules.approvals {
            let reviews = if rules.approvals == 1 {
                "review is"
            } else {
                "reviews are"
            };
            Some(format!(
                "At least {} approving {reviews} required by reviewers with write access.",
                rules.approvals
            ))
        } else if !rules.code_owners.is_empty() && !approvals.iter().any(by_owner) {
            Some(format!(
                "Waiting on code owner review from {}.",
                rules.code_owners.join(" and/or ")
            ))
        } else if rules.last_push_approval && !approvals.iter().any(of_last_push) {
            Some("New changes require approval from someone other than the last pusher.".into())
        } else {
            None
        }
    }

    fn missing_check(&self, pull: &Pull) -> Option<String> {
        self.rules.required_checks.iter().find_map(|name| {
            let state = match self.ci.latest(&pull.head_oid, name) {
                _ if self.ci.is_expected(&pull.head_oid, name) => "expected",
                Some(Outcome::Pass) => return None,
                Some(Outcome::Fail(_)) => "failing",
                Some(Outcome::Pending) => "in progress",
                None => "expected",
            };
            Some(format!("Required status check \"{name}\" is {state}."))
        })
    }

    /// The rule that the PR's commits break, whichever way they are merged.
    fn refused_commit(&self, pull: &Pull) -> Option<String> {
        let rules = &self.rules;
        let commits = || {
            let range = self.git.range(&pull.base_oid, &pull.head_oid).into_iter();
            range.map(|commit| self.git.raw_commit(&commit))
        };
        if rules.restrict_updates {
            Some("Cannot update this protected ref.".into())
        } else if rules.signatures && commits().any(|it| !it.contains("\ngpgsig ")) {
            Some("Commits must have verified signatures.".into())
        } else {
            let wanted = rules.message_contains.as_ref()?;
            let is_broken = commits().any(|it| !it.contains(wanted));
            is_broken.then(|| format!("Commit message must contain: {wanted}"))
        }
    }

    /// A merge queue brings its entries up to date itself.
    fn is_behind(&self, pull: &Pull) -> bool {
        self.rules.up_to_date
            && self.rules.merge_queue.is_none()
            && self.is_protected(pull)
            && !self.git.is_ancestor(&pull.base_oid, &pull.head_oid)
    }

    fn broken_rule(&self, pull: &Pull) -> Option<String> {
        if !self.is_protected(pull) {
            return None;
        }
        let unresolved = self.rules.resolved_threads
            && pull
                .threads
                .iter()
                .any(|thread| thread.resolved_by.is_none());
        if let Some(message) = self.missing_review(pull) {
            return Some(message);
        }
        if let Some(message) = self.refused_commit(pull) {
            return Some(message);
        }
        if unresolved {
            return Some("A conversation must be resolved before merging.".into());
        }
        if let Some(message) = self.missing_check(pull) {
            return Some(message);
        }
        if self.is_behind(pull) {
            return Some("Head branch is not up to date with the base branch.".into());
        }
        None
    }

    pub(super) fn violation<T>(&self, message: &str) -> Answer<T> {
        match self.rules.protection {
            Protection::Ruleset => {
                refuse(format!("Repository rule violations found\n\n{message}\n\n"))
            }
            Protection::Classic => refuse(message),
        }
    }

    /// Checks everything that a merge or the merge queue needs, but for the method.
    pub(super) fn check_mergeable(&self, pull: &Pull) -> Answer<()> {
        if !pull.is_open() || self.conflicts(pull) {
            return refuse("Pull Request is not mergeable");
        }
        if pull.draft {
            return refuse("Pull Request is still a draft");
        }
        if let Some(message) = self.broken_rule(pull) {
            return self.violation(&message);
        }
        match &self.rules.refuse {
            Some(message) if self.is_protected(pull) => self.violation(message),
            _ => Ok(()),
        }
    }

    pub(super) fn check_method(&self, pull: &Pull, method: MergeMethod) -> Answer<()> {
        let merges = match method {
            MergeMethod::Merge => "Merge commits",
            MergeMethod::Squash => "Squash merges",
            MergeMethod::Rebase => "Rebase merges",
        };
        if !self.rules.merge_methods.contains(&method) {
            refuse(format!("{merges} are not allowed on this repository."))
        } else if !self.is_protected(pull) {
            Ok(())
        } else if !self.rules.trunk_merge_methods.contains(&method) {
            self.violation(&format!("{merges} are not allowed on this branch."))
        } else if self.rules.linear_history && method == MergeMethod::Merge {
            self.violation("This branch must not contain merge commits.")
        } else {
            Ok(())
        }
    }

    pub fn review_decision(&self, pull: &Pull) -> Option<&'static str> {
        let required = self.rules.need_review() && self.is_protected(pull);
        if (pull.state == PullState::Merged && self.switches.merge_clears_decision)
            || !(required || self.switches.decision_without_rule)
        {
            None
        } else if !self
            .verdicts(pull, ReviewState::ChangesRequested)
            .is_empty()
        {
            Some("CHANGES_REQUESTED")
        } else if required && self.missing_review(pull).is_some() {
            Some("REVIEW_REQUIRED")
        } else {
            (!self.verdicts(pull, ReviewState::Approved).is_empty()).then_some("APPROVED")
        }
    }

    /// Whether mergeability has been worked out by the time of this request, which counts towards
    /// that.
    pub fn knows_mergeability(&self, pull: &Pull, request: u64) -> bool {
        let (reads, latest) = pull.mergeability_reads.get();
        let reads = reads + u32::from(latest != request);
        pull.mergeability_reads.set((reads, request));
        pull.is_open() && reads > self.unknown_reads
    }

    pub fn merge_state(&self, pull: &Pull) -> &'static str {
        if self.conflicts(pull) {
            "DIRTY"
        } else if self.is_behind(pull) {
            "BEHIND"
        } else if self.broken_rule(pull).is_some() {
            "BLOCKED"
        } else if self
            .ci
            .rollup(&pull.head_oid)
            .is_some_and(|state| state != "SUCCESS")
        {
            "UNSTABLE"
        } else {
            "CLEAN"
        }
    }
}
