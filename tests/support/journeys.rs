//! Whole tickets that go the same way on every forge.

use super::World;

/// Makes a test of each journey, in a world that `$world` makes, as something that derefs to a
/// [`World`].
#[macro_export]
macro_rules! journeys {
    ($world:expr) => {
        $crate::journeys!($world;
            a_ticket_goes_from_selected_to_landed,
            a_comment_gets_one_revision_and_one_reply,
            a_change_request_on_the_design_discards_what_is_built_on_it,
            a_reviewers_own_commit_needs_approval_and_lands,
            a_conflict_with_trunk_goes_to_the_agent_and_back_to_review,
            a_slice_that_keeps_failing_becomes_a_draft_until_a_person_mends_it
        );
    };
    ($world:expr; $($name:ident),*) => {$(
        #[test]
        fn $name() {
            $crate::support::journeys::$name(&$world);
        }
    )*};
}

pub fn a_ticket_goes_from_selected_to_landed(world: &World) {
    world.reach("slices");
    assert_eq!(
        world.runs().join(" "),
        "questions research design structure plan worktree implement-1 implement-2 pr-2"
    );
    let bases = ["design", "plan", "slice-1", "slice-2"]
        .map(|layer| world.pr(layer)["base"].as_str().unwrap().to_owned());
    assert_eq!(
        bases,
        [&world.trunk, "T-1/design", "T-1/plan", "T-1/slice-1"]
    );
    assert_eq!(world.pr("slice-2")["title"], "T-1 slice 2/2: Part 2");
    assert!(
        world.pr("slice-1")["body"]
            .as_str()
            .unwrap()
            .contains("The Summary of pr-2.")
    );
    assert!(world.idle().starts_with("review:"));

    world.approve();
    world.work_until("done");
    assert_eq!(world.file(&world.trunk, "T-1-2.txt"), "works");
    let artifacts = world
        .at(&world.trunk, "ls-tree --full-tree --name-only @:.qrspi/T-1")
        .replace('\n', " ");
    assert_eq!(artifacts, "design.md");
    assert_eq!(
        world.at(&world.trunk, "log --format=%s @"),
        "Make part 2 work\nMake part 1 work\nStart"
    );
    assert!(
        world
            .qrspi("show T-1 impl-log-1")
            .ok()
            .stdout
            .contains("The Done of implement-1.")
    );
    assert_eq!(world.branches(), [&*world.trunk]);
    assert!(
        world.refs().contains("refs/qrspi/done/T-1") && !world.refs().contains("refs/qrspi/open/")
    );
    assert!(world.worktrees().is_empty());
    assert_eq!(world.idle(), "done: everything is on trunk");
}

pub fn a_comment_gets_one_revision_and_one_reply(world: &World) {
    world.reach("design");
    let before = world.layer("design")["head"].clone();
    world.comment("design", "Why so?");
    world
        .review(
            "T-1 --comment --at .qrspi/T-1/design.md:3",
            "And this line?",
        )
        .ok();
    world.work_until("review");

    assert_eq!(world.runs_of("revise"), 1);
    let prompt = world.prompt("revise");
    assert!(
        prompt.contains("Why so?")
            && prompt.contains("at=\".qrspi/T-1/design.md:3\">\nAnd this line?"),
        "{prompt}"
    );
    assert_eq!(
        world.at("T-1/design", "rev-parse @~"),
        before,
        "a revision adds a commit"
    );
    let replies = world.posted("design");
    assert_eq!(
        replies
            .iter()
            .map(|reply| reply.matches("Answer to").count())
            .collect::<Vec<_>>(),
        [1, 1],
        "{replies:?}"
    );
    world.idle();

    world.approve();
    assert!(
        world
            .idle()
            .starts_with("threads: design has an open thread at .qrspi/T-1/design.md:3")
    );
}

pub fn a_change_request_on_the_design_discards_what_is_built_on_it(world: &World) {
    world.reach("slices");
    let old_pr = world.layer("plan")["pr"].clone();
    let old_head = world.layer("slice-2")["head"].clone();
    world.request_changes("design", "Another way, please.");
    assert!(world.next().starts_with("reset:"));
    assert!(
        world
            .work()
            .contains("requested changes on design and has been answered")
    );
    assert_eq!(world.branches(), ["T-1/design", &world.trunk]);
    world.at(
        "refs/qrspi/open/T-1",
        &format!("merge-base --is-ancestor {old_head} @"),
    );
    world.idle();

    world.approve();
    world.work_until("review");
    assert_ne!(world.layer("plan")["pr"], old_pr);
    assert_eq!(
        world.layer("plan")["approved"],
        false,
        "the old plan's approval is not the new one's"
    );
    assert!(
        world.prompt("plan").contains("plan-of-slice-2"),
        "the agent is given the discarded version"
    );
    world.finish();
    assert!(world.prompt("implement-2").contains("+works"));
}

pub fn a_reviewers_own_commit_needs_approval_and_lands(world: &World) {
    world.reach("slices").approve();
    world.push_edit("T-1/slice-1", "extra.txt", "mine");
    assert!(
        world
            .work()
            .starts_with("review: slice-1 changed after it was approved, and needs approval")
    );
    assert_eq!(
        world.layer("slice-2")["approved"],
        true,
        "a restack keeps an approval"
    );
    assert_eq!(world.file("T-1/slice-2", "extra.txt"), "mine");
    world.finish();
    let message = world.at(&world.trunk, "log --format=%B @ -- extra.txt");
    assert!(
        message.contains("\nCo-authored-by: Person <person@example.com>"),
        "{message}"
    );
}

pub fn a_conflict_with_trunk_goes_to_the_agent_and_back_to_review(world: &World) {
    world.reach("slices").approve();
    world.push_edit(&world.trunk, "T-1-1.txt", "from trunk\\n");
    assert!(
        world
            .work()
            .starts_with("review: slice-1 changed after it was approved")
    );
    assert_eq!(world.runs_of("conflict-1"), 1);
    assert!(world.posted("slice-1")[0].contains("I kept both."));
    world.finish();
    assert_eq!(world.file(&world.trunk, "T-1-1.txt"), "from trunk\nworks");
}

pub fn a_slice_that_keeps_failing_becomes_a_draft_until_a_person_mends_it(world: &World) {
    world.on("implement-1", "echo broken >T-1-1.txt");
    world.reach("plan").approve();
    world.work_until("needs_human");
    assert_eq!(
        (world.runs_of("implement-1"), world.runs_of("implement-2")),
        (2, 0)
    );
    assert!(
        world
            .prompt("implement-1")
            .contains("`grep -q works T-1-1.txt` exited with status 1")
    );
    let pr = world.pr("slice-1");
    assert!(
        pr["draft"] == true
            && pr["body"]
                .as_str()
                .unwrap()
                .contains("exited with status 1"),
        "{pr}"
    );
    assert_eq!(world.posted("slice-1").len(), 1, "a person is told, once");
    world.idle();

    world.push_edit("T-1/slice-1", "T-1-1.txt", "works");
    world.work_until("review");
    assert_eq!(world.pr("slice-1")["draft"], false);
    assert_eq!(
        (world.runs_of("revise-1"), world.runs_of("implement-2")),
        (0, 1)
    );
    world.finish();
}
