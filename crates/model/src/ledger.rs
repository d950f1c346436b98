//! A ticket's record of what qrspi has done and still owes. It is stored, and may be public.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    ExternalChanges, FeedbackId, LayerName, Oid, Pipeline, PrRef, Spend, Stage, ThreadId, TicketId,
    Timestamp,
};

/// The newest ledger format that this release reads, and the one that it writes.
pub const LEDGER_VERSION: u32 = 1;

/// One ticket's record. It holds nothing that the PRs don't show: no ticket text, transcript or secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ledger {
    /// The format's version.
    pub version: u32,
    /// Whose record it is.
    pub ticket: TicketId,
    /// The branch that the ticket lands on.
    pub trunk: String,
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
    /// The feedback that has had its revision.
    #[serde(default)]
    pub handled: BTreeSet<FeedbackId>,
    /// The feedback that has renewed the attempts.
    #[serde(default)]
    pub heard: BTreeSet<FeedbackId>,
    /// The writes owed to the forge, in order.
    #[serde(default)]
    pub outbox: Vec<OutboxItem>,
    /// When each chore that is done only once was done, by its key.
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

/// One branch of the stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Layer {
    /// Which.
    pub name: LayerName,
    /// The names of the steps that are finished.
    pub steps: Vec<String>,
    /// Every version that the branch is known to have had, oldest first. There is at least one.
    pub revisions: Vec<Revision>,
    /// Its PR.
    #[serde(default)]
    pub pr: Option<PrRef>,
    /// How its `Done when` or `verify` command fails, while it does.
    #[serde(default)]
    pub failing: Option<String>,
    /// The forge's last refusal to merge it.
    #[serde(default)]
    pub refused: Option<Refusal>,
    /// Who had approved it, noted when the ticket is done.
    #[serde(default)]
    pub approvers: Vec<String>,
    /// The critics' marks on it as it was built, by step.
    #[serde(default)]
    pub marks: Vec<(String, Vec<Mark>)>,
}

/// The commits `base..head`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Span {
    /// The commit that they start from.
    pub base: Oid,
    /// The last of them.
    pub head: Oid,
}

/// One version of a layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Revision {
    /// Its own commits.
    #[serde(flatten)]
    pub span: Span,
    /// The head of the first version that had the same content.
    pub content: Oid,
    /// The layer that it was built on; `None` for trunk.
    pub on: Option<LayerName>,
    /// When it was published, or first seen.
    pub at: Timestamp,
    /// Whether somebody other than qrspi pushed it.
    #[serde(default)]
    pub foreign: bool,
}

/// A merge that the forge turned down. It is not tried again until the head or the approvals change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Refusal {
    /// The head that it would not merge.
    pub head: Oid,
    /// The approvals that it had then.
    pub approvals: Vec<FeedbackId>,
    /// The forge's words.
    pub why: String,
}

/// A write owed to the forge. Each can be repeated without harm, since it looks first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "write", rename_all = "snake_case")]
pub enum OutboxItem {
    /// A reply or a notice.
    Comment {
        /// Where.
        pr: PrRef,
        /// In which thread, if one.
        thread: Option<ThreadId>,
        /// The key in its marker.
        key: String,
        /// What it says.
        text: String,
    },
    /// A request for review.
    RequestReview {
        /// Of what.
        pr: PrRef,
        /// From whom.
        reviewers: Vec<String>,
    },
    /// Marking a PR as a draft, or as ready.
    Draft {
        /// Which.
        pr: PrRef,
        /// Which way.
        draft: bool,
    },
    /// Closing a discarded layer's PR.
    Close {
        /// Which.
        pr: PrRef,
    },
    /// Deleting a discarded layer's branch.
    DeleteBranch {
        /// Whose.
        layer: LayerName,
    },
    /// Bringing the descriptions of the open PRs up to date.
    Describe,
}

/// A piece of work that has a cap on its attempts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Task {
    /// The layer that it is for.
    pub layer: LayerName,
    /// What it is.
    pub work: Work,
}

/// The kinds of [`Task`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// A step of the pipeline, by name.
    Step(String),
    /// A revision that a person asked for.
    Revise,
    /// A revision that a failed check or a bot asked for. Success does not renew it, so that it can't loop.
    Repair,
    /// Resolving a conflict.
    Conflict,
    /// Merging.
    Land,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layer = self.layer;
        match &self.work {
            Work::Step(step) if layer.slice().is_some() => write!(f, "the {step} step of {layer}"),
            Work::Step(step) => write!(f, "the {step} step"),
            Work::Revise => write!(f, "revising {layer}"),
            Work::Repair => write!(f, "repairing {layer}"),
            Work::Conflict => write!(f, "resolving the conflict in {layer}"),
            Work::Land => write!(f, "merging {layer}"),
        }
    }
}

/// The attempts at one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Attempts {
    /// At what.
    pub task: Task,
    /// How many were begun.
    pub count: u32,
    /// What was wrong with the last, if it came to an end.
    pub problem: Option<String>,
}

/// `verify` failing on a commit of trunk, with none of the ticket's work on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RedTrunk {
    /// Which.
    pub commit: Oid,
    /// How it fails there.
    pub problem: String,
    /// Whether a person has said to go on regardless, and to hold the agent to `verify`.
    pub overruled: bool,
}

/// A critic's mark on one item of a step's checklist. It is a model's opinion, and approves nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Mark {
    /// The item.
    pub item: String,
    /// Whether it passed; `None` if the critic did not say.
    pub passed: Option<bool>,
    /// Why.
    pub note: String,
}

/// A worker's hold on a ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Lease {
    /// The random id of the clone that holds it.
    pub worker: String,
    /// When it lapses, unless it is renewed.
    pub until: Timestamp,
}

impl Ledger {
    /// The record of a ticket on which nothing has been done.
    pub fn new(ticket: TicketId, trunk: String, pipeline: Pipeline) -> Self {
        Self {
            version: LEDGER_VERSION,
            ticket,
            trunk,
            pipeline,
            begun: Stage::Design,
            slices: Vec::new(),
            layers: Vec::new(),
            discarded: BTreeMap::new(),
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
            undone_to: None,
            abandoned: false,
            paused: false,
            lease: None,
        }
    }

    /// Whether a later stage than that of `layer` has begun.
    pub fn is_built_on(&self, layer: LayerName) -> bool {
        layer.stage() < self.begun
    }

    /// The layer called `name`.
    pub fn layer(&self, name: LayerName) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.name == name)
    }

    /// The layer called `name`, to change.
    pub fn layer_mut(&mut self, name: LayerName) -> Option<&mut Layer> {
        self.layers.iter_mut().find(|layer| layer.name == name)
    }

    /// Adds a version of a layer, and the layer too if it is new.
    pub fn record(&mut self, name: LayerName, revision: Revision) -> &mut Layer {
        let index = self
            .layers
            .binary_search_by_key(&name, |layer| layer.name)
            .unwrap_or_else(|index| {
                let (steps, revisions, approvers, marks) = Default::default();
                let layer = Layer {
                    name,
                    steps,
                    revisions,
                    pr: None,
                    failing: None,
                    refused: None,
                    approvers,
                    marks,
                };
                self.layers.insert(index, layer);
                index
            });
        let layer = &mut self.layers[index];
        layer.revisions.push(revision);
        layer
    }

    /// Takes in what people have done since the last write. Every action begins with this.
    pub fn take_in(&mut self, news: &ExternalChanges) {
        self.heard.extend(news.heard.iter().cloned());
        for (name, revision) in &news.pushed {
            self.record(*name, revision.clone());
        }
        if news.renews {
            self.renew();
        }
    }

    /// Gives every task its attempts back. Only a person's doing leads here.
    pub fn renew(&mut self) {
        self.attempts.clear();
        self.renewals = self.renewals.saturating_add(1);
    }

    /// The attempts at `task`.
    pub fn attempts(&self, task: &Task) -> Option<&Attempts> {
        self.attempts.iter().find(|attempts| attempts.task == *task)
    }

    /// The attempts at `task`, to change.
    pub fn attempts_mut(&mut self, task: &Task) -> &mut Attempts {
        let index = self
            .attempts
            .iter()
            .position(|attempts| attempts.task == *task)
            .unwrap_or_else(|| {
                self.attempts.push(Attempts {
                    task: task.clone(),
                    count: 0,
                    problem: None,
                });
                self.attempts.len() - 1
            });
        &mut self.attempts[index]
    }

    /// Notes that `task` succeeded. A repair keeps its count, since nothing but that stops a check from failing again.
    pub fn succeeded(&mut self, task: &Task) {
        match task.work {
            Work::Repair => self.attempts_mut(task).problem = None,
            _ => self.attempts.retain(|attempts| attempts.task != *task),
        }
    }

    /// Throws `layers` away, and owes the forge the closing of their PRs, saying `why`, and then their branches.
    pub fn discard(&mut self, layers: &[LayerName], why: &str) {
        let gone: Vec<_> = self
            .layers
            .extract_if(.., |layer| layers.contains(&layer.name))
            .collect();
        for (layer, latest) in gone
            .iter()
            .rev()
            .filter_map(|layer| Some((layer, layer.latest()?)))
        {
            self.discarded.insert(layer.name, latest.span.clone());
            let Some(pr) = layer.pr.clone() else { continue };
            let text = format!(
                "Closing this, because {why}.\n\nIts commits are not lost: the last was {}.",
                latest.span.head.short()
            );
            self.owe(OutboxItem::Comment {
                pr: pr.clone(),
                thread: None,
                key: "closing".into(),
                text,
            });
            self.owe(OutboxItem::Close { pr });
        }
        // Only when every PR is closed, or deleting a base would close its child with no word of why.
        gone.iter()
            .rev()
            .for_each(|layer| self.owe(OutboxItem::DeleteBranch { layer: layer.name }));
    }

    /// Adds to what `task`, and the ticket, have cost.
    pub fn charge(&mut self, task: &Task, spend: Spend) {
        self.spend += spend;
        match self
            .spend_by_task
            .iter_mut()
            .find(|(other, _)| other == task)
        {
            Some((_, so_far)) => *so_far += spend,
            None => self.spend_by_task.push((task.clone(), spend)),
        }
    }

    /// Uncounts a run of `task` in which the agent could do nothing.
    pub fn take_back_run(&mut self, task: &Task) {
        let own = self
            .spend_by_task
            .iter_mut()
            .filter(|(other, _)| other == task)
            .map(|(_, spend)| spend);
        own.chain([&mut self.spend])
            .for_each(|spend| spend.runs = spend.runs.saturating_sub(1));
    }

    /// The failure of `verify` on trunk that holds back agents who write code.
    pub fn standing_red_trunk(&self) -> Option<&RedTrunk> {
        self.red_trunk.as_ref().filter(|red| !red.overruled)
    }

    /// Whether it was abandoned, and the forge has had all that this owed it.
    pub fn is_given_up(&self) -> bool {
        self.abandoned && self.outbox.is_empty()
    }

    /// Adds a write to the outbox, unless it is there.
    pub fn owe(&mut self, write: OutboxItem) {
        if !self.outbox.contains(&write) {
            self.outbox.push(write);
        }
    }
}

impl Layer {
    /// The version last recorded.
    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
    }
}
