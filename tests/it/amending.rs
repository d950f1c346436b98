//! A change costs only what it changes: later layers are amended in place.

use serde_json::Value;

use crate::support::{Hub, World};

/// Has the agent edit the plan's files with `sed` when it amends them.
fn amend_plan(world: &World, script: &str) {
    let edit = format!(
        r#"for f in "$QRSPI_ARTIFACTS"/*.md; do new=$(sed '{script}' "$f"); printf '%s\n' "$new" >"$f"; done"#
    );
    world.on("amend", &edit);
}

fn layers(world: &World) -> Vec<Value> {
    world.status()["layers"].as_array().unwrap().clone()
}

fn names(layers: impl IntoIterator<Item = Value>) -> String {
    let name = |layer: Value| layer["name"].as_str().unwrap().to_owned();
    Vec::from_iter(layers.into_iter().map(name)).join(" ")
}

fn unapproved(world: &World) -> String {
    names(
        layers(world)
            .into_iter()
            .filter(|it| it["approved"] == false),
    )
}

fn prs(world: &World) -> Vec<Value> {
    layers(world)
        .iter()
        .map(|it| it["pr"]["number"].clone())
        .collect()
}

/// Has the reviewer comment on the design, and gives the agent runs that follow.
fn steer(world: &World) -> String {
    let before = world.runs().len();
    world.comment("design", "Round, don't truncate.");
    world.work_until("review");
    world.runs()[before..].join(" ")
}

/// Has a person replace the plan's three files, so that the slices are those with the numbers
/// `order`. One that is new makes the file that its place names.
fn replan(world: &World, order: &[u32]) {
    let mut script = String::new();
    for (file, words) in [
        ("structure", "structure"),
        ("plan", "plan"),
        ("worktree", "order"),
    ] {
        let mut text = String::from("## Contracts\n\nThe Contracts of structure.\n\n");
        for (place, slice) in (1..).zip(order) {
            text += &format!("## Slice {place}: Part {slice}\n\n{words}-of-slice-{slice}\n\n");
            if file == "plan" {
                text += &format!("Done when: `grep -q works T-1-{slice}.txt`\n");
            }
        }
        script += &format!("printf %s '{text}' >.qrspi/T-1/{file}.md; ");
    }
    world.person(
        "T-1/plan",
        &format!("{script} git commit --quiet -am Replan"),
    );
}

#[test]
fn a_design_change_that_touches_one_of_six_slices_takes_four_runs_and_three_approvals() {
    let world = World::with_remote();
    world.slices(6);
    world.reach("slices").approve();
    let before = prs(&world);
    amend_plan(&world, "s/^plan-of-slice-4/&, rounded/");
    world.on("amend-4", "echo rounded >>T-1-4.txt");

    assert_eq!(steer(&world), "revise amend amend-4 pr-6");
    assert_eq!(prs(&world), before);
    assert_eq!(unapproved(&world), "design plan slice-4");

    let of_plan = world.prompt("amend");
    assert!(
        of_plan.contains("\n+revised\n") && of_plan.contains("Round, don't truncate."),
        "{of_plan}"
    );
    let of_slice = world.prompt("amend-4");
    for words in [
        "\n+plan-of-slice-4, rounded\n",
        "Round, don't truncate.",
        "\n+works\n",
    ] {
        assert!(of_slice.contains(words), "{words:?} is not in {of_slice}");
    }
    assert!(!of_slice.contains("plan-of-slice-3"));
    let note = world.posted("slice-4").remove(0);
    for words in [
        "Amended in ",
        "Round, don't truncate.",
        "I have looked at the changes.",
    ] {
        assert!(note.contains(words), "{note}");
    }
    world.idle();

    world.review("T-1 --layer design --approve", "").ok();
    world.review("T-1 --layer plan --approve", "").ok();
    assert_eq!(
        world.idle(),
        "review: slice-4 changed after it was approved, and needs approval"
    );
    world.approve();
    world.work_until("done");
    assert_eq!(world.file("main", "T-1-4.txt"), "works\nrounded");
}

#[test]
fn a_changed_contract_amends_only_the_slices_that_use_it() {
    let world = World::with_remote();
    world.slices(6);
    world.on(
        "structure",
        r#"new=$(sed 's/^The Contracts of.*/- `to_cents(x)` truncates.\n- `parse(text)` reads./
            s/^structure-of-slice-[25]/& calls `to_cents`/; s/^structure-of-slice-3/& has `parse`/' "$QRSPI_OUTPUT")
        printf '%s\n' "$new" >"$QRSPI_OUTPUT""#,
    );
    world.reach("slices").approve();
    let before = prs(&world);
    amend_plan(&world, "s/truncates/rounds/");
    world.on("amend-2", "echo rounded >>T-1-2.txt");

    assert_eq!(steer(&world), "revise amend amend-2 amend-5 pr-6");
    assert_eq!(prs(&world), before);
    assert_eq!(
        unapproved(&world),
        "design plan slice-2",
        "slice 5 came out the same"
    );
    assert!(
        world
            .prompt("amend-5")
            .contains("\n+- `to_cents(x)` rounds.\n")
    );
    assert!(world.posted("slice-5")[0].contains("needed no change"));
    world.finish();
}

#[test]
fn a_change_that_the_plan_does_not_need_costs_one_approval() {
    let world = World::with_remote();
    world.reach("slices").approve();
    assert_eq!(steer(&world), "revise amend");
    assert_eq!(unapproved(&world), "design");
}

#[test]
fn a_persons_commit_amends_too_unless_it_only_saves_the_file_another_way() {
    let world = World::with_remote();
    world.reach("slices");
    let edit = |branch: &str, script: &str| {
        let before = world.runs().len();
        world.person(
            branch,
            &format!("cd .qrspi/T-1; {script}; git commit --quiet -am Edit"),
        );
        world.work_until("review");
        world.runs()[before..].join(" ")
    };
    let as_on_windows = |file: &str| {
        format!(
            r#"new=$(awk '{{ printf "%s\r\n", $0 }}' {file}); printf '\357\273\277%s\n\r\n' "$new" >{file}"#
        )
    };
    assert_eq!(edit("T-1/design", &as_on_windows("design.md")), "");
    assert_eq!(edit("T-1/plan", &as_on_windows("plan.md")), "");
    assert_eq!(edit("T-1/design", "echo More. >>research.md"), "");
    assert_eq!(edit("T-1/design", "echo More. >>design.md"), "amend");
    assert_eq!(edit("T-1/plan", "echo More. >>worktree.md"), "amend-2");
}

#[test]
fn slices_are_added_dropped_and_moved_and_each_keeps_its_pr() {
    let hub = Hub::new();
    hub.slices(3);
    hub.reach("slices").approve();
    let open_prs = || {
        let mut pulls = hub.gh.pulls();
        assert!(
            pulls.iter().all(|it| it.merge_commit.is_none()),
            "a PR looks merged"
        );
        pulls.retain(|pull| pull.state == qrspi_sim::github::PullState::Open);
        let link =
            |it: &qrspi_sim::github::PullRequest| format!("{}:{}<{}", it.number, it.base, it.head);
        Vec::from_iter(pulls[2..].iter().map(link))
            .join(" ")
            .replace("T-1/", "")
    };
    let follow = |order: &[u32]| {
        let before = hub.runs().len();
        replan(&hub, order);
        hub.work_until("review");
        hub.runs()[before..].join(" ")
    };

    hub.on("implement-2", "rm T-1-2.txt; echo works >T-1-9.txt");
    assert_eq!(follow(&[1, 9, 2, 3]), "implement-2 pr-4");
    assert_eq!(
        names(layers(&hub)),
        "design plan slice-1 slice-4 slice-2 slice-3"
    );
    assert_eq!(
        open_prs(),
        "3:plan<slice-1 4:slice-4<slice-2 5:slice-2<slice-3 6:slice-1<slice-4"
    );
    assert_eq!(unapproved(&hub), "plan slice-4");

    assert_eq!(follow(&[3, 9, 2, 1]), "pr-4");
    assert_eq!(
        open_prs(),
        "3:slice-2<slice-1 4:slice-4<slice-2 5:plan<slice-3 6:slice-3<slice-4"
    );
    assert_eq!(unapproved(&hub), "plan slice-4");

    let dropped = hub.layer("slice-2")["head"].as_str().unwrap().to_owned();
    assert_eq!(follow(&[3, 9, 1]), "pr-3");
    assert_eq!(
        open_prs(),
        "3:slice-4<slice-1 5:plan<slice-3 6:slice-3<slice-4"
    );
    assert!(!hub.branches().contains(&"T-1/slice-2".into()));
    hub.at(
        "refs/qrspi/open/T-1",
        &format!("merge-base --is-ancestor {dropped} @"),
    );
    assert!(
        hub.pr("slice-1")["body"]
            .as_str()
            .unwrap()
            .contains("This is slice 3 of 3.")
    );

    hub.finish();
    let files = hub.at("main", "log --reverse --format= --name-only @ -- 'T-1-*'");
    assert_eq!(files, "T-1-3.txt\nT-1-9.txt\nT-1-1.txt");
}

#[test]
fn slices_change_places_where_branches_cannot_be_forced() {
    let world = World::with_remote();
    world.reach("slices");
    world.git(&format!(
        "-C {} config receive.denyNonFastForwards true",
        world.origin
    ));
    replan(&world, &[2, 1]);
    world.work_until("review");
    assert_eq!(unapproved(&world), "plan slice-2 slice-1");
    assert_eq!(world.pr("slice-1")["base"], "T-1/slice-2");
    world.finish();
    let files = world.at("main", "log --reverse --format= --name-only @ -- 'T-1-*'");
    assert_eq!(files, "T-1-2.txt\nT-1-1.txt");
}

#[test]
fn an_amendment_unlocks_no_protected_path_before_the_plan_is_approved() {
    let world = World::with_remote();
    world.reach("slices");
    amend_plan(&world, r"s/^plan-of-slice-2/&\n\nAllows: CLAUDE.md/");
    world.on("amend-2", "echo Rule >CLAUDE.md");
    assert_eq!(steer(&world), "revise amend");
    assert!(world.idle().contains("slice-2 is out of date"));
    world.approve();
    world.work_until("review");
    assert_eq!(world.file("T-1/slice-2", "CLAUDE.md"), "Rule");
    assert_eq!(unapproved(&world), "slice-2");
}

#[test]
fn a_change_to_the_ticket_is_feedback_on_the_lowest_layer() {
    let world = World::with_remote();
    world.reach("slices").approve();
    let stale = world.clone_with("");
    let path = ".qrspi/tickets/T-1.md";
    let original = world.read(path);
    let set_ticket = |text: String| {
        world.write(path, text);
        world.sh("git commit --quiet --all --message Reword; git push --quiet");
    };
    set_ticket(format!("{}\n\n\n", original.replace('\n', "\r\n")));
    assert!(world.next().starts_with("test:"), "only its words count");

    set_ticket(format!("{original}\nIt must round.\n"));
    world.work_until("review");
    let prompt = world.prompt("revise");
    let (now, before) = prompt.split_once("<ticket_before_its_change>").unwrap();
    assert!(
        now.contains("It must round.")
            && before.contains("Body of T-1.")
            && !before.contains("It must")
    );
    assert_eq!(unapproved(&world), "design");
    assert!(world.posted("design")[0].contains("The ticket's title or body has changed."));
    assert!(
        !world
            .at("refs/qrspi/open/T-1", "log --first-parent -p @")
            .contains("+It must round")
    );
    world.idle();
    stale.idle();

    set_ticket(original);
    world.work_until("review");
    assert_eq!(
        world.runs_of("revise"),
        2,
        "taking an edit back is an edit too"
    );
}

#[test]
fn a_change_to_the_ticket_that_is_answered_with_no_change_holds_the_landing() {
    let world = World::new();
    world.reach("slices").approve();
    world.on("revise", r#"sed -i.bak '$d' "$QRSPI_ARTIFACTS/design.md""#);
    world.sh("echo 'Leave part 2 out.' >>.qrspi/tickets/T-1.md");
    let standing = world.work();
    assert!(
        standing.starts_with("review: feedback came after"),
        "{standing}"
    );
    world.approve();
    world.work_until("done");
}

#[test]
fn a_slice_with_a_new_title_is_amended() {
    let world = World::with_remote();
    world.reach("slices");
    world.person(
        "T-1/plan",
        "sed -i.bak 's/Part 2/Remove it/' .qrspi/T-1/*.md; git commit -qam Retitle",
    );
    world.work_until("review");
    assert_eq!((world.runs_of("amend-1"), world.runs_of("amend-2")), (0, 1));
}

#[test]
fn a_change_request_amends_if_the_config_says_so() {
    let world = World::with_remote();
    world.configure("change_request = 'amend'");
    world.reach("slices");
    let before = prs(&world);
    assert!(
        !world.pr("design")["body"]
            .as_str()
            .unwrap()
            .contains("discarded")
    );
    amend_plan(&world, "s/^plan-of-slice-2/&, rounded/");
    world.request_changes("design", "Round.");
    world.work_until("review");
    assert_eq!((prs(&world), world.runs_of("amend-2")), (before, 1));
    world.finish();
}

#[test]
fn a_rebuild_is_given_what_was_said_and_starts_from_the_old_code() {
    let world = World::with_remote();
    world.reach("plan");
    world.review("T-1 --approve", "Keep it small.").ok();
    world.work_until("review");
    world.push_edit("T-1/slice-2", "by-hand.txt", "mine");
    world.work_until("review");
    world
        .review("T-1 --comment --at T-1-2.txt:1", "This leaks.")
        .ok();
    world.request_changes("plan", "Split it another way.");
    world.work_until("review");

    world.on("implement-2", "cat by-hand.txt >\"$TEST_DIR/found\"");
    world.approve();
    world.work_until("review");
    let prompt = world.prompt("implement-2");
    for words in [
        "Keep it small.",
        "This leaks.",
        "Split it another way.",
        "has been applied",
    ] {
        assert!(prompt.contains(words), "{words:?} is not in {prompt}");
    }
    assert!(!world.prompt("implement-1").contains("This leaks."));
    assert_eq!(world.sh("cat \"$TEST_DIR/found\""), "mine");
    assert!(
        world.pr("slice-2")["body"]
            .as_str()
            .unwrap()
            .contains("This replaces PR 4,")
    );
}

#[test]
fn summaries_follow_the_code_that_they_describe() {
    let world = World::with_remote();
    world.configure("verify = 'true'");
    world.on(
        "implement-1",
        r#"printf '## Look Closely\n\nThe rounding.\n' >>"$QRSPI_OUTPUT""#,
    );
    world.reach("slices");
    let body = |layer: &str| world.pr(layer)["body"].as_str().unwrap().to_owned();
    let opening = body("slice-1").split("<details").next().unwrap().to_owned();
    insta::assert_snapshot!(opening.trim(), @r"
    <!-- qrspi:begin -->
    The Done of implement-1.

    ### Look closely

    The rounding.

    The Deviations of implement-1.

    ### Checks that qrspi ran

    These pass in a clean checkout:

    - `` grep -q works T-1-1.txt ``
    - `` true ``
    ");
    assert!(
        body("design").contains("### Decisions\n\nThe Decisions of design.\n\n### Open questions")
    );

    world.on("pr-2", r#"printf '## Summary\n\nAnew.\n\n## Acceptance Criteria\n## Testing\n## Risks\n' >"$QRSPI_OUTPUT""#);
    world.comment("slice-2", "Reword the error.");
    world.work_until("review");
    assert!(body("slice-1").contains("Anew.") && !body("slice-1").contains("The Summary of pr-2."));
    assert!(body("slice-2").contains("written before the last change"));
    let prompt = world.prompt("revise-2");
    assert!(
        prompt.contains("Body of T-1.") && prompt.contains("The Decisions of design."),
        "{prompt}"
    );

    world.on(
        "revise-2",
        r#"printf '## Summary\n\nIt says more.\n' >>"$QRSPI_OUTPUT""#,
    );
    world.comment("slice-2", "Again.");
    world.work_until("review");
    assert!(
        body("slice-2").starts_with("<!-- qrspi:begin -->\nIt says more.\n\n### Look"),
        "{}",
        body("slice-2")
    );
    assert!(!world.posted("slice-2").concat().contains("It says more."));
}

#[test]
fn a_conflicts_prompt_names_the_commit_that_caused_it() {
    let world = World::with_remote();
    world.reach("slices");
    world.person(
        "main",
        "echo theirs >T-1-2.txt; git add .; git commit --quiet -m 'Reserve the name'",
    );
    let cause = world.at("main", "rev-parse @");
    world.push_edit("main", "other.txt", "unrelated");
    world.work_until("review");
    let prompt = world.prompt("conflict-2");
    let causes = format!("<commits_that_caused_them>\n{cause} Reserve the name\n</commits");
    assert!(
        prompt.contains(&causes) && prompt.contains("<common_base>"),
        "{prompt}"
    );
}
