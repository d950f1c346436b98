//! qrspi as a host program uses it: the loop in parts, the schema, and the examples.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use qrspi::model::{Cancel, ErrorKind, TicketId};
use qrspi::{Engine, WorkOptions, resolve};
use serde_json::json;

use crate::support::{Hub, World, eventually};

fn ticket() -> TicketId {
    "T-1".parse().unwrap()
}

/// The path of an example, which `cargo test` builds beside the binary.
fn example(name: &str) -> String {
    let path = std::path::Path::new(env!("CARGO_BIN_EXE_qrspi"))
        .with_file_name("examples")
        .join(name);
    assert!(
        path.exists(),
        "build it first: cargo build --profile test --examples"
    );
    path.display().to_string()
}

#[test]
fn a_host_gathers_resolves_and_acts_apart_and_a_stale_snapshot_is_refused() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nnotify = 'echo $QRSPI_REASON >told'");
    let engine = Engine::from_config(&world.dir, world.variables().into_iter().collect()).unwrap();
    let next = || {
        engine
            .snapshot(&ticket())
            .map(|snapshot| (resolve(&snapshot), snapshot))
            .unwrap()
    };
    for expected in ["advance", "submit"] {
        let (decision, snapshot) = next();
        assert_eq!(decision.action.name(), expected);
        engine.act(&snapshot, &decision).unwrap();
        assert_eq!(
            engine.act(&snapshot, &decision).unwrap_err().kind,
            ErrorKind::Stale
        );
    }
    assert_eq!(world.read("told"), "review\n");
    assert_eq!(
        [1, 2].map(|pr| engine.ticket_of(pr).unwrap()),
        [Some(ticket()), None]
    );

    world.approve();
    let (test, snapshot) = next();
    engine.act(&snapshot, &test).unwrap();
    let (land, snapshot) = next();
    assert_eq!(land.action.name(), "land");
    world.request_changes("slice-1", "Not after all.");
    let before = world.refs();
    assert!(engine.act(&snapshot, &land).unwrap_err().is_retryable());
    assert_eq!(world.refs(), before);
}

#[test]
fn a_cancel_token_stops_the_agent_and_is_not_to_be_retried() {
    let world = World::quick();
    let cancel = Cancel::default();
    world.on("fix-1", &format!("{}; sleep 600", world.holding("pid")));
    let engine = world.builder().cancel(cancel.clone()).build().unwrap();
    let error = std::thread::scope(|scope| {
        let work = scope.spawn(|| engine.work(&ticket(), WorkOptions::default()));
        eventually("the agent starts", || world.path("pid").exists());
        cancel.cancel();
        work.join().unwrap().unwrap_err()
    });
    assert_eq!(
        (error.kind, error.is_retryable()),
        (ErrorKind::Cancelled, false)
    );
    eventually("the agent dies", || !world.is_alive("pid"));
}

#[test]
fn the_schema_fits_each_snapshot_and_decision_of_a_ticket_and_not_a_wrong_one() {
    let hub = Hub::new();
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    compiler
        .add_resource("urn:resolve", hub.qrspi("resolve --schema").ok().json())
        .unwrap();
    let schema = compiler.compile("urn:resolve", &mut schemas).unwrap();
    let engine = hub.builder().build().unwrap();
    let mut actions = std::collections::BTreeSet::new();
    hub.slices(1);
    while !actions.contains("cleanup") {
        let snapshot = engine.snapshot(&ticket()).unwrap();
        let decision = resolve(&snapshot);
        let mut pair = json!({"input": snapshot, "output": decision});
        schemas
            .validate(&pair, schema)
            .unwrap_or_else(|error| panic!("{error:#}"));
        pair["input"]["trunk"] = "main".into();
        assert!(schemas.validate(&pair, schema).is_err());
        match (
            decision.action.name(),
            actions.insert(decision.action.name()),
        ) {
            ("wait", _) if decision.layers.len() == 2 && !actions.contains("reset") => {
                hub.request_changes("design", "Again.")
            }
            ("wait", _) => hub.approve(),
            _ => engine.act(&snapshot, &decision).unwrap(),
        }
    }
    assert_eq!(actions.len(), 10, "{actions:?}");
}

#[test]
fn the_webhook_bot_works_the_ticket_of_a_signed_review_and_no_other() {
    let hub = Hub::with("pipeline = 'quick'", "");
    hub.reach("design").approve();
    let mut bot = hub.command(&example("webhook"));
    let mut bot = bot
        .arg("127.0.0.1:0")
        .env("WEBHOOK_SECRET", "a secret")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut printed = BufReader::new(bot.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let address = printed.next().unwrap().replace("listening on ", "");
    let deliver = |secret: &str| {
        hub.sh(&format!(
            r#"body='{{"action": "submitted", "pull_request": {{"number": 1}}}}'
            signature=$(printf %s "$body" | openssl dgst -sha256 -hmac '{secret}' -r | cut -d ' ' -f 1)
            curl -s -w '%{{http_code}}' -H "X-Hub-Signature-256: sha256=$signature" -d "$body" {address}"#
        ))
    };
    let refused = (deliver("a guess"), hub.next());
    let accepted = (
        deliver("a secret"),
        printed.find(|line| line.starts_with("PR 1")),
    );
    bot.kill().and_then(|()| bot.wait()).unwrap();
    assert_eq!(
        refused,
        (
            "401".into(),
            "test: test slice-1 as it would be on trunk".into()
        )
    );
    assert_eq!(
        accepted,
        (
            "202".into(),
            Some("PR 1: T-1: everything is on trunk".into())
        )
    );
}

#[test]
fn the_custom_tracker_takes_a_line_of_a_list_to_landed_and_ticks_it() {
    let world = World::quick();
    world.write("todo.txt", "[x] T-7 Done before\n[ ] T-1 Greet people\n");
    let run = || {
        world
            .run(world.command(&example("tracker")).arg("todo.txt"))
            .ok()
            .stdout
    };
    assert_eq!(run(), "T-1: slice-1 needs approval\n");
    assert!(world.prompt("fix-1").contains("Greet people"));
    world.approve();
    assert_eq!(run(), "T-1: everything is on trunk\n");
    assert_eq!(
        world.read("todo.txt"),
        "[x] T-7 Done before\n[x] T-1 Greet people\n"
    );
}
