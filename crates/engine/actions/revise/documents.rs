//! Revises the design or the plan.

use std::collections::BTreeMap;

use qrspi_agent::inputs::{self, vars};
use qrspi_agent::{Evidence, check_artifact};
use qrspi_git::TaskResult;
use qrspi_io::text;
use qrspi_model::{CodeAccess, Oid, Result, Revise, Source, Stage, Step};

use super::{commit, prompt};
use crate::task::assignment::Assignment;
use crate::task::prompts::Prompt;
use crate::task::sources::StepSources;
use crate::task::workspace::{Workspace, WorkspaceSpec};
use crate::task::{ActionError, AttemptError, TicketContext, attempts, commands};

/// The text of each artifact, by its name.
type Documents = BTreeMap<String, String>;

pub(super) fn revise(
    cx: &TicketContext<'_>,
    revise: &Revise,
    assignment: &Assignment<'_>,
) -> Result<TaskResult, ActionError> {
    let head = &revise.span.head;
    let sources = cx.sources(head);
    let before = documents_of(stage_steps(cx, revise), &sources);
    let artifacts = before
        .iter()
        .map(|(name, text)| (file_of(name), text.clone().into_bytes()))
        .collect();
    let spec = WorkspaceSpec {
        code: CodeAccess::Read,
        start: Some(head),
        output: "reply.md",
        artifacts,
    };
    let workspace = cx.workspace(spec)?;

    let prompt = document_prompt(cx, revise, &sources)?;
    attempts::run(cx, assignment, &workspace, &prompt, || {
        let answered = commit::read_answers(cx, revise, &workspace)?;
        if revise.answer_only {
            return Ok(answered);
        }
        let after = read_edited(&workspace, &before)?;
        let tree = checked_tree(cx, revise, &sources, &before, &after)?;
        Ok(commit::commit(
            cx,
            revise,
            &tree,
            answered,
            &commit::message(cx, revise)?,
        )?)
    })
}

fn stage_steps<'a>(cx: &TicketContext<'a>, revise: &Revise) -> &'a [Step] {
    cx.snapshot
        .active_pipeline()
        .steps(revise.task.layer.stage())
}

fn file_of(artifact: &str) -> String {
    format!("{artifact}.md")
}

/// A document that a person deleted or spoiled is handed over empty, for the agent to write again.
fn documents_of<'s>(
    steps: impl IntoIterator<Item = &'s Step>,
    sources: &StepSources<'_>,
) -> Documents {
    let document = |step: &Step| {
        (
            step.writes.clone(),
            sources.get(&step.writes).unwrap_or_default(),
        )
    };
    steps.into_iter().map(document).collect()
}

fn document_prompt(
    cx: &TicketContext<'_>,
    revise: &Revise,
    sources: &StepSources<'_>,
) -> Result<Prompt> {
    let stage = revise.task.layer.stage();
    let steps = stage_steps(cx, revise);
    // A plan's revision sees those of the design's documents that the plan was written from.
    let is_input = |earlier: &&Step| {
        let mut inputs = steps.iter().flat_map(|step| &step.inputs);
        inputs.any(|input| match &input.source {
            Source::Artifact { name, .. } => *name == earlier.writes,
            _ => false,
        })
    };
    let design = if stage > Stage::Design {
        &cx.snapshot.active_pipeline().design[..]
    } else {
        &[]
    };
    let earlier = documents_of(design.iter().filter(is_input), sources);

    let failing = cx
        .ledger()
        .layer(revise.task.layer)
        .and_then(|it| it.failing.clone());
    let files: Vec<_> = steps.iter().map(|step| file_of(&step.writes)).collect();
    let values = vars([
        ("stage", stage.to_string()),
        ("ticket", inputs::ticket(sources)),
        ("files", files.join(", ")),
        ("earlier", inputs::tagged(&earlier)),
        ("feedback", inputs::feedback(&revise.feedback)),
        ("failures", failing.unwrap_or_default()),
    ]);
    let name = if revise.answer_only {
        "answer"
    } else {
        "revise-document"
    };
    prompt::with_context(cx, name, steps, values)
}

/// The documents as the agent has left them, with `format` run on those that it changed.
fn read_edited(workspace: &Workspace<'_>, before: &Documents) -> Result<Documents, AttemptError> {
    let read = |name: &str| {
        let file = file_of(name);
        text::decode(&workspace.read_artifact(&file)?).map_err(|why| format!("{file}: {why}"))
    };
    let mut edited = Vec::new();
    for (name, text) in before {
        if read(name)? != *text {
            edited.push(
                workspace
                    .artifact_path(&file_of(name))
                    .display()
                    .to_string(),
            );
        }
    }
    commands::format(workspace, &edited)?;
    before
        .keys()
        .map(|name| Ok((name.clone(), read(name)?)))
        .collect()
}

/// The layer's tree with the edited documents, if they pass their steps' checks.
fn checked_tree(
    cx: &TicketContext<'_>,
    revise: &Revise,
    sources: &StepSources<'_>,
    before: &Documents,
    after: &Documents,
) -> Result<Oid, AttemptError> {
    let current = |name: &str| after.get(name).cloned().or_else(|| sources.get(name));
    let evidence = Evidence {
        pipeline: cx.snapshot.active_pipeline(),
        artifact: &current,
        code: sources,
    };
    let mut edits = Vec::new();
    for step in stage_steps(cx, revise) {
        let old = before[&step.writes].as_bytes();
        let new = after[&step.writes].as_bytes();
        // Sliced documents must agree with each other, so any edit has them all checked.
        let may_disagree = step.sliced && after != before;
        if old == new && !may_disagree {
            continue;
        }
        let file = file_of(&step.writes);
        cx.refuse_secrets(&file, old, new)?;
        let template = cx.runner.project.templates.artifact(&step.writes)?;
        let checked = check_artifact(step, &template, new, &evidence)
            .map_err(|why| format!("{file}: {why}"))?;
        if old != new {
            edits.push((cx.ticket().artifact(&file), checked));
        }
    }
    let edits = edits
        .iter()
        .map(|(path, text)| (path.as_str(), Some(text.as_bytes())));
    Ok(cx.objects.with_files(Some(&revise.span.head), edits)?)
}
