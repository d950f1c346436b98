//! Tells a landing's head from a layer's own commits, and finds out whether it has been merged.

use qrspi_model::{Landing, Layer, Oid, PrState, PullRequest, Result, Route};

use super::StackReader;

impl<'a> StackReader<'a> {
    /// The landing, if its head is on trunk or was merged there in `carrier`, which is its PR.
    pub(super) fn merged_landing(
        &self,
        carrier: Option<&PullRequest>,
    ) -> Result<Option<&'a Landing>> {
        let Some(landing) = &self.ledger.landing else {
            return Ok(None);
        };
        let objects = self.objects;
        let mut is_merged = objects.contains(self.trunk, &landing.head)?;
        if let Some(pr) = carrier
            && let PrState::Merged { commit } = &pr.state
            && self.is_head_of(landing, &pr.head)?
        {
            is_merged |= objects.contains(self.trunk, commit.as_ref().unwrap_or(&pr.head))?;
        }
        Ok(is_merged.then_some(landing))
    }

    /// The approved head of `layer`, if `tip` is not one of its own but a landing's.
    pub(super) fn head_under_landing(&self, layer: &Layer, tip: &Oid) -> Result<Option<&'a Oid>> {
        let landing = self.ledger.landing.as_ref();
        let Some(landing) = landing.filter(|it| it.is_on_branch_of(layer.name)) else {
            return Ok(None);
        };
        let approved = landing.layer(layer.name).map(|merge| &merge.head);
        Ok(if self.is_head_of(landing, tip)? {
            approved
        } else {
            None
        })
    }

    /// Whether `tip`, of the branch that carries `landing`, is the landing's head. A person may have
    /// added to that, or rebased it.
    fn is_head_of(&self, landing: &Landing, tip: &Oid) -> Result<bool> {
        let top = landing
            .layers
            .last()
            .and_then(|top| self.ledger.layer(top.layer)?.latest());
        let is_rebased = match (landing.route, top) {
            _ if landing.offered_at.is_none() => false,
            (Route::OwnPr, _) => true,
            (Route::TopPr, Some(top)) if landing.layers.len() > 1 => {
                !self.objects.contains(tip, &top.span.base)?
            }
            _ => false,
        };
        Ok(is_rebased || self.objects.contains(tip, &landing.head)?)
    }
}
