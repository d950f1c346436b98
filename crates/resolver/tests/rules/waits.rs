//! What holds a ticket, who is told, and when to look again.

use qrspi_model::*;

use crate::case::*;

fn reason(case: &Case) -> Option<Reason> {
    case.decision().action.wait().map(|wait| wait.reason)
}

fn red_trunk(case: &mut Case) {
    case.ledger().red_trunk = Some(RedTrunk {
        commit: commit(0),
        problem: "no".into(),
        overruled: false,
    });
}

#[test]
fn facts_that_disagree_open_no_gate_and_are_read_again_soon() {
    let ready = Case::approved(4, 4);
    for case in [
        ready.with(|case| case.pr(PLAN).head = commit(70)),
        ready.with(|case| case.pr(DESIGN).state = PrState::Merged { commit: None }),
        ready.with(|case| {
            (case.ledger().layers[SLICE_2].name, case.facts(SLICE_2).name) =
                (NAMES[SLICE_1], NAMES[SLICE_1])
        }),
    ] {
        assert_eq!(
            (reason(&case), case.decision().look_again),
            (Some(Reason::Incomplete), Some(Timestamp(NOW + 2)))
        );
    }
    assert_eq!(
        ready
            .with(|case| _ = case.check(SLICE_1, CheckState::Pending))
            .decision()
            .look_again,
        Some(Timestamp(NOW + 300))
    );
}

#[test]
fn a_need_that_reviewers_would_not_see_is_told_on_the_top_pr_once() {
    let planned = Case::approved(2, 2);
    for (mut case, words) in [
        (
            planned.with(|case| case.snapshot.plan = PlanFacts::Slices(Vec::new())),
            "the plan can't be read",
        ),
        (
            planned.with(|case| case.ledger().spend.runs = 100),
            "its budget of 100 agent runs is spent",
        ),
        (planned.with(red_trunk), "trunk itself fails"),
    ] {
        let told = case.do_once();
        assert!(
            matches!(&told[..], [Once::Tell { pr, text }] if pr.number == 2 && text.contains(words)),
            "{told:?}"
        );
        assert!(case.next().starts_with(words), "{}", case.next());
    }
}

#[test]
fn a_stack_on_a_red_trunk_catches_up_as_soon_as_trunk_moves() {
    assert_eq!(
        Case::approved(3, 2)
            .with(red_trunk)
            .with(Case::move_trunk)
            .next(),
        "move design, plan, slice-1 onto trunk"
    );
}

#[test]
fn another_clones_lease_hides_no_wait_for_review_but_makes_spent_attempts_mean_nothing_yet() {
    let leased = |case: &mut Case| {
        case.ledger().lease = Some(Lease {
            worker: "other".into(),
            until: Timestamp(NOW + 1),
        })
    };
    let mut spent = Case::approved(1, 1);
    spent.attempt(
        &Task {
            layer: LayerName::Plan,
            work: Work::Step("plan".into()),
        },
        3,
    );
    spent.do_once();
    assert_eq!(
        [
            reason(&Case::of(1).with(leased)),
            reason(&spent.with(leased))
        ],
        [Some(Reason::Review), Some(Reason::Busy)]
    );
}

#[test]
fn a_checked_out_branch_holds_only_what_would_move_it() {
    let mut case = Case::of(2);
    case.snapshot.clone.checked_out = vec![LayerName::Design, LayerName::Plan];
    case.snapshot.policy.trusted_bots = vec!["lintbot".into()];
    assert_eq!(
        case.with(|case| _ = case.comment(DESIGN, "lintbot", "Why?"))
            .next(),
        "answer 1 comment on design"
    );
    case.review(DESIGN, "ann", ReviewState::ChangesRequested, "No.");
    assert!(
        case.next()
            .starts_with("the branch of plan must move, but it is checked out")
    );
}

#[test]
fn a_blocked_command_holds_a_slice_until_its_time_is_up() {
    let next = |until| {
        let mut case = Case::approved(2, 2);
        case.snapshot.clone.blocked_command = Some(BlockedCommand {
            problem: "mend the hook".into(),
            until: Timestamp(until),
        });
        let is_on_pr = |text: &String| text.contains("hook");
        let texts = told(&mut case);
        assert_eq!(texts.len(), usize::from(until > NOW));
        assert!(!texts.iter().any(is_on_pr));
        case.next()
    };
    assert_eq!(next(NOW + 1), "mend the hook; then run again");
    assert_eq!(next(NOW), "run the code step of slice-1");
}

#[test]
fn a_wait_for_checks_names_those_that_are_running() {
    let mut case = Case::approved(4, 4);
    case.check(SLICE_1, CheckState::Passed);
    case.check(SLICE_1, CheckState::Pending).name = "lint".into();
    assert_eq!(case.next(), "checks are running on slice-1: lint");
}

#[test]
fn an_approval_does_not_count_on_a_pr_that_is_closed_or_read_in_part() {
    let is_approved = |case: &Case| case.decision().layers[DESIGN].approved;
    let case = Case::approved(1, 1);
    let closed = case.with(|case| case.pr(DESIGN).state = PrState::Closed);
    let partial = case.with(|case| case.pr(DESIGN).gaps.push("reviews".into()));
    assert!(is_approved(&case));
    assert!(!is_approved(&closed) && !is_approved(&partial));
}

#[test]
fn a_step_that_reads_the_ticket_needs_its_text_from_the_tracker_or_the_clone() {
    let mut case = Case::approved(1, 1);
    case.ledger().pipeline.plan[0].inputs.push(Input {
        variable: "ticket".into(),
        source: Source::Ticket,
    });
    assert_eq!(told(&mut case).len(), 1);
    assert!(
        case.next()
            .starts_with("the next step needs the ticket's text")
    );
    case.snapshot.clone.has_ticket_text = true;
    assert_eq!(case.next(), "run the plan step");
}

#[test]
fn a_plan_that_cannot_be_read_says_why() {
    let mut case = Case::approved(2, 2);
    case.snapshot.plan = PlanFacts::Unreadable("slice 2 comes twice".into());
    case.do_once();
    assert!(
        case.next().contains("slice 2 comes twice"),
        "{}",
        case.next()
    );
}

#[test]
fn spent_attempts_are_told_on_the_top_pr_once() {
    let mut case = Case::approved(2, 2);
    let task = Task::new(NAMES[SLICE_1], Work::Step("code".into()));
    for number in 1..=3 {
        let task = task.clone();
        case.apply(Change::AttemptStarted { task, number });
    }
    let told = case.do_once();
    assert!(
        matches!(&told[..], [Once::Tell { text, .. }] if text.contains("after 3 attempts")),
        "{told:?}"
    );
    assert_eq!(case.do_once(), []);
}

#[test]
fn a_native_stack_is_merged_as_far_as_it_is_the_tickets_own() {
    let stacked = |numbers: &[u64]| {
        Case::approved(4, 4)
            .in_layers()
            .with(|case| case.pr(DESIGN).native_stack = numbers.into())
    };
    let land = stacked(&[1, 2, 9]).tested().land();
    assert_eq!(land.layers(), [LayerName::Design, LayerName::Plan]);
    let mut blocked = stacked(&[9, 1]);
    assert!(told(&mut blocked)[0].contains("not this ticket's"));
    assert!(blocked.next().contains("not this ticket's"));
}

/// What the PR is told next, which is then noted as told.
fn told(case: &mut Case) -> Vec<String> {
    let texts = case.do_once().into_iter().filter_map(|once| match once {
        Once::Tell { text, .. } => Some(text),
        _ => None,
    });
    texts.collect()
}

fn person_is_needed(case: &Case) -> bool {
    let action = case.decision().action;
    action
        .wait()
        .unwrap()
        .causes
        .iter()
        .any(Cause::needs_person)
}

#[test]
fn a_read_that_the_token_is_refused_needs_a_person_and_is_not_incomplete() {
    let mut case = Case::approved(4, 4);
    case.pr(PLAN).gaps = vec!["its checks".into()];
    assert_eq!(reason(&case), Some(Reason::Incomplete));
    case.pr(PLAN).cure = Some("widen the token".into());
    let unreadable = Cause::Unreadable {
        why: "PR 2 can't be read whole (its checks)".into(),
        cure: "widen the token".into(),
    };
    assert_eq!(case.decision().action.wait().unwrap().causes, [unreadable]);
}

#[test]
fn checks_that_are_overdue_are_told_once_when_nothing_else_is_waited_for() {
    let running = Case::approved(4, 4).with(|case| _ = case.check(SLICE_1, CheckState::Pending));
    let missing = Case::approved(4, 4).with(|case| {
        case.pr(SLICE_1).required_checks = vec!["ci".into()];
    });
    let check_wait = missing.snapshot.policy.check_wait_seconds;
    for (mut case, limit) in [(running, 6 * 60 * 60), (missing, check_wait)] {
        case.ledger().layers[SLICE_1].revisions[0].at = Timestamp(NOW);
        case.snapshot.now = Timestamp(NOW).plus(limit);
        assert!(!person_is_needed(&case));

        case.snapshot.now.0 += 1;
        let mut unreviewed = case.with(|case| case.pr(SLICE_2).reviews.clear());
        assert_eq!(told(&mut unreviewed), [""; 0]);
        assert_eq!(told(&mut case).len(), 1);
        assert!(person_is_needed(&case));
    }
}

#[test]
fn a_trunk_that_was_renamed_is_recorded() {
    let case = Case::of(1).with(|case| case.snapshot.renamed_trunk = Some("next".into()));
    assert_eq!(case.decision().external.renamed_trunk.unwrap(), "next");
}

#[test]
fn a_strangers_edit_of_the_ticket_is_told_once() {
    let mut ticket = Ticket::new(TicketText::default(), TicketStatus::Selected);
    ticket.tampered_by = Some("eve".into());
    let mut case = Case::of(1);
    case.snapshot.tracker = TrackerFacts::Found(Box::new(ticket));
    assert!(told(&mut case)[0].contains("eve"));
    assert_eq!(told(&mut case), [""; 0]);
}
