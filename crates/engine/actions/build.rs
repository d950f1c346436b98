//! Carries out `design`, `plan` and `advance`: runs one step of the pipeline.

use qrspi_agent::inputs::vars;
use qrspi_agent::{Evidence, Vars, check_artifact, section};
use qrspi_git::{RefUpdate, TaskResult};
use qrspi_model::{
    Build, Change, CodeAccess, Context, Error, FinishedStep, Footing, Forge, Found, LayerVersion,
    Oid, PlanFacts, Result, Rule, Span,
};

use super::{publish, restack};
use crate::task::assignment::Assignment;
use crate::task::code::CodeWorkspace;
use crate::task::prompts::{self, StepPrompt};
use crate::task::workspace::{Workspace, WorkspaceSpec};
use crate::task::{
    ActionError, AttemptError, TicketContext, attempts, commands, critic, message, old_code, verify,
};

pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    build: &Build,
) -> Result<(), ActionError> {
    let layer = build.layer;
    cx.runner.check_agent(&build.step.settings)?;
    let old_tip = tip_to_replace(cx, build)?;
    cx.writer.record(Change::StageBegun {
        stage: layer.stage(),
    });
    if cx
        .snapshot
        .layer(layer)
        .is_some_and(|it| it.found != Found::Alone)
    {
        // A person has merged it unfinished, so the rest needs a PR of its own.
        cx.writer.record(Change::PrLost { layer });
    }
    if let Some(catch_up) = &build.catch_up {
        return Ok(restack::catch_up(cx, catch_up, layer.stage())?);
    }

    let prompt = prompts::for_step(&cx.runner.project, &cx.runner.repo, cx.snapshot, build)?;
    let assignment = Assignment {
        task: build.task(),
        attempts_left: build.attempts_left,
        settings: build.step.settings.clone(),
        from: &build.span.head,
        inputs: vec![fingerprint(cx, &prompt.prompt.values)?],
    };
    let result = attempts::reuse_or_make(cx, &assignment, || match build.step.code {
        CodeAccess::Write => write_code(cx, build, &assignment, prompt),
        _ => write_document(cx, build, &assignment, &prompt),
    })?;

    let update = RefUpdate::branch(&cx.branch(layer), old_tip.as_ref(), Some(&result.head));
    let updates = if update.old == update.new {
        Vec::new()
    } else {
        vec![update]
    };
    let change = Change::StepFinished(finished_step(cx, build, result)?);
    Ok(publish::result(cx, forge, &[layer], change, &updates)?)
}

/// A hash of all that a step's prompt is made from.
fn fingerprint(cx: &TicketContext<'_>, values: &Vars) -> Result<String> {
    let json = serde_json::to_vec(values).context("can't hash the prompt")?;
    Ok(cx.objects.fingerprint(&json)?.as_str().into())
}

fn finished_step(
    cx: &TicketContext<'_>,
    build: &Build,
    mut result: TaskResult,
) -> Result<FinishedStep> {
    // A step that does not run the layer's commands has not shown that they pass now.
    if !build.step.checks.contains(&Rule::Commands) && result.failing.is_none() {
        result.failing = cx
            .ledger()
            .layer(build.layer)
            .and_then(|layer| layer.failing.clone());
    }
    let slice_titles = match &cx.snapshot.plan {
        PlanFacts::Slices(slices) if build.layer.slice().is_some() => Some(
            slices
                .iter()
                .map(|slice| cx.sanitize(&slice.title))
                .collect(),
        ),
        _ => None,
    };
    result.has_summary = build.step.per_slice;
    let span = Span {
        base: build.span.base.clone(),
        head: result.head.clone(),
    };
    Ok(FinishedStep {
        step: build.step.name.clone(),
        version: LayerVersion::with_new_content(build.layer, span, build.on),
        outcome: publish::outcome_of(cx, build.layer, &result)?,
        marks: result.marks,
        slice_titles,
        footing: footing(cx, build),
    })
}

pub(super) fn footing(cx: &TicketContext<'_>, build: &Build) -> Footing {
    let slices = cx.snapshot.plan.layers();
    Footing {
        given: build.given.clone(),
        order: slices.filter(|_| build.layer.slice().is_some()).collect(),
    }
}

fn write_document(
    cx: &TicketContext<'_>,
    build: &Build,
    assignment: &Assignment<'_>,
    step: &StepPrompt,
) -> Result<TaskResult, ActionError> {
    let head = &build.span.head;
    let message = commit_message(cx, build, &step.prompt.values)?;
    let workspace = cx.workspace(WorkspaceSpec::new(
        build.step.code,
        Some(head),
        &artifact_file(build),
    ))?;
    attempts::run(cx, assignment, &workspace, &step.prompt, || {
        let artifact = checked_artifact(cx, build, &workspace, head)?;
        let mut result = commit(cx, build, head, &artifact, &message)?;
        if build.layer.slice().is_some() {
            (_, result.message) = message::split(cx, &workspace.reply()?);
        }
        critic::review(cx, build, &step.inputs, result)
    })
}

fn write_code(
    cx: &TicketContext<'_>,
    build: &Build,
    assignment: &Assignment<'_>,
    mut step: StepPrompt,
) -> Result<TaskResult, ActionError> {
    let head = &build.span.head;
    let has_check = |rule| build.step.checks.contains(&rule);
    let message = commit_message(cx, build, &step.prompt.values)?;
    if build.step.only_if_failing {
        cx.writer.publisher().push()?;
    }
    let code = CodeWorkspace::new(
        cx,
        build.layer,
        head,
        head,
        &artifact_file(build),
        Vec::new(),
    )?;
    code.require_setup()?;
    let message = verify::require_hooks(cx, &assignment.task, &code, &message)?;

    if build.step.only_if_failing {
        let Some(failure) = verify::present_failure(cx, &code, head)? else {
            let log = "The slice's commands passed, so no agent was run.\n";
            let result = commit(cx, build, head, log, &message)?;
            return Ok(attempts::accept(cx, &code.workspace, result)?);
        };
        step.prompt.values.insert("failures".into(), failure);
    }
    step.prompt.postscript = old_code::apply(cx, build, &code)?;
    attempts::run(cx, assignment, &code.workspace, &step.prompt, || {
        // A missing artifact is reported first, since it is the cheapest fault to find.
        code.workspace.read_output()?;
        let written = message::checked(cx, &code.workspace)?;
        let (changes, mut result) = verify::capture_and_commit(cx, &code, |changes| {
            let artifact = checked_artifact(cx, build, &code.workspace, &changes.tree)?;
            let message = written.as_ref().unwrap_or(&message);
            Ok(TaskResult {
                message: written.clone().filter(|_| changes.changed),
                ..commit(cx, build, &changes.tree, &artifact, message)?
            })
        })?;
        // A step that is run again may find its work done.
        if has_check(Rule::Changes) && !changes.changed && !has_code(cx, &build.span)? {
            let ignored = code.ignored_note(&changes);
            if ignored.is_empty() && cx.ledger().may_ask(&assignment.task) {
                return Err(AttemptError::Asks(nothing_to_do(&result)));
            }
            let problem = format!("the agent changed no file{ignored}");
            return Err(AttemptError::failing(problem, result));
        }
        if has_check(Rule::Commands) {
            result = verify::check(cx, &code, &changes, result)?;
        }
        if !build.step.checklist.is_empty() {
            // What a person has written meanwhile must not be taken for the agent's.
            code.workspace.worktree.restore(&changes.captured)?;
        }
        critic::review(cx, build, &step.inputs, result)
    })
}

/// What a person is told of a step that finished and changed no file. Another attempt would hardly
/// find more to do.
fn nothing_to_do(result: &TaskResult) -> String {
    let log = result.logs.first().map_or("", |(_, log)| log);
    let done = Some(section(log, "Done")).filter(|done| !done.is_empty());
    format!("No file was changed.\n\n{}", done.unwrap_or(log))
}

/// Whether `span` changes anything besides artifacts.
fn has_code(cx: &TicketContext<'_>, span: &Span) -> Result<bool> {
    let paths = cx.objects.changed_paths(&span.base, &span.head)?;
    Ok(paths.iter().any(|path| !path.starts_with(".qrspi/")))
}

fn artifact_file(build: &Build) -> String {
    format!("{}.md", build.step.artifact(build.layer))
}

/// The step's artifact, checked against the code in `tree`.
fn checked_artifact(
    cx: &TicketContext<'_>,
    build: &Build,
    workspace: &Workspace<'_>,
    tree: &Oid,
) -> Result<String, AttemptError> {
    let file = artifact_file(build);
    // The formatter is given only a plain file.
    workspace.read_output()?;
    commands::format(workspace, &[workspace.output.display().to_string()])?;
    let written = workspace.read_output()?;
    cx.refuse_secrets(&file, &[], &written)?;

    let template = cx.runner.project.templates.artifact(&build.step.writes)?;
    let sources = cx.sources(tree);
    let evidence = Evidence {
        pipeline: cx.snapshot.active_pipeline(),
        artifact: &|name| sources.get(name),
        code: &sources,
    };
    let artifact = check_artifact(&build.step, &template, &written, &evidence)
        .map_err(|why| AttemptError::Unusable(format!("{file}: {why}")))?;
    if build.layer.slice().is_none() {
        return Ok(artifact);
    }
    let (log, _) = message::split(cx, &artifact);
    Ok(format!("{}\n", log.trim_end()))
}

/// Commits `tree` on top of the layer. A document goes into the commit too, but a slice's log is kept
/// beside it.
fn commit(
    cx: &TicketContext<'_>,
    build: &Build,
    tree: &Oid,
    artifact: &str,
    message: &str,
) -> Result<TaskResult> {
    let Span { base, head } = &build.span;
    let commit = |tree: &Oid| cx.objects.commit(tree, std::slice::from_ref(head), message);
    if build.layer.slice().is_none() {
        let path = cx.ticket().artifact(&artifact_file(build));
        let file = (path.as_str(), Some(artifact.as_bytes()));
        return commit(&cx.objects.with_files(Some(tree), [file])?).map(TaskResult::of);
    }
    // A new slice gets a commit whatever happens, since one with none would count as merged.
    let needs_commit = head == base || cx.objects.tree(tree)? != cx.objects.tree(head)?;
    let head = if needs_commit {
        commit(tree)?
    } else {
        head.clone()
    };
    Ok(TaskResult {
        logs: vec![(build.step.artifact(build.layer), artifact.into())],
        ..TaskResult::of(head)
    })
}

/// The ticket's title is left out of the commits below the code, where a step that is not given the
/// ticket could read it.
fn commit_message(cx: &TicketContext<'_>, build: &Build, prompt_values: &Vars) -> Result<String> {
    let is_code = build.step.code == CodeAccess::Write;
    let slice_title = prompt_values.get("slice_title").map_or("", String::as_str);
    let values = vars([
        ("ticket_id", cx.ticket().to_string()),
        (
            "title",
            if is_code {
                cx.sanitize(cx.title)
            } else {
                String::new()
            },
        ),
        ("step", build.step.name.clone()),
        ("code", if is_code { "yes".into() } else { String::new() }),
        (
            "slice",
            cx.snapshot
                .plan
                .place_of(build.layer)
                .map(|number| number.to_string())
                .unwrap_or_default(),
        ),
        ("slice_title", cx.sanitize(slice_title)),
    ]);
    cx.runner
        .project
        .templates
        .render("commits/step.md", &values)
}

/// The tip that the layer's branch must have when the step is published. It fails, before any agent
/// runs, if the branch's name is taken.
pub(super) fn tip_to_replace(cx: &TicketContext<'_>, build: &Build) -> Result<Option<Oid>> {
    if let Some(facts) = cx.snapshot.layer(build.layer) {
        return Ok(facts.branch.clone());
    }
    let branch = cx.branch(build.layer);
    let folder = branch
        .rsplit_once('/')
        .map_or(&*branch, |(folder, _)| folder);
    let refs = cx.runner.repo.branches_like(folder)?;
    if folder != branch && refs.branch(folder).is_some() {
        return Err(name_is_taken(cx, &branch, folder, "git can't hold both"));
    }
    let ledger = cx.ledger();
    let discarded = ledger.discarded.get(&build.layer).map(|span| &span.head);
    let tip = refs.branch(&branch);
    if tip.is_some() && tip != discarded {
        return Err(name_is_taken(
            cx,
            &branch,
            &branch,
            "it holds work that qrspi has no record of",
        ));
    }
    Ok(tip.cloned())
}

fn name_is_taken(cx: &TicketContext<'_>, wanted: &str, existing: &str, why: &str) -> Error {
    let rename = match cx.runner.repo.remote() {
        None => format!("git branch -m {existing} old-{existing}"),
        Some(remote) => format!(
            "git fetch {remote} && \
             git push {remote} {remote}/{existing}:refs/heads/old-{existing} :{existing}"
        ),
    };
    Error::failed(format!("can't make the branch {wanted}"))
        .because(format!("a branch named {existing} exists, and {why}"))
        .hint(format!("rename it: {rename}"))
}
