//! Repositories as people have them, and agents that are careless with them.

use std::time::Duration;

use crate::support::{World, eventually};

/// Lands T-1 from `world` while trunk moves, which takes a merge in memory as well as plain
/// commits.
#[track_caller]
fn lands(world: &World) {
    world.work_until("review");
    world.push_edit(&world.trunk, "README.md", "moved\\n");
    world.finish();
    assert_eq!(
        [
            world.file(&world.trunk, "T-1-1.txt"),
            world.file(&world.trunk, "README.md")
        ],
        ["works", "moved"]
    );
}

#[test]
fn shallow_partial_and_single_branch_clones() {
    for options in [
        "--depth 1",
        "--filter=blob:none",
        "--filter=tree:0",
        "--single-branch --origin upstream",
    ] {
        let mut world = World::quick();
        world.git(&format!(
            "-C {} config uploadpack.allowFilter true",
            world.origin
        ));
        world.origin = format!("file://{}", world.origin);
        let clone = world.clone_with(options);
        world.push_edit("main", "later.txt", "not in the clone");
        lands(&clone);
    }
}

#[test]
fn a_bare_clone_with_no_checkout_at_all() {
    let world = World::quick();
    let bare = world.clone_with("--bare");
    world.sh(&format!("cp -r .qrspi {}", bare.dir.display()));
    lands(&bare);
}

#[test]
fn a_linked_worktree_with_a_dirty_checkout_which_is_left_as_it_was() {
    let mut world = World::quick();
    world.git("worktree add --quiet -b mine ../linked");
    world.dir = world.path("linked");
    world.sh(
        "echo staged >README.md; git add README.md; echo unstaged >README.md; echo mine >T-1-1.txt",
    );
    let state =
        || world.sh("git status --short --branch; git diff; git diff --cached; cat T-1-1.txt");
    let before = state();
    lands(&world);
    assert_eq!(state(), before);
}

#[test]
fn a_trunk_not_called_main_on_a_remote_not_called_origin() {
    let mut world = World::quick();
    world.git(&format!(
        "-C {} branch -m main release/stable",
        world.origin
    ));
    world.trunk = "release/stable".into();
    lands(&world.clone_with("--origin upstream"));
}

#[test]
fn the_oldest_git_that_is_supported() {
    let world = World::quick();
    // Debian 12 has it there. Elsewhere this is one more run with the system's git.
    world.sh(r#"ln -sf /usr/bin/git "$TEST_DIR/bin/git""#);
    println!("{}", world.git("version"));
    lands(&world);
}

#[test]
fn a_run_from_inside_an_agents_worktree_is_a_run_in_the_clone() {
    let world = World::quick();
    world.work_until("review");
    let mut inside = world.clone();
    inside.dir = world.worktree();
    inside.write(".qrspi/config.toml", "not even = TOML");
    assert_eq!(inside.next(), "review: slice-1 needs approval");
}

#[test]
fn a_persons_commit_in_an_agents_worktree_is_kept() {
    let world = World::quick();
    world.work_until("review");
    world.sh(&format!(
        "cd {}; echo mine >README.md; git stash --quiet",
        world.worktree().display()
    ));
    world.finish();
    assert_eq!(
        world.sh("cd ~/.local/state/qrspi/worktrees/*/T-1-rescued-*; git show stash:README.md"),
        "mine"
    );
}

#[test]
fn odd_names_links_modes_and_a_folder_that_becomes_a_file_are_committed_as_they_are() {
    let world = World::quick();
    world.sh("mkdir folder; touch folder/inner file gone");
    world.share();
    let edits = r#"rm -r folder file gone; ln -s README.md folder; mkdir file; touch file/inner 'café 1' "$(printf 'caf\351')" ./-n
        chmod +x README.md"#;
    world.on("fix-1", edits);
    world.work_until("review");
    world.sh(&format!("{edits}; git add --all"));
    assert_eq!(
        world.at("T-1/slice-1", "diff --cached --name-only @"),
        "T-1-1.txt"
    );
}

#[test]
fn a_bare_clone_with_a_linked_worktree() {
    let mut clone = World::quick().clone_with("--bare");
    clone.git("worktree add --quiet ../linked main");
    clone.dir = clone.path("linked");
    lands(&clone);
}

#[test]
fn sha_256_and_reftable_with_another_trunk_in_a_path_with_spaces_from_a_subfolder() {
    let mut world = World::bare_ground();
    // Git 2.39 has no reftable.
    let reftable = if world.sh("git init -h 2>&1 || true").contains("ref-format") {
        "--ref-format=reftable"
    } else {
        ""
    };
    world.git(&format!(
        "init --quiet --object-format=sha256 {reftable} --initial-branch=dév 'my café'"
    ));
    world.dir = world.dir.join("my café");
    world.furnish();
    world.slices(1);
    world.sh("mkdir src");
    let mut inside = world.clone();
    inside.dir.push("src");
    inside.finish();
    assert_eq!(
        (world.read("T-1-1.txt"), world.git("branch --show-current")),
        ("works\n".into(), "dév".into())
    );
    assert_eq!(world.git("for-each-ref refs/qrspi/rescue"), "");
}

#[test]
fn large_files_reach_the_remote() {
    let world = World::quick();
    if world
        .run(world.command("git").args(["lfs", "version"]))
        .code
        != Some(0)
    {
        return eprintln!("git-lfs is not installed, so this is not tried");
    }
    world.sh("git lfs install --skip-repo; git lfs track '*.bin'; echo old >old.bin; git add --all; git commit -qm Track; git push -q");
    world.on(
        "fix-1",
        r#"echo large >data.bin; echo oops >old.bin; git checkout -- old.bin; grep -q old old.bin
        if mkdir "$TEST_DIR/once"; then truncate -s 65M data.bin; fi"#,
    );
    world.finish();

    assert!(world.prompt("fix-1").contains(
        "data.bin can't be committed, so delete it or have git ignore it: it is over 64 MiB"
    ));
    assert!(
        world
            .file("main", "data.bin")
            .starts_with("version https://git-lfs")
    );
    assert_eq!(world.clone_with("").read("data.bin"), "large\n");
}

#[test]
fn a_trunk_that_is_being_rebased_is_not_landed_on() {
    let world = World::new();
    world.configure("pipeline = 'quick'");
    world.git("commit --quiet --all -m Quick");
    world.reach("design").approve();
    world.sh("GIT_SEQUENCE_EDITOR='echo break >>' git rebase --quiet --interactive HEAD~");
    world.work_until("merge");
    assert!(
        world
            .idle()
            .contains("a merge, rebase, revert or cherry-pick is under way")
    );
    world.git("rebase --abort");
    world.work_until("done");
}

#[test]
fn one_tickets_merge_into_the_checkout_is_no_obstacle_to_another() {
    let world = World::new();
    world.configure("pipeline = 'quick'");
    world.ticket("T-2", "");
    world.qrspi("batch").ok();
    world.approve();
    world.review("T-2 --approve", "").ok();
    // This filter stops git while it writes T-1's file into the checkout.
    let hold = r#"if [ -d .qrspi/tickets ]; then touch ../merging; while [ ! -e ../go ]; do sleep 0.05; done; fi; cat"#;
    world.git(&format!("config filter.hold.smudge '{hold}'"));
    world.write(".git/info/attributes", "T-1-1.txt filter=hold\n");

    std::thread::scope(|scope| {
        scope.spawn(|| world.work_until("done"));
        eventually("the merge begins", || world.path("merging").exists());
        let status = scope.spawn(|| world.qrspi("status T-2 --json").ok().json());
        std::thread::sleep(Duration::from_secs(1));
        world.unstick();
        assert_eq!(status.join().unwrap()[0]["action"], "test");
    });
}

#[test]
fn a_worktree_deleted_by_hand_or_a_moved_clone_leaves_nothing_behind() {
    let mut world = World::quick();
    world.reach("design").comment("slice-1", "Again.");
    world.sh("rm -rf ~/.local/state");
    world.work();
    world.sh("cd ..; mv repo moved");
    world.dir = world.path("moved");
    world.finish();
    assert_eq!(
        (
            world.git("worktree list").lines().count(),
            world.worktrees()
        ),
        (1, Vec::new())
    );
}

#[test]
fn a_repository_that_an_agent_makes_inside_is_refused_and_not_destroyed() {
    for commit in ["git -C lib add --all; git -C lib commit -qm Own", "true"] {
        let world = World::quick();
        world.on(
            "fix-1",
            &format!("[ -d lib ] || {{ git init -q lib; echo code >lib/a.c; {commit}; }}"),
        );
        world
            .qrspi("work T-1")
            .fails(1, "lib is a git repository of its own");

        let obliging = "if [ -d lib ]; then rm -rf lib/.git; else git init -q lib; echo code >lib/a.c; COMMIT; fi";
        world.on("fix-1", &obliging.replace("COMMIT", commit));
        world.qrspi("resume T-1").ok();
        world.finish();
        assert_eq!(
            [world.file("main", "lib/a.c"), world.rescued("lib/a.c")],
            ["code"; 2]
        );
    }
}

#[test]
fn an_edit_inside_a_submodule_is_refused_and_an_untouched_one_is_no_obstacle() {
    let world = World::quick();
    world.git("config --global protocol.file.allow always");
    world.sh(&format!(
        "git submodule --quiet add {} sub; git commit -qm Submodule; git push -q",
        world.origin
    ));
    world.configure("pipeline = 'quick'\nsetup = 'git submodule update --init'");
    world.on("fix-1", r#"if mkdir "$TEST_DIR/once"; then echo edit >sub/README.md; else git -C sub checkout -q .; fi"#);
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("sub is a git repository of its own")
    );
    world.finish();
}

#[test]
fn an_agents_ignored_leavings_do_not_get_trunk_blamed() {
    let world = World::quick();
    world.sh("echo target >>.git/info/exclude");
    world.configure("pipeline = 'quick'\nverify = 'test ! -e target'");
    world.on(
        "fix-1",
        r#"if mkdir "$TEST_DIR/once"; then touch target; fi"#,
    );
    world.work_until("review");
}

#[test]
fn a_slice_does_not_pass_on_a_file_that_git_ignores() {
    let world = World::quick();
    world.sh("echo build/ >.gitignore; git add .gitignore; git commit -qm Ignore; git push -q");
    world.configure("pipeline = 'quick'\nverify = 'test ! -e T-1-1.txt -o -e src/build/mod.c'");
    world.on("fix-1", "if [ -e src/build/mod.c ]; then echo /build/ >.gitignore; else mkdir -p src/build; echo code >src/build/mod.c; fi");
    world.work_until("review");
    assert!(world.prompt("fix-1").contains("were left out: src/build"));
    assert_eq!(world.file("T-1/slice-1", "src/build/mod.c"), "code");
}

#[test]
fn work_that_is_interrupted_while_it_is_checked_is_not_paid_for_again() {
    let world = World::quick();
    world.configure(
        r#"pipeline = 'quick'
        max_attempts = 1
        verify = 'if mkdir "$TEST_DIR/once"; then sleep 600; fi'"#,
    );
    let qrspi = world
        .qrspi_command(&["work", "T-1"])
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    crate::support::eventually("verify starts", || world.path("once").exists());
    world.sh(&format!("kill -TERM {}", qrspi.id()));
    world.let_go(qrspi).fails(1, "interrupted");
    world.work_until("review");
    assert_eq!(world.runs(), ["fix-1"]);
}

#[test]
fn an_agent_adds_a_submodule_and_replaces_another_with_plain_files() {
    let world = World::quick();
    world.git("config --global protocol.file.allow always");
    world.sh(&format!(
        "git submodule --quiet add {0} old; git submodule --quiet add {0} unread",
        world.origin
    ));
    world.share();
    let work = format!(
        "git rm -q old; mkdir old; echo mine >old/file; git submodule --quiet add {} new",
        world.origin
    );
    world.on(
        "fix-1",
        &format!(
            "if [ -e unread/stray ]; then rm unread/stray; else {work}; touch unread/stray; fi"
        ),
    );
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("unread is a git repository of its own")
    );
    assert_eq!(world.file("T-1/slice-1", "old/file"), "mine");
    assert_eq!(
        world.at(
            "T-1/slice-1",
            "ls-tree -d --format='%(objecttype) %(path)' @ new old"
        ),
        "commit new\ntree old"
    );
}

#[test]
fn a_ticket_in_flight_is_compared_with_the_trunk_that_it_began_on() {
    let world = World::quick();
    world.work_until("review");
    world.git("push --quiet origin main:next");
    world.configure(
        r#"trunk = 'next'
        verify = 'git diff --name-only main...HEAD >"$TEST_DIR/seen"'"#,
    );
    world.comment("slice-1", "More.");
    world.work_until("review");
    assert_eq!(world.sh("cat ../seen"), "T-1-1.txt");
}

#[test]
fn a_command_can_compare_with_trunk_and_write_global_settings_of_its_own() {
    let world = World::new();
    world.sh("mkdir ../elsewhere; ln -s ../elsewhere ~/.local");
    world.configure(r#"setup = 'git config --global filter.mine.clean cat'
        verify = 'git config filter.mine.clean && git config user.name && git diff --name-only main...HEAD >"$TEST_DIR/seen"'"#);
    let settings = world.sh("git config --global --list");
    world.reach("slices");
    assert_eq!(
        (
            world.sh("cat ../seen"),
            world.sh("git config --global --list")
        ),
        ("T-1-1.txt\nT-1-2.txt".into(), settings)
    );
}
