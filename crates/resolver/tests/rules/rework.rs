//! Resets, restacks and revisions.

use qrspi_model::*;

use crate::case::*;

#[test]
fn a_reset_keeps_what_a_person_merged_unless_what_they_merged_it_into_goes() {
    let discarded = |layer, found| {
        let mut case = Case::of(4).with(|case| case.merge(layer, found));
        case.review(DESIGN, "ann", ReviewState::ChangesRequested, "No.");
        let Action::Reset(reset) = case.decision().action else {
            panic!("{}", case.next())
        };
        reset
            .discard
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(discarded(PLAN, Found::OnTrunk), "slice-2 slice-1");
    assert_eq!(
        discarded(PLAN, Found::Within(LayerName::Design)),
        "slice-2 slice-1"
    );
    assert_eq!(
        discarded(SLICE_1, Found::Within(LayerName::Plan)),
        "slice-2 slice-1 plan"
    );
}

#[test]
fn a_retargeted_layer_gets_a_new_head_unless_a_person_has_rebased_it() {
    let mut case = Case::of(2).with(Case::move_trunk);
    case.merge(DESIGN, Found::OnTrunk);
    case.facts(PLAN).base_on_trunk = true;
    assert_eq!(case.next(), "move plan onto trunk");
    case.push(PLAN, 0);
    case.facts(PLAN).span.base = commit(50);
    assert_eq!(case.next(), "plan needs approval");
}

#[test]
fn only_a_bots_comment_under_later_work_is_only_answered_and_all_who_have_had_a_say_are_asked_again()
 {
    let mut case = Case::approved(2, 1);
    case.snapshot.policy.reviewers = vec!["cat".into()];
    case.snapshot.policy.trusted_bots = vec!["lintbot".into()];
    let is_only_answered = |layer| {
        case.with(|case| _ = case.comment(layer, "lintbot", "Hm."))
            .revision()
            .answer_only
    };
    assert_eq!([DESIGN, PLAN].map(is_only_answered), [true, false]);
    case.comment(DESIGN, "bob", "Why?");
    let Revise {
        answer_only,
        task,
        reviewers,
        ..
    } = case.revision();
    assert_eq!(
        (answer_only, task.work, reviewers.join(" ")),
        (false, Work::Revise, "ann bob cat".into())
    );
}

#[test]
fn a_revision_waits_for_new_comments_to_settle() {
    let mut case = Case::of(1);
    case.snapshot.policy.settle_seconds = 60;
    case.comment(DESIGN, "ann", "Why?").at = Timestamp(990);
    assert_eq!(case.decision().look_again, Some(Timestamp(1050)));
}

#[test]
fn attempts_are_renewed_by_a_persons_new_words_or_new_content_and_by_nothing_else() {
    let mut said = Case::of(1).with(|case| _ = case.comment(DESIGN, "ann", "Why?"));
    assert_eq!(
        said.decision().external,
        ExternalChanges {
            heard: vec![FeedbackId("1".into())],
            renews: true,
            ..ExternalChanges::default()
        }
    );
    said.ledger().heard.insert(FeedbackId("1".into()));
    assert_eq!(said.decision().external, ExternalChanges::default());

    let pushed = Case::of(1).with(|case| case.push(DESIGN, 0));
    let rebased = pushed.with(|case| case.facts(DESIGN).content = commit(1));
    assert_eq!(
        [pushed, rebased]
            .map(|case| case.decision().external)
            .map(|news| (news.pushed.len(), news.renews)),
        [(1, true), (1, false)]
    );
}

#[test]
fn a_reviewer_can_be_told_what_a_change_request_would_discard() {
    let mut case = Case::approved(4, 2);
    let discarded = |case: &Case, layer: usize| {
        qrspi_resolver::discarded_by_change_request(&case.snapshot, NAMES[layer])
    };
    assert_eq!(discarded(&case, PLAN), NAMES[SLICE_1..=SLICE_2]);
    assert_eq!(discarded(&case, SLICE_1), []);
    case.snapshot.policy.change_request = ChangeRequestMode::Amend;
    assert_eq!(discarded(&case, PLAN), []);
}
