//! Everything known about one ticket at one time: the resolver's only input.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    CloneFacts, ForgeTraits, LayerName, Lease, Ledger, MergedAs, Oid, Pipeline, Policy,
    PullRequest, Span, Ticket, TicketId, Timestamp, TrunkRules,
};

/// The raw facts about one ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    /// The ticket.
    pub ticket: TicketId,
    /// When the facts were read.
    pub now: Timestamp,
    /// The rules to judge the facts by.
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
    /// That branch's name, if it has been renamed since the ledger was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_trunk: Option<String>,
    /// How the forge behaves.
    #[serde(default)]
    pub forge: ForgeTraits,
    /// The ticket's ledger, once it has begun.
    #[serde(default)]
    pub record: Option<Record>,
    /// What git and the forge say of each layer in the ledger, in the same order. Empty once the
    /// ticket is done.
    #[serde(default)]
    pub layers: Vec<LayerFacts>,
    /// The slices of the plan at the top of the stack.
    #[serde(default)]
    pub plan: PlanFacts,
    /// What is read only once the ticket may be about to land.
    #[serde(default)]
    pub landing: Option<Box<LandingFacts>>,
    /// The members of each team that the policy names, or that owns some of the code.
    #[serde(default)]
    pub teams: BTreeMap<String, Vec<String>>,
    /// The facts that are true only of this clone.
    #[serde(default)]
    pub clone: CloneFacts,
}

impl Snapshot {
    /// The ticket's ledger, once it has begun.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.record.as_ref().map(|record| &record.ledger)
    }

    /// The present name of the branch that the ticket lands on, once it has begun.
    pub fn trunk_name(&self) -> Option<&str> {
        let recorded = || self.ledger().map(|ledger| ledger.trunk.as_str());
        self.renamed_trunk.as_deref().or_else(recorded)
    }

    /// The ticket's record, if it has begun and has not landed.
    pub fn in_flight(&self) -> Option<&Record> {
        self.record.as_ref().filter(|record| !record.done)
    }

    /// The pipeline that the ticket has begun with, or else would begin with.
    pub fn active_pipeline(&self) -> &Pipeline {
        self.ledger()
            .map_or(&self.pipeline, |ledger| &ledger.pipeline)
    }

    /// What git and the forge say of the layer called `name`.
    pub fn layer(&self, name: LayerName) -> Option<&LayerFacts> {
        self.layers.iter().find(|facts| facts.name == name)
    }

    /// The lease of another clone, if it has not lapsed.
    pub fn others_lease(&self) -> Option<&Lease> {
        let lease = self.record.as_ref()?.ledger.lease.as_ref();
        lease.filter(|lease| {
            self.now < lease.until && Some(&lease.worker) != self.clone.worker.as_ref()
        })
    }
}

/// What the tracker says of a ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum TrackerFacts {
    /// It has this ticket.
    Found(Box<Ticket>),
    /// It has no such ticket.
    Missing,
    /// It can't be read, for this reason.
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
    /// The ledger, in the newest format.
    #[serde(deserialize_with = "read_upgraded")]
    pub ledger: Ledger,
}

/// A snapshot that an earlier release printed holds a ledger of that release.
fn read_upgraded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Ledger, D::Error> {
    Ledger::deserialize(deserializer).map(Ledger::upgraded)
}

/// What git and the forge say of one layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LayerFacts {
    /// The layer's name.
    pub name: LayerName,
    /// Its branch's tip, unless the branch is gone.
    pub branch: Option<Oid>,
    /// Its own commits. The head is the one that was merged, else the branch's tip, else the last
    /// one known. While its branch carries a landing, the head is the one that was approved.
    #[serde(flatten)]
    pub span: Span,
    /// The content id of a recorded version that has the same content, or else the head.
    pub content: Oid,
    /// Where its work is.
    pub found: Found,
    /// Whether trunk holds its base.
    pub base_on_trunk: bool,
    /// Whether the stack up to here fails to merge into trunk. Worked out for the lowest and
    /// highest open layers.
    #[serde(default)]
    pub conflicts_with_trunk: bool,
    /// Its PR; `None` if the ledger has none, or it could not be read.
    pub pr: Option<PullRequest>,
    /// The head, and each other commit that a verdict on the PR may have been given on.
    pub versions: BTreeMap<Oid, Version>,
    /// The names of the checks that ran on the PR's head before, while the present one is young.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_checks: Vec<String>,
}

/// The facts that bear only on landing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct LandingFacts {
    /// What trunk demands of a merge.
    pub rules: TrunkRules,
    /// For each open layer, the tree that trunk would have with the stack merged up to there.
    pub merged_trees: BTreeMap<LayerName, Oid>,
    /// The tree that trunk would have after a whole landing.
    pub whole_tree: Option<Oid>,
    /// Where trunk may count only some people's approvals, those whom it is known to count.
    pub counted_approvers: Vec<String>,
    /// Where trunk requires code owners, those of each layer's files. Each list has the people and
    /// teams of whom one must approve. It is empty where they can't be told.
    pub owners: BTreeMap<LayerName, Vec<Vec<String>>>,
    /// The landing's own PR, if it has one and that could be read.
    pub pr: Option<PullRequest>,
    /// The newest commit that a merge of the ticket's has put on trunk.
    pub merged_as: Option<MergedAs>,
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
    /// Its committer's date. The committer sets this, so it is used only to doubt an approval.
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
    /// It has these slices, in order.
    Slices(Vec<PlannedSlice>),
    /// It can't be read, for this reason.
    Unreadable(String),
}

impl PlanFacts {
    /// The `Done when` commands of the slice with this number.
    pub fn done_when(&self, slice: u32) -> &[String] {
        let Self::Slices(slices) = self else {
            return &[];
        };
        let planned = (1..).zip(slices).find(|(number, _)| *number == slice);
        planned.map_or(&[], |(_, planned)| &planned.done_when)
    }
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
    /// The commands that show it to be done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub done_when: Vec<String>,
    /// The earlier slices whose `Done when` no longer holds once it is built.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<u32>,
}
