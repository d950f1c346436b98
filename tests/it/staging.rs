//! Writes that share a push are published in time, or made again.

use std::process::Stdio;

use crate::support::{World, eventually};

/// A script that fails unless the remote's log of T-1 has `words`.
fn remote_has(words: &str) -> String {
    format!(
        r#"git -C "$TEST_DIR/origin.git" log --first-parent refs/qrspi/open/T-1 | grep -q '{words}'"#
    )
}

#[test]
fn a_step_is_published_before_the_next_agent_or_setup_starts() {
    let world = World::with_remote();
    let saw = |words: &str| {
        format!(
            r#"! {} || echo '{words}' >>"$TEST_DIR/seen""#,
            remote_has(words)
        )
    };
    let slice = "finish the implement step of slice-1";
    world.configure(&format!("setup = '''{}'''", saw(slice)));
    world.on("research", &saw("finish the questions step"));
    world.on("implement-2", r#"echo agent >>"$TEST_DIR/seen""#);
    world.reach("slices");
    let seen = world.read("../seen");
    assert!(
        seen.starts_with(&format!("finish the questions step\n{slice}\nagent\n")),
        "{seen}"
    );
}

#[test]
fn a_step_is_published_while_the_next_checkout_is_stuck() {
    let world = World::with_remote();
    world.replace_git(
        r#"while [ "$1" = read-tree ] && [ ! -e "$TEST_DIR/go" ]; do sleep 0.05; done; exec "$real" "$@""#,
    );
    let qrspi = world
        .qrspi_command(&["work", "T-1"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the step is on the remote", || world.branches().len() == 2);
    assert_eq!(world.runs(), ["questions"]);
    world.let_go(qrspi).ok();
}

#[test]
fn a_refused_step_is_reported_as_such_and_costs_no_second_run() {
    let world = World::with_remote();
    let hook = world.path("origin.git/hooks/update");
    world.sh(&format!(
        r#"printf '#!/bin/sh\ncase $1 in refs/heads/*) exit 1 ;; esac' >{0}; chmod +x {0}"#,
        hook.display()
    ));
    let run = world.qrspi("work T-1 --json");
    assert!(
        !run.stdout.contains("finish the questions"),
        "{}",
        run.stdout
    );
    run.fails(1, "can't publish T-1/design");
    let ledger = world.file("refs/qrspi/open/T-1", "ledger.json");
    assert!(!ledger.contains("until"), "the lease is given up: {ledger}");

    std::fs::remove_file(hook).unwrap();
    world.work_until("review");
    assert_eq!(world.runs(), ["questions", "research", "design"]);
}

#[test]
fn a_pause_from_another_clone_stops_the_next_step_and_keeps_the_result() {
    let world = World::with_remote();
    let qrspi = world.work_until_stuck_in("questions");
    world.clone_with("").qrspi("pause T-1").ok();
    world.let_go(qrspi).ok();
    assert_eq!(world.runs(), ["questions"]);

    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert_eq!(world.runs(), ["questions", "research", "design"]);
}

#[test]
fn a_pr_number_that_another_clone_takes_meanwhile_is_never_announced() {
    let world = World::quick();
    world.ticket("T-2", "");
    world.share();
    let other = world.clone_with("");
    // Just before this clone first pushes a PR, the other one opens its own.
    world.replace_git(&format!(
        r#"case "$*" in push*prs/newest*)
            if mkdir "$TEST_DIR/raced" 2>/dev/null; then
                (unset GIT_CONFIG_COUNT; {:?} -C {:?} work T-2 >/dev/null 2>&1)
            fi
        esac
        exec "$real" "$@""#,
        world.qrspi, other.dir
    ));
    let run = world.qrspi("work T-1").ok();
    assert!(
        run.stderr.contains("open PR 2 for slice-1"),
        "{}",
        run.stderr
    );
    assert!(!run.stderr.contains("PR 1"), "{}", run.stderr);
    assert_eq!(world.layer("slice-1")["pr"], 2);
    assert_eq!(world.runs(), ["fix-1", "fix-1"]);
    world.finish();
}
