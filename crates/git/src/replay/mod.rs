//! Moves commits onto a new base, in memory.

mod disjoint;
pub(crate) mod merge;

use std::collections::BTreeSet;

use gix::bstr::{BString, ByteVec};
use qrspi_model::{Oid, Result, Span, Timestamp};

use crate::objects::Objects;
use crate::objects::commits::{CommitInfo, NewCommit, Signing, now};

impl Objects<'_> {
    /// Moves `span` onto `onto`, and returns the new head. `None` if they conflict.
    pub fn replay(&self, span: &Span, onto: &Oid) -> Result<Option<Oid>> {
        let Some(tree) = self.merge_cleanly(span, onto)? else {
            return Ok(None);
        };
        self.replay_as(span, onto, &tree).map(Some)
    }

    /// Moves `span` onto `onto` so that it ends in `tree`, keeping authors and messages. The head
    /// is always a new commit.
    ///
    /// A commit that conflicts by itself gets the conflicting files as `tree` has them. One that
    /// came in through a merge is folded into that merge, which credits its author. A commit that has
    /// become empty stays, since a branch that equalled its base would count as merged.
    pub fn replay_as(&self, span: &Span, onto: &Oid, tree: &Oid) -> Result<Oid> {
        let in_span = BTreeSet::from_iter(self.commits(span)?);
        let history = self.first_parent_history(&span.head, &in_span)?;
        let has_merges = history.iter().any(|(_, info)| info.parents.len() > 1);
        let committed_at = self.replay_time(span, onto)?;

        let mut tip = onto.clone();
        for (commit, info) in history {
            let folded = self.merged_commits(&commit, &info, &in_span)?;
            let new_tree = if commit == span.head {
                tree.clone()
            } else {
                let so_far = self.span_up_to(commit, span, has_merges)?;
                self.merge_settled(&so_far, onto, tree)?
            };
            tip = self.write_commit(&NewCommit {
                tree: &new_tree,
                parents: &[tip],
                message: &folded_message(&info, &folded),
                author: Some(&info.author),
                committed_at,
                signing: Signing::AsConfigured,
            })?;
        }
        Ok(tip)
    }

    /// The tree that `span` gives on `onto`, with each file that conflicts as `settled` has it.
    fn merge_settled(&self, span: &Span, onto: &Oid, settled: &Oid) -> Result<Oid> {
        let merged = self.merge(span, onto, ["ours", "theirs"])?;
        if merged.conflicts.is_empty() {
            return Ok(merged.tree);
        }
        let paths: Vec<_> = merged.conflicts.into_iter().map(|it| it.path).collect();
        self.with_paths_of(&merged.tree, settled, &paths)
    }

    /// `head` and its chain of first parents within `in_span`, oldest first.
    fn first_parent_history(
        &self,
        head: &Oid,
        in_span: &BTreeSet<Oid>,
    ) -> Result<Vec<(Oid, CommitInfo)>> {
        let mut history = Vec::new();
        let mut next = Some(head.clone());
        while let Some(commit) = next {
            let info = self.info(&commit)?;
            let first_parent = info.parents.first();
            next = first_parent.filter(|id| in_span.contains(id)).cloned();
            history.push((commit, info));
        }
        history.reverse();
        Ok(history)
    }

    /// The committer's date for the replayed commits.
    fn replay_time(&self, span: &Span, onto: &Oid) -> Result<Timestamp> {
        if *onto != span.base {
            return Ok(now());
        }
        // On the same base and within the same second, the old head would come out again.
        let head = self.info(&span.head)?;
        Ok(now().max(head.committed_at.plus(1)))
    }

    /// The commits of `in_span` that `commit` brought in, if it is a merge.
    fn merged_commits(
        &self,
        commit: &Oid,
        info: &CommitInfo,
        in_span: &BTreeSet<Oid>,
    ) -> Result<Vec<CommitInfo>> {
        let [first_parent, _, ..] = &info.parents[..] else {
            return Ok(Vec::new());
        };
        let brought_in = self.commits(&Span {
            base: first_parent.clone(),
            head: commit.clone(),
        })?;
        brought_in
            .iter()
            .filter(|merged| in_span.contains(merged) && *merged != commit)
            .map(|merged| self.info(merged))
            .collect()
    }

    /// The part of `span` that ends at `commit`. If the span's base came in through a later merge,
    /// this part starts from an older commit.
    fn span_up_to(&self, commit: Oid, span: &Span, has_merges: bool) -> Result<Span> {
        let mut base = span.base.clone();
        if has_merges && let Some(fork) = self.merge_base(&commit, &span.base)? {
            base = fork;
        }
        Ok(Span { base, head: commit })
    }
}

/// The message of `commit`, then those of the commits that are `folded` into it, and last a credit
/// for each of their other authors.
fn folded_message(commit: &CommitInfo, folded: &[CommitInfo]) -> BString {
    let mut message = commit.raw_message.clone();
    let mut credits = BTreeSet::new();
    for other in folded {
        message.push_str(format!("\n{}\n", other.message.trim_end()));
        let gix::actor::Signature { name, email, .. } = &other.author;
        if *email != commit.author.email {
            credits.insert(format!("Co-authored-by: {name} <{email}>\n"));
        }
    }
    if !credits.is_empty() {
        message.push_str(format!("\n{}", String::from_iter(credits)));
    }
    message
}
