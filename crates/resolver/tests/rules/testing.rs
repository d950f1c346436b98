//! Testing what will land, and what follows a failure.

use qrspi_model::*;

use crate::case::*;

/// Everything is approved, and a whole landing would give trunk the tree `tree`.
fn ready(tree: usize) -> Case {
    Case::approved(4, 4).with(|case| gives(case, tree))
}

fn gives(case: &mut Case, tree: usize) {
    case.landing_facts().whole_tree = Some(commit(tree));
}

fn fault_of(layer: usize, done_when: Option<u32>) -> Option<Fault> {
    Some(Fault::Layer {
        layer: NAMES[layer],
        base: commit(0),
        done_when,
        problem: "it fails".into(),
    })
}

fn repaired_with_no_change(case: &mut Case, layer: usize) {
    case.ledger().layers[layer].failing = None;
}

#[test]
fn a_pass_holds_only_for_its_tree_and_three_more_are_tried_in_one_run() {
    let subject = |tree, is_lap| Subject::Merge {
        tree: commit(tree),
        whole: true,
        is_lap,
    };
    let case = ready(80);
    let test = Test {
        layer: NAMES[SLICE_2],
        subject: subject(80, false),
        done_when: vec![1, 2],
    };
    assert_eq!(case.test(), test);
    assert_eq!(case.with(|case| case.snapshot.clone.laps = 3).test(), test);
    let mut case = case.tested();
    assert_eq!(case.decision().action.name(), "land");

    gives(&mut case, 81);
    case.snapshot.clone.laps = 2;
    assert_eq!(case.test().subject, subject(81, true));
    case.snapshot.clone.laps = 3;
    assert!(case.next().starts_with("trunk keeps moving"));
}

#[test]
fn a_queue_is_joined_after_one_pass_unless_it_has_ejected_the_ticket() {
    let queued = ready(80).with(|case| case.rules().merge_queue = true);
    assert_eq!(queued.decision().action.name(), "test");
    let mut case = queued.tested();
    gives(&mut case, 81);
    let layers = case.land().layers();
    case.apply(Change::MergeStarted {
        layers: layers.clone(),
    });
    assert_eq!(case.decision().action.name(), "land");
    case.apply(Change::MergeQueued {
        layers,
        pr: pr_ref(4),
        trunk: "main".into(),
    });
    assert_eq!(case.decision().action.name(), "test");
}

#[test]
fn a_done_when_that_a_later_slice_supersedes_is_left_out_once_that_slice_is_in() {
    let later = PlannedSlice {
        supersedes: vec![1],
        ..PlannedSlice::default()
    };
    let mut case = Case::approved(4, 4).in_layers();
    case.snapshot.plan = PlanFacts::Slices(vec![PlannedSlice::default(), later]);
    assert_eq!(case.test().done_when, [2]);

    [DESIGN, PLAN]
        .into_iter()
        .for_each(|layer| case.merge(layer, Found::OnTrunk));
    case.facts(SLICE_1).base_on_trunk = true;
    case.ledger().layers[SLICE_1].revisions[0].on = None;
    case.finish_test(None);
    let test = case.test();
    assert_eq!((test.layer, test.done_when), (NAMES[SLICE_1], vec![1]));
}

#[test]
fn the_done_when_of_a_slice_that_a_person_merged_still_holds() {
    let mut absorbed = Case::approved(4, 4);
    absorbed.merge(SLICE_2, Found::Within(NAMES[SLICE_1]));
    assert_eq!(absorbed.test().done_when, [1, 2]);

    let mut landed = Case::approved(4, 4);
    for layer in [DESIGN, PLAN, SLICE_1] {
        landed.merge(layer, Found::OnTrunk);
    }
    landed.facts(SLICE_2).base_on_trunk = true;
    landed.ledger().layers[SLICE_2].revisions[0].on = None;
    assert_eq!(landed.test().done_when, [1, 2]);
}

#[test]
fn a_failure_of_trunks_own_is_told_once_and_waited_out() {
    let mut case = ready(80);
    let problem = "it fails".into();
    case.finish_test(Some(Fault::Trunk {
        commit: commit(0),
        problem,
    }));
    assert_eq!(case.do_once().len(), 1);
    assert_eq!(
        case.decision().action.wait().unwrap().causes,
        [Cause::RedTrunk {
            problem: "it fails".into()
        }]
    );
    gives(&mut case, 81);
    assert_eq!(case.decision().action.name(), "test");
}

#[test]
fn a_slice_at_fault_is_moved_to_where_it_fails_and_then_repaired() {
    let mut case = ready(80);
    case.finish_test(fault_of(SLICE_2, Some(1)));
    assert_eq!(
        case.revision().task,
        Task::new(NAMES[SLICE_2], Work::Repair)
    );
    assert_eq!(case.ledger().layers[SLICE_2].also_done_when, [1].into());
    case.move_trunk();
    assert_eq!(
        case.next(),
        "move design, plan, slice-1, slice-2 onto trunk"
    );
    repaired_with_no_change(&mut case, SLICE_2);
    assert_eq!(case.decision().action.name(), "test");

    let mut own = ready(80);
    own.finish_test(fault_of(SLICE_2, Some(2)));
    assert_eq!(own.ledger().layers[SLICE_2].also_done_when, [].into());
}

#[test]
fn a_document_at_fault_is_edited_though_it_is_built_on() {
    let mut case = ready(80).with(Case::move_trunk);
    case.finish_test(fault_of(DESIGN, None));
    let revise = case.revision();
    assert_eq!(
        (revise.task.layer, revise.answer_only),
        (NAMES[DESIGN], false)
    );
}

#[test]
fn a_failure_that_no_repair_changes_ends_in_a_wait() {
    let mut case = ready(80);
    for _ in 0..3 {
        case.finish_test(fault_of(SLICE_1, None));
        repaired_with_no_change(&mut case, SLICE_1);
    }
    case.do_once();
    assert!(case.next().contains("after 3 attempts"), "{}", case.next());
    gives(&mut case, 81);
    case.finish_test(fault_of(SLICE_1, None));
    repaired_with_no_change(&mut case, SLICE_1);
    assert_eq!(case.decision().action.name(), "test");
}

#[test]
fn a_slice_is_checked_again_when_a_person_pushes_to_it_or_below_it() {
    let mut case = Case::of(4);
    case.push(SLICE_2, 0);
    case.ledger().layers[SLICE_2].also_done_when = [1].into();
    let subject = Subject::Slice { head: commit(60) };
    assert_eq!(
        case.test(),
        Test {
            layer: NAMES[SLICE_2],
            subject,
            done_when: vec![2, 1]
        }
    );
    case.apply(Change::ExternalChangesSeen(case.decision().external));
    assert_eq!(case.test().done_when, [2]);
    case.apply(Change::SliceTested {
        layer: NAMES[SLICE_2],
        done_when: vec![2],
        failure: None,
    });
    assert_eq!(case.decision().action.name(), "wait");

    let mut below = Case::approved(4, 4).tested();
    below.push(SLICE_1, 0);
    below.apply(Change::ExternalChangesSeen(below.decision().external));
    let untested = below.ledger().layers.iter().map(|layer| layer.untested);
    assert_eq!(Vec::from_iter(untested), [false, false, true, true]);
    assert_eq!(below.ledger().tested, []);
}

#[test]
fn a_slice_that_stands_on_a_failing_one_is_not_checked() {
    let mut case = Case::of(4);
    case.ledger().layers[SLICE_2].untested = true;
    assert_eq!(case.test().layer, NAMES[SLICE_2]);
    let failure = CheckFailure {
        report: "no".into(),
        summary: "no".into(),
    };
    case.apply(Change::SliceTested {
        layer: NAMES[SLICE_1],
        done_when: vec![1],
        failure: Some(failure),
    });
    case.ledger().outbox.clear();
    assert_eq!(case.revision().task.layer, NAMES[SLICE_1]);
}

#[test]
fn what_was_merged_is_tested_if_it_is_not_what_passed_and_a_failure_is_told() {
    let merged_as = |tree| MergedAs {
        commit: commit(90),
        tree: commit(tree),
    };
    let mut case = ready(80).tested();
    (0..4).for_each(|layer| case.merge(layer, Found::OnTrunk));
    case.landing_facts().merged_as = Some(merged_as(80));
    assert_eq!(case.decision().action.name(), "cleanup");
    case.landing_facts().merged_as = Some(merged_as(81));
    assert_eq!(case.test().subject, Subject::Merged(merged_as(81)));
    let by_hand = case.with(|case| case.ledger().tested.clear());
    assert_eq!(by_hand.decision().action.name(), "cleanup");

    let tested = |failure| Change::MergedTested {
        layer: NAMES[SLICE_2],
        tree: commit(81),
        failure,
        pr: Some(pr_ref(4)),
    };
    assert_eq!(
        case.with(|case| case.apply(tested(None)))
            .decision()
            .action
            .name(),
        "cleanup"
    );
    case.apply(tested(Some(CheckFailure {
        report: "no".into(),
        summary: "it fails".into(),
    })));
    assert!(
        matches!(&case.ledger().outbox[..], [OutboxItem::Comment { text, .. }] if text.contains("revert"))
    );
    case.ledger().outbox.clear();
    assert_eq!(case.decision().action.name(), "cleanup");
    case.snapshot.record.as_mut().unwrap().done = true;
    assert!(case.next().contains("it fails"));
}

#[test]
fn the_done_when_of_a_slice_that_landed_out_of_turn_holds_for_those_below_it() {
    let mut case = Case::approved(4, 4);
    case.merge(SLICE_2, Found::OnTrunk);
    assert_eq!(case.test().done_when, [1, 2]);
}

#[test]
fn a_slice_that_fails_only_in_the_merge_is_moved_to_where_its_agent_can_see_that() {
    let mut case = ready(80);
    case.move_trunk();
    case.finish_test(fault_of(SLICE_2, None));
    case.attempt(&Task::new(NAMES[SLICE_2], Work::Repair), 1);
    case.pr(SLICE_2).draft = true;
    assert_eq!(case.decision().action.name(), "restack");
    case.facts(DESIGN).span.base = commit(49);
    assert_ne!(case.decision().action.name(), "restack");
}

#[test]
fn a_layer_that_is_on_no_head_of_its_parent_is_moved_before_any_is_merged() {
    let mut case = Case::approved(4, 4).in_layers();
    case.facts(SLICE_2).span.base = commit(70);
    assert_eq!(case.decision().action.name(), "restack");
}
