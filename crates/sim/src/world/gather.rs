//! Gather's part: a truthful snapshot.

use qrspi_model::{
    Check, Found, Layer, LayerFacts, LayerName, PlanFacts, PlannedSlice, PrState, PullRequest,
    Snapshot, TrackerFacts, Version,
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
        let open: Vec<_> = (0..facts.len())
            .filter(|&index| facts[index].found == Found::Alone)
            .collect();
        for &index in open.first().into_iter().chain(open.last()) {
            facts[index].conflicts_with_trunk =
                self.conflicts_with_trunk(git::id(&facts[index].span.head));
        }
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
            forge: self.settings.traits(),
            record: self.record.clone(),
            layers: facts,
            plan: self.plan(),
            teams: [(TEAM.into(), vec!["bob".into(), "carol".into()])].into(),
            clone: self.clones[0].clone(),
        }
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
        let last_known = || git::id(&layer.latest().expect("a layer has a version").span.head);
        self.merged(layer)
            .map(|(head, _)| head)
            .or(self.git.tip(Some(layer.name)))
            .unwrap_or_else(last_known)
    }

    pub(super) fn found(&self, layer: &Layer) -> Found {
        let head = self.head(layer);
        let merged = self.merged(layer);
        let is_in = |tip| {
            self.git.holds(tip, head)
                || merged.is_some_and(|(_, commit)| self.git.holds(tip, commit))
        };
        if is_in(self.git.trunk) {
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
            same_content: self.git.same_content(commit, head),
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
            pr,
            versions: commits
                .into_iter()
                .map(|commit| (self.git[commit].oid.clone(), version(commit)))
                .collect(),
        }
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
