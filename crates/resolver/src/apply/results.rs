//! Records the results of steps, revisions and restacks.

use qrspi_model::{
    Asked, FinishedAmendment, FinishedRevision, FinishedStep, Layer, LayerName, LayerVersion,
    Ledger, OutboxItem, Policy, Question, QuestionState, ResolvedConflict, Streak, Task,
    TaskOutcome, Timestamp, Work,
};

use super::{attempts, layers, outbox, questions};

pub(super) fn finish_step(
    ledger: &mut Ledger,
    step: &FinishedStep,
    policy: &Policy,
    now: Timestamp,
) {
    let name = step.version.layer;
    let latest = ledger.layer(name).and_then(Layer::latest);
    // A step that only wrote a log has made no new version.
    if latest.is_none_or(|latest| latest.span != step.version.span) {
        layers::publish(ledger, &step.version, now);
    }
    if ledger.layer(name).is_some_and(|it| it.steps.is_empty()) {
        layers::set_footing(ledger, name, &step.footing);
    }
    let follows_all = ledger.pipeline.finish.iter().any(|it| it.name == step.step);
    if follows_all {
        ledger.stale_steps.retain(|name| *name != step.step);
        // Another slice may have been on top when it last ran.
        for layer in &mut ledger.layers {
            layer.steps.retain(|name| *name != step.step);
        }
    }
    layers::edit(ledger, name, |layer| {
        // A step that was run again is listed once, as the newest.
        layer.steps.retain(|name| *name != step.step);
        layer.steps.push(step.step.clone());
        layer.marks.retain(|(name, _)| *name != step.step);
        if !step.marks.is_empty() {
            layer.marks.push((step.step.clone(), step.marks.clone()));
        }
    });
    if follows_all {
        ledger.message.clone_from(&step.outcome.message);
    } else {
        set_message(ledger, name, &step.outcome);
    }
    if let Some(titles) = &step.slice_titles {
        ledger.slices.clone_from(titles);
    }
    let task = Task::new(name, Work::Step(step.step.clone()));
    let was_opened_to_ask = ledger.layer(name).is_some_and(|it| it.opened_to_ask);
    finish_task(ledger, &task, &step.outcome);
    if was_opened_to_ask && ledger.layer(name).is_some_and(|it| !it.is_draft()) {
        outbox::request_review(ledger, name, policy.reviewers_of(name.stage()));
    }
}

pub(super) fn finish_revision(ledger: &mut Ledger, revision: &FinishedRevision, now: Timestamp) {
    let name = revision.task.layer;
    if let Some(version) = &revision.version {
        layers::publish(ledger, version, now);
    }
    outbox::reply(ledger, name, &revision.replies);
    ledger.wordings.extend(revision.wording.clone());
    layers::edit(ledger, name, |layer| {
        // A revision runs the layer's commands if it changes something, or if they were failing.
        layer.untested &= !revision.changed && layer.failing.is_none();
        let after = revision.last_verdict.clone();
        let so_far = layer.streak.take().filter(|streak| streak.after == after);
        let count = so_far.map_or(0, |streak| streak.count).saturating_add(1);
        layer.streak = Some(Streak { count, after });
        for hold in revision.replies.iter().filter_map(|it| it.hold.clone()) {
            layer.holds.retain(|earlier| earlier.by != hold.by);
            layer.holds.push(hold);
        }
        if revision.changed {
            layer.revised_for = revision.replies.iter().map(|it| it.to.clone()).collect();
            // The critic's marks were about the version before.
            layer.marks.clear();
        }
    });
    // A message is not part of what is approved, so it changes only with the content, or for a person.
    if revision.changed || revision.task.work == Work::Revise {
        set_message(ledger, name, &revision.outcome);
    }
    let needs_review = revision.changed || !revision.was_approved;
    if needs_review && revision.outcome.failure.is_none() {
        outbox::request_review(ledger, name, &revision.reviewers);
    }
    finish_task(ledger, &revision.task, &revision.outcome);
}

pub(super) fn finish_amendment(ledger: &mut Ledger, amendment: &FinishedAmendment, now: Timestamp) {
    let name = amendment.layer;
    if let Some(version) = &amendment.version {
        layers::publish(ledger, version, now).marks.clear();
        set_message(ledger, name, &amendment.outcome);
        if amendment.outcome.failure.is_none() {
            outbox::request_review(ledger, name, &amendment.reviewers);
        }
    }
    layers::edit(ledger, name, |layer| {
        layer.given.clone_from(&amendment.given);
        layer.untested = false;
    });
    finish_task(ledger, &Task::new(name, Work::Amend), &amendment.outcome);
}

pub(super) fn restack(
    ledger: &mut Ledger,
    moved: &[LayerVersion],
    conflict: Option<&ResolvedConflict>,
    now: Timestamp,
) {
    for version in moved {
        layers::publish(ledger, version, now);
    }
    if let Some(conflict) = conflict {
        layers::edit(ledger, conflict.layer, |layer| layer.untested = false);
        finish_task(
            ledger,
            &Task::new(conflict.layer, Work::Conflict),
            &conflict.outcome,
        );
        outbox::request_review(ledger, conflict.layer, &conflict.reviewers);
    }
    outbox::describe(ledger);
}

fn set_message(ledger: &mut Ledger, name: LayerName, outcome: &TaskOutcome) {
    if outcome.message.is_some() {
        layers::edit(ledger, name, |it| it.message.clone_from(&outcome.message));
    }
}

/// Records what the end of any agent's task has in common.
fn finish_task(ledger: &mut Ledger, task: &Task, outcome: &TaskOutcome) {
    attempts::succeed(ledger, task);
    questions::settle(ledger, QuestionState::Closed, |it| it.is_same_work(task));
    if outcome.logs.is_some() {
        layers::edit(ledger, task.layer, |it| it.logs.clone_from(&outcome.logs));
    }
    if let Some(failure) = &outcome.failure {
        // This task has already tried to mend the failure, so no repair is started.
        let repair = attempts::entry(ledger, &Task::new(task.layer, Work::Repair));
        repair.halted = true;
        repair.problem = Some(failure.summary.clone());
    }
    let report = outcome
        .failure
        .as_ref()
        .map(|failure| failure.report.clone());
    let is_built = ledger
        .layer(task.layer)
        .is_some_and(|it| ledger.is_built(it));
    layers::edit_draft(ledger, task.layer, |layer| {
        layer.failing = report;
        layer.opened_to_ask &= !is_built;
        layer.summary_is_old &= !outcome.has_summary;
    });
    if let Some(note) = &outcome.note
        && let Some(pr) = outbox::pr_of(ledger, task.layer)
    {
        outbox::enqueue(ledger, OutboxItem::notice(pr, &note.key, &note.text));
    }
    outbox::describe(ledger);
}

pub(super) fn ask(ledger: &mut Ledger, asked: &Asked, now: Timestamp) {
    let name = asked.task.layer;
    if let Some(version) = &asked.version {
        layers::publish(ledger, version, now);
        layers::set_footing(ledger, name, &asked.footing);
    }
    layers::edit(ledger, name, |it| it.opened_to_ask |= it.pr.is_none());
    attempts::refund(ledger, &asked.task);
    ledger.questions.push(Question {
        task: asked.task.clone(),
        text: asked.text.clone(),
        state: QuestionState::Waiting,
        earlier_feedback: asked.earlier_feedback.clone(),
        answers: Vec::new(),
    });
    questions::post_waiting(ledger, name);
}
