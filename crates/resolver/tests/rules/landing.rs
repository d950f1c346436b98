//! Merging, and what follows it.

use qrspi_model::*;

use crate::case::*;

#[test]
fn a_queued_pr_is_taken_back_on_an_objection_or_a_pause() {
    let queued =
        Case::approved(4, 4).with(|case| case.pr(DESIGN).mergeability = Mergeability::Queued);
    let dequeue = [SubmitStep::Dequeue {
        pr: PrRef {
            number: 1,
            id: None,
            url: None,
        },
    }];
    assert_eq!(queued.next(), "design is in the merge queue");
    assert_eq!(
        queued
            .with(|case| _ = case.review(DESIGN, "bob", ReviewState::ChangesRequested, "No."))
            .submit_steps(),
        dequeue
    );
    assert_eq!(
        queued
            .with(|case| case.ledger().paused = true)
            .submit_steps(),
        dequeue
    );
}

#[test]
fn a_refused_merge_is_tried_again_once_the_approvals_change() {
    let mut case = Case::approved(4, 4).in_layers().tested();
    case.ledger().layers[DESIGN].refused = Some(Refusal {
        head: commit(1),
        approvals: vec![FeedbackId("1".into())],
        why: "no".into(),
    });
    assert_eq!(case.do_once().len(), 1, "reviewers are told");
    assert!(case.next().starts_with("the forge refused to merge design"));
    case.review(DESIGN, "bob", ReviewState::Approved, "");
    assert_eq!(case.next(), "merge design");
}

#[test]
fn a_stack_catches_up_for_the_forge_only_when_it_would_land() {
    let behind = |case: Case| {
        case.in_layers()
            .with(Case::move_trunk)
            .with(|case| case.pr(DESIGN).mergeability = Mergeability::Behind)
    };
    assert_eq!(
        Case::approved(4, 4)
            .in_layers()
            .with(Case::move_trunk)
            .tested()
            .next(),
        "merge design"
    );
    assert_eq!(
        behind(Case::approved(4, 3)).next(),
        "slice-2 needs approval"
    );
    assert_eq!(
        behind(Case::approved(4, 4)).next(),
        "move design onto trunk"
    );
}

#[test]
fn a_branch_that_moved_after_its_merge_is_deleted_only_if_that_was_our_own_restack() {
    let mut case = Case::of(4);
    (0..4).for_each(|layer| case.merge(layer, Found::OnTrunk));
    for (layer, content) in [(DESIGN, 1), (PLAN, 70)] {
        let revisions = &mut case.ledger().layers[layer].revisions;
        revisions.push(Revision {
            span: Span {
                base: commit(50),
                head: commit(70),
            },
            content: commit(content),
            ..revisions[0].clone()
        });
        case.facts(layer).branch = Some(commit(70));
    }
    case.facts(SLICE_1).branch = Some(commit(80));
    case.pr(SLICE_1).state = PrState::Open;
    case.pr(SLICE_2).state = PrState::Open;
    let close = vec![PrRef {
        number: 4,
        id: None,
        url: None,
    }];
    assert_eq!(
        case.decision().action,
        Action::Cleanup {
            branches: vec![(NAMES[DESIGN], commit(70)), (NAMES[SLICE_2], commit(4))],
            close
        }
    );
}

#[test]
fn a_done_ticket_still_shows_its_layers_and_who_approved() {
    let mut case = Case::of(2);
    case.ledger().layers[DESIGN].approvers = vec!["ann".into()];
    case.snapshot.record.as_mut().unwrap().done = true;
    assert_eq!(
        Vec::from_iter(case.decision().layers.iter().map(|layer| layer.approved)),
        [true, false]
    );
}

#[test]
fn layers_that_land_one_by_one_are_moved_only_when_their_turn_comes() {
    let mut case = Case::approved(4, 4).in_layers();
    case.merge(DESIGN, Found::OnTrunk);
    case.move_trunk();
    assert_eq!(case.next(), "move plan onto trunk");
    let all = "move plan, slice-1, slice-2 onto trunk";
    for case in [
        case.with(|case| case.snapshot.policy.landing = LandingMode::Whole),
        case.with(|case| case.pr(SLICE_2).reviews.clear()),
        case.with(|case| case.facts(SLICE_2).conflicts_with_trunk = true),
        case.with(|case| case.pr(PLAN).native_stack = vec![2, 3]),
    ] {
        assert_eq!(case.next(), all);
    }

    let span = Span {
        base: commit(50),
        head: commit(60),
    };
    let moved = vec![LayerVersion {
        layer: NAMES[PLAN],
        span: span.clone(),
        content: commit(2),
        on: None,
    }];
    case.apply(Change::Restacked {
        onto: "main".into(),
        moved,
        conflict: None,
    });
    case.ledger().outbox.clear();
    case.push(PLAN, 0);
    let facts = case.facts(PLAN);
    facts.span = span;
    facts.content = commit(2);
    facts.base_on_trunk = true;
    facts.versions.insert(commit(2), version(true, 0, 1));
    assert_eq!(case.tested().next(), "merge plan");
}
