//! Publishes what an agent has stopped to say, and takes the answers.

use qrspi_agent::inputs::vars;
use qrspi_git::RefUpdate;
use qrspi_model::{
    Answer, Asked, Build, Change, Feedback, FeedbackKind, Footing, LayerVersion, Result, Span, Task,
};
use qrspi_persist::LeaseMode;

use super::{build, replies};
use crate::task::TicketContext;

/// Ends the action, whose agent stopped `task` with these words.
pub(super) fn publish(cx: &TicketContext<'_>, task: Task, text: String) -> Result<()> {
    let action = &cx.decision.action;
    let ledger = cx.ledger();
    let earlier_feedback = ledger.heard.difference(&ledger.handled).cloned().collect();
    let mut asked = Asked {
        task,
        text,
        earlier_feedback,
        version: None,
        footing: Footing::default(),
    };
    let mut branches = Vec::new();
    if let Some(step) = action.build().filter(|it| it.span.base == it.span.head) {
        let version = empty_version(cx, step)?;
        let branch = cx.branch(step.layer);
        let old_tip = build::tip_to_replace(cx, step)?;
        branches.push(RefUpdate::branch(
            &branch,
            old_tip.as_ref(),
            Some(&version.span.head),
        ));
        asked.version = Some(version);
        asked.footing = build::footing(cx, step);
    }
    cx.writer
        .publish(LeaseMode::Release, Change::Asked(asked), &branches)
}

/// A PR needs a commit of its own.
fn empty_version(cx: &TicketContext<'_>, step: &Build) -> Result<LayerVersion> {
    let values = vars([
        ("ticket_id", cx.ticket().to_string()),
        ("layer", step.layer.to_string()),
    ]);
    let message = cx
        .runner
        .project
        .templates
        .render("commits/ask.md", &values)?;
    let base = step.span.base.clone();
    let head = cx
        .objects
        .commit(&base, std::slice::from_ref(&base), &message)?;
    Ok(LayerVersion::with_new_content(
        step.layer,
        Span { base, head },
        step.on,
    ))
}

/// The change that takes `comments` as the answers to the question that holds `task`.
pub(super) fn answered(cx: &TicketContext<'_>, task: Task, comments: &[Feedback]) -> Change {
    let answer = |comment: &Feedback| Answer {
        by: comment.author.clone(),
        text: replies::quotable(cx, &comment.text),
    };
    // A change to the ticket still has its own revision, since earlier steps went by the old words.
    let on_pr = comments
        .iter()
        .filter(|it| it.kind != FeedbackKind::TicketEdit);
    let outcome = format!("The agent carries on with this: {task}.");
    Change::Answered {
        answers: comments.iter().map(answer).collect(),
        replies: on_pr.map(|it| replies::to(cx, it, "", &outcome)).collect(),
        task,
    }
}
