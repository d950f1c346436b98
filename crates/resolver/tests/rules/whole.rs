//! Landing a ticket whole, and putting its stack back.

use qrspi_model::MergeMethod::{Merge, Rebase, Squash};
use qrspi_model::*;

use crate::case::*;

fn ready() -> Case {
    Case::approved(4, 4).tested()
}

fn offered(route: Route) -> Case {
    ready().with(|case| case.offer(route, 70))
}

/// The landing has the PR 9 of its own.
fn in_own_pr() -> Case {
    let mut case = offered(Route::OwnPr);
    let branch = "T-1/landing-0000070".into();
    assert_eq!(case.submit_steps(), [SubmitStep::OpenLanding { branch }]);
    case.apply(Change::LandingPrOpened { pr: pr_ref(9) });
    assert!(
        case.next().contains("PR 9 could not be read"),
        "{}",
        case.next()
    );
    case.landing_facts().pr = Some(PullRequest {
        number: 9,
        head: commit(70),
        reviews: Vec::new(),
        ..case.pr(DESIGN).clone()
    });
    case
}

fn own_pr(case: &mut Case) -> &mut PullRequest {
    case.landing_facts().pr.as_mut().unwrap()
}

/// Only the top slice is left, with two commits.
fn lone_slice() -> Case {
    let mut case = Case::approved(4, 4);
    (0..3).for_each(|layer| case.merge(layer, Found::OnTrunk));
    case.facts(SLICE_2).base_on_trunk = true;
    case.facts(SLICE_2)
        .versions
        .insert(commit(4), version(true, 0, 30));
    case.ledger().layers[SLICE_2].revisions[0].on = None;
    case
}

fn back_on_parent() -> SubmitStep {
    SubmitStep::Retarget {
        pr: pr_ref(4),
        base: "T-1/slice-1".into(),
    }
}

fn put_back(tip: usize) -> SubmitStep {
    SubmitStep::PutBack {
        tip: Some(commit(tip)),
    }
}

#[test]
fn a_forge_that_takes_pushes_gets_one_and_any_other_an_offer() {
    let pushed = ready().with(|case| case.rules().takes_pushes = true).land();
    assert_eq!(pushed.step, LandStep::Push { onto: commit(0) });
    assert_eq!(pushed.layers(), NAMES);

    let offer = |routes: [Route; 2]| LandStep::Offer {
        onto: commit(50),
        routes: routes.into(),
    };
    let mut case = ready().with(Case::move_trunk);
    assert_eq!(case.land().step, offer([Route::TopPr, Route::OwnPr]));
    case.rules().methods = vec![Squash];
    assert_eq!(case.land().step, offer([Route::TopPr, Route::Squash]));
    case.rules().merge_queue = true;
    assert_eq!(case.land().step, offer([Route::TopPr, Route::OwnPr]));
}

#[test]
fn the_method_keeps_a_commit_for_each_slice_where_it_can() {
    let mut case = offered(Route::TopPr);
    let step = LandStep::MergeHead {
        pr: pr_ref(4),
        head: commit(70),
    };
    assert_eq!((case.land().step, case.land().method), (step, None));
    case.rules().methods = vec![Merge, Squash, Rebase];
    assert_eq!(case.land().method, Some(Rebase));
    case.snapshot.clone.signs_commits = true;
    assert_eq!(case.land().method, Some(Merge));
    case.snapshot.policy.merge_method = Some(Squash);
    assert_eq!(case.land().method, Some(Squash));
    assert_eq!(offered(Route::Squash).land().method, Some(Squash));
}

#[test]
fn a_lone_pr_is_merged_as_it_is_if_that_gives_trunk_one_commit() {
    let step = |case: Case| case.tested().land().step;
    let several = lone_slice().with(Case::move_trunk);
    let squashed = several.with(|case| case.rules().methods = vec![Squash]);
    let one_commit = several.with(|case| {
        case.facts(SLICE_2)
            .versions
            .insert(commit(4), version(true, 0, 3))
    });
    assert_eq!(step(squashed.clone()), LandStep::MergePrs);
    assert_eq!(step(one_commit), LandStep::MergePrs);

    // It keeps its base, so that the forge sees the same change.
    let is_offer_on =
        |step: LandStep, base| matches!(step, LandStep::Offer { onto, .. } if onto == commit(base));
    assert!(is_offer_on(step(several.clone()), 3));
    assert!(is_offer_on(
        step(several.with(|case| case.pr(SLICE_2).mergeability = Mergeability::Behind)),
        50
    ));
    assert!(is_offer_on(
        step(squashed.with(|case| case.rules().merge_queue = true)),
        3
    ));
    assert!(is_offer_on(
        step(squashed.with(|case| case.landing_facts().whole_tree = Some(commit(80)))),
        3
    ));
}

#[test]
fn a_native_stack_is_merged_as_one_unless_that_would_show_what_review_took_out() {
    let merges_prs = |case: Case| case.tested().land().step == LandStep::MergePrs;
    let stacked = Case::approved(4, 4).with(|case| case.pr(DESIGN).native_stack = vec![1, 2, 3, 4]);
    assert!(merges_prs(stacked.clone()));
    assert!(!merges_prs(
        stacked.with(|case| case.pr(DESIGN).native_stack = vec![1, 2, 3])
    ));
    assert!(!merges_prs(stacked.with(|case| {
        case.pr(DESIGN).mergeability = Mergeability::Blocked("no".into())
    })));

    let revised = stacked.with(|case| {
        let revisions = &mut case.ledger().layers[SLICE_1].revisions;
        let earlier = Revision {
            content: commit(40),
            ..revisions[0].clone()
        };
        revisions.insert(0, earlier);
    });
    assert!(!merges_prs(revised.clone()));
    assert!(merges_prs(
        revised.with(|case| case.rules().methods = vec![Squash])
    ));
    assert!(merges_prs(
        revised.with(|case| case.snapshot.policy.merge_method = Some(Merge))
    ));
}

#[test]
fn the_pr_that_holds_an_offered_head_is_put_back_on_trunk() {
    let mut case = offered(Route::TopPr);
    case.pr(SLICE_2).base = "T-1/slice-1".into();
    let on_trunk = SubmitStep::Retarget {
        pr: pr_ref(4),
        base: "main".into(),
    };
    assert_eq!(case.submit_steps(), [on_trunk]);
}

#[test]
fn a_head_is_offered_again_only_where_the_forge_demands_it() {
    let mut case = offered(Route::TopPr);
    case.move_trunk();
    assert!(matches!(case.land().step, LandStep::MergeHead { .. }));
    case.pr(SLICE_2).mergeability = Mergeability::Behind;
    let again = LandStep::Offer {
        onto: commit(50),
        routes: vec![Route::TopPr],
    };
    assert_eq!(case.land().step, again);
    let unstarted = case.with(|case| case.pr(SLICE_2).required_checks = vec!["ci".into()]);
    assert_eq!(unstarted.land().step, again);
    for mut held in [
        case.with(|case| _ = case.check(SLICE_2, CheckState::Pending)),
        case.with(|case| case.pr(SLICE_1).required_checks = vec!["ci".into()]),
    ] {
        held.do_once();
        assert_eq!(held.decision().action.name(), "wait");
    }

    case.offer(Route::TopPr, 71);
    assert_eq!(
        case.ledger().landing.as_ref().unwrap().earlier_heads,
        [commit(70)]
    );
    assert_eq!(
        case.decision().action.wait().unwrap().causes,
        [Cause::MergeUnknown {
            layer: NAMES[SLICE_2]
        }]
    );
}

#[test]
fn an_objection_holds_a_landing_and_takes_it_out_of_the_queue() {
    let mut case = offered(Route::TopPr);
    case.pr(SLICE_2).mergeability = Mergeability::Queued;
    assert_eq!(case.next(), "slice-2 is in the merge queue");
    let dequeue = [SubmitStep::Dequeue { pr: pr_ref(4) }];
    for objected in [
        case.with(|case| case.pr(PLAN).reviews.clear()),
        case.with(|case| case.pr(PLAN).state = PrState::Closed),
        case.with(|case| case.push(SLICE_1, 0)),
    ] {
        assert_eq!(objected.submit_steps(), dequeue);
    }

    let mut case = offered(Route::TopPr);
    case.pr(PLAN).reviews.clear();
    assert_eq!(case.next(), "plan needs approval");
    case.comment(SLICE_2, "bob", "Why?");
    assert_eq!(case.revision().task.layer, NAMES[SLICE_2]);
}

#[test]
fn changed_content_puts_the_stack_back_and_the_pr_leaves_trunk_first() {
    let case = offered(Route::TopPr);
    assert_eq!(
        case.with(|case| case.push(SLICE_1, 0)).submit_steps(),
        [back_on_parent(), put_back(70)]
    );
    let added_to = case.with(|case| {
        case.facts(SLICE_2).branch = Some(commit(71));
        case.pr(SLICE_2).head = commit(71);
    });
    assert_eq!(added_to.submit_steps(), [back_on_parent(), put_back(71)]);
    let reset =
        case.with(|case| _ = case.review(DESIGN, "bob", ReviewState::ChangesRequested, "No."));
    assert_eq!(reset.submit_steps(), [back_on_parent(), put_back(70)]);

    let revised = case.with(|case| case.push(SLICE_2, 0));
    assert_eq!(
        revised.submit_steps(),
        [back_on_parent(), SubmitStep::PutBack { tip: None }]
    );
}

#[test]
fn a_branch_that_only_moves_forward_is_put_back_before_it_is_revised() {
    let case = offered(Route::Squash);
    let asked = |layer| case.with(|case| _ = case.comment(layer, "bob", "Why?"));
    assert_eq!(
        asked(SLICE_2).submit_steps(),
        [back_on_parent(), put_back(70)]
    );
    assert_eq!(asked(SLICE_1).decision().action.name(), "revise");
}

#[test]
fn a_landing_in_a_pr_of_its_own_is_judged_by_that_pr() {
    let case = in_own_pr();
    assert_eq!(
        case.land().step,
        LandStep::MergeHead {
            pr: pr_ref(9),
            head: commit(70)
        }
    );
    assert_eq!(case.decision().layers[SLICE_2].pr, Some(pr_ref(9)));

    let retargeted = case.with(|case| own_pr(case).base = "other".into());
    assert_eq!(
        retargeted.submit_steps(),
        [SubmitStep::Retarget {
            pr: pr_ref(9),
            base: "main".into()
        }]
    );
    let closed = case.with(|case| own_pr(case).state = PrState::Closed);
    assert_eq!(
        closed.decision().action.wait().unwrap().reason,
        Reason::Closed
    );
    for unread in [
        case.with(|case| own_pr(case).state = PrState::Merged { commit: None }),
        case.with(|case| own_pr(case).gaps = vec!["no".into()]),
    ] {
        assert_eq!(
            unread.decision().action.wait().unwrap().reason,
            Reason::Incomplete
        );
    }
    let objected = case.with(|case| {
        let comment = case.words("bob", "No.");
        let state = ReviewState::ChangesRequested;
        own_pr(case).reviews.push(Review {
            comment,
            state,
            commit: Some(commit(70)),
        });
    });
    assert_eq!(objected.revision().task.layer, NAMES[SLICE_2]);
}

#[test]
fn a_landing_in_a_pr_of_its_own_begins_again_when_it_must_catch_up() {
    let mut case = in_own_pr();
    case.move_trunk();
    assert_eq!(case.decision().action.name(), "land");
    own_pr(&mut case).mergeability = Mergeability::Behind;
    assert_eq!(case.submit_steps(), [put_back(70)]);
    case.apply(Change::PutBack { pushed: None });
    assert!(
        case.ledger()
            .outbox
            .contains(&OutboxItem::Close { pr: pr_ref(9) })
    );
    assert_eq!(case.ledger().landing, None);
}

#[test]
fn our_prs_get_the_labels_that_the_policy_names() {
    let mut case = offered(Route::OwnPr);
    case.snapshot.policy.labels = vec!["bot".into()];
    case.apply(Change::LandingPrOpened { pr: pr_ref(9) });
    assert_eq!(
        case.ledger().outbox,
        [OutboxItem::Label {
            pr: pr_ref(9),
            labels: vec!["bot".into()]
        }]
    );
}

#[test]
fn a_landings_own_pr_is_not_closed_over_a_comment_or_an_objection() {
    let mut case = in_own_pr();
    case.move_trunk();
    own_pr(&mut case).mergeability = Mergeability::Behind;
    let comment = case.words("bob", "No.");
    let review = Review {
        comment: comment.clone(),
        state: ReviewState::ChangesRequested,
        commit: Some(commit(70)),
    };

    let mut asked = case.with(|case| own_pr(case).comments.push(comment.clone()));
    assert_eq!(asked.decision().action.name(), "revise");
    asked.facts(DESIGN).conflicts_with_trunk = true;
    assert_eq!(asked.decision().action.name(), "revise");

    own_pr(&mut case).reviews.push(review);
    case.ledger().handled.insert(comment.id);
    assert_eq!(
        case.decision().action.wait().unwrap().reason,
        Reason::Review
    );
}

#[test]
fn a_red_head_that_is_to_be_squashed_waits_for_a_person() {
    let failing = |route| offered(route).with(|case| _ = case.check(SLICE_2, CheckState::Failed));
    assert_eq!(failing(Route::TopPr).decision().action.name(), "revise");
    assert_eq!(
        failing(Route::Squash)
            .decision()
            .action
            .wait()
            .unwrap()
            .reason,
        Reason::Checks
    );
}

#[test]
fn no_step_is_run_again_on_a_branch_that_carries_a_landing() {
    let step = StepRequest {
        step: "code".into(),
        slice: Some(2),
        feedback: None,
    };
    let asked = qrspi_resolver::request(&offered(Route::TopPr).snapshot, &Request::Step(step));
    assert!(
        matches!(asked, Err(Denied::StepMustWait { detail, .. }) if detail.contains("being landed"))
    );
}

#[test]
fn beginning_a_landing_takes_no_attempt_and_leaves_no_earlier_head() {
    let mut case = ready();
    let landing = offered(Route::TopPr).ledger().landing.clone().unwrap();
    case.apply(Change::MergeStarted {
        layers: NAMES.into(),
    });
    case.apply(Change::LandingBegun(Landing {
        offered_at: None,
        ..landing.clone()
    }));
    case.apply(Change::LandingOffered(landing));
    assert_eq!(case.ledger().landing.as_ref().unwrap().earlier_heads, []);
    assert_eq!(case.ledger().attempts[0].count, 0);
}

#[test]
fn resume_begins_a_landing_again_only_if_its_own_pr_was_closed() {
    let resume = |case: &Case| qrspi_resolver::request(&case.snapshot, &Request::Resume);
    let mut case = in_own_pr();
    assert_eq!(resume(&case), Ok(Granted::Nothing));
    own_pr(&mut case).state = PrState::Closed;
    let lost_prs = vec![NAMES[SLICE_2]];
    assert_eq!(
        resume(&case),
        Ok(Granted::Change(Change::Resumed { lost_prs }))
    );
}

#[test]
fn a_comment_on_a_landings_own_pr_follows_the_layers_approval_and_counts_only_while_it_is_open() {
    let mut case = in_own_pr();
    let comment = case.words("ann", "Wait.");
    own_pr(&mut case).comments.push(comment);
    assert!(case.revision().feedback[0].follows_approval.is_some());
    own_pr(&mut case).state = PrState::Closed;
    assert_eq!(case.decision().external.heard, []);
}

#[test]
fn a_dismissed_approval_counts_unless_that_very_pr_is_to_be_merged() {
    let counts = |mut case: Case, layer| {
        case.pr(layer).reviews[0].state = ReviewState::Lapsed;
        case.decision().layers[layer].approved
    };
    assert!(counts(Case::approved(4, 4), SLICE_2));
    assert!(counts(Case::approved(1, 1), DESIGN));
    assert!(!counts(Case::approved(4, 4).in_layers(), SLICE_2));
    assert!(!counts(lone_slice(), SLICE_2));
    assert!(counts(offered(Route::TopPr).in_layers(), PLAN));
}

#[test]
fn a_lone_pr_in_a_native_stack_is_no_stack() {
    let case = lone_slice().with(|case| case.pr(SLICE_2).native_stack = vec![4]);
    assert!(matches!(case.tested().land().step, LandStep::Offer { .. }));
}

#[test]
fn a_queued_landing_is_taken_out_for_a_new_head_or_a_comment() {
    let mut case = offered(Route::TopPr);
    case.pr(SLICE_2).mergeability = Mergeability::Queued;
    let dequeue = [SubmitStep::Dequeue { pr: pr_ref(4) }];
    assert_eq!(
        case.with(|case| case.pr(SLICE_2).head = commit(71))
            .submit_steps(),
        dequeue
    );
    assert_eq!(
        case.with(|case| _ = case.comment(PLAN, "bob", "Wait."))
            .submit_steps(),
        dequeue
    );
}

#[test]
fn a_head_that_must_be_offered_again_does_not_wait_for_its_own_approval() {
    let mut case = offered(Route::TopPr).with(Case::move_trunk);
    case.rules().approvals = 2;
    case.pr(SLICE_2).mergeability = Mergeability::Behind;
    assert!(matches!(case.land().step, LandStep::Offer { .. }));
}

#[test]
fn nothing_lands_while_a_step_is_left_or_the_ticket_is_malformed() {
    let mut gated = Case::approved(3, 3);
    let second = PlannedSlice {
        allows: vec!["ci.yml".into()],
        gated: true,
        ..PlannedSlice::default()
    };
    gated.snapshot.plan = PlanFacts::Slices(vec![PlannedSlice::default(), second]);
    gated.snapshot.now = Timestamp(10);
    assert_eq!(
        gated.decision().action.wait().unwrap().reason,
        Reason::Checks
    );

    let mut case = ready();
    case.snapshot.tracker = TrackerFacts::Unreadable("no".into());
    assert_eq!(case.decision().action.name(), "land");
    case.snapshot.ticket_is_malformed = true;
    assert_eq!(case.do_once().len(), 1);
    assert!(case.next().contains("in case it is cancelled"));
}

#[test]
fn a_landed_branch_is_deleted_if_its_tip_was_offered_or_merged() {
    let is_deleted = |change: fn(&mut Case)| {
        let mut case = Case::approved(4, 4);
        (0..4).for_each(|layer| case.merge(layer, Found::OnTrunk));
        case.facts(SLICE_2).branch = Some(commit(70));
        change(&mut case);
        matches!(case.decision().action, Action::Cleanup { branches, .. } if branches.len() == 4)
    };
    assert!(!is_deleted(|_| {}));
    assert!(is_deleted(
        |case| _ = case.ledger().offered.insert(commit(70), commit(4))
    ));
    assert!(is_deleted(|case| case.pr(SLICE_2).head = commit(70)));
}
