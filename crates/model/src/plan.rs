//! What a ticket's documents say of its slices, and what each layer was built from.

use serde::{Deserialize, Serialize};

use crate::{LayerName, Oid};

/// A ticket's documents as the next step would find them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Documents {
    /// The commit that they are read from.
    pub commit: Oid,
    /// The tree of their folder.
    pub folder: Oid,
}

/// What the finished steps of a layer were given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Given {
    /// The tree of the ticket's folder of documents.
    pub folder: Oid,
    /// A slice's number in that plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<u32>,
    /// The protected paths that an approved plan has let the slice change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allows: Vec<String>,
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

/// One slice of a plan. Its place is its number there. Its layer keeps its name when that changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PlannedSlice {
    /// Its title.
    pub title: String,
    /// Its layer, where that is not named after its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<LayerName>,
    /// Whether it may not begin until the slices below it are approved.
    pub gated: bool,
    /// The commands that show it to be done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub done_when: Vec<String>,
    /// The places of the earlier slices whose `Done when` no longer holds once it is built.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<u32>,
    /// The protected paths that it may change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allows: Vec<String>,
}

impl PlanFacts {
    /// Each slice with its layer, in order. There are none unless the plan can be read.
    pub fn slices(&self) -> impl Iterator<Item = (LayerName, &PlannedSlice)> + Clone {
        let slices = match self {
            Self::Slices(slices) => &slices[..],
            _ => &[],
        };
        let named = (1..).zip(slices);
        named.map(|(place, slice)| (slice.layer.unwrap_or(LayerName::Slice(place)), slice))
    }

    /// The slices' layers, in order.
    pub fn layers(&self) -> impl Iterator<Item = LayerName> + Clone {
        self.slices().map(|(layer, _)| layer)
    }

    /// The slice that `layer` holds.
    pub fn slice(&self, layer: LayerName) -> Option<&PlannedSlice> {
        let mut slices = self.slices();
        slices.find_map(|(name, slice)| (name == layer).then_some(slice))
    }

    /// The number in the plan of the slice that `layer` holds. A slice that the plan does not show
    /// goes by the number in its name.
    pub fn place_of(&self, layer: LayerName) -> Option<u32> {
        let mut places = (1..).zip(self.layers());
        let planned = places.find_map(|(place, name)| (name == layer).then_some(place));
        planned.or(layer.slice())
    }

    /// The `Done when` commands of the layer `slice-N` with this number.
    pub fn done_when(&self, slice: u32) -> &[String] {
        self.slice(LayerName::Slice(slice))
            .map_or(&[], |planned| &planned.done_when)
    }
}

/// The parts of one version of the documents that later layers are built from, in a form that can
/// be compared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// All that the plan is written from.
    pub design: String,
    /// Every contract.
    pub contracts: Vec<String>,
    /// The slices, in order.
    pub slices: Vec<OutlinedSlice>,
}

/// One slice of an [`Outline`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutlinedSlice {
    /// Its title.
    pub title: String,
    /// Its own sections.
    pub sections: String,
    /// The contracts that it uses.
    pub contracts: Vec<String>,
}
