//! Records the results of steps, revisions and restacks.

use qrspi_model::{
    FinishedRevision, FinishedStep, LayerVersion, Ledger, OutboxItem, ResolvedConflict, Task,
    TaskOutcome, Timestamp, Work,
};

use super::{attempts, layers, outbox};

pub(super) fn finish_step(ledger: &mut Ledger, step: &FinishedStep, now: Timestamp) {
    let layer = layers::publish(ledger, &step.version, now);
    // A step that was run again is listed once, as the newest.
    layer.steps.retain(|name| *name != step.step);
    layer.steps.push(step.step.clone());
    layer.marks.retain(|(name, _)| *name != step.step);
    if !step.marks.is_empty() {
        layer.marks.push((step.step.clone(), step.marks.clone()));
    }
    if let Some(titles) = &step.slice_titles {
        ledger.slices.clone_from(titles);
    }
    let task = Task::new(step.version.layer, Work::Step(step.step.clone()));
    finish_task(ledger, &task, &step.outcome);
}

pub(super) fn finish_revision(ledger: &mut Ledger, revision: &FinishedRevision, now: Timestamp) {
    let name = revision.task.layer;
    if let Some(version) = &revision.version {
        layers::publish(ledger, version, now);
    }
    if let Some(pr) = outbox::pr_of(ledger, name) {
        for reply in &revision.replies {
            let comment = OutboxItem::Comment {
                pr: pr.clone(),
                thread: reply.thread.clone(),
                key: OutboxItem::reply_key(&reply.to),
                text: reply.text.clone(),
            };
            outbox::enqueue(ledger, comment);
            ledger.handled.insert(reply.to.clone());
        }
    }
    if revision.changed {
        // The critic's marks were about the version before.
        layers::edit(ledger, name, |layer| layer.marks.clear());
    }
    let needs_review = revision.changed || !revision.was_approved;
    if needs_review && revision.outcome.failure.is_none() {
        outbox::request_review(ledger, name, &revision.reviewers);
    }
    finish_task(ledger, &revision.task, &revision.outcome);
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
        finish_task(
            ledger,
            &Task::new(conflict.layer, Work::Conflict),
            &conflict.outcome,
        );
        outbox::request_review(ledger, conflict.layer, &conflict.reviewers);
    }
    outbox::describe(ledger);
}

/// Records what the end of any agent's task has in common.
fn finish_task(ledger: &mut Ledger, task: &Task, outcome: &TaskOutcome) {
    attempts::succeed(ledger, task);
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
    layers::set_failing(ledger, task.layer, report);
    if let Some(note) = &outcome.note
        && let Some(pr) = outbox::pr_of(ledger, task.layer)
    {
        outbox::enqueue(ledger, OutboxItem::notice(pr, &note.key, &note.text));
    }
    outbox::describe(ledger);
}
