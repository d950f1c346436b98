//! How a ticket gets onto trunk: the tests that come first, and the landing itself.

use serde::{Deserialize, Serialize};

use crate::{FeedbackId, LayerName, Ledger, MergeMethod, Oid, PrRef, Timestamp};

/// Running the checks, with no agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Test {
    /// The highest layer whose work is tested.
    pub layer: LayerName,
    /// What the checks run on.
    pub subject: Subject,
    /// The slices whose `Done when` must pass, besides `setup` and `verify`.
    pub done_when: Vec<u32>,
}

/// What a [`Test`] runs on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A slice's own head, after it or something below it has changed.
    Slice {
        /// The head.
        head: Oid,
    },
    /// What trunk would be, with the layers up to this one merged.
    Merge {
        /// The tree.
        tree: Oid,
        /// Whether it is that of a whole landing, which leaves some documents out.
        whole: bool,
        /// Whether the same work has passed before, and only trunk has moved since.
        is_lap: bool,
    },
    /// What the forge has put on trunk, which is not what was tested.
    Merged(MergedAs),
}

/// The commit that a merge put on trunk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MergedAs {
    /// The commit.
    pub commit: Oid,
    /// Its tree.
    pub tree: Oid,
}

/// How the checks came out on a tree that trunk would have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Tested {
    /// The highest layer in the tree.
    pub layer: LayerName,
    /// The tree.
    pub tree: Oid,
    /// Where they begin to fail; `None` if they passed.
    pub fault: Option<Fault>,
}

/// Where the checks of a merge begin to fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// On trunk, with none of the ticket's work.
    Trunk {
        /// The commit of trunk.
        commit: Oid,
        /// How they fail, on one line.
        problem: String,
    },
    /// With this layer, and not without it.
    Layer {
        /// The layer.
        layer: LayerName,
        /// The commit that the stack was built on then.
        base: Oid,
        /// The slice whose `Done when` fails, if that is what fails.
        done_when: Option<u32>,
        /// How they fail, on one line.
        problem: String,
    },
}

/// Putting layers on trunk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Land {
    /// What lands, bottom first.
    pub merges: Vec<Merge>,
    /// What to do now.
    #[serde(default)]
    pub step: LandStep,
    /// How to merge; `None` leaves it to the forge.
    #[serde(default)]
    pub method: Option<MergeMethod>,
}

/// One layer in a landing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Merge {
    /// The layer.
    pub layer: LayerName,
    /// Its PR.
    pub pr: PrRef,
    /// The head that is approved.
    pub head: Oid,
    /// The approvals that count.
    pub approvals: Vec<FeedbackId>,
}

/// The things that a [`Land`] can do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LandStep {
    /// Merge the PRs as they are: one, or those of a native stack.
    #[default]
    MergePrs,
    /// Write the commits that trunk gets, and move trunk to them.
    Push {
        /// The tip that trunk must still have.
        onto: Oid,
    },
    /// Write the commits that trunk gets, and put them in a PR for the forge to judge.
    Offer {
        /// The commit of trunk to write them on.
        onto: Oid,
        /// The ways to try, each only if the remote refuses the one before.
        routes: Vec<Route>,
    },
    /// Merge the head that was offered.
    MergeHead {
        /// The PR that holds it.
        pr: PrRef,
        /// The head.
        head: Oid,
    },
}

/// The way by which the head of a whole landing gets onto trunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Trunk is moved to it.
    Push,
    /// It replaces the head of the top PR, which is pointed at trunk.
    TopPr,
    /// It is one more commit on the top PR, which is pointed at trunk and squashed.
    Squash,
    /// It has a branch and a PR of its own.
    OwnPr,
}

/// A whole landing that has begun. The ticket has landed once its head is merged, by anybody.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Landing {
    /// The layers, bottom first, as they were approved.
    pub layers: Vec<Merge>,
    /// The commit of trunk that the head was written on.
    pub onto: Oid,
    /// The head that is to land.
    pub head: Oid,
    /// Its tree.
    pub tree: Oid,
    /// How it gets there.
    pub route: Route,
    /// When a branch was given the head.
    #[serde(default)]
    pub offered_at: Option<Timestamp>,
    /// Its own PR, on the route that has one.
    #[serde(default)]
    pub pr: Option<PrRef>,
    /// The heads that offered the same layers on earlier commits of trunk.
    #[serde(default)]
    pub earlier_heads: Vec<Oid>,
}

/// Whether a ticket lands in one merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LandingMode {
    /// In one merge.
    #[default]
    Whole,
    /// Each PR by itself, from the bottom up.
    Layers,
}

/// Which documents of the design and the plan a whole landing puts on trunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum KeepArtifacts {
    /// Those that the pipeline marks.
    #[default]
    Design,
    /// All of them.
    All,
    /// None of them.
    None,
}

impl Land {
    /// The layers that land, bottom first.
    pub fn layers(&self) -> Vec<LayerName> {
        self.merges.iter().map(|merge| merge.layer).collect()
    }

    /// The approvals that the landing rests on.
    pub fn approvals(&self) -> Vec<FeedbackId> {
        self.merges
            .iter()
            .flat_map(|merge| merge.approvals.clone())
            .collect()
    }
}

impl Route {
    /// Whether the top layer's branch and PR carry the head.
    pub fn uses_top_pr(self) -> bool {
        matches!(self, Self::TopPr | Self::Squash)
    }
}

impl Landing {
    /// The layer called `name`, if it is part of the landing.
    pub fn layer(&self, name: LayerName) -> Option<&Merge> {
        self.layers.iter().find(|merge| merge.layer == name)
    }

    /// Whether `name` is its top layer.
    pub fn is_top(&self, name: LayerName) -> bool {
        self.layers.last().is_some_and(|top| top.layer == name)
    }

    /// Whether the branch of the layer `name` was given the head.
    pub fn is_on_branch_of(&self, name: LayerName) -> bool {
        self.offered_at.is_some() && self.route.uses_top_pr() && self.is_top(name)
    }

    /// The PR that is to be merged, once there is one.
    pub fn carrier(&self) -> Option<&PrRef> {
        match self.route {
            Route::OwnPr => self.pr.as_ref(),
            _ => self.layers.last().map(|top| &top.pr),
        }
    }

    /// The name of its own branch, on the route that has one. Such a remote refuses force pushes,
    /// so each head has another.
    pub fn own_branch(&self, ledger: &Ledger) -> Option<String> {
        let name = || {
            let part = format!("landing-{}", self.head.short());
            ledger.branches.name(&ledger.ticket, part)
        };
        (self.route == Route::OwnPr).then(name)
    }
}
