//! Works out which commits have the same content as a layer's head.

use std::collections::BTreeMap;

use qrspi_model::{Layer, Oid, PullRequest, Result, Review, Route, Span, Timestamp, Version};

use super::StackReader;

/// Reviewers control a PR's history, and this bounds the work that they can cause. A commit that is
/// left out counts as changed.
const MAX_VERSIONS: usize = 500;

impl StackReader<'_> {
    /// The content id of `span`.
    pub(super) fn content(&self, layer: &Layer, span: &Span) -> Result<Oid> {
        if let Some(known) = layer
            .revisions
            .iter()
            .rfind(|revision| revision.span == *span)
        {
            return Ok(known.content.clone());
        }
        match layer.latest() {
            Some(latest) if self.objects.same_content(&latest.span, span)? => {
                Ok(latest.content.clone())
            }
            _ => Ok(span.head.clone()),
        }
    }

    /// The head, and every commit that a verdict on `pr` may have been given on.
    pub(super) fn versions(
        &self,
        layer: &Layer,
        pr: Option<&PullRequest>,
        present: &Span,
        content: &Oid,
        parent_tip: &Oid,
    ) -> Result<BTreeMap<Oid, Version>> {
        // On a forge that moves approvals, a reviewer may have seen any head since this time.
        let first_review_at = pr
            .filter(|_| self.traits.moves_approvals)
            .and_then(|pr| writers_reviews(pr).map(|review| review.comment.at).min());
        let mut wanted = pr.map_or_else(Vec::new, |pr| reviewed_heads(layer, pr, first_review_at));
        wanted.push(present.head.clone());
        let landing = self
            .ledger
            .landing
            .as_ref()
            .filter(|it| it.is_top(layer.name) && it.route != Route::Push);
        wanted.extend(landing.map(|landing| landing.head.clone()));

        let mut versions = BTreeMap::new();
        while versions.len() < MAX_VERSIONS
            && let Some(commit) = wanted.pop()
        {
            if versions.contains_key(&commit) || !self.objects.has(&commit) {
                continue;
            }
            let info = self.objects.info(&commit)?;
            let version = Version {
                same_content: self.has_content(layer, &commit, present, content, parent_tip)?,
                committed_at: info.committed_at,
                is_merge: info.parents.len() > 1,
                parent: info.parents.into_iter().next(),
            };
            let may_follow_review = first_review_at.is_some_and(|at| {
                version.committed_at > at || (version.is_merge && version.committed_at == at)
            });
            if may_follow_review {
                wanted.extend(
                    version
                        .parent
                        .clone()
                        .filter(|parent| *parent != present.base),
                );
            }
            versions.insert(commit, version);
        }
        Ok(versions)
    }

    /// Whether the layer had its present `content` when `commit` was its head.
    fn has_content(
        &self,
        layer: &Layer,
        commit: &Oid,
        present: &Span,
        content: &Oid,
        parent_tip: &Oid,
    ) -> Result<bool> {
        if *commit == present.head {
            return Ok(true);
        }
        // The head of a landing holds the top layer, among the others.
        if let Some(offered) = self.ledger.offered.get(commit) {
            return Ok(offered == content);
        }
        if let Some(known) = layer.revisions.iter().rfind(|it| it.span.head == *commit) {
            return Ok(
                known.content == *content || self.objects.same_content(&known.span, present)?
            );
        }
        let span = Span {
            base: self.base(layer, commit, parent_tip)?,
            head: commit.clone(),
        };
        Ok(self.content(layer, &span)? == *content || self.objects.same_content(&span, present)?)
    }
}

fn writers_reviews(pr: &PullRequest) -> impl Iterator<Item = &Review> {
    pr.reviews
        .iter()
        .filter(|review| review.comment.author.can_write)
}

/// The heads that were pushed over since the first review, and those that verdicts name.
fn reviewed_heads(layer: &Layer, pr: &PullRequest, first_review_at: Option<Timestamp>) -> Vec<Oid> {
    let mut heads = Vec::new();
    if let Some(since) = first_review_at {
        let pushes = pr.force_pushes.iter().filter(|push| push.at >= since);
        heads.extend(pushes.filter_map(|push| push.before.clone()));
    }
    // A solo approval names its head in words.
    for head in layer.revisions.iter().map(|revision| &revision.span.head) {
        if pr
            .all_comments()
            .any(|it| it.body.to_ascii_lowercase().contains(head.short()))
        {
            heads.push(head.clone());
        }
    }
    heads.extend(writers_reviews(pr).filter_map(|review| review.commit.clone()));
    heads
}
