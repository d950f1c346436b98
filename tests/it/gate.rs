//! Holes that a simple gate has. None of these may land, advance, or start an agent.
//!
//! Those that need a dismissal or a failed login are in `github`.

use crate::support::World;

#[test]
fn approved_slices_do_not_land_over_a_design_that_lost_its_approval() {
    let world = World::with_remote();
    world.reach("slices").approve();
    world.person(
        "T-1/design",
        "printf ' ' >>.qrspi/T-1/design.md; git commit -qam Space",
    );
    assert_eq!(
        world.work(),
        "review: design changed after it was approved, and needs approval"
    );
    assert_eq!(world.at("main", "log --format=%s @"), "Start");
}

#[test]
fn a_plan_that_never_had_a_pr_gets_one_before_anything_is_built_on_it() {
    let world = World::new();
    world.reach("design").approve();
    for _ in 0..3 {
        world.qrspi("work T-1 --once").ok();
    }
    assert!(world.layer("plan")["pr"].is_null() && world.next().starts_with("submit:"));
    assert_eq!(
        (world.work(), world.runs_of("implement-1")),
        ("review: plan needs approval".into(), 0)
    );
}

#[test]
fn a_slice_rewritten_after_its_approval_does_not_land() {
    for edit in [
        "echo other >>T-1-2.txt",
        "printf ' ' >>T-1-2.txt",
        "chmod +x T-1-2.txt",
    ] {
        let world = World::with_remote();
        world.reach("slices").approve();
        world.person(
            "T-1/slice-2",
            &format!("{edit}; git commit --quiet --amend --no-edit --all"),
        );
        assert_eq!(
            world.work(),
            "review: slice-2 changed after it was approved, and needs approval",
            "{edit}"
        );
    }
}

#[test]
fn a_rewrite_that_keeps_the_content_keeps_the_approval() {
    let world = World::with_remote();
    world.reach("slices").approve();
    world.person(
        "T-1/slice-2",
        "git reset --quiet --soft origin/T-1/slice-1; git commit --quiet -m Squashed",
    );
    world.work_until("done");
}

#[test]
fn a_rebuilt_branch_does_not_inherit_the_approval_of_its_closed_pr() {
    let world = World::new();
    world.reach("plan").approve();
    world.git("show T-1/design:.qrspi/T-1/design.md >../unchanged");
    world.on(
        "revise",
        r#"cp "$TEST_DIR/unchanged" "$QRSPI_ARTIFACTS/design.md""#,
    );
    world.request_changes("design", "Are you sure?");
    world.work();
    world.approve();
    // The new plan has the very content that was approved, in another PR.
    assert_eq!(
        (world.work(), world.runs_of("implement-1")),
        ("review: plan needs approval".into(), 0)
    );
}

#[test]
fn a_merged_slice_whose_branch_is_gone_is_not_implemented_again() {
    let world = World::with_remote();
    world.reach("slices").person(
        "main",
        "git merge --quiet --no-ff -m Land origin/T-1/slice-1",
    );
    world.git("push --quiet origin :T-1/design :T-1/plan :T-1/slice-1");
    assert_eq!(world.work(), "review: slice-2 needs approval");
    world.finish();
    assert_eq!(world.runs_of("implement-1"), 1);
}

#[test]
fn a_plan_whose_slices_stop_parsing_opens_no_gate() {
    let world = World::with_remote();
    world.slices(3);
    world.reach("plan").approve();
    world.qrspi("work T-1 --once").ok();
    world.person(
        "T-1/plan",
        "sed -i.bak 's/## Slice \\([23]\\)/## Part \\1/' .qrspi/T-1/plan.md; git commit -qam Rename",
    );
    world.approve();
    assert!(world.work().starts_with(
        "needs_human: the plan can't be read (structure.md has 3 slices, and plan.md has 1)"
    ));
    world.idle();
    assert_eq!(
        (
            world.runs_of("implement-1"),
            world.runs_of("implement-2"),
            world.runs_of("pr-1")
        ),
        (1, 0, 0)
    );
}

#[test]
fn a_fresh_clone_carries_on_with_a_ticket_in_flight() {
    let world = World::with_remote();
    world.reach("plan");
    let fresh = world.clone_with("");
    assert_eq!(fresh.idle(), "review: plan needs approval");
    fresh.finish();
    assert_eq!(
        (world.runs().len(), world.idle()),
        (9, "done: everything is on trunk".into())
    );
}

#[test]
fn one_reply_does_not_answer_two_comments() {
    let world = World::new();
    world.reach("design").comment("design", "First.");
    world.comment("design", "Second.");
    world.on(
        "revise",
        r#"printf '## c1-1\n\nOnly the first.\n' >"$QRSPI_OUTPUT""#,
    );
    world
        .qrspi("work T-1")
        .fails(1, "the reply has no answer under `## c1-2`");

    world.on("revise", "");
    world.qrspi("resume T-1").ok();
    world.work();
    let replies = world.posted("design").join("\n");
    assert!(
        replies.contains("First.\n\nAnswer to c1-1.")
            && replies.contains("Second.\n\nAnswer to c1-2."),
        "{replies}"
    );
}

#[test]
fn a_slice_that_was_dropped_from_the_plan_does_not_land_on_its_old_approval() {
    let world = World::with_remote();
    world.reach("slices").approve();
    world.person(
        "T-1/plan",
        "sed -i.bak '/## Slice 2/,$d' .qrspi/T-1/plan.md .qrspi/T-1/structure.md; git commit -qam Drop",
    );
    world.approve();
    world.finish();
    assert_eq!(
        world.at("main", "ls-tree --name-only @ T-1-1.txt T-1-2.txt"),
        "T-1-1.txt"
    );
}
