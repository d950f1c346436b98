//! A branch's rules, from classic protection and rulesets together.

use std::collections::BTreeSet;

use qrspi_model::{MergeMethod, Obstacle, Result};

use super::GitHub;
use super::batch::{Fetched, Gap};
use super::graphql::all_nodes;
use super::queries::RulesOf;
use super::queries::protection::Classic;
use super::queries::rules_of::{
    Branch, BranchRefUpdateRule, PullRequestAllowedMergeMethods as Allowed, RepositoryRuleType,
    Rule, RuleParameters, Variables,
};
use crate::http::paging::next_page;

/// What a merge into one branch must satisfy. Where rules overlap, the strictest holds.
#[derive(Default)]
pub(super) struct Rules {
    pub approvals: u32,
    pub code_owners: bool,
    pub dismisses_stale: bool,
    pub last_push: bool,
    pub conversations: bool,
    pub checks: Vec<String>,
    pub merge_queue: bool,
    pub forbidden: Vec<MergeMethod>,
    pub signatures: bool,
    /// Whether nobody may update the branch without going around a rule.
    pub is_locked: bool,
    /// What else the branch requires, which qrspi can't judge.
    others: BTreeSet<&'static str>,
}

impl Rules {
    fn require_approvals(&mut self, count: i64) {
        self.approvals = self.approvals.max(count.try_into().unwrap_or(0));
    }

    fn add_classic(&mut self, rule: BranchRefUpdateRule) {
        self.require_approvals(rule.required_approving_review_count.unwrap_or(0));
        self.checks.extend(
            rule.required_status_check_contexts
                .into_iter()
                .flatten()
                .flatten(),
        );
        self.code_owners |= rule.requires_code_owner_reviews;
        self.conversations |= rule.requires_conversation_resolution;
        self.signatures |= rule.requires_signatures;
        if rule.requires_linear_history {
            self.forbidden.push(MergeMethod::Merge);
        }
    }

    /// Adds what only an administrator sees. The rest is hidden from one whom it exempts.
    pub fn add_protection(&mut self, rule: Classic) {
        self.dismisses_stale |= rule.dismisses_stale_reviews;
        self.last_push |= rule.require_last_push_approval;
        self.is_locked |= rule.lock_branch;
        self.add_classic(BranchRefUpdateRule {
            required_approving_review_count: rule.required_approving_review_count,
            required_status_check_contexts: rule.required_status_check_contexts,
            requires_code_owner_reviews: rule.requires_code_owner_reviews,
            requires_conversation_resolution: false,
            requires_linear_history: rule.requires_linear_history,
            requires_signatures: rule.requires_commit_signatures,
        });
        self.checks.sort();
        self.checks.dedup();
    }

    /// The rules that qrspi may be unable to meet.
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        if self.is_locked {
            obstacles.push(Obstacle::certain(
                "trunk restricts updates, so every PR shows as blocked",
                "drop that rule, since qrspi goes around none; or merge each ticket yourself",
            ));
        }
        let cure = "see that qrspi's commits and PRs meet it; .qrspi-templates/commits/ has their \
                    messages, and git's settings their address";
        let other = |rule| Obstacle::possible(format!("trunk requires {rule}"), cure);
        obstacles.extend(self.others.iter().map(other));
        obstacles
    }

    fn add(&mut self, rule: Rule) {
        self.others.extend(requirement(&rule.type_));
        match (rule.type_, rule.parameters) {
            (RepositoryRuleType::REQUIRED_SIGNATURES, _) => self.signatures = true,
            (RepositoryRuleType::UPDATE | RepositoryRuleType::LOCK_BRANCH, _) => {
                self.is_locked = true
            }
            (RepositoryRuleType::MERGE_QUEUE, _) => self.merge_queue = true,
            (RepositoryRuleType::REQUIRED_LINEAR_HISTORY, _) => {
                self.forbidden.push(MergeMethod::Merge)
            }
            (RepositoryRuleType::REQUIRED_REVIEW_THREAD_RESOLUTION, _) => self.conversations = true,
            (_, Some(RuleParameters::RequiredStatusChecksParameters(rule))) => {
                self.checks.extend(
                    rule.required_status_checks
                        .into_iter()
                        .map(|check| check.context),
                );
            }
            (_, Some(RuleParameters::PullRequestParameters(rule))) => {
                self.require_approvals(rule.required_approving_review_count);
                self.code_owners |= rule.require_code_owner_review;
                self.dismisses_stale |= rule.dismiss_stale_reviews_on_push;
                self.last_push |= rule.require_last_push_approval;
                self.conversations |= rule.required_review_thread_resolution;
                let Some(allowed) = rule
                    .allowed_merge_methods
                    .filter(|allowed| !allowed.is_empty())
                else {
                    return;
                };
                let methods = [
                    (Allowed::MERGE, MergeMethod::Merge),
                    (Allowed::SQUASH, MergeMethod::Squash),
                    (Allowed::REBASE, MergeMethod::Rebase),
                ];
                for (name, method) in methods {
                    if !allowed.contains(&name) {
                        self.forbidden.push(method);
                    }
                }
            }
            _ => {}
        }
    }

    /// Why a merge into `base` is blocked. GitHub does not say, so this names the rules that may be
    /// unmet.
    pub fn explain(
        &self,
        base: &str,
        requested_changes: bool,
        needs_review: bool,
        open_threads: bool,
    ) -> String {
        let mut needs = Vec::new();
        if requested_changes {
            needs.push("that no change request stands".to_owned());
        }
        if needs_review {
            match self.approvals {
                0 => {}
                1 => needs.push("1 approval".into()),
                count => needs.push(format!("{count} approvals")),
            }
            if self.code_owners {
                needs.push("a code owner's approval".into());
            }
            if self.last_push {
                needs.push("approval of the last push by someone other than its pusher".into());
            }
        }
        if open_threads {
            needs.push("that every conversation is resolved".into());
        }
        if self.is_locked {
            needs.push("that nobody updates it".into());
        }
        if needs.is_empty() {
            needs.extend(self.signatures.then(|| "signed commits".into()));
            needs.extend(self.others.iter().map(|rule| rule.to_string()));
        }
        if needs.is_empty() && !self.checks.is_empty() {
            format!(
                "{base} requires a pass from {}, or has another rule that is unmet",
                self.checks.join(", ")
            )
        } else if needs.is_empty() {
            format!("a rule of {base} is unmet; the PR's page says which")
        } else {
            format!("{base} requires {}", needs.join(" and "))
        }
    }
}

/// What a rule requires, if it is one that can block a merge and that qrspi can't judge.
fn requirement(rule: &RepositoryRuleType) -> Option<&'static str> {
    use RepositoryRuleType as Type;
    Some(match rule {
        Type::COMMIT_MESSAGE_PATTERN => "a pattern in commit messages",
        Type::COMMIT_AUTHOR_EMAIL_PATTERN | Type::COMMITTER_EMAIL_PATTERN => {
            "a pattern in commits' addresses"
        }
        Type::REQUIRED_DEPLOYMENTS => "a deployment",
        Type::CODE_SCANNING | Type::CODE_QUALITY | Type::CODE_COVERAGE => "the results of a scan",
        _ => return None,
    })
}

impl GitHub {
    /// The rules of each branch in `ids`.
    pub(super) fn rules(&self, ids: &[String]) -> Vec<Result<Rules>> {
        let firsts = self.nodes::<RulesOf, Branch>(ids, 100, |ids| Variables { ids, after: None });
        ids.iter()
            .zip(firsts)
            .map(|(id, first)| self.rules_from(id, first?))
            .collect()
    }

    fn rules_from(&self, id: &str, mut first: Fetched<Branch>) -> Result<Rules> {
        // On a billing plan that has no rules, GitHub answers with this error and enforces none.
        // Rules that the token may not see are enforced all the same, and show as a blocked merge.
        let is_borne = |gap: &Gap| gap.is_refusal || gap.message.contains("Upgrade to GitHub");
        first.gaps.retain(|gap| !is_borne(gap));
        let branch = first.whole()?;
        let mut rules = Rules::default();
        let mut after = None;
        if let Some(classic) = branch.ref_update_rule {
            rules.add_classic(classic);
        }
        let mut next = branch.rules;
        while let Some(page) = next.take() {
            for rule in all_nodes(page.nodes)? {
                rules.add(rule);
            }
            after = next_page(
                page.page_info.has_next_page,
                page.page_info.end_cursor,
                after.as_ref(),
            )?;
            if after.is_some() {
                let variables = |ids| Variables {
                    ids,
                    after: after.clone(),
                };
                next = self
                    .one_node::<RulesOf, Branch>(id, variables)?
                    .whole()?
                    .rules;
            }
        }
        rules.checks.sort();
        rules.checks.dedup();
        Ok(rules)
    }
}
