//! Carries out `revise`: answers feedback and mends failed checks, with one more commit.

mod code;
mod commit;
mod documents;
mod prompt;

use qrspi_agent::without_thanks_mark;
use qrspi_git::{RefUpdate, TaskResult};
use qrspi_model::{
    Change, Feedback, FinishedRevision, Forge, LayerVersion, Reply, Result, Revise, Span, Stage,
};

use super::{publish, replies};
use crate::task::assignment::Assignment;
use crate::task::{ActionError, TicketContext, attempts};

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
            &cx.branch(layer),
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
            replies.push(reply(cx, feedback, answer, (changed, &outcome)));
        }
    }
    Ok(FinishedRevision {
        task: revise.task.clone(),
        version,
        changed,
        replies,
        last_verdict: revise.last_verdict.clone(),
        wording: revise.wording.clone(),
        outcome: publish::outcome_of(cx, layer, result)?,
        was_approved: cx
            .decision
            .layer(layer)
            .is_some_and(|status| status.approved),
        reviewers: revise.reviewers.clone(),
    })
}

/// The reply to `feedback`, which says whether the revision `changed` anything, and what follows.
fn reply(
    cx: &TicketContext<'_>,
    feedback: &Feedback,
    answer: &str,
    (changed, outcome): (bool, &str),
) -> Reply {
    let (answer, asks_nothing) = without_thanks_mark(answer);
    let mut hold = feedback.follows_approval.clone().filter(|_| !changed);
    let mut outcome = outcome.to_owned();
    if hold.take_if(|_| asks_nothing).is_some() {
        outcome += " This was read as asking for nothing, so the approval stands.";
    } else if let Some(hold) = &hold {
        outcome += &format!(
            " This came after an approval, so nothing lands until {} approves again, or a writer \
             runs `qrspi resume {}`.",
            cx.sanitize(&hold.by),
            cx.ticket()
        );
    }
    Reply {
        hold,
        ..replies::to(cx, feedback, &answer, &outcome)
    }
}
