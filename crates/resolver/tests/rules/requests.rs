//! `pause`, `resume`, `abandon`, `undo` and `step`, and the other questions that the engine asks.

use qrspi_model::*;
use qrspi_resolver::{confirms_merge, is_prunable, request};

use crate::case::*;

const SLICE: LayerName = LayerName::Slice(1);

impl Case {
    fn ask(&self, asked: Request) -> Result<Granted, Denied> {
        request(&self.snapshot, &asked)
    }

    /// Asks, and applies the change that is granted.
    #[track_caller]
    fn obtain(&mut self, asked: Request) {
        match self.ask(asked) {
            Ok(Granted::Change(change)) => self.apply(change),
            other => panic!("{other:?}"),
        }
    }

    fn lease_to_another_clone(&mut self) {
        self.apply(Change::LeaseTaken {
            worker: "other".into(),
            seconds: 61,
        });
    }

    fn finish(&mut self) {
        self.snapshot.record.as_mut().unwrap().done = true;
    }

    /// Applies `change`, has the branches follow, and gives the request that undoes it.
    fn undoable(&mut self, change: Change) -> LastMove {
        let before = self.ledger().clone();
        self.apply(change);
        let after = self.ledger().clone();
        self.snapshot.layers.truncate(after.layers.len());
        for (facts, layer) in self.snapshot.layers.iter_mut().zip(&after.layers) {
            facts.span = layer.latest().unwrap().span.clone();
        }
        // A discarded layer's branch has not been deleted yet.
        let heads = before.results().into_iter().chain(after.results());
        let tips = heads
            .map(|(name, (head, _))| (name, head.clone()))
            .collect();
        LastMove {
            log_line: "the last".into(),
            commit_before: commit(98),
            discarded: after.discarded.clone(),
            before,
            after,
            tips,
        }
    }

    fn undo_obstacle(&self, last: &LastMove) -> Option<UndoObstacle> {
        match self.ask(undo(last)) {
            Err(Denied::CannotUndo { obstacle, .. }) => Some(obstacle),
            other => other.map(|_| None).unwrap(),
        }
    }

    /// What the step called `name` would do, in words.
    fn step(&self, name: &str, slice: Option<u32>) -> Result<String, Denied> {
        match self.ask(Request::Step(StepRequest {
            step: name.into(),
            slice,
            feedback: None,
        }))? {
            Granted::Decision(decision) => Ok(decision.action.to_string()),
            other => panic!("{other:?}"),
        }
    }
}

fn undo(last: &LastMove) -> Request {
    Request::Undo(Some(Box::new(last.clone())))
}

/// The step `name` gives `layer` the head 70.
fn step_finished(layer: usize, name: &str) -> Change {
    Change::StepFinished(finished(layer, name))
}

fn reset_to_plan() -> Change {
    Change::Reset {
        to: Stage::Plan,
        by: "ann".into(),
        discarded: vec![SLICE],
        reason: "so".into(),
        replaced: Vec::new(),
    }
}

#[test]
fn a_command_needs_a_ticket_in_flight_and_only_a_pause_ignores_a_lease() {
    let case = Case::of(1);
    let not_begun = case.with(|case| case.snapshot.record = None);
    let landed = case.with(Case::finish);
    let leased = case.with(Case::lease_to_another_clone);
    for asked in [Request::Pause, Request::Abandon, Request::Undo(None)] {
        assert_eq!(not_begun.ask(asked.clone()), Err(Denied::NotBegun));
        assert_eq!(landed.ask(asked), Err(Denied::Landed));
    }
    for asked in [Request::Resume, Request::Abandon, Request::Undo(None)] {
        assert_eq!(leased.ask(asked), Err(Denied::Leased { minutes: 2 }));
    }
    assert_eq!(
        leased.ask(Request::Pause),
        Ok(Granted::Change(Change::Paused))
    );
    assert_eq!(landed.ask(Request::Resume), Ok(Granted::Nothing));
    assert_eq!(case.ask(Request::Undo(None)), Err(Denied::NothingToUndo));
}

#[test]
fn a_command_that_would_change_nothing_writes_nothing() {
    let mut case = Case::of(2);
    case.ledger().layers[PLAN].pr = None;
    case.facts(PLAN).pr = None;
    case.merge(DESIGN, Found::OnTrunk);
    assert_eq!(case.ask(Request::Resume), Ok(Granted::Nothing));
    for asked in [Request::Pause, Request::Abandon] {
        case.obtain(asked.clone());
        assert_eq!(case.ask(asked), Ok(Granted::Nothing));
    }
}

#[test]
fn resume_lifts_every_hold_and_renews_only_a_budget_that_is_spent() {
    let mut case = Case::of(2);
    case.attempt(&Task::new(LayerName::Plan, Work::Revise), 2);
    let unspent = case
        .with(|case| case.obtain(Request::Resume))
        .ledger()
        .clone();
    assert_eq!(
        (
            unspent.attempts.len(),
            unspent.renewals,
            unspent.budget_from.runs
        ),
        (0, 1, 0)
    );

    case.snapshot.policy.ticket_budget.runs = 2;
    case.pr(PLAN).state = PrState::Closed;
    let failure = Some(RedTrunk {
        commit: commit(0),
        problem: "no".into(),
        overruled: false,
    });
    case.apply(Change::TrunkChecked { failure });
    case.apply(Change::Paused);
    case.obtain(Request::Resume);
    let ledger = case.ledger();
    assert!(!ledger.paused && ledger.red_trunk.as_ref().unwrap().overruled);
    assert_eq!(ledger.budget_from.runs, 2);
    assert_eq!(
        Vec::from_iter(ledger.layers.iter().map(|it| it.pr.is_some())),
        [true, false]
    );
}

#[test]
fn abandon_discards_what_has_not_landed_unless_it_is_checked_out() {
    let mut case = Case::of(3);
    case.merge(DESIGN, Found::OnTrunk);
    case.merge(PLAN, Found::OnTrunk);
    let checked_out = case.with(|case| case.snapshot.clone.checked_out = vec![SLICE]);
    assert_eq!(
        checked_out.ask(Request::Abandon),
        Err(Denied::CheckedOut(SLICE))
    );

    case.apply(Change::Paused);
    case.obtain(Request::Abandon);
    let ledger = case.ledger();
    assert_eq!((ledger.layers.len(), ledger.begun), (2, Stage::Plan));
    assert!(ledger.abandoned && !ledger.paused);
}

#[test]
fn undo_puts_back_the_head_and_the_steps_and_pauses() {
    let mut case = Case::of(3);
    let last = case.undoable(step_finished(SLICE_1, "more"));
    let checked_out = case.with(|case| case.snapshot.clone.checked_out = vec![SLICE]);
    assert_eq!(checked_out.ask(undo(&last)), Err(Denied::CheckedOut(SLICE)));

    case.obtain(undo(&last));
    let ledger = case.ledger();
    assert_eq!(ledger.results(), last.before.results());
    assert_eq!(ledger.layers[SLICE_1].steps, ["code"]);
    assert_eq!(ledger.layers[SLICE_1].latest().unwrap().at, Timestamp(NOW));
    assert_eq!(
        (ledger.paused, &ledger.undone_to),
        (true, &Some(commit(98)))
    );
}

#[test]
fn undoing_the_first_step_of_a_layer_discards_the_layer() {
    let mut case = Case::of(2);
    let last = case.undoable(step_finished(SLICE_1, "code"));
    case.ledger().begun = Stage::Implement;
    case.obtain(undo(&last));
    let ledger = case.ledger();
    assert_eq!((ledger.layers.len(), ledger.begun), (2, Stage::Plan));
    assert_eq!(ledger.discarded[&SLICE].head, commit(70));
}

#[test]
fn undoing_a_reset_keeps_a_pr_only_if_it_has_not_been_closed_yet() {
    let mut case = Case::of(3);
    let mut last = case.undoable(reset_to_plan());
    let others = [
        OutboxItem::Close {
            pr: PrRef {
                number: 9,
                id: None,
                url: None,
            },
        },
        OutboxItem::DeleteBranch {
            layer: LayerName::Slice(2),
        },
    ];
    case.ledger().outbox.extend(others.clone());

    let at_once = case.with(|case| case.obtain(undo(&last))).ledger().clone();
    assert_eq!(at_once.layers[SLICE_1].pr, last.before.layers[SLICE_1].pr);
    assert_eq!(
        at_once.outbox,
        [&[OutboxItem::Describe], &others[..]].concat()
    );
    assert_eq!(at_once.begun, Stage::Implement);

    // The branch had one more commit by the time that it was deleted.
    case.ledger().outbox = others.into();
    case.apply(Change::DiscardedBranchSeen {
        layer: SLICE,
        head: commit(60),
    });
    last.tips.remove(&SLICE);
    last.discarded = case.ledger().discarded.clone();
    case.obtain(undo(&last));
    assert_eq!(case.ledger().layers[SLICE_1].pr, None);
    assert_eq!(case.ledger().results()[&SLICE].0, &commit(60));
}

#[test]
fn a_persons_commit_comes_back_from_a_reset_as_new_content() {
    let mut case = Case::of(3);
    let mut last = case.undoable(reset_to_plan());
    let restored = |last: &LastMove| {
        let mut undone = case.with(|case| case.obtain(undo(last)));
        let revision = undone.ledger().layers[SLICE_1].latest().unwrap();
        (revision.content.clone(), revision.foreign)
    };
    let ours = last.before.layers[SLICE_1].latest().unwrap();
    assert_eq!(restored(&last), (ours.content.clone(), false));

    last.discarded.get_mut(&SLICE).unwrap().head = commit(60);
    assert_eq!(restored(&last), (commit(60), true));
}

#[test]
fn undo_is_denied_where_it_would_lose_a_persons_commit() {
    let mut case = Case::of(3);
    let mut last = case.undoable(step_finished(SLICE_1, "more"));
    let pushed = case.with(|case| case.push(PLAN, 5));
    assert_eq!(
        pushed.undo_obstacle(&last),
        Some(UndoObstacle::Pushed(LayerName::Plan))
    );
    let mut pushed_while_reading = last.clone();
    pushed_while_reading.tips.insert(SLICE, commit(60));
    assert_eq!(
        case.undo_obstacle(&pushed_while_reading),
        Some(UndoObstacle::Pushed(SLICE))
    );
    last.after.layers[SLICE_1].revisions[1].foreign = true;
    assert_eq!(
        case.undo_obstacle(&last),
        Some(UndoObstacle::NotOurs(SLICE))
    );

    let mut case = Case::of(3);
    let mut last = case.undoable(reset_to_plan());
    last.tips.insert(SLICE, commit(60));
    assert_eq!(case.undo_obstacle(&last), Some(UndoObstacle::Pushed(SLICE)));
}

#[test]
fn undo_is_denied_after_a_merge_unless_the_stack_had_moved_off_that_layer() {
    let merged = |moved: usize, merged: usize| {
        let mut case = Case::of(3);
        let last = case.undoable(step_finished(moved, "more"));
        case.merge(merged, Found::OnTrunk);
        (case, last)
    };
    let (case, last) = merged(SLICE_1, SLICE_1);
    assert_eq!(case.undo_obstacle(&last), Some(UndoObstacle::Merged(SLICE)));

    let (case, mut last) = merged(SLICE_1, DESIGN);
    assert_eq!(
        case.undo_obstacle(&last),
        Some(UndoObstacle::Merged(LayerName::Design))
    );
    last.before.layers[PLAN].revisions[0].on = None;
    assert_eq!(case.undo_obstacle(&last), None);

    let (case, last) = merged(PLAN, SLICE_1);
    assert_eq!(case.undo_obstacle(&last), None);
}

#[test]
fn a_step_runs_if_it_is_the_next_or_is_finished_on_an_open_layer() {
    let out_of_reach = |name: &str| Err(Denied::StepOutOfReach(name.into()));
    let case = Case::of(2);
    assert_eq!(case.step("Plan", None).unwrap(), "run the plan step");
    assert_eq!(case.step("code", None), out_of_reach("code"));
    assert_eq!(case.step("design", None).unwrap(), "run the design step");
    assert!(matches!(
        case.step("cod", None),
        Err(Denied::NoSuchStep { .. })
    ));
    assert_eq!(
        case.with(Case::finish).step("plan", None),
        out_of_reach("plan")
    );
    let closed = case.with(|case| case.pr(PLAN).state = PrState::Closed);
    assert_eq!(closed.step("plan", None), out_of_reach("plan"));

    let next = Case::approved(2, 2);
    assert_eq!(
        next.step("code", Some(1)).unwrap(),
        "run the code step of slice-1"
    );
    assert_eq!(next.step("code", Some(2)), out_of_reach("code"));
    assert_eq!(
        Case::approved(1, 1).step("code", None),
        out_of_reach("code")
    );

    let built = Case::of(4);
    assert_eq!(
        built.step("code", None),
        Err(Denied::AmbiguousStep("code".into()))
    );
    assert_eq!(
        built.step("code", Some(2)).unwrap(),
        "run the code step of slice-2"
    );
}

#[test]
fn a_step_is_run_again_during_a_pause_but_not_while_anything_else_holds_the_ticket() {
    let waits_for = |case: Case| match case.step("plan", None) {
        Err(Denied::StepMustWait { detail, .. }) => detail,
        other => panic!("{other:?}"),
    };
    let paused = Case::of(2).with(|case| case.apply(Change::Paused));
    assert_eq!(paused.step("plan", None).unwrap(), "run the plan step");

    let cancelled = Ticket::new(TicketText::default(), TicketStatus::Cancelled);
    let cancelled =
        paused.with(|case| case.snapshot.tracker = TrackerFacts::Found(Box::new(cancelled)));
    assert!(waits_for(cancelled).starts_with("it was cancelled"));
    assert!(
        waits_for(paused.with(|case| case.pr(DESIGN).gaps.push("no".into()))).contains("in part")
    );
}

#[test]
fn a_step_that_is_built_on_can_be_previewed_with_the_persons_feedback() {
    let asked = StepRequest {
        step: "design".into(),
        slice: None,
        feedback: Some("Deeper.".into()),
    };
    let Ok(Granted::Decision(decision)) = Case::of(2).ask(Request::PreviewStep(asked)) else {
        panic!("it was denied");
    };
    let build = decision.action.build().unwrap();
    assert_eq!(
        (&*build.guidance[0].text, build.attempts_left),
        ("Deeper.", 3)
    );
}

#[test]
fn the_last_look_before_a_merge_allows_its_own_attempt_and_nothing_new() {
    let mut case = Case::approved(4, 4).tested();
    let land = case.land();
    for _ in 0..3 {
        case.apply(Change::MergeStarted {
            layers: land.layers(),
        });
    }
    assert!(confirms_merge(case.snapshot.clone(), &land));
    let approved_again =
        case.with(|case| _ = case.review(DESIGN, "bob", ReviewState::Approved, ""));
    assert!(!confirms_merge(approved_again.snapshot, &land));
    case.comment(PLAN, "bob", "Wait.");
    assert!(!confirms_merge(case.snapshot, &land));
}

#[test]
fn a_ticket_that_is_locked_on_this_machine_waits_whatever_would_come_next() {
    let locked = Case::approved(1, 1).with(|case| case.snapshot.clone.locked = true);
    assert_eq!(
        locked.decision().action.wait().unwrap().causes,
        [Cause::Locked]
    );
}

#[test]
fn a_branch_that_was_left_behind_is_pruned_only_at_a_head_that_the_ledger_keeps() {
    let mut ledger = Case::of(1).ledger().clone();
    ledger.offered.insert(commit(70), commit(1));
    assert_eq!(
        [1, 60, 70].map(|tip| is_prunable(&ledger, &ledger.layers[DESIGN], &commit(tip))),
        [true, false, true]
    );
}
