//! What each change does to a ledger.

use qrspi_model::*;

use crate::case::*;

const SLICE: LayerName = LayerName::Slice(1);

fn pr(layer: usize) -> PrRef {
    PrRef {
        number: layer as u64 + 1,
        id: None,
        url: None,
    }
}

fn task(work: Work) -> Task {
    Task::new(SLICE, work)
}

fn failing() -> TaskOutcome {
    let failure = CheckFailure {
        report: "it failed\nbadly".into(),
        summary: "it failed".into(),
    };
    TaskOutcome {
        failure: Some(failure),
        ..TaskOutcome::default()
    }
}

fn mark() -> Mark {
    Mark {
        item: "Is it small?".into(),
        passed: Some(true),
        note: String::new(),
    }
}

fn finished_step(name: &str) -> FinishedStep {
    FinishedStep {
        marks: vec![mark()],
        slice_titles: Some(vec!["One".into()]),
        ..finished(SLICE_1, name)
    }
}

fn revision() -> FinishedRevision {
    unchanged(SLICE_1)
}

fn review_request(layer: usize) -> OutboxItem {
    OutboxItem::RequestReview {
        pr: pr(layer),
        reviewers: vec!["ann".into()],
    }
}

/// The ledger of a ticket with three layers, after `changes`.
fn after(changes: impl IntoIterator<Item = Change>) -> Ledger {
    let mut case = Case::of(3);
    for change in changes {
        case.apply(change);
    }
    case.ledger().clone()
}

fn started(task: &Task) -> Change {
    Change::AttemptStarted {
        task: task.clone(),
        number: 1,
    }
}

#[test]
fn an_attempt_is_counted_and_charged_before_it_runs_and_can_be_taken_back() {
    let revise = task(Work::Revise);
    let other = task(Work::Conflict);
    let spend = Spend {
        runs: 0,
        seconds: 5,
        tokens: 7,
        usd: 0.5,
    };
    let ledger = after([
        started(&other),
        started(&revise),
        Change::AgentCharged {
            task: revise.clone(),
            spend,
        },
        Change::CriticStarted {
            task: revise.clone(),
        },
        Change::AttemptFailed {
            task: revise.clone(),
            problem: "no".into(),
        },
        started(&revise),
        Change::RunRefunded {
            task: revise.clone(),
        },
        Change::AttemptRefunded {
            task: revise.clone(),
        },
    ]);
    let attempts = ledger.attempts(&revise).unwrap();
    assert_eq!(
        (attempts.count, attempts.problem.as_deref()),
        (1, Some("no"))
    );
    assert_eq!(ledger.spend, Spend { runs: 3, ..spend });
    let one_run = Spend {
        runs: 1,
        ..Spend::default()
    };
    assert_eq!(
        ledger.spend_by_task,
        [(other, one_run), (revise, Spend { runs: 2, ..spend })]
    );
}

#[test]
fn success_forgets_the_attempts_of_its_own_task_but_a_repair_keeps_its_count() {
    let [revise, repair] = [Work::Revise, Work::Repair].map(task);
    let failed = Change::AttemptFailed {
        task: repair.clone(),
        problem: "no".into(),
    };
    let repaired = FinishedRevision {
        task: repair.clone(),
        ..revision()
    };
    let ledger = after([
        started(&revise),
        started(&repair),
        failed,
        Change::Revised(repaired),
        Change::Revised(revision()),
    ]);
    let expected = Attempts {
        count: 1,
        needs_agent: true,
        ..Attempts::none(repair)
    };
    assert_eq!(ledger.attempts, [expected]);
}

#[test]
fn a_step_that_is_run_again_is_listed_once_with_its_newest_marks() {
    let unmarked = FinishedStep {
        marks: Vec::new(),
        slice_titles: None,
        ..finished_step("code")
    };
    let steps = [finished_step("code"), finished_step("more"), unmarked];
    let ledger = after(steps.map(Change::StepFinished));
    let layer = ledger.layer(SLICE).unwrap();
    assert_eq!(layer.steps, ["more", "code"]);
    assert_eq!(layer.marks, [("more".to_owned(), vec![mark()])]);
    assert_eq!(layer.latest().unwrap().at, Timestamp(NOW));
    assert_eq!(ledger.slices, ["One"]);
    assert_eq!(ledger.outbox, [OutboxItem::Describe]);
}

#[test]
fn a_draft_that_is_mended_before_the_forge_is_told_stays_ready() {
    let mut case = Case::approved(3, 2);
    case.apply(Change::Revised(FinishedRevision {
        outcome: failing(),
        ..revision()
    }));
    case.apply(Change::Revised(revision()));
    let ready = OutboxItem::Draft {
        pr: pr(SLICE_1),
        draft: false,
    };
    let outbox = &mut case.ledger().outbox;
    outbox.retain(|item| matches!(item, OutboxItem::Draft { .. }));
    assert_eq!(*outbox, [ready]);
}

#[test]
fn a_result_that_fails_its_commands_becomes_a_draft_and_halts_the_repair() {
    let mut case = Case::approved(3, 2);
    case.apply(Change::Revised(FinishedRevision {
        outcome: failing(),
        ..revision()
    }));
    let draft = |draft| OutboxItem::Draft {
        pr: pr(SLICE_1),
        draft,
    };
    assert_eq!(case.ledger().outbox, [draft(true), OutboxItem::Describe]);
    let repair = case.ledger().attempts(&task(Work::Repair)).unwrap();
    assert_eq!((repair.count, repair.halted), (0, true));

    case.ledger().outbox.clear();
    case.do_once();
    assert!(
        case.next()
            .starts_with("repairing slice-1 stopped after 3 attempts (it failed)")
    );

    case.apply(Change::Revised(FinishedRevision {
        was_approved: true,
        ..revision()
    }));
    assert_eq!(case.ledger().outbox, [draft(false), OutboxItem::Describe]);
}

#[test]
fn a_revision_asks_for_review_unless_it_leaves_an_approved_layer_as_it_was() {
    let asks = |changed, was_approved| {
        let revised = FinishedRevision {
            changed,
            was_approved,
            ..revision()
        };
        after([Change::Revised(revised)])
            .outbox
            .contains(&review_request(SLICE_1))
    };
    assert_eq!(
        [asks(false, false), asks(true, true), asks(false, true)],
        [true, true, false]
    );
    let nobody = FinishedRevision {
        reviewers: Vec::new(),
        ..revision()
    };
    assert_eq!(
        after([Change::Revised(nobody)]).outbox,
        [OutboxItem::Describe]
    );
}

#[test]
fn a_revision_posts_its_replies_and_note_and_drops_marks_only_if_it_changed_something() {
    let id = FeedbackId("c1".into());
    let answered = FinishedRevision {
        replies: vec![Reply {
            to: id.clone(),
            pr: None,
            thread: None,
            text: "Yes.".into(),
            hold: None,
        }],
        outcome: TaskOutcome {
            note: Some(Note {
                key: "note-1".into(),
                text: "Also.".into(),
            }),
            ..TaskOutcome::default()
        },
        was_approved: true,
        ..revision()
    };
    let marked = Change::StepFinished(finished_step("code"));
    let ledger = after([marked.clone(), Change::Revised(answered)]);
    let comment = |key, text| OutboxItem::notice(pr(SLICE_1), key, text);
    assert_eq!(
        ledger.outbox[1..],
        [comment("reply-c1", "Yes."), comment("note-1", "Also.")]
    );
    assert!(ledger.handled.contains(&id));
    assert_eq!(ledger.layers[SLICE_1].marks.len(), 1);

    let changed = Change::Revised(FinishedRevision {
        changed: true,
        ..revision()
    });
    assert_eq!(after([marked, changed]).layers[SLICE_1].marks, []);
}

#[test]
fn a_resolved_conflict_ends_its_task_and_asks_for_review() {
    let outcome = TaskOutcome::default();
    let conflict = Some(ResolvedConflict {
        layer: SLICE,
        outcome,
        reviewers: vec!["ann".into()],
    });
    let moved = vec![new_version(SLICE_1, 70)];
    let restacked = Change::Restacked {
        onto: "plan".into(),
        moved,
        conflict,
    };
    let ledger = after([started(&task(Work::Conflict)), restacked]);
    assert_eq!(ledger.results()[&SLICE].0, &commit(70));
    assert_eq!(ledger.attempts, []);
    assert_eq!(
        ledger.outbox,
        [OutboxItem::Describe, review_request(SLICE_1)]
    );
}

#[test]
fn a_reset_keeps_the_commits_closes_the_prs_and_forgets_only_the_attempts_above() {
    let on_design = Task::new(LayerName::Design, Work::Revise);
    let reset = Change::Reset {
        to: Stage::Design,
        by: "ann".into(),
        discarded: vec![SLICE, LayerName::Plan],
        reason: "ann asked".into(),
        replaced: Vec::new(),
    };
    let pushed = Change::DiscardedBranchSeen {
        layer: SLICE,
        head: commit(60),
    };
    let ledger = after([
        started(&on_design),
        started(&task(Work::Repair)),
        reset,
        pushed,
    ]);
    assert_eq!((ledger.begun, ledger.layers.len()), (Stage::Design, 1));
    assert_eq!(
        Vec::from_iter(ledger.attempts.iter().map(|it| &it.task)),
        [&on_design]
    );
    assert_eq!(
        Vec::from_iter(ledger.discarded.values().map(|it| &it.head)),
        [&commit(2), &commit(60)]
    );

    let closing = |layer: usize| {
        let last = commit(layer + 1);
        let text = format!(
            "Closing this, because ann asked.\n\nIts commits are not lost: the last was {}.",
            last.short()
        );
        OutboxItem::notice(pr(layer), "closing", text)
    };
    let expected = [
        closing(SLICE_1),
        OutboxItem::Close { pr: pr(SLICE_1) },
        closing(PLAN),
        OutboxItem::Close { pr: pr(PLAN) },
        OutboxItem::DeleteBranch { layer: SLICE },
        OutboxItem::DeleteBranch {
            layer: LayerName::Plan,
        },
        OutboxItem::Describe,
    ];
    assert_eq!(ledger.outbox, expected);
}

#[test]
fn only_a_queued_merge_spends_an_attempt() {
    let layers = vec![LayerName::Design, LayerName::Plan];
    let land = Task::new(LayerName::Plan, Work::Land);
    let merge = |outcome| {
        after([
            Change::MergeStarted {
                layers: layers.clone(),
            },
            outcome,
        ])
    };

    let merged = merge(Change::Merged {
        layers: layers.clone(),
        pr: pr(PLAN),
        trunk: "main".into(),
    });
    assert_eq!(merged.attempts, []);

    let queued = merge(Change::MergeQueued {
        layers: layers.clone(),
        pr: pr(PLAN),
        trunk: "main".into(),
    });
    let problem = Some("the merge queue ejected it".into());
    assert_eq!(
        queued.attempts,
        [Attempts {
            count: 1,
            problem,
            ..Attempts::none(land.clone())
        }]
    );

    let refusal = Refusal {
        head: commit(1),
        approvals: Vec::new(),
        why: "a rule".into(),
    };
    let refused = merge(Change::MergeRefused {
        layers: layers.clone(),
        refusal: refusal.clone(),
    });
    assert_eq!(refused.attempts, [Attempts::none(land)]);
    assert_eq!(refused.layers[PLAN].refused, Some(refusal));
}

#[test]
fn a_delivered_or_dropped_write_leaves_the_outbox_and_the_others_stay() {
    let opened = Change::PrOpened {
        layer: SLICE,
        pr: pr(SLICE_1),
        reviewers: vec!["ann".into()],
    };
    let delivered = Change::Delivered {
        item: review_request(SLICE_1),
    };
    let dropped = Change::Dropped {
        item: OutboxItem::Describe,
    };
    assert_eq!(
        after([opened.clone(), delivered]).outbox,
        [OutboxItem::Describe]
    );
    assert_eq!(after([opened, dropped]).outbox, [review_request(SLICE_1)]);
}

#[test]
fn a_ledger_of_version_1_says_by_an_entry_that_a_conflict_needs_the_agent() {
    let mut json = serde_json::to_value(Case::of(3).snapshot).unwrap();
    let ledger = &mut json["record"]["ledger"];
    ledger["version"] = 1.into();
    ledger["attempts"] = serde_json::json!([
        {"task": task(Work::Conflict), "count": 0, "problem": null},
        {"task": task(Work::Land), "count": 1, "problem": null},
    ]);
    let snapshot: Snapshot = serde_json::from_value(json).unwrap();
    let ledger = snapshot.ledger().unwrap();
    assert_eq!(ledger.version, 2);
    assert_eq!(
        [Work::Conflict, Work::Land].map(|work| ledger.needs_agent(&task(work))),
        [true, false]
    );
}

#[test]
fn a_revision_counts_as_a_test_if_it_ran_the_commands() {
    let is_untested = |was_untested, changed, was_failing: bool| {
        let mut case = Case::of(3);
        let layer = &mut case.ledger().layers[SLICE_1];
        layer.untested = was_untested;
        layer.failing = was_failing.then(|| "no".into());
        case.apply(Change::Revised(FinishedRevision {
            changed,
            ..revision()
        }));
        case.ledger().layers[SLICE_1].untested
    };
    let cases = [
        (true, false, false),
        (true, true, false),
        (true, false, true),
        (false, false, false),
    ];
    assert_eq!(
        cases.map(|(a, b, c)| is_untested(a, b, c)),
        [true, false, false, false]
    );
}

#[test]
fn a_commit_message_changes_only_with_the_content_or_for_a_person() {
    let is_taken = |work, changed| {
        let mut revised = FinishedRevision {
            task: task(work),
            changed,
            ..revision()
        };
        revised.outcome.message = Some("New".into());
        let mut case = Case::of(3);
        case.apply(Change::Revised(revised));
        case.ledger().layers[SLICE_1].message.is_some()
    };
    assert_eq!(
        [
            is_taken(Work::Revise, false),
            is_taken(Work::Repair, true),
            is_taken(Work::Repair, false)
        ],
        [true, true, false]
    );
}

#[test]
fn a_pass_forgets_a_red_trunk_but_not_that_a_person_overruled_it() {
    for overruled in [false, true] {
        let mut case = Case::of(4);
        let problem = "no".into();
        case.ledger().red_trunk = Some(RedTrunk {
            commit: commit(0),
            problem,
            overruled,
        });
        case.apply(Change::SliceTested {
            layer: SLICE,
            done_when: vec![1, 2],
            failure: None,
        });
        assert_eq!(case.ledger().red_trunk.is_some(), overruled);
        assert_eq!(case.ledger().layers[SLICE_1].also_done_when, [2].into());
    }
}

#[test]
fn a_slice_is_held_to_anothers_command_until_a_person_or_a_document_changes_what_it_stands_on() {
    let is_held = |change: Change| {
        let mut case = Case::of(4);
        case.ledger().layers[SLICE_2].also_done_when = [1].into();
        case.apply(change);
        !case.ledger().layers[SLICE_2].also_done_when.is_empty()
    };
    let pushed = Case::of(4)
        .with(|case| case.push(SLICE_1, 0))
        .decision()
        .external;
    assert!(is_held(Change::StepFinished(finished(SLICE_1, "code"))));
    assert!(!is_held(Change::StepFinished(finished(PLAN, "plan"))));
    assert!(!is_held(Change::ExternalChangesSeen(pushed)));
}

#[test]
fn a_merges_test_is_forgotten_only_if_a_layer_is_discarded() {
    for discarded in [vec![], vec![NAMES[SLICE_2]]] {
        let mut case = Case::approved(4, 4).tested();
        let is_kept = discarded.is_empty();
        case.apply(Change::Abandoned { discarded });
        assert_eq!(case.ledger().tested.len(), usize::from(is_kept));
    }
}

#[test]
fn the_pattern_of_the_branches_follows_the_config_only_until_one_is_published() {
    for (layers, branch) in [(0, "bot/T-1/design"), (1, "T-1/design")] {
        let mut case = Case::of(layers);
        let pattern = String::from("bot/{ticket}/{layer}");
        case.snapshot.policy.branches = pattern.try_into().unwrap();
        case.apply(Change::LeaseReleased);
        assert_eq!(case.ledger().branch(LayerName::Design), branch);
    }
}
