//! Several clones, and a reviewer, all at once.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::time::{Duration, Instant};

use qrspi_sim::github::{MergeMethod, PullRequest, PullState};

use super::is_soak;
use crate::support::{Hub, World, eventually};

/// Meets each PR with a comment, a commit or neither, approves it once that is settled, and merges
/// some by hand.
struct Reviewer<'a> {
    hub: &'a Hub,
    clone: World,
    rng: fastrand::Rng,
    met: BTreeSet<u64>,
    /// Whether each PR's approved head is to be merged by hand.
    approved: BTreeMap<(u64, String), bool>,
    files: Vec<String>,
    merges: usize,
}

impl Reviewer<'_> {
    fn look_at(&mut self, pull: &PullRequest) {
        let user = self.hub.reviewer();
        let number = pull.number;
        let branch = &pull.head;
        if self.met.insert(number) {
            match self.rng.u8(..3) {
                0 => _ = user.comment(number, "Why?"),
                1 => {
                    let file = format!("mine-{number}");
                    let commit = format!(
                        "git checkout -q FETCH_HEAD; touch {file}; git add {file}; git commit -qm Mine"
                    );
                    self.clone.sh(&format!(
                        "until git fetch -q origin {branch}; {commit}; git push -q origin HEAD:{branch}; do :; done"
                    ));
                    self.files.push(file);
                }
                _ => {}
            }
        } else if pull.comments.len() != 1 {
            match self.approved.get(&(number, pull.head_oid.clone())) {
                Some(true) if pull.base == "main" => {
                    self.merges += usize::from(user.try_merge(number, MergeMethod::Merge).is_ok())
                }
                Some(_) => {}
                None => {
                    user.review(number).on_commit(&pull.head_oid).approve("");
                    self.approved.insert(
                        (number, pull.head_oid.clone()),
                        branch.ends_with("design") && self.rng.bool(),
                    );
                }
            }
        }
    }
}

#[test]
fn four_clones_sweep_the_same_tickets_while_a_reviewer_comments_pushes_and_merges() {
    let hub = Hub::new();
    // Four clones that sweep with no pause would spend an hour's allowance in a minute.
    hub.gh.set_rate_limit(1_000_000);
    let count = if is_soak() { 30 } else { 4 };
    (1..=count).for_each(|number| hub.ticket(&format!("T-{number}"), ""));
    hub.share();
    let mut reviewer = Reviewer {
        hub: &hub,
        clone: hub.clone_with(""),
        rng: fastrand::Rng::with_seed(2),
        met: Default::default(),
        approved: Default::default(),
        files: Default::default(),
        merges: Default::default(),
    };
    let deadline = Instant::now() + Duration::from_secs(150 * count as u64);
    let goes_on = |world: &World| {
        world.refs().matches("refs/qrspi/done/").count() < count && Instant::now() < deadline
    };
    let clones = [(); 4].map(|()| hub.clone_with(""));
    std::thread::scope(|scope| {
        let sweep = |clone| {
            while goes_on(clone) {
                clone.qrspi("batch").ok();
            }
        };
        let workers = clones
            .each_ref()
            .map(|clone| scope.spawn(move || sweep(clone)));
        while workers.iter().any(|worker| !worker.is_finished()) {
            hub.gh
                .pulls()
                .iter()
                .filter(|pull| pull.state == PullState::Open)
                .for_each(|pull| reviewer.look_at(pull));
            std::thread::sleep(Duration::from_millis(200));
        }
    });

    assert_eq!(hub.branches(), ["main"], "{}", hub.qrspi("status"));
    let landed = hub.at("main", "ls-tree --name-only @");
    let slices =
        (1..=count).flat_map(|number| [1, 2].map(|slice| format!("T-{number}-{slice}.txt")));
    slices
        .chain(reviewer.files.clone())
        .for_each(|file| assert!(landed.lines().any(|line| line == file), "{file} is lost"));
    for number in 1..=count {
        let log = hub.at(
            &format!("refs/qrspi/done/T-{number}"),
            "log --first-parent --format=%s @",
        );
        // The summary is written again whenever a slice has changed.
        assert_eq!(
            log.matches("finish the ").count() - log.matches("finish the pr ").count(),
            8,
            "each step is published once:\n{log}"
        );
    }
    let pulls = hub.gh.pulls();
    for pull in &pulls {
        let with = |words: &str| {
            pull.comments
                .iter()
                .filter(|comment| comment.body.starts_with(words))
                .count()
        };
        assert_eq!(
            (pull.state == PullState::Open, with("<!-- qrspi:reply")),
            (false, with("Why?")),
            "{pull:#?}"
        );
    }
    assert_eq!(pulls.len(), 4 * count);
    let workers = clones
        .iter()
        .filter(|clone| clone.dir.join(".git/qrspi/transcripts").exists())
        .count();
    assert!(workers > 1, "only one clone did any work");
    let runs = hub.runs().len();
    let commits = reviewer.files.len();
    println!(
        "{count} tickets, {workers} clones, {runs} agent runs, {commits} people's commits, {} merges by hand",
        reviewer.merges
    );
}

#[test]
fn a_stalled_worker_whose_lease_was_taken_cannot_publish() {
    let stalled = World::with_remote();
    stalled.configure("pipeline = 'quick'\nlease = '6s'");
    stalled.share();
    let other = stalled.clone_with("");
    let qrspi = stalled.work_until_stuck_in("fix-1");
    stalled.sh(&format!("kill -STOP {}", qrspi.id()));
    stalled.sh(r#"rm "$TEST_DIR/on/fix-1""#);
    other.on("fix-1", "echo 'works, in time' >T-1-1.txt");
    eventually("the other clone takes over", || {
        other.work().starts_with("review:")
    });
    let before = other.refs();

    stalled.sh(&format!("kill -CONT {}", qrspi.id()));
    stalled.let_go(qrspi).ok();
    assert_eq!((other.refs(), other.runs_of("fix-1")), (before, 2));
    assert_eq!(other.file("T-1/slice-1", "T-1-1.txt"), "works, in time");
}

#[test]
fn a_pr_that_is_merged_closed_or_pushed_to_while_the_agent_runs_is_noticed() {
    for (deed, standing) in [("merge", "done"), ("close", "closed"), ("push", "review")] {
        let hub = Hub::with("pipeline = 'quick'", "");
        hub.reach("design").comment("slice-1", "More.");
        let qrspi = hub.work_until_stuck_in("revise-1");
        match deed {
            "merge" => hub.reviewer().merge(1, MergeMethod::Merge),
            "close" => hub.reviewer().close(1),
            _ => _ = hub.reviewer().commit("T-1/slice-1", "mine.txt", "mine"),
        }
        let head = hub.pull("slice-1").head_oid;
        hub.let_go(qrspi).ok();
        assert!(hub.next().starts_with(standing), "{deed}: {}", hub.next());
        match deed {
            "push" => assert_eq!(
                hub.at("T-1/slice-1", "rev-parse @~"),
                head,
                "the revision goes on top"
            ),
            _ => {
                assert!(
                    hub.gh.tip("T-1/slice-1").is_none_or(|tip| tip == head),
                    "{deed}: it was published"
                );
                let held =
                    hub.git("for-each-ref --format='%(refname)' refs/qrspi/kept refs/qrspi/rescue");
                assert_eq!(
                    hub.git(&format!("show {held}:T-1-1.txt")),
                    "works\nrevised",
                    "{deed}: it was lost"
                );
            }
        }
        assert_eq!(hub.runs_of("revise-1"), 1);
    }
}

#[test]
fn a_ticket_that_lands_while_another_clone_prepares_to_begin_it_is_not_begun_again() {
    let slow = World::quick();
    let other = slow.clone_with("");
    slow.configure(
        r#"pipeline = 'quick'
        setup = 'touch "$TEST_DIR/preparing"; while [ ! -e "$TEST_DIR/go" ]; do sleep 0.05; done'"#,
    );
    let qrspi = slow
        .qrspi_command(&["work", "T-1"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("it prepares", || slow.path("preparing").exists());
    other.finish();
    let before = other.refs();
    assert!(slow.let_go(qrspi).ok().stdout.contains("wait: done"));
    assert_eq!((other.refs(), other.runs_of("fix-1")), (before, 1));
}
