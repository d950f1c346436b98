//! The command tracker, against programs that behave and programs that don't.

use std::time::{Duration, Instant};

use qrspi_local::CommandTracker;
use qrspi_model::{Cancel, ErrorKind, Progress, TicketStatus, Tracker};
use serde_json::{Value, json};

use crate::{blockers, id, links, names, new_ticket, read};

pub struct World {
    pub client: CommandTracker,
    pub folder: tempfile::TempDir,
}

impl World {
    fn running(command: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let client = CommandTracker {
            command: command.iter().map(|&word| word.into()).collect(),
            dir: folder.path().into(),
            env: std::env::vars()
                .filter(|(name, _)| name == "PATH")
                .collect(),
            timeout: Duration::from_secs(60),
            cancel: Cancel::default(),
        };
        Self { client, folder }
    }

    pub fn example() -> Self {
        Self::running(&[
            concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/../../examples/tracker-command/tracker.py"
            ),
            "tickets.json",
        ])
    }

    fn script(script: &str) -> Self {
        Self::running(&["sh", "-c", script])
    }

    fn replying(reply: Value) -> Self {
        Self::running(&[
            "sh",
            "-c",
            r#"cat >request; printf %s "$0""#,
            &reply.to_string(),
        ])
    }

    fn wait_for_file(&self, name: &str) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !self.folder.path().join(name).exists() {
            assert!(Instant::now() < deadline, "{name} never appeared");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

#[test]
fn a_request_names_its_version_and_call() {
    let world = World::replying(json!({}));
    world
        .client
        .report(&id("t-1"), Progress::PlanReview, &links(1))
        .unwrap();
    let sent: Value = std::fs::read_to_string(world.folder.path().join("request"))
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        sent,
        json!({
            "version": 1,
            "call": "report",
            "id": "T-1",
            "progress": "plan_review",
            "links": links(1),
        })
    );
}

#[test]
fn the_program_gets_only_the_environment_it_is_given() {
    let mut world = World::script(r#"printf '{"text": "%s%s"}' "$GIVEN" "$CARGO_PKG_NAME""#);
    world.client.env.set("GIVEN", "See T-1");
    assert_eq!(world.client.reference(&id("T-1")), "See T-1");
}

#[test]
fn one_bad_ticket_does_not_spoil_the_others() {
    let world = World::replying(json!({"tickets": [
        {"id": "t-1", "title": "Good", "status": "Selected", "blockers": [{"id": "T-9"}]},
        {"id": "T-2", "title": "Misspelt", "status": "selected", "blocked_by": ["T-1"]},
        {"id": "T-3", "error": "no access"},
        {"id": "T-4", "title": "Once", "status": "done"},
        {"id": "T-4", "title": "Twice", "status": "selected"},
        {"id": "../x"},
        7,
    ]}));
    let good = read(&world.client, "T-1");
    assert_eq!(
        (blockers(&good), good.status),
        (vec!["T-9 ?".into()], TicketStatus::Selected)
    );
    let listed = world.client.list().unwrap();
    for (name, words) in [
        ("T-2", "unknown field `blocked_by`"),
        ("T-3", "no access"),
        ("T-4", "twice"),
    ] {
        assert!(
            listed[&id(name)]
                .as_ref()
                .unwrap_err()
                .to_string()
                .contains(words)
        );
    }
    assert!(world.client.read(&[id("T-5")]).unwrap()[&id("T-5")].is_err());
}

#[test]
fn a_bad_reply_is_an_error_that_names_the_call() {
    for (script, words) in [
        ("true", "can't understand its reply"),
        ("echo starting; echo '{}'", "can't understand its reply"),
        ("echo '[[]]'", "not a JSON object"),
        ("echo '{}'", "missing field `tickets`"),
        (r#"echo '{"tickets": [{"key": "T-1"}]}'"#, "no sound id"),
        (r#"echo '{"unsupported": true}'"#, "does not support"),
        (
            r#"echo '{"tickets": []}'; echo broke >&2; exit 3"#,
            "exited with status 3: broke",
        ),
        ("head -c 70000000 /dev/zero", "over 64 MiB"),
    ] {
        let error = World::script(script).client.list().unwrap_err();
        assert!(
            error.to_string().contains(words) && error.message.contains("`list`"),
            "{error}"
        );
        assert!(error.hint.is_some());
    }
    for command in [&[][..], &["./absent"]] {
        assert_eq!(
            World::running(command).client.list().unwrap_err().kind,
            ErrorKind::Usage
        );
    }
}

#[test]
fn a_program_can_say_that_its_failure_will_pass() {
    let world = World::replying(json!({"error": "Jira is down", "hint": "wait", "retry": true}));
    let error = world.client.active().unwrap_err();
    assert_eq!(
        (error.kind, error.hint.as_deref()),
        (ErrorKind::Transient, Some("wait"))
    );
}

#[test]
fn a_program_that_hangs_is_killed_with_its_children() {
    let mut world = World::script("(sleep 3; touch survived) & sleep 60");
    world.client.timeout = Duration::from_millis(200);
    assert_eq!(world.client.list().unwrap_err().kind, ErrorKind::Transient);
    std::thread::sleep(Duration::from_millis(3_500));
    assert!(!world.folder.path().join("survived").exists());
}

#[test]
fn a_cancelled_program_is_killed_with_a_child_that_left_its_group() {
    let leave_group = "import os, time; os.setsid(); open('left', 'w'); \
                       time.sleep(3); open('survived', 'w')";
    let world = World::running(&["sh", "-c", r#"python3 -c "$0" & sleep 60"#, leave_group]);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| world.client.list());
        world.wait_for_file("left");
        world.client.cancel.cancel();
        call.join().unwrap().unwrap_err();
    });
    std::thread::sleep(Duration::from_millis(3_500));
    assert!(!world.folder.path().join("survived").exists());
}

#[test]
fn a_daemon_outlives_a_program_that_ends_by_itself() {
    let world = World::script(r#"(sleep 1; touch survived) & echo '{"tickets": []}'"#);
    world.client.list().unwrap();
    world.wait_for_file("survived");
}

#[test]
fn a_call_can_be_cancelled() {
    let world = World::script("sleep 60");
    let started = Instant::now();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| world.client.list());
        std::thread::sleep(Duration::from_millis(100));
        world.client.cancel.cancel();
        assert_eq!(call.join().unwrap().unwrap_err().kind, ErrorKind::Cancelled);
    });
    assert!(started.elapsed() < Duration::from_secs(30));
}

#[test]
fn the_example_loses_nothing_when_calls_overlap() {
    let world = World::example();
    std::thread::scope(|scope| {
        for key in ["a", "b", "c", "a"] {
            scope.spawn(|| world.client.create(&new_ticket(key)).unwrap());
        }
    });
    assert_eq!(names(world.client.list()), ["DEMO-1", "DEMO-2", "DEMO-3"]);
}
