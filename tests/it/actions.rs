//! The rows of the action table that the journeys do not reach.

use crate::support::World;

#[test]
fn a_ticket_begins_only_when_selected_assigned_and_unblocked() {
    let world = World::new();
    let entry = |front_matter: &str| {
        world.write(
            ".qrspi/tickets/T-1.md",
            format!("---\n{front_matter}\n---\n# Title"),
        );
        world.idle()
    };
    assert_eq!(
        entry("assignee: dev"),
        "entry_blocked: its status is backlog; to start it, run `qrspi ticket select T-1`"
    );
    assert_eq!(
        entry("status: selected"),
        "entry_blocked: it has no assignee; to take it, run `qrspi ticket select T-1`"
    );
    let blocked = "status: selected\nassignee: dev\nblocked_by: [T-2]";
    assert!(entry(blocked).starts_with("entry_blocked: it is blocked by T-2, which can't be read"));
    world.ticket("T-2", "");
    assert_eq!(
        entry(blocked),
        "entry_blocked: it is blocked by T-2, which must finish first"
    );
    world.write(".qrspi/tickets/T-2.md", "---\nstatus: done\n---\n# Other");
    world.work_until("review");
}

#[test]
fn a_cancelled_ticket_starts_no_agent_and_does_not_land() {
    let world = World::new();
    world.reach("slices").approve();
    world.write(
        ".qrspi/tickets/T-1.md",
        "---\nstatus: Canceled\n---\n# Title",
    );
    let (trunk, runs) = (world.git("rev-parse main"), world.runs());
    world.work_until("closed");
    assert!(
        world
            .idle()
            .starts_with("closed: it was cancelled in the tracker")
    );
    assert_eq!((world.git("rev-parse main"), world.runs()), (trunk, runs));
}

#[test]
fn a_closed_pr_stops_the_ticket_until_it_is_resumed() {
    let world = World::with_remote();
    world.reach("plan");
    let head = world.layer("plan")["head"].clone();
    world.git("push --quiet origin :T-1/plan");
    assert_eq!(
        world.idle(),
        "closed: the PR of plan was closed; reopen it, or run `qrspi resume T-1` for a new one"
    );
    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert_eq!(
        (&world.layer("plan")["head"], world.runs_of("plan")),
        (&head, 1)
    );
}

#[test]
fn trunk_moving_rewrites_nothing_until_the_next_stage_begins() {
    let world = World::with_remote();
    world.reach("design");
    world.push_edit("main", "new.txt", "new");
    world.idle();
    world.approve();
    assert!(world.next().starts_with("plan: catch up with trunk"));
    assert_eq!(world.work(), "review: plan needs approval");
    assert_eq!(world.file("T-1/design", "new.txt"), "new");
}

#[test]
fn a_question_under_later_work_gets_an_answer_and_amends_nothing() {
    let world = World::new();
    world.reach("plan");
    let head = world.layer("design")["head"].clone();
    world.on("revise", r#"sed -i.bak '$d' "$QRSPI_ARTIFACTS/design.md""#);
    world.comment("design", "Why so?");
    world.work_until("review");
    assert_eq!(world.layer("design")["head"], head);
    assert_eq!(world.runs_of("amend"), 0);
    assert!(world.posted("design")[0].contains("Nothing was changed."));
}

#[test]
fn an_approvals_text_is_guidance_for_the_next_stage_and_triggers_nothing() {
    let world = World::new();
    world
        .reach("design")
        .review("T-1 --approve", "Keep the slices small.")
        .ok();
    world.work_until("review");
    assert_eq!(world.runs_of("revise"), 0);
    assert!(world.prompt("structure").contains("Keep the slices small."));
}

#[test]
fn a_change_request_on_a_slice_resets_nothing() {
    let world = World::new();
    world.reach("slices").approve();
    world.request_changes("slice-1", "Not like this.");
    assert!(
        world.work().ends_with(
            "requested changes on slice-1 and has been answered; it needs their approval"
        )
    );
    assert_eq!(world.file("T-1/slice-2", "T-1-1.txt"), "works\nrevised");
    assert_eq!(
        (
            world.runs_of("implement-2"),
            &world.layer("slice-2")["approved"]
        ),
        (1, &true.into())
    );
}

#[test]
fn a_thread_holds_its_layer_until_a_person_resolves_it() {
    let world = World::new();
    world
        .reach("design")
        .review("T-1 --comment --at .qrspi/T-1/design.md:1", "First.")
        .ok();
    world.work();
    world.review("T-1 --reply t1-1", "Second.").ok();
    world.work();
    assert!(
        world
            .prompt("revise")
            .contains("<earlier author=\"reviewer@example.com\">First.</earlier>")
    );
    assert_eq!(
        world.pr("design")["threads"][0]["comments"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    world.approve();
    assert!(
        world
            .idle()
            .ends_with("run `qrspi review T-1 --resolve t1-1`")
    );
    world.review("T-1 --resolve t1-1", "").ok();
    assert_eq!(world.work(), "review: plan needs approval");
}

#[test]
fn two_approvals_must_be_two_peoples() {
    let world = World::new();
    world.configure("approvals = 2");
    world.reach("design").approve();
    world.approve();
    assert_eq!(world.idle(), "review: design needs approval");
    world.qrspi("review T-1 --approve").ok();
    assert_eq!(world.work(), "review: plan needs 2 approvals");
}

#[test]
fn each_merge_method_lands_the_same_tree_with_its_own_history() {
    let land = |method: &str| {
        let mut world = World::new();
        world.forge = format!("merge_method = \"{method}\"");
        world.configure("");
        world.finish();
        let count = |options| world.git(&format!("rev-list --count {options} main"));
        (
            world.git("ls-tree -r main | grep -v config.toml"),
            [count("--merges"), count("--no-merges")],
        )
    };
    let [merge, squash, rebase] = ["merge", "squash", "rebase"].map(land);
    assert_eq!(
        [merge.1, squash.1, rebase.1],
        [["1", "3"], ["0", "2"], ["0", "3"]]
    );
    assert!(merge.0 == squash.0 && squash.0 == rebase.0);
}

#[test]
fn landing_waits_for_uncommitted_files_in_its_way_and_leaves_others_alone() {
    let world = World::new();
    world.reach("slices").approve();
    world.write("README.md", "my edit");
    world.write("T-1-2.txt", "my draft");
    let blocked = "merge: slice-2 can't merge: main is checked out in $ROOT/repo with uncommitted changes to T-1-2.txt";
    assert!(world.work().starts_with(blocked));
    assert!(world.idle().starts_with(blocked));
    assert_eq!(world.read("T-1-2.txt"), "my draft");
    world.sh("rm T-1-2.txt");
    world.work_until("done");
    assert_eq!(
        (world.read("README.md"), world.read("T-1-2.txt")),
        ("my edit".into(), "works\n".into())
    );
}

#[test]
fn a_checked_out_branch_is_never_moved_under_its_user() {
    let world = World::new();
    world.reach("design").comment("design", "Why so?");
    world.git("switch --quiet T-1/design");
    assert_eq!(
        world.idle(),
        "needs_human: the branch of design must move, but it is checked out; switch to another branch"
    );
    world.git("switch --quiet main");
    world.work_until("review");
}

#[test]
fn a_layer_merged_into_its_open_parent_is_absorbed_and_the_parent_needs_approval_again() {
    let world = World::with_remote();
    world.reach("slices").approve();
    world.person(
        "T-1/slice-1",
        "git merge --quiet --no-ff -m Absorb origin/T-1/slice-2",
    );
    assert_eq!(
        world.work(),
        "review: slice-1 changed after it was approved, and needs approval"
    );
    world.finish();
    assert_eq!(
        (
            world.file("main", "T-1-2.txt"),
            world.runs_of("implement-2")
        ),
        ("works".into(), 1)
    );
}

#[test]
fn a_stack_merged_by_hand_from_its_top_is_cleaned_up() {
    let world = World::new();
    world
        .reach("slices")
        .person("main", "git merge --quiet origin/T-1/slice-2");
    world.work_until("done");
    assert_eq!(world.branches(), ["main"]);
}

#[test]
fn a_conflict_in_an_artifact_reaches_the_agent_outside_the_worktree() {
    let world = World::with_remote();
    world.reach("plan");
    world.push_edit("T-1/plan", ".qrspi/T-1/questions.md", "from the plan\\n");
    world.push_edit(
        "T-1/design",
        ".qrspi/T-1/questions.md",
        "from the design\\n",
    );
    world.on("conflict", "test ! -e .qrspi");
    world.work_until("review");
    assert_eq!(
        world.file("T-1/plan", ".qrspi/T-1/questions.md"),
        "from the design\nfrom the plan"
    );
    assert_eq!(world.at("T-1/plan", "log -1 --format=%an @"), "Person");
}

#[test]
fn a_conflict_that_the_agent_leaves_is_not_published() {
    let world = World::with_remote();
    world
        .reach("slices")
        .push_edit("main", "T-1-1.txt", "from trunk\\n");
    world.on("conflict-1", "git checkout -- .");
    world
        .qrspi("work T-1")
        .fails(1, "T-1-1.txt still has conflict markers");
    assert_eq!(world.file("T-1/slice-1", "T-1-1.txt"), "works");
    assert!(
        world
            .idle()
            .starts_with("needs_human: resolving the conflict in slice-1 stopped after 2 attempts")
    );

    world.person(
        "T-1/slice-1",
        "git rebase --quiet -X theirs --onto origin/T-1/plan HEAD~",
    );
    world.finish();
}

#[test]
fn a_slice_added_to_the_plan_by_hand_is_built_for_the_same_round_of_review() {
    let world = World::with_remote();
    world.slices(1);
    world.reach("slices").approve();
    let add = "printf '\\n## Slice 2: More\\nDone when: `true`\\n' | tee -a .qrspi/T-1/plan.md >>.qrspi/T-1/structure.md";
    world.person("T-1/plan", &format!("{add}; git commit -qam More"));
    assert_eq!(
        world.work(),
        "review: plan changed after it was approved, and needs approval / slice-2 needs approval"
    );
    world.finish();
    assert_eq!(world.file("main", "T-1-2.txt"), "works");
}

#[test]
fn commits_are_the_users_and_are_signed_if_theirs_are() {
    let world = World::new();
    world.sh(
        r#"ssh-keygen -q -t ed25519 -N '' -f "$HOME/key"; echo "dev@example.com $(cat "$HOME/key.pub")" >"$HOME/signers"
        git config gpg.format ssh; git config user.signingKey "$HOME/key"; git config commit.gpgsign true
        git config gpg.ssh.allowedSignersFile "$HOME/signers""#,
    );
    world.slices(1);
    world.finish();
    assert_eq!(
        world.sh("git log --format='%G? %an %ce' --min-parents=1 | sort -u"),
        "G Dev dev@example.com"
    );
}
