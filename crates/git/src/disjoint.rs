//! The common merge, in which no path is changed on both sides. It reads only the folders that both have changed.
//!
//! A rename matters to a merge only if its source was changed on both sides, be that a file or a folder, and every
//! such case is left to the full merge. So the result is the full merge's, without its search for renames.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::bstr::BStr;
use gix::objs::TreeRef;
use gix::objs::tree::{EntryMode, EntryRef};

/// Merges three trees, given as base, ours and theirs. `None` if the two sides touch the same path.
pub(crate) fn merge(repo: &gix::Repository, ids: [ObjectId; 3]) -> gix::Result<Option<ObjectId>> {
    let trees = [
        repo.find_tree(ids[0])?,
        repo.find_tree(ids[1])?,
        repo.find_tree(ids[2])?,
    ];
    let mut versions = BTreeMap::<&BStr, [Option<(EntryMode, &gix::oid)>; 3]>::new();
    for (side, tree) in trees.iter().enumerate() {
        for entry in tree.decode()?.entries {
            versions.entry(entry.filename).or_default()[side] = Some((entry.mode, entry.oid));
        }
    }
    let empty = ObjectId::empty_tree(repo.object_hash());
    let mut merged = Vec::with_capacity(versions.len());
    for (name, [base, ours, theirs]) in versions {
        if base == ours || base == theirs {
            merged.extend(
                if base == ours { theirs } else { ours }
                    .map(|(mode, id)| (name, mode, id.to_owned())),
            );
            continue;
        }
        let Some(((mode, our_id), (_, their_id))) = ours.zip(theirs) else {
            return Ok(None);
        };
        if ![base, ours, theirs]
            .iter()
            .flatten()
            .all(|(mode, _)| mode.is_tree())
        {
            return Ok(None);
        }
        let below = [
            base.map_or(empty, |(_, id)| id.to_owned()),
            our_id.to_owned(),
            their_id.to_owned(),
        ];
        let Some(id) = merge(repo, below)? else {
            return Ok(None);
        };
        merged.extend((id != empty).then_some((name, mode, id)));
    }
    let mut entries: Vec<_> = merged
        .iter()
        .map(|(name, mode, id)| EntryRef {
            mode: *mode,
            filename: name,
            oid: id,
        })
        .collect();
    entries.sort();
    Ok(Some(repo.write_object(&TreeRef { entries })?.detach()))
}
