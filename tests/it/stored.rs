//! What users have stored opens whole in every later release.
//!
//! Each bundle in `tests/stored` is a repository as a release left it, and is never made again.

use serde_json::Value;

use crate::support::World;

/// A repository with the refs of the bundle called `name`.
fn restored(name: &str) -> World {
    let world = World::bare_ground();
    let bundle = format!("{}/tests/stored/{name}.bundle", env!("CARGO_MANIFEST_DIR"));
    world.git("init --quiet");
    world.git(&format!(
        "fetch --quiet --update-head-ok {bundle} 'refs/*:refs/*'"
    ));
    world.git("reset --quiet --hard");
    world.configure("");
    world
}

/// The reason that T-`ticket` waits for, or else its next action.
fn next_of(world: &World, ticket: u32) -> String {
    let status = world
        .qrspi(&format!("status T-{ticket} --json"))
        .ok()
        .json();
    let reason = status[0]["reason"].as_str();
    reason.or(status[0]["action"].as_str()).unwrap().to_owned()
}

/// Works and approves every ticket, for as many rounds as it takes to land one.
fn finish_all(world: &World) {
    for _stage in ["design", "plan", "slices", "landing"] {
        let events = world.qrspi("batch --json").ok().events();
        for status in events.iter().filter(|event| event["reason"] == "review") {
            world
                .review(
                    &format!("{} --approve", status["ticket"].as_str().unwrap()),
                    "",
                )
                .ok();
        }
    }
}

/// Whether `read` has all that `stored` has. A later release may add fields.
fn holds_all(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, it)| holds_all(&read[key], it))
        }
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len() && read.iter().zip(stored).all(|(a, b)| holds_all(a, b))
        }
        _ => read == stored,
    }
}

/// Ledger 1 and local forge 1: T-1 has had a revision and a reset, and slice-2 has an open thread
/// and a new comment.
#[test]
fn a_ticket_stored_in_the_first_formats_is_read_whole_and_lands() {
    let world = restored("formats-1");
    let status = world.status();
    let layers: Vec<_> = status["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|layer| (layer["pr"].as_u64().unwrap(), layer["approved"] == true))
        .collect();
    assert_eq!(
        (layers, &status["spend"]["runs"]),
        (
            vec![(1, true), (3, true), (4, true), (5, false)],
            &15.into()
        )
    );
    assert_eq!(
        world.pr("slice-2")["threads"][0]["comments"][0]["body"],
        "Does it?"
    );
    assert!(
        world
            .qrspi("log T-1")
            .ok()
            .stdout
            .contains("reset to the design")
    );

    world.review("T-1 --resolve t5-1", "").ok();
    world.finish();
    assert_eq!(
        (world.runs(), world.read("T-1-2.txt")),
        (
            vec!["revise-2".into(), "pr-2".into()],
            "works\nrevised\nrevised\n".into()
        )
    );
}

/// Ledger 1: twelve tickets, each left at another point of its life.
#[test]
fn tickets_stored_at_every_stage_carry_on_and_land() {
    let world = restored("ledger-1-stages");
    let next = |ticket| next_of(&world, ticket);
    let expected = "design review review submit submit review needs_human needs_human paused closed submit restack";
    assert_eq!((1..=12).map(next).collect::<Vec<_>>().join(" "), expected);

    // People have been told of the two that are stuck, and are not told again.
    let before = world.refs();
    world.qrspi("batch --ticket T-7 --ticket T-8").ok();
    assert_eq!(world.refs(), before);

    // T-12 has met a conflict, so the resolver knows that it needs an agent.
    world.configure("budget.run.runs = 0");
    assert_eq!(next(12), "needs_human");
    world.configure("");

    world.push_edit("T-7/slice-1", "T-7-1.txt", "works");
    for ticket in ["T-8", "T-9", "T-10"] {
        world.qrspi(&format!("resume {ticket}")).ok();
    }
    finish_all(&world);
    assert_eq!((1..=12).map(next).collect::<Vec<_>>(), ["done"; 12]);
    assert_eq!(world.read("T-12-1.txt"), "from trunk\nworks\n");
    assert_eq!(
        world.runs_of("questions"),
        1,
        "only the abandoned ticket begins again"
    );
}

/// Ledger 2: one ticket has landed, and the others have a question, a change request, a reply to post,
/// a passed test, a failing slice, branches of other names, a pause, and an approval in doubt.
#[test]
fn tickets_stored_in_the_second_ledger_format_are_read_whole_and_land() {
    let world = restored("ledger-2-stages");
    for ticket in 1..=9 {
        let folder = if ticket == 1 { "done" } else { "open" };
        let stored = world.git(&format!("show refs/qrspi/{folder}/T-{ticket}:ledger.json"));
        let stored: Value = serde_json::from_str(&stored).unwrap();
        let snapshot = world
            .qrspi(&format!("status T-{ticket} --snapshot"))
            .ok()
            .json();
        assert!(
            holds_all(&snapshot["record"]["ledger"], &stored),
            "T-{ticket}"
        );
    }
    let all_next = || Vec::from_iter((1..=9).map(|ticket| next_of(&world, ticket)));
    let expected = "done question reset submit land needs_human review paused review";
    assert_eq!(all_next().join(" "), expected);

    world.qrspi("answer T-2 -m Metric").ok();
    world.push_edit("T-6/slice-1", "T-6-1.txt", "works");
    for ticket in ["T-8", "T-9"] {
        world.qrspi(&format!("resume {ticket}")).ok();
    }
    finish_all(&world);
    assert_eq!(all_next(), ["done"; 9]);
    assert_eq!(world.runs_of("questions"), 0, "no ticket begins again");
}
