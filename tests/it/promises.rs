//! The promises that users rely on, each by name. Strangers have no account on the local forge: see
//! `github`.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Hub, World, eventually};

/// Has the remote run `script` on each push, before it takes it.
fn on_push(world: &World, script: &str) {
    let hook = world.path("origin.git/hooks/pre-receive");
    std::fs::write(&hook, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn only_reviewed_content_lands() {
    let world = World::new();
    world
        .reach("slices")
        .review("T-1 --layer slice-2 --approve", "")
        .ok();
    assert_eq!(world.idle(), "review: slice-1 needs approval");
    world.review("T-1 --layer slice-1 --approve", "").ok();
    world
        .qrspi("review T-1 --layer slice-1 --request-changes -m No")
        .ok();
    world.work_until("review");
    world.review("T-1 --layer slice-1 --approve", "").ok();
    assert!(
        world
            .idle()
            .starts_with("review: dev@example.com requested changes on slice-1"),
        "one approval lifts no other's request"
    );
    assert_eq!(world.git("log --format=%s main"), "Start");
}

#[test]
fn only_reviewed_content_lands_when_a_change_request_comes_at_the_last_moment() {
    let world = World::with_remote();
    world.reach("slices").approve();
    let objector = world.clone_with("");
    let object = format!(
        "cd {:?} && {} review T-1 --layer slice-2 --request-changes -m Stop",
        objector.dir,
        env!("CARGO_BIN_EXE_qrspi")
    );
    // The first push of the landing is the one that takes the lease.
    on_push(
        &world,
        &format!(
            "mkdir \"$TEST_DIR/once\" 2>/dev/null || exit 0\nunset $(git rev-parse --local-env-vars) GIT_QUARANTINE_PATH; {object}"
        ),
    );
    world.work_until("review");
    assert_eq!(world.at("main", "log --format=%s @"), "Start");
}

#[test]
fn nothing_is_lost_when_a_person_pushes_while_the_agent_works() {
    let world = World::with_remote();
    world.reach("slices").comment("slice-2", "More, please.");
    let qrspi = world.work_until_stuck_in("revise-2");
    world.push_edit("T-1/slice-2", "mine.txt", "mine");
    world.let_go(qrspi).ok();
    assert_eq!(
        [
            world.file("T-1/slice-2", "mine.txt"),
            world.file("T-1/slice-2", "T-1-2.txt")
        ],
        ["mine", "works\nrevised"]
    );
    assert_eq!(
        (world.runs_of("revise-2"), world.posted("slice-2").len()),
        (1, 1)
    );
}

#[test]
fn nothing_is_lost_when_the_remote_refuses_a_finished_step() {
    let world = World::with_remote();
    world.configure("max_attempts = 1");
    on_push(
        &world,
        "if grep -q refs/heads/; then echo 'no branches today' >&2; exit 1; fi",
    );
    world.qrspi("work T-1").fails(1, "no branches today");
    on_push(&world, "");
    world.work_until("review");
    assert_eq!(world.runs(), ["questions", "research", "design"]);
}

#[test]
fn nothing_is_lost_when_a_reply_is_owed_and_another_clone_takes_over() {
    let world = World::with_remote();
    world.reach("design").comment("design", "Why so?");
    on_push(&world, "! grep -q refs/qrspi/prs/");
    world.qrspi("work T-1").fails(1, "can't publish");
    on_push(&world, "");
    world.clone_with("").work_until("review");
    assert_eq!(
        (world.runs_of("revise"), world.posted("design").len()),
        (1, 1)
    );
}

#[test]
fn nothing_is_lost_from_a_worktree() {
    let world = World::new();
    world.reach("plan").approve();
    std::fs::write(world.worktree().join("notes.txt"), "by hand").unwrap();
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("saved at refs/qrspi/rescue/T-1/")
    );
    let rescued = world.git("for-each-ref --format='%(refname)' refs/qrspi/rescue");
    assert_eq!(world.git(&format!("show {rescued}:notes.txt")), "by hand");
    assert!(
        !world
            .git("ls-tree --name-only T-1/slice-2")
            .contains("notes.txt")
    );
}

#[test]
fn nothing_is_lost_when_a_discarded_branch_has_a_newer_commit() {
    let world = World::with_remote();
    world.reach("plan").request_changes("design", "Again.");
    world.qrspi("work T-1 --once").ok();
    world.push_edit("T-1/plan", "late.txt", "late");
    let late = world.at("T-1/plan", "rev-parse @");
    world.work_until("review");
    assert_eq!(world.branches(), ["T-1/design", "main"]);
    world.at(
        "refs/qrspi/open/T-1",
        &format!("merge-base --is-ancestor {late} @"),
    );
}

#[test]
fn nothing_runs_away_with_an_agent_that_always_fails() {
    let world = World::new();
    world.reach("design").comment("design", "Why so?");
    world.on("revise", "exit 3");
    world
        .qrspi("work T-1")
        .fails(1, "the agent exited with status 3");
    assert!(
        world
            .idle()
            .starts_with("needs_human: revising design stopped after 3 attempts")
    );
    assert_eq!(
        (world.runs_of("revise"), world.posted("design").len()),
        (3, 1)
    );

    world.comment("design", "Try again.");
    world.qrspi("work T-1").fails(1, "has no attempts left");
    world.idle();
    assert_eq!(
        (world.runs_of("revise"), world.posted("design").len()),
        (6, 2)
    );
}

#[test]
fn nothing_runs_away_when_the_agent_is_unavailable_and_that_spends_no_attempt() {
    let world = World::new();
    world.configure("max_attempts = 1");
    world.on("research", "exit 75");
    world.work_until("agent_unavailable");
    assert!(world.idle().contains("run again in 5 min"));
    world.on("research", "");
    world.sh("rm .git/qrspi/outage.json");
    world.work_until("review");
}

#[test]
fn any_run_can_die_and_takes_its_agent_with_it() {
    let world = World::with_remote();
    world.reach("plan").approve();
    let mut qrspi = world.work_until_stuck_in("implement-2");
    assert_eq!(
        world.work(),
        "busy: another qrspi on this machine is working on it"
    );
    assert!(world.next().starts_with("busy:"));
    qrspi.kill().unwrap();
    qrspi.wait().unwrap();
    eventually("the agent dies", || !world.is_alive("pid"));
    assert!(
        world
            .clone_with("")
            .idle()
            .starts_with("busy: another clone is working on it")
    );

    world.unstick();
    world.finish();
    assert_eq!(
        (world.runs_of("implement-1"), world.runs_of("implement-2")),
        (1, 2)
    );
    assert_eq!(
        world.sh("git show $(git for-each-ref --format='%(refname)' refs/qrspi/rescue):T-1-2.txt"),
        "works"
    );
    assert!(!world.git("ls-remote origin").contains("rescue"));
}

#[test]
fn any_run_can_be_interrupted_and_another_clone_carries_on_at_once() {
    let world = World::with_remote();
    world.configure("max_attempts = 1");
    let mut qrspi = world.work_until_stuck_in("research");
    world.sh(&format!("kill -INT {}", qrspi.id()));
    assert_eq!(qrspi.wait().unwrap().code(), Some(1));
    eventually("the agent dies", || !world.is_alive("pid"));
    world.unstick();
    let other = world.clone_with("");
    other.configure("max_attempts = 1");
    other.work_until("review");
}

#[test]
fn any_run_can_die_between_opening_a_pr_and_noting_it() {
    let hub = Hub::new();
    let notes_pr =
        r#"while read -r _ new _; do git show "$new:ledger.json"; done | grep -q '"number"'"#;
    on_push(&hub, &format!("{notes_pr} && exit 1; exit 0"));
    hub.qrspi("work T-1").fails(1, "can't publish");
    assert_eq!(hub.gh.pulls().len(), 1);
    on_push(&hub, "");
    hub.work_until("review");
    assert_eq!(hub.gh.pulls().len(), 1);
}

#[test]
fn agents_edit_files_and_nothing_else() {
    let mut world = World::with_remote();
    let credentials = [
        "GH_TOKEN",
        "GITHUB_TOKEN",
        "GITEA_TOKEN",
        "LINEAR_API_KEY",
        "SSH_AUTH_SOCK",
    ];
    world
        .env
        .extend(credentials.map(|name| (name.to_owned(), "a-credential-of-the-users".to_owned())));
    world.configure("verify = 'env >\"$TEST_DIR/verify-env\"'");
    let qrspi = env!("CARGO_BIN_EXE_qrspi");
    world.on(
        "implement-1",
        &format!(
            r#"env >"$TEST_DIR/agent-env"; git add --all; git commit -qm "The agent's own"
        if git push origin HEAD:refs/heads/sneaked; then exit 1; fi
        if {qrspi} -C "$TEST_DIR/repo" review T-1 --layer plan --approve; then exit 1; fi"#
        ),
    );
    world.reach("slices");
    assert_eq!(
        world.sh(
            r#"cat "$TEST_DIR/agent-env" "$TEST_DIR/verify-env" | grep -c a-credential || true"#
        ),
        "0"
    );
    assert_eq!(
        world.at("T-1/slice-1", "log -1 --format=%s @"),
        "Make part 1 work"
    );
    assert_eq!(
        (world.runs_of("implement-1"), world.branches().len()),
        (1, 5)
    );
}

#[test]
fn in_doubt_wait_for_a_ledger_from_a_newer_release() {
    let world = World::new();
    world.reach("design").approve();
    world.sh(
        r#"blob=$(echo '{"version": 99}' | git hash-object -w --stdin)
        tree=$(printf '100644 blob %s\tledger.json' "$blob" | git mktree)
        git update-ref refs/qrspi/open/T-1 "$(git commit-tree -m newer "$tree")""#,
    );
    let before = world.refs();
    world
        .qrspi("work T-1")
        .fails(1, "the ledger of T-1 was written by a newer qrspi");
    assert_eq!(world.refs(), before);
}

#[test]
fn the_tracker_only_opens_the_door() {
    let world = World::with_remote();
    let as_written = world.read(".qrspi/tickets/T-1.md");
    world.reach("design");
    assert_eq!(world.read(".qrspi/tickets/T-1.md"), as_written);
    world.write(".qrspi/tickets/T-1.md", "---\nstatus: [\n---\n");
    world.approve();
    world.work_until("review");

    // A clone with no copy of the text goes as far as the first step that needs it.
    world.person(
        "main",
        "git rm --quiet .qrspi/tickets/T-1.md; git commit --quiet -m Gone",
    );
    let fresh = world.clone_with("");
    fresh.approve();
    assert!(
        fresh
            .work()
            .starts_with("needs_human: the next step needs the ticket's text")
    );
    assert_eq!(world.runs().last().unwrap(), "implement-2");
    world.work_until("review");
    assert!(world.prompt("pr-2").contains("Body of T-1."));
    // Only the landing waits for a broken file, which may be a cancellation.
    world.sh("rm .qrspi/tickets/T-1.md");
    world.finish();
}
