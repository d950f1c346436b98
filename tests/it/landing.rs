//! Only tested content lands, a ticket lands whole, and trunk is left clean.

use crate::support::{World, eventually};

/// Everything is built and approved, under these keys of the config.
fn approved(keys: &str) -> World {
    let world = World::with_remote();
    world.configure(keys);
    world.reach("slices").approve();
    world
}

fn is_on_trunk(world: &World, path: &str) -> bool {
    !world
        .at("main", &format!("ls-tree --name-only @ {path}"))
        .is_empty()
}

fn revisions(world: &World) -> Vec<String> {
    let mut runs = world.runs();
    runs.retain(|run| run.starts_with("revise"));
    runs
}

#[test]
fn a_change_on_trunk_that_merges_cleanly_and_breaks_a_slice_is_found_first_and_repaired() {
    let world =
        approved("verify = '! test -e renamed -a -e T-1-1.txt || grep -q revised T-1-1.txt'");
    world.push_edit("main", "renamed", "");
    assert!(
        world
            .work()
            .starts_with("review: slice-1 changed after it was approved")
    );
    assert!(!is_on_trunk(&world, "T-1-1.txt") && !is_on_trunk(&world, ".qrspi/T-1"));
    assert_eq!(revisions(&world), ["revise-1"]);
    assert!(world.prompt("revise-1").contains("exited with status 1"));
    world.finish();
    assert_eq!(world.file("main", "T-1-1.txt"), "works\nrevised");
}

#[test]
fn a_slice_is_checked_again_as_soon_as_a_revision_below_it_breaks_it() {
    let world = World::with_remote();
    world.configure("verify = '! test -e T-1-2.txt || test -e helper'");
    world.on("implement-1", "touch helper");
    world.reach("slices").approve();
    world.on("revise-1", "mv helper renamed");
    world.on("revise-2", "touch helper");
    world.comment("slice-1", "Rename it.");
    let standing = world.work();
    assert!(
        standing.contains("slice-2 changed after it was approved"),
        "{standing}"
    );
    assert_eq!(revisions(&world), ["revise-1", "revise-2"]);
}

#[test]
fn every_slices_done_when_must_still_pass_unless_a_later_one_supersedes_it() {
    let land = |plan: &str| {
        let world = World::with_remote();
        world.on("plan", plan);
        world.on("implement-2", "rm T-1-1.txt");
        world.on("revise-2", "echo works >T-1-1.txt");
        world.finish();
        (revisions(&world), is_on_trunk(&world, "T-1-1.txt"))
    };
    assert_eq!(land(""), (vec!["revise-2".into()], true));
    assert_eq!(
        land(r#"printf '\nSupersedes: slice 1\n' >>"$QRSPI_OUTPUT""#),
        (vec![], false)
    );
}

#[test]
fn a_failure_that_trunk_has_by_itself_is_a_wait_whichever_check_meets_it_first() {
    let world = World::with_remote();
    world.configure("verify = '! test -e broken'");
    world.on(
        "plan",
        r#"sed -i 's/`grep/`! test -e broken \&\& grep/' "$QRSPI_OUTPUT""#,
    );
    world.reach("slices").approve();
    world.push_edit("main", "broken", "");
    assert!(
        world
            .work()
            .starts_with("checks: trunk itself fails `verify`")
    );
    world.idle();
    world.person("main", "git rm --quiet broken; git commit --quiet -m Mend");
    world.work_until("done");
    assert_eq!(revisions(&world), [""; 0]);
}

#[test]
fn a_document_that_fails_the_checks_is_repaired_by_its_own_agent() {
    let check = "! test -e .qrspi/T-1/design.md || grep -q revised .qrspi/T-1/design.md";
    // In the second case it is a slice that brings the check.
    for verify in [check.to_owned(), format!("! test -e T-1-2.txt || {check}")] {
        let world = approved(&format!("verify = '{verify}'"));
        assert!(
            world
                .work()
                .starts_with("review: design changed after it was approved")
        );
        assert_eq!(revisions(&world), ["revise"]);
        world.finish();
    }
}

#[test]
fn a_trunk_that_keeps_moving_is_said_to_after_three_laps() {
    let world = approved("");
    world.configure(
        r#"verify = 'cd "$TEST_DIR"; touch testing; while [ -e testing ]; do sleep 0.05; done'"#,
    );
    let standing = std::thread::scope(|scope| {
        let run = scope.spawn(|| world.work());
        for lap in 0..=3 {
            eventually("it is tested", || world.path("testing").exists());
            world.push_edit("main", "moved", &lap.to_string());
            std::fs::remove_file(world.path("testing")).unwrap();
        }
        run.join().unwrap()
    });
    assert!(
        standing.starts_with("merge: trunk keeps moving"),
        "{standing}"
    );
    world.configure("");
    world.work_until("done");
}

#[test]
fn tickets_take_turns_so_that_none_is_tested_in_vain() {
    let world = World::quick();
    (2..=4).for_each(|number| world.ticket(&format!("T-{number}"), ""));
    world.qrspi("batch").ok();
    (1..=4).for_each(|number| _ = world.review(&format!("T-{number} --approve"), "").ok());
    world.configure(r#"verify = 'ls T-* | wc -l >>"$TEST_DIR/tested"'"#);
    world.qrspi("batch --jobs 4").ok();
    assert_eq!(world.sh("cat ../tested"), "1\n2\n3\n4");
}

#[test]
fn nothing_that_review_took_out_is_in_trunks_history() {
    for (asked_on, commits) in [(1, "3"), (2, "2")] {
        let world = World::with_remote();
        world.on("implement-1", "echo rows >dump.sql");
        world.on(&format!("revise-{asked_on}"), "rm dump.sql");
        world
            .reach("slices")
            .request_changes(&format!("slice-{asked_on}"), "Take the dump out.");
        world.finish();
        assert_eq!(
            world.at("main", "log --full-history --oneline @ -- dump.sql"),
            ""
        );
        assert_eq!(world.at("main", "rev-list --count @"), commits);
    }
}

#[test]
fn a_remote_that_refuses_force_pushes_and_deletions_gets_all_of_it() {
    let world = World::with_remote();
    for setting in ["denyNonFastForwards", "denyDeletes"] {
        world.git(&format!(
            "-C {} config receive.{setting} true",
            world.origin
        ));
    }
    world
        .reach("design")
        .push_edit("main", "elsewhere.txt", "trunk moves");
    world.reach("slices").comment("slice-1", "More.");
    world.finish();
    assert_eq!(
        world.at("main", "log --format=%s @"),
        "Make part 2 work\nMake part 1 work\nBy hand\nStart"
    );
    assert_eq!(world.idle(), "done: everything is on trunk");
}

#[test]
fn keep_artifacts_says_which_documents_trunk_gets() {
    for (keep, expected) in [
        ("none", ""),
        (
            "all",
            "design.md plan.md questions.md research.md structure.md worktree.md",
        ),
    ] {
        let world = approved(&format!("keep_artifacts = '{keep}'"));
        world.work_until("done");
        let kept = world.at("main", "ls-tree -r --name-only @ .qrspi/T-1");
        assert_eq!(kept.replace(".qrspi/T-1/", "").replace('\n', " "), expected);
    }
}

#[test]
fn a_slices_pr_holds_only_its_code_and_any_clone_can_read_its_logs_for_good() {
    let world = approved("");
    let changed = world.at(
        "T-1/slice-2",
        &format!(
            "diff --name-only {} @",
            world.layer("plan")["head"].as_str().unwrap()
        ),
    );
    assert_eq!(changed, "T-1-1.txt\nT-1-2.txt");
    assert!(
        world.pr("slice-2")["body"]
            .as_str()
            .unwrap()
            .contains("The Deviations of implement-2.")
    );
    world.work_until("done");
    world.git(&format!("-C {} gc --quiet --prune=now", world.origin));
    let fresh = world.clone_with("--no-local");
    for (name, text) in [
        ("impl-log-2", "The Done of implement-2."),
        ("pr-summary", "The Risks of pr-2."),
        ("plan", "plan-of-slice-1"),
    ] {
        assert!(
            fresh
                .qrspi(&format!("show T-1 {name}"))
                .ok()
                .stdout
                .contains(text),
            "{name}"
        );
    }
}

#[test]
fn a_reviewer_can_have_the_commit_message_changed_and_an_agent_signs_for_nobody() {
    let world = World::quick();
    world.work();
    assert!(
        world.pr("slice-1")["body"]
            .as_str()
            .unwrap()
            .contains("Make part 1 work")
    );
    world.on("revise-1", r#"git checkout -q .
        printf '\n## Commit message\n\nfix(T-1): work\n\nWhy.\n\nSigned-off-by: Boss\n' >>"$QRSPI_OUTPUT""#);
    world.comment("slice-1", "Use our style for the message.");
    world.work();
    assert!(world.posted("slice-1")[0].contains("Only the commit message was changed."));
    world.finish();
    assert_eq!(
        world.at("main", "log -1 --format=%B @"),
        "fix(T-1): work\n\nWhy.\n\nTicket: T-1\nPull-request: 1\nApproved-by: reviewer@example.com"
    );
}

#[test]
fn a_resolved_conflict_keeps_each_commits_subject_and_author() {
    let world = World::quick();
    world.work();
    world.push_edit("T-1/slice-1", "mine.txt", "mine");
    world.push_edit("main", "T-1-1.txt", "from trunk\\n");
    world.work_until("review");
    assert_eq!(world.runs_of("conflict-1"), 1);
    assert_eq!(
        world.at("T-1/slice-1", "log -2 --format='%an: %s' @"),
        "Person: By hand\nDev: Make part 1 work"
    );
}

#[test]
fn layers_can_land_one_by_one_and_a_ticket_that_is_half_landed_so_finishes_whole() {
    for then in ["layers", "whole"] {
        let mut world = World::with_remote();
        world.forge = "landing = 'layers'".into();
        world.configure("");
        world.reach("slices").approve();
        for _ in ["test", "land"] {
            world.qrspi("work T-1 --once").ok();
        }
        assert!(is_on_trunk(&world, ".qrspi/T-1/design.md") && !is_on_trunk(&world, "T-1-1.txt"));
        world.forge = format!("landing = '{then}'");
        world.configure("");
        world.work_until("done");
        assert!(is_on_trunk(&world, "T-1-2.txt"));
        assert_eq!(is_on_trunk(&world, ".qrspi/T-1/plan.md"), then == "layers");
    }
}

#[test]
fn a_change_of_trunks_that_a_person_merged_into_a_slice_is_not_the_slices_own() {
    for bring_in in [
        "git merge --quiet --no-edit origin/main",
        "git rebase --quiet origin/main",
    ] {
        let world = World::with_remote();
        world.reach("slices");
        world.push_edit("main", "bad.txt", "bad");
        world.person("T-1/slice-2", bring_in);
        world.person("main", "git revert --no-edit HEAD");
        world.finish();
        assert!(!is_on_trunk(&world, "bad.txt"), "{bring_in}");
        assert!(is_on_trunk(&world, "T-1-1.txt") && is_on_trunk(&world, "T-1-2.txt"));
    }
}

#[test]
fn a_ticket_whose_file_cannot_be_read_does_not_land() {
    let world = approved("");
    let path = ".qrspi/tickets/T-1.md";
    let sound = world.read(path);
    world.write(
        path,
        sound.replace("selected", "cancelled\nreason: dup: see T-2"),
    );
    let standing = world.work();
    assert!(
        standing.starts_with("needs_human:") && standing.contains("not a valid ticket"),
        "{standing}"
    );
    world.write(path, sound);
    world.work_until("done");
}

#[test]
fn what_review_took_out_stays_out_of_history_though_a_slice_between_renamed_it() {
    let world = World::with_remote();
    world.slices(3);
    world.on("implement-1", "echo hunter >local.cfg");
    world.on("implement-2", "mv local.cfg app.cfg");
    world.on("revise-3", "rm app.cfg");
    world
        .reach("slices")
        .request_changes("slice-3", "Take app.cfg out.");
    world.finish();
    assert_eq!(world.at("main", "log --oneline -Shunter @"), "");
    assert!(
        world
            .at("main", "log -1 --format=%B @")
            .contains("- Make part 1 work\n\nIt did not before.")
    );
}

#[test]
fn a_slice_is_held_to_the_command_of_one_that_was_merged_into_it() {
    let world = World::with_remote();
    world.reach("slices");
    world.person("T-1/slice-1", "git merge --quiet origin/T-1/slice-2");
    world.work_until("review");
    world.on("revise-1", "echo works >T-1-2.txt");
    world.push_edit("T-1/slice-1", "T-1-2.txt", "broken");
    world.work_until("review");
    assert_eq!(revisions(&world), ["revise-1"]);
    world.finish();
}

#[test]
fn a_slice_that_trunk_broke_needs_no_agent_once_trunk_takes_that_back() {
    let world = approved("verify = '! test -e renamed -a -e T-1-1.txt'");
    world.push_edit("main", "renamed", "");
    world.on("revise-1", "git checkout --quiet .");
    world.work_until("needs_human");
    let runs = world.runs();
    world.person("main", "git revert --no-edit HEAD");
    world.qrspi("resume T-1").ok();
    world.work_until("done");
    assert_eq!(world.runs(), runs);
}
