//! What is really so, and the promises that qrspi is held to.

use std::collections::BTreeMap;

use qrspi_model::{
    Build, CheckState, Comment, FeedbackId, Found, Land, LandStep, LandingMode, Layer, LayerName,
    PlanFacts, Reset, Thread, TicketStatus,
};

use super::git::{self, HEADINGS};
use super::settings::GRACE_SECONDS;
use super::{Host, Person, World, forge};

pub(super) fn is_outsiders(comment: &Comment) -> bool {
    [Person::Stranger, Person::UnlistedBot]
        .iter()
        .any(|who| who.login() == comment.author.login)
}

impl World {
    /// Whether the forge's checks on the PR of `layer` hold nothing back.
    fn checks_pass(&self, layer: LayerName) -> bool {
        let lands_whole = self.settings.landing == LandingMode::Whole;
        let is_top = self
            .live_layers()
            .last()
            .is_some_and(|top| top.name == layer);
        let carries_ticket = is_top && self.layers().contains(&LayerName::Slice(1));
        let counts = layer.slice().is_some() || carries_ticket || !lands_whole;
        let Some(index) = self.open_pr_of(layer).filter(|_| counts) else {
            return true;
        };
        // A native stack whose checks never start lands in one PR, where they are required again.
        let is_required =
            self.requires_check(index) && !(lands_whole && self.forge.stack.contains(&index));
        let head = self.forge.prs[index].head;
        // Layers that land one by one wait out one grace period between them, where there is no CI.
        let has_checks = |pr: &usize| self.forge.checks.contains_key(&self.forge.prs[*pr].head);
        let was_moved = self.forge.prs[index].old_head.is_some();
        let is_spared = !lands_whole && was_moved && !self.open_prs().iter().any(has_checks);
        let is_old = self.forge.pushed[&head].plus(GRACE_SECONDS) <= self.now;
        match self.forge.checks.get(&head) {
            _ if self.settings.host == Host::Local => true,
            Some(&state) => state == CheckState::Passed && is_old,
            None => !is_required && (is_old || is_spared),
        }
    }

    /// Why `layer` is not ready, if it is not, whatever the forge's checks say.
    fn unready(&self, record: &Layer) -> Option<&'static str> {
        let layer = record.name;
        let Some(index) = self.open_pr_of(layer) else {
            return Some("it has no open PR");
        };
        let pr = &self.forge.prs[index];
        let head = self.head(record);
        // The rules that dismiss an approval are applied once, to the head that lands.
        let lapses_count = self.settings.landing == LandingMode::Layers;
        let latest: BTreeMap<_, _> = pr
            .verdicts
            .iter()
            .map(|verdict| (verdict.by, verdict))
            .collect();
        let standing = || {
            latest.values().filter(|it| {
                !(it.void || it.lapsed && lapses_count) && self.settings.has_verdict(it.by)
            })
        };
        let approvals = standing()
            .filter(|it| self.settings.may_approve(it.by, layer.stage()))
            .filter(|it| {
                it.approves
                    .is_some_and(|seen| self.has_same_content(seen, head))
            });
        let by_a_writer = |thread: &Thread| {
            thread
                .comments
                .iter()
                .any(|it| it.author.can_write && !it.author.bot && it.marker().is_none())
        };
        [
            (
                approvals.count() < self.settings.approvals(),
                "it is not approved as it stands",
            ),
            (
                standing().any(|it| it.approves.is_none()),
                "a change request stands",
            ),
            (
                pr.shown
                    .threads
                    .iter()
                    .any(|thread| !thread.resolved && by_a_writer(thread)),
                "a thread is open",
            ),
            (pr.shown.draft, "it is a draft"),
            (record.failing.is_some(), "its commands fail"),
        ]
        .into_iter()
        .find_map(|(holds, why)| holds.then_some(why))
    }

    fn assert_reviewed(&self, doing: &str, which: impl Fn(LayerName) -> bool) {
        for layer in self.live_layers().filter(|layer| which(layer.name)) {
            let name = layer.name;
            assert_eq!(
                self.unready(layer),
                None,
                "{doing}, though {name} is not ready"
            );
        }
    }

    fn assert_ready(&self, doing: &str, which: impl Fn(LayerName) -> bool) {
        self.assert_reviewed(doing, &which);
        for layer in self.live_layers().filter(|layer| which(layer.name)) {
            let name = layer.name;
            assert!(
                self.checks_pass(name),
                "{doing}, though the checks of {name} have not passed"
            );
        }
    }

    pub(super) fn assert_may_build(&self, build: &Build) {
        let Some(ledger) = self.ledger() else {
            let ticket = self.ticket.as_ref().filter(|_| !self.faults.tracker_down);
            return assert_eq!(
                ticket,
                Some(&super::selected_ticket()),
                "a ticket began that may not"
            );
        };
        let stage = build.layer.stage();
        if stage > ledger.begun {
            self.assert_ready("a stage began", |layer| {
                layer.stage() < stage && !self.settings.shape.defers(layer.stage())
            });
        }
        if build.layer == LayerName::Slice(2)
            && self.settings.shape.gated
            && ledger.layer(build.layer).is_none()
        {
            self.assert_ready("a gated slice began", |layer| layer < build.layer);
        }
        if let Some(layer) = ledger.layer(build.layer) {
            assert!(
                !layer.steps.contains(&build.step.name)
                    || ledger.pipeline.finish.contains(&build.step),
                "{} ran twice",
                build.task()
            );
            assert_eq!(
                self.found(layer),
                Found::Alone,
                "{} was built on after it merged",
                layer.name
            );
            assert_eq!(
                git::id(&build.span.head),
                self.head(layer),
                "a commit would be lost"
            );
        }
        if build.catch_up.is_none() && ledger.layer(build.layer).is_none() {
            let tree = self.git[git::id(&build.span.head)].tree;
            for lower in ledger
                .layers
                .iter()
                .filter(|layer| layer.name < build.layer)
            {
                assert_ne!(
                    tree[git::file_of(lower.name)],
                    0,
                    "{} was begun without {}",
                    build.layer,
                    lower.name
                );
            }
        }
        let mut below = ledger
            .layers
            .iter()
            .filter(|it| it.name < build.layer && self.found(it) == Found::Alone);
        assert!(
            below.all(|layer| layer.failing.is_none()),
            "a slice was built on one that fails"
        );
    }

    pub(super) fn assert_may_drop(&self, layers: &[LayerName]) {
        let PlanFacts::Slices(slices) = self.plan() else {
            panic!("slices were dropped with no readable plan")
        };
        let is_unplanned = |name: &LayerName| name.slice() > Some(slices.len() as u32);
        assert!(
            layers.iter().all(is_unplanned),
            "a planned slice was dropped"
        );
    }

    /// No layer lands that was built from documents which have since changed under it.
    fn assert_up_to_date(&self) {
        let now = self.documents_tree();
        for layer in self.live_layers() {
            let name = layer.name;
            assert_eq!(
                self.input_of(name, self.built_from[&name]),
                self.input_of(name, now),
                "{name} landed, though what it was built from has changed"
            );
        }
        let has_recorded = self.ledger().is_some_and(|it| !it.wordings.is_empty());
        if self.wording().is_some() && has_recorded {
            assert_eq!(
                self.edits_followed, self.ticket_edits,
                "an edit of the ticket was missed"
            );
        }
    }

    pub(super) fn assert_may_reset(&self, reset: &Reset) {
        let prs = self
            .forge
            .prs
            .iter()
            .filter(|pr| pr.shown.is_open() && pr.layer.stage() == reset.to);
        let asked = prs.flat_map(|pr| &pr.verdicts).any(|it| {
            let is_new_request = it.approves.is_none() && !self.revised.contains(&it.id);
            is_new_request && it.by.login() == reset.by && self.settings.has_verdict(it.by)
        });
        assert!(asked, "work was thrown away that nobody asked to change");
    }

    pub(super) fn assert_may_land(&self, land: &Land) {
        self.assert_reviewed("a landing went on", |_| true);
        let ticket = self.ticket.as_ref().filter(|_| !self.faults.tracker_down);
        let is_cancelled = ticket.is_some_and(|it| it.status == TicketStatus::Cancelled);
        assert!(!is_cancelled, "a cancelled ticket was landed");
        let PlanFacts::Slices(slices) = self.plan() else {
            panic!("a merge was asked for with no readable plan")
        };
        assert!(
            self.layers()
                .contains(&LayerName::Slice(slices.len() as u32)),
            "a slice is missing"
        );
        self.assert_up_to_date();
        let live: Vec<_> = self.live_layers().map(|layer| layer.name).collect();
        let is_planned =
            |name: &LayerName| name.slice().is_none_or(|it| it as usize <= slices.len());
        assert!(
            live.iter().all(is_planned),
            "a slice landed that the plan had dropped"
        );
        let is_whole = land.layers() == live;
        let may_be_part =
            self.settings.landing == LandingMode::Layers && land.step == LandStep::MergePrs;
        assert!(is_whole || may_be_part, "part of a ticket was landed");
        for merge in &land.merges {
            for question in &self.forge.prs[forge::index(&merge.pr)].questions {
                assert_eq!(
                    self.replies_to(question),
                    1,
                    "replies to {question} when its PR merged"
                );
            }
        }

        let trees = self.merged_trees(self.git.trunk);
        let mut tree = trees.last().expect("the stack merges").1;
        match &land.step {
            LandStep::Offer { .. } => return,
            LandStep::Push { onto } => assert_eq!(git::id(onto), self.git.trunk),
            LandStep::MergePrs => self.assert_prs_hold_just(land),
            LandStep::MergeHead { pr, head } => {
                let pr = &self.forge.prs[forge::index(pr)];
                assert_eq!((pr.base, pr.head), (None, git::id(head)));
                let fork = self.git.merge_base(pr.head, self.git.trunk);
                let merged = self.git.replay(fork, pr.head, self.git.trunk);
                tree = merged.expect("the head merges");
                assert_eq!(
                    Some(tree),
                    trees.last().map(|it| it.1),
                    "the head is not the stack"
                );
            }
        }
        self.assert_ready("a merge was asked for", |_| true);
        // A queue tests each merge by itself.
        let is_tested =
            self.passed.contains(&tree) || (self.settings.queue && !self.passed.is_empty());
        assert!(
            is_tested,
            "a tree was merged that had not passed the checks"
        );
    }

    fn assert_prs_hold_just(&self, land: &Land) {
        let prs: Vec<_> = land
            .merges
            .iter()
            .map(|merge| forge::index(&merge.pr))
            .collect();
        assert_eq!(
            self.forge.prs[prs[0]].base, None,
            "the merge is not into trunk"
        );
        assert!(
            prs.len() == 1 || self.forge.stack.starts_with(&prs),
            "only a native stack merges together"
        );
        let mut tip = self.git.trunk;
        for (merge, &index) in land.merges.iter().zip(&prs) {
            let pr = &self.forge.prs[index];
            assert_eq!((pr.layer, pr.head), (merge.layer, git::id(&merge.head)));
            assert!(
                self.git.holds(tip, self.git[pr.head].base),
                "{} carries commits of another layer",
                pr.layer
            );
            tip = pr.head;
        }
    }

    pub(super) fn assert_all_on_trunk(&self) {
        let tree = self.git[self.git.trunk].tree;
        for layer in self.layers() {
            assert_ne!(
                tree[git::file_of(layer)],
                0,
                "the ticket is done, but {layer} is not on trunk"
            );
        }
        let is_planned = tree[HEADINGS] != 0 || self.settings.shape.planner().is_none();
        assert!(
            self.layers().contains(&LayerName::Slice(1)) && is_planned,
            "the ticket is done unbuilt"
        );
    }

    /// How many comments of qrspi's answer `feedback`.
    fn replies_to(&self, feedback: &FeedbackId) -> usize {
        let comments = self.forge.prs.iter().flat_map(|pr| pr.shown.all_comments());
        comments
            .filter(|it| it.author.is_viewer && it.marker() == Some(&format!("reply-{feedback}")))
            .count()
    }

    /// Checks that whatever had a revision has one reply, and returns how many things that is.
    pub fn assert_each_answered_once(&self) -> usize {
        for feedback in &self.revised {
            assert_eq!(self.replies_to(feedback), 1, "replies to {feedback}");
        }
        self.revised.len()
    }
}
