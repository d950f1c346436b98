//! What a host or a person can see of a run: its events, its errors' sources, and its trace.

use qrspi::WorkOptions;
use qrspi::model::{Change, Denied, EventKind, LayerName};
use serde_json::json;

use crate::support::{Hub, World};

#[test]
fn a_host_learns_the_number_of_a_new_pr_from_the_change_in_its_event() {
    let world = World::quick();
    let (sender, events) = std::sync::mpsc::channel();
    let engine = world
        .builder()
        .events(move |event| sender.send(event).unwrap())
        .build()
        .unwrap();
    let started = qrspi_git::now();
    engine
        .work(&"T-1".parse().unwrap(), WorkOptions::default())
        .unwrap();

    let mut opened = Vec::new();
    for event in events.try_iter() {
        assert_eq!(event.repository, world.dir.to_str().unwrap());
        assert!((started..=qrspi_git::now()).contains(&event.at));
        if let EventKind::Did {
            change: Some(change),
            ..
        } = event.kind
            && let Change::PrOpened { layer, pr, .. } = *change
        {
            opened.push((layer, pr.number));
        }
    }
    assert_eq!(opened, [(LayerName::Slice(1), 1)]);
}

#[test]
fn a_command_by_hand_is_reported_once_with_its_change() {
    let world = World::quick();
    world.work();
    let events = world.qrspi("pause T-1 --json").ok().events();
    assert_eq!(
        (events.len(), &events[0]["change"]),
        (2, &json!({"kind": "paused"}))
    );
    assert_eq!(world.qrspi("resume T-1").ok().stderr, "");
}

#[test]
fn an_error_keeps_the_typed_reason_for_which_a_command_was_denied() {
    let world = World::quick();
    let error = world
        .builder()
        .build()
        .unwrap()
        .pause(&"T-1".parse().unwrap())
        .unwrap_err();
    assert_eq!(error.find_source(), Some(&Denied::NotBegun));
}

#[test]
fn the_trace_shows_each_ticket_action_git_call_and_request_and_no_secret() {
    let mut hub = Hub::with("pipeline = 'quick'", "").over_http();
    let trace = hub.qrspi("work T-1 -v").ok().stderr;
    let spans = [
        "ticket{id=T-1}:action{name=\"submit\"}:",
        ":git{subcommand=",
        ":request{",
    ];
    for span in spans {
        assert!(trace.contains(span), "{span}\n{trace}");
    }

    hub.approve();
    hub.world.env.push(("QRSPI_LOG".into(), "trace".into()));
    let trace = hub.qrspi("work T-1").ok().stderr;
    assert!(trace.contains("action{name=\"land\"}"), "{trace}");
    for private in [&hub.gh.user("dev").token(), "Body of T-1", "127.0.0.1"] {
        let mut traced = trace
            .lines()
            .filter(|line| line.starts_with(char::is_numeric));
        assert_eq!(traced.find(|line| line.contains(private)), None);
    }
}

#[test]
fn the_log_variable_picks_what_is_traced_and_a_slip_in_it_is_named() {
    let mut world = World::quick();
    world.env.push(("QRSPI_LOG".into(), "info".into()));
    let trace = world.qrspi("work T-1").ok().stderr;
    assert!(
        trace.contains("wrote the ledger") && !trace.contains("git{"),
        "{trace}"
    );

    world.env.push(("QRSPI_LOG".into(), "qrspi=loud".into()));
    world.qrspi("status").fails(2, "which is not a filter");
}
