//! A branch's protection. Anyone may see how many approvals it requires, and only an administrator
//! whose they must be and when they lapse.

use qrspi_model::{Result, TrunkRules};

use super::Gitea;
use super::records::{Branch, Protection, Repository, Review};
use crate::text::url_encode;

impl Gitea {
    /// What anyone may see of a branch's protection. A branch that does not exist has none.
    pub(super) fn branch(&self, name: &str) -> Result<Branch> {
        let path: Vec<_> = name.split('/').map(url_encode).collect();
        match self.fetch(&self.repo_path(format!("/branches/{}", path.join("/"))))? {
            reply if reply.status == 404 => Ok(Branch::default()),
            reply => reply.parse(),
        }
    }

    /// The rest of it, if there is any and this account may see it.
    pub(super) fn protection(
        &self,
        repository: &Repository,
        branch: &Branch,
    ) -> Result<Option<Protection>> {
        let name = &branch.effective_branch_protection_name;
        if !repository.permissions.admin || name.is_empty() {
            return Ok(None);
        }
        self.get(&self.repo_path(format!("/branch_protections/{}", url_encode(name))))
    }

    /// A rule that can't be seen is taken to be set.
    pub(super) fn read_trunk_rules(&self, trunk: &str) -> Result<TrunkRules> {
        let repository = self.repository()?;
        let branch = self.branch(trunk)?;
        let mut rules = TrunkRules {
            methods: repository.methods(),
            approvals: branch.required_approvals,
            ..TrunkRules::default()
        };
        if rules.approvals > 0 {
            let protection = self.protection(&repository, &branch)?;
            let protection = protection.as_ref();
            rules.may_list_approvers = protection.is_none_or(|it| it.enable_approvals_whitelist);
            rules.may_dismiss_late = protection.is_none_or(Protection::drops_stale_approvals);
        }
        Ok(rules)
    }

    /// Gitea decides whether an approval counts when it is given, and keeps to that when the PR gets
    /// another base. So only those given since then say anything of the present base.
    pub(super) fn official_approvers(&self, number: u64) -> Result<Vec<String>> {
        let reviews = self.reviews(number)?;
        let events = self.timeline(number, &reviews, 0)?;
        let mut periods = events.rsplit(|event| event.kind == "change_target_branch");
        let since_retarget = periods.next().unwrap_or_default();
        let counts = |review: &Review| {
            let mut submissions = since_retarget.iter().filter(|event| event.kind == "review");
            let is_recent = submissions.any(|event| event.review_id == review.id);
            review.state == "APPROVED" && review.official && is_recent
        };
        let approvals = reviews.into_iter().filter(counts);
        Ok(approvals
            .filter_map(|review| Some(review.user?.login))
            .collect())
    }
}
