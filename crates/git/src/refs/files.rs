//! Reads and writes refs in this process, which saves starting git hundreds of times for a ticket.
//!
//! That works where refs are files, as they are by default. Any other storage is left to git.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use gix::refs::transaction::{PreviousValue, RefEdit};
use qrspi_model::{Context, Oid, Result};

use crate::objects::{from_gix, to_gix};
use crate::refs::BRANCHES;
use crate::repo::Repo;

/// Refs as they were read, by their names in this clone.
#[derive(Default)]
pub(super) struct Listing {
    pub tips: BTreeMap<String, Oid>,
    /// Where each branch is checked out.
    pub checkouts: BTreeMap<String, PathBuf>,
    /// How many of the refs have a file of their own, which is slow to read.
    pub unpacked: usize,
}

impl Repo {
    pub(super) fn has_ref_files(&self) -> bool {
        let storage = self.setting("extensions.refstorage");
        storage.is_none_or(|storage| storage == "files")
    }

    /// The refs whose names start with one of `prefixes`. `None` if only git can tell, as when one
    /// is a symbolic ref, or was packed while it was being read.
    pub(super) fn read_ref_files(&self, prefixes: &[String]) -> Option<Listing> {
        let store = self.has_ref_files().then_some(&self.gix.refs)?;
        let mut listing = Listing::default();
        for prefix in prefixes {
            let prefix = prefix.as_str().try_into().ok()?;
            for found in store.loose_iter_prefixed(prefix).ok()? {
                let found = found.ok()?;
                let tip = from_gix(found.target.try_id()?);
                listing.tips.insert(found.name.to_string(), tip);
            }
        }
        listing.unpacked = listing.tips.len();

        // Git packs a ref before it deletes its file, so in this order none is missed.
        if let Some(packed) = store.open_packed_buffer().ok()? {
            for prefix in prefixes {
                for found in packed.iter_prefixed(prefix.as_str().into()).ok()? {
                    let found = found.ok()?;
                    let entry = listing.tips.entry(found.name.to_string());
                    entry.or_insert_with(|| from_gix(found.target()));
                }
            }
        }
        if self.remote.is_none() {
            listing.checkouts = self.checked_out_branches();
        }
        Some(listing)
    }

    fn checked_out_branches(&self) -> BTreeMap<String, PathBuf> {
        let mut branches = BTreeMap::new();
        for (git_dir, checkout) in self.checkouts() {
            let head = fs::read_to_string(git_dir.join("HEAD")).unwrap_or_default();
            let name = head.trim_end().strip_prefix("ref: ");
            if let Some(branch) = name.and_then(|name| name.strip_prefix(BRANCHES)) {
                branches.insert(branch.to_owned(), checkout);
            }
        }
        branches
    }

    /// The commit that the file of the ref `name` holds, if it has one.
    pub(super) fn read_ref_file(&self, name: &str) -> Option<Oid> {
        let text = fs::read_to_string(self.common_dir().join(name)).ok()?;
        text.trim_end().parse().ok()
    }

    /// Points each ref at its commit, or deletes it.
    pub(super) fn write_ref_files(&self, refs: &[(String, Option<&Oid>)]) -> Result<()> {
        let mut edits = Vec::new();
        for (name, commit) in refs {
            let cant_write = format_args!("can't write {name}");
            let name = gix::refs::FullName::try_from(name.as_str()).context(cant_write)?;
            edits.push(match commit {
                Some(commit) => RefEdit::update(name, to_gix(commit), PreviousValue::Any, "qrspi"),
                None => RefEdit::delete(name, PreviousValue::Any),
            });
        }
        let repository = self.gix.to_thread_local();
        let written = repository.edit_references_as(edits, None);
        written.map(drop).context("can't write this clone's refs")
    }
}
