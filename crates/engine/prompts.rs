//! Puts a task's prompt together.

use std::collections::BTreeMap;

use qrspi_agent::Vars;
use qrspi_agent::inputs::{self, SliceBrief, vars};
use qrspi_agent::protected::CheckScripts;
use qrspi_io::text;
use qrspi_model::{Build, CodeAccess, Error, Ledger, Result, Snapshot, TicketId};

use crate::Engine;
use crate::config::CONFIG_PATH;

/// A prompt, but for the paths that its workspace gives.
pub(crate) struct Prompt {
    /// Its template's name under `prompts/`.
    pub name: String,
    pub values: Vars,
    /// What goes in front of it.
    pub preface: String,
}

impl Prompt {
    pub fn new(name: &str, values: Vars) -> Self {
        Self {
            name: name.into(),
            values,
            preface: String::new(),
        }
    }
}

impl Engine {
    /// The prompt of a step, and beside it the step's inputs alone.
    pub(crate) fn step_prompt(
        &self,
        snapshot: &Snapshot,
        ledger: &Ledger,
        build: &Build,
    ) -> Result<(Prompt, Vars)> {
        let layer = build.layer;
        let step = &build.step;
        let shelf = self.shelf(snapshot, &build.span.head);
        let given = inputs::for_step(&ledger.pipeline, step, layer, &shelf)?;
        let mut values = given.clone();
        if let Some(number) = layer.slice().filter(|_| step.per_slice) {
            values.extend(SliceBrief::read(&ledger.pipeline, number, &shelf)?.vars);
        }
        // A step that is run again is shown what it made the last time; one that a reset undid, what it made then.
        let is_repeat = ledger
            .layer(layer)
            .is_some_and(|layer| layer.steps.contains(&step.name));
        let earlier = match (ledger.discarded.get(&layer), step.code) {
            _ if is_repeat => shelf.get(&step.artifact(layer)),
            (Some(span), CodeAccess::Write) => {
                Some(inputs::diff(&self.repo.objects().code_diff(span)?))
            }
            (Some(span), _) => self.shelf(snapshot, &span.head).get(&step.artifact(layer)),
            (None, _) => None,
        };
        values.extend(vars([
            ("guidance", inputs::feedback(&build.guidance)),
            ("template", self.templates.artifact(&step.writes)?),
            ("discarded", earlier.unwrap_or_default()),
        ]));
        Ok((
            Prompt {
                preface: self.preface(&step.context, &step.look_first)?,
                ..Prompt::new(&step.prompt, values)
            },
            given,
        ))
    }

    /// What a step is told of the project's context files, and of where to look first.
    pub(crate) fn preface(&self, context: &[String], look_first: &[String]) -> Result<String> {
        let mut texts = BTreeMap::new();
        for (name, path) in context
            .iter()
            .filter_map(|name| self.config.context.get_key_value(name))
        {
            let missing = || {
                Error::usage(format!(
                    "the context file {} does not exist",
                    path.display()
                ))
                .hint(format!("mend `context.{name}` in {CONFIG_PATH}"))
            };
            texts.insert(
                name.clone(),
                text::read(&self.checkout().join(path))?.ok_or_else(missing)?,
            );
        }
        if texts.is_empty() && look_first.is_empty() {
            return Ok(String::new());
        }
        let look_first = look_first
            .iter()
            .map(|path| format!("- {path}"))
            .collect::<Vec<_>>()
            .join("\n");
        Ok(self.templates.render(
            "prompts/context.md",
            &vars([
                ("context", inputs::tagged(&texts)),
                ("look_first", look_first),
            ]),
        )? + "\n\n")
    }

    /// What follows a prompt once attempt number `failed`, of `most`, has had `problem`.
    pub(crate) fn retry_note(
        &self,
        problem: String,
        output: &str,
        failed: u32,
        most: u32,
    ) -> Result<String> {
        let values = vars([
            ("problem", problem),
            ("output", output.into()),
            ("attempt", failed.saturating_add(1).to_string()),
            ("max_attempts", most.to_string()),
        ]);
        Ok(format!(
            "\n{}\n",
            self.templates.render("prompts/retry.md", &values)?
        ))
    }

    /// The text of `prompt`, for an agent that writes `output` and may edit the files in `artifacts`.
    pub(crate) fn render(
        &self,
        ticket: &TicketId,
        prompt: &Prompt,
        output: String,
        artifacts: String,
    ) -> Result<String> {
        let mut values = prompt.values.clone();
        let verify = self.config.verify.clone().unwrap_or_default();
        values.extend(vars([
            ("ticket_id", ticket.to_string()),
            ("output", output.clone()),
            ("artifacts", artifacts),
            ("verify", verify),
            (
                "check_scripts",
                CheckScripts::named_by(self.config.setup.iter().chain(&self.config.verify))
                    .describe(),
            ),
        ]));
        let mut text = self
            .templates
            .render(&format!("prompts/{}.md", prompt.name), &values)?;
        // Claude Code and Codex learn of the file only from the prompt, and would spend an attempt without it.
        if !text.contains(&output) {
            text += &format!("\n\nWrite your result to the file {output}");
        }
        Ok(format!("{}{text}\n", prompt.preface))
    }
}
