//! Bringing the forge up to date with the ledger.

use qrspi_model::*;

use crate::case::*;

#[test]
fn a_dismissed_approval_is_asked_for_again_once_and_not_while_a_pr_is_closed() {
    let mut case = Case::of(2)
        .in_layers()
        .with(|case| _ = case.review(DESIGN, "ann", ReviewState::Lapsed, ""));
    assert_eq!(
        case.with(|case| case.pr(PLAN).state = PrState::Closed)
            .submit_steps(),
        []
    );
    assert_eq!(
        [case.do_once(), case.do_once()],
        [
            vec![Once::AskAgain {
                pr: pr_ref(1),
                reviewer: "ann".into()
            }],
            vec![]
        ]
    );
}

#[test]
fn a_pr_that_lost_its_base_is_reopened_on_it() {
    let mut case = Case::of(2);
    case.facts(DESIGN).found = Found::OnTrunk;
    case.facts(DESIGN).branch = None;
    case.pr(PLAN).state = PrState::BaseDeleted;
    assert_eq!(
        case.submit_steps(),
        [
            SubmitStep::Restore {
                layer: NAMES[DESIGN],
                head: commit(1)
            },
            SubmitStep::Reopen {
                layer: NAMES[PLAN],
                pr: pr_ref(2)
            }
        ]
    );
}

#[test]
fn prs_are_linked_if_that_is_wanted_and_they_are_a_straight_line_that_is_not_linked_yet() {
    let wanted = |count| {
        Case::of(count).with(|case| {
            (
                case.snapshot.policy.native_stack,
                case.snapshot.forge.has_stacks,
            ) = (true, true)
        })
    };
    assert_eq!(
        [wanted(2).do_once(), wanted(1).do_once()],
        [
            vec![Once::Link {
                prs: vec![pr_ref(1), pr_ref(2)]
            }],
            vec![]
        ]
    );
    assert_eq!(
        wanted(2)
            .with(|case| case.snapshot.forge.has_stacks = false)
            .submit_steps(),
        []
    );
    assert_eq!(
        wanted(2).with(|case| case.push(DESIGN, 0)).submit_steps(),
        []
    );
    assert_eq!(
        wanted(2)
            .with(|case| [DESIGN, PLAN].map(|layer| case.pr(layer).native_stack = vec![1, 2]))
            .submit_steps(),
        []
    );
}

#[test]
fn the_tracker_is_told_that_a_landed_ticket_is_done() {
    let mut case = Case::of(3);
    case.snapshot.record.as_mut().unwrap().done = true;
    assert_eq!(case.decision().progress, Some(Progress::Done));
}

#[test]
fn the_tracker_is_told_of_the_highest_pr() {
    let told = [1, 2, 3].map(|count| Case::of(count).decision().progress);
    assert_eq!(
        told,
        [
            Progress::DesignReview,
            Progress::PlanReview,
            Progress::CodeReview
        ]
        .map(Some)
    );
}

#[test]
fn a_pr_that_was_merged_into_a_dead_branch_gets_a_new_one() {
    let mut case = Case::of(2);
    case.merge(DESIGN, Found::OnTrunk);
    case.pr(PLAN).base = "T-1/design".into();
    case.pr(PLAN).state = PrState::Merged { commit: None };
    let steps = case.submit_steps();
    assert!(
        matches!(steps[..], [SubmitStep::Open { .. }]),
        "{}",
        case.next()
    );
}

#[test]
fn an_approval_that_came_too_early_is_explained_once_where_the_forge_still_shows_it() {
    let mut case = Case::of(1);
    case.review(DESIGN, "ann", ReviewState::Approved, "").commit = None;
    assert_eq!(case.do_once(), []);
    case.snapshot.forge.approvals_name_no_commit = true;
    let [Once::Tell { text, .. }, Once::AskAgain { reviewer, .. }] = &case.do_once()[..] else {
        panic!("ann is not told and asked");
    };
    assert!(text.contains("of ann") && text.contains("180 seconds") && reviewer == "ann");
    assert_eq!(case.do_once(), []);
}
