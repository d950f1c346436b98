//! What users have stored opens whole in every later release.
//!
//! Each bundle in `tests/stored` is a repository as a release left it, and is never made again.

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
    let next = |ticket: u32| {
        let status = world
            .qrspi(&format!("status T-{ticket} --json"))
            .ok()
            .json()[0]
            .take();
        status["reason"]
            .as_str()
            .or(status["action"].as_str())
            .unwrap()
            .to_owned()
    };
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
    assert_eq!((1..=12).map(next).collect::<Vec<_>>(), ["done"; 12]);
    assert_eq!(world.read("T-12-1.txt"), "from trunk\nworks\n");
    assert_eq!(
        world.runs_of("questions"),
        1,
        "only the abandoned ticket begins again"
    );
}
