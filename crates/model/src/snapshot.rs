//! Everything known about one ticket at one time: the resolver's only input.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    AgentKind, Budget, Cause, ForgeTraits, LayerName, Lease, Ledger, Oid, Pipeline, PullRequest,
    Settings, Span, Spend, Stage, Task, Ticket, TicketId, Timestamp,
};

/// The raw facts about one ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    /// Which.
    pub ticket: TicketId,
    /// When they were read.
    pub now: Timestamp,
    /// The rules to judge them by.
    #[serde(default)]
    pub policy: Policy,
    /// The pipeline that the ticket would begin with.
    #[serde(default)]
    pub pipeline: Pipeline,
    /// What the tracker says.
    pub tracker: TrackerFacts,
    /// Those of the ticket's blockers that qrspi has landed, whatever the tracker says of them.
    #[serde(default)]
    pub landed_blockers: Vec<TicketId>,
    /// The tip of the branch that the ticket lands on.
    pub trunk: Oid,
    /// How the forge behaves.
    #[serde(default)]
    pub forge: ForgeTraits,
    /// The ticket's ledger, once it has begun.
    #[serde(default)]
    pub record: Option<Record>,
    /// What git and the forge say of each layer in the ledger, in the same order. Empty once the ticket is done.
    #[serde(default)]
    pub layers: Vec<LayerFacts>,
    /// The slices of the plan at the top of the stack.
    #[serde(default)]
    pub plan: PlanFacts,
    /// The members of each team that the policy names.
    #[serde(default)]
    pub teams: BTreeMap<String, Vec<String>>,
    /// What holds only in this clone.
    #[serde(default)]
    pub clone: CloneFacts,
}

impl Snapshot {
    /// The lease of another clone, if it has not lapsed.
    pub fn others_lease(&self) -> Option<&Lease> {
        let lease = self.record.as_ref()?.ledger.lease.as_ref();
        lease.filter(|lease| {
            self.now < lease.until && Some(&lease.worker) != self.clone.worker.as_ref()
        })
    }
}

/// A team's rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// How many people must approve each layer. Zero is read as one.
    pub approvals: u32,
    /// How many times each task is tried before a person is needed.
    pub max_attempts: u32,
    /// Whether a PR's author gives verdicts, with `/approve` and `/request-changes`.
    pub solo: bool,
    /// The people and teams who are asked for review.
    pub reviewers: Vec<String>,
    /// The only people and teams whose approval counts, for the stages that have any.
    pub approvers: BTreeMap<Stage, Vec<String>>,
    /// The bots whose comments are feedback. Their verdicts never count.
    pub trusted_bots: Vec<String>,
    /// How long after a push having no checks is not yet a pass.
    pub check_grace_seconds: u64,
    /// Whether to link the PRs into the forge's own kind of stack.
    pub native_stack: bool,
    /// How long after the newest comment a revision waits, in case more are coming.
    pub settle_seconds: u64,
    /// What one ticket's agents may cost.
    pub ticket_budget: Budget,
    /// What all the agents of one run of qrspi may cost.
    pub run_budget: Budget,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            approvals: 1,
            max_attempts: 3,
            solo: false,
            reviewers: Vec::new(),
            approvers: BTreeMap::new(),
            trusted_bots: Vec::new(),
            check_grace_seconds: 60,
            native_stack: false,
            settle_seconds: 0,
            ticket_budget: Budget::PER_TICKET,
            run_budget: Budget::PER_RUN,
        }
    }
}

impl Policy {
    /// The US dollars that the ticket's next agent may spend, when this run has spent `in_run`.
    pub fn usd_left(&self, ledger: &Ledger, in_run: Spend) -> f64 {
        let of_ticket = self.ticket_budget.usd - ledger.spend.since(ledger.budget_from).usd;
        of_ticket.min(self.run_budget.usd - in_run.usd).max(0.0)
    }

    /// The budget that keeps another agent from starting, when this run has spent `in_run`.
    pub fn spent_budget(&self, ledger: &Ledger, in_run: Spend) -> Option<Cause> {
        let of_ticket = self
            .ticket_budget
            .reached_by(ledger.spend.since(ledger.budget_from));
        let of_run = || {
            self.run_budget
                .reached_by(in_run)
                .map(|limit| Cause::RunBudgetSpent { limit })
        };
        of_ticket
            .map(|limit| Cause::BudgetSpent { limit })
            .or_else(of_run)
    }
}

/// What the tracker says of a ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum TrackerFacts {
    /// This.
    Found(Box<Ticket>),
    /// That there is no such ticket.
    Missing,
    /// Nothing, for this reason.
    Unreadable(String),
}

impl TrackerFacts {
    /// The ticket, if it was read.
    pub fn ticket(&self) -> Option<&Ticket> {
        match self {
            Self::Found(ticket) => Some(ticket),
            _ => None,
        }
    }
}

/// A ledger, and where it was found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Record {
    /// The commit that holds it.
    pub commit: Oid,
    /// Whether it has been moved among those that are done.
    #[serde(default)]
    pub done: bool,
    /// What it says.
    pub ledger: Ledger,
}

/// What git and the forge say of one layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LayerFacts {
    /// Which.
    pub name: LayerName,
    /// Its branch's tip, unless the branch is gone.
    pub branch: Option<Oid>,
    /// Its own commits. The head is the one that was merged, else the branch's tip, else the last one known.
    #[serde(flatten)]
    pub span: Span,
    /// The content id of a recorded version that has the same content, or else the head.
    pub content: Oid,
    /// Where its work is.
    pub found: Found,
    /// Whether trunk holds its base.
    pub base_on_trunk: bool,
    /// Whether the stack up to here fails to merge into trunk. Worked out for the lowest and highest open layers.
    #[serde(default)]
    pub conflicts_with_trunk: bool,
    /// Its PR; `None` if the ledger has none, or it could not be read.
    pub pr: Option<PullRequest>,
    /// The head, and each other commit that a verdict on the PR may have been given on.
    pub versions: BTreeMap<Oid, Version>,
}

/// Where a layer's work is, by ancestry of its head or of its PR's merge commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Found {
    /// On its own branch only.
    Alone,
    /// On trunk.
    OnTrunk,
    /// In some version of this lower layer.
    Within(LayerName),
}

/// One commit that was, or may have been, a layer's head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Version {
    /// Whether replaying it on the present base gives exactly the present tree.
    pub same_content: bool,
    /// Its committer's date. The committer sets this, so it can speak only against an approval.
    pub committed_at: Timestamp,
    /// Its first parent.
    pub parent: Option<Oid>,
    /// Whether it has other parents too.
    #[serde(default)]
    pub is_merge: bool,
}

/// What the plan says about slices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PlanFacts {
    /// There is no plan.
    #[default]
    Absent,
    /// These, in order.
    Slices(Vec<PlannedSlice>),
    /// It can't be read, for this reason.
    Unreadable(String),
}

/// One slice of a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PlannedSlice {
    /// Its title.
    pub title: String,
    /// Whether it may not begin until the slices below it are approved.
    pub gated: bool,
}

/// What holds only in the clone that gathered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct CloneFacts {
    /// Its id in leases, once it has one.
    pub worker: Option<String>,
    /// Whether it has a copy of the ticket's text.
    pub has_ticket_text: bool,
    /// The layers whose branch a person has checked out, where publishing would move that very branch.
    pub checked_out: Vec<LayerName>,
    /// The task for which it holds an agent's finished, unpublished result.
    pub kept: Option<Task>,
    /// How an agent is run where the pipeline does not say.
    pub agent: Settings,
    /// Each agent's and model's last refusal to work.
    pub outages: Vec<Outage>,
    /// What last kept a check or a hook of this ticket from running here.
    pub blocked_command: Option<BlockedCommand>,
    /// What this run has spent, on all its tickets.
    pub run_spend: Spend,
}

impl CloneFacts {
    /// The outage that holds back, at `now`, the agent that is run with `settings`.
    pub fn outage(&self, settings: &Settings, now: Timestamp) -> Option<&Outage> {
        let settings = settings.clone().over(&self.agent);
        self.outages
            .iter()
            .find(|outage| outage.holds(&settings, now))
    }
}

/// A time during which one agent is not asked again for one model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Outage {
    /// Which agent.
    pub agent: Option<AgentKind>,
    /// Which model; `None` for the agent's default.
    pub model: Option<String>,
    /// What it said.
    pub why: String,
    /// When to try again.
    pub until: Timestamp,
}

impl Outage {
    /// Whether it holds back, at `now`, a run with `settings`, in which the config's are filled in.
    pub fn holds(&self, settings: &Settings, now: Timestamp) -> bool {
        now < self.until && self.agent == settings.agent && self.model == settings.model
    }
}

/// A check or a hook that can't do its job in this clone, through no fault of the agent's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BlockedCommand {
    /// What is wrong, and the cure.
    pub problem: String,
    /// When a watch tries it again.
    pub until: Timestamp,
}
