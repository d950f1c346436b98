//! Finds the lines that one slice added, and that the review of a later one took out again.
//!
//! A reviewer who sees `dump.sql` may well ask for its removal on the top PR, though the first slice
//! added it. A commit of that first slice alone would then put the file in trunk's history.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::Objects;
use qrspi_model::{Merge, Oid, Result};

use crate::task::TicketContext;

type Lines = BTreeSet<Vec<u8>>;

/// The lines that review took out, and that trunk does not have.
pub(super) struct TakenOut {
    by_path: BTreeMap<String, Lines>,
    /// Those of them that the ticket leaves in no file. An earlier slice may have had them under
    /// another name.
    gone: Lines,
    onto: Oid,
}

impl TakenOut {
    /// Compares each layer of `merges` with its first version. `onto` is the commit of trunk.
    pub fn by_review(cx: &TicketContext<'_>, merges: &[Merge], onto: &Oid) -> Result<Self> {
        let objects = &cx.objects;
        let ledger = cx.ledger();
        let mut taken_out = BTreeMap::<_, BTreeSet<_>>::new();
        for merge in merges {
            let first = ledger
                .layer(merge.layer)
                .and_then(|layer| layer.revisions.first());
            let (Some(first), Some(facts)) = (first, cx.snapshot.layer(merge.layer)) else {
                continue;
            };
            if first.content == facts.content {
                continue;
            }
            let base = &facts.span.base;
            let as_built = objects.merge(&first.span, base, ["base", "layer"])?.tree;
            for path in objects.changed_paths(&as_built, &merge.head)? {
                let built = lines(objects, &as_built, &path);
                let below = lines(objects, base, &path);
                let kept = &lines(objects, &merge.head, &path) | &lines(objects, onto, &path);
                taken_out
                    .entry(path)
                    .or_default()
                    .extend(&(&built & &below) - &kept);
            }
        }
        let mut gone: Lines = taken_out.values().flatten().cloned().collect();
        if let Some(top) = merges.last().filter(|_| !gone.is_empty()) {
            let bottom = cx.snapshot.layer(merges[0].layer);
            let base = bottom.map_or(onto, |it| &it.span.base);
            for path in objects.changed_paths(base, &top.head)? {
                gone = &gone - &lines(objects, &top.head, &path);
            }
        }
        Ok(Self {
            by_path: taken_out,
            gone,
            onto: onto.clone(),
        })
    }

    pub fn is_in(&self, objects: &Objects<'_>, tree: &Oid) -> Result<bool> {
        let mut files = self.by_path.iter().filter(|(_, lines)| !lines.is_empty());
        if files.any(|(path, taken_out)| !taken_out.is_disjoint(&lines(objects, tree, path))) {
            return Ok(true);
        }
        if self.gone.is_empty() {
            return Ok(false);
        }
        let adds_one = |path: &String| {
            let added = &lines(objects, tree, path) - &lines(objects, &self.onto, path);
            !added.is_disjoint(&self.gone)
        };
        Ok(objects
            .changed_paths(&self.onto, tree)?
            .iter()
            .any(adds_one))
    }
}

/// The lines of a file that are not blank. One that is too large to read counts as one line, its id.
fn lines(objects: &Objects<'_>, tree: &Oid, path: &str) -> Lines {
    let content = objects
        .file(tree, path)
        .unwrap_or_else(|_| objects.id_of(tree, path).map(|id| id.as_str().into()));
    let content = content.unwrap_or_default();
    let lines = content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines
        .filter(|line| !line.is_empty())
        .map(Vec::from)
        .collect()
}
