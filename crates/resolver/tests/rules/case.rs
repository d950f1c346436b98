//! A snapshot that is built by hand.

use qrspi_model::*;

pub const DESIGN: usize = 0;
pub const PLAN: usize = 1;
pub const SLICE_1: usize = 2;
pub const SLICE_2: usize = 3;
pub const NAMES: [LayerName; 4] = [
    LayerName::Design,
    LayerName::Plan,
    LayerName::Slice(1),
    LayerName::Slice(2),
];
pub const NOW: i64 = 1000;

/// Trunk starts at commit 0, and layer `n` has the commit and the PR `n + 1`.
pub fn commit(number: usize) -> Oid {
    format!("{number:07}{:033}", 0).parse().unwrap()
}

pub fn pr_ref(number: u64) -> PrRef {
    PrRef {
        number,
        id: None,
        url: None,
    }
}

pub fn version(same_content: bool, committed_at: i64, parent: usize) -> Version {
    Version {
        same_content,
        committed_at: Timestamp(committed_at),
        parent: Some(commit(parent)),
        is_merge: false,
    }
}

pub fn step(name: &str) -> Step {
    Step {
        name: name.into(),
        ..Step::default()
    }
}

/// `layer` with the head `head`, on the layer below it.
pub fn new_version(layer: usize, head: usize) -> LayerVersion {
    let span = Span {
        base: commit(layer),
        head: commit(head),
    };
    LayerVersion::with_new_content(NAMES[layer], span, layer.checked_sub(1).map(|it| NAMES[it]))
}

/// The step `name` gives `layer` the head 70.
pub fn finished(layer: usize, name: &str) -> FinishedStep {
    FinishedStep {
        step: name.into(),
        version: new_version(layer, 70),
        outcome: TaskOutcome::default(),
        marks: Vec::new(),
        slice_titles: None,
        footing: Footing::default(),
    }
}

/// A revision of `layer` that changes nothing and answers nobody.
pub fn unchanged(layer: usize) -> FinishedRevision {
    FinishedRevision {
        task: Task::new(NAMES[layer], Work::Revise),
        version: None,
        changed: false,
        replies: Vec::new(),
        outcome: TaskOutcome::default(),
        last_verdict: None,
        wording: None,
        was_approved: false,
        reviewers: vec!["ann".into()],
    }
}

/// A writer, or a bot if the name ends in `bot`. qrspi's account is `ourbot`.
fn author(login: &str) -> Author {
    let bot = login.ends_with("bot");
    Author {
        login: login.into(),
        bot,
        can_write: !bot,
        is_viewer: login == "ourbot",
    }
}

#[derive(Clone)]
pub struct Case {
    pub snapshot: Snapshot,
    written: u32,
}

impl Case {
    /// The first `count` layers of a ticket with two slices, each with an open PR that nobody has
    /// reviewed.
    pub fn of(count: usize) -> Self {
        let pipeline = Pipeline {
            design: vec![step("design")],
            plan: vec![step("plan")],
            slice: vec![step("code")],
            ..Pipeline::default()
        };
        let mut ledger = Ledger::new("T-1".parse().unwrap(), "main".into(), pipeline);
        let mut layers = Vec::new();
        for (index, name) in NAMES.into_iter().enumerate().take(count) {
            let head = commit(index + 1);
            let number = index as u64 + 1;
            let on = index.checked_sub(1).map(|below| NAMES[below]);
            let span = Span {
                base: commit(index),
                head: head.clone(),
            };
            let steps = ledger.pipeline.steps(name.stage())[0].name.clone();
            let layer = ledger.layers.push_mut(Layer::new(name));
            layer.revisions.push(Revision {
                span: span.clone(),
                content: head.clone(),
                on,
                at: Timestamp(0),
                foreign: false,
            });
            layer.steps = vec![steps];
            layer.pr = Some(PrRef {
                number,
                id: None,
                url: None,
            });
            ledger.begun = name.stage();
            let pr = serde_json::json!({
                "number": number, "author": author("ourbot"), "opened_at": 0, "state": "open", "draft": false, "head": head,
                "base": on.map_or("main".into(), |on| format!("T-1/{on}")), "mergeability": "clear", "reviews": [],
                "threads": [], "comments": [], "force_pushes": [], "checks": [], "required_checks": [], "gaps": [],
            });
            layers.push(serde_json::json!({
                "name": name, "branch": head, "base": span.base, "head": head, "content": head, "found": "alone",
                "base_on_trunk": index == 0, "pr": pr, "versions": {head.as_str(): version(true, 0, index)},
            }));
        }
        let snapshot = serde_json::json!({
            "ticket": "T-1", "now": NOW, "tracker": "missing", "trunk": commit(0), "layers": layers, "plan": {"slices": [{}, {}]},
            "forge": {"has_checks": true, "refuses_self_review": true}, "record": {"commit": commit(99), "ledger": ledger},
        });
        Self {
            snapshot: serde_json::from_value(snapshot).unwrap(),
            written: 0,
        }
    }

    /// The same, with the first `approved` layers approved by Ann.
    pub fn approved(count: usize, approved: usize) -> Self {
        let mut case = Self::of(count);
        (0..approved).for_each(|layer| _ = case.review(layer, "ann", ReviewState::Approved, ""));
        case
    }

    /// The same, where each PR is merged by itself.
    pub fn in_layers(mut self) -> Self {
        self.snapshot.policy.landing = LandingMode::Layers;
        self
    }

    /// The same, once every merge that comes next has passed its test.
    pub fn tested(mut self) -> Self {
        for _ in 0..2 {
            if let Action::Test(_) = self.decision().action {
                self.finish_test(None);
            }
        }
        self
    }

    /// Has the test of a merge that comes next end with `fault`.
    #[track_caller]
    pub fn finish_test(&mut self, fault: Option<Fault>) {
        let Test {
            layer,
            subject: Subject::Merge { tree, .. },
            ..
        } = self.test()
        else {
            panic!("{}", self.next())
        };
        let tested = Tested { layer, tree, fault };
        let report = "it fails".into();
        self.apply(Change::MergeTested { tested, report });
        self.ledger().outbox.clear();
    }

    #[track_caller]
    pub fn test(&self) -> Test {
        let Action::Test(test) = self.decision().action else {
            panic!("{}", self.next())
        };
        test
    }

    #[track_caller]
    pub fn land(&self) -> Land {
        let Action::Land(land) = self.decision().action else {
            panic!("{}", self.next())
        };
        land
    }

    pub fn landing_facts(&mut self) -> &mut LandingFacts {
        self.snapshot.landing.get_or_insert_default()
    }

    pub fn rules(&mut self) -> &mut TrunkRules {
        &mut self.landing_facts().rules
    }

    /// Carries out the offer that comes next, by `route` and with the head `head`, a grace period
    /// ago.
    #[track_caller]
    pub fn offer(&mut self, route: Route, head: usize) {
        let Land {
            merges,
            step: LandStep::Offer { onto, .. },
            ..
        } = self.land()
        else {
            panic!("{}", self.next())
        };
        let top = self.snapshot.layers.len() - 1;
        self.apply(Change::LandingOffered(Landing {
            layers: merges,
            onto,
            head: commit(head),
            tree: commit(head),
            route,
            offered_at: None,
            pr: None,
            earlier_heads: Vec::new(),
        }));
        self.ledger().outbox.clear();
        self.snapshot.now = Timestamp(NOW + 60);
        self.facts(top)
            .versions
            .insert(commit(head), version(true, NOW, 0));
        if route.uses_top_pr() {
            self.facts(top).branch = Some(commit(head));
            self.pr(top).head = commit(head);
            self.pr(top).base = "main".into();
        }
    }

    /// A copy, after `change`.
    pub fn with<T>(&self, change: impl FnOnce(&mut Self) -> T) -> Self {
        let mut case = self.clone();
        change(&mut case);
        case
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        &mut self.snapshot.record.as_mut().unwrap().ledger
    }

    pub fn facts(&mut self, layer: usize) -> &mut LayerFacts {
        &mut self.snapshot.layers[layer]
    }

    pub fn pr(&mut self, layer: usize) -> &mut PullRequest {
        self.facts(layer).pr.as_mut().unwrap()
    }

    /// A comment that is not yet anywhere. Their ids count from 1, and so do their times.
    pub fn words(&mut self, login: &str, body: &str) -> Comment {
        self.written += 1;
        let id = FeedbackId(self.written.to_string());
        let at = Timestamp(self.written.into());
        Comment {
            id,
            author: author(login),
            at,
            body: body.into(),
            edited: false,
        }
    }

    pub fn comment(&mut self, layer: usize, login: &str, body: &str) -> &mut Comment {
        let comment = self.words(login, body);
        self.pr(layer).comments.push_mut(comment)
    }

    pub fn thread(&mut self, layer: usize, login: &str, body: &str) -> &mut Thread {
        let comment = self.words(login, body);
        self.pr(layer).threads.push_mut(Thread {
            anchor: Default::default(),
            id: ThreadId(format!("thread-{}", comment.id)),
            path: "file".into(),
            line: None,
            resolved: false,
            comments: vec![comment],
        })
    }

    pub fn review(
        &mut self,
        layer: usize,
        login: &str,
        state: ReviewState,
        body: &str,
    ) -> &mut Review {
        let review = Review {
            comment: self.words(login, body),
            state,
            commit: Some(self.pr(layer).head.clone()),
        };
        self.pr(layer).reviews.push_mut(review)
    }

    pub fn check(&mut self, layer: usize, state: CheckState) -> &mut Check {
        self.pr(layer).checks.push_mut(Check {
            id: "1".into(),
            name: "ci".into(),
            state,
            summary: String::new(),
            rerun: None,
        })
    }

    pub fn move_trunk(&mut self) {
        self.snapshot.trunk = commit(50);
    }

    /// Has somebody else give `layer` the head 60.
    pub fn push(&mut self, layer: usize, committed_at: i64) {
        let facts = self.facts(layer);
        facts.branch = Some(commit(60));
        facts.span.head = commit(60);
        facts.content = commit(60);
        facts.versions = [(commit(60), version(true, committed_at, layer + 1))].into();
        self.pr(layer).head = commit(60);
    }

    /// Has `layer` be merged, and the PR above it retargeted.
    pub fn merge(&mut self, layer: usize, found: Found) {
        self.facts(layer).found = found;
        self.pr(layer).state = PrState::Merged { commit: None };
        let base = self.pr(layer).base.clone();
        self.snapshot
            .layers
            .get_mut(layer + 1)
            .into_iter()
            .flat_map(|above| &mut above.pr)
            .for_each(|pr| pr.base.clone_from(&base));
    }

    /// Applies `change` to the ledger.
    pub fn apply(&mut self, change: Change) {
        let policy = self.snapshot.policy.clone();
        qrspi_resolver::apply(self.ledger(), &change, &policy, Timestamp(NOW));
    }

    /// Starts `count` attempts at `task`.
    pub fn attempt(&mut self, task: &Task, count: u32) {
        for number in 1..=count {
            self.apply(Change::AttemptStarted {
                task: task.clone(),
                number,
            });
        }
    }

    pub fn decision(&self) -> Decision {
        qrspi_resolver::resolve(&self.snapshot)
    }

    /// What comes next, in words.
    pub fn next(&self) -> String {
        self.decision().action.to_string()
    }

    pub fn causes(&self, layer: usize) -> Vec<Cause> {
        self.decision().layers.remove(layer).causes
    }

    /// The steps of a `submit`; none for any other action.
    pub fn submit_steps(&self) -> Vec<SubmitStep> {
        if let Action::Submit { steps } = self.decision().action {
            steps
        } else {
            Vec::new()
        }
    }

    #[track_caller]
    pub fn build(&self) -> Build {
        self.decision()
            .action
            .build()
            .unwrap_or_else(|| panic!("{}", self.next()))
            .clone()
    }

    #[track_caller]
    pub fn revision(&self) -> Revise {
        let Action::Revise(revise) = self.decision().action else {
            panic!("{}", self.next())
        };
        revise
    }

    /// Notes the steps that are done once as done, and gives them.
    pub fn do_once(&mut self) -> Vec<Once> {
        let once = self.submit_steps().into_iter().filter_map(|step| {
            if let SubmitStep::Once { key, what } = step {
                Some((key, what))
            } else {
                None
            }
        });
        let (keys, done): (Vec<_>, _) = once.unzip();
        self.ledger()
            .once
            .extend(keys.into_iter().map(|key| (key, Timestamp(NOW))));
        done
    }
}
