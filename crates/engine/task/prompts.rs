//! Puts a task's prompt together.

use std::collections::BTreeMap;
use std::path::Path;

use qrspi_agent::Vars;
use qrspi_agent::inputs::{self, SliceBrief, vars};
use qrspi_agent::protected::CheckScripts;
use qrspi_git::Repo;
use qrspi_io::text;
use qrspi_model::{Build, CodeAccess, Error, Result, Snapshot, Step, TicketId};

use super::sources::StepSources;
use crate::config::{CONFIG_PATH, Project};

/// A prompt that lacks only the paths that its workspace gives.
pub(crate) struct Prompt {
    /// Its template's name under `prompts/`.
    pub name: String,
    pub values: Vars,
    /// The text that goes in front of it.
    pub preface: String,
    /// The text that goes after it.
    pub postscript: String,
}

/// The prompt of a step of the pipeline.
pub(crate) struct StepPrompt {
    pub prompt: Prompt,
    /// Those of its values that are the step's inputs.
    pub inputs: Vars,
}

impl Prompt {
    pub fn new(name: &str, values: Vars) -> Self {
        Self {
            name: name.into(),
            values,
            preface: String::new(),
            postscript: String::new(),
        }
    }

    /// Its text, for an agent that writes the file `output` and may edit those in `artifacts`.
    pub fn render(
        &self,
        project: &Project,
        ticket: &TicketId,
        output: &Path,
        artifacts: Option<&Path>,
    ) -> Result<String> {
        let config = &project.config;
        let output = output.display().to_string();
        let check_scripts = CheckScripts::named_by(config.setup.iter().chain(&config.verify));
        let mut values = self.values.clone();
        values.extend(vars([
            ("ticket_id", ticket.to_string()),
            ("output", output.clone()),
            (
                "artifacts",
                artifacts
                    .map(|it| it.display().to_string())
                    .unwrap_or_default(),
            ),
            ("verify", config.verify.clone().unwrap_or_default()),
            ("check_scripts", check_scripts.describe()),
        ]));
        let mut text = project
            .templates
            .render(&format!("prompts/{}.md", self.name), &values)?;
        // Claude Code and Codex learn of the file only from the prompt.
        if !text.contains(&output) {
            text += &format!("\n\nWrite your result to the file {output}");
        }
        if !self.postscript.is_empty() {
            text += &format!("\n\n{}", self.postscript);
        }
        Ok(format!("{}{text}\n", self.preface))
    }
}

pub(crate) fn for_step(
    project: &Project,
    repo: &Repo,
    snapshot: &Snapshot,
    build: &Build,
) -> Result<StepPrompt> {
    let step = &build.step;
    let pipeline = snapshot.active_pipeline();
    let head = &build.span.head;
    let place = snapshot.plan.place_of(build.layer);
    let documents = place.map_or(head, |_| snapshot.documents_or(head));
    let sources = StepSources::new(repo, snapshot, documents);
    let inputs = inputs::for_step(pipeline, step, build.layer, &sources)?;

    let mut values = inputs.clone();
    if let Some(number) = place.filter(|_| step.per_slice) {
        values.extend(SliceBrief::read(pipeline, number, &sources)?.vars);
    }
    values.extend(vars([
        ("guidance", inputs::feedback(&build.guidance)),
        ("template", project.templates.artifact(&step.writes)?),
        (
            "discarded",
            earlier_result(repo, snapshot, build)?.unwrap_or_default(),
        ),
    ]));
    let preface = preface(project, &step.context, &step.look_first)?;
    let prompt = Prompt {
        preface,
        ..Prompt::new(&step.prompt, values)
    };
    Ok(StepPrompt { prompt, inputs })
}

/// What the step made the last time, if it is being run again or a reset discarded its work.
fn earlier_result(repo: &Repo, snapshot: &Snapshot, build: &Build) -> Result<Option<String>> {
    let Some(ledger) = snapshot.ledger() else {
        return Ok(None);
    };
    let step = &build.step;
    let artifact_in =
        |commit| StepSources::new(repo, snapshot, commit).get(&step.artifact(build.layer));
    if ledger
        .layer(build.layer)
        .is_some_and(|layer| layer.steps.contains(&step.name))
    {
        return Ok(artifact_in(&build.span.head));
    }
    let replaced = snapshot.replaced_by(build.layer).map(|(_, old)| &old.span);
    Ok(match replaced.or(ledger.discarded.get(&build.layer)) {
        Some(span) if step.code == CodeAccess::Write => {
            Some(inputs::diff(&repo.objects().code_diff(span)?))
        }
        Some(span) => artifact_in(&span.head),
        None => None,
    })
}

/// The prompt called `name`, with the context files that a stage's `steps` are given.
pub(crate) fn with_context(
    project: &Project,
    name: &str,
    steps: &[Step],
    values: Vars,
) -> Result<Prompt> {
    let context: Vec<_> = steps.iter().flat_map(|step| step.context.clone()).collect();
    Ok(Prompt {
        preface: preface(project, &context, &[])?,
        ..Prompt::new(name, values)
    })
}

/// What a step is told of the project's context files, and of where to look first.
pub(crate) fn preface(
    project: &Project,
    context: &[String],
    look_first: &[String],
) -> Result<String> {
    let mut texts = BTreeMap::new();
    for name in context {
        let Some(path) = project.config.context.get(name) else {
            continue;
        };
        let text = text::read(&project.checkout.join(path))?.ok_or_else(|| {
            Error::usage(format!(
                "the context file {} does not exist",
                path.display()
            ))
            .hint(format!("mend `context.{name}` in {CONFIG_PATH}"))
        })?;
        texts.insert(name.clone(), text);
    }
    if texts.is_empty() && look_first.is_empty() {
        return Ok(String::new());
    }
    let look_first: Vec<_> = look_first.iter().map(|path| format!("- {path}")).collect();
    let values = vars([
        ("context", inputs::tagged(&texts)),
        ("look_first", look_first.join("\n")),
    ]);
    Ok(project.templates.render("prompts/context.md", &values)? + "\n\n")
}

/// What follows a prompt once attempt number `failed`, of `most`, has had `problem`.
pub(crate) fn retry_note(
    project: &Project,
    problem: String,
    output: &Path,
    failed: u32,
    most: u32,
) -> Result<String> {
    let values = vars([
        ("problem", problem),
        ("output", output.display().to_string()),
        ("attempt", failed.saturating_add(1).to_string()),
        ("max_attempts", most.to_string()),
    ]);
    Ok(format!(
        "\n{}\n",
        project.templates.render("prompts/retry.md", &values)?
    ))
}

/// What follows a prompt when the workspace holds the saved edits of an earlier run.
pub(crate) fn carry_on_note(project: &Project, output: &Path) -> Result<String> {
    let values = vars([("output", output.display().to_string())]);
    Ok(format!(
        "\n{}\n",
        project.templates.render("prompts/carry-on.md", &values)?
    ))
}
