//! Carries out `revise`: answers feedback and mends failed checks, with one more commit.

mod code;
mod commit;
mod documents;
mod prompt;

use qrspi_git::{RefUpdate, TaskResult};
use qrspi_io::text;
use qrspi_model::{
    Change, Feedback, FinishedRevision, Forge, LayerVersion, Oid, Reply, Result, Revise, Span,
    Stage,
};

use super::publish;
use crate::task::assignment::Assignment;
use crate::task::{ActionError, TicketContext, attempts};

/// How much of a comment a reply quotes.
const MAX_QUOTE_LENGTH: usize = 160;

pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    revise: &Revise,
) -> Result<(), ActionError> {
    let layer = revise.task.layer;
    let old_head = &revise.span.head;
    let assignment = Assignment {
        task: revise.task.clone(),
        attempts_left: revise.attempts_left,
        settings: cx.snapshot.active_pipeline().settings_for(&revise.task),
        from: old_head,
        inputs: inputs_of(revise),
    };
    let result = attempts::reuse_or_make(cx, &assignment, || match layer.stage() {
        Stage::Implement => code::revise(cx, forge, revise, &assignment),
        Stage::Design | Stage::Plan => documents::revise(cx, forge, revise, &assignment),
    })?;

    let mut branches = Vec::new();
    if result.head != *old_head {
        branches.push(RefUpdate::branch(
            &cx.ticket().branch(layer),
            Some(old_head),
            Some(&result.head),
        ));
    }
    let change = Change::Revised(finished_revision(cx, revise, &result)?);
    Ok(publish::result(cx, forge, &[layer], change, &branches)?)
}

/// What a saved result must have been made from, if it is to be reused.
fn inputs_of(revise: &Revise) -> Vec<String> {
    let mut inputs: Vec<_> = revise
        .feedback
        .iter()
        .map(|feedback| feedback.id.0.clone())
        .collect();
    // A result that answers nobody is good only for the head whose failure it mends.
    if inputs.is_empty() {
        inputs.push(revise.span.head.as_str().into());
    }
    inputs.push(
        if revise.answer_only {
            "answer only: true"
        } else {
            "answer only: false"
        }
        .into(),
    );
    inputs
}

fn finished_revision(
    cx: &TicketContext<'_>,
    revise: &Revise,
    result: &TaskResult,
) -> Result<FinishedRevision> {
    let layer = revise.task.layer;
    let log = cx.ticket().revision_log(layer);
    let paths = cx.objects.changed_paths(&revise.span.head, &result.head)?;
    let changed = paths.iter().any(|path| *path != log);

    let on = cx
        .ledger()
        .layer(layer)
        .and_then(|layer| layer.latest()?.on);
    let span = Span {
        base: revise.span.base.clone(),
        head: result.head.clone(),
    };
    let version = (span != revise.span).then(|| LayerVersion::with_new_content(layer, span, on));

    let mut replies = Vec::new();
    for (id, answer) in &result.replies {
        if let Some(feedback) = revise.feedback.iter().find(|feedback| feedback.id == *id) {
            replies.push(reply(cx, feedback, answer, changed.then_some(&result.head)));
        }
    }
    Ok(FinishedRevision {
        task: revise.task.clone(),
        version,
        changed,
        replies,
        outcome: publish::outcome_of(cx, result),
        was_approved: cx
            .decision
            .layer(layer)
            .is_some_and(|status| status.approved),
        reviewers: revise.reviewers.clone(),
    })
}

/// An answer as it is posted. What it says of the commit comes from qrspi, and not from the agent.
fn reply(
    cx: &TicketContext<'_>,
    feedback: &Feedback,
    answer: &str,
    new_head: Option<&Oid>,
) -> Reply {
    let Feedback {
        id, author, thread, ..
    } = feedback;
    let said = text::one_line(&feedback.text, MAX_QUOTE_LENGTH);
    let quote = match thread {
        Some(_) => String::new(),
        None if said.is_empty() => format!("> {author} requested changes\n\n"),
        None => format!("> {author}: {said}\n\n"),
    };
    let outcome = match new_head {
        Some(head) => format!("Revised in {}.", head.short()),
        None => "Nothing was changed.".into(),
    };
    Reply {
        to: id.clone(),
        thread: thread.as_ref().map(|thread| thread.id.clone()),
        text: format!(
            "{}\n\n_{outcome}_",
            cx.sanitize(&format!("{quote}{answer}"))
        ),
    }
}
