//! What git says of each layer: its commits, where its work is, and whether it still fits on trunk.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::{Objects, Refs};
use qrspi_model::{
    Error, ForgeTraits, Found, Layer, LayerFacts, LayerName, Ledger, Oid, Pipeline, PlanFacts,
    PlannedSlice, PrState, PullRequest, Result, Span, Step,
};

/// Reads one ticket's stack.
pub(crate) struct Reader<'a> {
    pub objects: &'a Objects<'a>,
    pub refs: &'a Refs,
    pub ledger: &'a Ledger,
    pub trunk: &'a Oid,
    pub traits: ForgeTraits,
}

impl Reader<'_> {
    /// The facts of every layer, taking each one's PR out of `prs`.
    pub fn layers(&self, prs: &mut BTreeMap<u64, PullRequest>) -> Result<Vec<LayerFacts>> {
        let mut layers: Vec<LayerFacts> = Vec::new();
        let mut holders = BTreeMap::new();
        for layer in &self.ledger.layers {
            let pr = layer.pr.as_ref().and_then(|pr| prs.remove(&pr.number));
            let parent_tip = layers
                .iter()
                .rfind(|lower| is_alone(lower))
                .map_or(self.trunk, |lower| &lower.span.head);
            let facts = self.layer(layer, pr, parent_tip, &holders)?;
            // Absorbing a layer changes the content, so the first version with each content is all that can hold one.
            let first_of_each = layer
                .revisions
                .iter()
                .filter(|revision| revision.content == revision.span.head);
            let spans: Vec<_> = first_of_each
                .map(|revision| &revision.span)
                .chain([&facts.span])
                .collect();
            let mut walked = BTreeSet::new();
            for span in spans.into_iter().rev() {
                if !walked.contains(&span.head) {
                    walked.extend(self.objects.commits(span)?);
                }
            }
            for commit in walked {
                holders.entry(commit).or_insert(layer.name);
            }
            layers.push(facts);
        }

        let mut alone = layers.iter_mut().filter(|layer| is_alone(layer));
        if let Some(bottom) = alone.next() {
            let base = bottom.span.base.clone();
            for layer in [Some(bottom), alone.last()].into_iter().flatten() {
                let whole = Span {
                    base: base.clone(),
                    head: layer.span.head.clone(),
                };
                layer.conflicts_with_trunk =
                    self.objects.merge_cleanly(&whole, self.trunk)?.is_none();
            }
        }
        Ok(layers)
    }

    /// `holders` gives, for each commit of the layers below, the lowest layer that has had it.
    fn layer(
        &self,
        layer: &Layer,
        pr: Option<PullRequest>,
        parent_tip: &Oid,
        holders: &BTreeMap<Oid, LayerName>,
    ) -> Result<LayerFacts> {
        let latest = layer
            .latest()
            .ok_or_else(|| Error::failed(format!("the ledger has no version of {}", layer.name)))?;
        let branch = self.refs.branch(&self.ledger.ticket.branch(layer.name));
        let shown = pr
            .as_ref()
            .map(|pr| &pr.head)
            .filter(|head| self.objects.has(head));
        let tip = branch.unwrap_or(match shown {
            Some(shown) if !self.objects.contains(&latest.span.head, shown)? => shown,
            _ => &latest.span.head,
        });

        let locate = |commit: &Oid| {
            let within = holders
                .get(commit)
                .map_or(Found::Alone, |lower| Found::Within(*lower));
            Ok::<_, Error>(if self.objects.contains(self.trunk, commit)? {
                Found::OnTrunk
            } else {
                within
            })
        };
        let merged = match pr.as_ref().map(|pr| (&pr.state, &pr.head)) {
            Some((PrState::Merged { commit }, head)) => locate(commit.as_ref().unwrap_or(head))?,
            _ => Found::Alone,
        };
        let (found, head) = match merged {
            Found::Alone => (locate(tip)?, tip),
            found => (found, shown.unwrap_or(&latest.span.head)),
        };

        let span = Span {
            base: self.base(layer, head, parent_tip)?,
            head: head.clone(),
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

    /// Where the layer's own commits start under `head`: the recorded base, or the merge base with the parent where
    /// that descends from it. After a squash, only the recorded base keeps landed commits from being replayed.
    pub fn base(&self, layer: &Layer, head: &Oid, parent_tip: &Oid) -> Result<Oid> {
        if layer
            .latest()
            .is_some_and(|latest| latest.span.head == *head && latest.span.base == *parent_tip)
        {
            return Ok(parent_tip.clone());
        }
        let below = self
            .ledger
            .layers
            .iter()
            .rfind(|lower| lower.name < layer.name);
        let own_bases = layer
            .revisions
            .iter()
            .rev()
            .map(|revision| &revision.span.base);
        let heads_below = below
            .into_iter()
            .flat_map(|lower| lower.revisions.iter().rev())
            .map(|r| &r.span.head);
        let recorded = self.first_under(head, own_bases)?;
        let built_on = self.first_under(head, heads_below)?;
        let forked = self
            .objects
            .merge_base(head, parent_tip)?
            .filter(|fork| fork != head);

        let mut base = recorded;
        for candidate in [built_on, forked].into_iter().flatten() {
            if base
                .as_ref()
                .map_or(Ok(true), |base| self.objects.contains(&candidate, base))?
            {
                base = Some(candidate);
            }
        }
        Ok(base
            .or_else(|| layer.latest().map(|latest| latest.span.base.clone()))
            .unwrap_or_else(|| parent_tip.clone()))
    }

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

    /// The plan as the next step would find it: at the top of the stack, or on trunk once that has landed.
    pub fn plan(&self, layers: &[LayerFacts]) -> Result<PlanFacts> {
        let pipeline = &self.ledger.pipeline;
        let is_written = |step: &&Step| {
            self.ledger
                .layers
                .iter()
                .any(|layer| layer.steps.contains(&step.name))
        };
        let Some(step) = pipeline.plan_step().filter(is_written) else {
            return Ok(without_plan(pipeline));
        };
        let top = layers
            .iter()
            .rfind(|layer| is_alone(layer))
            .map_or(self.trunk, |layer| &layer.span.head);
        for commit in [top, self.trunk]
            .into_iter()
            .chain(layers.last().map(|layer| &layer.span.head))
        {
            let file = |step: &Step| {
                self.objects.file(
                    commit,
                    &self.ledger.ticket.artifact(&format!("{}.md", step.writes)),
                )
            };
            let Some(plan) = file(step)? else { continue };
            let outline = pipeline
                .sliced_steps()
                .next()
                .filter(|first| first.name != step.name);
            let outline_text = outline.map(file).transpose()?.flatten();
            let slices =
                qrspi_agent::planned_slices((step, &plan), outline.zip(outline_text.as_deref()));
            return Ok(slices.map_or_else(PlanFacts::Unreadable, PlanFacts::Slices));
        }
        Ok(PlanFacts::Absent)
    }
}

/// The slices while no plan is written. A pipeline that never writes one has a single slice.
pub(crate) fn without_plan(pipeline: &Pipeline) -> PlanFacts {
    pipeline.plan_step().map_or_else(
        || PlanFacts::Slices(vec![PlannedSlice::default()]),
        |_| PlanFacts::Absent,
    )
}

fn is_alone(layer: &LayerFacts) -> bool {
    layer.found == Found::Alone
}
