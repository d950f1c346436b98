//! GitHub's own stacks.

use qrspi_sim::github::{MergeMethod, Outcome, PullState, Rules, Switches, Trigger};

use super::Hub;

const LAYERS: [&str; 4] = ["design", "plan", "slice-1", "slice-2"];

#[test]
fn a_stack_that_a_reviewer_made_is_noticed_and_landed() {
    for stacked in [4, 2] {
        let hub = Hub::new();
        hub.reach("slices");
        hub.reviewer()
            .stack(&LAYERS.map(|layer| hub.number(layer))[..stacked]);
        hub.finish();
        hub.assert_landed();
    }
}

#[test]
fn a_stack_that_a_reviewer_made_is_taken_apart_for_a_reset() {
    let hub = Hub::new();
    hub.reach("slices");
    hub.reviewer().stack(&LAYERS.map(|layer| hub.number(layer)));
    hub.request_changes("design", "Again.");
    hub.work_until("review");
    assert_eq!(
        LAYERS.map(|layer| hub.pull(layer).state == PullState::Open),
        [true, false, false, false]
    );
    hub.finish();
}

#[test]
fn a_native_stack_is_merged_as_one_with_one_review_each() {
    let hub = Hub::with("", "native_stack = true");
    hub.gh.set_rules(Rules {
        approvals: 1,
        ..Rules::default()
    });
    hub.reach("slices").approve();
    hub.work();
    hub.assert_landed();
    assert_eq!(
        LAYERS.map(|layer| hub.pull(layer).state),
        [PullState::Merged; 4]
    );
    assert_eq!(hub.force_pushes(), 0);
}

#[test]
fn a_native_stack_that_github_refuses_or_runs_no_checks_on_lands_in_one_pr() {
    for (dismiss_stale, required_checks) in [(true, vec![]), (false, vec!["build".into()])] {
        let hub = Hub::with("", "native_stack = true");
        hub.gh.set_rules(Rules {
            approvals: 1,
            dismiss_stale,
            required_checks,
            ..Rules::default()
        });
        hub.gh
            .workflow("build", Trigger::TrunkOnly, |_| Outcome::Pass);
        hub.finish();
        hub.assert_landed();
        assert_eq!(
            LAYERS.map(|layer| hub.pull(layer).state == PullState::Merged),
            [false, false, false, true]
        );
    }
}

#[test]
fn a_server_without_stacks_lands_all_the_same() {
    let hub = Hub::with("", "native_stack = true");
    hub.gh.set_switches(Switches::all(false));
    hub.finish();
    hub.assert_landed();
}

#[test]
fn branches_that_github_rewrote_after_a_partial_merge_keep_their_approvals() {
    let hub = Hub::with("", "native_stack = true");
    hub.reach("slices").approve();
    let before = hub.pull("slice-2").head_oid;
    hub.reviewer()
        .merge(hub.number("design"), MergeMethod::Squash);
    assert_ne!(hub.pull("slice-2").head_oid, before);
    hub.work();
    hub.assert_landed();
}

#[test]
fn a_stack_that_no_route_can_merge_shows_why_and_stops() {
    let hub = Hub::with("", "native_stack = true");
    hub.gh.set_rules(Rules {
        refuse: Some("Commit message must match a pattern".into()),
        ..Rules::default()
    });
    hub.reach("slices").approve();
    hub.work_until("merge");
    assert!(hub.idle().contains("Commit message must match a pattern"));
}

#[test]
fn a_stack_with_somebody_elses_pr_on_top_lands_without_it() {
    let hub = Hub::new();
    hub.reach("slices");
    hub.reviewer().set_branch("mine", "T-1/slice-2");
    hub.reviewer().commit("mine", "mine.txt", "unreviewed");
    let mine = hub.reviewer().open("mine", "T-1/slice-2");
    hub.reviewer()
        .stack(&[&LAYERS.map(|layer| hub.number(layer))[..], &[mine]].concat());
    hub.finish();
    assert_eq!(
        (hub.gh.pull(mine).state, hub.gh.file("main", "mine.txt")),
        (PullState::Open, None)
    );
}

#[test]
fn a_closed_pr_that_is_left_in_a_stack_does_not_hold_those_above_it() {
    let hub = Hub::with("", "native_stack = true");
    hub.reach("slices");
    hub.reviewer().close(hub.number("design"));
    hub.qrspi("resume T-1").ok();
    hub.finish();
    hub.assert_landed();
}
