//! A whole landing never slips past trunk's rules on approvals.

use qrspi_model::*;

use crate::case::*;

/// Ann has approved every layer, and the landing's head is in the top PR.
fn offered(rules: TrunkRules) -> Case {
    let mut case = Case::approved(4, 4)
        .with(|case| *case.rules() = rules)
        .tested();
    case.offer(Route::TopPr, 70);
    case
}

fn needing(approvals: u32) -> TrunkRules {
    TrunkRules {
        approvals,
        ..TrunkRules::default()
    }
}

fn owned(layer: usize, owners: &[&str]) -> Case {
    let mut case = offered(TrunkRules {
        code_owners: true,
        ..TrunkRules::default()
    });
    let owners = owners.iter().map(|it| it.to_string()).collect();
    case.landing_facts()
        .owners
        .insert(NAMES[layer], vec![owners]);
    case
}

/// Has `login` approve a layer's own head, before the landing.
fn approve_layer(case: &mut Case, layer: usize, login: &str) {
    case.review(layer, login, ReviewState::Approved, "").commit = Some(commit(layer + 1));
}

fn approve_landing(case: &mut Case, login: &str) {
    case.review(SLICE_2, login, ReviewState::Approved, "")
        .comment
        .at = Timestamp(NOW + 5);
}

fn block(case: &mut Case) {
    case.pr(SLICE_2).mergeability = Mergeability::Blocked("a rule".into());
}

/// What trunk's rules lack, and who is asked for it.
fn lacks(case: &Case) -> Option<(String, Vec<String>)> {
    case.causes(SLICE_2)
        .into_iter()
        .find_map(|cause| match cause {
            Cause::NeedsLandingApproval { why, from, .. } => Some((why, from)),
            _ => None,
        })
}

fn asks(why: &str, from: &[&str]) -> Option<(String, Vec<String>)> {
    let from = from.iter().map(|it| it.to_string()).collect();
    Some((format!("main requires {why}"), from))
}

#[test]
fn dismissed_approvals_cost_one_more_of_the_whole_and_it_is_asked_for_once() {
    let mut case = offered(needing(1));
    assert_eq!(lacks(&case), None);
    (0..4).for_each(|layer| case.pr(layer).reviews[0].state = ReviewState::Lapsed);
    block(&mut case);
    assert_eq!(lacks(&case), asks("1 approval of what is merged", &["ann"]));
    assert!(!case.decision().layers[SLICE_2].approved);
    let behind = case.with(|case| {
        case.move_trunk();
        case.pr(SLICE_2).mergeability = Mergeability::Behind;
    });
    assert_eq!(
        behind.tested().decision().action.name(),
        "land",
        "nobody is asked to approve a head that must be replaced"
    );
    for not_yet in [
        case.with(|case| case.pr(PLAN).reviews.clear()),
        case.with(|case| _ = case.check(SLICE_2, CheckState::Failed)),
    ] {
        assert_eq!(not_yet.submit_steps(), []);
    }

    case.check(SLICE_2, CheckState::Pending);
    assert!(
        matches!(&case.do_once()[..], [Once::AskForLanding { reviewers, .. }] if *reviewers == ["ann"])
    );
    case.review(SLICE_2, "somebot", ReviewState::Lapsed, "");
    assert_eq!(case.do_once(), []);
    case.review(SLICE_2, "ann", ReviewState::Lapsed, "");
    assert_eq!(
        case.do_once().len(),
        1,
        "an approval that was given meanwhile has lapsed too"
    );
    approve_landing(&mut case, "ann");
    assert_eq!(lacks(&case), None);
}

#[test]
fn approvals_of_the_top_layer_do_not_stand_for_the_others() {
    let mut case = offered(needing(2));
    approve_layer(&mut case, SLICE_2, "bob");
    assert_eq!(lacks(&case), asks("2 approvals of design", &["ann", "bob"]));
    let twice = case.with(|case| approve_landing(case, "ann"));
    assert_eq!(lacks(&twice), asks("2 approvals of design", &["bob"]));
    assert_eq!(lacks(&case.with(|case| approve_landing(case, "bob"))), None);
    (0..3).for_each(|layer| approve_layer(&mut case, layer, "bob"));
    assert_eq!(lacks(&case), None);
}

#[test]
fn an_approval_that_the_forge_moved_to_the_landing_is_not_one_of_the_whole() {
    let mut case = offered(needing(2));
    case.snapshot.forge.moves_approvals = true;
    case.pr(SLICE_2).force_pushes.push(ForcePush {
        at: Timestamp(NOW),
        before: Some(commit(4)),
        after: Some(commit(70)),
    });
    let moved = case.with(|case| _ = case.review(SLICE_2, "bob", ReviewState::Approved, ""));
    assert!(lacks(&moved).is_some());
    assert_eq!(lacks(&case.with(|case| approve_landing(case, "bob"))), None);
}

#[test]
fn only_those_whom_trunk_is_known_to_count_are_counted() {
    let mut case = offered(TrunkRules {
        may_list_approvers: true,
        ..needing(1)
    });
    assert_eq!(
        lacks(&case),
        asks("1 approval, from those whom it counts, of design", &["ann"])
    );
    case.landing_facts().counted_approvers = vec!["Ann".into()];
    assert_eq!(lacks(&case), None);
}

#[test]
fn an_owner_approves_the_layer_with_their_files_or_else_the_whole() {
    let mut case = owned(SLICE_1, &["bob", "owner@example.com"]);
    approve_layer(&mut case, SLICE_2, "bob");
    assert_eq!(
        lacks(&case),
        asks("a code owner's approval of slice-1", &["ann", "bob"])
    );
    assert_eq!(
        lacks(&case.with(|case| approve_layer(case, SLICE_1, "bob"))),
        None
    );
    assert_eq!(lacks(&case.with(|case| approve_landing(case, "bob"))), None);

    let mut team = owned(SLICE_1, &["org/db"]);
    team.snapshot
        .teams
        .insert("org/db".into(), vec!["cy".into()]);
    approve_layer(&mut team, SLICE_2, "cy");
    assert_eq!(
        lacks(&team),
        asks(
            "a code owner's approval of slice-1",
            &["ann", "cy", "org/db"]
        )
    );
    approve_layer(&mut team, SLICE_1, "cy");
    assert_eq!(lacks(&team), None);
}

#[test]
fn an_owner_whom_the_forge_waits_for_is_asked() {
    let why = "a code owner's approval of what is merged";
    let case = owned(SLICE_1, &["bob"]);
    assert_eq!(lacks(&case), None, "the forge's own check is sound here");
    assert_eq!(lacks(&case.with(block)), asks(why, &["ann", "bob"]));

    let mut unknown = owned(SLICE_1, &["org/hidden"]).with(block);
    assert_eq!(lacks(&unknown), None);
    unknown.pr(SLICE_2).reviews[0].state = ReviewState::Lapsed;
    assert_eq!(lacks(&unknown), asks(why, &["ann", "org/hidden"]));
}

#[test]
fn nothing_merges_on_an_approval_that_the_forge_may_be_about_to_dismiss() {
    let mut case = offered(TrunkRules {
        may_dismiss_late: true,
        ..needing(1)
    });
    case.snapshot.forge.has_checks = false;
    let waits_until = |case: &Case, now| {
        case.with(|case| case.snapshot.now = Timestamp(now))
            .decision()
            .look_again
    };
    assert_eq!(waits_until(&case, NOW + 14), Some(Timestamp(NOW + 15)));
    assert_eq!(waits_until(&case, NOW + 15), None);
    assert_eq!(
        waits_until(&case.with(|case| approve_landing(case, "ann")), NOW),
        None
    );
    assert_eq!(
        waits_until(
            &case.with(|case| case.rules().may_dismiss_late = false),
            NOW
        ),
        None
    );

    for (noted_at, until) in [(NOW + 10, NOW + 25), (NOW + 900, NOW + 75)] {
        let push = ForcePush {
            at: Timestamp(noted_at),
            before: Some(commit(4)),
            after: Some(commit(70)),
        };
        let noted = case.with(|case| case.pr(SLICE_2).force_pushes.push(push));
        assert_eq!(waits_until(&noted, NOW), Some(Timestamp(until)));
    }
}

#[test]
fn an_owners_approval_of_an_earlier_version_of_the_top_layer_stands_for_nothing() {
    let mut case = owned(SLICE_1, &["bob"]);
    case.review(SLICE_2, "bob", ReviewState::Approved, "")
        .commit = Some(commit(40));
    assert_eq!(
        lacks(&case),
        asks("a code owner's approval of slice-1", &["ann", "bob"])
    );
}

#[test]
fn an_approval_from_before_the_landing_never_becomes_one_of_the_whole() {
    let mut case = Case::approved(4, 4);
    case.snapshot.forge.moves_approvals = true;
    case.rules().approvals = 2;
    approve_layer(&mut case, SLICE_2, "bob");
    let mut case = case.tested();
    case.offer(Route::Squash, 70);
    case.move_trunk();
    case.pr(SLICE_2).mergeability = Mergeability::Behind;
    approve_landing(&mut case, "cy");
    case.offer(Route::Squash, 71);
    case.pr(SLICE_2).reviews[1].commit = Some(commit(71));
    assert_eq!(lacks(&case), None, "Ann's and Cy's are enough");
    case.pr(SLICE_2).reviews.pop();
    assert!(lacks(&case).is_some());
}

#[test]
fn a_pr_that_is_merged_as_it_is_needs_an_approval_that_trunk_is_known_to_count() {
    let mut case = Case::approved(4, 4).in_layers();
    *case.rules() = needing(2);
    let mut case = case.tested();
    assert_eq!(case.next(), "merge design", "the forge sees to this rule");
    *case.rules() = TrunkRules {
        may_list_approvers: true,
        ..needing(1)
    };
    assert_eq!(case.do_once().len(), 1);
    assert!(
        case.next()
            .starts_with("main requires 1 approval, from those whom it counts,")
    );
    case.landing_facts().counted_approvers = vec!["ann".into()];
    assert_eq!(case.next(), "merge design");
}

#[test]
fn an_owner_who_has_approved_the_layer_is_enough() {
    let mut case = owned(SLICE_1, &["ann"]);
    approve_layer(&mut case, SLICE_2, "bob");
    assert_eq!(lacks(&case), None);
}

#[test]
fn an_approval_in_the_second_of_the_offer_is_of_the_whole() {
    let mut case = offered(needing(2));
    case.snapshot.forge.moves_approvals = true;
    case.pr(SLICE_2).force_pushes.push(ForcePush {
        at: Timestamp(NOW + 5),
        before: Some(commit(4)),
        after: Some(commit(70)),
    });
    case.facts(SLICE_2)
        .versions
        .insert(commit(4), version(true, 0, 3));
    approve_landing(&mut case, "bob");
    assert_eq!(lacks(&case), None);
}
