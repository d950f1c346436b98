//! The worktree is like a fresh clone, and nothing that is written in it is lost.

use std::fs;

use crate::support::{User, World, eventually};

/// A one-step pipeline with `keys` in its config, after `script` has been run in the checkout and
/// its files pushed.
fn project(keys: &str, script: &str) -> World {
    let world = World::with_remote();
    world.configure(&format!("pipeline = 'quick'\n{keys}"));
    world.sh(script);
    world.share();
    world
}

#[test]
fn it_is_outside_the_checkout_and_status_names_it() {
    let world = World::quick();
    assert!(world.status()["worktree"].is_null());
    world.work_until("review");
    let named = world.status()["worktree"].as_str().unwrap().to_owned();
    assert!(
        named.starts_with("$ROOT/home/.local/state/qrspi/worktrees/repo-")
            && named.ends_with("/T-1"),
        "{named}"
    );
    assert!(
        world
            .qrspi("status T-1")
            .ok()
            .stdout
            .contains(&format!("  worktree: {named}\n"))
    );
    assert_eq!(world.git("status --short --ignored"), "");
}

#[test]
fn moving_it_keeps_the_work_that_was_in_the_old_place() {
    let world = World::quick();
    world.reach("design").comment("slice-1", "Again.");
    fs::write(world.worktree().join("notes.txt"), "mine").unwrap();
    world.configure("worktrees = '.trees'");
    world
        .qrspi("work T-1")
        .fails(2, "`worktrees` is inside the checkout");
    world.configure("worktrees = '~/trees'");
    world.work_until("review");
    assert!(
        world.status()["worktree"]
            .as_str()
            .unwrap()
            .starts_with("$ROOT/home/trees/")
    );
    assert_eq!(
        world.sh("git show $(git for-each-ref --format='%(refname)' refs/qrspi/rescue):notes.txt"),
        "mine"
    );
}

#[test]
fn work_in_a_worktree_inside_the_checkout_from_an_earlier_release_is_kept() {
    let world = project("", "echo '*.local' >.gitignore");
    world.git("worktree add --quiet --detach --lock --reason 'qrspi workspace' .worktrees/T-1");
    world.sh("cd .worktrees/T-1; echo edited >README.md; echo ignored >notes.local");
    world.finish();
    assert_eq!(
        world.sh("git show $(git for-each-ref --format='%(refname)' refs/qrspi/rescue):README.md"),
        "edited"
    );
    assert_eq!(
        world.sh("ls .worktrees | cut -c1-11; cat .worktrees/*/notes.local"),
        "T-1-rescued\nignored"
    );
}

#[test]
fn a_copy_of_the_clone_leaves_the_originals_worktree_alone() {
    let world = World::quick();
    world.work_until("review");
    let notes = world.worktree().join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    world.sh("cp -a . ../copy");
    let mut copy = world.clone();
    copy.dir = world.path("copy");
    copy.finish();
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}

#[test]
fn a_check_does_not_find_the_users_packages_above_it_or_through_a_variable() {
    for mode in ["auto", "off"] {
        let mut world = World::with_remote();
        world.sh(
            "mkdir lib node_modules; echo 'one = 1' >lib/adder.py; echo node_modules >.gitignore",
        );
        let above = r#"d=$PWD; while [ "$d" != / ]; do [ ! -e "$d/node_modules" ] || exit 0; d=$(dirname "$d"); done"#;
        let verify = format!("verify = '{above}; python3 -Bc \"from adder import one\"'");
        world.configure_strictly(
            &format!("pipeline = 'quick'\nmax_attempts = 1\n{verify}"),
            &format!("mode = '{mode}'"),
        );
        world.share();
        world.env.push((
            "PYTHONPATH".into(),
            world.dir.join("lib").display().to_string(),
        ));
        world.on("fix-1", "echo 'two = 2' >lib/adder.py");
        world.work_until("needs_human");
        assert!(
            world.pr("slice-1")["body"]
                .as_str()
                .unwrap()
                .contains("cannot import name 'one'"),
            "{mode}"
        );
    }
}

#[test]
fn commands_and_steps_that_write_code_have_the_real_history_and_tags() {
    let look = r#"git describe --tags --dirty | cut -d- -f1; git log --format=%s | grep Start; git diff --name-only main"#;
    let world = project(
        &format!("verify = '{{ {look}; }} >\"$TEST_DIR/by-verify\"'"),
        "true",
    );
    // Only the remote has this tag.
    world
        .clone_with("")
        .sh("git tag --annotate -m One v1.0; git push --quiet origin v1.0");
    world.on(
        "fix-1",
        &format!("{{ {look}; }} >\"$TEST_DIR/by-agent\"; test ! -e .qrspi"),
    );
    world.work_until("review");
    assert_eq!(
        world.sh("cat ../by-agent ../by-verify"),
        "v1.0\nStart\nv1.0\nStart\nT-1-1.txt"
    );
    assert_eq!(world.git("tag"), "");
}

/// Adds the submodule `vendor/kit`, which has the submodule `inner`.
const ADD_SUBMODULES: &str = r#"git config --global protocol.file.allow always
    for name in inner kit; do git init -q ../$name; echo $name >../$name/$name.txt; done
    git -C ../inner add --all; git -C ../inner commit -qm Inner
    git -C ../kit submodule -q add ../inner; git -C ../kit add --all; git -C ../kit commit -qm Kit
    git submodule -q add ../kit vendor/kit"#;

#[test]
fn submodules_are_there_for_research_and_for_the_checks() {
    let world = World::with_remote();
    world.slices(1);
    world.configure("verify = 'test -f vendor/kit/kit.txt -a -f vendor/kit/inner/inner.txt'");
    world.sh(ADD_SUBMODULES);
    world.share();
    world.on(
        "research",
        r#"grep -q kit vendor/kit/kit.txt; echo See vendor/kit/kit.txt:1. >>"$QRSPI_OUTPUT""#,
    );
    world.on(
        "implement-1",
        "git -C vendor/kit log --oneline | grep -q Kit; git submodule status | grep -q '^ '",
    );
    let clone = world.clone_with("");
    clone.finish();
    assert_eq!(
        (world.runs_of("research"), world.runs_of("implement-1")),
        (1, 1)
    );
    assert!(world.worktrees().is_empty());
}

#[test]
fn a_submodule_comes_from_the_users_own_clone_of_it_or_else_the_cure_is_given() {
    let world = project("verify = 'test -f vendor/kit/kit.txt'", ADD_SUBMODULES);
    world.sh("git submodule -q update --init --recursive; rm -rf ../kit ../inner");
    world
        .clone_with("")
        .qrspi("work T-1")
        .fails(1, "can't fill in the submodule vendor/kit");
    assert_eq!(world.runs(), [""; 0]);
    world.finish();
}

#[test]
fn a_filter_finds_its_key_and_its_files_stay_encrypted() {
    let filter = r#"mkdir .git/cipher; echo n-za-m >.git/cipher/key; git config filter.crypt.required true
        for way in clean smudge; do git config filter.crypt.$way 'tr a-z $(cat "$(git rev-parse --git-dir)/cipher/key")'; done
        echo 'secret.txt filter=crypt' >.gitattributes; echo 'api_key = correct-horse-battery' >secret.txt"#;
    let world = project("verify = 'grep -q horse secret.txt'", filter);
    let tries = r#"git checkout -- .gitattributes; echo oops >secret.txt; git checkout -- secret.txt; echo more >>secret.txt; rm -f plain
        case $(wc -l <"$TEST_DIR/runs") in 1) : >.gitattributes ;; 2) cp secret.txt plain ;; esac"#;
    world.on("fix-1", tries);
    let printed = world.qrspi("work T-1").ok().stderr;
    assert!(
        printed.contains("changes to .gitattributes") && printed.contains("plain holds a secret"),
        "{printed}"
    );
    world.finish();
    assert!(
        world
            .at("main", "cat-file -p @:secret.txt")
            .ends_with("onggrel\nzber")
    );
    assert!(
        !world
            .git(&format!("-C {} log --all --patch", world.origin))
            .contains("correct-horse")
    );
}

#[test]
fn a_change_has_a_rename_of_case_and_no_file_that_git_would_only_normalise() {
    let world = project(
        "",
        r"printf 'a\r\n' >dos.txt; git add dos.txt; git commit -qm Dos; echo '*.txt text' >.gitattributes",
    );
    // Sharing has normalised it.
    world.sh(r"git update-index --cacheinfo 100644,$(printf 'a\r\n' | git hash-object -w --stdin),dos.txt; git commit --allow-empty -qm Raw; git push -q");
    world.git("config core.ignorecase true");
    world.on("fix-1", "touch -d tomorrow dos.txt; mv README.md Readme.md");
    world.work_until("review");
    let changed = world.at(
        "T-1/slice-1",
        "diff --name-only --no-renames main @ -- . ':!.qrspi'",
    );
    assert_eq!(changed, "README.md\nReadme.md\nT-1-1.txt");
}

#[test]
fn an_ignored_source_file_never_makes_a_check_pass_and_is_kept() {
    for folder in ["lib", "vendor"] {
        let verify =
            format!("max_attempts = 1\nverify = 'test ! -e T-1-1.txt || . ./{folder}/helper.sh'");
        let world = project(&verify, &format!("echo {folder}/ >.gitignore"));
        world.on(
            "fix-1",
            &format!("mkdir {folder}; echo true >{folder}/helper.sh"),
        );
        world.work_until("needs_human");
        world.qrspi("resume T-1").ok();
        let standing = world.work();
        assert!(
            standing.starts_with("needs_human")
                && standing.contains(&format!("left out: {folder}/helper.sh")),
            "{standing}"
        );
        assert!(
            world
                .qrspi("abandon T-1")
                .ok()
                .stderr
                .contains("T-1-rescued-")
        );
        assert_eq!(world.rescued(&format!("{folder}/helper.sh")), "true");
    }
}

#[test]
fn what_an_earlier_check_left_does_not_make_a_later_one_pass() {
    let verify = "verify = 'test -e T-1-1.txt || exit 0; test -e out/stamp -o -d empty || { mkdir out empty; touch out/stamp; false; }'";
    let world = project(verify, "echo out/ >.gitignore");
    world.work_until("needs_human");
    assert_eq!(world.runs_of("fix-1"), 2);
}

#[test]
fn what_setup_made_and_tools_caches_are_not_taken_for_work() {
    let world = project(
        "setup = 'mkdir -p gen; echo made >gen/a'",
        "printf 'gen/\nnode_modules/\n' >.gitignore",
    );
    world.on(
        "fix-1",
        "mkdir node_modules; touch node_modules/cached; echo written >gen/b",
    );
    world.finish();
    assert_eq!(
        world.sh("cd; find .local -path '*rescued*' -type f -printf %f"),
        "b"
    );
}

#[test]
fn a_file_that_a_person_saves_while_verify_runs_is_rescued_and_they_are_told() {
    let world = project(
        r#"verify = 'touch "$TEST_DIR/begun"; until [ -e "$TEST_DIR/go" ]; do sleep 0.05; done'"#,
        "true",
    );
    let qrspi = world
        .qrspi_command(&["work", "T-1"])
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    eventually("verify starts", || world.path("begun").exists());
    fs::write(world.worktree().join("notes.txt"), "mine").unwrap();
    let printed = world.let_go(qrspi).ok().stderr;
    let rescued = world.git("for-each-ref --format='%(refname)' refs/qrspi/rescue");
    assert!(printed.contains(&rescued), "{printed}");
    assert_eq!(world.git(&format!("show {rescued}:notes.txt")), "mine");
    assert_eq!(world.at("T-1/slice-1", "ls-tree @ notes.txt"), "");
}

#[test]
fn an_agents_stash_is_kept() {
    let world = World::quick();
    world.on("fix-1", "echo stashed >README.md; git stash --quiet");
    world.finish();
    assert_eq!(
        world.sh(
            r#"cd "$HOME"/.local/state/qrspi/worktrees/*/T-1-rescued-*; git show stash:README.md"#
        ),
        "stashed"
    );
}

#[test]
fn a_read_only_folder_that_a_build_leaves_does_not_keep_the_ticket_from_being_done() {
    let build = "mkdir -p node_modules/a; touch node_modules/a/b; chmod -R a-w node_modules";
    let mut world = project(
        &format!("verify = '{build}'"),
        "echo node_modules >.gitignore",
    );
    world.on("fix-1", build);
    world.run_as(User::Plain);
    world.reach("design").comment("slice-1", "Again.");
    world.finish();
    assert!(world.worktrees().is_empty());
}

#[test]
fn a_worktree_that_cannot_be_removed_does_not_keep_the_ticket_from_being_done() {
    let mut world = World::quick();
    world.run_as(User::Plain);
    world.reach("design").approve();
    let folder = world.worktree().with_file_name("").display().to_string();
    world.sh(&format!("chmod a-w {folder}"));
    assert!(world.qrspi("work T-1").ok().stderr.contains("can't remove"));
    assert!(world.next().starts_with("done"));
    world.sh(&format!("chmod u+w {folder}"));
    world.qrspi("cleanup").ok();
    assert!(world.worktrees().is_empty());
}

/// Runs `script` as a person in the worktree of a slice that waits for review, and lands the
/// ticket.
fn finish_after_person(world: &World, script: &str) {
    world.work_until("review");
    world.sh(&format!("cd {}; {script}", world.worktree().display()));
    world.finish();
}

#[test]
fn what_a_person_left_only_in_its_git_folder_is_kept() {
    let commit = "echo mine >notes; git add notes; git commit -qm Mine";
    for (script, name) in [
        (
            format!("git switch -q --detach; {commit}; git switch -q -"),
            "HEAD@{1}:notes",
        ),
        (
            format!(
                "git switch -qc side; {commit}; git switch -q -; git reflog expire --expire=all --all; git gc -q"
            ),
            "side:notes",
        ),
        (
            "echo mine >notes; git add notes; echo later >notes".into(),
            ":notes",
        ),
    ] {
        let world = World::quick();
        finish_after_person(&world, &script);
        let show = format!("cd ~/.local/state/qrspi/worktrees/*/T-1-rescued-*; git show {name}");
        assert_eq!(world.sh(&show), "mine", "{script}");
    }
}

#[test]
fn a_file_with_a_name_that_is_not_unicode_or_in_a_closed_folder_is_kept() {
    let mut world = project("", "echo '*.local' >.gitignore");
    world.run_as(User::Plain);
    let script = r"echo first >$(printf 'caf\351.local')
        mkdir closed; echo second >closed/notes; chmod 000 closed";
    finish_after_person(&world, script);
    assert_eq!(world.rescued("caf*.local"), "first");
    let rescued = world.git("for-each-ref --format='%(refname)' refs/qrspi/rescue");
    assert_eq!(world.git(&format!("show {rescued}:closed/notes")), "second");
}

#[test]
fn an_edit_that_setup_or_copy_overwrites_is_kept_outside_git_and_build_output_is_not() {
    let keys = "copy = ['copied.local']
        setup = 'mkdir -p dist; for file in made.local same.local dist/a.local; do echo default >$file; done'";
    let world = project(
        keys,
        "echo '*.local' >.gitignore; echo default >copied.local",
    );
    world.reach("design").comment("slice-1", "Again.");
    let edits = "for file in copied.local made.local dist/a.local; do echo mine >$file; done";
    let worktree = world.worktree().display().to_string();
    world.sh(&format!("cd {worktree}; {edits}; touch same.local"));
    world.finish();
    assert_eq!(
        world.sh("cd ~/.local/state/qrspi/worktrees/*/T-1-rescued-*; grep -r . | sort"),
        "copied.local:mine\nmade.local:mine"
    );
    assert_eq!(world.git("for-each-ref refs/qrspi/rescue"), "");
}

#[test]
fn an_ignored_file_that_the_agent_adds_by_force_is_part_of_the_change() {
    let world = project("", "echo lib/ >.gitignore");
    world.on(
        "fix-1",
        "mkdir lib; echo source >lib/added; echo notes >lib/other; git add -f lib/added",
    );
    world.work_until("review");
    assert_eq!(
        world.at("T-1/slice-1", "ls-tree -r --name-only @ lib"),
        "lib/added"
    );
}

#[test]
fn after_a_failed_removal_only_what_was_written_since_is_taken_for_work() {
    for script in ["true", "echo mine >T-1/notes"] {
        let mut world = World::quick();
        world.run_as(User::Plain);
        world.reach("design").approve();
        let folder = world.worktree().with_file_name("").display().to_string();
        world.sh(&format!("chmod a-w {folder}"));
        world.qrspi("work T-1").ok();
        world.sh(&format!("cd {folder}; chmod u+w .; {script}"));
        let printed = world.qrspi("cleanup").ok().stderr;
        assert_eq!(printed.contains("unpublished work"), script != "true");
        if script != "true" {
            assert_eq!(world.rescued("notes"), "mine");
        }
    }
}

#[test]
fn in_a_partial_clone_commands_fetch_history_or_the_cure_is_given() {
    let verify = "verify = 'git log --patch origin/HEAD -- notes >/dev/null'";
    let world = project(
        verify,
        "echo old >notes; git add notes; git commit -qm Old; echo new >notes",
    );
    world.git(&format!(
        "-C {} config uploadpack.allowFilter true",
        world.origin
    ));
    let clone = world.clone_with("--no-local --filter=blob:none");
    clone.qrspi("doctor").ok();

    // The sandbox can't reach the remote, as if that needed a login.
    let keys = format!("pipeline = 'quick'\n{verify}");
    clone.configure_strictly(&keys, &format!("hide = [{:?}]", world.origin));
    let standing = clone.work();
    assert!(standing.contains("this partial clone lacks"), "{standing}");
    clone.git("fetch --quiet --refetch --no-filter");
    clone.finish();
    assert_eq!(world.runs(), ["fix-1"]);
}

#[test]
fn what_a_check_leaves_behind_is_saved_with_no_warning() {
    let world = project("verify = 'echo 98% >coverage.txt'", "");
    for command in ["doctor", "work T-1"] {
        let printed = world.qrspi(command).ok().stderr;
        assert!(!printed.contains("unpublished work"), "{printed}");
    }
    let saved = world.git("for-each-ref --format='%(refname)' refs/qrspi/rescue/T-1");
    assert_eq!(world.git(&format!("show {saved}:coverage.txt")), "98%");
}
