//! Gather's part: a truthful snapshot.

use qrspi_model::{
    Check, Found, Landing, LandingFacts, Layer, LayerFacts, LayerName, MergedAs, PlanFacts,
    PlannedSlice, PrState, PullRequest, Snapshot, TrackerFacts, Version,
};

use super::git::{self, GARBLED, HEADINGS, Id};
use super::settings::{TEAM, TRUNK};
use super::{World, forge};

impl World {
    /// What the clone that runs qrspi would gather now.
    pub fn snapshot(&self) -> Snapshot {
        let layers = self
            .ledger()
            .filter(|_| !self.is_done())
            .map_or(&[][..], |ledger| &ledger.layers);
        let mut facts: Vec<_> = layers.iter().map(|layer| self.layer_facts(layer)).collect();
        let trees = self.merged_trees(self.git.trunk);
        let mut live: Vec<_> = facts
            .iter_mut()
            .filter(|it| it.found == Found::Alone)
            .collect();
        let is_stacked = live
            .windows(2)
            .all(|pair| self.is_built_on(pair[1], pair[0]));
        let count = live.len();
        if let Some(top) = live.last_mut() {
            top.conflicts_with_trunk = trees.len() < count && is_stacked;
        }
        if let Some(bottom) = live.first_mut() {
            bottom.conflicts_with_trunk = trees.is_empty();
        }
        let landing = LandingFacts {
            rules: self.settings.trunk_rules(),
            merged_trees: trees
                .iter()
                .map(|&(layer, tree)| (layer, git::tree_id(tree)))
                .collect(),
            whole_tree: trees
                .last()
                .filter(|_| trees.len() == count)
                .map(|&(_, tree)| git::tree_id(tree)),
            merged_as: self.merged_as().filter(|_| count == 0),
            ..LandingFacts::default()
        };
        Snapshot {
            ticket: self.id.clone(),
            now: self.now,
            policy: self.settings.policy(),
            pipeline: self.ledger().map_or_else(
                || self.settings.shape.pipeline(),
                |ledger| ledger.pipeline.clone(),
            ),
            tracker: match &self.ticket {
                _ if self.faults.tracker_down => TrackerFacts::Unreadable("it is down".into()),
                Some(ticket) => TrackerFacts::Found(Box::new(ticket.clone())),
                None => TrackerFacts::Missing,
            },
            landed_blockers: Vec::new(),
            trunk: self.git[self.git.trunk].oid.clone(),
            renamed_trunk: None,
            documents: self.documents(),
            wording: self.wording(),
            ticket_is_malformed: false,
            landing: Some(Box::new(landing)),
            forge: self.settings.traits(),
            record: self.record.clone(),
            layers: facts,
            plan: self.plan(),
            teams: [(TEAM.into(), vec!["bob".into(), "carol".into()])].into(),
            clone: self.clones[0].clone(),
        }
    }

    /// Whether `layer` sits on a head of `parent` that has the parent's present content.
    fn is_built_on(&self, layer: &LayerFacts, parent: &LayerFacts) -> bool {
        let record = self.ledger().and_then(|ledger| ledger.layer(parent.name));
        let mut revisions = record.into_iter().flat_map(|it| &it.revisions);
        layer.span.base == parent.span.head
            || revisions.any(|it| it.span.head == layer.span.base && it.content == parent.content)
    }

    /// The newest commit that a merge of one of the ticket's PRs has put on trunk.
    fn merged_as(&self) -> Option<MergedAs> {
        let ledger = self.ledger()?;
        let commits = ledger
            .layers
            .iter()
            .filter_map(|it| Some(self.merged(it)?.1));
        let newest = commits
            .filter(|it| self.git.holds(self.git.trunk, *it))
            .max()?;
        let is_old = |landing: &Landing| self.git.holds(git::id(&landing.onto), newest);
        (!ledger.landing.as_ref().is_some_and(is_old)).then(|| MergedAs {
            commit: self.git[newest].oid.clone(),
            tree: git::tree_id(self.git[newest].tree),
        })
    }

    /// The layers that are still on their own branches only, bottom first.
    pub(super) fn live_layers(&self) -> impl Iterator<Item = &Layer> {
        let layers = self
            .ledger()
            .filter(|_| !self.is_done())
            .into_iter()
            .flat_map(|it| &it.layers);
        layers.filter(|layer| self.found(layer) == Found::Alone)
    }

    /// The approved head of `layer`, if it was part of a landing that has been merged.
    fn head_in_merged_landing(&self, layer: &Layer) -> Option<Id> {
        let landing = self.ledger()?.landing.as_ref()?;
        let head = git::id(&landing.head);
        let carrier = &self.forge.prs[forge::index(landing.carrier()?)];
        let is_merged = match &carrier.shown.state {
            PrState::Merged {
                commit: Some(commit),
            } => {
                self.is_head_of(landing, carrier.head)
                    && self.git.holds(self.git.trunk, git::id(commit))
            }
            _ => false,
        };
        let merge = landing.layer(layer.name)?;
        (is_merged || self.git.holds(self.git.trunk, head)).then(|| git::id(&merge.head))
    }

    /// The approved head of `layer`, if `tip` is not one of its own but a landing's.
    fn head_under_landing(&self, layer: &Layer, tip: Id) -> Option<Id> {
        let landing = self.ledger()?.landing.as_ref()?;
        let merge = landing.layer(layer.name)?;
        let is_landings = landing.is_on_branch_of(layer.name) && self.is_head_of(landing, tip);
        is_landings.then(|| git::id(&merge.head))
    }

    /// Whether `tip` is the head of `landing`, perhaps added to or rebased.
    fn is_head_of(&self, landing: &Landing, tip: Id) -> bool {
        let top = landing
            .layers
            .last()
            .and_then(|top| self.ledger()?.layer(top.layer)?.latest());
        let lacks_base = top.is_some_and(|top| !self.git.holds(tip, git::id(&top.span.base)));
        let is_rebased = landing.offered_at.is_some() && landing.layers.len() > 1 && lacks_base;
        is_rebased || self.git.holds(tip, git::id(&landing.head))
    }

    /// The highest layer that is still on its own branch only, unless the plan landed out of turn
    /// and it lacks that.
    pub(super) fn top(&self) -> Option<&Layer> {
        let top = self
            .ledger()?
            .layers
            .iter()
            .rfind(|layer| self.found(layer) == Found::Alone);
        top.filter(|layer| self.git[self.head(layer)].tree[HEADINGS] != 0)
    }

    pub(super) fn plan(&self) -> PlanFacts {
        let top = self.top().map_or(self.git.trunk, |layer| self.head(layer));
        match self.git[top].tree[HEADINGS] {
            _ if self.settings.shape.planner().is_none() => {
                PlanFacts::Slices(vec![PlannedSlice::default()])
            }
            0 => PlanFacts::Absent,
            GARBLED => PlanFacts::Unreadable("it has no slice headings".into()),
            count => PlanFacts::Slices(
                (1..=count)
                    .map(|number| PlannedSlice {
                        title: format!("part {number}"),
                        gated: number == 2 && self.settings.shape.gated,
                        ..PlannedSlice::default()
                    })
                    .collect(),
            ),
        }
    }

    /// The head that was merged, and the commit that the merge made.
    pub(super) fn merged(&self, layer: &Layer) -> Option<(Id, Id)> {
        let pr = &self.forge.prs[forge::index(layer.pr.as_ref()?)];
        let PrState::Merged { commit } = &pr.shown.state else {
            return None;
        };
        Some((pr.head, git::id(commit.as_ref()?)))
    }

    pub(super) fn head(&self, layer: &Layer) -> Id {
        if let Some(head) = self.head_in_merged_landing(layer) {
            return head;
        }
        if let Some((head, _)) = self.merged(layer) {
            return head;
        }
        let last_known = || git::id(&layer.latest().expect("a layer has a version").span.head);
        let tip = self.git.tip(Some(layer.name)).unwrap_or_else(last_known);
        self.head_under_landing(layer, tip).unwrap_or(tip)
    }

    pub(super) fn found(&self, layer: &Layer) -> Found {
        let head = self.head(layer);
        let merged = self.merged(layer);
        let is_in = |tip| {
            self.git.holds(tip, head)
                || merged.is_some_and(|(_, commit)| self.git.holds(tip, commit))
        };
        if is_in(self.git.trunk) || self.head_in_merged_landing(layer).is_some() {
            return Found::OnTrunk;
        }
        let lower = self
            .ledger()
            .into_iter()
            .flat_map(|ledger| &ledger.layers)
            .filter(|it| it.name < layer.name);
        let holds = |it: &&Layer| {
            is_in(self.head(it))
                || it
                    .revisions
                    .iter()
                    .any(|old| is_in(git::id(&old.span.head)))
        };
        lower
            .rev()
            .find(holds)
            .map_or(Found::Alone, |lower| Found::Within(lower.name))
    }

    fn layer_facts(&self, layer: &Layer) -> LayerFacts {
        let head = self.head(layer);
        let pr = layer.pr.as_ref().and_then(|pr| self.read(forge::index(pr)));
        let mut commits = vec![head];
        commits.extend(
            layer
                .revisions
                .iter()
                .map(|revision| git::id(&revision.span.head)),
        );
        if let Some(pr) = &pr {
            let pushes = pr
                .force_pushes
                .iter()
                .flat_map(|push| [&push.before, &push.after]);
            commits.extend(
                pr.reviews
                    .iter()
                    .map(|review| &review.commit)
                    .chain(pushes)
                    .flatten()
                    .map(git::id),
            );
        }
        commits.extend(
            commits
                .clone()
                .into_iter()
                .filter_map(|commit| self.git[commit].parent),
        );
        commits.sort_unstable();
        commits.dedup();
        let version = |commit: Id| Version {
            same_content: self.has_same_content(commit, head),
            committed_at: self.git[commit].at,
            parent: self.git[commit]
                .parent
                .map(|parent| self.git[parent].oid.clone()),
            is_merge: false,
        };
        let same = layer
            .revisions
            .iter()
            .rfind(|old| self.git.same_content(git::id(&old.span.head), head));
        LayerFacts {
            name: layer.name,
            branch: self
                .git
                .tip(Some(layer.name))
                .map(|tip| self.git[tip].oid.clone()),
            span: self.git.span(head),
            content: same
                .map_or(&self.git[head].oid, |revision| &revision.content)
                .clone(),
            found: self.found(layer),
            base_on_trunk: self.git.holds(self.git.trunk, self.git[head].base),
            conflicts_with_trunk: false,
            outdated: self.is_outdated(layer),
            pushed_by_bot: false,
            newer_trunk: None,
            earlier_checks: self.earlier_checks(layer),
            pr,
            versions: commits
                .into_iter()
                .map(|commit| (self.git[commit].oid.clone(), version(commit)))
                .collect(),
        }
    }

    /// Whether a layer whose head is `head` had the same content when its PR showed `seen`.
    pub(super) fn has_same_content(&self, seen: Id, head: Id) -> bool {
        let own_head = self.forge.carried.get(&seen).unwrap_or(&seen);
        self.git.same_content(*own_head, head)
    }

    fn earlier_checks(&self, layer: &Layer) -> Vec<String> {
        let pr = layer
            .pr
            .as_ref()
            .map(|pr| &self.forge.prs[forge::index(pr)]);
        let old_head = pr.and_then(|pr| pr.old_head);
        let had_checks = old_head.is_some_and(|head| self.forge.checks.contains_key(&head));
        Vec::from_iter(had_checks.then(|| "ci".into()))
    }

    pub(super) fn branch_name(&self, branch: Option<LayerName>) -> String {
        branch.map_or(TRUNK.into(), |layer| self.id.branch(layer))
    }

    fn read(&self, index: usize) -> Option<PullRequest> {
        let pr = &self.forge.prs[index];
        let mut shown = pr.shown.clone();
        shown.base = self.branch_name(pr.base);
        shown.head = self.git[pr.head].oid.clone();
        shown.mergeability = self.mergeability(index);
        shown
            .required_checks
            .extend(self.requires_check(index).then(|| "ci".into()));
        shown
            .checks
            .extend(self.forge.checks.get(&pr.head).map(|&state| Check {
                id: format!("run-{}", pr.head),
                name: "ci".into(),
                state,
                summary: String::new(),
                rerun: Some(pr.head.to_string()),
            }));
        if self.forge.stack.contains(&index) {
            shown.native_stack = self.forge.stack.iter().map(|&pr| pr as u64 + 1).collect();
        }
        match self.faults.unread.get(&shown.number) {
            Some(true) => return None,
            // What is missing is just what would have kept the gate shut.
            Some(false) => {
                shown
                    .reviews
                    .retain(|review| review.state == qrspi_model::ReviewState::Approved);
                shown.threads.clear();
                shown.comments.clear();
                shown.gaps.push("a page failed".into());
            }
            None => {}
        }
        Some(shown)
    }
}
