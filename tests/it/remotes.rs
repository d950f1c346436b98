//! Remotes that have rules, drop connections, stall or are down.

use std::process::Stdio;

use crate::support::{Run, World, eventually};

/// Has the remote run `script` for each ref that is pushed, with its name and its old and new ids.
fn rule(world: &World, script: &str) {
    world.write("../origin.git/hooks/update", format!("#!/bin/sh\n{script}"));
    world.sh("chmod +x ../origin.git/hooks/update");
}

/// Has git reach the remote through a stand-in for SSH, which first runs `script`. That has the
/// remote's command in `$2`, and may run it with `serve`.
fn over_ssh(world: &mut World, script: &str) {
    world.write(
        "../ssh",
        format!(
            "#!/bin/sh\ncommand=$2\nserve() {{ sh -c \"git ${{command#git-}}\"; }}\n{script}\nserve"
        ),
    );
    let origin = &world.origin;
    world.sh(&format!(
        "chmod +x ../ssh; git config core.sshCommand $TEST_DIR/ssh; git config ssh.variant simple
         git remote set-url origin server:{origin}"
    ));
    world.forge = "kind = 'local'".into();
    world.configure("pipeline = 'quick'");
}

fn fault_of_doctor(world: &World) -> String {
    let before = world.git(&format!("ls-remote {}", world.origin));
    let doctor = world.qrspi("doctor --quick").fails(1, "");
    assert_eq!(world.git(&format!("ls-remote {}", world.origin)), before);
    doctor.stdout
}

#[test]
fn doctor_names_a_remote_on_which_no_ticket_could_begin() {
    let world = World::quick();
    rule(
        &world,
        "case $1 in refs/heads/* | refs/tags/*) ;; *) exit 1 ;; esac",
    );
    assert!(fault_of_doctor(&world).contains("not only branches and tags"));
    world
        .qrspi("work T-1")
        .fails(1, "not only branches and tags");

    rule(&world, "exit 0");
    world.git("-C ../origin.git config receive.advertiseAtomic false");
    assert!(fault_of_doctor(&world).contains("receive.advertiseAtomic"));

    let mut world = World::quick();
    let read_only =
        "case $2 in *receive*) echo 'Permission to it denied to you.' >&2; exit 1; esac";
    over_ssh(&mut world, read_only);
    assert!(fault_of_doctor(&world).contains("the right to push"));
}

#[test]
fn every_commit_names_its_ticket() {
    let world = World::with_remote();
    rule(
        &world,
        r#"case $3 in *[!0]*) ;; *) exit 0 ;; esac
        for commit in $(git rev-list "$3" --not --all); do
            git log -1 --format=%B "$commit" | grep -q T-1 || exit 1
        done"#,
    );
    world.qrspi("doctor --quick").ok();
    world.reach("slices").comment("slice-1", "Tidy this.");
    world.finish();
    assert!(!world.qrspi("log T-1").ok().stdout.contains("Ticket:"));
}

#[test]
fn branch_sets_the_names_for_new_tickets() {
    let world = World::quick();
    rule(
        &world,
        "case $1 in refs/heads/main | refs/heads/agents/* | refs/qrspi/*) ;; *) exit 1 ;; esac",
    );
    assert!(fault_of_doctor(&world).contains("set `branch`"));
    world.qrspi("work T-1").fails(1, "set `branch`");

    world.configure("pipeline = 'quick'\nbranch = 'agents/{ticket}/{layer}'");
    world.qrspi("doctor --quick").ok();
    world.work_until("review");
    assert_eq!(world.branches(), ["agents/T-1/slice-1", "main"]);
    assert_eq!(world.runs().len(), 1, "the refused work was kept");

    world.configure("pipeline = 'quick'\nbranch = 'other/{ticket}/{layer}'");
    world.comment("slice-1", "Tidy this.");
    world.work();
    world.qrspi("undo T-1").ok();
    assert_eq!(world.branches(), ["agents/T-1/slice-1", "main"]);
    world.qrspi("resume T-1").ok();
    world.push_edit("main", "T-1-1.txt", "from trunk");
    world.finish();
    assert_eq!(world.branches(), ["main"]);

    world.configure("branch = 'agents/{layer}'");
    world.qrspi("status").fails(2, "lacks one of the two");
}

#[test]
fn with_the_remote_down_the_reading_commands_show_what_the_clone_has() {
    let world = World::with_remote();
    world.reach("design");
    let commands = [
        "status",
        "show T-1 design",
        "log T-1",
        "review T-1",
        "ticket list",
    ];
    let online = commands.map(|command| world.qrspi(command).ok().stdout);
    world.sh("mv ../origin.git ../away.git");
    for (command, online) in commands.iter().zip(online) {
        let offline = world.qrspi(command).ok();
        assert_eq!(offline.stdout, online);
        assert!(
            offline.stderr.contains("last read from the remote"),
            "{offline}"
        );
    }
    world
        .review("T-1 --approve", "")
        .fails(1, "can't read the remote");
}

#[test]
fn a_dropped_fetch_or_push_is_tried_again() {
    let mut world = World::quick();
    // Of every nine calls, one is dropped before it begins, and one after it has had its effect.
    over_ssh(
        &mut world,
        r#"echo >>"$TEST_DIR/calls"
        case $(($(wc -l <"$TEST_DIR/calls") % 9)) in
            1) exit 255 ;;
            5) serve; exit 255 ;;
        esac"#,
    );
    world.finish();
    assert_eq!(world.runs().len(), 1);
    assert_eq!(world.at("main", "rev-list --count @"), "3");
}

#[test]
fn a_stalled_fetch_is_ended_and_holds_no_reader() {
    let mut world = World::quick();
    let stall = r#"[ -e "$TEST_DIR/stall" ] && echo $$ >"$TEST_DIR/stalled" && exec sleep 600"#;
    over_ssh(&mut world, stall);
    world.configure("pipeline = 'quick'\ntrunk = 'main'");
    world.reach("design");
    world.write("../stall", "");

    let mut watch = world.qrspi_command(&["watch"]);
    let watch = watch.stderr(Stdio::piped()).spawn().unwrap();
    eventually("a fetch stalls", || world.path("stalled").exists());
    let status = world.qrspi("status").ok();
    assert!(status.stdout.contains("wait: review"));
    assert!(status.stderr.contains("another qrspi is fetching"));
    world.sh(&format!("kill -TERM {}", watch.id()));
    Run::ended(watch.wait_with_output().unwrap(), &world.path("")).ok();
    let is_running = r#"ps -o stat= -p "$(cat ../stalled)" | grep -v Z || true"#;
    eventually("the fetch is ended", || world.sh(is_running).is_empty());

    world.qrspi("watch --max-time 1s").ok();
    world.configure("pipeline = 'quick'\ngit_timeout = '1s'");
    world.qrspi("work T-1").fails(1, "raise `git_timeout`");
}

#[test]
fn watch_reports_an_outage_once_and_its_end() {
    let world = World::quick();
    world.reach("design");
    world.sh("mv ../origin.git ../away.git");
    let log = std::fs::File::create(world.path("log")).unwrap();
    let mut watch = world.qrspi_command(&["-v", "watch", "--interval", "100ms"]);
    let mut watch = watch.stderr(log).stdout(Stdio::null()).spawn().unwrap();
    let count = |words: &str| world.read("../log").matches(words).count();
    eventually("several sweeps fail", || count("exit status: 128") > 9);
    world.sh("mv ../away.git ../origin.git");
    eventually("the outage ends", || count("the outage is over") == 1);
    watch.kill().unwrap();
    watch.wait().unwrap();
    assert_eq!(count("can't read the remote"), 1);
}

#[test]
fn a_fault_of_this_machine_is_cured_or_named() {
    let world = World::quick();
    world.reach("design");
    world.push_edit("main", "other.txt", "new");
    world.sh("touch -t 202001010000 .git/refs/qrspi/mirror/heads/main.lock");
    world.work_until("review");

    world.replace_git(
        r#"[ "$1" = fetch ] && echo 'fatal: write error: No space left on device' >&2 && exit 128
        exec "$real" "$@""#,
    );
    world.qrspi("work T-1").fails(1, "make room on the disk");
}

#[test]
fn a_read_that_stays_incomplete_becomes_an_error() {
    let world = World::quick();
    world.reach("design");
    world.git("-C ../origin.git update-ref -d refs/qrspi/prs/open/1");
    world.qrspi("watch --max-time 1s").ok();
    world.write(".git/qrspi/troubled/T-1-read.json", "1000");
    let watch = world.qrspi("watch --max-time 1s").ok();
    assert!(watch.stderr.contains("T-1 has not been read whole for 30"));
}
