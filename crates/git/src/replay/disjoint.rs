//! The common merge, in which no path is changed on both sides. It reads only the folders that both
//! sides have changed.
//!
//! A rename matters to a merge only if its source was changed on both sides, be that a file or a
//! folder, and every such case is left to the full merge. So the result is the full merge's,
//! without its search for renames.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::bstr::BStr;
use gix::objs::TreeRef;
use gix::objs::tree::{EntryMode, EntryRef};

/// What one tree has under a name. `None` if it has nothing.
type Version<'a> = Option<(EntryMode, &'a gix::oid)>;

/// Merges three trees, given as base, ours and theirs. `None` if the two sides touch the same path.
pub(super) fn merge(repo: &gix::Repository, ids: [ObjectId; 3]) -> gix::Result<Option<ObjectId>> {
    let trees = [
        repo.find_tree(ids[0])?,
        repo.find_tree(ids[1])?,
        repo.find_tree(ids[2])?,
    ];
    let mut versions = BTreeMap::<&BStr, [Version<'_>; 3]>::new();
    for (side, tree) in trees.iter().enumerate() {
        for entry in tree.decode()?.entries {
            versions.entry(entry.filename).or_default()[side] = Some((entry.mode, entry.oid));
        }
    }

    let empty_tree = ObjectId::empty_tree(repo.object_hash());
    let mut merged = Vec::with_capacity(versions.len());
    for (name, [base, ours, theirs]) in versions {
        // If at most one side has changed the entry, that side's version stands.
        if base == ours || base == theirs {
            let newer = if base == ours { theirs } else { ours };
            if let Some((mode, id)) = newer {
                merged.push((name, mode, id.to_owned()));
            }
            continue;
        }

        // Both have changed it. Only a folder that both still have can be merged here.
        let Some(((our_mode, our_id), (their_mode, their_id))) = ours.zip(theirs) else {
            return Ok(None);
        };
        let was_folder_or_absent = base.is_none_or(|(mode, _)| mode.is_tree());
        if !(was_folder_or_absent && our_mode.is_tree() && their_mode.is_tree()) {
            return Ok(None);
        }
        let base_id = base.map_or(empty_tree, |(_, id)| id.to_owned());
        let Some(folder) = merge(repo, [base_id, our_id.to_owned(), their_id.to_owned()])? else {
            return Ok(None);
        };
        if folder != empty_tree {
            merged.push((name, our_mode, folder));
        }
    }
    write_tree(repo, &merged).map(Some)
}

fn write_tree(
    repo: &gix::Repository,
    entries: &[(&BStr, EntryMode, ObjectId)],
) -> gix::Result<ObjectId> {
    let mut entries: Vec<_> = entries
        .iter()
        .map(|(name, mode, id)| EntryRef {
            mode: *mode,
            filename: name,
            oid: id,
        })
        .collect();
    // Git's order is not plainly by name: a folder sorts as if its name ended in a slash.
    entries.sort();
    Ok(repo.write_object(&TreeRef { entries })?.detach())
}
