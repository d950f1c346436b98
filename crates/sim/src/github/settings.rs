//! What a test can configure: permissions, branch rules, and the behaviours that are in doubt.

/// An account's access to the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    /// Not a collaborator.
    None,
    /// May read, comment and review.
    Read,
    /// May also push and merge, and its verdicts count.
    Write,
    /// May also read classic branch protection.
    Admin,
}

impl Permission {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

/// How a PR's commits reach its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMethod {
    /// A merge commit.
    Merge,
    /// One new commit.
    Squash,
    /// A new commit for each of the PR's.
    Rebase,
}

impl MergeMethod {
    /// Every method.
    pub const ALL: [Self; 3] = [Self::Merge, Self::Squash, Self::Rebase];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Squash => "squash",
            Self::Rebase => "rebase",
        }
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|method| method.name().eq_ignore_ascii_case(name))
    }
}

/// Which of GitHub's two mechanisms holds trunk's rules. They are enforced alike, but read
/// differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// A ruleset, which anyone can read in full through `Ref.rules`.
    Ruleset,
    /// Classic branch protection: in part in `Ref.refUpdateRule`, and for admins in
    /// `Ref.branchProtectionRule`.
    Classic,
}

/// The repository's merge settings and trunk's protection. The default protects nothing. Nobody can
/// bypass a rule.
#[derive(Clone, Debug)]
pub struct Rules {
    /// Where the API shows the rules.
    pub protection: Protection,
    /// Approvals by writers that a merge needs.
    pub approvals: usize,
    /// Logins and team slugs that own every file. They are asked for review, and one of them must
    /// approve.
    pub code_owners: Vec<String>,
    /// Approvals are dismissed when the diff, the merge base or the base branch changes.
    pub dismiss_stale: bool,
    /// Someone other than the last pusher must approve the last push.
    pub last_push_approval: bool,
    /// Every thread must be resolved.
    pub resolved_threads: bool,
    /// Names of the checks that must pass.
    pub required_checks: Vec<String>,
    /// The head must contain trunk's tip.
    pub up_to_date: bool,
    /// Merge commits are refused.
    pub linear_history: bool,
    /// The methods that the repository's settings allow, on any base.
    pub merge_methods: Vec<MergeMethod>,
    /// The methods that a ruleset allows on trunk. The repository's settings do not show this.
    pub trunk_merge_methods: Vec<MergeMethod>,
    /// A merged PR's head branch is deleted, and the PRs based on it are retargeted.
    pub auto_delete: bool,
    /// Trunk has a merge queue, which merges with this method.
    pub merge_queue: Option<MergeMethod>,
    /// A rule that no PR shows refuses every merge into trunk, with this message.
    pub refuse: Option<String>,
    /// Every commit must be signed.
    pub signatures: bool,
    /// Nobody may update trunk: a ruleset's "Restrict updates", or a classic lock.
    pub restrict_updates: bool,
    /// A ruleset wants this in every commit's message.
    pub message_contains: Option<String>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            protection: Protection::Ruleset,
            approvals: 0,
            code_owners: Vec::new(),
            dismiss_stale: false,
            last_push_approval: false,
            resolved_threads: false,
            required_checks: Vec::new(),
            up_to_date: false,
            linear_history: false,
            merge_methods: MergeMethod::ALL.to_vec(),
            trunk_merge_methods: MergeMethod::ALL.to_vec(),
            auto_delete: false,
            merge_queue: None,
            refuse: None,
            signatures: false,
            restrict_updates: false,
            message_contains: None,
        }
    }
}

impl Rules {
    pub(super) fn need_review(&self) -> bool {
        self.approvals > 0 || !self.code_owners.is_empty() || self.last_push_approval
    }

    pub(super) fn have_pull_request_rule(&self) -> bool {
        self.need_review()
            || self.dismiss_stale
            || self.resolved_threads
            || self.trunk_merge_methods != MergeMethod::ALL
    }

    pub(super) fn have_checks_rule(&self) -> bool {
        !self.required_checks.is_empty() || self.up_to_date
    }
}

/// Behaviours that GitHub does not document, or on which reports disagree. A client must work under
/// either setting.
///
/// The default is the likeliest reading of github.com.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switches {
    /// `reviewDecision` shows verdicts even where no rule requires a review. Off: it is null there.
    pub decision_without_rule: bool,
    /// `reviewDecision` becomes null once a PR is merged.
    pub merge_clears_decision: bool,
    /// A retarget to a trunk that requires reviews dismisses approvals even without the
    /// stale-approval rule.
    pub retarget_always_dismisses: bool,
    /// An approval's commit moves to the new head after a force-push or a merge that leaves the
    /// diff as it was.
    pub approval_follows_rebase: bool,
    /// An approval's commit moves to the new head after a force-push or a merge that changes the
    /// diff.
    pub approval_follows_edit: bool,
    /// Deleting a merged PR's branch with `git push` closes the PRs based on it. Off: they are
    /// retargeted.
    pub push_deletion_closes_children: bool,
    /// The auto-delete setting closes the PRs based on the branch. Off: they are retargeted.
    pub auto_delete_closes_children: bool,
    /// A PR whose branch was rewritten while it was closed can be reopened once the old head is
    /// pushed back.
    pub restored_head_reopens: bool,
    /// Pushing a head equal to its base closes the PR. Off: it counts as merged.
    pub empty_head_closes: bool,
    /// The errors for a head or base that moved during a merge have the type `UNPROCESSABLE`. Off:
    /// they have none.
    pub merge_races_are_typed: bool,
    /// `mergePullRequest` on a branch with a merge queue succeeds, but only enqueues. Off: it is
    /// refused.
    pub direct_merge_enqueues: bool,
    /// Draft PRs are available in this repository.
    pub drafts: bool,
    /// Closing keywords in a PR's body work even if the PR reached trunk only by a retarget.
    pub retarget_activates_keywords: bool,
    /// An asynchronous merge fails if a lower PR's head moved after the request. Off: the new head
    /// is merged.
    pub stack_merge_pins_lower_heads: bool,
    /// Under stale dismissal or last-push approval, and with no merge queue, an approved native stack
    /// is refused for want of an approval.
    pub strict_reviews_refuse_stacks: bool,
    /// The server has native stacks. Off: their GraphQL fields don't exist, and their routes and
    /// `merge-async` are 404.
    pub native_stacks: bool,
    /// The server has issue dependencies and sub-issues. Off: their GraphQL fields don't exist.
    pub issue_links: bool,
    /// An App is refused `Ref.rules` and `Ref.refUpdateRule`.
    pub rules_are_hidden_from_apps: bool,
    /// An administrator sees no `Ref.refUpdateRule`, as one does whom the rule exempts.
    pub admins_see_no_update_rule: bool,
}

impl Switches {
    /// Every switch on, or every switch off.
    pub fn all(on: bool) -> Self {
        Self {
            decision_without_rule: on,
            merge_clears_decision: on,
            retarget_always_dismisses: on,
            approval_follows_rebase: on,
            approval_follows_edit: on,
            push_deletion_closes_children: on,
            auto_delete_closes_children: on,
            restored_head_reopens: on,
            empty_head_closes: on,
            merge_races_are_typed: on,
            direct_merge_enqueues: on,
            drafts: on,
            retarget_activates_keywords: on,
            stack_merge_pins_lower_heads: on,
            strict_reviews_refuse_stacks: on,
            native_stacks: on,
            issue_links: on,
            rules_are_hidden_from_apps: on,
            admins_see_no_update_rule: on,
        }
    }
}

impl Default for Switches {
    fn default() -> Self {
        Self {
            approval_follows_rebase: true,
            push_deletion_closes_children: true,
            restored_head_reopens: true,
            merge_races_are_typed: true,
            drafts: true,
            retarget_activates_keywords: true,
            strict_reviews_refuse_stacks: true,
            native_stacks: true,
            issue_links: true,
            ..Self::all(false)
        }
    }
}
