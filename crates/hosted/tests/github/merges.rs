//! Merging: directly, through a queue, and a native stack at once.

use qrspi_model::{ErrorKind, Forge, MergeOutcome, MergeRequest, Mergeability, PrRef, PrState};
use qrspi_sim::github::{Fault, MergeMethod, Rules, Switches};

use crate::World;

/// The request to merge `prs`, bottom first, into trunk.
fn request(world: &World, prs: &[&PrRef]) -> MergeRequest {
    let pr = (*prs.last().unwrap()).clone();
    let head = world.whole(&pr).head;
    let expected = prs.iter().map(|pr| pr.number).collect();
    MergeRequest {
        pr,
        head,
        base: "main".into(),
        expected,
        method: None,
        message: "Land it\n\nBecause.".into(),
    }
}

#[test]
fn an_allowed_method_is_picked() {
    let world = World::new();
    world.hub.set_rules(Rules {
        trunk_merge_methods: vec![MergeMethod::Rebase],
        ..Rules::default()
    });
    let pr = world.open("a", "main");
    assert_eq!(
        world.client.merge(&request(&world, &[&pr])).unwrap(),
        MergeOutcome::Merged
    );
    assert_eq!(
        world.whole(&pr).state,
        PrState::Merged {
            commit: world.hub.tip("main").unwrap().parse().ok()
        }
    );
}

#[test]
fn a_moved_head_base_or_stack_is_stale_and_merges_nothing() {
    let world = World::new();
    let a = world.open("a", "main");
    let b = world.open("b", "a");
    let of_a = request(&world, &[&a]);
    let of_b = request(&world, &[&b]);
    assert_eq!(
        world.client.merge(&of_b).unwrap_err().kind,
        ErrorKind::Stale
    );
    world.alice().stack(&[a.number, b.number]);
    world.alice().commit("a", "a.txt", "edited");
    world.hub.reset_counters();
    assert_eq!(
        [of_a, of_b].map(|request| world.client.merge(&request).unwrap_err().kind),
        [ErrorKind::Stale; 2]
    );
    assert_eq!(world.hub.counters().writes, 0);
}

#[test]
fn a_lost_race_is_tried_again_a_few_times() {
    for on in [false, true] {
        let world = World::new();
        world.hub.set_switches(Switches::all(on));
        let request = request(&world, &[&world.open("a", "main")]);
        world
            .hub
            .fail_times("mergePullRequest", Fault::BaseModified, 5);
        world.hub.fail("mergePullRequest", Fault::HeadModified);
        assert_eq!(
            world.client.merge(&request).unwrap_err().kind,
            ErrorKind::Stale
        );
        assert_eq!(world.client.merge(&request).unwrap(), MergeOutcome::Merged);
    }
}

#[test]
fn a_broken_rule_is_refused_in_githubs_words() {
    let world = World::new();
    world.hub.set_rules(Rules {
        refuse: Some("Commits must be signed.".into()),
        ..Rules::default()
    });
    let a = world.open("a", "main");
    let b = world.open("b", "a");
    let alone = world.client.merge(&request(&world, &[&a])).unwrap_err();
    world.client.link_stack(&[a.clone(), b.clone()]).unwrap();
    let stacked = world.client.merge(&request(&world, &[&a, &b])).unwrap_err();
    // A stack is taken apart, so that its PRs can be tried another way.
    for (error, kind) in [(alone, ErrorKind::Refused), (stacked, ErrorKind::Stale)] {
        assert!(
            error.kind == kind && error.to_string().contains("must be signed"),
            "{error:?}"
        );
    }
    assert_eq!(world.hub.pull(b.number).stack, None);
}

#[test]
fn a_merge_queue_is_joined() {
    let world = World::new();
    world.hub.set_rules(Rules {
        merge_queue: Some(MergeMethod::Squash),
        ..Rules::default()
    });
    let alone = world.open("alone", "main");
    let a = world.open("a", "main");
    let b = world.open("b", "a");
    world.client.link_stack(&[a.clone(), b.clone()]).unwrap();
    for request in [request(&world, &[&alone]), request(&world, &[&a, &b])] {
        assert_eq!(world.client.merge(&request).unwrap(), MergeOutcome::Queued);
        assert_eq!(world.whole(&request.pr).mergeability, Mergeability::Queued);
    }
}

#[test]
fn a_native_stack_grows_has_trunks_rules_and_lands_whole() {
    let world = World::new();
    let prs = [
        world.open("a", "main"),
        world.open("b", "a"),
        world.open("c", "b"),
    ];
    for linked in [&prs[..2], &prs, &prs] {
        world.client.link_stack(linked).unwrap();
    }
    world.hub.set_rules(Rules {
        required_checks: vec!["test".into()],
        ..Rules::default()
    });
    let top = world.whole(&prs[2]);
    assert_eq!(
        (top.native_stack, top.required_checks),
        (vec![1, 2, 3], vec!["test".to_owned()])
    );
    world.hub.set_rules(Rules::default());
    assert_eq!(
        world
            .client
            .merge(&request(&world, &prs.each_ref()))
            .unwrap(),
        MergeOutcome::Merged
    );
    assert!(world.hub.file("main", "c.txt").is_some());
}
