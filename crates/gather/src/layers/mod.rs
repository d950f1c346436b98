//! Reads what git says of each layer: its commits, where its work is, and whether it still fits on
//! trunk.

mod landed;
mod matching;
mod outdated;
mod plan;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::{Objects, Refs};
use qrspi_model::{
    Error, ForgeTraits, Found, Landing, Layer, LayerFacts, LayerName, Ledger, Oid, PrState,
    PullRequest, Result, Span,
};

pub(crate) use self::outdated::Comparison;
pub use self::outdated::OutlineReader;
pub use self::plan::PlanParser;
pub(crate) use self::plan::without_plan;

/// Reads one ticket's stack.
pub(crate) struct StackReader<'a> {
    pub objects: &'a Objects<'a>,
    pub refs: &'a Refs,
    pub ledger: &'a Ledger,
    pub trunk: &'a Oid,
    pub traits: ForgeTraits,
    pub trusted_bots: &'a [String],
}

/// For each commit of the layers read so far, the lowest layer that has ever had it.
type Owners = BTreeMap<Oid, LayerName>;

impl StackReader<'_> {
    /// The facts of every layer. Each one's PR is taken out of `prs`.
    pub fn layers(&self, prs: &mut BTreeMap<u64, PullRequest>) -> Result<Vec<LayerFacts>> {
        let mut layers = Vec::with_capacity(self.ledger.layers.len());
        let mut owners = Owners::new();
        let carrier = self.ledger.landing.as_ref().and_then(Landing::carrier);
        let landed = self.merged_landing(carrier.and_then(|pr| prs.get(&pr.number)))?;
        for layer in &self.ledger.layers {
            let pr = layer.pr.as_ref().and_then(|pr| prs.remove(&pr.number));
            let place = match landed.and_then(|landing| landing.layer(layer.name)) {
                Some(merge) => (merge.head.clone(), Found::OnTrunk),
                None => self.find_head(layer, pr.as_ref(), &owners)?,
            };
            let facts = self.layer(layer, pr, place, self.top_of(&layers))?;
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

    fn branch_of(&self, layer: &Layer) -> Option<&Oid> {
        self.refs.branch(&self.ledger.branch(layer.name))
    }

    fn layer(
        &self,
        layer: &Layer,
        pr: Option<PullRequest>,
        (head, found): (Oid, Found),
        parent_tip: &Oid,
    ) -> Result<LayerFacts> {
        let span = Span {
            base: self.base(layer, &head, parent_tip)?,
            head,
        };
        let content = self.content(layer, &span)?;
        Ok(LayerFacts {
            name: layer.name,
            branch: self.branch_of(layer).cloned(),
            base_on_trunk: span.base == *self.trunk
                || self.objects.contains(self.trunk, &span.base)?,
            conflicts_with_trunk: false,
            outdated: false,
            pushed_by_bot: self.is_pushed_by_bot(layer, &span.head)?,
            newer_trunk: self.newer_trunk(layer, &span)?,
            versions: self.versions(layer, pr.as_ref(), &span, &content, parent_tip)?,
            span,
            content,
            found,
            pr,
            earlier_checks: Vec::new(),
        })
    }

    /// Whether `head` adds commits to the layer's recorded one, and bots wrote them all.
    fn is_pushed_by_bot(&self, layer: &Layer, head: &Oid) -> Result<bool> {
        let Some(latest) = layer.latest().filter(|it| it.span.head != *head) else {
            return Ok(false);
        };
        let added = self.objects.commits(&Span {
            base: latest.span.head.clone(),
            head: head.clone(),
        })?;
        for commit in &added {
            let info = self.objects.info(commit)?;
            if !info.is_by_bot() && !self.trusted_bots.iter().any(|bot| info.is_by(bot)) {
                return Ok(false);
            }
        }
        Ok(!added.is_empty())
    }

    /// The newest commit of trunk among the layer's own, which only a person can have put there.
    fn newer_trunk(&self, layer: &Layer, span: &Span) -> Result<Option<Oid>> {
        let is_ours = layer.latest().is_some_and(|it| it.span == *span)
            && layer.revisions.iter().all(|it| !it.foreign);
        if is_ours {
            return Ok(None);
        }
        match self.objects.merge_base(&span.head, self.trunk)? {
            Some(fork) if !self.objects.contains(&span.base, &fork)? => Ok(Some(fork)),
            _ => Ok(None),
        }
    }

    /// The layer's head, and where its work is. The head is the one that was merged, else the
    /// branch's tip, else the last one that is known.
    fn find_head(
        &self,
        layer: &Layer,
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
        let head = match (self.branch_of(layer), on_pr) {
            (Some(tip), _) => tip,
            (None, Some(on_pr)) if !self.objects.contains(recorded, on_pr)? => on_pr,
            (None, _) => recorded,
        };
        let head = self.head_under_landing(layer, head)?.unwrap_or(head);
        let found = match self.locate(head, owners)? {
            Found::Within(lower) if self.was_built_on(lower, head)? => Found::Alone,
            found => found,
        };
        Ok((head.clone(), found))
    }

    /// Whether the layer `name` once sat on `head`, before the plan had them change places. Where
    /// branches can't be forced, it still has that in its history.
    fn was_built_on(&self, name: LayerName, head: &Oid) -> Result<bool> {
        for revision in self.ledger.layer(name).iter().flat_map(|it| &it.revisions) {
            if self.objects.contains(&revision.span.base, head)? {
                return Ok(true);
            }
        }
        Ok(false)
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
        let mut live: Vec<_> = layers
            .iter_mut()
            .filter(|layer| layer.found == Found::Alone)
            .collect();
        // Layers that sit on each other are merged in one go.
        let mut spans: Vec<Span> = Vec::new();
        for layer in &live {
            match spans[..] {
                [_, .., ref mut run] if run.head == layer.span.base => {
                    run.head = layer.span.head.clone();
                }
                _ => spans.push(layer.span.clone()),
            }
        }
        let trees = self
            .objects
            .merge_stack(&Vec::from_iter(&spans), self.trunk)?;
        let is_stacked = live
            .windows(2)
            .all(|pair| self.is_built_on(pair[1], pair[0]));
        if let (Some(top), Some(tree)) = (live.last_mut(), trees.last()) {
            // A layer that lacks a change to its parent conflicts with that, and not with trunk.
            top.conflicts_with_trunk = tree.is_none() && is_stacked;
        }
        if let (Some(bottom), Some(tree)) = (live.first_mut(), trees.first()) {
            bottom.conflicts_with_trunk = tree.is_none();
        }
        Ok(())
    }

    /// Whether `layer` sits on a head of `parent` that has the parent's present content.
    fn is_built_on(&self, layer: &LayerFacts, parent: &LayerFacts) -> bool {
        let mut revisions = self
            .ledger
            .layer(parent.name)
            .into_iter()
            .flat_map(|it| &it.revisions);
        layer.span.base == parent.span.head
            || revisions.any(|it| it.span.head == layer.span.base && it.content == parent.content)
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

        let layers = self.ledger.layers.iter();
        let below = layers.take_while(|lower| lower.name != layer.name).last();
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
