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
        Case::of(1).with(|case| {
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
    let mut case = Case::approved(1, 1);
    case.check(DESIGN, CheckState::Failed).rerun = Some("run".into());
    assert_eq!(
        case.with(|case| _ = case.check(DESIGN, CheckState::Pending))
            .submit_steps(),
        [],
        "not while others run"
    );
    assert_eq!(
        case.with(|case| case.ledger().layers[DESIGN].failing = Some("no".into()))
            .submit_steps(),
        []
    );
    assert_eq!(
        case.do_once(),
        [Once::Rerun {
            reruns: vec!["run".into()]
        }]
    );
    assert_eq!(case.causes(DESIGN), may_start(1060));
    assert_eq!(
        case.with(|case| case.pr(DESIGN).checks[0].state = CheckState::Passed)
            .causes(DESIGN),
        []
    );
    case.snapshot.now = Timestamp(1060);
    assert_eq!(case.next(), "mend the failing checks of design");
}

#[test]
fn the_agent_mends_the_checks_of_any_slice_but_not_of_a_document_with_work_above_it() {
    let failing = |case: Case, layer| {
        case.with(|case| _ = case.check(layer, CheckState::Failed))
            .decision()
            .action
            .name()
    };
    assert_eq!(
        [
            failing(Case::approved(4, 4), SLICE_1),
            failing(Case::approved(4, 4), PLAN)
        ],
        ["revise", "wait"]
    );
    assert_eq!(
        failing(
            Case::approved(1, 1).with(|case| case.ledger().begun = Stage::Plan),
            DESIGN
        ),
        "wait"
    );
}
