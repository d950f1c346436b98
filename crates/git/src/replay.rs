//! Merges trees and moves commits, in memory. Nothing here ever picks a side.

use std::collections::BTreeSet;

use gix::bstr::ByteVec;
use gix::merge::blob::builtin_driver::text::Labels;
use gix::merge::tree::TreatAsUnresolved;
use gix::object::tree::diff::ChangeDetached as Change;
use qrspi_model::{Context, Oid, Result, Span};

use crate::commits::{Draft, now};
use crate::objects::{id, oid};
use crate::{Objects, disjoint};

/// What came of a merge.
pub struct Merged {
    /// The result, with markers wherever text conflicts.
    pub tree: Oid,
    /// What did not merge.
    pub conflicts: Vec<Conflict>,
}

/// One path that did not merge.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    /// Which.
    pub path: String,
    /// What each side did to it.
    pub what: String,
}

impl Objects<'_> {
    /// Applies the change that `span` makes to `onto`. `labels` name `onto` and the span in conflict markers.
    pub fn merge(&self, span: &Span, onto: &Oid, labels: [&str; 2]) -> Result<Merged> {
        let base = self.tree(&span.base)?;
        let ours = self.tree(onto)?;
        let theirs = self.tree(&span.head)?;
        if base == ours || base == theirs {
            return Ok(Merged {
                tree: if base == ours { theirs } else { ours },
                conflicts: Vec::new(),
            });
        }
        let failed = || format!("can't merge {} into {}", span.head.short(), onto.short());
        if let Some(tree) =
            disjoint::merge(&self.gix, [&base, &ours, &theirs].map(id)).context(failed())?
        {
            return Ok(Merged {
                tree: oid(tree),
                conflicts: Vec::new(),
            });
        }
        if self.repo.is_partial() {
            // gix can't fetch the files that a partial clone lacks. Git does, to count their lines.
            for side in [&ours, &theirs] {
                self.repo.online()?.run(&[
                    "diff-tree",
                    "-r",
                    "--shortstat",
                    base.as_str(),
                    side.as_str(),
                ])?;
            }
        }
        let merge = || -> gix::Result<Merged> {
            let markers = Labels {
                ancestor: None,
                current: Some(labels[0].into()),
                other: Some(labels[1].into()),
            };
            let options = self.gix.tree_merge_options()?;
            let outcome =
                self.gix
                    .merge_trees(id(&base), id(&ours), id(&theirs), markers, options)?;
            let unresolved = outcome
                .conflicts
                .iter()
                .filter(|conflict| conflict.is_unresolved(TreatAsUnresolved::git()));
            let conflicts = unresolved.flat_map(|conflict| {
                let what = format!(
                    "{} in {}, {} in {}",
                    verb(&conflict.ours),
                    labels[0],
                    verb(&conflict.theirs),
                    labels[1]
                );
                [&conflict.ours, &conflict.theirs].map(|change| Conflict {
                    path: change.location().to_string(),
                    what: what.clone(),
                })
            });
            let conflicts = conflicts.collect::<BTreeSet<_>>().into_iter().collect();
            Ok(Merged {
                tree: self.write_tree(outcome.tree)?,
                conflicts,
            })
        };
        merge().context(failed())
    }

    /// The tree that `span` gives on `onto`, unless they conflict.
    pub fn merge_cleanly(&self, span: &Span, onto: &Oid) -> Result<Option<Oid>> {
        let merged = self.merge(span, onto, ["ours", "theirs"])?;
        Ok(merged.conflicts.is_empty().then_some(merged.tree))
    }

    /// Whether `old`, replayed on `new`'s base, merges cleanly and gives exactly `new`'s tree.
    pub fn same_content(&self, old: &Span, new: &Span) -> Result<bool> {
        Ok(old == new || self.merge_cleanly(old, &new.base)? == Some(self.tree(&new.head)?))
    }

    /// Moves `span` onto `onto`, unless they conflict, and gives the new head.
    pub fn replay(&self, span: &Span, onto: &Oid) -> Result<Option<Oid>> {
        self.merge_cleanly(span, onto)?
            .map(|tree| self.replay_as(span, onto, &tree))
            .transpose()
    }

    /// Moves `span` onto `onto` so that it ends in `tree`, keeping authors and messages. The head is always a new one.
    ///
    /// A commit that conflicts by itself, or came in through a merge, is folded into the next, which credits its
    /// author. One that has become empty stays: a branch that equalled its base would count as merged.
    pub fn replay_as(&self, span: &Span, onto: &Oid, tree: &Oid) -> Result<Oid> {
        let own: BTreeSet<_> = self.commits(span)?.into_iter().collect();
        let mut line = vec![(span.head.clone(), self.info(&span.head)?)];
        while let Some(parent) = line
            .last()
            .and_then(|(_, info)| info.parents.first())
            .filter(|p| own.contains(p))
        {
            line.push((parent.clone(), self.info(parent)?));
        }
        // Onto the same base within one second, the same commit would come out.
        let at = if *onto == span.base {
            now().max(line[0].1.committed_at.plus(1))
        } else {
            now()
        };
        let is_straight = line.iter().all(|(_, info)| info.parents.len() <= 1);

        let mut tip = onto.clone();
        let mut folded = Vec::new();
        for (commit, info) in line.into_iter().rev() {
            if let [first, _, ..] = &info.parents[..] {
                let side = self.commits(&Span {
                    base: first.clone(),
                    head: commit.clone(),
                })?;
                for merged in side
                    .iter()
                    .filter(|merged| own.contains(merged) && **merged != commit)
                {
                    folded.push(self.info(merged)?);
                }
            }
            let so_far = if commit == span.head {
                Some(tree.clone())
            } else {
                let base = if is_straight {
                    None
                } else {
                    self.merge_base(&commit, &span.base)?
                };
                self.merge_cleanly(
                    &Span {
                        base: base.unwrap_or_else(|| span.base.clone()),
                        head: commit,
                    },
                    onto,
                )?
            };
            let Some(tree) = so_far else {
                folded.push(info);
                continue;
            };
            let mut message = info.raw_message.clone();
            let others = folded
                .iter()
                .filter(|other| other.author.email != info.author.email);
            let credits: BTreeSet<_> = others
                .map(|other| {
                    format!(
                        "Co-authored-by: {} <{}>\n",
                        other.author.name, other.author.email
                    )
                })
                .collect();
            for other in folded.drain(..) {
                message.push_str(format!("\n{}\n", other.message.trim_end()));
            }
            if !credits.is_empty() {
                message.push_str(format!("\n{}", String::from_iter(credits)));
            }
            let author = Some(&info.author);
            tip = self.write(&Draft {
                tree: &tree,
                parents: &[tip],
                message: &message,
                author,
                at,
                for_branch: true,
            })?;
        }
        Ok(tip)
    }
}

fn verb(change: &Change) -> &'static str {
    match change {
        Change::Addition { .. } => "added",
        Change::Deletion { .. } => "deleted",
        Change::Modification { .. } => "changed",
        Change::Rewrite { .. } => "moved",
    }
}
