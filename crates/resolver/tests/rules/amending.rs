//! Amendments, slices that change places, edits of the ticket, and what a rebuild is given.

use qrspi_model::*;

use crate::case::*;

const NEW: LayerName = LayerName::Slice(3);

/// The plan has the slices with these numbers in their names.
fn plan(case: &mut Case, order: &[u32]) {
    let slice = |number: &u32| PlannedSlice {
        title: format!("part {number}"),
        layer: Some(LayerName::Slice(*number)),
        ..PlannedSlice::default()
    };
    case.snapshot.plan = PlanFacts::Slices(order.iter().map(slice).collect());
}

fn planned(case: &mut Case, index: usize) -> &mut PlannedSlice {
    let PlanFacts::Slices(slices) = &mut case.snapshot.plan else {
        panic!("there is no plan")
    };
    &mut slices[index]
}

fn documents(case: &mut Case) {
    case.snapshot.documents = Some(Documents {
        commit: commit(4),
        folder: commit(80),
    });
}

/// The approval of `layer` was of an earlier version.
fn change(case: &mut Case, layer: usize) {
    case.pr(layer).reviews[0].commit = Some(commit(40));
}

fn outdated(layer: usize) -> Case {
    Case::approved(4, 4).with(|case| case.facts(layer).outdated = true)
}

#[track_caller]
fn amendment(case: &Case) -> Amend {
    let Action::Amend(amend) = case.decision().action else {
        panic!("{}", case.next())
    };
    amend
}

fn names(case: &mut Case) -> String {
    LayerName::list(case.ledger().layers.iter().map(|layer| &layer.name))
}

fn untested(case: &mut Case) -> Vec<bool> {
    case.ledger().layers.iter().map(|it| it.untested).collect()
}

fn texts(feedback: &[Feedback]) -> Vec<&str> {
    feedback.iter().map(|it| it.text.as_str()).collect()
}

#[test]
fn the_lowest_outdated_layer_is_amended_with_the_feedback_behind_it() {
    let mut case = outdated(SLICE_2).with(documents);
    for layer in [DESIGN, PLAN, SLICE_1] {
        let id = case
            .comment(layer, "bob", &format!("On {layer}."))
            .id
            .clone();
        let other = case.comment(layer, "bob", "Earlier.").id.clone();
        case.ledger().handled.extend([id.clone(), other]);
        case.ledger().layers[layer].revised_for = vec![id];
    }
    change(&mut case, DESIGN);
    change(&mut case, SLICE_1);
    case.comment(SLICE_2, "cat", "Mind the sign.");
    let amend = amendment(&case);
    let reasons: Vec<_> = amend
        .reasons
        .iter()
        .map(|(on, it)| (*on, it.text.as_str()))
        .collect();
    assert_eq!(reasons, [(LayerName::Design, "On 0.")]);
    assert_eq!(texts(&amend.guidance), ["Mind the sign."]);
    let given = amend.given.unwrap();
    assert_eq!((given.folder, given.place), (commit(80), Some(2)));

    case.facts(PLAN).outdated = true;
    assert_eq!(
        amendment(&case).task,
        Task::new(LayerName::Plan, Work::Amend)
    );
    case.snapshot.clone.checked_out = vec![LayerName::Plan];
    assert!(case.next().contains("checked out"));
}

#[test]
fn an_amendment_waits_for_what_is_about_to_change_below_it() {
    let case = outdated(SLICE_2);
    let next = |change: fn(&mut Case)| case.with(change).next();
    assert_eq!(
        next(|case| _ = case.comment(PLAN, "bob", "And.")),
        "answer 1 comment on plan"
    );
    assert_eq!(
        next(|case| _ = case.comment(SLICE_1, "bob", "And.")),
        "bring slice-2 up to date"
    );
    assert_eq!(
        next(|case| case.ledger().layers[SLICE_1].failing = Some("no".into())),
        "mend the failing checks of slice-1"
    );
    assert_eq!(
        next(|case| plan(case, &[1, 3, 2])),
        "run the code step of slice-3"
    );
    assert_eq!(
        next(|case| plan(case, &[1, 2, 3])),
        "bring slice-2 up to date"
    );
}

#[test]
fn only_an_approved_plan_unlocks_a_protected_path() {
    let mut case = outdated(SLICE_2).with(documents);
    planned(&mut case, 1).allows = vec!["ci.yml".into()];
    assert_eq!(amendment(&case).given.unwrap().allows, ["ci.yml"]);
    case.pr(PLAN).reviews[0].state = ReviewState::Lapsed;
    assert!(case.decision().trusts_plan);
    let objected =
        case.with(|case| _ = case.review(PLAN, "bob", ReviewState::ChangesRequested, "No."));
    assert!(!objected.decision().trusts_plan);

    change(&mut case, PLAN);
    case.comment(SLICE_2, "bob", "Well?");
    case.ledger().layers[SLICE_2].untested = true;
    let layer = NAMES[SLICE_2];
    assert_eq!(
        case.decision().action.wait().unwrap().causes[1],
        Cause::Outdated { layer }
    );
    case.ledger().layers[SLICE_2].given = Some(Given {
        folder: commit(79),
        place: Some(2),
        allows: vec!["ci.yml".into()],
    });
    assert_eq!(amendment(&case).given.unwrap().allows, ["ci.yml"]);
}

#[test]
fn building_goes_on_through_an_amendment_but_not_over_anything_else() {
    let case = Case::approved(3, 2);
    let builds = |case: Case| case.decision().action.build().is_some();
    let amended = case.with(|case| change(case, PLAN));
    assert!(builds(amended.clone()));
    assert!(!builds(amended.with(|case| case.pr(PLAN).draft = true)));
    assert!(!builds(
        amended.with(|case| planned(case, 1).allows = vec!["ci.yml".into()])
    ));
    assert!(!builds(case.with(|case| case.pr(PLAN).reviews.clear())));
    assert!(!builds(
        Case::approved(2, 2).with(|case| change(case, PLAN))
    ));
    let waiting = amended.with(|case| {
        planned(case, 0).allows = vec!["ci.yml".into()];
        case.facts(SLICE_1).outdated = true;
    });
    assert!(!builds(waiting));

    let mut requested =
        case.with(|case| case.snapshot.policy.change_request = ChangeRequestMode::Amend);
    let id = requested
        .review(PLAN, "ann", ReviewState::ChangesRequested, "No.")
        .comment
        .id
        .clone();
    assert!(!requested.revision().answer_only);
    requested.ledger().handled.insert(id.clone());
    assert!(!builds(requested.clone()));
    requested.ledger().layers[PLAN].revised_for = vec![id];
    assert!(builds(requested));
}

#[test]
fn an_amendment_records_what_it_follows_and_asks_for_review_only_of_a_change() {
    let given = Some(Given {
        folder: commit(80),
        place: Some(1),
        allows: Vec::new(),
    });
    let same = FinishedAmendment {
        layer: NAMES[SLICE_1],
        version: None,
        given: given.clone(),
        outcome: TaskOutcome::default(),
        reviewers: vec!["ann".into()],
    };
    let after = |amendment: &FinishedAmendment| {
        let mut case = Case::of(4);
        case.ledger().layers[SLICE_1].untested = true;
        case.apply(Change::Amended(amendment.clone()));
        let asks = case
            .ledger()
            .outbox
            .iter()
            .any(|it| matches!(it, OutboxItem::RequestReview { .. }));
        assert_eq!(case.ledger().layers[SLICE_1].given, given);
        (asks, untested(&mut case)[SLICE_1..].to_vec())
    };
    assert_eq!(after(&same), (false, vec![false, false]));
    let changed = FinishedAmendment {
        version: Some(new_version(SLICE_1, 70)),
        ..same
    };
    assert_eq!(after(&changed), (true, vec![false, true]));
}

#[test]
fn a_slice_is_put_in_between_and_what_is_above_it_waits() {
    let mut case = Case::approved(4, 4).with(documents);
    plan(&mut case, &[1, 3, 2]);
    case.comment(SLICE_2, "bob", "Why?");
    case.ledger().layers[SLICE_2].untested = true;
    let build = case.build();
    assert_eq!(
        (build.layer, build.on, &build.span.head),
        (NEW, Some(NAMES[SLICE_1]), &commit(3))
    );

    case.ledger().layers[SLICE_2].untested = false;
    let span = Span {
        base: commit(3),
        head: commit(70),
    };
    case.apply(Change::StepFinished(FinishedStep {
        version: LayerVersion::with_new_content(NEW, span, build.on),
        footing: Footing {
            given: build.given,
            order: case.snapshot.plan.layers().collect(),
        },
        ..finished(SLICE_1, "code")
    }));
    assert_eq!(names(&mut case), "design, plan, slice-1, slice-3, slice-2");
    assert_eq!(
        case.ledger().layers[3].given.as_ref().unwrap().place,
        Some(2)
    );
    assert_eq!(untested(&mut case), [false, false, false, false, true]);
}

#[test]
fn a_dropped_slice_has_its_comments_answered_and_is_then_closed() {
    let mut case = Case::approved(4, 4);
    case.ledger().pipeline.finish = vec![step("sum")];
    case.ledger().layers[SLICE_2].steps.push("sum".into());
    plan(&mut case, &[2]);
    let asked = |layer| {
        case.with(|case| _ = case.comment(layer, "bob", "Why?"))
            .next()
    };
    assert_eq!(asked(SLICE_1), "answer 1 comment on slice-1");
    assert_eq!(asked(SLICE_2), "drop slice-1, as the plan has");
    let checked_out = case.with(|case| case.snapshot.clone.checked_out = vec![NAMES[SLICE_1]]);
    assert!(checked_out.next().contains("checked out"));

    case.apply(Change::Rearranged {
        dropped: vec![NAMES[SLICE_1]],
        order: vec![NAMES[SLICE_2]],
    });
    assert_eq!(names(&mut case), "design, plan, slice-2");
    assert_eq!(untested(&mut case), [false, false, true]);
    assert!(
        case.ledger()
            .outbox
            .contains(&OutboxItem::Close { pr: pr_ref(3) })
    );
    assert_eq!(case.ledger().stale_steps, ["sum"]);
}

#[test]
fn slices_that_change_places_never_have_a_base_that_holds_their_head() {
    let mut case = Case::approved(4, 4);
    plan(&mut case, &[2, 1]);
    assert_eq!(case.next(), "put the slices in the plan's order");
    case.apply(Change::Rearranged {
        dropped: Vec::new(),
        order: vec![NAMES[SLICE_2], NAMES[SLICE_1]],
    });
    case.snapshot.layers.swap(SLICE_1, SLICE_2);
    let base = "T-1/plan".into();
    assert_eq!(
        case.submit_steps(),
        [SubmitStep::Retarget {
            pr: pr_ref(4),
            base
        }]
    );
    case.pr(2).base = "T-1/plan".into();
    case.ledger().outbox.clear();
    assert_eq!(case.next(), "move slice-2, slice-1 onto plan");
}

#[test]
fn what_is_merged_is_neither_moved_nor_dropped() {
    let next = |order: &[u32], layer, found| {
        let mut case = Case::approved(4, 4);
        plan(&mut case, order);
        case.merge(layer, found);
        case.ledger()
            .once
            .insert("stuck-0-plan".into(), Timestamp(0));
        case.next()
    };
    let absorbed = Found::Within(NAMES[SLICE_1]);
    assert!(
        next(&[2], SLICE_2, absorbed).contains("it drops slice-1, into which slice-2 was merged")
    );
    assert!(next(&[2, 1], SLICE_2, absorbed).contains("it reorders the slices"));
    assert_eq!(
        next(&[2], SLICE_2, Found::OnTrunk),
        "drop slice-1, as the plan has"
    );
    assert!(next(&[1], SLICE_2, absorbed).starts_with("test "));
}

#[test]
fn a_summary_is_written_again_when_a_slice_has_changed_however_the_review_stands() {
    let mut case = Case::of(4);
    let writes = Step {
        code: CodeAccess::Write,
        ..step("tidy")
    };
    case.ledger().pipeline.finish = vec![writes, step("sum")];
    let edited = |case: &Case, layer| {
        case.with(|case| case.apply(Change::StepFinished(finished(layer, "other"))))
    };
    assert_eq!(edited(&case, SLICE_2).ledger().stale_steps, [""; 0]);
    case.ledger().layers[SLICE_2]
        .steps
        .extend(["tidy".into(), "sum".into()]);
    assert_eq!(edited(&case, PLAN).ledger().stale_steps, [""; 0]);
    assert_eq!(edited(&case, SLICE_2).ledger().stale_steps, ["sum"]);

    case.ledger().stale_steps = vec!["sum".into()];
    assert_eq!(case.next(), "run the sum step of slice-2");
    case.ledger().layers[SLICE_1].steps.push("sum".into());
    let mut summed = finished(SLICE_2, "sum");
    summed.version = new_version(SLICE_2, 4);
    summed.outcome.message = Some("All".into());
    case.apply(Change::StepFinished(summed));
    let ledger = case.ledger();
    assert_eq!(
        (&ledger.stale_steps[..], ledger.message.as_deref()),
        (&[][..], Some("All"))
    );
    assert_eq!(ledger.layers[SLICE_1].steps, ["code"]);
    assert_eq!(ledger.layers[SLICE_2].steps, ["code", "tidy", "sum"]);
}

#[test]
fn a_slices_own_summary_is_old_after_a_change_unless_it_was_written_anew() {
    let is_old = |was_old, head, has_summary| {
        let mut case = Case::of(3);
        case.ledger().layers[SLICE_1].summary_is_old = was_old;
        let mut step = finished(SLICE_1, "code");
        step.version = new_version(SLICE_1, head);
        step.outcome.has_summary = has_summary;
        case.apply(Change::StepFinished(step));
        case.ledger().layers[SLICE_1].summary_is_old
    };
    assert_eq!(
        [
            is_old(false, 70, false),
            is_old(false, 70, true),
            is_old(false, 3, false),
            is_old(true, 3, false)
        ],
        [true, false, false, true]
    );
}

#[test]
fn an_edit_of_the_ticket_is_feedback_on_the_lowest_layer_once_it_has_settled() {
    let wording = |is_edit| Wording {
        digest: commit(90),
        is_edit,
        since: Timestamp(NOW - 10),
    };
    let mut case = Case::approved(2, 1);
    case.snapshot.wording = Some(wording(false));
    assert_eq!(case.decision().external.wording, Some(commit(90)));
    case.ledger().wordings = vec![commit(89)];
    assert_eq!(
        (case.decision().external.wording, case.next()),
        (None, "plan needs approval".into())
    );

    case.snapshot.wording = Some(wording(true));
    let revision = case.revision();
    assert_eq!(
        (revision.task.layer, revision.wording),
        (LayerName::Design, Some(commit(90)))
    );
    assert_eq!(
        (revision.reviewers, case.decision().external.wording),
        (vec!["ann".to_owned()], None)
    );
    assert_eq!(revision.feedback[0].id.0, "ticket-1-0000090");
    let asked_again = revision.feedback[0].follows_approval.as_ref();
    assert_eq!(asked_again.unwrap().by, "ann");
    let settling = case.with(|case| case.snapshot.policy.settle_seconds = 60);
    assert_eq!(settling.decision().look_again, Some(Timestamp(NOW + 50)));
    let on_plan = settling
        .with(|case| _ = case.comment(PLAN, "bob", "Why?"))
        .revision();
    assert_eq!((on_plan.feedback.len(), on_plan.wording), (1, None));

    (0..2).for_each(|layer| case.ledger().layers[layer].steps.clear());
    assert_eq!(
        case.decision().external.wording,
        Some(commit(90)),
        "nothing went by the old words"
    );
    case.snapshot.record = None;
    assert_eq!(case.decision().external.wording, Some(commit(90)));
}

#[test]
fn a_rebuild_is_given_the_request_the_guidance_and_what_was_said_on_its_pr() {
    let mut case = Case::approved(4, 1);
    plan(&mut case, &[1, 2]);
    case.review(PLAN, "ann", ReviewState::Approved, "Small.");
    case.review(SLICE_2, "bob", ReviewState::Approved, "Fine.");
    case.comment(SLICE_2, "bob", "/approve");
    case.review(SLICE_2, "cat", ReviewState::ChangesRequested, "Leaks.");
    case.thread(SLICE_2, "bob", "Here.");
    case.review(PLAN, "bob", ReviewState::ChangesRequested, "No.");
    let Action::Reset(reset) = case.decision().action else {
        panic!("{}", case.next())
    };
    let (name, old) = &reset.replaced[0];
    assert_eq!((*name, &*old.title), (NAMES[SLICE_2], "part 2"));
    assert_eq!(texts(&old.feedback), ["Small.", "Leaks.", "Here.", "No."]);

    case.ledger().replaced.extend(reset.replaced.clone());
    case.ledger().layers.truncate(2);
    case.snapshot.layers.truncate(2);
    case.review(PLAN, "bob", ReviewState::Approved, "Better.");
    assert_eq!(texts(&case.build().guidance), ["Small.", "No.", "Better."]);
    planned(&mut case, 0).title = "part 2".into();
    assert_eq!(
        texts(&case.build().guidance),
        ["Small.", "Leaks.", "Here.", "No.", "Better."]
    );
}

#[test]
fn the_stack_meets_trunk_at_the_commit_that_a_person_brought_into_a_layer() {
    let mut case = Case::approved(4, 4).with(Case::move_trunk);
    case.facts(SLICE_2).newer_trunk = Some(commit(45));
    let restack = |case: &Case| match case.decision().action {
        Action::Restack(restack) => (restack.onto, restack.moves.len()),
        other => panic!("{other}"),
    };
    case.facts(SLICE_1).span.base = commit(30);
    assert_eq!(restack(&case), (commit(45), 4));
    case.facts(DESIGN).span.base = commit(45);
    assert_eq!(restack(&case), (commit(2), 2));
}

#[test]
fn a_failing_slice_catches_up_with_trunk_before_its_first_repair() {
    let failing = |layer: usize| {
        let mut case = Case::approved(4, 4).with(Case::move_trunk);
        case.ledger().layers[layer].failing = Some("no".into());
        case
    };
    let name = |case: &Case| case.decision().action.name();
    assert_eq!(
        [name(&failing(SLICE_2)), name(&failing(PLAN))],
        ["restack", "revise"]
    );
    let mut tried = failing(SLICE_2);
    tried.attempt(&Task::new(NAMES[SLICE_2], Work::Repair), 1);
    assert_eq!(name(&tried), "revise");
    tried.comment(SLICE_2, "bob", "Try again.");
    assert_eq!(name(&tried), "restack");
}

#[test]
fn a_rebuild_keeps_the_words_of_approvals_that_a_change_request_has_replaced() {
    let mut case = Case::approved(3, 2);
    case.review(PLAN, "bob", ReviewState::Approved, "Keep it small.");
    case.review(
        PLAN,
        "bob",
        ReviewState::Commented,
        "/approve\n\nAnd plain.",
    );
    let stranger = case.review(PLAN, "eve", ReviewState::Approved, "Mine.");
    stranger.comment.author.can_write = false;
    case.review(PLAN, "bob", ReviewState::ChangesRequested, "No.");
    let Action::Reset(reset) = case.decision().action else {
        panic!("{}", case.next())
    };
    let said = reset.replaced[0].1.feedback.iter().map(|it| &it.text);
    assert_eq!(
        Vec::from_iter(said),
        ["Keep it small.", "And plain.", "No."]
    );
}
