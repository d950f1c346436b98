//! Whether a merge request can be merged, and merging it.

use super::project::Project;
use super::records::{MergeRequest, level_of};

impl Project {
    pub(super) fn may_merge(&self, login: &str, request: &MergeRequest) -> bool {
        let needed = match request.target == self.trunk {
            true if self.settings.only_owners_merge => 50,
            true => 40,
            false => 30,
        };
        level_of(login) >= needed
    }

    /// `detailed_merge_status`: the first obstacle, with CI last.
    pub(super) fn merge_status(
        &self,
        request: &MergeRequest,
        base: Option<&String>,
    ) -> &'static str {
        let settings = &self.settings;
        let has_passed = self
            .pipeline_on(&request.head)
            .is_some_and(|id| self.pipelines[id - 1].passed);
        let has_objection = request
            .reviewers
            .iter()
            .any(|it| it.1 == "REQUESTED_CHANGES");
        match base {
            _ if request.state != "opened" => "not_open",
            _ if request.is_draft() => "draft_status",
            None => "commits_status",
            _ if request.approvers.len() < settings.approvals => "not_approved",
            _ if settings.approvals > 0 && has_objection => "requested_changes",
            Some(base) if settings.fast_forward && !self.git.is_ancestor(base, &request.head) => {
                "need_rebase"
            }
            Some(base) if self.git.merge(base, &request.head).is_none() => "conflict",
            _ if settings.has_ci && !has_passed => "ci_must_pass",
            _ => "mergeable",
        }
    }

    pub(super) fn status_of(&self, iid: usize) -> &'static str {
        let request = &self.merge_requests[iid - 1];
        self.merge_status(request, self.git.branches().get(&request.target))
    }

    /// Merges it as the project's settings say. `None` if git fails.
    pub(super) fn merge(&mut self, iid: usize, message: Option<&str>) -> Option<()> {
        let request = self.get(iid).clone();
        let usual = format!(
            "Merge branch '{}' into '{}'",
            request.source, request.target
        );
        let message = message.unwrap_or(&usual);
        let base = self.git.branches().remove(&request.target)?;
        let mut tip = request.head.clone();
        if request.squash || self.settings.always_squash {
            let start = self.git.merge_base(&base, &tip)?;
            tip = self.git.commit(&self.git.tree(&tip), &[&start], message);
            self.get(iid).squash_commit = Some(tip.clone());
        }
        if !self.settings.fast_forward {
            tip = self
                .git
                .commit(&self.git.merge(&base, &tip)?, &[&base, &tip], message);
            self.get(iid).merge_commit = Some(tip.clone());
        }
        self.git
            .move_branch(&request.target, Some(&base), Some(&tip))
            .then_some(())?;
        self.get(iid).state = "merged";
        Some(())
    }

    /// Merges what is on the train, or drops it from there if it can't be merged.
    pub fn run_train(&mut self) {
        for iid in 1..=self.merge_requests.len() {
            if std::mem::take(&mut self.get(iid).is_on_train) && self.status_of(iid) == "mergeable"
            {
                self.merge(iid, None);
            }
        }
    }
}
