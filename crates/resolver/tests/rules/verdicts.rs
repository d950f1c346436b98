//! Whose word counts, and what an approval covers.

use qrspi_model::*;

use crate::case::*;

fn lost(case: &Case) -> Option<Lost> {
    case.causes(DESIGN).iter().find_map(|cause| {
        if let Cause::NeedsApproval { lost, .. } = cause {
            *lost
        } else {
            None
        }
    })
}

fn is_approved(case: &Case) -> bool {
    case.decision().layers[DESIGN].approved
}

fn solo(count: usize) -> Case {
    Case::of(count).with(|case| {
        case.snapshot.policy.solo = true;
        let me = case.words("me", "").author;
        (0..count).for_each(|layer| case.pr(layer).author = me.clone());
    })
}

#[test]
fn an_approval_that_the_forge_dismissed_says_whether_the_content_changed() {
    let lapsed = Case::of(1)
        .in_layers()
        .with(|case| _ = case.review(DESIGN, "ann", ReviewState::Lapsed, ""));
    assert_eq!(
        [
            lost(&lapsed),
            lost(&lapsed.with(|case| case.push(DESIGN, 0)))
        ],
        [Some(Lost::Lapsed), Some(Lost::Changed)]
    );
}

#[test]
fn a_layer_is_approved_with_enough_approvals_and_no_change_request() {
    let objected = Case::approved(1, 1)
        .with(|case| _ = case.review(DESIGN, "bob", ReviewState::ChangesRequested, "No."));
    assert_eq!(
        [&Case::of(1), &Case::approved(1, 1), &objected].map(is_approved),
        [false, true, false]
    );
}

#[test]
fn only_those_who_can_still_help_are_waited_for() {
    let mut case = Case::approved(1, 1);
    case.snapshot.policy.approvals = 2;
    case.snapshot.policy.reviewers = ["ann", "bob", "ourbot"].map(String::from).into();
    assert_eq!(case.next(), "design needs approval from bob");
    case.snapshot
        .policy
        .approvers
        .insert(Stage::Design, vec!["ann".into(), "cat".into()]);
    assert_eq!(case.next(), "design needs approval from cat");
}

#[test]
fn an_author_with_nobody_to_approve_is_told_so() {
    let mut alone = solo(2);
    alone.snapshot.policy.solo = false;
    alone.pr(DESIGN).author.is_viewer = true;
    alone.review(DESIGN, "me", ReviewState::Commented, "");
    let is_told = |case: &Case| {
        case.causes(DESIGN).contains(&Cause::SelfReview {
            layer: LayerName::Design,
        })
    };
    assert!(is_told(&alone));
    assert!(is_told(&alone.with(
        |case| _ = case.review(PLAN, "abot", ReviewState::Approved, "")
    )));
    assert!(!is_told(&alone.with(
        |case| _ = case.review(PLAN, "ann", ReviewState::Approved, "")
    )));
    assert!(!is_told(
        &alone.with(|case| case.pr(DESIGN).requested.push("ann".into()))
    ));
    assert!(!is_told(
        &alone.with(|case| case.snapshot.policy.reviewers.push("ann".into()))
    ));
    assert!(!is_told(
        &alone.with(|case| case.snapshot.policy.solo = true)
    ));
    assert!(
        !is_told(&alone.with(|case| case.pr(DESIGN).author.is_viewer = false))
            && !is_told(&Case::of(1))
    );
}

#[test]
fn a_solo_approval_with_no_head_is_told_what_it_lacks_whoever_else_approves() {
    let mut case = solo(1);
    case.snapshot.policy.approvals = 2;
    case.review(DESIGN, "ann", ReviewState::Approved, "");
    case.comment(DESIGN, "me", "/approve");
    assert_eq!(lost(&case), Some(Lost::NoHead));
}

#[test]
fn a_solo_verdict_can_be_spelled_without_a_slash() {
    let lost_after = |text| lost(&solo(1).with(|case| _ = case.comment(DESIGN, "me", text)));
    assert_eq!(lost_after("Qrspi approve"), Some(Lost::NoHead));
    assert_eq!(lost_after("qrspi approves"), None);
    assert_eq!(lost_after("approve"), None);
}

#[test]
fn solo_verdicts_follow_their_times_and_comments_in_one_second_keep_their_order() {
    let approve =
        |case: &mut Case, at| case.comment(DESIGN, "me", "/approve 0000001").at = Timestamp(at);
    let by_review = solo(1).with(|case| {
        case.review(DESIGN, "me", ReviewState::Commented, "/request-changes")
            .comment
            .at = Timestamp(5)
    });
    assert_eq!(
        [4, 5, 6].map(|at| is_approved(&by_review.with(|case| approve(case, at)))),
        [false, false, true]
    );
    let by_comment =
        solo(1).with(|case| case.comment(DESIGN, "me", "/request-changes").at = Timestamp(5));
    assert!(is_approved(&by_comment.with(|case| approve(case, 5))));

    let mut tied = solo(1);
    tied.review(DESIGN, "me", ReviewState::Commented, "/approve\nFirst.")
        .comment
        .at = Timestamp(5);
    tied.comment(DESIGN, "me", "/approve 0000001\nSecond.").at = Timestamp(5);
    assert_eq!(tied.build().guidance[0].text, "Second.");
}

#[test]
fn a_typed_change_request_is_a_verdict_from_a_solo_author_and_a_comment_from_anybody_else() {
    let kinds = |case: Case, login| {
        let feedback = case
            .with(|case| _ = case.comment(DESIGN, login, "/request-changes No."))
            .revision()
            .feedback;
        Vec::from_iter(feedback.into_iter().map(|feedback| feedback.kind))
    };
    assert_eq!(
        [kinds(solo(1), "me"), kinds(solo(1), "ann")],
        [[FeedbackKind::ChangeRequest], [FeedbackKind::Comment]]
    );
}

#[test]
fn a_moved_approval_does_not_cover_a_commit_that_came_after_it() {
    let committed = |at| {
        Case::of(1).with(|case| {
            case.snapshot.forge.moves_approvals = true;
            case.push(DESIGN, at);
            case.facts(DESIGN)
                .versions
                .insert(commit(1), version(false, 0, 0));
            case.review(DESIGN, "ann", ReviewState::Approved, "")
                .comment
                .at = Timestamp(5);
        })
    };
    assert_eq!(
        [4, 5, 6].map(|at| is_approved(&committed(at))),
        [true, true, false]
    );
    // A forge moves an approval onto a merge, so one in the review's own second is in doubt.
    let merged = |at| {
        committed(at).with(|case| {
            case.facts(DESIGN)
                .versions
                .get_mut(&commit(60))
                .unwrap()
                .is_merge = true
        })
    };
    assert_eq!(
        [4, 5, 6].map(|at| is_approved(&merged(at))),
        [true, false, false]
    );
}

#[test]
fn a_moved_approval_counts_if_every_head_that_it_may_have_been_of_has_the_present_content() {
    // It was given at 5, and now names commit 70, which a push put in place of the present head.
    let counts = |(at, is_after_known, has_same_content): (i64, bool, bool)| {
        let mut case = Case::of(1);
        case.snapshot.forge.moves_approvals = true;
        case.facts(DESIGN)
            .versions
            .insert(commit(70), version(has_same_content, 0, 0));
        let review = case.review(DESIGN, "ann", ReviewState::Approved, "");
        review.comment.at = Timestamp(5);
        review.commit = Some(commit(70));
        let push = ForcePush {
            at: Timestamp(at),
            before: Some(commit(1)),
            after: is_after_known.then(|| commit(70)),
        };
        is_approved(&case.with(|case| case.pr(DESIGN).force_pushes.push(push)))
    };
    assert_eq!(
        [
            (6, true, false),
            (5, true, false),
            (6, false, false),
            (5, true, true)
        ]
        .map(counts),
        [true, false, false, true]
    );
}

#[test]
fn a_trusted_bots_change_request_is_a_comment_that_renews_nothing() {
    let mut case = Case::of(1);
    case.snapshot.policy.trusted_bots = vec!["lintbot".into()];
    case.review(DESIGN, "lintbot", ReviewState::ChangesRequested, "No.");
    let revise = case.revision();
    assert_eq!(
        (revise.task.work, revise.feedback[0].kind, revise.reviewers),
        (Work::Repair, FeedbackKind::BotComment, vec![])
    );
    assert_eq!(case.decision().external, ExternalChanges::default());
}

#[test]
fn a_thread_is_shown_with_what_was_said_before_and_a_marker_is_ours_only_from_our_accounts() {
    let mut case = Case::of(1);
    case.pr(DESIGN).author = case.words("otherbot", "").author;
    let ours = ["ourbot", "otherbot", "bob", "strangebot"]
        .map(|login| case.words(login, &marked("key", login)));
    let comments = ours
        .into_iter()
        .chain([case.words("ann", "Why?")])
        .collect();
    case.pr(DESIGN).threads.push(Thread {
        anchor: Default::default(),
        id: ThreadId("t".into()),
        path: "a".into(),
        line: Some(2),
        resolved: false,
        comments,
    });
    let earlier = ["ourbot", "otherbot", "bob"]
        .map(|text| ("qrspi".into(), text.into()))
        .into();
    let threads: Vec<_> = case
        .revision()
        .feedback
        .into_iter()
        .map(|feedback| feedback.thread)
        .collect();
    assert_eq!(
        threads,
        [Some(ThreadContext {
            id: ThreadId("t".into()),
            place: "a:2".into(),
            earlier
        })]
    );
}
