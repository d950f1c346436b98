//! When checks are a pass.

use qrspi_model::*;

use crate::case::*;

fn may_start(until: i64) -> Vec<Cause> {
    vec![Cause::ChecksMayStart {
        layer: LayerName::Design,
        until: Timestamp(until),
    }]
}

#[test]
fn no_checks_is_a_pass_once_the_grace_is_over_or_where_there_are_none() {
    let pushed = |at| {
        Case::approved(1, 1)
            .in_layers()
            .with(|case| case.ledger().layers[DESIGN].revisions[0].at = Timestamp(at))
    };
    assert_eq!(
        [pushed(941).causes(DESIGN), pushed(940).causes(DESIGN)],
        [may_start(1001), vec![]]
    );
    assert_eq!(
        pushed(941)
            .with(|case| case.snapshot.forge.has_checks = false)
            .causes(DESIGN),
        []
    );
}

#[test]
fn a_persons_push_is_dated_by_its_commit_unless_that_is_in_the_future() {
    let committed = |at| {
        Case::of(1).in_layers().with(|case| {
            (
                case.push(DESIGN, at),
                _ = case.review(DESIGN, "ann", ReviewState::Approved, ""),
            )
        })
    };
    assert_eq!(
        [
            committed(990).causes(DESIGN),
            committed(5000).causes(DESIGN)
        ],
        [may_start(1050), vec![]]
    );
}

#[test]
fn a_failed_check_is_run_again_once_and_then_goes_to_the_agent() {
    let mut case = Case::approved(4, 4);
    case.check(SLICE_1, CheckState::Failed).rerun = Some("run".into());
    assert_eq!(
        case.with(|case| _ = case.check(SLICE_1, CheckState::Pending))
            .submit_steps(),
        [],
        "not while others run"
    );
    assert_eq!(
        case.with(|case| case.ledger().layers[SLICE_1].failing = Some("no".into()))
            .submit_steps(),
        []
    );
    assert_eq!(
        case.do_once(),
        [Once::Rerun {
            reruns: vec!["run".into()]
        }]
    );
    let until = Timestamp(1060);
    assert_eq!(
        case.causes(SLICE_1),
        [Cause::ChecksMayStart {
            layer: NAMES[SLICE_1],
            until
        }]
    );
    assert_eq!(
        case.with(|case| case.pr(SLICE_1).checks[0].state = CheckState::Passed)
            .causes(SLICE_1),
        []
    );
    case.snapshot.now = until;
    assert_eq!(case.next(), "mend the failing checks of slice-1");
}

#[test]
fn a_red_check_on_a_document_goes_to_no_agent_and_holds_no_whole_landing() {
    let failing = |case: Case, layer| {
        let case = case.with(|case| _ = case.check(layer, CheckState::Failed));
        case.decision().action.name()
    };
    assert_eq!(failing(Case::approved(4, 4), SLICE_1), "revise");
    assert_eq!(failing(Case::approved(4, 4), PLAN), "test");
    assert_eq!(failing(Case::approved(1, 1), DESIGN), "plan");
    assert_eq!(failing(Case::approved(4, 4).in_layers(), PLAN), "wait");
    assert_eq!(failing(Case::approved(1, 1).in_layers(), DESIGN), "wait");
}

#[test]
fn a_young_head_waits_whatever_has_passed_and_longer_for_a_check_that_the_last_one_had() {
    let layer = NAMES[SLICE_1];
    let mut case = Case::approved(4, 4);
    case.ledger().layers[SLICE_1].revisions[0].at = Timestamp(NOW);
    case.check(SLICE_1, CheckState::Passed);
    let until = Timestamp(NOW + 60);
    assert_eq!(
        case.causes(SLICE_1),
        [Cause::ChecksMayStart { layer, until }]
    );
    assert_eq!(case.decision().action.name(), "wait");

    case.facts(SLICE_1).earlier_checks = vec!["ci".into(), "tests".into()];
    let until = Timestamp(NOW + 600);
    let names = vec!["tests".into()];
    case.snapshot.now = Timestamp(NOW + 599);
    assert_eq!(
        case.causes(SLICE_1),
        [Cause::ChecksExpected {
            layer,
            names,
            until
        }]
    );
    assert_eq!(case.decision().look_again, Some(until));
    case.snapshot.now = until;
    assert_eq!(case.causes(SLICE_1), []);
}

#[test]
fn with_no_ci_a_whole_ticket_waits_out_one_grace_period() {
    let mut case = Case::approved(4, 4);
    case.ledger().layers[SLICE_1].revisions[0].at = Timestamp(NOW);
    let mut case = case.tested();
    case.offer(Route::TopPr, 70);
    let early = case.with(|case| case.snapshot.now = Timestamp(NOW + 59));
    assert_eq!(early.decision().look_again, Some(Timestamp(NOW + 60)));
    assert_eq!(case.next(), "merge design, plan, slice-1, slice-2");
}

#[test]
fn with_no_ci_only_the_first_slice_waits_when_layers_land_one_by_one() {
    let restacked = |layer: usize| {
        let mut case = Case::approved(4, 4).in_layers();
        (0..layer).for_each(|below| case.merge(below, Found::OnTrunk));
        case.ledger().layers[layer].revisions[0].at = Timestamp(NOW);
        case.facts(layer).content = commit(40);
        case
    };
    let waits = |case: &Case, layer| !case.causes(layer).is_empty();
    assert!(!waits(&restacked(PLAN), PLAN));
    assert!(waits(&restacked(SLICE_1), SLICE_1));
    let top = restacked(SLICE_2);
    assert!(!waits(&top, SLICE_2));
    for case in [
        top.with(|case| _ = case.check(DESIGN, CheckState::Passed)),
        top.with(|case| case.pr(DESIGN).required_checks = vec!["ci".into()]),
        top.with(|case| case.facts(DESIGN).earlier_checks = vec!["ci".into()]),
        top.with(|case| case.facts(SLICE_2).content = commit(4)),
    ] {
        assert!(waits(&case, SLICE_2));
    }
}

#[test]
fn the_checks_of_a_document_count_once_the_ticket_is_to_land_in_its_pr() {
    let mut case = Case::approved(4, 4);
    case.check(PLAN, CheckState::Pending);
    case.check(DESIGN, CheckState::Pending);
    case.merge(SLICE_2, Found::Within(NAMES[SLICE_1]));
    assert_eq!(case.causes(PLAN), []);
    case.merge(SLICE_1, Found::Within(NAMES[PLAN]));
    assert_eq!((case.causes(DESIGN).len(), case.causes(PLAN).len()), (0, 1));
}

#[test]
fn a_required_check_that_linking_did_not_start_holds_no_whole_landing() {
    let mut case = Case::approved(4, 4);
    case.pr(SLICE_1).required_checks = vec!["ci".into()];
    assert_eq!(case.causes(SLICE_1).len(), 1);
    case.pr(SLICE_1).native_stack = vec![1, 2, 3, 4];
    assert_eq!(case.causes(SLICE_1), []);
    assert_eq!(case.in_layers().causes(SLICE_1).len(), 1);
}
