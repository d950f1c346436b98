//! Ticket files as other tools and people save them.

use serde_json::json;

use crate::support::World;

const CONFIG: &str = "tracker.folder = './backlog/tasks/'\ntracker.statuses.selected = 'To Do'";

fn task(title: &str, status: &str, dependencies: &str) -> String {
    format!(
        "---\nid: x\ntitle: '{title}'\nstatus: {status}\nassignee:\n  - '@ann'\nreporter: @bob\n\
         dependencies: [{dependencies}]\npriority: normal\n---\n\n## Description\n\nWords.\n"
    )
}

fn with_backlog() -> World {
    let world = World::with_remote();
    world.configure(CONFIG);
    let files = [
        ("completed/job-1 - Dig.md", task("Dig", "Done", "")),
        (
            "tasks/job-2.01 - Repot.md",
            task("Ferns: repot", "To Do", "task-1"),
        ),
        (
            "tasks/job-2.02 - Water.md",
            task("Water", "to do", "JOB-2.01"),
        ),
        ("tasks/job-3 - Prune.md", task("Prune", "Draft", "")),
        ("tasks/readme.md", "# Tasks".into()),
    ];
    for (name, text) in files {
        world.write(&format!("backlog/{name}"), text);
    }
    world.share();
    world
}

#[test]
fn another_tools_folder_is_read_as_it_is() {
    let world = with_backlog();
    let listed = world.qrspi("ticket list --json").ok();
    assert_eq!(listed.stderr, "");
    assert_eq!(
        listed.json()[0],
        json!({
            "ticket": "JOB-2.1", "title": "Ferns: repot", "status": "selected", "assignee": "ann",
            "blocked_by": ["JOB-1"], "labels": [], "priority": 3,
        })
    );
    assert_eq!(world.qrspi("batch --list").ok().stdout, "JOB-2.1\n");
    world.qrspi("ticket select job-3").ok();
    let selected = world.read("backlog/tasks/job-3 - Prune.md");
    assert_eq!(selected, task("Prune", "To Do", ""));
}

#[test]
fn a_subtask_lands_and_its_agents_neither_peek_at_tickets_nor_edit_them() {
    let world = with_backlog();
    world.slices(1);
    world.on("research", r#"ls -R >"$TEST_DIR/seen""#);
    world.on(
        "implement-1",
        r#"[ -e "$TEST_DIR/tried" ] && git checkout backlog && exit
        touch "$TEST_DIR/tried"; echo more >>backlog/tasks/readme.md"#,
    );
    for _ in 0..3 {
        world.qrspi("work job-2.01").ok();
        world.review("JOB-2.1 --approve", "").ok();
    }
    assert!(
        world
            .qrspi("work JOB-2.1")
            .ok()
            .stdout
            .contains("wait: done")
    );
    assert!(!world.read("../seen").contains("Repot"));
    assert_eq!(world.runs_of("implement-1"), 2);
    assert_eq!(world.file("main", "backlog/tasks/readme.md"), "# Tasks");
    assert_eq!(world.qrspi("batch --list").ok().stdout, "JOB-2.2\n");
    assert!(world.worktrees().is_empty());
}

#[test]
fn no_file_is_skipped_in_silence() {
    let world = World::new();
    world.write(".qrspi/tickets/ferns.md", "# Repot the ferns");
    for command in ["ticket list", "status", "batch --list"] {
        let warning = world.qrspi(command).ok().stderr;
        assert!(
            warning.contains("tickets/ferns.md is not read"),
            "{command}"
        );
    }
    assert!(world.qrspi("doctor --quick").stdout.contains("ferns.md"));
}

#[test]
fn a_ticket_that_a_teammate_pushes_begins_with_no_pull() {
    let world = World::quick();
    let ticket = "---\\nstatus: selected\\nassignee: ann\\n---\\nWords.";
    world.person(
        "main",
        &format!(
            "printf -- '{ticket}' >'.qrspi/tickets/T-2 - Repot.md'; git add .; git commit -qm Add"
        ),
    );
    world.qrspi("batch").ok();
    let status = world.qrspi("status T-2").ok().stdout;
    assert!(status.starts_with("T-2  Repot\n") && status.contains("wait: review"));
}

#[test]
fn a_qrspi_folder_below_the_top_is_told_where_it_belongs() {
    let world = World::new();
    world.sh("mkdir -p apps/shop/src; git mv .qrspi apps/shop");
    for command in ["status", "-C apps/shop/src status"] {
        world.qrspi(command).fails(
            2,
            "apps/shop/.qrspi is not read, since it belongs at the top",
        );
    }
    world.sh("mkdir .qrspi");
    world.qrspi("status").ok();
}

#[test]
fn a_clone_without_the_tickets_file_shows_its_id() {
    let world = World::quick();
    world.reach("design");
    world.sh("git rm -q .qrspi/tickets/T-1.md; git commit -qm Remove; git push -q");
    let status = world.clone_with("").qrspi("status").ok().stdout;
    assert!(status.starts_with("T-1\n"), "{status}");
}

#[test]
fn a_blocker_is_read_or_refused_however_it_is_written() {
    let world = World::new();
    world.write(".qrspi/tickets/T-9.md", "---\nstatus: done\n---\n# Done");
    for fields in [
        "blocked_by: T-9, #1",
        "Depends on: T-9 #1",
        "dependency: T-1",
        "waiting_on: 1",
    ] {
        world.ticket("T-2", fields);
        let status = world.qrspi("status T-2").ok().stdout;
        assert!(status.contains("blocked by T-1"), "{fields}: {status}");
    }
    for (text, why) in [
        (
            "---\nrelations:\n  blocked_by: [T-1]\n---\n# A",
            "inside `relations`",
        ),
        (
            "# A\n---\nlabels: b\nblocked_by: T-1\n---\n",
            "at the very top",
        ),
        ("+++\nblocked_by = ['T-1']\n+++\n# A", "must be YAML"),
    ] {
        world.write(".qrspi/tickets/T-2.md", text);
        world.qrspi("ticket select T-2").fails(2, why);
    }
    world.write(".qrspi/tickets/T-2.md", "---\rblocked_by: T-1\r---\r# A");
    world.qrspi("ticket select T-2").ok();
    assert!(world.qrspi("status T-2").stdout.contains("blocked by T-1"));
}

#[test]
fn selecting_a_stale_copy_keeps_the_blocker_that_trunk_has_gained() {
    let world = World::with_remote();
    world.write(".qrspi/tickets/T-2.md", "# Old words");
    world.share();
    let newer = "\n---\nblocked_by: T-1\n---\n# New words";
    world.push_edit("main", ".qrspi/tickets/T-2.md", newer);
    world.qrspi("ticket select T-2").ok();
    let status = world.qrspi("status T-2").ok().stdout;
    assert!(
        status.contains("blocked by T-1") && status.contains("New words"),
        "{status}"
    );
}

#[test]
fn a_ticket_that_can_never_begin_needs_a_person() {
    let world = World::new();
    for (ticket, blocker) in [
        ("T-2", "T-77"),
        ("T-3", "T-4"),
        ("T-4", "T-3"),
        ("T-5", "T-1"),
    ] {
        world.ticket(ticket, &format!("blocked_by: {blocker}"));
    }
    let told = world.qrspi("batch --list").stderr;
    for words in [
        "T-2 needs a person",
        "T-3 can never begin",
        "T-4 can never begin",
    ] {
        assert!(told.contains(words), "{told}");
    }
    assert!(!told.contains("T-5"), "{told}");
}
