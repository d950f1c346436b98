//! Reads what bears only on landing. That costs requests and merges, so it is done only for a
//! ticket that may be about to land.

use std::collections::BTreeMap;

use qrspi_git::Objects;
use qrspi_model::{
    Comment, ForgeReader, Found, LandingFacts, LayerFacts, LayerName, Ledger, MergedAs, Oid,
    Policy, PrState, PullRequest, Result, ReviewState, TrunkRules, TypedVerdict, typed_verdict,
};

use crate::owners;

/// Reads the landing facts of one ticket.
pub(crate) struct LandingReader<'a> {
    pub objects: &'a Objects<'a>,
    pub forge: &'a dyn ForgeReader,
    pub policy: &'a Policy,
    pub ledger: &'a Ledger,
    pub trunk_name: &'a str,
    pub trunk: &'a Oid,
    pub layers: &'a [LayerFacts],
}

impl LandingReader<'_> {
    /// Whether every layer may be approved or merged. The resolver judges whether it is.
    pub fn is_needed(&self) -> bool {
        let has_code = self.layers.iter().any(|it| it.name.slice().is_some());
        let may_be_ready = |layer: &LayerFacts| layer.pr.as_ref().is_some_and(may_be_approved);
        self.ledger.landing.is_some() || (has_code && self.live().all(may_be_ready))
    }

    /// `rules` gives trunk's rules. `pr` is the landing's own PR, if it has one.
    pub fn read(
        &self,
        rules: impl FnOnce() -> Result<TrunkRules>,
        pr: Option<PullRequest>,
    ) -> Result<LandingFacts> {
        let mut facts = LandingFacts {
            pr,
            ..LandingFacts::default()
        };
        let Some(top) = self.live().next_back() else {
            facts.merged_as = self.merged_as(facts.pr.as_ref())?;
            return Ok(facts);
        };
        facts.rules = rules()?;
        facts.merged_trees = self.merged_trees()?;
        let left_off = self.ledger.left_off_trunk(self.policy.keep_artifacts);
        if let Some(tree) = facts.merged_trees.get(&top.name) {
            facts.whole_tree = Some(self.objects.with_paths_of(tree, self.trunk, &left_off)?);
        }
        if facts.rules.may_list_approvers {
            facts.counted_approvers = self.counted_approvers(facts.pr.as_ref())?;
        }
        if facts.rules.code_owners && self.ledger.landing.is_some() {
            facts.owners = owners::of_layers(self.objects, self.trunk, self.live(), &left_off)?;
        }
        Ok(facts)
    }

    fn live(&self) -> impl DoubleEndedIterator<Item = &LayerFacts> + Clone {
        self.layers.iter().filter(|it| it.found == Found::Alone)
    }

    fn merged_trees(&self) -> Result<BTreeMap<LayerName, Oid>> {
        let spans: Vec<_> = self.live().map(|layer| &layer.span).collect();
        let trees = self.objects.merge_stack(&spans, self.trunk)?;
        let named = self.live().zip(trees);
        Ok(named
            .filter_map(|(layer, tree)| Some((layer.name, tree?)))
            .collect())
    }

    /// Trunk shows whom it counts only on the PRs that are based on it.
    fn counted_approvers(&self, own_pr: Option<&PullRequest>) -> Result<Vec<String>> {
        let of_layers = self.ledger.layers.iter().zip(self.layers);
        let of_layers = of_layers.map(|(layer, facts)| layer.pr.as_ref().zip(facts.pr.as_ref()));
        let own_ref = self.ledger.landing.as_ref().and_then(|it| it.pr.as_ref());
        let mut logins = Vec::new();
        for (pr_ref, pr) in of_layers.chain([own_ref.zip(own_pr)]).flatten() {
            if pr.base == self.trunk_name {
                logins.extend(self.forge.counted_approvers(pr_ref)?);
            }
        }
        Ok(logins)
    }

    /// The newest commit that a merge of one of the ticket's PRs has put on trunk.
    fn merged_as(&self, own_pr: Option<&PullRequest>) -> Result<Option<MergedAs>> {
        let prs = self.layers.iter().flat_map(|layer| &layer.pr).chain(own_pr);
        let mut newest: Option<&Oid> = None;
        for pr in prs {
            let PrState::Merged {
                commit: Some(commit),
            } = &pr.state
            else {
                continue;
            };
            let is_newer = match newest {
                Some(newest) => self.objects.contains(commit, newest)?,
                None => true,
            };
            if is_newer && self.objects.contains(self.trunk, commit)? {
                newest = Some(commit);
            }
        }
        // A landing can be on trunk with no merge of a PR, and then its head is what was tested.
        let landing = self.ledger.landing.as_ref();
        let commit = match (newest, landing) {
            (Some(newest), Some(landing)) if self.objects.contains(&landing.onto, newest)? => None,
            _ => newest,
        };
        let merged_as = |commit: &Oid| {
            let tree = self.objects.tree(commit)?;
            let commit = commit.clone();
            Ok(MergedAs { commit, tree })
        };
        commit.map(merged_as).transpose()
    }
}

/// Whether anything on `pr` could be an approval.
pub(crate) fn may_be_approved(pr: &PullRequest) -> bool {
    let is_approval = |comment: &Comment| {
        matches!(
            typed_verdict(&comment.body),
            Some((TypedVerdict::Approve(_), _))
        )
    };
    let mut states = pr.reviews.iter().map(|review| review.state);
    states.any(|state| matches!(state, ReviewState::Approved | ReviewState::Lapsed))
        || pr.all_comments().any(is_approval)
}
