//! What is really so, and the promises that qrspi is held to.

use std::collections::BTreeMap;

use qrspi_model::{
    Build, CheckState, Comment, FeedbackId, Found, Land, LayerName, PlanFacts, Reset, Thread,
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
    /// Why `layer` is not ready, if it is not.
    fn unready(&self, layer: LayerName) -> Option<&'static str> {
        let Some(index) = self.open_pr_of(layer) else {
            return Some("it has no open PR");
        };
        let pr = &self.forge.prs[index];
        let latest: BTreeMap<_, _> = pr
            .verdicts
            .iter()
            .map(|verdict| (verdict.by, verdict))
            .collect();
        let standing = || {
            latest
                .values()
                .filter(|it| !it.void && self.settings.has_verdict(it.by))
        };
        let approvals = standing()
            .filter(|it| self.settings.may_approve(it.by, layer.stage()))
            .filter(|it| {
                it.approves
                    .is_some_and(|seen| self.git.same_content(seen, pr.head))
            });
        let by_a_writer = |thread: &Thread| {
            thread
                .comments
                .iter()
                .any(|it| it.author.can_write && !it.author.bot && it.marker().is_none())
        };
        let checks_pass = match self.forge.checks.get(&pr.head) {
            Some(&state) => state == CheckState::Passed,
            None if self.settings.host == Host::Local => true,
            None => {
                !self.requires_check(index)
                    && self.forge.pushed[&pr.head].plus(GRACE_SECONDS) <= self.now
            }
        };
        let failing = self
            .ledger()
            .and_then(|ledger| ledger.layer(layer))
            .is_some_and(|it| it.failing.is_some());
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
            (!checks_pass, "its checks have not passed"),
            (failing, "its commands fail"),
        ]
        .into_iter()
        .find_map(|(holds, why)| holds.then_some(why))
    }

    fn assert_ready(&self, doing: &str, which: impl Fn(LayerName) -> bool) {
        for layer in self.ledger().iter().flat_map(|ledger| &ledger.layers) {
            if which(layer.name) && self.found(layer) == Found::Alone {
                assert_eq!(
                    self.unready(layer.name),
                    None,
                    "{doing}, though {} is not ready",
                    layer.name
                );
            }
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
                !layer.steps.contains(&build.step.name),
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
        self.assert_ready("a merge was asked for", |_| true);
        let PlanFacts::Slices(slices) = self.plan() else {
            panic!("a merge was asked for with no readable plan")
        };
        assert!(
            self.layers()
                .contains(&LayerName::Slice(slices.len() as u32)),
            "a slice is missing"
        );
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
            for question in &pr.questions {
                assert_eq!(
                    self.replies_to(question),
                    1,
                    "replies to {question} when its PR merged"
                );
            }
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
