//! Which commits have the same content as a layer's head.

use std::collections::BTreeMap;

use qrspi_model::{Layer, Oid, PullRequest, Result, Span, Version};

use crate::layers::Reader;

/// A PR's history is in its reviewers' hands, and this bounds the work that it can cause. What is left out of the
/// versions counts as changed.
const MAX_VERSIONS: usize = 500;

impl Reader<'_> {
    /// The content id of `span`.
    pub fn content(&self, layer: &Layer, span: &Span) -> Result<Oid> {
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
    pub fn versions(
        &self,
        layer: &Layer,
        pr: Option<&PullRequest>,
        present: &Span,
        content: &Oid,
        parent_tip: &Oid,
    ) -> Result<BTreeMap<Oid, Version>> {
        let mut wanted = Vec::new();
        let mut earliest = None;
        if let Some(pr) = pr {
            let reviews = pr
                .reviews
                .iter()
                .filter(|review| review.comment.author.can_write);
            earliest = reviews
                .clone()
                .map(|review| review.comment.at)
                .min()
                .filter(|_| self.traits.moves_approvals);
            let pushes = pr
                .force_pushes
                .iter()
                .filter(|push| earliest.is_some_and(|earliest| push.at >= earliest));
            wanted.extend(pushes.filter_map(|push| push.before.clone()));
            // A solo approval names its head in words.
            let is_mentioned = |head: &&Oid| {
                pr.all_comments()
                    .any(|c| c.body.to_ascii_lowercase().contains(head.short()))
            };
            wanted.extend(
                layer
                    .revisions
                    .iter()
                    .map(|revision| &revision.span.head)
                    .filter(is_mentioned)
                    .cloned(),
            );
            wanted.extend(reviews.filter_map(|review| review.commit.clone()));
        }
        wanted.push(present.head.clone());

        let mut versions = BTreeMap::new();
        while let Some(commit) = wanted.pop().filter(|_| versions.len() < MAX_VERSIONS) {
            if versions.contains_key(&commit) || !self.objects.has(&commit) {
                continue;
            }
            let info = self.objects.info(&commit)?;
            let same_content = match layer
                .revisions
                .iter()
                .rfind(|revision| revision.span.head == commit)
            {
                _ if commit == present.head => true,
                Some(known) => {
                    known.content == *content || self.objects.same_content(&known.span, present)?
                }
                None => {
                    let span = Span {
                        base: self.base(layer, &commit, parent_tip)?,
                        head: commit.clone(),
                    };
                    self.content(layer, &span)? == *content
                        || self.objects.same_content(&span, present)?
                }
            };
            let is_merge = info.parents.len() > 1;
            let parent = info.parents.into_iter().next();
            if earliest.is_some_and(|earliest| {
                info.committed_at > earliest || (is_merge && info.committed_at == earliest)
            }) {
                wanted.extend(parent.clone().filter(|parent| *parent != present.base));
            }
            versions.insert(
                commit,
                Version {
                    same_content,
                    committed_at: info.committed_at,
                    parent,
                    is_merge,
                },
            );
        }
        Ok(versions)
    }
}
