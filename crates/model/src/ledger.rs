//! A ticket's record of what qrspi has done and has yet to do. It is stored, and may be public.
//!
//! This file only reads a ledger. The resolver's `apply` is what changes one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Attempts, BranchNames, FeedbackId, KeepArtifacts, Landing, Layer, LayerName, MAX_QUESTIONS,
    Oid, OutboxItem, Pipeline, PrRef, Question, QuestionState, Replaced, Span, Spend, Stage, Task,
    Tested, TicketId, Timestamp, Work,
};

/// The newest ledger format that this release reads, and the one that it writes.
pub const LEDGER_VERSION: u32 = 2;

/// One ticket's record. It holds nothing that the PRs don't show: no ticket text, transcript or
/// secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ledger {
    /// The format's version.
    pub version: u32,
    /// The ticket.
    pub ticket: TicketId,
    /// The branch that the ticket lands on.
    pub trunk: String,
    /// How its branches are named.
    #[serde(default, skip_serializing_if = "BranchNames::is_usual")]
    pub branches: BranchNames,
    /// The pipeline in force.
    pub pipeline: Pipeline,
    /// The latest stage that has begun.
    pub begun: Stage,
    /// The slices' titles, as the plan had them when one was last built.
    #[serde(default)]
    pub slices: Vec<String>,
    /// The stack, bottom first.
    #[serde(default)]
    pub layers: Vec<Layer>,
    /// The last version of each layer that a reset threw away.
    #[serde(default)]
    pub discarded: BTreeMap<LayerName, Span>,
    /// What the rebuilding of each of those is to know.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<LayerName, Replaced>,
    /// The hash of each wording of the ticket that the work has followed, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wordings: Vec<Oid>,
    /// The steps that sum up the slices, and have not been run since the code last changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale_steps: Vec<String>,
    /// All that agents have stopped to say, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<Question>,
    /// The tickets whose reviews this one turns into rules, if `learn` made it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub learned_from: Vec<TicketId>,
    /// The feedback that has been answered.
    #[serde(default)]
    pub handled: BTreeSet<FeedbackId>,
    /// The feedback that has renewed the attempts.
    #[serde(default)]
    pub heard: BTreeSet<FeedbackId>,
    /// The writes to make on the forge, in order.
    #[serde(default)]
    pub outbox: Vec<OutboxItem>,
    /// When each thing that is done only once was done, by its key.
    #[serde(default)]
    pub once: BTreeMap<String, Timestamp>,
    /// The attempts made since a person last renewed them.
    #[serde(default)]
    pub attempts: Vec<Attempts>,
    /// How many times a person has renewed them.
    #[serde(default)]
    pub renewals: u32,
    /// What the agents have cost.
    #[serde(default)]
    pub spend: Spend,
    /// The same, task by task, in the order that they began.
    #[serde(default)]
    pub spend_by_task: Vec<(Task, Spend)>,
    /// What had been spent when a person last renewed the budget.
    #[serde(default)]
    pub budget_from: Spend,
    /// The commit of trunk on which `verify` was last seen to fail.
    #[serde(default)]
    pub red_trunk: Option<RedTrunk>,
    /// The agent's commit message for the whole change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The latest test of each merge. They are forgotten when the content of any layer changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tested: Vec<Tested>,
    /// The whole landing that has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landing: Option<Landing>,
    /// Each head that a landing has offered, with the content id that its top layer had.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub offered: BTreeMap<Oid, Oid>,
    /// What people pushed on top of such a head, as it was before it was moved to the top layer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pushed_on_landing: Vec<Oid>,
    /// How the checks fail on what was merged, if they do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broke_trunk: Option<String>,
    /// The ticket's cancellation in the tracker, until a person takes it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled: Option<Cancellation>,
    /// The earlier ledger commit that the last undo went back to, from which the next goes on.
    #[serde(default)]
    pub undone_to: Option<Oid>,
    /// Whether a person has given the ticket up.
    #[serde(default)]
    pub abandoned: bool,
    /// Whether a person has told qrspi to leave the ticket alone.
    #[serde(default)]
    pub paused: bool,
    /// The worker that is acting on the ticket.
    #[serde(default)]
    pub lease: Option<Lease>,
}

/// Where a ticket was seen to be cancelled. That decides what takes it back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Cancellation {
    /// Where every clone can read it.
    Shared,
    /// Only in one clone's checkout.
    InCheckout,
}

/// `verify` failing on a commit of trunk, with none of the ticket's work on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RedTrunk {
    /// The commit.
    pub commit: Oid,
    /// How it fails there.
    pub problem: String,
    /// Whether a person has said to go on regardless, and to hold the agent to `verify`.
    pub overruled: bool,
}

/// A worker's exclusive right to act on a ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Lease {
    /// The random id of the clone that holds it.
    pub worker: String,
    /// When it lapses, unless it is renewed.
    pub until: Timestamp,
}

impl Ledger {
    /// The PRs of its layers, and that of its landing.
    pub fn prs(&self) -> impl Iterator<Item = &PrRef> {
        let of_landing = self.landing.as_ref().and_then(|it| it.pr.as_ref());
        self.layers.iter().flat_map(|it| &it.pr).chain(of_landing)
    }

    /// The record of a ticket on which nothing has been done.
    pub fn new(ticket: TicketId, trunk: String, pipeline: Pipeline) -> Self {
        Self {
            version: LEDGER_VERSION,
            ticket,
            trunk,
            branches: BranchNames::default(),
            pipeline,
            begun: Stage::Design,
            slices: Vec::new(),
            layers: Vec::new(),
            discarded: BTreeMap::new(),
            replaced: BTreeMap::new(),
            wordings: Vec::new(),
            stale_steps: Vec::new(),
            questions: Vec::new(),
            learned_from: Vec::new(),
            handled: BTreeSet::new(),
            heard: BTreeSet::new(),
            outbox: Vec::new(),
            once: BTreeMap::new(),
            attempts: Vec::new(),
            renewals: 0,
            spend: Spend::default(),
            spend_by_task: Vec::new(),
            budget_from: Spend::default(),
            red_trunk: None,
            message: None,
            tested: Vec::new(),
            landing: None,
            offered: BTreeMap::new(),
            pushed_on_landing: Vec::new(),
            broke_trunk: None,
            cancelled: None,
            undone_to: None,
            abandoned: false,
            paused: false,
            lease: None,
        }
    }

    /// The same ledger in the newest format.
    #[must_use]
    pub fn upgraded(mut self) -> Self {
        if self.version < 2 {
            // Version 1 marked a task as needing an agent by having an entry for it. It halted a
            // repair by setting its count to the cap, and that count still halts it.
            for attempts in &mut self.attempts {
                attempts.needs_agent = attempts.task.work != Work::Land;
            }
        }
        self.version = self.version.max(LEDGER_VERSION);
        self
    }

    /// The branch that holds `layer`.
    pub fn branch(&self, layer: LayerName) -> String {
        self.branches.name(&self.ticket, layer)
    }

    /// Whether a later stage than that of `layer` has begun.
    pub fn is_built_on(&self, layer: LayerName) -> bool {
        layer.stage() < self.begun
    }

    /// The layer called `name`.
    pub fn layer(&self, name: LayerName) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.name == name)
    }

    /// Whether any step is finished.
    pub fn has_work(&self) -> bool {
        self.layers.iter().any(|layer| !layer.steps.is_empty())
    }

    /// Whether `lower` comes before `upper` in the stack. The numbers of slices do not say.
    pub fn is_below(&self, lower: LayerName, upper: LayerName) -> bool {
        let index = |name| self.layers.iter().position(|layer| layer.name == name);
        matches!((index(lower), index(upper)), (Some(lower), Some(upper)) if lower < upper)
    }

    /// Whether `layer` has been through all the steps of its stage.
    pub fn is_built(&self, layer: &Layer) -> bool {
        let mut steps = self.pipeline.steps(layer.name.stage()).iter();
        steps.all(|step| layer.steps.contains(&step.name))
    }

    /// Whether the step called `step` is finished on the layer `name`, and need not be run again.
    pub fn has_finished(&self, name: LayerName, step: &String) -> bool {
        let has_run = self.layer(name).is_some_and(|it| it.steps.contains(step));
        has_run && !self.stale_steps.contains(step)
    }

    /// The question that holds `task`.
    pub fn waiting_question(&self, task: &Task) -> Option<&Question> {
        let mut questions = self.questions.iter();
        questions.find(|question| question.is_waiting() && question.task.is_same_work(task))
    }

    /// Whether the agent may stop to ask during `task`. Nothing would come back to a finished step
    /// that a person runs again.
    pub fn may_ask(&self, task: &Task) -> bool {
        let is_repeat =
            matches!(&task.work, Work::Step(step) if self.has_finished(task.layer, step));
        let counts =
            |it: &&Question| it.state != QuestionState::Closed && it.task.is_same_work(task);
        !is_repeat && self.questions.iter().filter(counts).count() < MAX_QUESTIONS
    }

    /// The head and the logs that were last recorded for each layer.
    pub fn results(&self) -> BTreeMap<LayerName, (&Oid, Option<&Oid>)> {
        let mut results = BTreeMap::new();
        for layer in &self.layers {
            if let Some(latest) = layer.latest() {
                results.insert(layer.name, (&latest.span.head, layer.logs.as_ref()));
            }
        }
        results
    }

    /// The paths of the documents that a whole landing leaves off trunk.
    pub fn left_off_trunk(&self, keep: KeepArtifacts) -> Vec<String> {
        let mut paths = Vec::new();
        for layer in &self.layers {
            paths.push(self.ticket.revision_log(layer.name));
            let steps = self.pipeline.all_steps();
            for step in steps.filter(|step| layer.steps.contains(&step.name)) {
                let is_kept = match keep {
                    KeepArtifacts::Design => self.pipeline.keeps(step),
                    KeepArtifacts::All => layer.name.slice().is_none(),
                    KeepArtifacts::None => false,
                };
                if !is_kept {
                    let file = format!("{}.md", step.artifact(layer.name));
                    paths.push(self.ticket.artifact(&file));
                }
            }
        }
        paths
    }

    /// The attempts at `task`.
    pub fn attempts(&self, task: &Task) -> Option<&Attempts> {
        self.attempts.iter().find(|attempts| attempts.task == *task)
    }

    /// Whether `task` is known to need an agent.
    pub fn needs_agent(&self, task: &Task) -> bool {
        self.attempts(task)
            .is_some_and(|attempts| attempts.needs_agent)
    }

    /// The failure of `verify` on trunk, unless a person has said to go on regardless. It holds
    /// back the agents that write code.
    pub fn blocking_red_trunk(&self) -> Option<&RedTrunk> {
        self.red_trunk.as_ref().filter(|red| !red.overruled)
    }

    /// Whether the ticket was abandoned, and its PRs and branches have been cleared away.
    pub fn is_given_up(&self) -> bool {
        self.abandoned && self.outbox.is_empty()
    }
}
