//! The resolver's whole answer: the next action, and how the ticket stands.

use serde::{Deserialize, Serialize};

use crate::{
    Action, Cancellation, Cause, FeedbackId, LayerName, Oid, PrRef, Progress, Revision, Timestamp,
};

/// The resolver's answer for one ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Decision {
    /// What to do.
    #[serde(flatten)]
    pub action: Action,
    /// How each layer stands, bottom first.
    pub layers: Vec<LayerStatus>,
    /// What people have done that the ledger does not know yet.
    #[serde(rename = "news")]
    pub external: ExternalChanges,
    /// What the tracker should be told.
    pub progress: Option<Progress>,
    /// When the answer may change with no person doing anything.
    pub look_again: Option<Timestamp>,
    /// Whether a slice may change all the protected paths that the plan names. Otherwise it may
    /// change those that it was allowed before.
    pub trusts_plan: bool,
}

impl Decision {
    /// How the layer called `name` stands.
    pub fn layer(&self, name: LayerName) -> Option<&LayerStatus> {
        self.layers.iter().find(|layer| layer.name == name)
    }
}

/// How one layer stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LayerStatus {
    /// The layer's name.
    pub name: LayerName,
    /// Its branch.
    pub branch: String,
    /// Its head; for the top layer of a landing, the head that is to land.
    pub head: Oid,
    /// Its PR; for the top layer of a landing, the one that holds that head.
    pub pr: Option<PrRef>,
    /// Where it is in its life.
    pub state: LayerState,
    /// Whether it has enough approvals of its present content, and no standing change request.
    pub approved: bool,
    /// Who approves of it as it stands.
    pub approvers: Vec<String>,
    /// What keeps it from being ready.
    pub causes: Vec<Cause>,
}

impl LayerStatus {
    /// Whether it lacks an approval, or has one that is in doubt.
    pub fn awaits_approval(&self) -> bool {
        let is_doubt = |cause: &Cause| matches!(cause, Cause::ApprovalInDoubt { .. });
        !self.approved || self.causes.iter().any(is_doubt)
    }
}

/// Where a layer is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LayerState {
    /// It has no PR to review yet.
    Building,
    /// Its PR is open.
    Open,
    /// A person closed its PR.
    Closed,
    /// It was merged into this lower layer, and lands with it.
    Absorbed(LayerName),
    /// It is on trunk.
    Landed,
}

/// What people have done that the ledger does not know yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ExternalChanges {
    /// People's feedback that has not renewed the attempts yet.
    pub heard: Vec<FeedbackId>,
    /// Heads that somebody else pushed.
    pub pushed: Vec<(LayerName, Revision)>,
    /// Whether any of it gives the attempts back.
    pub renews: bool,
    /// The hash of the ticket's words, where no revision is needed to follow them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Oid>,
    /// Trunk's new name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_trunk: Option<String>,
    /// Where the ticket has been cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled: Option<Cancellation>,
    /// Whether a cancellation has been taken back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncancelled: bool,
}
