//! What the engine relies on in every forge.

use std::sync::Arc;

use qrspi::model::{
    ErrorKind, Forge, MergeMethod, MergeOutcome, MergeRequest, NewPr, NewReview, PrChange, PrRef,
    PrState, PullRequest, ReviewState, Verdict, marked,
};

use super::World;

/// Makes a test of each clause, in a world that `$world` makes.
#[macro_export]
macro_rules! forge_contract {
    ($world:expr) => {
        $crate::forge_contract!($world;
            an_opened_pr_reads_back_and_is_found_by_its_branch,
            a_pr_is_changed_closed_and_reopened,
            a_review_names_its_author_and_its_commit,
            a_reply_is_read_back_with_its_marker,
            a_merge_needs_the_expected_head_and_base,
            each_merge_method_puts_the_work_on_the_base
        );
    };
    ($world:expr; $($name:ident),*) => {$(
        #[test]
        fn $name() {
            $crate::support::contract::$name(&$crate::support::contract::Stage::new(&$world));
        }
    )*};
}

/// A forge as qrspi's account has it, and as a reviewer's does.
pub struct Stage<'a> {
    world: &'a World,
    engine: qrspi::Engine,
    forge: Arc<dyn Forge>,
    reviewer: Arc<dyn Forge>,
}

impl<'a> Stage<'a> {
    pub fn new(world: &'a World) -> Self {
        let engine = |more: &[(String, String)]| {
            qrspi::Engine::builder(
                &world.dir,
                world
                    .variables()
                    .into_iter()
                    .chain(more.iter().cloned())
                    .collect(),
            )
            .build()
            .unwrap()
        };
        let reviewer = engine(&world.reviewer_env).forge();
        let engine = engine(&[]);
        Self {
            world,
            forge: engine.forge(),
            engine,
            reviewer,
        }
    }

    /// Opens a PR for a new branch that adds a file of its own name.
    fn open(&self, head: &str, base: &str) -> PrRef {
        let script = format!(
            "git switch -qc {head} origin/{base}; echo one >{head}; git add {head}; git commit -qm {head}"
        );
        self.world
            .clone_with("")
            .sh(&format!("{script}; git push --quiet origin {head}"));
        self.refresh();
        let new = NewPr {
            head: head.into(),
            base: base.into(),
            title: "A title".into(),
            body: "A body".into(),
            draft: false,
        };
        self.forge.open(&new).unwrap()
    }

    fn refresh(&self) {
        self.engine.gather(qrspi::Scope::Only(&[])).unwrap();
    }

    /// Reads a PR once `is_current` holds of it, since a forge takes a moment to see a push.
    fn read_when(&self, pr: &PrRef, is_current: impl Fn(&PullRequest) -> bool) -> PullRequest {
        for _ in 0..100 {
            self.refresh();
            let read = self
                .forge
                .read(std::slice::from_ref(pr))
                .unwrap()
                .remove(&pr.number)
                .unwrap();
            if read.gaps.is_empty() && is_current(&read) {
                return read;
            }
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        panic!("PR {} never read as expected", pr.number);
    }

    fn read(&self, pr: &PrRef) -> PullRequest {
        self.read_when(pr, |_| true)
    }

    fn review(&self, pr: &PrRef, verdict: Verdict, body: &str, at: Option<(&str, u32)>) {
        let at = at.map(|(path, line)| (path.to_owned(), line));
        self.reviewer
            .review(
                pr,
                &NewReview {
                    verdict,
                    head: self.read(pr).head,
                    body: body.into(),
                    at,
                },
            )
            .unwrap();
    }

    fn merging(&self, pr: &PrRef, method: MergeMethod) -> MergeRequest {
        let head = self
            .read_when(pr, |read| {
                read.mergeability != qrspi::model::Mergeability::Unknown
            })
            .head;
        let base = "main".into();
        let message = "Land it\n\nBecause.".into();
        MergeRequest {
            pr: pr.clone(),
            head,
            base,
            expected: vec![pr.number],
            method: Some(method),
            message,
        }
    }
}

pub fn an_opened_pr_reads_back_and_is_found_by_its_branch(stage: &Stage<'_>) {
    let lower = stage.open("lower", "main");
    let upper = stage.open("upper", "lower");
    let read = stage.forge.read(&[lower.clone(), upper.clone()]).unwrap();
    let pr = &read[&upper.number];
    assert_eq!(
        (&*pr.title, &*pr.body, &*pr.base, &pr.state, pr.draft),
        ("A title", "A body", "lower", &PrState::Open, false)
    );
    assert_eq!(pr.head.as_str(), stage.world.at("upper", "rev-parse @"));
    assert!(pr.author.is_viewer && read[&lower.number].base == "main");
    assert_eq!(
        stage.forge.find_open("upper").unwrap().map(|pr| pr.number),
        Some(upper.number)
    );
    assert_eq!(stage.forge.find_open("main").unwrap(), None);
    assert!(
        stage.forge.is_targeted("lower").unwrap() && !stage.forge.is_targeted("upper").unwrap()
    );

    let again = NewPr {
        head: "upper".into(),
        base: "lower".into(),
        title: "Again".into(),
        body: String::new(),
        draft: false,
    };
    assert_eq!(
        stage.forge.open(&again).unwrap_err().kind,
        ErrorKind::Refused
    );
}

pub fn a_pr_is_changed_closed_and_reopened(stage: &Stage<'_>) {
    stage.open("lower", "main");
    let pr = stage.open("upper", "lower");
    for change in [
        PrChange::Base("main".into()),
        PrChange::Body("Another".into()),
        PrChange::Draft(true),
    ] {
        stage.forge.update(&pr, &change).unwrap();
    }
    let read = stage.read(&pr);
    assert_eq!(
        (&*read.base, &*read.body, read.draft),
        ("main", "Another", true)
    );
    stage.forge.update(&pr, &PrChange::Draft(false)).unwrap();
    stage.forge.update(&pr, &PrChange::Close).unwrap();
    assert_eq!(
        (
            stage.read(&pr).state,
            stage.forge.find_open("upper").unwrap()
        ),
        (PrState::Closed, None)
    );
    stage.forge.update(&pr, &PrChange::Reopen).unwrap();
    let read = stage.read(&pr);
    assert_eq!(
        (read.state, read.draft, &*read.title),
        (PrState::Open, false, "A title")
    );
}

pub fn a_review_names_its_author_and_its_commit(stage: &Stage<'_>) {
    let pr = stage.open("work", "main");
    let first = stage.read(&pr).head;
    stage.review(&pr, Verdict::Comment, "Hm.", None);
    stage.review(&pr, Verdict::RequestChanges, "No.", None);
    stage.world.push_edit("work", "work", "two");
    let read = stage.read_when(&pr, |read| read.head != first);
    let seen: Vec<_> = read
        .reviews
        .iter()
        .map(|review| (review.state, &*review.comment.body, review.commit.as_ref()))
        .collect();
    assert_eq!(
        seen,
        [
            (ReviewState::Commented, "Hm.", Some(&first)),
            (ReviewState::ChangesRequested, "No.", Some(&first))
        ]
    );

    stage.review(&pr, Verdict::Approve, "", None);
    let last = stage.read(&pr).reviews.pop().unwrap();
    assert_eq!(
        (last.state, last.commit),
        (ReviewState::Approved, Some(read.head))
    );
    let author = last.comment.author;
    assert!(
        author.can_write
            && !author.is_viewer
            && !author.bot
            && author.login.starts_with("reviewer")
    );
}

pub fn a_reply_is_read_back_with_its_marker(stage: &Stage<'_>) {
    let pr = stage.open("work", "main");
    stage.review(&pr, Verdict::Comment, "This line?", Some(("work", 1)));
    let thread = stage.read(&pr).threads.remove(0);
    assert_eq!((thread.place(), thread.resolved), ("work:1".into(), false));
    stage
        .forge
        .comment(&pr, Some(&thread.id), &marked("in-thread", "Yes."))
        .unwrap();
    stage
        .forge
        .comment(&pr, None, &marked("plain", "Also."))
        .unwrap();

    let read = stage.read(&pr);
    let in_thread: Vec<_> = read.threads[0]
        .comments
        .iter()
        .map(|comment| (comment.marker(), comment.author.is_viewer))
        .collect();
    assert_eq!(in_thread, [(None, false), (Some("in-thread"), true)]);
    assert_eq!(
        read.comments
            .iter()
            .map(|comment| comment.text())
            .collect::<Vec<_>>(),
        ["Also."]
    );
    let ids: std::collections::BTreeSet<_> =
        read.all_comments().map(|comment| &comment.id).collect();
    assert_eq!(ids.len(), read.all_comments().count());
}

pub fn a_merge_needs_the_expected_head_and_base(stage: &Stage<'_>) {
    let lower = stage.open("lower", "main");
    let upper = stage.open("upper", "lower");
    assert_eq!(
        stage
            .forge
            .merge(&stage.merging(&upper, MergeMethod::Merge))
            .unwrap_err()
            .kind,
        ErrorKind::Stale
    );
    let request = stage.merging(&lower, MergeMethod::Merge);
    stage.world.push_edit("lower", "lower", "unreviewed");
    stage.read_when(&lower, |read| read.head != request.head);
    assert_eq!(
        stage.forge.merge(&request).unwrap_err().kind,
        ErrorKind::Stale
    );
    assert_eq!(stage.world.at("main", "log --format=%s @"), "Start");
}

pub fn each_merge_method_puts_the_work_on_the_base(stage: &Stage<'_>) {
    let methods = [
        ("a", MergeMethod::Merge, 2, "Land it"),
        ("b", MergeMethod::Squash, 1, "Land it"),
        ("c", MergeMethod::Rebase, 1, "c"),
    ];
    for ((name, method, parents, subject), pr) in
        methods.map(|method| (method, stage.open(method.0, "main")))
    {
        assert_eq!(
            stage.forge.merge(&stage.merging(&pr, method)).unwrap(),
            MergeOutcome::Merged
        );
        let tip = stage.world.at("main", "rev-parse @").parse().ok();
        assert_eq!(stage.read(&pr).state, PrState::Merged { commit: tip });
        assert_eq!(stage.world.file("main", name), "one");
        assert_eq!(
            stage
                .world
                .at("main", "log -1 --format=%p @")
                .split(' ')
                .count(),
            parents
        );
        assert!(
            stage
                .world
                .at("main", "log -1 --format=%s @")
                .starts_with(subject)
        );
    }
}
