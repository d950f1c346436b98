//! A clone stays small over months, and nobody's maintenance costs work.

use std::path::PathBuf;

use crate::support::World;

const DAY: i64 = 24 * 60 * 60;

fn days_ago(days: i64) -> i64 {
    qrspi_git::now().0 - days * DAY
}

/// Works and approves `ticket`, which takes one step, until it has landed.
fn land(world: &World, ticket: &str) {
    world.qrspi(&format!("work {ticket}")).ok();
    world.review(&format!("{ticket} --approve"), "").ok();
    let events = world.qrspi(&format!("work {ticket} --json")).ok().events();
    assert_eq!(events.last().unwrap()["reason"], "done");
}

/// Does to a landed ticket's ledger what so many days would.
fn backdate(world: &World, ticket: &str, days: i64) {
    world.sh(&format!(
        "name=refs/qrspi/done/{ticket}
        older=$(GIT_COMMITTER_DATE='@{} +0000' git commit-tree -p $name -m lease $name^{{tree}})
        git update-ref $name $older",
        days_ago(days)
    ));
}

fn spares(world: &World) -> Vec<PathBuf> {
    let folders = world
        .worktrees()
        .into_iter()
        .filter(|it| it.ends_with(".spare"));
    let entries = folders.flat_map(|folder| std::fs::read_dir(folder).unwrap());
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn only_what_a_long_landed_ticket_has_left_is_pruned() {
    let world = World::new();
    world.configure("pipeline = 'quick'");
    for ticket in ["T-2", "T-3", "T-4", "T-5"] {
        world.ticket(ticket, "");
    }
    for ticket in ["T-1", "T-2", "T-3"] {
        land(&world, ticket);
    }
    world.qrspi("work T-4").ok();
    let folder = world.worktrees()[0].parent().unwrap().to_owned();
    for ticket in ["T-1", "T-2", "T-3", "T-4"] {
        let at = days_ago(200);
        world.git(&format!(
            "update-ref refs/qrspi/rescue/{ticket}/{at}-abc HEAD"
        ));
        std::fs::create_dir(folder.join(format!("{ticket}-rescued-{at}"))).unwrap();
    }
    backdate(&world, "T-1", 91);
    backdate(&world, "T-2", 31);
    backdate(&world, "T-3", 29);

    land(&world, "T-5");
    assert_eq!(world.sh("ls .git/qrspi/transcripts | xargs"), "T-3 T-4 T-5");
    let in_refs = "git for-each-ref refs/qrspi/rescue | cut -d / -f 4 | xargs";
    assert_eq!(world.sh(in_refs), "T-2 T-3 T-4");
    let in_folders = format!("cd {folder:?}; ls -d *-rescued-* | cut -c 1-3 | xargs");
    assert_eq!(world.sh(&in_folders), "T-2 T-3 T-4");
}

#[test]
fn gits_maintenance_runs_after_a_landing_unless_it_is_turned_off() {
    for (setting, packs) in [
        ("gc.auto 0", "3"),
        ("maintenance.auto Off", "3"),
        ("gc.autoDetach true", "1"),
    ] {
        let world = World::new();
        world.configure("pipeline = 'quick'");
        world.git("config gc.autoPackLimit 2");
        world.git(&format!("config {setting}"));
        world.sh(
            "for n in 1 2 3; do git -c gc.auto=0 commit -q --allow-empty -m $n; git repack -q; done",
        );
        land(&world, "T-1");
        let count = "ls .git/objects/pack/*.pack | while read -r p; do \
                     [ -e ${p%pack}mtimes ] || echo $p; done | wc -l";
        assert_eq!(world.sh(count).trim(), packs, "{setting}");
    }
}

#[test]
fn pruning_everything_at_any_moment_costs_no_work() {
    let world = World::with_remote();
    let prune = r#"(cd "$TEST_DIR/repo"; env -i TEST_DIR="$TEST_DIR" HOME="$HOME" PATH="$PATH" sh -ec \
        "git reflog expire --expire=now --all; git gc --quiet --prune=now")"#;
    world.configure(&format!(
        "sandbox = {{ mode = 'off' }}\nsetup = '''echo made >made.txt; {prune}'''\n\
         verify = '''{prune}'''"
    ));
    world.sh(&format!(
        "cat >.git/hooks/pre-commit <<'END'\n#!/bin/sh\n{prune}\nEND\nchmod +x .git/hooks/pre-commit"
    ));
    world.on("any", prune);
    let in_between =
        "[ $1 != fetch -a $1 != worktree -a $1 != read-tree ] || [ -z $GIT_LITERAL_PATHSPECS ]";
    world.replace_git(&format!(r#"{in_between} || {prune}; exec "$real" "$@""#));
    world.reach("slices").approve();
    world.push_edit("main", "T-1-1.txt", "from trunk\\n");
    world.finish();
    assert_eq!(world.file("main", "T-1-1.txt"), "from trunk\nworks");
    let runs = ["implement-1", "implement-2", "conflict-1"].map(|step| world.runs_of(step));
    assert_eq!(runs, [1; 3]);
    assert_eq!(
        world.git("for-each-ref refs/qrspi/held refs/qrspi/kept refs/qrspi/staged"),
        ""
    );
}

#[test]
fn a_rescued_commit_outlives_pruning() {
    let world = World::quick();
    world.work_until("review");
    world.sh(&format!(
        "cd {:?}; echo mine >mine.txt; git add mine.txt; git commit -qm Mine",
        world.worktree()
    ));
    world.finish();
    world.sh("git reflog expire --expire=now --all; git gc --quiet --prune=now");
    let rescued = &world.worktrees()[0];
    let subjects = world.git(&format!("-C {rescued:?} log --format=%s"));
    assert!(
        subjects.starts_with("Mine\n") && subjects.ends_with("Start"),
        "{subjects}"
    );
}

#[test]
fn a_file_that_is_too_large_is_refused_before_it_is_stored() {
    let world = World::quick();
    world.on("fix-1", "truncate -s 65M dump.bin");
    world
        .qrspi("work T-1")
        .fails(1, "dump.bin can't be committed");
    world.on("fix-1", "");
    world.qrspi("resume T-1").ok();
    world.finish();
    let sizes = world.git("cat-file --batch-all-objects --batch-check='%(objectsize)'");
    assert!(sizes.lines().all(|size| size.len() < 6), "{sizes}");
    let rescued = world.worktrees()[0].join("dump.bin");
    assert_eq!(rescued.metadata().unwrap().len(), 65 << 20);
}

#[test]
fn a_large_text_file_is_named_in_a_patch_and_not_compared() {
    let world = World::quick();
    world.on(
        "fix-1",
        "yes 'a line of a data file' | head -c 9000000 >data.txt",
    );
    world.work_until("review");
    let shown = world.qrspi("review T-1").ok().stdout;
    let notice = "b/data.txt\nThis file has changed, and is not shown: it is over 8 MiB.";
    assert!(
        shown.contains(notice) && shown.contains("+works"),
        "{shown}"
    );
}

#[test]
fn the_next_ticket_reuses_the_worktrees_and_only_the_agents_build_caches() {
    let world = World::quick();
    world.write(".gitignore", "/cache\n/stray\n");
    world.sh("mkdir many; cd many; seq 1000 | xargs touch");
    world.ticket("T-2", "");
    let build = "mkdir -p cache; touch cache/CACHEDIR.TAG; echo built >>cache/log";
    let note = r#"echo "$(basename "$PWD") $(ls | xargs) $(wc -l <cache/log)" >>"$TEST_DIR/seen""#;
    world.configure(&format!(
        "pipeline = 'quick'\nverify = '''{build}; {note}; touch stray'''"
    ));
    world.share();
    world.on("fix-1", &format!("{build}; {note}"));
    land(&world, "T-1");
    assert_eq!(spares(&world).len(), 2);
    for spare in spares(&world) {
        std::fs::write(spare.join("planted.txt"), "mine").unwrap();
        std::fs::write(spare.join("README.md"), "changed").unwrap();
    }

    land(&world, "T-2");
    let seen = world.read("../seen");
    let files = "README.md T-1-1.txt T-2-1.txt cache many";
    let of_second = format!("T-2 {files} 2\nT-2.checks {files} 1\nT-2.checks {files} 2\n");
    assert!(seen.ends_with(&of_second), "{seen}");
    assert_eq!(world.file("main", "README.md"), "one\ntwo\nthree");
    let rescued = world.git("for-each-ref --count=1 --format='%(refname)' refs/qrspi/rescue");
    assert_eq!(world.git(&format!("show {rescued}:planted.txt")), "mine");

    std::fs::write(spares(&world)[0].join("late.txt"), "mine").unwrap();
    world.qrspi("cleanup").ok();
    let [rescued] = &world.worktrees()[..] else {
        panic!("{:?}", world.worktrees());
    };
    assert_eq!(world.sh(&format!("cat {rescued:?}/*")), "mine");
    assert_eq!(world.git("for-each-ref refs/qrspi/spare"), "");
}

#[test]
fn what_is_left_of_a_ticket_that_another_clone_has_landed_is_pruned_too() {
    let world = World::quick();
    world.work_until("review");
    let worktree = world.worktree();
    std::fs::write(worktree.join("mine.txt"), "mine").unwrap();
    let mut other = world.clone_with("");
    other.finish();
    other.dir = world.path("origin.git");
    backdate(&other, "T-1", 31);
    world.sh("touch -d '31 days ago' .git/qrspi/transcripts/T-1");

    world.qrspi("batch").ok();
    assert!(!worktree.exists());
    assert_eq!(world.sh("ls .git/qrspi/transcripts"), "");
    let rescued = world.git("for-each-ref --format='%(refname)' refs/qrspi/rescue");
    assert_eq!(world.git(&format!("show {rescued}:mine.txt")), "mine");
}

#[test]
fn the_spare_of_a_subtask_is_reused_and_is_not_its_parents() {
    let world = World::quick();
    world.sh("mkdir many; cd many; seq 1000 | xargs touch");
    world.configure("pipeline = 'quick'\nverify = 'true'");
    world.ticket("T-1.2", "");
    world.ticket("T-1.3", "");
    world.share();
    land(&world, "T-1.2");
    land(&world, "T-1.3");
    let mut names: Vec<_> = spares(&world)
        .iter()
        .map(|spare| spare.file_name().unwrap().to_owned())
        .collect();
    names.sort();
    assert_eq!(names, ["T-1.3", "T-1.3.checks"]);
    world.qrspi("cleanup T-1.3").ok();
    assert_eq!(world.worktrees(), [] as [PathBuf; 0]);
}

#[test]
fn a_huge_file_that_a_check_leaves_is_not_kept() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nverify = 'truncate -s 65M core.bin'");
    world.finish();
    assert_eq!(world.worktrees(), [] as [PathBuf; 0]);
}

#[test]
fn a_worktree_with_something_that_git_is_blind_to_is_not_reused() {
    let world = World::quick();
    world.write(".gitignore", "/cache\n");
    world.share();
    world.on(
        "fix-1",
        "mkdir cache; touch cache/CACHEDIR.TAG; mkfifo pipe",
    );
    world.finish();
    assert_eq!(spares(&world), [] as [PathBuf; 0]);
}
