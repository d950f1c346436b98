//! Reads a pipeline from TOML, and refuses one that could not run to its end.

use std::num::NonZeroU32;

use qrspi_agent::{TemplateFile, Templates, has_section, is_sliced};
use qrspi_model::{
    AgentKind, CodeAccess, Error, Input, Pipeline, Result, Rule, Settings, Source, Stage, Step,
};
use serde::Deserialize;

use crate::config::Period;
use crate::toml_file::parse_toml;

/// Declares a level of the file, with the keys that cascade from each level to those below.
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
                let max_attempts = self.max_attempts.map(Into::into);
                let timeout_seconds = self.timeout.map(|period| period.0.as_secs().max(1));
                Settings { agent: self.agent, model: self.model.clone(), max_attempts, timeout_seconds }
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
});

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Gate {
    #[default]
    Review,
    Deferred,
}

/// The name of the pipeline that the file `name` holds, if it is such a file.
pub(crate) fn name_of(file: &str) -> Option<&str> {
    file.strip_prefix("pipelines/")?.strip_suffix(".toml")
}

pub(crate) fn parse(
    file: &TemplateFile,
    templates: &Templates,
    agent: AgentKind,
) -> Result<Pipeline> {
    let table: PipelineFile = parse_toml(&file.text, &file.origin)?;
    let faulty = |why: &str, hint: &str| Error::usage(format!("{}: {why}", file.origin)).hint(hint);
    let mut pipeline = Pipeline {
        name: name_of(&file.name).unwrap_or_default().into(),
        ..Pipeline::default()
    };
    for (stage, own) in [
        (Stage::Design, &table.design),
        (Stage::Plan, &table.plan),
        (Stage::Implement, &table.implement),
    ] {
        // A model that is named with no agent is that of the config's.
        let pinned = |level: Settings| Settings {
            agent: level.agent.or(level.model.as_ref().map(|_| agent)),
            ..level
        };
        let settings = pinned(own.settings().over(&pinned(table.settings())));
        let step = |step: &StepTable, per_slice| {
            let context = [&step.context, &own.context, &table.context]
                .into_iter()
                .find_map(Clone::clone);
            read_step(
                step,
                per_slice,
                context.unwrap_or_default(),
                step.settings().over(&settings),
                templates,
            )
            .map_err(|error| {
                error.while_doing(format!(
                    "{}: the step {:?} is faulty",
                    file.origin, step.name
                ))
            })
        };
        let steps = own
            .steps
            .iter()
            .map(|table| step(table, stage == Stage::Implement))
            .collect::<Result<_>>()?;
        match stage {
            _ if stage != Stage::Implement && !own.finish.is_empty() => {
                return Err(faulty(
                    "only `implement` has `finish` steps",
                    "move them to `steps`",
                ));
            }
            Stage::Implement if own.gate == Gate::Deferred => {
                return Err(faulty(
                    "the gate of `implement` can't be deferred",
                    "take it out: nothing lands unapproved",
                ));
            }
            Stage::Design => pipeline.design = steps,
            Stage::Plan => pipeline.plan = steps,
            Stage::Implement => {
                (pipeline.slice, pipeline.finish) = (
                    steps,
                    own.finish
                        .iter()
                        .map(|table| step(table, false))
                        .collect::<Result<_>>()?,
                )
            }
        }
        pipeline
            .deferred
            .extend((own.gate == Gate::Deferred).then_some(stage));
        pipeline.settings.insert(stage, settings);
    }
    if !pipeline
        .slice
        .iter()
        .any(|step| step.code == CodeAccess::Write)
    {
        return Err(faulty(
            "no step writes code",
            "add one with `code = \"write\"` under [[implement.steps]]",
        ));
    }
    for (place, step) in pipeline.all_steps().enumerate() {
        check_place(&pipeline, place, step, templates)
            .map_err(|(why, hint)| faulty(&format!("the step {:?} {why}", step.name), &hint))?;
        templates.check_step(step)?;
    }
    Ok(pipeline)
}

fn read_step(
    table: &StepTable,
    per_slice: bool,
    context: Vec<String>,
    settings: Settings,
    templates: &Templates,
) -> Result<Step> {
    let name = &table.name;
    let prompt = table.prompt.as_ref().unwrap_or(name);
    let writes = table.template.as_ref().unwrap_or(name);
    // These become file names, and the first also `QRSPI_STEP`.
    let is_plain = |name: &&String| {
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name
                .bytes()
                .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    };
    if ![name, prompt, writes].iter().all(is_plain) {
        return Err(
            Error::usage("its name, prompt and template must be plain names")
                .hint("use lower-case letters, digits and hyphens"),
        );
    }
    if name == "revise"
        || [name, prompt]
            .iter()
            .any(|name| Templates::is_reserved(&format!("prompts/{name}.md")))
    {
        return Err(
            Error::usage("qrspi uses that name for a task of its own").hint("choose another")
        );
    }
    let template = templates.artifact(writes)?;
    Ok(Step {
        name: name.clone(),
        prompt: prompt.clone(),
        writes: writes.clone(),
        per_slice,
        sliced: is_sliced(&template),
        inputs: table.inputs.iter().map(|input| read_input(input)).collect(),
        code: table.code,
        look_first: table.look_first.clone(),
        context,
        checks: table.checks.clone(),
        checklist: table.checklist.clone(),
        summary: table.summary.clone(),
        only_if_failing: table.only_if_failing,
        settings,
    })
}

/// Reads `[variable=][previous/]name[#Section]`.
fn read_input(text: &str) -> Input {
    let (alias, rest) = text
        .split_once('=')
        .map_or((None, text), |(alias, rest)| (Some(alias), rest));
    let (name, section) = rest
        .split_once('#')
        .map_or((rest.trim(), None), |(name, section)| {
            (name.trim(), Some(section.trim()))
        });
    let (name, previous) = name
        .strip_prefix("previous/")
        .map_or((name, false), |name| (name, true));
    let source = match (name, section, previous) {
        ("ticket", None, false) => Source::Ticket,
        ("diff", None, false) => Source::Diff,
        _ => Source::Artifact {
            name: name.into(),
            section: section.map(Into::into),
            previous,
        },
    };
    Input {
        variable: alias
            .or(section)
            .unwrap_or(name)
            .trim()
            .to_lowercase()
            .replace(['-', ' '], "_"),
        source,
    }
}

/// What is wrong with `step` where it stands, and what to do about it.
fn check_place(
    pipeline: &Pipeline,
    place: usize,
    step: &Step,
    templates: &Templates,
) -> Result<(), (String, String)> {
    let fault = |why: &str, hint: &str| Err((why.to_owned(), hint.to_owned()));
    let earlier = || pipeline.all_steps().take(place);
    let is_document = place < pipeline.design.len() + pipeline.plan.len();
    let has = |rule| step.checks.contains(&rule);
    if earlier().any(|other| other.name == step.name || other.writes == step.writes) {
        return fault(
            "has the name or the template of an earlier one",
            "give each step its own",
        );
    }
    if step.code == CodeAccess::Write && !step.per_slice {
        return fault(
            "writes code outside a slice",
            "move it to [[implement.steps]], or set `code = \"read\"`",
        );
    }
    if step.code != CodeAccess::Write && (has(Rule::Changes) || has(Rule::Commands))
        || step.only_if_failing && !has(Rule::Commands)
    {
        return fault(
            "has a check that it can't act on",
            "`changes` and `commands` need `code = \"write\"`, and `only_if_failing` needs `commands`",
        );
    }
    if has(Rule::DoneWhen) && !(step.sliced && is_document && pipeline.plan_step() == Some(step)) {
        return fault(
            "can't be the plan",
            "one step of the design or plan has `done_when`, and its template has `## Slice N: <title>`",
        );
    }
    for (index, input) in step.inputs.iter().enumerate() {
        if step.inputs[..index]
            .iter()
            .any(|other| other.variable == input.variable)
        {
            return fault(
                &format!("has two inputs called {}", input.variable),
                "rename one, like \"other=NAME\"",
            );
        }
        let (name, section, previous) = match &input.source {
            Source::Diff if is_document => {
                return fault("is given `diff` before there is any code", "take it out");
            }
            Source::Ticket | Source::Diff => continue,
            Source::Artifact {
                name,
                section,
                previous,
            } => (name, section, *previous),
        };
        let Some(writer) = pipeline.writer(name) else {
            let known: Vec<_> = ["ticket", "diff"]
                .into_iter()
                .chain(earlier().map(|other| &*other.writes))
                .collect();
            return fault(
                &format!("has the unknown input {name:?}"),
                &format!("it can be given {}", known.join(", ")),
            );
        };
        if previous && !(writer.per_slice && step.per_slice) {
            return fault(
                &format!("asks for the previous slice's {name}"),
                "`previous/` is for a slice's step, and for what a slice's step writes",
            );
        }
        if !previous && !earlier().any(|other| other == writer) {
            return fault(
                &format!("needs {name}, which is not written before it: that is a cycle"),
                "put each step after those that it is given",
            );
        }
        if let Some(section) = section
            .as_ref()
            .filter(|section| !has_section(&templates.artifact(name).unwrap_or_default(), section))
        {
            return fault(
                &format!("asks for a section {section:?} that {name} does not have"),
                &format!("see artifacts/{name}.md"),
            );
        }
    }
    Ok(())
}
