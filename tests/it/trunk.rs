//! The right trunk, and the right ticket.

use crate::support::World;

fn in_origin(world: &World, args: &str) {
    world.git(&format!("-C {} {args}", world.origin));
}

/// Has a colleague push a `sed` edit of T-1's file to trunk.
fn edit_on_trunk(world: &World, script: &str) {
    world.person(
        "main",
        &format!("sed -i '{script}' .qrspi/tickets/T-1.md; git commit -qam Edit"),
    );
}

#[test]
fn trunk_is_the_remotes_real_default_branch_whatever_the_clone_has_noted() {
    let mut world = World::quick();
    in_origin(&world, "branch stable main");
    in_origin(&world, "symbolic-ref HEAD refs/heads/stable");
    let retired = world.at("main", "rev-parse @");
    world.trunk = "stable".into();
    world.finish();
    assert_eq!(
        (
            world.file("stable", "T-1-1.txt"),
            world.at("main", "rev-parse @")
        ),
        ("works".into(), retired)
    );
}

#[test]
fn tickets_in_flight_follow_a_rename_of_trunk() {
    for keys in ["", "trunk = 'next'"] {
        let world = World::with_remote();
        world.reach("plan");
        in_origin(&world, "branch --move main next");
        world.configure(keys);
        world.finish();
        assert_eq!(
            (world.file("next", "T-1-2.txt"), world.branches()),
            ("works".into(), vec!["next".into()])
        );
    }
}

#[test]
fn a_cancellation_that_nobody_pulled_stops_the_ticket_until_it_is_taken_back() {
    let world = World::quick();
    world.work();
    world.approve();
    edit_on_trunk(&world, "s/selected/cancelled/");
    world.work_until("closed");
    world.person(
        "main",
        "git mv .qrspi/tickets/T-1.md T-1.md; git commit -qm Archive",
    );
    assert!(
        world
            .clone_with("")
            .idle()
            .starts_with("closed: it was cancelled")
    );
    assert!(world.idle().starts_with("closed: it was cancelled"));
    world.qrspi("resume T-1").ok();
    world.work_until("done");
}

#[test]
fn a_cancellation_in_one_checkout_stops_every_clone() {
    let world = World::quick();
    world.work();
    world.approve();
    world.sh("sed -i s/selected/cancelled/ .qrspi/tickets/T-1.md");
    world.work_until("closed");
    world.git("stash --quiet");
    assert!(
        world.idle().starts_with("closed:") && world.clone_with("").idle().starts_with("closed:")
    );
}

#[test]
fn a_ticket_that_is_only_on_trunk_is_worked_and_once_it_has_begun_trunks_text_wins() {
    let world = World::with_remote();
    world.person("main", "sed s/T-1/T-2/ .qrspi/tickets/T-1.md >.qrspi/tickets/T-2.md; git add .; git commit -qm New");
    world.qrspi("batch").ok();
    assert_eq!(world.runs_of("design"), 2);

    world.sh("echo 'Only here.' >>.qrspi/tickets/T-1.md");
    edit_on_trunk(&world, "s/Body/Newer body/");
    let shown = world.qrspi("show T-1").ok().stdout;
    assert!(
        shown.contains("Newer body") && !shown.contains("Only here."),
        "{shown}"
    );
}
