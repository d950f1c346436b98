//! Everything known about one ticket at one time: the resolver's only input.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    CloneFacts, Documents, ForgeTraits, LayerName, Lease, Ledger, MergedAs, Oid, Pipeline,
    PlanFacts, Policy, PullRequest, Replaced, Span, Ticket, TicketId, Timestamp, TrunkRules,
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
    /// Whether the tracker has the ticket, but can't make sense of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ticket_is_malformed: bool,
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
    /// Where that plan and the other documents are, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub documents: Option<Documents>,
    /// The ticket's words, if they were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Wording>,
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
    /// A layer's commits as they were gathered, or as they were last recorded once the ticket is
    /// done.
    pub fn span_of(&self, layer: LayerName) -> Option<&Span> {
        match self.layer(layer) {
            Some(facts) => Some(&facts.span),
            None => Some(&self.ledger()?.layer(layer)?.latest()?.span),
        }
    }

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

    /// The commit that a slice's documents are read from; `head` if there are none.
    pub fn documents_or<'a>(&'a self, head: &'a Oid) -> &'a Oid {
        self.documents.as_ref().map_or(head, |it| &it.commit)
    }

    /// The layer that a reset threw away and `name` is built in place of, with the name that it
    /// had. A slice is known by its title, since the new plan may have moved it.
    pub fn replaced_by(&self, name: LayerName) -> Option<(LayerName, &Replaced)> {
        let replaced = &self.ledger()?.replaced;
        let title = self.plan.slice(name).map(|slice| &slice.title);
        let is_planned = |old: &Replaced| self.plan.slices().any(|(_, it)| it.title == old.title);
        let by_name = replaced.get_key_value(&name);
        let found = by_name
            .filter(|(_, old)| title.is_none_or(|title| *title == old.title))
            .or_else(|| {
                let mut slices = replaced.iter().filter(|(old, _)| old.slice().is_some());
                slices.find(|(_, old)| Some(&old.title) == title)
            })
            .or(by_name.filter(|(_, old)| !is_planned(old)));
        found.map(|(name, old)| (*name, old))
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
    /// The newest commit of trunk that a person has brought into its own commits, by a merge or a
    /// rebase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newer_trunk: Option<Oid>,
    /// Whether what its steps were given has changed since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    /// Whether bots wrote all of its commits that the ledger does not know.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pushed_by_bot: bool,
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

/// The words of a ticket as they now stand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Wording {
    /// Their hash.
    pub digest: Oid,
    /// Whether a writer has changed them since the ledger last recorded them.
    pub is_edit: bool,
    /// When this clone first saw them so.
    pub since: Timestamp,
}
