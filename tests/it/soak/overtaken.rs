//! Something changes between the reading of a ticket and the action on it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Once};

use qrspi::model::{Event, EventKind};
use qrspi_sim::github::{Fault, MergeMethod, PullState};

use crate::support::{Hub, Passing, World, relay};

/// Works T-1 in this process, running `interfere` on each event.
fn work_against(
    world: &World,
    interfere: impl Fn(Event) + Send + Sync + 'static,
) -> qrspi::model::Result<qrspi::Report> {
    world
        .builder()
        .events(interfere)
        .build()
        .unwrap()
        .work(&"T-1".parse().unwrap(), Default::default())
}

#[test]
fn a_clone_that_loses_race_after_race_has_not_failed() {
    let world = World::quick();
    world.reach("design").comment("slice-1", "More.");
    let other = world.clone_with("");
    let races = AtomicU32::new(0);
    let report = work_against(&world, move |event| {
        if matches!(event.kind, EventKind::Acting { .. })
            && races.fetch_add(1, Ordering::Relaxed) < 8
        {
            other.qrspi("pause T-1").ok();
            other.qrspi("resume T-1").ok();
        }
    });
    assert_eq!(
        (report.unwrap().actions, world.runs_of("revise-1")),
        (vec!["revise", "submit"], 1)
    );
    assert_eq!(
        world.qrspi("log T-1").ok().stdout.matches("pause").count(),
        8
    );
}

#[test]
fn a_run_whose_branch_moves_under_every_try_gives_up() {
    let world = World::quick();
    world.reach("design").comment("slice-1", "More.");
    let person = world.clone();
    let report = work_against(&world, move |event| {
        if matches!(event.kind, EventKind::Acting { .. }) {
            person.person(
                "T-1/slice-1",
                "echo more >>mine.txt; git add mine.txt; git commit -qm More",
            );
        }
    });
    let error = report.unwrap_err().to_string();
    assert!(
        error.contains("is getting nowhere") && error.contains("T-1/slice-1 moved meanwhile"),
        "{error}"
    );
    assert_eq!(
        world
            .at("T-1/slice-1", "log --format=%s @ -- mine.txt")
            .lines()
            .count(),
        7
    );
}

#[test]
fn a_branch_that_another_clone_has_just_made_is_not_taken_for_a_strangers() {
    let world = World::quick();
    let other = world.clone_with("");
    let sibling = world.clone();
    let once = Once::new();
    let (warn, warnings) = std::sync::mpsc::channel();
    let report = work_against(&world, move |event| {
        if let EventKind::Warning { detail, .. } = event.kind.clone() {
            warn.send(detail).unwrap();
        } else if matches!(event.kind, EventKind::Acting { .. }) {
            once.call_once(|| {
                other.work_until("review");
                // As any other ticket of a batch would, this fetches.
                sibling.status();
            });
        }
    });
    assert_eq!(
        (report.unwrap().actions, world.runs()),
        (vec![], vec!["fix-1".to_owned()])
    );
    assert!(
        warnings
            .try_iter()
            .any(|warning| warning.contains("here: can't make the branch")),
        "the error is not hidden"
    );
}

#[test]
fn a_write_to_a_pr_that_was_just_merged_is_dropped_after_one_more_look() {
    let Hub { mut world, gh } = Hub::new();
    world.reach("plan").request_changes("design", "Again.");
    let server = gh.url().split('/').nth(2).unwrap().to_owned();
    let gh = Arc::new(gh);
    let forge = Arc::downgrade(&gh);
    let relay = relay(&server, move |passing| {
        if matches!(passing, Passing::Request(bytes) if String::from_utf8_lossy(bytes).contains(r#""operationName":"Close""#))
        {
            forge
                .upgrade()
                .unwrap()
                .user("reviewer")
                .merge(2, MergeMethod::Merge);
        }
        true
    });
    world.forge = world.forge.replace(&server, &relay.to_string());
    world.configure("");
    world.work_until("review");
    assert_eq!(
        (gh.pulls()[1].state, world.runs_of("revise")),
        (PullState::Merged, 1)
    );
}

#[test]
fn a_write_that_is_refused_twice_fails_the_run() {
    let hub = Hub::new();
    hub.reach("plan").request_changes("design", "Again.");
    hub.gh.fail_times("closePullRequest", Fault::Status(422), 3);
    hub.qrspi("work T-1").fails(1, "can't update #2");
    hub.work_until("review");
    assert_eq!(hub.gh.pulls()[1].state, PullState::Closed);
}
