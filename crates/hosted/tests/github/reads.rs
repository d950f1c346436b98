//! Reading PRs and the repository's settings.

use qrspi_model::{
    CheckState, ErrorKind, Forge, ForgeReader, MergeMethod, Mergeability, PrRef, PrState,
    ReviewState,
};
use qrspi_sim::github::{
    self as sim, Fault, Outcome, Permission, Protection, Rules, Switches, Trigger,
};

use crate::{World, new_pr};

#[test]
fn a_thousand_prs_cost_at_most_30_requests_and_120_points() {
    let world = World::new();
    let name = |index: usize| format!("T-{}/layer-{}", index / 5, index % 5);
    let base = |index: usize| {
        if index.is_multiple_of(5) {
            "main".into()
        } else {
            name(index - 1)
        }
    };
    let branches: Vec<_> = (0..1_000).map(|index| (name(index), base(index))).collect();
    world.hub.seed_branches(&branches);
    let prs: Vec<_> = world.hub.seed(|| {
        let prs = branches
            .iter()
            .map(|(head, base)| world.client.open(&new_pr(head, base)).unwrap());
        let prs: Vec<_> = prs.collect();
        for (pr, (head, _)) in prs.iter().zip(&branches).step_by(10) {
            let file = format!("{head}.txt");
            world
                .alice()
                .review(pr.number)
                .thread(&file, 1, "why?")
                .thread(&file, 1, "how?")
                .comment("");
            world.hub.user("bob").comment(pr.number, "hm");
        }
        prs
    });
    let client = world.client_with(|_| {});
    world.hub.reset_counters();

    let read = client.read(&prs).unwrap();
    assert!(client.traits().has_stacks);

    let counters = world.hub.counters();
    println!("{counters:?}");
    assert!(
        counters.requests <= 30 && counters.points <= 120 && counters.writes == 0,
        "{counters:?}"
    );
    assert_eq!(read.values().filter(|pr| pr.gaps.is_empty()).count(), 1_000);
    assert_eq!(read.values().map(|pr| pr.threads.len()).sum::<usize>(), 200);
    assert!(client.remaining_share().is_some_and(|share| share < 1.0));
}

#[test]
fn every_connection_is_paged_to_its_end() {
    let world = World::new();
    let pr = world.open("a", "main");
    world.hub.seed(|| {
        let long = world.alice().start_thread(pr.number, "a.txt", 1, "first");
        for index in 0..110 {
            world.alice().start_thread(pr.number, "a.txt", 1, "another");
            world.alice().reply(long, &format!("reply {index}"));
            world.alice().comment(pr.number, "plain");
            world
                .hub
                .set_status(pr.number, &format!("check {index}"), Outcome::Pass);
        }
    });
    let read = world.whole(&pr);
    assert_eq!(
        (
            read.reviews.len(),
            read.threads.len(),
            read.comments.len(),
            read.checks.len()
        ),
        (221, 111, 110, 110)
    );
    assert_eq!(read.threads[0].comments.last().unwrap().body, "reply 109");
    let ids: std::collections::BTreeSet<_> =
        read.all_comments().map(|comment| &comment.id).collect();
    assert_eq!(ids.len(), 221 + 221 + 110);
}

#[test]
fn a_batch_that_times_out_is_halved() {
    let world = World::new();
    let prs: Vec<_> = (0..8)
        .map(|index| world.open(&format!("b{index}"), "main"))
        .collect();
    world.hub.fail_times("nodes", Fault::TimeoutAbove(2), 100);
    let read = world.client.read(&prs).unwrap();
    assert_eq!(read.values().filter(|pr| pr.gaps.is_empty()).count(), 8);
}

#[test]
fn a_server_that_only_fails_is_an_error_after_a_few_tries() {
    let world = World::new();
    let prs: Vec<_> = (0..8)
        .map(|index| world.open(&format!("b{index}"), "main"))
        .collect();
    world.hub.fail_times("*", Fault::BadGateway, 1_000);
    world.hub.reset_counters();
    assert_eq!(
        world.client.read(&prs).unwrap_err().kind,
        ErrorKind::Transient
    );
    assert!(world.hub.counters().requests < 12);
}

#[test]
fn an_error_beside_data_is_never_taken_for_a_whole_pr() {
    let world = World::new();
    world.hub.set_rules(Rules {
        approvals: 1,
        ..Rules::default()
    });
    let a = world.open("a", "main");
    let b = world.open("b", "a");
    world.alice().start_thread(a.number, "a.txt", 1, "why?");
    for field in [
        "reviews",
        "reviewThreads",
        "author",
        "statusCheckRollup",
        "publishedAt",
        "rules",
        "stack",
    ] {
        for fault in [Fault::PartialData, Fault::Forbidden] {
            // GitHub enforces the rules that a token may not see, so those are done without.
            if (field, &fault) == ("rules", &Fault::Forbidden) {
                continue;
            }
            world.hub.fail_times(field, fault, 100);
            let read = world
                .client
                .read(&[a.clone(), b.clone()])
                .unwrap_or_default();
            assert!(
                read.get(&a.number).is_none_or(|pr| !pr.gaps.is_empty()),
                "{field}: {read:?}"
            );
            world.hub.clear_faults();
        }
    }

    // What was merely too heavy comes whole in smaller batches.
    world.hub.fail("reviews", Fault::PartialData);
    let read = world.client.read(&[a, b]).unwrap();
    assert_eq!(read.values().filter(|pr| pr.gaps.is_empty()).count(), 2);
}

#[test]
fn permission_is_real_and_a_failed_lookup_is_a_gap() {
    let world = World::new();
    let pr = world.open("a", "main");
    world
        .hub
        .add_user("reader", Permission::Read)
        .approve(pr.number);
    world
        .hub
        .add_user("stranger", Permission::None)
        .comment(pr.number, "hi");
    world.alice().comment(pr.number, "hi");
    world.hub.user("lint[bot]").comment(pr.number, "hi");
    let read = world.whole(&pr);
    let authors: Vec<_> = read
        .all_comments()
        .map(|it| (&*it.author.login, it.author.can_write, it.author.bot))
        .collect();
    assert_eq!(
        authors,
        [
            ("reader", false, false),
            ("stranger", false, false),
            ("alice", true, false),
            ("lint", false, true)
        ]
    );
    assert!(read.author.is_viewer && read.author.can_write);

    world.hub.fail("/alice/permission", Fault::Forbidden);
    assert!(world.read(&pr).gaps[0].starts_with("whether alice can write"));
}

#[test]
fn only_the_rules_make_an_approval_lapse() {
    let world = World::new();
    world.hub.set_rules(Rules {
        approvals: 1,
        dismiss_stale: true,
        ..Rules::default()
    });
    let pr = world.open("a", "main");
    world
        .alice()
        .dismiss(world.hub.user("bob").approve(pr.number), "not yet");
    world.alice().approve(pr.number);
    world.hub.user("bot").commit("a", "a.txt", "edited");
    let read = world.whole(&pr);
    let states: Vec<_> = read.reviews.iter().map(|review| review.state).collect();
    assert_eq!(states, [ReviewState::Dismissed, ReviewState::Lapsed]);
    assert_eq!(
        read.mergeability,
        Mergeability::Blocked("main requires 1 approval".into())
    );
}

#[test]
fn a_deleted_base_is_told_from_a_persons_closing() {
    let world = World::new();
    world.open("a", "main");
    let closed = world.open("b", "a");
    let orphan = world.open("c", "a");
    world.alice().close(closed.number);
    world.alice().delete_branch("a");
    assert_eq!(
        (world.whole(&closed).state, world.whole(&orphan).state),
        (PrState::Closed, PrState::BaseDeleted)
    );
}

#[test]
fn a_forks_branch_of_the_same_name_is_not_ours() {
    let world = World::new();
    world
        .hub
        .add_user("stranger", Permission::Read)
        .open_from_fork("a", "main");
    assert_eq!(world.client.find_open("a").unwrap(), None);
    assert!(world.client.is_targeted("main").unwrap());
    let pr = world.open("a", "main");
    assert_eq!(world.client.find_open("a").unwrap(), Some(pr));
    assert!(!world.client.is_targeted("a").unwrap());
}

#[test]
fn a_pr_is_found_by_number_alone_and_a_missing_one_is_left_out() {
    let world = World::new();
    let number = world.open("a", "main").number;
    let read = world
        .client
        .read(&[number, 99].map(|number| PrRef {
            number,
            id: None,
            url: None,
        }))
        .unwrap();
    assert_eq!(read.into_keys().collect::<Vec<_>>(), [number]);
}

#[test]
fn a_server_without_stacks_is_asked_about_them_once() {
    let world = World::new();
    world.hub.set_switches(Switches {
        native_stacks: false,
        ..Switches::default()
    });
    let prs = [world.open("a", "main"), world.open("b", "a")];
    world.hub.reset_counters();
    assert!(!world.client.traits().has_stacks && !world.client.traits().has_stacks);
    assert!(world.hub.counters().requests <= 2);
    world.whole(&prs[0]);
    assert_eq!(
        world.client.link_stack(&prs).unwrap_err().kind,
        ErrorKind::Refused
    );
}

#[test]
fn a_failed_check_has_a_log_and_only_its_newest_run_counts() {
    let world = World::new();
    world
        .hub
        .workflow("test", Trigger::AllPulls, |job| match job.attempt {
            1 => Outcome::Fail(format!("{}the end", "noise\n".repeat(50_000))),
            _ => Outcome::Pass,
        });
    let pr = world.open("a", "main");
    let failed = world.whole(&pr).checks.remove(0);
    let log = world.client.check_log(&failed).unwrap();
    assert!(
        failed.state == CheckState::Failed && log.contains("the end") && log.len() <= 16 * 1024
    );
    world.client.rerun(&failed.rerun.unwrap()).unwrap();
    assert_eq!(
        world
            .whole(&pr)
            .checks
            .iter()
            .map(|check| check.state)
            .collect::<Vec<_>>(),
        [CheckState::Passed]
    );
}

#[test]
fn a_survey_reads_either_kind_of_protection() {
    for protection in [Protection::Ruleset, Protection::Classic] {
        let world = World::new();
        world.hub.add_user("bot", Permission::Admin);
        world.hub.add_user("reader", Permission::Read);
        world.hub.add_team("core", &["alice"]);
        world.hub.set_rules(Rules {
            protection,
            approvals: 2,
            dismiss_stale: true,
            linear_history: true,
            required_checks: vec!["test".into()],
            merge_methods: vec![sim::MergeMethod::Merge, sim::MergeMethod::Squash],
            ..Rules::default()
        });
        let survey = world.client.survey("main").unwrap().unwrap();
        assert!(survey.can_write && survey.dismisses_stale && !survey.merge_queue);
        assert_eq!((&*survey.viewer, survey.required_approvals), ("bot", 2));
        assert_eq!(
            (survey.methods, survey.other_writers),
            (vec![MergeMethod::Squash], vec!["alice".to_owned()])
        );
        assert_eq!(
            world.whole(&world.open("a", "main")).required_checks,
            ["test"]
        );
        assert_eq!(world.client.team_members("acme/core").unwrap(), ["alice"]);
        assert_eq!(
            world.client.team_members("acme/none").unwrap_err().kind,
            ErrorKind::Usage
        );
        assert_eq!(
            ["alice", "reader", "nobody"].map(|it| world.client.can_write(it).unwrap()),
            [true, false, false]
        );
    }
}
