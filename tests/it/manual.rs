//! `step`, `undo`, `pause`, `abandon` and `cleanup`.

use crate::support::World;

#[test]
fn a_step_is_run_again_with_feedback_and_its_result_needs_approval() {
    let world = World::new();
    world.reach("design").approve();
    let before = world.refs();
    let printed = world
        .qrspi("step T-1 research -m Deeper --print-prompt")
        .ok()
        .stdout;
    assert!(
        world.refs() == before && printed.contains("Deeper") && !printed.contains("Body of T-1")
    );

    world.on(
        "research",
        r#"echo "$QRSPI_OUTPUT" >"$TEST_DIR/output"; echo More. >>"$QRSPI_OUTPUT""#,
    );
    world.qrspi("step T-1 research -m Deeper").ok();
    let output = std::fs::read_to_string(world.path("output")).unwrap();
    assert_eq!(
        world
            .prompt("research")
            .replace(output.trim(), "$QRSPI_OUTPUT"),
        printed
    );
    assert!(
        world
            .work()
            .starts_with("review: design changed after it was approved")
    );

    world
        .qrspi("step T-1 implement")
        .fails(2, "is not the next");
    world
        .qrspi("step T-1 reserch")
        .fails(2, "has no step \"reserch\"");
    world.reach("plan");
    world.on("design", r#"echo More. >>"$QRSPI_OUTPUT""#);
    world.qrspi("step T-1 design").ok();
    world.work_until("review");
    assert_eq!(world.runs_of("amend"), 1);
}

#[test]
fn a_step_that_must_first_catch_up_with_trunk_still_runs_with_its_feedback() {
    let world = World::with_remote();
    world.reach("design").approve();
    world.push_edit("main", "news.txt", "Trunk has moved.");
    world.qrspi("step T-1 structure -m Deeper").ok();
    assert_eq!(world.runs_of("structure"), 1);
    assert!(world.prompt("structure").contains("Deeper"));
    assert_eq!(
        world.file("T-1/plan", "news.txt").trim(),
        "Trunk has moved."
    );
}

#[test]
fn undo_restores_the_previous_heads_and_pauses_and_goes_further_back_each_time() {
    let world = World::with_remote();
    world.reach("plan");
    let heads = || ["design", "plan"].map(|layer| world.layer(layer)["head"].clone());
    let before = heads();
    world.request_changes("design", "Another way.");
    world.work();

    let refs = world.refs();
    assert!(
        world
            .qrspi("undo T-1 --dry-run")
            .ok()
            .stdout
            .contains("would undo \"revise design")
            && world.refs() == refs
    );
    world.qrspi("undo T-1").ok();
    assert!(world.idle().starts_with("paused:"));
    assert!(
        world
            .qrspi("undo T-1")
            .ok()
            .stdout
            .contains("undid \"reset to the design")
    );
    assert_eq!(heads(), before);

    world.qrspi("resume T-1").ok();
    world.work();
    assert_eq!(
        (world.runs_of("revise"), world.runs_of("plan")),
        (1, 1),
        "handled feedback stays handled"
    );
    assert_eq!(
        (
            world.status()["spend"]["runs"].clone(),
            world.layer("plan")["pr"].clone()
        ),
        (7.into(), 3.into())
    );
    world.finish();
}

#[test]
fn undoing_a_reset_does_not_stretch_an_approval_over_a_later_commit() {
    let world = World::with_remote();
    world.reach("slices").approve();
    world.push_edit("T-1/slice-2", "unreviewed.txt", "Nobody read this.");
    world.request_changes("plan", "Another way.");
    world.qrspi("work T-1 --once").ok();
    let undone = world.qrspi("undo T-1").ok().stdout;
    assert!(undone.contains("undid \"reset to the plan"), "{undone}");
    world.review("T-1 --layer plan --approve", "").ok();
    world.qrspi("resume T-1").ok();

    let wait = world.work();
    assert!(
        wait.contains("slice-2 changed after it was approved"),
        "{wait}"
    );
    assert_eq!(
        world.file("T-1/slice-2", "unreviewed.txt").trim(),
        "Nobody read this."
    );
}

#[test]
fn undoing_back_through_a_reset_restores_what_that_reset_discarded() {
    let world = World::with_remote();
    world.reach("plan");
    let first_plan = world.layer("plan")["head"].clone();
    world.request_changes("design", "Another way.");
    world.work();
    world.approve();
    world.qrspi("step T-1 structure").ok();

    for what in [
        "finish the structure step",
        "revise design",
        "reset to the design",
    ] {
        let undone = world.qrspi("undo T-1").ok().stdout;
        assert!(undone.contains(what), "{undone}");
    }
    assert_eq!(world.layer("plan")["head"], first_plan);
}

#[test]
fn undoing_a_step_has_it_run_again() {
    let world = World::new();
    world.qrspi("work T-1 --once").ok();
    world.qrspi("undo T-1").ok();
    world.qrspi("undo T-1").fails(2, "nothing to undo");
    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert_eq!(world.runs_of("questions"), 2);
}

#[test]
fn undo_refuses_once_a_head_has_moved_or_a_layer_has_landed() {
    let world = World::with_remote();
    world
        .reach("slices")
        .push_edit("T-1/slice-2", "mine.txt", "mine");
    world
        .qrspi("undo T-1")
        .fails(1, "somebody has pushed to slice-2 since");

    let mut world = World::with_remote();
    world.forge = "landing = 'layers'".into();
    world.configure("");
    world.reach("slices").approve();
    for _ in ["test", "land"] {
        world.qrspi("work T-1 --once").ok();
    }
    world
        .qrspi("undo T-1")
        .fails(1, "design has been merged since");
    for _ in ["submit", "restack"] {
        world.qrspi("work T-1 --once").ok();
    }
    world
        .qrspi("undo T-1")
        .fails(1, "design has been merged since");
}

#[test]
fn pausing_from_another_clone_stops_a_running_step_from_being_published_and_keeps_it() {
    let world = World::with_remote();
    let qrspi = world.work_until_stuck_in("research");
    world.clone_with("").qrspi("pause T-1").ok();
    assert!(world.let_go(qrspi).ok().stdout.contains("wait: paused"));
    world.idle();
    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert_eq!(world.runs_of("research"), 1);
}

#[test]
fn an_abandoned_ticket_loses_no_commit_blocks_still_and_can_start_again() {
    let world = World::with_remote();
    world.ticket("T-2", "blocked_by: T-1");
    world.reach("plan");
    let refs = world.refs();
    let head = world.layer("plan")["head"].clone();
    assert!(
        world
            .qrspi("abandon T-1 --dry-run")
            .ok()
            .stdout
            .contains("discarding design, plan")
            && world.refs() == refs
    );
    world.qrspi("abandon T-1").ok();
    assert!(
        world.branches() == ["main"]
            && !world.refs().contains("prs/open")
            && world.worktrees().is_empty()
    );
    world.at(
        "refs/qrspi/open/T-1",
        &format!("merge-base --is-ancestor {head} @"),
    );
    assert!(world.idle().starts_with("closed: it was abandoned"));
    let active = world.qrspi("status --json").ok().json();
    assert!(active.as_array().unwrap().len() == 1 && active[0]["reason"] == "entry_blocked");

    world.qrspi("resume T-1").ok();
    world.finish();
}

#[test]
fn cleanup_removes_what_only_finished_tickets_left() {
    let world = World::with_remote();
    world.ticket("T-2", "");
    world.qrspi("batch").ok();
    world.clone_with("").finish();
    let listed = world.qrspi("cleanup --dry-run").ok().stdout;
    let worktree = world.status()["worktree"].as_str().unwrap().to_owned();
    assert_eq!(
        listed,
        format!(
            "T-1  would remove the worktree {worktree}\nT-1  would remove its prompts and transcripts\n"
        )
    );
    std::fs::write(world.worktree().join("notes.txt"), "mine").unwrap();
    assert!(
        world
            .qrspi("cleanup")
            .ok()
            .stderr
            .contains("saved at refs/qrspi/rescue/T-1/")
    );
    assert_eq!(
        world.sh("ls ~/.local/state/qrspi/worktrees/* .git/qrspi/transcripts | grep T-"),
        "T-2\nT-2"
    );
}
