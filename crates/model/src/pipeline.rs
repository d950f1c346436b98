//! Which steps each stage runs, and what each is given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{LayerName, Stage, Task, Work};

/// The steps that take a ticket to code. A ticket keeps the pipeline that it began with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Pipeline {
    /// What it is called.
    pub name: String,
    /// The steps of the design layer. With none, there is no such layer.
    pub design: Vec<Step>,
    /// The steps of the plan layer. With none, there is no such layer.
    pub plan: Vec<Step>,
    /// The steps of every slice.
    pub slice: Vec<Step>,
    /// The steps that follow the last slice, on its layer.
    pub finish: Vec<Step>,
    /// The stages that the next is built on without waiting for approval. They need it to land all
    /// the same.
    pub deferred: Vec<Stage>,
    /// How each stage's revisions and conflicts are run.
    pub settings: BTreeMap<Stage, Settings>,
}

/// One agent task that yields one artifact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Step {
    /// Its name.
    pub name: String,
    /// The name of its prompt, without `.md`.
    pub prompt: String,
    /// The name of its artifact and of that artifact's template, without `.md`.
    pub writes: String,
    /// Whether it runs for every slice, leaving an artifact for each.
    pub per_slice: bool,
    /// Whether its artifact has a section for each slice.
    pub sliced: bool,
    /// All that it is given of the ticket and of earlier steps.
    pub inputs: Vec<Input>,
    /// What it may do with the code.
    pub code: CodeAccess,
    /// The files that it is told to read first.
    pub look_first: Vec<String>,
    /// The names of the config's context files that it is given.
    pub context: Vec<String>,
    /// What qrspi checks, besides the sections of its template.
    pub checks: Vec<Rule>,
    /// What a second agent checks.
    pub checklist: Vec<String>,
    /// The section of its artifact whose first paragraph opens the layer's PR.
    pub summary: Option<String>,
    /// Whether the agent is run only if the slice's commands fail.
    pub only_if_failing: bool,
    /// Whether its artifact is worth having on trunk.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// How it is run.
    pub settings: Settings,
}

/// How an agent is run. What is unset comes from the level above, and last from the config.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Settings {
    /// Which agent.
    pub agent: Option<AgentKind>,
    /// Which model.
    pub model: Option<String>,
    /// How many times a step is tried.
    pub max_attempts: Option<u32>,
    /// How long one run may take.
    pub timeout_seconds: Option<u64>,
}

/// The kinds of agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Any program that speaks the Agent Client Protocol.
    Acp,
    /// Any program.
    Command,
}

/// One thing that a step is given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Input {
    /// Its name in the prompt.
    pub variable: String,
    /// What it is.
    pub source: Source,
}

/// Where an [`Input`] comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The ticket's text.
    Ticket,
    /// The patch of this slice; or of all, for a step that follows them.
    Diff,
    /// An artifact. A slice's step gets only its own part of one that is sliced.
    Artifact {
        /// Its name.
        name: String,
        /// The one section to give.
        section: Option<String>,
        /// Whether it is that of the slice before.
        previous: bool,
    },
}

/// What an agent may do with the repository's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CodeAccess {
    /// It runs in an empty folder.
    #[default]
    None,
    /// It runs in a checkout, and no change there is published.
    Read,
    /// It runs in a checkout, and its changes become a commit.
    Write,
}

/// A check that qrspi makes of a step's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The artifact has questions numbered Q1, Q2, ...
    Questions,
    /// Each `path:line` in the artifact exists.
    Citations,
    /// Each slice in the artifact has a `Done when` command. This artifact is the plan.
    DoneWhen,
    /// The code has changed.
    Changes,
    /// The slice's `Done when` and the repository's `verify` pass.
    Commands,
}

impl Step {
    /// The name of what this step writes on `layer`, without `.md`.
    pub fn artifact(&self, layer: LayerName) -> String {
        match layer.slice() {
            Some(number) if self.per_slice => format!("{}-{number}", self.writes),
            _ => self.writes.clone(),
        }
    }

    /// Whether the step is given the ticket's text.
    pub fn needs_ticket(&self) -> bool {
        self.inputs
            .iter()
            .any(|input| input.source == Source::Ticket)
    }
}

impl Settings {
    /// These settings, with what they leave unset taken from `above`. A model belongs to its agent,
    /// so a level that names another agent does not inherit one.
    #[must_use]
    pub fn over(self, above: &Self) -> Self {
        let is_same_agent = self.agent.is_none() || self.agent == above.agent;
        Self {
            model: self
                .model
                .or_else(|| above.model.clone().filter(|_| is_same_agent)),
            agent: self.agent.or(above.agent),
            max_attempts: self.max_attempts.or(above.max_attempts),
            timeout_seconds: self.timeout_seconds.or(above.timeout_seconds),
        }
    }
}

impl Pipeline {
    /// The steps that each layer of `stage` runs.
    pub fn steps(&self, stage: Stage) -> &[Step] {
        match stage {
            Stage::Design => &self.design,
            Stage::Plan => &self.plan,
            Stage::Implement => &self.slice,
        }
    }

    /// Every step, in order.
    pub fn all_steps(&self) -> impl DoubleEndedIterator<Item = &Step> + Clone {
        [&self.design, &self.plan, &self.slice, &self.finish]
            .into_iter()
            .flatten()
    }

    /// How the agent is run for `task`.
    pub fn settings_for(&self, task: &Task) -> Settings {
        let own = match &task.work {
            Work::Step(name) => self
                .all_steps()
                .find(|step| step.name == *name)
                .map(|step| &step.settings),
            _ => self.settings.get(&task.layer.stage()),
        };
        own.cloned().unwrap_or_default()
    }

    /// Whether the artifact of `step` is marked for trunk. In a pipeline that marks none, the one
    /// called `design` is.
    pub fn keeps(&self, step: &Step) -> bool {
        step.keep || (step.writes == "design" && !self.all_steps().any(|other| other.keep))
    }

    /// The step that writes the artifact called `name`.
    pub fn writer(&self, name: &str) -> Option<&Step> {
        self.all_steps().find(|step| step.writes == name)
    }

    /// The steps whose artifacts are divided into slices, in order.
    pub fn sliced_steps(&self) -> impl DoubleEndedIterator<Item = &Step> + Clone {
        self.design
            .iter()
            .chain(&self.plan)
            .filter(|step| step.sliced)
    }

    /// The step whose artifact says what the slices are. With none, there is one slice.
    pub fn plan_step(&self) -> Option<&Step> {
        self.sliced_steps()
            .find(|step| step.checks.contains(&Rule::DoneWhen))
            .or_else(|| self.sliced_steps().next_back())
    }

    /// The stage that comes after `stage`.
    pub fn after(&self, stage: Stage) -> Option<Stage> {
        [Stage::Plan, Stage::Implement]
            .into_iter()
            .find(|next| *next > stage && !self.steps(*next).is_empty())
    }
}
