//! What the commands print.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::World;

#[test]
fn the_demo_lands_a_ticket_and_leaves_the_repository() {
    let world = World::bare_ground();
    // The user's own settings take no part.
    world.git("config --global commit.gpgsign true");
    let run = world.qrspi("demo").ok();
    for told in ["canned answers, not a model", "wait: question"] {
        assert!(run.stdout.contains(told), "{told}: {}", run.stdout);
    }
    let is_amended = |layer| run.stderr.contains(&format!("amend {layer} ("));
    assert_eq!(
        ["plan", "slice-1", "slice-2"].map(is_amended),
        [true, false, true]
    );
    assert_eq!(
        world.sh(
            r#"cd "$TMPDIR"/qrspi-demo-*/greetings; sh greet.sh --loud Ada; git status --short"#
        ),
        "HELLO, ADA!"
    );
}

#[test]
fn status_draws_the_stack_and_changes_nothing() {
    let world = World::new();
    assert_snapshot!(world.qrspi("status"), @"
    T-1  Title of T-1
      next: design
        `qrspi work T-1` will run the questions step
    [exit 0]
    ");
    world
        .reach("slices")
        .review("T-1 --layer slice-1 --approve", "")
        .ok();
    let before = world.sh("git for-each-ref; find .git -type f | sort");
    assert_snapshot!(world.qrspi("status"), @"
    T-1  Title of T-1
      main
      ├─ design   PR 1  <head>  approved by reviewer@example.com
      ├─ plan     PR 2  <head>  approved by reviewer@example.com
      ├─ slice-1  PR 3  <head>  approved by reviewer@example.com
      └─ slice-2  PR 4  <head>  needs review
      wait: review
        - slice-2 needs approval
        To read it here: qrspi review T-1
    [exit 0]
    ");
    assert_eq!(
        world.sh("git for-each-ref; find .git -type f | sort"),
        before
    );

    let status = world.status();
    let layer = world.layer("slice-2");
    assert_eq!(
        [&status["ticket"], &status["action"], &status["reason"]],
        ["T-1", "wait", "review"]
    );
    let expected = [
        json!("T-1/slice-2"),
        json!(world.git("rev-parse T-1/slice-2")),
        json!(4),
        json!(false),
    ];
    assert_eq!(
        ["branch", "head", "pr", "approved"].map(|field| layer[field].clone()),
        expected
    );
}

#[test]
fn work_prints_plain_lines_when_it_has_no_terminal() {
    assert_snapshot!(World::new().qrspi("work T-1"), @"
    … T-1  agent: the questions step
    ✓ T-1  finish the questions step (<head>)
    … T-1  agent: the research step
    ✓ T-1  finish the research step (<head>)
    … T-1  agent: the design step
    ✓ T-1  finish the design step (<head>)
    ✓ T-1  open PR 1 for design
    T-1  Title of T-1
      main
      └─ design  PR 1  <head>  needs review
      wait: review
        - design needs approval
        To read it here: qrspi review T-1
    [exit 0]
    ");
}

#[test]
fn a_dry_run_does_nothing_and_once_does_one_thing() {
    let world = World::new();
    let before = world.refs();
    let status = world
        .qrspi("work T-1 --dry-run --json")
        .ok()
        .events()
        .pop()
        .unwrap();
    assert!(status["action"] == "design" && status["reason"].is_null() && world.refs() == before);
    world.qrspi("work T-1 --once").ok();
    assert_eq!(world.runs(), ["questions"]);
}

#[test]
fn tickets_are_made_selected_and_listed() {
    let world = World::new();
    let new = [
        "ticket",
        "new",
        "--title",
        "Fix: \"quotes\" & {{ braces }}",
        "--body",
        "---\nstatus: done",
    ];
    assert_snapshot!(world.run(&mut world.qrspi_command(&new)), @"
    T-2  created at .qrspi/tickets/T-2.md
    When it is ready for work: qrspi ticket select T-2
    [exit 0]
    ");
    world.work();
    assert_snapshot!(world.qrspi("ticket list"), @r#"
    T-1  in flight  Title of T-1
    T-2  backlog    Fix: "quotes" & {{ braces }}
    [exit 0]
    "#);
    world.qrspi("ticket select t-2").ok();
    assert_snapshot!(regex::Regex::new("[0-9a-f]{16}").unwrap().replace(&world.read(".qrspi/tickets/T-2.md"), "<key>"), @r#"
    ---
    status: selected
    created_as: <key>
    assignee: dev@example.com
    ---
    # Fix: "quotes" & {{ braces }}

    ---
    status: done
    "#);

    world.sh("rm .qrspi/tickets/*");
    assert!(
        world
            .qrspi("ticket new --title Again")
            .ok()
            .stdout
            .starts_with("T-2 "),
        "T-1 has a ledger, and is not used again"
    );
}

#[test]
fn review_shows_what_awaits_it() {
    let world = World::new();
    world.slices(1);
    world
        .reach("slices")
        .review("T-1 --comment --at T-1-1.txt:1", "Does it?")
        .ok();
    world.work();
    assert_snapshot!(world.qrspi("review T-1"));
}

#[test]
fn show_and_log_tell_what_was_done_even_after_landing() {
    let world = World::new();
    world.slices(1);
    world.finish();
    assert_snapshot!(world.qrspi("show T-1"), @"
    T-1  Title of T-1

    Body of T-1.

    `qrspi show T-1 NAME` prints any of: questions, research, design, structure, plan, worktree, slice-1, impl-log-1, pr-summary
    [exit 0]
    ");
    assert!(
        world
            .qrspi("show T-1 research")
            .ok()
            .stdout
            .starts_with("## Q1")
    );
    assert!(
        world
            .qrspi("show T-1 slice-1")
            .ok()
            .stdout
            .ends_with("+works\n")
    );
    world
        .qrspi("show T-1 slice-2")
        .fails(2, "T-1 has no slice-2");
    let log = world.qrspi("log T-1").ok().to_string();
    assert_snapshot!(
        regex::Regex::new(r"(?m)^[\d-]+ [\d:]+  |, \d+s$")
            .unwrap()
            .replace_all(&log, "")
    );
}

#[test]
fn resolve_gives_the_decision_for_a_snapshot() {
    let world = World::new();
    world.reach("design").comment("design", "Why so?");
    world.write(
        "snapshot.json",
        world.qrspi("status T-1 --snapshot").ok().stdout,
    );
    let elsewhere = World::bare_ground();
    let resolve = |file: &str| {
        elsewhere.run(
            elsewhere
                .qrspi_command(&["resolve"])
                .stdin(std::fs::File::open(world.dir.join(file)).unwrap()),
        )
    };
    let decision = resolve("snapshot.json").ok().json();
    assert_eq!(
        [&decision["action"], &decision["feedback"][0]["text"]],
        ["revise", "Why so?"]
    );
    resolve("README.md").fails(2, "the input is not a snapshot");
}

#[test]
fn batch_works_tickets_side_by_side_and_one_failure_touches_no_other() {
    let world = World::with_remote();
    world.slices(1);
    world.ticket("T-2", "");
    world.ticket("T-3", "blocked_by: T-1");
    world.ticket("T-4", "priority: what");
    let run = world
        .qrspi("batch --jobs 3")
        .fails(1, "T-4.md is not a valid ticket");
    assert_snapshot!(regex::Regex::new(r"\d+s +").unwrap().replace_all(&run.stdout, "0s    "), @"
    ticket  now                  time  cost    did
    T-1     wait: review         0s    3 runs  design, submit
    T-2     wait: review         0s    3 runs  design, submit
    T-3     wait: entry_blocked  0s    0 runs  -
    T-4     failed               -     -       -

    T-1  design needs approval
    T-2  design needs approval
    T-3  it is blocked by T-1, which must finish first
    ");

    world.sh("rm .qrspi/tickets/T-4.md");
    for _ in 0..3 {
        for ticket in ["T-1", "T-2"] {
            world.review(&format!("{ticket} --approve"), "").ok();
        }
        world.qrspi("batch --jobs 3").ok();
    }
    assert_eq!(
        world.branches(),
        ["T-3/design", "main"],
        "a ticket starts when its blocker lands"
    );
    assert_eq!(
        [
            world.file("main", "T-1-1.txt"),
            world.file("main", "T-2-1.txt")
        ],
        ["works"; 2]
    );
}
