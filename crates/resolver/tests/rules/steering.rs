//! Questions, what a verdict means, and the caps on revisions and on failures.

use qrspi_model::*;
use qrspi_resolver::{from_writers, request};

use crate::case::*;

const SLICE: LayerName = LayerName::Slice(1);

fn ask(case: &mut Case, task: &Task) {
    case.attempt(task, 1);
    let earlier_feedback = case.decision().external.heard;
    case.apply(Change::Asked(Asked {
        task: task.clone(),
        text: "Which?".into(),
        earlier_feedback,
        version: None,
        footing: Footing::default(),
    }));
}

fn code_step(layer: usize) -> Task {
    Task::new(NAMES[layer], Work::Step("code".into()))
}

/// The second slice has only its PR, on which its step has asked.
fn asking() -> Case {
    let mut case = Case::approved(4, 2);
    case.ledger().layers[SLICE_2].steps.clear();
    ask(&mut case, &code_step(SLICE_2));
    case.ledger().outbox.clear();
    case
}

fn reason(case: &Case) -> Option<Reason> {
    case.decision().action.wait().map(|wait| wait.reason)
}

fn posted(case: &mut Case) -> Vec<(u64, String)> {
    let outbox = std::mem::take(&mut case.ledger().outbox).into_iter();
    let comment = |item| match item {
        OutboxItem::Comment { pr, key, .. } => Some((pr.number, key)),
        _ => None,
    };
    outbox.filter_map(comment).collect()
}

fn states(case: &mut Case) -> Vec<QuestionState> {
    case.ledger().questions.iter().map(|it| it.state).collect()
}

fn answer(case: &Case) -> Result<Change, Denied> {
    let answer = Answer {
        by: "ann".into(),
        text: "This.".into(),
    };
    match request(&case.snapshot, &Request::Answer(answer))? {
        Granted::Change(change) => Ok(change),
        other => panic!("{other:?}"),
    }
}

/// Carries out the revision that comes next, with no change.
fn answer_with_no_change(case: &mut Case) {
    let revise = case.revision();
    let reply = |feedback: &Feedback| Reply {
        to: feedback.id.clone(),
        pr: None,
        thread: None,
        text: "Done.".into(),
        hold: feedback.follows_approval.clone(),
    };
    case.apply(Change::Revised(FinishedRevision {
        task: revise.task,
        replies: revise.feedback.iter().map(reply).collect(),
        last_verdict: revise.last_verdict,
        ..unchanged(SLICE_1)
    }));
    case.ledger().outbox.clear();
}

#[test]
fn a_question_opens_a_draft_that_is_ready_once_its_layer_is_built() {
    let mut case = Case::approved(4, 2);
    case.snapshot.policy.reviewers = vec!["ann".into()];
    case.ledger().pipeline.slice.push(step("test"));
    case.ledger().layers[SLICE_1].steps.push("test".into());
    case.ledger().layers[SLICE_2].steps.clear();
    let pr = case.facts(SLICE_2).pr.take();
    case.ledger().layers[SLICE_2].pr = None;
    ask(&mut case, &Task::new(SLICE, Work::Repair));
    assert_eq!(posted(&mut case), [(3, "question-1".into())]);
    assert!(!case.ledger().layers[SLICE_1].is_draft());
    ask(&mut case, &code_step(SLICE_2));
    assert_eq!(
        case.ledger().attempts(&code_step(SLICE_2)).unwrap().count,
        0
    );
    assert!(matches!(
        case.submit_steps()[..],
        [SubmitStep::Open { draft: true, .. }]
    ));
    case.apply(Change::PrOpened {
        layer: NAMES[SLICE_2],
        pr: pr_ref(4),
        reviewers: Vec::new(),
    });
    assert_eq!(posted(&mut case), [(4, "question-2".into())]);
    case.facts(SLICE_2).pr = pr.map(|pr| PullRequest { draft: true, ..pr });
    assert_eq!(
        (reason(&case), case.causes(SLICE_2).len()),
        (Some(Reason::Question), 1)
    );

    let mut after = |step| {
        case.apply(Change::StepFinished(finished(SLICE_2, step)));
        std::mem::take(&mut case.ledger().outbox)
    };
    assert_eq!(after("code"), [OutboxItem::Describe]);
    let ready = OutboxItem::Draft {
        pr: pr_ref(4),
        draft: false,
    };
    let reviewers = vec!["ann".into()];
    let review = OutboxItem::RequestReview {
        pr: pr_ref(4),
        reviewers,
    };
    assert_eq!(after("test"), [ready, OutboxItem::Describe, review]);
    assert_eq!(after("test"), [OutboxItem::Describe]);
    assert_eq!(
        states(&mut case),
        [QuestionState::Waiting, QuestionState::Closed]
    );
}

#[test]
fn a_question_is_lifted_by_a_comment_on_its_pr_a_change_below_it_or_resume() {
    let case = asking();
    let next = |change: fn(&mut Case)| case.with(change).next();
    assert_eq!(reason(&case), Some(Reason::Question));
    assert_eq!(
        next(|case| _ = case.comment(SLICE_2, "bob", "This.")),
        "take the answer to the agent's question"
    );
    assert_eq!(
        next(|case| _ = case.comment(SLICE_1, "bob", "Why?")),
        "answer 1 comment on slice-1"
    );
    assert_eq!(
        next(|case| case.push(SLICE_2, 0)),
        "run the code step of slice-2"
    );
    assert_eq!(
        next(|case| case.apply(Change::Resumed {
            lost_prs: Vec::new()
        })),
        "run the code step of slice-2"
    );

    let state_after = |change: Change| states(&mut case.with(|case| case.apply(change)))[0];
    assert_eq!(
        state_after(Change::StepFinished(finished(PLAN, "plan"))),
        QuestionState::Lifted
    );
    assert_eq!(state_after(Change::Retried), QuestionState::Waiting);
    let abandon = |discarded| Change::Abandoned { discarded };
    assert_eq!(
        state_after(abandon(vec![NAMES[SLICE_2]])),
        QuestionState::Closed
    );
    assert_eq!(state_after(abandon(vec![SLICE])), QuestionState::Waiting);
}

#[test]
fn the_comment_that_a_revision_was_answering_is_no_answer_to_its_question() {
    let mut case = Case::of(4);
    case.comment(SLICE_1, "bob", "Change it.");
    ask(&mut case, &Task::new(SLICE, Work::Revise));
    case.ledger().outbox.clear();
    assert_eq!(reason(&case), Some(Reason::Question));
    case.comment(SLICE_2, "bob", "Why?");
    assert_eq!(case.next(), "answer 1 comment on slice-2");
    case.comment(SLICE_1, "bob", "This.");
    let [SubmitStep::TakeAnswers { comments, .. }] = &case.submit_steps()[..] else {
        panic!("{}", case.next())
    };
    assert_eq!(
        Vec::from_iter(comments.iter().map(|it| &*it.text)),
        ["This."]
    );
}

#[test]
fn a_comment_answers_a_summarys_question_and_is_no_revision() {
    let mut case = Case::approved(4, 2);
    case.ledger().pipeline.finish = vec![step("sum")];
    let comment = |case: &Case, layer| {
        case.with(|case| _ = case.comment(layer, "bob", "This."))
            .next()
    };
    assert_eq!(comment(&case, SLICE_2), "answer 1 comment on slice-2");
    ask(
        &mut case,
        &Task::new(NAMES[SLICE_2], Work::Step("sum".into())),
    );
    case.ledger().outbox.clear();
    assert_eq!(
        comment(&case, SLICE_2),
        "take the answer to the agent's question"
    );
    assert_eq!(comment(&case, SLICE_1), "answer 1 comment on slice-1");
}

#[test]
fn a_comment_on_an_unfinished_layer_guides_its_next_step_unless_it_fails() {
    let mut case = Case::approved(4, 2);
    case.ledger().layers[SLICE_2].steps.clear();
    case.comment(SLICE_2, "bob", "Mind the sign.");
    assert_eq!(case.build().guidance[0].text, "Mind the sign.");
    case.ledger().layers[SLICE_2].failing = Some("no".into());
    assert_eq!(case.next(), "answer 1 comment on slice-2");
}

#[test]
fn the_answer_command_goes_to_the_question_that_the_ticket_waits_for() {
    assert_eq!(answer(&Case::of(4)), Err(Denied::NoQuestion));
    let mut case = asking();
    ask(&mut case, &Task::new(SLICE, Work::Conflict));
    case.ledger().outbox.clear();
    case.apply(answer(&case).unwrap());
    assert_eq!(
        states(&mut case),
        [QuestionState::Lifted, QuestionState::Waiting]
    );
    assert_eq!(case.ledger().questions[0].answers[0].text, "This.");
    assert_eq!(posted(&mut case), [(4, "answer-1".into())]);

    ask(&mut case, &code_step(SLICE_2));
    assert_eq!(posted(&mut case), [(4, "question-3".into())]);
    case.apply(answer(&case).unwrap());
    assert_eq!(posted(&mut case), [(4, "answer-3".into())]);
    case.apply(answer(&case).unwrap());
    assert_eq!(posted(&mut case), [(3, "answer-2".into())]);
}

#[test]
fn a_comment_after_its_authors_approval_holds_only_the_landing_if_nothing_changes() {
    let mut case = Case::approved(4, 4);
    for login in ["bob", "cat"] {
        case.review(SLICE_1, login, ReviewState::Approved, "");
    }
    for login in ["ann", "bob", "ann", "dan"] {
        case.comment(SLICE_1, login, "Wait.");
        answer_with_no_change(&mut case);
    }
    let doubt = |by: &str| Cause::ApprovalInDoubt {
        layer: SLICE,
        by: by.into(),
    };
    assert_eq!(case.causes(SLICE_1), [doubt("bob"), doubt("ann")]);
    assert_eq!(reason(&case), Some(Reason::Review));
    let after = |change: fn(&mut Case)| case.with(change).causes(SLICE_1);
    assert_eq!(
        after(|case| _ = case.review(SLICE_1, "ann", ReviewState::Approved, "")),
        [doubt("bob")]
    );
    assert_eq!(
        after(|case| case.pr(SLICE_1).reviews[0].state = ReviewState::Dismissed),
        [doubt("bob")]
    );
    assert_eq!(
        after(|case| case.apply(Change::Resumed {
            lost_prs: Vec::new()
        })),
        []
    );

    let mut early = Case::approved(1, 1);
    early.comment(DESIGN, "ann", "Wait.");
    answer_with_no_change(&mut early);
    assert_eq!(
        (early.causes(DESIGN).len(), early.next()),
        (1, "run the plan step".into())
    );
}

#[test]
fn a_comment_follows_an_approval_unless_it_is_known_to_be_earlier() {
    let follows = |add: fn(&mut Case) -> &mut Comment, seconds: i64, is_first: bool| {
        let mut case = Case::of(1);
        let approve = |case: &mut Case| {
            case.review(DESIGN, "ann", ReviewState::Approved, "")
                .comment
                .at = Timestamp(50)
        };
        if !is_first {
            approve(&mut case);
        }
        add(&mut case).at = Timestamp(50 + seconds);
        if is_first {
            approve(&mut case);
        }
        case.revision().feedback[0].follows_approval.is_some()
    };
    let plain: fn(&mut Case) -> &mut Comment = |case| case.comment(DESIGN, "ann", "Hm.");
    let threaded: fn(&mut Case) -> &mut Comment =
        |case| &mut case.thread(DESIGN, "ann", "Hm.").comments[0];
    let review: fn(&mut Case) -> &mut Comment = |case| {
        &mut case
            .review(DESIGN, "ann", ReviewState::Commented, "Hm.")
            .comment
    };
    for add in [plain, threaded] {
        assert_eq!(
            [follows(add, -1, true), follows(add, 0, true)],
            [false, true]
        );
    }
    assert_eq!(
        [follows(review, 0, true), follows(review, 0, false)],
        [false, true]
    );

    let mut objected = Case::of(1);
    objected.review(DESIGN, "ann", ReviewState::ChangesRequested, "No.");
    objected.comment(DESIGN, "ann", "And.");
    assert_eq!(objected.revision().feedback[1].follows_approval, None);
}

#[test]
fn a_writers_comment_in_a_resolved_thread_is_feedback_and_a_bots_is_not() {
    let mut case = Case::of(1);
    case.snapshot.policy.trusted_bots = vec!["lintbot".into()];
    for (login, resolved) in [("bob", true), ("lintbot", true), ("lintbot", false)] {
        case.thread(DESIGN, login, &format!("{login} {resolved}"))
            .resolved = resolved;
    }
    let texts = |all: Vec<Feedback>| Vec::from_iter(all.into_iter().map(|it| it.text));
    assert_eq!(
        texts(case.revision().feedback),
        ["bob true", "lintbot false"]
    );
    let policy = case.snapshot.policy.clone();
    assert_eq!(texts(from_writers(&policy, case.pr(DESIGN))), ["bob true"]);
}

#[test]
fn a_verdict_does_only_what_its_author_meant() {
    let mut case = Case::of(4);
    let give = |case: &Case, verdict, layers: &[usize], is_named, shown| {
        let layers = layers.iter().map(|it| NAMES[*it]).collect();
        let asked = VerdictRequest {
            verdict,
            layers,
            reviewer: "carol".into(),
            is_named,
            shown,
        };
        request(&case.snapshot, &Request::Verdict(asked))
    };
    let granted = |layers: &[usize]| {
        Ok(Granted::Layers(
            layers.iter().map(|it| NAMES[*it]).collect(),
        ))
    };
    let changes = Verdict::RequestChanges;
    assert_eq!(
        give(&case, changes, &[PLAN, SLICE_1], false, None),
        Err(Denied::WouldReset(LayerName::Plan))
    );
    assert_eq!(give(&case, changes, &[PLAN], true, None), granted(&[PLAN]));
    assert_eq!(
        give(&case, changes, &[SLICE_1], false, None),
        granted(&[SLICE_1])
    );
    let amends = case.with(|case| case.snapshot.policy.change_request = ChangeRequestMode::Amend);
    assert_eq!(
        give(&amends, changes, &[PLAN], false, None),
        granted(&[PLAN])
    );

    let approve = Verdict::Approve;
    case.review(SLICE_2, "bob", ReviewState::ChangesRequested, "No.");
    let own = &mut case
        .review(SLICE_1, "ann", ReviewState::ChangesRequested, "No.")
        .comment;
    own.author.is_viewer = true;
    let id = own.id.clone();
    assert_eq!(
        give(&case, approve, &[SLICE_1, SLICE_2], false, None),
        granted(&[SLICE_2])
    );
    assert_eq!(
        give(&case, approve, &[SLICE_1], false, None),
        Err(Denied::WouldWithdraw(SLICE))
    );
    assert_eq!(
        give(&case, approve, &[SLICE_1], true, None),
        granted(&[SLICE_1])
    );
    case.ledger().handled.insert(id);
    assert_eq!(
        give(&case, approve, &[SLICE_1], false, None),
        granted(&[SLICE_1])
    );

    let seen = |content| Shown {
        head: commit(40),
        content: commit(content),
    };
    let shown = Some([(LayerName::Plan, seen(2)), (SLICE, seen(40))].into());
    let news = vec![
        (SLICE, Some(commit(40)), commit(3)),
        (NAMES[SLICE_2], None, commit(4)),
    ];
    let all = [PLAN, SLICE_1, SLICE_2];
    assert_eq!(
        give(&case, approve, &all, false, shown.clone()),
        Err(Denied::Unseen(news))
    );
    assert_eq!(
        give(&case, Verdict::Comment, &all, false, shown),
        granted(&all)
    );
}

#[test]
fn ten_revisions_with_no_verdict_between_need_a_verdict_or_resume() {
    let mut case = Case::of(3);
    let revise = |case: &mut Case, times| {
        for _ in 0..times {
            case.comment(SLICE_1, "bob", "Hm.");
            case.attempt(&Task::new(SLICE, Work::Revise), 1);
            answer_with_no_change(case);
        }
    };
    let resume = Change::Resumed {
        lost_prs: Vec::new(),
    };
    case.attempt(&Task::new(LayerName::Plan, Work::Revise), 1);
    revise(&mut case, 5);
    case.review(SLICE_1, "cat", ReviewState::Approved, "");
    revise(&mut case, 5);
    case.apply(resume.clone());
    revise(&mut case, 5);
    case.comment(SLICE_1, "bob", "Hm.");
    assert_eq!(case.do_once().len(), 1);
    assert!(
        case.ledger()
            .once
            .contains_key("stuck-15-revisions-slice-1")
    );
    assert!(case.next().starts_with("slice-1 was revised 10 times"));
    let goes_on = |case: Case| case.decision().action.name() == "revise";
    assert!(goes_on(case.with(
        |case| _ = case.review(SLICE_1, "dan", ReviewState::Approved, "")
    )));
    assert!(goes_on(case.with(|case| case.apply(resume))));
}

#[test]
fn a_bots_push_renews_no_attempts_and_a_halted_task_says_how_many_it_made() {
    let task = Task::new(LayerName::Plan, Work::Step("plan".into()));
    let mut case = Case::approved(1, 1);
    case.attempt(&task, 2);
    case.apply(Change::AttemptsHalted { task: task.clone() });
    case.do_once();
    assert!(case.next().contains("stopped after 2 attempts"));
    assert_eq!(
        request(&case.snapshot, &Request::Retry),
        Ok(Granted::Change(Change::Retried))
    );
    let mut retried = case.with(|case| case.apply(Change::Retried));
    assert_eq!(retried.ledger().attempts, []);
    assert_eq!(
        request(&retried.snapshot, &Request::Retry),
        Ok(Granted::Nothing)
    );

    case.push(DESIGN, 0);
    assert!(case.decision().external.renews);
    case.facts(DESIGN).pushed_by_bot = true;
    assert!(!case.decision().external.renews);
}

#[test]
fn no_agent_starts_once_three_tickets_in_a_row_have_failed_alike() {
    let after = |problems: &[&str]| {
        let mut case = Case::approved(1, 1);
        for (number, problem) in (2..).zip(problems) {
            let ticket = format!("T-{number}").parse().unwrap();
            let so_far = case.snapshot.clone.failures.take();
            case.snapshot.clone.failures = Some(FailuresInARow::after(so_far, &ticket, problem));
        }
        case.do_once();
        reason(&case)
    };
    assert_eq!(after(&["no T-2", "no T-3"]), None);
    assert_eq!(after(&["no T-2", "other", "no T-4"]), None);
    assert_eq!(
        after(&["no T-2", "no T-3", "no T-4"]),
        Some(Reason::NeedsHuman)
    );
}
