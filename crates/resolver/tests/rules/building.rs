//! Which step is next, and what it is given.

use qrspi_model::*;

use crate::case::*;

#[test]
fn a_slice_waits_for_the_one_below_only_if_it_is_gated() {
    let mut case = Case::approved(3, 2);
    assert_eq!(case.next(), "run the code step of slice-2");
    let unopened =
        case.with(|case| (case.ledger().layers[SLICE_1].pr, case.facts(SLICE_1).pr) = (None, None));
    assert_eq!(
        unopened.next(),
        "bring the pull requests up to date",
        "a PR opens as soon as its slice is built"
    );
    case.snapshot.plan = PlanFacts::Slices(vec![
        PlannedSlice::default(),
        PlannedSlice {
            gated: true,
            ..PlannedSlice::default()
        },
    ]);
    assert_eq!(case.next(), "slice-1 needs approval");
}

#[test]
fn a_deferred_stage_is_built_on_unapproved() {
    assert_eq!(
        Case::of(1)
            .with(|case| case.ledger().pipeline.deferred = vec![Stage::Design])
            .next(),
        "run the plan step"
    );
}

#[test]
fn a_begun_stage_goes_on_where_only_a_restack_has_cost_the_one_below_its_readiness() {
    let begun = Case::of(1)
        .in_layers()
        .with(|case| case.ledger().begun = Stage::Plan);
    assert_eq!(begun.next(), "design needs approval");
    let mut lapsed = begun.with(|case| _ = case.review(DESIGN, "ann", ReviewState::Lapsed, ""));
    lapsed.do_once();
    lapsed.check(DESIGN, CheckState::Pending);
    assert_eq!(lapsed.next(), "run the plan step");
    assert!(
        lapsed
            .with(|case| case.ledger().begun = Stage::Design)
            .decision()
            .action
            .wait()
            .is_some()
    );
}

#[test]
fn a_stack_catches_up_when_a_stage_begins_or_a_layer_has_landed_out_of_turn() {
    let catches_up = |case: &Case| case.with(Case::move_trunk).build().catch_up.is_some();
    let begun = Case::approved(2, 2).with(|case| case.ledger().begun = Stage::Implement);
    let in_turn = begun.with(|case| {
        case.merge(DESIGN, Found::OnTrunk);
        case.facts(PLAN).base_on_trunk = true;
        case.ledger().layers[PLAN].revisions[0].on = None;
    });
    let out_of_turn = begun.with(|case| case.merge(PLAN, Found::OnTrunk));
    assert_eq!(
        [&Case::approved(2, 2), &begun, &in_turn, &out_of_turn].map(catches_up),
        [true, false, false, true]
    );
}

#[test]
fn a_step_of_a_layer_that_has_landed_starts_from_trunk() {
    let mut case = Case::of(1).with(Case::move_trunk);
    case.merge(DESIGN, Found::OnTrunk);
    case.ledger().pipeline.design.push(step("more"));
    assert_eq!(
        case.build().span,
        Span {
            base: commit(50),
            head: commit(50)
        }
    );
}

#[test]
fn a_step_is_given_the_words_of_the_approvals_of_the_stage_before() {
    let mut case = Case::approved(3, 2);
    for (layer, words) in [(DESIGN, "Design."), (PLAN, "Plan."), (SLICE_1, "Slice.")] {
        case.review(layer, "bob", ReviewState::Approved, words);
    }
    assert_eq!(
        Vec::from_iter(
            case.build()
                .guidance
                .into_iter()
                .map(|feedback| feedback.text)
        ),
        ["Plan."]
    );
}

#[test]
fn a_step_has_its_own_attempts_or_else_the_policys() {
    let case = Case::approved(1, 1);
    let own = case.with(|case| case.ledger().pipeline.plan[0].settings.max_attempts = Some(5));
    assert_eq!(
        [case.build().attempts_left, own.build().attempts_left],
        [3, 5]
    );
}

#[test]
fn a_plan_unlocks_no_protected_path_until_it_is_approved_or_merged() {
    let deferred = |approved| {
        Case::approved(3, approved).with(|case| case.ledger().pipeline.deferred = vec![Stage::Plan])
    };
    let merged = deferred(1).with(|case| case.merge(PLAN, Found::OnTrunk));
    assert_eq!(
        [deferred(1), deferred(2), merged, Case::of(3)].map(|case| case.decision().trusts_plan),
        [false, true, true, false]
    );
}
