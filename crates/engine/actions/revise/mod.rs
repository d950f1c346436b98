//! Carries out `revise`: answers feedback and mends failed checks, with one more commit.

mod code;
mod commit;
mod documents;
mod prompt;

use qrspi_git::{RefUpdate, TaskResult};
use qrspi_io::text;
use qrspi_model::{
    Change, Feedback, FinishedRevision, Forge, LayerVersion, Reply, Result, Revise, Span, Stage,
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
        Stage::Design | Stage::Plan => documents::revise(cx, revise, &assignment),
    })?;

    let mut branches = Vec::new();
    if result.head != *old_head {
        // The branch may hold the head of a landing, which this one replaces.
        let tip = cx.snapshot.layer(layer).and_then(|it| it.branch.as_ref());
        branches.push(RefUpdate::branch(
            &cx.ticket().branch(layer),
            tip,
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

    let has_new_message = result.message.is_some() && layer.slice().is_some();
    let outcome = match (changed, has_new_message) {
        (true, _) => format!("Revised in {}.", result.head.short()),
        (false, true) => "Only the commit message was changed.".into(),
        (false, false) => "Nothing was changed.".into(),
    };
    let mut replies = Vec::new();
    for (id, answer) in &result.replies {
        if let Some(feedback) = revise.feedback.iter().find(|feedback| feedback.id == *id) {
            replies.push(reply(cx, feedback, answer, &outcome));
        }
    }
    Ok(FinishedRevision {
        task: revise.task.clone(),
        version,
        changed,
        replies,
        outcome: publish::outcome_of(cx, layer, result)?,
        was_approved: cx
            .decision
            .layer(layer)
            .is_some_and(|status| status.approved),
        reviewers: revise.reviewers.clone(),
    })
}

/// An answer as it is posted. Its `outcome` comes from qrspi, and not from the agent.
fn reply(cx: &TicketContext<'_>, feedback: &Feedback, answer: &str, outcome: &str) -> Reply {
    let Feedback {
        id, author, thread, ..
    } = feedback;
    let said = text::one_line(&feedback.text, MAX_QUOTE_LENGTH);
    let quote = match thread {
        Some(_) => String::new(),
        None if said.is_empty() => format!("> {author} requested changes\n\n"),
        None => format!("> {author}: {said}\n\n"),
    };
    let landing_pr = cx.snapshot.landing.as_ref().and_then(|it| it.pr.as_ref());
    let is_on_landing_pr = landing_pr.is_some_and(|pr| pr.all_comments().any(|it| it.id == *id));
    Reply {
        to: id.clone(),
        pr: cx
            .ledger()
            .landing
            .filter(|_| is_on_landing_pr)
            .and_then(|it| it.pr),
        thread: thread.as_ref().map(|thread| thread.id.clone()),
        text: format!(
            "{}\n\n_{outcome}_",
            cx.sanitize(&format!("{quote}{answer}"))
        ),
    }
}
