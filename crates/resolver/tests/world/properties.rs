//! What holds in every history. `PROPTEST_CASES` sets how many are tried.
//!
//! The world itself panics when anything merges or begins that should not, so every test here
//! checks that too.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use qrspi_model::{Decision, Snapshot};
use qrspi_sim::world::{AgentMood, Event, Fault, Settings, World};

use crate::histories::{history, settings};

/// More waits than an obliging person ever meets.
const PATIENCE: usize = 60;

fn for_histories(seed: u8, cases: u32, test: impl Fn(Settings, &[Event])) {
    let cases = std::env::var("PROPTEST_CASES")
        .map_or(cases, |cases| cases.parse().expect("it is a number"));
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner = TestRunner::new_with_rng(
        config,
        TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
    );
    let outcome = runner.run(&(settings(), history()), |(settings, events)| {
        test(settings, &events);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!(
            "{}",
            failure
                .to_string()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        );
    }
}

fn after<'a>(settings: Settings, events: impl IntoIterator<Item = &'a Event>) -> World {
    let mut world = World::new(settings);
    events.into_iter().for_each(|event| world.happen(*event));
    world
}

pub fn land(world: &mut World) {
    world.happen(Event::Calm);
    for _ in 0..PATIENCE {
        if world.is_done() {
            return;
        }
        world.happen(Event::Oblige);
    }
    panic!("it never lands: {:?}", world.work().map(|wait| wait.detail));
}

#[test]
fn only_reviewed_content_lands_and_doing_as_asked_lands_it() {
    for_histories(1, 1_000, |settings, events| {
        let mut world = after(settings, events);
        land(&mut world);
        world.assert_each_answered_once();
    });
}

#[test]
fn with_no_new_input_nothing_is_written_whatever_keeps_failing() {
    let faults = [
        Fault::Agent(AgentMood::Fails),
        Fault::CommandsFail,
        Fault::CiFails,
        Fault::QueueEjects,
        Fault::NoisyBot,
        Fault::Agent(AgentMood::Asks),
    ];
    for_histories(2, 400, |settings, events| {
        let mut world = after(settings, events);
        world.happen(Event::Calm);
        world.happen(Event::Fault(faults[events.len() % faults.len()]));
        let mut quiet = 0;
        for _ in 0..PATIENCE {
            let start = world.writes();
            world.work();
            let effort = (world.writes(), world.agent_runs());
            world.work();
            assert_eq!(
                (world.writes(), world.agent_runs()),
                effort,
                "a second run did something"
            );
            world.happen(Event::Minutes);
            quiet = if world.writes() == start {
                quiet + 1
            } else {
                0
            };
            if quiet == 4 {
                return;
            }
        }
        panic!("it never comes to rest");
    });
}

#[test]
fn strangers_have_no_voice() {
    for_histories(3, 400, |settings, events| {
        let insiders = events
            .iter()
            .filter(|event| !matches!(event, Event::Says(_, who, _) if who.is_outsider()));
        let mut with = after(settings, events);
        let mut without = after(settings, insiders);
        with.work();
        without.work();
        assert_eq!(with.decisions().len(), without.decisions().len());
        with.decisions()
            .iter()
            .zip(without.decisions())
            .for_each(|(with, without)| assert_eq!(with, without));
    });
}

#[test]
fn every_action_and_every_reason_is_reached() {
    let reached = RefCell::new(BTreeSet::new());
    for_histories(4, 500, |settings, events| {
        let mut world = after(settings, events);
        land(&mut world);
        world.work();
        let actions = world.decisions().iter().map(|decision| &decision.action);
        let names = actions.map(|action| {
            action
                .wait()
                .map_or(action.name().into(), |wait| wait.reason.to_string())
        });
        reached.borrow_mut().extend(names);
    });
    let all = "design plan advance submit reset restack rearrange amend revise test land cleanup entry_blocked paused closed incomplete busy \
        question needs_human agent_unavailable review threads checks merge done";
    assert_eq!(
        reached.into_inner(),
        all.split(' ').map(String::from).collect()
    );
}

#[test]
fn snapshots_and_decisions_survive_json() {
    for_histories(5, 40, |settings, events| {
        let world = after(settings, events);
        let snapshot = world.snapshot();
        assert_eq!(
            serde_json::from_str::<Snapshot>(&serde_json::to_string(&snapshot).unwrap()).unwrap(),
            snapshot
        );
        for decision in world.decisions() {
            assert_eq!(
                &serde_json::from_str::<Decision>(&serde_json::to_string(decision).unwrap())
                    .unwrap(),
                decision
            );
        }
    });
}
