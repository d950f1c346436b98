//! Reads a pipeline from TOML.

mod validate;

use std::num::NonZeroU32;

use qrspi_agent::{TemplateFile, Templates, is_sliced};
use qrspi_model::{
    AgentKind, CodeAccess, Error, Input, Pipeline, Result, Rule, Settings, Source, Stage, Step,
};
use serde::Deserialize;

use super::sections::Period;
use super::toml_file::parse_toml;

/// Declares one level of the file. Each level has its own keys, and those that the levels below it
/// inherit. Serde can't refuse unknown keys in a flattened struct, so a macro repeats them.
macro_rules! level {
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct $name {
            $($field: $type,)*
            agent: Option<AgentKind>,
            model: Option<String>,
            max_attempts: Option<NonZeroU32>,
            timeout: Option<Period>,
            context: Option<Vec<String>>,
        }

        impl $name {
            fn settings(&self) -> Settings {
                Settings {
                    agent: self.agent,
                    model: self.model.clone(),
                    max_attempts: self.max_attempts.map(Into::into),
                    timeout_seconds: self.timeout.map(|period| period.0.as_secs().max(1)),
                }
            }
        }
    };
}

level!(PipelineFile {
    design: StageTable,
    plan: StageTable,
    implement: StageTable
});
level!(StageTable { gate: Gate, steps: Vec<StepTable>, finish: Vec<StepTable>, });
level!(StepTable {
    name: String,
    prompt: Option<String>,
    template: Option<String>,
    inputs: Vec<String>,
    code: CodeAccess,
    look_first: Vec<String>,
    checks: Vec<Rule>,
    checklist: Vec<String>,
    summary: Option<String>,
    only_if_failing: bool,
    keep: bool,
});

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Gate {
    #[default]
    Review,
    Deferred,
}

/// What the steps of one stage inherit.
struct Inherited<'a> {
    settings: Settings,
    context: Option<&'a Vec<String>>,
}

/// The name of the pipeline in `file`, if it is a pipeline's file.
pub(super) fn name_of(file: &str) -> Option<&str> {
    file.strip_prefix("pipelines/")?.strip_suffix(".toml")
}

/// Reads the pipeline in `file`, for a config that names `agent`.
pub(super) fn parse(
    file: &TemplateFile,
    templates: &Templates,
    agent: AgentKind,
) -> Result<Pipeline> {
    let origin = &file.origin;
    let top: PipelineFile = parse_toml(&file.text, origin)?;
    let faulty = |why: &str, hint: &str| Error::usage(format!("{origin}: {why}")).hint(hint);
    if !top.design.finish.is_empty() || !top.plan.finish.is_empty() {
        return Err(faulty(
            "only `implement` has `finish` steps",
            "move them to `steps`",
        ));
    }
    if top
        .implement
        .steps
        .iter()
        .chain(&top.implement.finish)
        .any(|step| step.keep)
    {
        let hint = "take it out: `qrspi show` reads a slice's logs for good";
        return Err(faulty(
            "only a document of the design or the plan can have `keep`",
            hint,
        ));
    }
    if top.implement.gate == Gate::Deferred {
        let hint = "take it out: nothing lands unapproved";
        return Err(faulty("the gate of `implement` can't be deferred", hint));
    }

    let name = name_of(&file.name).unwrap_or_default().into();
    let mut pipeline = Pipeline {
        name,
        ..Pipeline::default()
    };
    let stages = [
        (Stage::Design, &top.design),
        (Stage::Plan, &top.plan),
        (Stage::Implement, &top.implement),
    ];
    for (stage, table) in stages {
        let top_settings = with_agent_of_model(top.settings(), agent);
        let inherited = Inherited {
            settings: with_agent_of_model(table.settings().over(&top_settings), agent),
            context: table.context.as_ref().or(top.context.as_ref()),
        };
        let read_steps = |steps: &[StepTable], per_slice: bool| -> Result<Vec<Step>> {
            let read = |step: &StepTable| {
                let doing = format!("{origin}: the step {:?} is faulty", step.name);
                read_step(step, per_slice, &inherited, templates)
                    .map_err(|error| error.while_doing(doing))
            };
            steps.iter().map(read).collect()
        };
        match stage {
            Stage::Design => pipeline.design = read_steps(&table.steps, false)?,
            Stage::Plan => pipeline.plan = read_steps(&table.steps, false)?,
            Stage::Implement => {
                pipeline.slice = read_steps(&table.steps, true)?;
                pipeline.finish = read_steps(&table.finish, false)?;
            }
        }
        if table.gate == Gate::Deferred {
            pipeline.deferred.push(stage);
        }
        pipeline.settings.insert(stage, inherited.settings);
    }
    validate::check(&pipeline, templates, origin)?;
    Ok(pipeline)
}

/// A model that is named with no agent is a model of the config's agent.
fn with_agent_of_model(mut settings: Settings, configured: AgentKind) -> Settings {
    if settings.model.is_some() {
        settings.agent.get_or_insert(configured);
    }
    settings
}

fn read_step(
    table: &StepTable,
    per_slice: bool,
    inherited: &Inherited<'_>,
    templates: &Templates,
) -> Result<Step> {
    let name = &table.name;
    let prompt = table.prompt.as_ref().unwrap_or(name);
    let writes = table.template.as_ref().unwrap_or(name);
    if ![name, prompt, writes].iter().all(|name| is_plain(name)) {
        return Err(
            Error::usage("its name, prompt and template must be plain names")
                .hint("use lower-case letters, digits and hyphens"),
        );
    }
    let is_reserved = |name: &str| Templates::is_reserved(&format!("prompts/{name}.md"));
    if name == "revise" || is_reserved(name) || is_reserved(prompt) {
        return Err(
            Error::usage("qrspi uses that name for a task of its own").hint("choose another")
        );
    }
    Ok(Step {
        name: name.clone(),
        prompt: prompt.clone(),
        writes: writes.clone(),
        per_slice,
        sliced: is_sliced(&templates.artifact(writes)?),
        inputs: table.inputs.iter().map(|input| read_input(input)).collect(),
        code: table.code,
        look_first: table.look_first.clone(),
        context: table
            .context
            .as_ref()
            .or(inherited.context)
            .cloned()
            .unwrap_or_default(),
        checks: table.checks.clone(),
        checklist: table.checklist.clone(),
        summary: table.summary.clone(),
        only_if_failing: table.only_if_failing,
        keep: table.keep,
        settings: table.settings().over(&inherited.settings),
    })
}

/// Whether `name` is safe as a file's name, and as the value of `QRSPI_STEP`.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .bytes()
            .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}

/// Reads `[variable=][previous/]name[#Section]`.
fn read_input(text: &str) -> Input {
    let (alias, rest) = match text.split_once('=') {
        Some((alias, rest)) => (Some(alias), rest),
        None => (None, text),
    };
    let (path, section) = match rest.split_once('#') {
        Some((path, section)) => (path.trim(), Some(section.trim())),
        None => (rest.trim(), None),
    };
    let name = path.strip_prefix("previous/").unwrap_or(path);
    let source = match (path, section) {
        ("ticket", None) => Source::Ticket,
        ("diff", None) => Source::Diff,
        _ => Source::Artifact {
            name: name.into(),
            section: section.map(Into::into),
            previous: name != path,
        },
    };
    let variable = alias
        .or(section)
        .unwrap_or(name)
        .trim()
        .to_lowercase()
        .replace(['-', ' '], "_");
    Input { variable, source }
}
