//! Merges trees. A conflict is reported, and never settled by picking a side.

use std::collections::BTreeSet;

use gix::merge::blob::builtin_driver::text::Labels;
use gix::merge::tree::TreatAsUnresolved;
use gix::object::tree::diff::ChangeDetached as Change;
use qrspi_model::{Context, Oid, Result, Span};

use super::disjoint;
use crate::objects::{Objects, from_gix, to_gix};

/// The result of a merge.
pub struct Merged {
    /// The merged tree, with markers wherever text conflicts.
    pub tree: Oid,
    /// What did not merge.
    pub conflicts: Vec<Conflict>,
}

impl Merged {
    fn clean(tree: Oid) -> Self {
        Self {
            tree,
            conflicts: Vec::new(),
        }
    }
}

/// One path that did not merge.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    /// The path, from the top of the repository.
    pub path: String,
    /// What each side did to it.
    pub what: String,
}

impl Objects<'_> {
    /// Applies the change that `span` makes to `onto`. `labels` name `onto` and the span in
    /// conflict markers.
    pub fn merge(&self, span: &Span, onto: &Oid, labels: [&str; 2]) -> Result<Merged> {
        let base = self.tree(&span.base)?;
        let ours = self.tree(onto)?;
        let theirs = self.tree(&span.head)?;
        if base == ours {
            return Ok(Merged::clean(theirs));
        }
        if base == theirs {
            return Ok(Merged::clean(ours));
        }

        let cant_merge = format!("can't merge {} into {}", span.head.short(), onto.short());
        let trees = [&base, &ours, &theirs].map(to_gix);
        if let Some(tree) = disjoint::merge(&self.gix, trees).context(&cant_merge)? {
            return Ok(Merged::clean(from_gix(tree)));
        }
        if self.repo.is_partial() {
            self.fetch_changed_files(&base, &ours)?;
            self.fetch_changed_files(&base, &theirs)?;
        }
        self.full_merge(trees, labels).context(&cant_merge)
    }

    /// The tree that `span` gives on `onto`, unless they conflict.
    pub fn merge_cleanly(&self, span: &Span, onto: &Oid) -> Result<Option<Oid>> {
        let merged = self.merge(span, onto, ["ours", "theirs"])?;
        Ok(merged.conflicts.is_empty().then_some(merged.tree))
    }

    /// For each of `spans`, the tree that `onto` has with it and all before it merged. That is `None`
    /// where they conflict.
    pub fn merge_stack(&self, spans: &[&Span], onto: &Oid) -> Result<Vec<Option<Oid>>> {
        let mut trees: Vec<Option<Oid>> = Vec::with_capacity(spans.len());
        // Spans that sit on each other merge as one, since a later one may undo a conflict.
        for run in spans.chunk_by(|lower, upper| lower.head == upper.base) {
            let below = trees.last().map_or(Some(onto), Option::as_ref).cloned();
            for span in run {
                let so_far = Span {
                    base: run[0].base.clone(),
                    head: span.head.clone(),
                };
                trees.push(match &below {
                    Some(below) => self.merge_cleanly(&so_far, below)?,
                    None => None,
                });
            }
        }
        Ok(trees)
    }

    /// Whether `old`, replayed on `new`'s base, merges cleanly and gives exactly `new`'s tree.
    pub fn same_content(&self, old: &Span, new: &Span) -> Result<bool> {
        if old == new {
            return Ok(true);
        }
        let replayed = self.merge_cleanly(old, &new.base)?;
        Ok(replayed == Some(self.tree(&new.head)?))
    }

    /// gix can't fetch the files that a partial clone lacks. Git does, to count their lines.
    fn fetch_changed_files(&self, before: &Oid, after: &Oid) -> Result<()> {
        let mut args = vec!["diff-tree", "-r", "--shortstat"];
        args.extend([before.as_str(), after.as_str()]);
        self.repo.online()?.run(&args)?;
        Ok(())
    }

    /// The merge that follows renames and merges the lines of files.
    fn full_merge(
        &self,
        [base, ours, theirs]: [gix::ObjectId; 3],
        [our_label, their_label]: [&str; 2],
    ) -> gix::Result<Merged> {
        let labels = Labels {
            ancestor: None,
            current: Some(our_label.into()),
            other: Some(their_label.into()),
        };
        let options = self.gix.tree_merge_options()?;
        let outcome = self.gix.merge_trees(base, ours, theirs, labels, options)?;

        let mut conflicts = BTreeSet::new();
        for conflict in &outcome.conflicts {
            if !conflict.is_unresolved(TreatAsUnresolved::git()) {
                continue;
            }
            let our_verb = verb(&conflict.ours);
            let their_verb = verb(&conflict.theirs);
            // After a rename, the two sides have different paths.
            for change in [&conflict.ours, &conflict.theirs] {
                conflicts.insert(Conflict {
                    path: change.location().to_string(),
                    what: format!("{our_verb} in {our_label}, {their_verb} in {their_label}"),
                });
            }
        }
        Ok(Merged {
            tree: self.write_tree(outcome.tree)?,
            conflicts: Vec::from_iter(conflicts),
        })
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
