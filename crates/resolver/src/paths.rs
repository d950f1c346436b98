//! Decides which protected paths a slice may change. Only an approved plan unlocks one.

use qrspi_model::{Given, LayerName, LayerState};

use crate::review::readiness::is_approved_but_for_restack;
use crate::stack::{LayerView, Stack};

impl Stack<'_> {
    /// Whether every document is approved. Slices are built on a plan that is not, under a deferred
    /// gate and during an amendment.
    pub fn trusts_plan(&self) -> bool {
        let is_unapproved_document = |layer: &LayerView<'_>| {
            layer.name.slice().is_none()
                && layer.state == LayerState::Open
                && !is_approved_but_for_restack(self.snapshot, layer.name, &layer.review)
        };
        !self.layers.iter().any(is_unapproved_document)
    }

    /// What work on the layer `name` is given now, if the ticket has documents.
    pub fn given_to(&self, name: LayerName) -> Option<Given> {
        let mut allows = self.planned_paths(name).to_vec();
        allows.retain(|path| self.is_unlocked(name, path));
        Some(Given {
            folder: self.snapshot.documents.as_ref()?.folder.clone(),
            place: self.snapshot.plan.place_of(name),
            allows,
        })
    }

    /// Whether the plan lets the slice `name` change a protected path that nobody has approved.
    pub fn unlocks_unapproved_paths(&self, name: LayerName) -> bool {
        let mut planned = self.planned_paths(name).iter();
        planned.any(|path| !self.is_unlocked(name, path))
    }

    fn planned_paths(&self, name: LayerName) -> &[String] {
        let slice = self.snapshot.plan.slice(name);
        slice.map_or(&[], |slice| &slice.allows)
    }

    fn is_unlocked(&self, name: LayerName, path: &String) -> bool {
        let given = self.ledger.layer(name).and_then(|it| it.given.as_ref());
        self.trusts_plan() || given.is_some_and(|given| given.allows.contains(path))
    }
}
