//! Landing layer by layer under trunk's rules, and landing around what people merge by hand.

use qrspi_sim::github::{
    Fault, MergeMethod, Outcome, Protection, PullState, Rules, Switches, Trigger,
};

use super::Hub;

fn squash_only() -> Rules {
    Rules {
        merge_methods: vec![MergeMethod::Squash],
        linear_history: true,
        ..Rules::default()
    }
}

#[test]
fn a_strict_trunk_is_landed_on_under_either_reading_of_github() {
    for (on, protection) in [(true, Protection::Ruleset), (false, Protection::Classic)] {
        let hub = Hub::switched(on).in_layers();
        let required_checks = vec!["build".into()];
        hub.gh.set_rules(Rules {
            protection,
            approvals: 1,
            required_checks,
            up_to_date: true,
            auto_delete: true,
            ..squash_only()
        });
        hub.gh
            .workflow("build", Trigger::TrunkOnly, |_| Outcome::Pass);
        hub.reach("slices");
        hub.reviewer()
            .commit("main", "elsewhere.txt", "trunk moves");
        hub.finish();
        hub.assert_landed();
        assert_eq!(
            hub.at("main", "rev-list --count @"),
            "6",
            "one commit for each layer"
        );
        assert_eq!(
            hub.gh
                .pulls()
                .iter()
                .map(|pull| pull.state)
                .collect::<Vec<_>>(),
            [PullState::Merged; 4],
            "no PR was lost"
        );
        assert_eq!(hub.branches(), ["main"]);
        assert_eq!(hub.force_pushes(), 4, "only the next layer is moved");
    }
}

#[test]
fn an_approval_that_a_retarget_costs_is_a_wait_and_is_asked_for_once() {
    let hub = Hub::ruled(Rules {
        approvals: 1,
        dismiss_stale: true,
        ..squash_only()
    })
    .in_layers();
    hub.reach("slices").approve();
    let lapsed =
        "review: plan is unchanged, but the forge dismissed its approval; it needs approval";
    assert_eq!(hub.work(), lapsed);
    assert_eq!(
        (hub.pull("design").state, hub.pull("plan").requested),
        (PullState::Merged, vec!["reviewer".into()])
    );
    assert_eq!(hub.idle(), lapsed);
    hub.finish();
    hub.assert_landed();
}

#[test]
fn a_stage_goes_on_when_catching_up_costs_the_approval_below() {
    let hub = Hub::ruled(Rules {
        approvals: 1,
        dismiss_stale: true,
        ..Rules::default()
    })
    .in_layers();
    hub.reach("design").approve();
    hub.reviewer()
        .commit("main", "elsewhere.txt", "trunk moves");
    assert!(
        hub.work()
            .starts_with("review: design is unchanged, but the forge dismissed its approval")
    );
    assert_eq!(
        (hub.runs_of("worktree"), hub.pull("design").requested),
        (1, vec!["reviewer".into()])
    );
}

#[test]
fn a_merge_that_needs_a_code_owner_says_so() {
    let hub = Hub::new().in_layers();
    let owner = hub.gh.user("owner");
    hub.gh.set_rules(Rules {
        code_owners: vec!["owner".into()],
        ..Rules::default()
    });
    hub.slices(1);
    hub.reach("slices").approve();
    for layer in ["design", "plan", "slice-1"] {
        let standing = hub.work();
        assert!(
            standing.starts_with(&format!("merge: {layer} can't merge:"))
                && standing.contains("code owner"),
            "{standing}"
        );
        owner.approve(hub.number(layer));
    }
    hub.work_until("done");
}

#[test]
fn a_rule_that_refuses_the_merge_is_shown_and_not_tried_again() {
    let hub = Hub::ruled(Rules {
        refuse: Some("Commit message must name a ticket".into()),
        ..Rules::default()
    });
    hub.reach("slices").approve();
    hub.work_until("merge");
    assert!(hub.idle().contains("Commit message must name a ticket"));
    hub.gh.set_rules(Rules::default());
    hub.qrspi("resume T-1").ok();
    hub.work_until("done");
}

#[test]
fn a_merge_queue_is_joined_and_done_means_seen_on_trunk() {
    for on in [true, false] {
        let hub = Hub::switched(on).in_layers();
        hub.gh.set_rules(Rules {
            merge_queue: Some(MergeMethod::Squash),
            ..Rules::default()
        });
        hub.reach("slices").approve();
        for layer in ["design", "plan", "slice-1", "slice-2"] {
            hub.work();
            assert_eq!(hub.idle(), format!("merge: {layer} is in the merge queue"));
            hub.gh.advance_queue();
        }
        hub.work();
        hub.assert_landed();
    }
}

#[test]
fn each_ejection_from_the_queue_spends_an_attempt() {
    let hub = Hub::ruled(Rules {
        merge_queue: Some(MergeMethod::Merge),
        ..Rules::default()
    })
    .in_layers();
    hub.reach("slices").approve();
    for _ in 0..3 {
        hub.work_until("merge");
        hub.gh.eject(hub.number("design"), "checks failed");
    }
    assert!(hub.work().starts_with(
        "needs_human: merging design stopped after 3 attempts (the merge queue ejected it)"
    ));
    hub.idle();
}

#[test]
fn a_queued_pr_that_loses_its_approval_is_taken_out_of_the_queue() {
    let hub = Hub::ruled(Rules {
        merge_queue: Some(MergeMethod::Merge),
        ..Rules::default()
    });
    hub.reach("slices").approve();
    hub.work_until("merge");
    hub.request_changes("design", "Wait.");
    hub.work_until("review");
    assert_eq!(hub.gh.advance_queue(), [0; 0]);
}

#[test]
fn a_queued_pr_whose_base_is_changed_is_pointed_back_before_it_lands() {
    let hub = Hub::ruled(Rules {
        merge_queue: Some(MergeMethod::Merge),
        ..Rules::default()
    })
    .in_layers();
    hub.reach("slices").approve();
    hub.work_until("merge");
    hub.reviewer().set_branch("release", "main");
    hub.reviewer().retarget(hub.number("design"), "release");
    hub.work();
    assert_eq!(
        (
            &*hub.pull("design").base,
            hub.gh.file("release", ".qrspi/T-1/design.md")
        ),
        ("main", None)
    );
}

#[test]
fn races_at_the_merge_are_read_again_and_retried() {
    let hub = Hub::new();
    hub.reach("slices").approve();
    hub.gh
        .fail_times("mergePullRequest", Fault::BaseModified, 2);
    hub.gh.fail("mergePullRequest", Fault::HeadModified);
    hub.finish();
    hub.assert_landed();
}

#[test]
fn a_head_that_github_has_not_caught_up_with_is_waited_for() {
    let hub = Hub::new().in_layers();
    hub.reach("slices").approve();
    for _ in ["test", "land", "submit", "restack"] {
        hub.qrspi("work T-1 --once").ok();
    }
    hub.gh.fail("nodes", Fault::StaleHead);
    assert!(
        hub.next()
            .starts_with("incomplete: the forge and git disagree on the head of plan")
    );
    hub.gh.fail("nodes", Fault::StaleHead);
    hub.gh.set_unknown_reads(1);
    hub.work_until("done");
}

#[test]
fn a_parent_squashed_by_hand_does_not_come_back() {
    let hub = Hub::new();
    hub.reach("slices");
    hub.reviewer()
        .merge(hub.number("design"), MergeMethod::Squash);
    hub.reviewer()
        .commit("main", ".qrspi/T-1/design.md", "edited on trunk");
    hub.work_until("review");
    assert_eq!(
        (
            hub.at("T-1/plan", "rev-list --count @"),
            hub.runs_of("conflict")
        ),
        ("6".into(), 0)
    );
    hub.finish();
}

#[test]
fn a_child_closed_by_the_deletion_of_its_base_is_reopened_with_its_discussion() {
    let hub = Hub::new().in_layers();
    hub.reach("slices").approve();
    let plan = hub.number("plan");
    hub.reviewer()
        .merge(hub.number("design"), MergeMethod::Squash);
    hub.reviewer().delete_branch("T-1/design");
    assert_eq!(hub.gh.pull(plan).state, PullState::Closed);
    hub.work_until("done");
    assert_eq!(
        (hub.gh.pull(plan).state, hub.gh.pulls().len()),
        (PullState::Merged, 4)
    );
}

#[test]
fn a_pr_that_a_person_closed_stays_closed() {
    let hub = Hub::new();
    hub.reach("slices").approve();
    hub.reviewer().close(hub.number("slice-1"));
    assert!(
        hub.idle()
            .starts_with("closed: the PR of slice-1 was closed")
    );
    hub.qrspi("resume T-1").ok();
    assert_eq!(
        (hub.work(), hub.number("slice-1")),
        ("review: slice-1 needs approval".into(), 5)
    );
}

#[test]
fn children_merged_into_dead_branches_are_not_done_and_get_new_prs() {
    let hub = Hub::new();
    hub.reach("slices").approve();
    for layer in ["design", "plan", "slice-1", "slice-2"] {
        hub.reviewer().merge(hub.number(layer), MergeMethod::Squash);
    }
    hub.work_until("review");
    assert_eq!(hub.gh.file("main", "T-1-1.txt"), None);
    hub.finish();
    hub.assert_landed();
}

#[test]
fn a_branch_that_somebody_elses_pr_targets_is_not_deleted() {
    let hub = Hub::new();
    hub.reach("slices");
    hub.reviewer().set_branch("mine", "T-1/slice-2");
    hub.reviewer().commit("mine", "mine.txt", "mine");
    let mine = hub.reviewer().open("mine", "T-1/slice-2");
    hub.finish();
    assert_eq!(
        (hub.gh.pull(mine).state, hub.branches()),
        (
            PullState::Open,
            ["T-1/slice-2", "main", "mine"].map(String::from).into()
        )
    );
}

#[test]
fn a_reset_closes_prs_before_their_branches_change_so_that_none_reads_as_merged() {
    let hub = Hub::new();
    hub.gh.set_switches(Switches::all(true));
    hub.reach("slices")
        .request_changes("plan", "Slice it another way.");
    hub.slices(1);
    hub.work();
    for old in [hub.pull("slice-1"), hub.pull("slice-2")] {
        assert!(
            old.state == PullState::Closed
                && old.comments[0]
                    .body
                    .contains("reviewer requested changes on the plan (#2)")
        );
    }
}

#[test]
fn a_layer_whose_change_is_already_below_it_is_not_made_to_look_merged() {
    let hub = Hub::new();
    hub.reach("slices");
    hub.person(
        "T-1/slice-1",
        "git merge --quiet --squash origin/T-1/slice-2; git commit --quiet -m 'All of it'",
    );
    hub.work_until("review");
    assert_eq!(hub.pull("slice-2").state, PullState::Open);
}

#[test]
fn a_pr_merged_while_the_agent_works_gets_no_more_commits() {
    let hub = Hub::new();
    hub.reach("design").comment("design", "More, please.");
    let qrspi = hub.work_until_stuck_in("revise");
    let head = hub.pull("design").head_oid;
    hub.reviewer()
        .merge(hub.number("design"), MergeMethod::Squash);
    hub.let_go(qrspi).ok();
    assert_eq!(hub.gh.tip("T-1/design"), Some(head));
    assert!(hub.next().starts_with("review: plan needs approval"));
    assert!(
        hub.git("for-each-ref refs/qrspi/rescue").contains("T-1"),
        "the revision is kept"
    );
}

#[test]
fn a_conflict_that_is_given_up_on_wedges_no_other_ticket() {
    let hub = Hub::new();
    hub.reach("slices");
    hub.reviewer().commit("main", "T-1-1.txt", "conflicting");
    hub.on("conflict-1", "exit 1");
    hub.ticket("T-2", "");
    hub.qrspi("batch")
        .fails(1, "resolving the conflict in slice-1 has no attempts left");
    assert!(hub.gh.pull_for("T-2/design").is_some());
    hub.qrspi("batch").ok();
}
