//! How a stack is to land, and how far its landing has come.

use qrspi_model::{
    Cause, Landing, LandingFacts, LandingMode, Merge, MergeMethod, Mergeability, PrRef,
    PullRequest, Route, TrunkRules,
};

use crate::stack::{LayerView, OpenLayer, Stack};

/// The rules of a trunk about which nothing was read.
static NO_RULES: TrunkRules = TrunkRules {
    takes_pushes: false,
    methods: Vec::new(),
    merge_queue: false,
    approvals: 0,
    code_owners: false,
    may_list_approvers: false,
    may_dismiss_late: false,
};

/// The two ways to land.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    /// qrspi writes new commits for trunk, and they land in one merge.
    Whole,
    /// The PRs are merged as they are: one by one, or as a native stack.
    Prs,
}

/// A landing whose head is in an open PR.
#[derive(Clone, Copy)]
pub(crate) struct Offered<'a> {
    pub landing: &'a Landing,
    pub pr_ref: &'a PrRef,
    pub pr: &'a PullRequest,
}

impl<'a> Stack<'a> {
    pub fn landing_facts(&self) -> Option<&'a LandingFacts> {
        self.snapshot.landing.as_deref()
    }

    pub fn rules(&self) -> &'a TrunkRules {
        self.landing_facts().map_or(&NO_RULES, |facts| &facts.rules)
    }

    /// The landing, if its head is in a PR that is open.
    pub fn offered(&self) -> Option<Offered<'a>> {
        let landing = self.ledger.landing.as_ref()?;
        landing.offered_at?;
        let pr = match landing.route {
            Route::OwnPr => self.landing_facts()?.pr.as_ref()?,
            _ => self
                .layer(landing.layers.last()?.layer)?
                .facts
                .pr
                .as_ref()?,
        };
        let pr_ref = landing.carrier()?;
        pr.is_open().then_some(Offered {
            landing,
            pr_ref,
            pr,
        })
    }

    /// Whether `landing` no longer holds just what the stack does.
    pub fn has_outdated(&self, landing: &Landing) -> bool {
        let is_as_recorded = |(layer, merge): (&LayerView<'_>, &Merge)| {
            layer.facts.span.head == merge.head && layer.record.pr.as_ref() == Some(&merge.pr)
        };
        let has_same_layers = self.live().count() == landing.layers.len()
            && self.live().zip(&landing.layers).all(is_as_recorded);
        let head_is_replaced = self
            .offered()
            .is_some_and(|offered| offered.pr.head != landing.head);
        !has_same_layers || head_is_replaced
    }

    pub fn manner(&self) -> Manner {
        let policy = &self.snapshot.policy;
        let may_merge_prs = policy.landing == LandingMode::Layers
            || self.is_one_clean_pr()
            || self.is_one_native_stack();
        if may_merge_prs && self.ledger.landing.is_none() {
            Manner::Prs
        } else {
            Manner::Whole
        }
    }

    /// How to merge in this `manner`; `None` if the forge must pick.
    pub fn method(&self, manner: Manner) -> Option<MergeMethod> {
        use MergeMethod::{Merge, Rebase, Squash};
        let preferred = match manner {
            // A PR's own commits hold whatever its review took out again.
            Manner::Prs => [Squash, Rebase, Merge],
            // A forge that rebases commits drops their signatures.
            Manner::Whole if self.snapshot.clone.signs_commits => [Merge, Squash, Rebase],
            Manner::Whole => [Rebase, Merge, Squash],
        };
        let allowed = &self.rules().methods;
        let best = || preferred.into_iter().find(|it| allowed.contains(it));
        self.snapshot.policy.merge_method.or_else(best)
    }

    /// Whether a merge of the PRs as they are would make one commit of each.
    fn squashes_prs(&self) -> bool {
        self.method(Manner::Prs) == Some(MergeMethod::Squash) && !self.rules().merge_queue
    }

    /// Whether there is one PR, and merging it as it is gives trunk the one commit that a whole
    /// landing would. Its branch then need not move, which could cost its approvals.
    fn is_one_clean_pr(&self) -> bool {
        let mut live = self.live();
        let (Some(only), None) = (live.next(), live.next()) else {
            return false;
        };
        let leaves_nothing_out = self
            .landing_facts()
            .is_none_or(|facts| facts.whole_tree.as_ref() == facts.merged_trees.get(&only.name));
        let span = &only.facts.span;
        let head = only.facts.versions.get(&span.head);
        let is_one_commit =
            head.is_some_and(|head| !head.is_merge && head.parent.as_ref() == Some(&span.base));
        !self.rules().takes_pushes && leaves_nothing_out && (is_one_commit || self.squashes_prs())
    }

    /// Whether the open PRs are the bottom of a native stack that is fit to be merged as one.
    fn is_one_native_stack(&self) -> bool {
        let Some(bottom) = self.open().next() else {
            return false;
        };
        let is_blocked = self
            .open()
            .any(|it| matches!(it.pr.mergeability, Mergeability::Blocked(_)));
        let was_revised = |layer: &LayerView<'_>| {
            let mut revisions = layer.record.revisions.iter();
            revisions.any(|it| it.content != layer.facts.content)
        };
        let hides_history = self.squashes_prs()
            || self.snapshot.policy.merge_method.is_some()
            || !self.live().any(was_revised);
        let count = self.live().count();
        count > 1 && self.natively_stacked(bottom) == count && !is_blocked && hides_history
    }

    /// How many of the open PRs, from the `bottom` one up, begin its native stack.
    pub fn natively_stacked(&self, bottom: OpenLayer<'_, '_>) -> usize {
        self.open()
            .zip(&bottom.pr.native_stack)
            .take_while(|(open, number)| open.pr_ref.number == **number)
            .count()
    }

    /// The PR that is in the merge queue, and its layer.
    pub fn queued(&self) -> Option<(&LayerView<'a>, &'a PrRef)> {
        let is_queued = |pr: &PullRequest| pr.mergeability == Mergeability::Queued;
        if let Some(offered) = self.offered().filter(|offered| is_queued(offered.pr)) {
            return Some((self.live().next_back()?, offered.pr_ref));
        }
        let open = self.open().find(|open| is_queued(open.pr))?;
        Some((open.layer, open.pr_ref))
    }
}

/// Whether `cause` is only the wait for checks on a head that has none, and may never have any.
pub(crate) fn is_only_grace(layer: &LayerView<'_>, cause: &Cause) -> bool {
    let has_checks = |pr: &PullRequest| !pr.checks.is_empty();
    matches!(cause, Cause::ChecksMayStart { .. })
        && !layer.facts.pr.as_ref().is_some_and(has_checks)
}
