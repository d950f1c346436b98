//! Reads what git says of each layer: its commits, where its work is, and whether it still fits on
//! trunk.

mod plan;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::{Objects, Refs};
use qrspi_model::{
    Error, ForgeTraits, Found, Layer, LayerFacts, LayerName, Ledger, Oid, PrState, PullRequest,
    Result, Span,
};

pub use self::plan::PlanParser;
pub(crate) use self::plan::without_plan;

/// Reads one ticket's stack.
pub(crate) struct StackReader<'a> {
    pub objects: &'a Objects<'a>,
    pub refs: &'a Refs,
    pub ledger: &'a Ledger,
    pub trunk: &'a Oid,
    pub traits: ForgeTraits,
}

/// For each commit of the layers read so far, the lowest layer that has ever had it.
type Owners = BTreeMap<Oid, LayerName>;

impl StackReader<'_> {
    /// The facts of every layer. Each one's PR is taken out of `prs`.
    pub fn layers(&self, prs: &mut BTreeMap<u64, PullRequest>) -> Result<Vec<LayerFacts>> {
        let mut layers = Vec::new();
        let mut owners = Owners::new();
        for layer in &self.ledger.layers {
            let pr = layer.pr.as_ref().and_then(|pr| prs.remove(&pr.number));
            let facts = self.layer(layer, pr, self.top_of(&layers), &owners)?;
            for commit in self.commits_ever_in(layer, &facts.span)? {
                owners.entry(commit).or_insert(layer.name);
            }
            layers.push(facts);
        }
        self.find_conflicts_with_trunk(&mut layers)?;
        Ok(layers)
    }

    /// The head of the highest of `layers` that is still on its own branch, or else trunk's tip.
    fn top_of<'l>(&'l self, layers: &'l [LayerFacts]) -> &'l Oid {
        let top = layers.iter().rfind(|layer| layer.found == Found::Alone);
        top.map_or(self.trunk, |layer| &layer.span.head)
    }

    fn layer(
        &self,
        layer: &Layer,
        pr: Option<PullRequest>,
        parent_tip: &Oid,
        owners: &Owners,
    ) -> Result<LayerFacts> {
        let branch = self.refs.branch(&self.ledger.ticket.branch(layer.name));
        let (head, found) = self.find_head(layer, branch, pr.as_ref(), owners)?;
        let span = Span {
            base: self.base(layer, &head, parent_tip)?,
            head,
        };
        let content = self.content(layer, &span)?;
        Ok(LayerFacts {
            name: layer.name,
            branch: branch.cloned(),
            base_on_trunk: span.base == *self.trunk
                || self.objects.contains(self.trunk, &span.base)?,
            conflicts_with_trunk: false,
            versions: self.versions(layer, pr.as_ref(), &span, &content, parent_tip)?,
            span,
            content,
            found,
            pr,
        })
    }

    /// The layer's head, and where its work is. The head is the one that was merged, else the
    /// branch's tip, else the last one that is known.
    fn find_head(
        &self,
        layer: &Layer,
        branch: Option<&Oid>,
        pr: Option<&PullRequest>,
        owners: &Owners,
    ) -> Result<(Oid, Found)> {
        let no_version = || Error::failed(format!("the ledger has no version of {}", layer.name));
        let recorded = &layer.latest().ok_or_else(no_version)?.span.head;
        let on_pr = pr.map(|pr| &pr.head).filter(|head| self.objects.has(head));

        if let Some(pr) = pr
            && let PrState::Merged { commit } = &pr.state
        {
            let found = self.locate(commit.as_ref().unwrap_or(&pr.head), owners)?;
            if found != Found::Alone {
                return Ok((on_pr.unwrap_or(recorded).clone(), found));
            }
        }
        let head = match (branch, on_pr) {
            (Some(tip), _) => tip,
            (None, Some(on_pr)) if !self.objects.contains(recorded, on_pr)? => on_pr,
            (None, _) => recorded,
        };
        Ok((head.clone(), self.locate(head, owners)?))
    }

    fn locate(&self, commit: &Oid, owners: &Owners) -> Result<Found> {
        if self.objects.contains(self.trunk, commit)? {
            return Ok(Found::OnTrunk);
        }
        Ok(owners
            .get(commit)
            .map_or(Found::Alone, |lower| Found::Within(*lower)))
    }

    /// The commits of `present`, and of the layer's earlier versions.
    fn commits_ever_in(&self, layer: &Layer, present: &Span) -> Result<BTreeSet<Oid>> {
        // Absorbing a layer changes the content, so only the first version with each content can
        // be the one that absorbed it.
        let firsts = layer
            .revisions
            .iter()
            .filter(|it| it.content == it.span.head);
        let mut commits = BTreeSet::new();
        for span in firsts.map(|revision| &revision.span).chain([present]).rev() {
            if !commits.contains(&span.head) {
                commits.extend(self.objects.commits(span)?);
            }
        }
        Ok(commits)
    }

    /// Tries to merge the stack into trunk, up to its lowest layer and up to its highest.
    fn find_conflicts_with_trunk(&self, layers: &mut [LayerFacts]) -> Result<()> {
        let mut live = layers
            .iter_mut()
            .filter(|layer| layer.found == Found::Alone);
        let Some(bottom) = live.next() else {
            return Ok(());
        };
        let base = bottom.span.base.clone();
        for layer in [bottom].into_iter().chain(live.last()) {
            let whole = Span {
                base: base.clone(),
                head: layer.span.head.clone(),
            };
            layer.conflicts_with_trunk = self.objects.merge_cleanly(&whole, self.trunk)?.is_none();
        }
        Ok(())
    }

    /// Where the layer's own commits start under `head`.
    ///
    /// That is the recorded base, unless a head of the layer below, or the merge base with the
    /// parent, descends from it. After a squash, only the recorded base keeps the landed commits
    /// from being replayed.
    fn base(&self, layer: &Layer, head: &Oid, parent_tip: &Oid) -> Result<Oid> {
        let latest = layer.latest().map(|latest| &latest.span);
        if latest.is_some_and(|span| span.head == *head && span.base == *parent_tip) {
            return Ok(parent_tip.clone());
        }
        let own_bases = layer
            .revisions
            .iter()
            .rev()
            .map(|revision| &revision.span.base);
        let mut base = self.first_under(head, own_bases)?;

        let below = self
            .ledger
            .layers
            .iter()
            .rfind(|lower| lower.name < layer.name);
        let versions_below = below
            .into_iter()
            .flat_map(|lower| lower.revisions.iter().rev());
        let built_on = self.first_under(head, versions_below.map(|it| &it.span.head))?;
        let fork = self
            .objects
            .merge_base(head, parent_tip)?
            .filter(|fork| fork != head);
        for candidate in [built_on, fork].into_iter().flatten() {
            let is_newer = match &base {
                Some(base) => self.objects.contains(&candidate, base)?,
                None => true,
            };
            if is_newer {
                base = Some(candidate);
            }
        }
        Ok(base.unwrap_or_else(|| latest.map_or(parent_tip, |span| &span.base).clone()))
    }

    /// The first of `candidates` that is an ancestor of `head`.
    fn first_under<'c>(
        &self,
        head: &Oid,
        candidates: impl Iterator<Item = &'c Oid>,
    ) -> Result<Option<Oid>> {
        for candidate in candidates {
            if self.objects.contains(head, candidate)? {
                return Ok(Some(candidate.clone()));
            }
        }
        Ok(None)
    }
}
