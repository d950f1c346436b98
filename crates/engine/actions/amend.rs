//! Carries out `amend`: has the agent bring a layer up to date with its documents, in one more
//! commit.

use qrspi_agent::inputs::{self, vars};
use qrspi_agent::{Vars, built_from};
use qrspi_git::{RefUpdate, TaskResult};
use qrspi_io::text;
use qrspi_model::{
    Amend, Change, FinishedAmendment, Forge, LayerVersion, Oid, Result, Span, Stage,
};

use super::{publish, replies};
use crate::task::assignment::Assignment;
use crate::task::code::CodeWorkspace;
use crate::task::documents::DocumentWorkspace;
use crate::task::workspace::Workspace;
use crate::task::{ActionError, TicketContext, attempts, built_slice, prompts, verify};

pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    amend: &Amend,
) -> Result<(), ActionError> {
    let layer = amend.task.layer;
    let old_head = &amend.span.head;
    let changes = changes(cx, amend)?;
    let assignment = Assignment {
        task: amend.task.clone(),
        attempts_left: amend.attempts_left,
        settings: cx.snapshot.active_pipeline().settings_for(&amend.task),
        from: old_head,
        inputs: vec![cx.objects.fingerprint(changes.as_bytes())?.as_str().into()],
    };
    let reasons: Vec<_> = amend.reasons.iter().map(|it| it.1.clone()).collect();
    let values = vars([
        ("changes", inputs::diff(&changes)),
        ("reasons", inputs::feedback(&reasons)),
        ("guidance", inputs::feedback(&amend.guidance)),
    ]);
    let mut result = attempts::reuse_or_make(cx, &assignment, || match layer.stage() {
        Stage::Implement => amend_code(cx, amend, &assignment, values),
        Stage::Design | Stage::Plan => amend_documents(cx, amend, &assignment, values),
    })?;
    result.note = note(cx, amend, &result);

    let mut branches = Vec::new();
    let mut version = None;
    if result.head != *old_head {
        let branch = cx.branch(layer);
        branches.push(RefUpdate::branch(
            &branch,
            Some(old_head),
            Some(&result.head),
        ));
        let span = Span {
            base: amend.span.base.clone(),
            head: result.head.clone(),
        };
        let on = cx.ledger().layer(layer).and_then(|it| it.latest()?.on);
        version = Some(LayerVersion::with_new_content(layer, span, on));
    }
    let change = Change::Amended(FinishedAmendment {
        layer,
        version,
        given: amend.given.clone(),
        outcome: publish::outcome_of(cx, layer, &result)?,
        reviewers: amend.reviewers.clone(),
    });
    Ok(publish::result(cx, forge, &[layer], change, &branches)?)
}

fn amend_documents(
    cx: &TicketContext<'_>,
    amend: &Amend,
    assignment: &Assignment<'_>,
    mut values: Vars,
) -> Result<TaskResult, ActionError> {
    let documents = DocumentWorkspace::new(cx, amend.task.layer, &amend.span.head)?;
    values.extend(documents.values(cx));
    let prompt = prompts::with_context(
        &cx.runner.project,
        "amend-document",
        &documents.steps,
        values,
    )?;
    let message = commit_message(cx, amend)?;
    attempts::run(cx, assignment, &documents.workspace, &prompt, || {
        let tree = documents.checked_tree(cx)?;
        let result = commit(cx, amend, &tree, &message)?;
        Ok(with_reply(cx, amend, &documents.workspace, result)?)
    })
}

fn amend_code(
    cx: &TicketContext<'_>,
    amend: &Amend,
    assignment: &Assignment<'_>,
    mut values: Vars,
) -> Result<TaskResult, ActionError> {
    let Amend { task, span, .. } = amend;
    let code = CodeWorkspace::new(
        cx,
        task.layer,
        &span.head,
        &span.head,
        "reply.md",
        Vec::new(),
    )?;
    let message = verify::require_hooks(cx, task, &code, &commit_message(cx, amend)?)?;
    values.extend(built_slice::values(cx, task.layer, span, &code)?);
    let steps = &cx.snapshot.active_pipeline().slice;
    let prompt = prompts::with_context(&cx.runner.project, "amend-code", steps, values)?;
    let is_built = cx
        .ledger()
        .layer(task.layer)
        .is_some_and(|it| cx.ledger().is_built(it));
    attempts::run(cx, assignment, &code.workspace, &prompt, || {
        let mut written = TaskResult::of(span.head.clone());
        built_slice::take_endings(cx, task.layer, span, &code.workspace, &mut written)?;
        let (changes, result) = verify::capture_and_commit(cx, &code, |changes| {
            let head = commit(cx, amend, &changes.tree, &message)?.head;
            let result = TaskResult {
                head,
                ..written.clone()
            };
            Ok(with_reply(cx, amend, &code.workspace, result)?)
        })?;
        // The commands are run even if nothing changed, since they may be what is new. A slice that
        // has steps left is not meant to pass them yet.
        if is_built {
            verify::check(cx, &code, &changes, result)
        } else {
            Ok(result)
        }
    })
}

/// `result` with the agent's account of it. An agent that changed nothing has to say why.
fn with_reply(
    cx: &TicketContext<'_>,
    amend: &Amend,
    workspace: &Workspace<'_>,
    mut result: TaskResult,
) -> Result<TaskResult, String> {
    result.note = match built_slice::reply(cx, workspace) {
        Err(why) if result.head == amend.span.head => {
            return Err(format!("nothing was changed, and {why}"));
        }
        reply => reply.unwrap_or_default(),
    };
    Ok(result)
}

fn commit(cx: &TicketContext<'_>, amend: &Amend, tree: &Oid, message: &str) -> Result<TaskResult> {
    let parent = amend.span.head.clone();
    if cx.objects.tree(&parent)? == *tree {
        return Ok(TaskResult::of(parent));
    }
    cx.objects
        .commit(tree, &[parent], message)
        .map(TaskResult::of)
}

fn commit_message(cx: &TicketContext<'_>, amend: &Amend) -> Result<String> {
    let values = vars([
        ("ticket_id", cx.ticket().to_string()),
        ("layer", amend.task.layer.to_string()),
    ]);
    cx.runner
        .project
        .templates
        .render("commits/amend.md", &values)
}

/// The patch from what the layer was given to what it is given now.
fn changes(cx: &TicketContext<'_>, amend: &Amend) -> Result<String> {
    let ledger = cx.ledger();
    let Some((layer, now)) = ledger.layer(amend.task.layer).zip(amend.given.as_ref()) else {
        return Ok(String::new());
    };
    let inputs_in = |folder: Option<&Oid>, place: Option<u32>| {
        let read = |name: &str| {
            let bytes = cx.objects.file(folder?, &format!("{name}.md"));
            text::decode(&bytes.ok()??).ok()
        };
        let texts = built_from(&ledger.pipeline, place, &read);
        let files = texts
            .iter()
            .map(|(name, text)| (name.as_str(), Some(text.as_bytes())));
        cx.objects.with_files(None, files)
    };
    let then = cx.objects.folder_given_to(&ledger, layer);
    let span = Span {
        base: inputs_in(then.as_ref(), layer.place_given())?,
        head: inputs_in(Some(&now.folder), now.place)?,
    };
    cx.objects.diff(&span, &[])
}

/// What the layer's PR is told: why it was amended, and then the agent's account.
fn note(cx: &TicketContext<'_>, amend: &Amend, result: &TaskResult) -> String {
    let pipeline = cx.snapshot.active_pipeline();
    let follows_plan = amend.task.layer.slice().is_some() && !pipeline.plan.is_empty();
    let stage = if follows_plan {
        Stage::Plan
    } else {
        Stage::Design
    };
    let mut note = if result.head == amend.span.head {
        format!("The {stage} has changed, and this needed no change, so any approval stands.")
    } else {
        format!(
            "Amended in {}, because the {stage} has changed.",
            result.head.short()
        )
    };
    for (layer, reason) in &amend.reasons {
        note += &format!("\n\nOn the {layer}:\n{}", replies::quote(reason));
    }
    format!("{note}\n\n{}", result.note).trim_end().into()
}
