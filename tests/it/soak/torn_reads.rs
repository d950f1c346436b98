//! Reading while another worker's push or fetch is half done.

use std::fs::File;
use std::sync::Mutex;
use std::time::Duration;

use crate::support::{Hub, World, relay};

#[test]
fn a_push_that_is_seen_halfway_is_not_taken_for_a_persons_rewind() {
    let world = World::with_remote();
    (0..2).for_each(|_| _ = world.qrspi("work T-1 --once").ok());
    let [old, new] =
        ["@~", "@"].map(|commit| world.at("T-1/design", &format!("rev-parse {commit}")));
    let point_at = |commit: &str| {
        format!(
            "--git-dir {} update-ref refs/heads/T-1/design {commit}",
            world.origin
        )
    };
    world.git(&point_at(&old));
    assert_eq!(
        world.layer("design")["head"],
        old,
        "a branch that stays put back is taken as it is"
    );

    world.replace_git(&format!(
        r#"[ "$1" = fetch ] || exec "$real" "$@"; "$real" "$@" && "$real" {}"#,
        point_at(&new)
    ));
    assert_eq!(world.layer("design")["head"], new);
}

#[test]
fn a_new_branch_that_is_listed_too_early_is_not_taken_for_deleted() {
    let world = World::with_remote();
    world.qrspi("work T-1 --once").ok();
    let head = world.at("T-1/design", "rev-parse @");
    world.git("push --quiet origin :T-1/design");
    let arrive = format!(
        r#""$real" --git-dir {} update-ref refs/heads/T-1/design {head}"#,
        world.origin
    );
    world.replace_git(&format!(
        r#"[ "$1" = fetch ] || exec "$real" "$@"; "$real" "$@" && {arrive}"#
    ));
    assert_eq!(world.next(), "design: run the research step");
}

#[test]
fn no_fetch_can_run_while_a_worktree_is_added() {
    let world = World::quick();
    let note = r#"flock -n "$TEST_DIR/repo/.git/qrspi/locks/mirror" true; echo "$1 $?" >>"$TEST_DIR/held""#;
    world.replace_git(&format!(
        r#"case "$*" in 'worktree add'*) {note} ;; esac; exec "$real" "$@""#
    ));
    world.work_until("review");
    assert_eq!(world.sh("sort -u ../held"), "worktree 1");
}

#[test]
fn refs_are_not_listed_while_a_fetch_runs() {
    let world = World::quick();
    world.work_until("review");
    let mut repo =
        qrspi_git::Repo::open(&world.dir, &world.variables().into_iter().collect()).unwrap();
    repo.use_remote(None).unwrap();
    let fetching = repo.hold_fetches().unwrap();
    std::thread::scope(|scope| {
        let listing = scope.spawn(|| repo.refs().unwrap());
        world.git("update-ref refs/qrspi/mirror/heads/last HEAD");
        drop(fetching);
        assert!(listing.join().unwrap().branch("last").is_some());
    });
}

#[test]
fn a_lock_on_the_clones_refs_is_waited_for() {
    let world = World::quick();
    let lock = r#""$TEST_DIR/repo/.git/packed-refs.lock""#;
    let stall = format!("touch {lock}; (sleep 2; rm {lock}) >/dev/null 2>&1 &");
    world.replace_git(&format!(
        r#"case "$*" in push*refs/heads/*) {stall} ;; esac; exec "$real" "$@""#
    ));
    world.work_until("review");
    assert_eq!(world.git("for-each-ref refs/qrspi/kept"), "");
}

#[test]
fn a_commit_whose_parents_another_fetch_is_still_bringing_is_waited_for() {
    let mut hub = Hub::with("pipeline = 'quick'", "");
    hub.work_until("review");
    let world = hub.world.clone();
    let person = hub.clone_with("--branch T-1/slice-1");
    person.sh("for n in 1 2; do echo $n >mine.txt; git add mine.txt; git commit -qm $n; done");
    let head = person.git("rev-parse HEAD");
    // Between qrspi's fetch and its read of the forge, the person pushes and another worker begins
    // to fetch.
    let begin_fetch = move || {
        person.git("push --quiet");
        let lock = File::create(world.dir.join(".git/qrspi/locks/mirror")).unwrap();
        lock.lock().unwrap();
        world.sh(&format!(
            "git -C {} cat-file commit HEAD | git hash-object -t commit -w --stdin",
            person.dir.display()
        ));
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(2));
            world.git("fetch --quiet origin");
            drop(lock);
        });
    };
    let server = hub.gh.url().split('/').nth(2).unwrap().to_owned();
    let begin_fetch = Mutex::new(Some(begin_fetch));
    let relay = relay(&server, move |_| {
        begin_fetch
            .lock()
            .unwrap()
            .take()
            .into_iter()
            .for_each(|begin| begin());
        true
    });
    hub.world.forge = hub.forge.replace(&server, &relay.to_string());
    hub.configure("pipeline = 'quick'");
    let first = hub.qrspi("work T-1 --dry-run").ok().stdout;
    assert!(
        first.contains("wait: incomplete") && first.contains("disagree on the head of slice-1"),
        "{first}"
    );
    assert_eq!(hub.layer("slice-1")["head"], head);
}
