//! Reads and writes refs in this process, which saves starting git hundreds of times for a ticket.
//!
//! That works where refs are files, as they are by default. Any other storage is left to git.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use gix::lock::acquire::Fail;
use gix::refs::{FullName, FullNameRef};
use qrspi_model::Oid;

use crate::objects::from_gix;
use crate::refs::BRANCHES;
use crate::repo::Repo;

/// Refs as they were read.
#[derive(Default)]
pub(super) struct Listing {
    /// Their names in this clone, and their commits. Of two with one name, the later counts.
    pub tips: Vec<(String, Oid)>,
    /// Where each branch is checked out.
    pub checkouts: BTreeMap<String, PathBuf>,
    /// How many of the refs have a file of their own, which is slow to read.
    pub unpacked: usize,
}

/// A new value for a ref.
pub(super) struct FileUpdate<'a> {
    pub name: &'a str,
    /// What it must be now, if that matters.
    pub old: Option<Option<&'a Oid>>,
    pub new: &'a Oid,
}

impl Repo {
    fn has_ref_files(&self) -> bool {
        let storage = self.setting("extensions.refstorage");
        storage.is_none_or(|storage| storage == "files")
    }

    /// The refs whose names start with one of `prefixes`. `None` if only git can tell, as when one
    /// is a symbolic ref, or was packed while it was being read.
    pub(super) fn read_ref_files(&self, prefixes: &[String]) -> Option<Listing> {
        let store = self.has_ref_files().then_some(&self.gix.refs)?;
        let mut unpacked = Vec::new();
        for prefix in prefixes {
            let prefix = prefix.as_str().try_into().ok()?;
            for found in store.loose_iter_prefixed(prefix).ok()? {
                let found = found.ok()?;
                unpacked.push((
                    name_of(found.name.as_ref()),
                    from_gix(found.target.try_id()?),
                ));
            }
        }

        // Git packs a ref before it deletes its file, so in this order none is missed.
        let mut listing = Listing::default();
        if let Some(packed) = store.open_packed_buffer().ok()? {
            for prefix in prefixes {
                for found in packed.iter_prefixed(prefix.as_str().into()).ok()? {
                    let found = found.ok()?;
                    listing
                        .tips
                        .push((name_of(found.name), from_gix(found.target())));
                }
            }
        }
        listing.unpacked = unpacked.len();
        listing.tips.extend(unpacked);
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

    /// Points the ref `name`, which is never shared, at `commit`. `None` if that is left to git.
    pub fn write_ref_file(&self, name: &str, commit: &Oid) -> Option<()> {
        self.write_ref_files(&[FileUpdate {
            name,
            old: None,
            new: commit,
        }])
    }

    /// The commit that the file of the ref `name` holds, if it has one.
    pub fn read_ref_file(&self, name: &str) -> Option<Oid> {
        let text = fs::read_to_string(self.common_dir().join(name)).ok()?;
        text.trim_end().parse().ok()
    }

    /// Makes all of `updates` as git would, each under its lock. `None` if that is left to git, which
    /// can also wait for a lock, and say what is wrong.
    ///
    /// A transaction of gix's is no use here. It reads the packed refs before it locks them, and could
    /// write them back without those that git has packed in between.
    pub(super) fn write_ref_files(&self, updates: &[FileUpdate<'_>]) -> Option<()> {
        let mut locks = Vec::new();
        for update in updates {
            let mut lock = self.lock_ref_file(update.name)?;
            if update.old.is_some_and(|old| {
                self.read_ref(update.name).as_ref().map(Option::as_ref) != Some(old)
            }) {
                return None;
            }
            writeln!(lock, "{}", update.new).ok()?;
            locks.push(lock);
        }
        locks
            .into_iter()
            .try_for_each(|lock| lock.commit().ok().map(drop))
    }

    /// Deletes the ref `name`, unless it is packed. One that git is packing at this moment may come
    /// back, so that must do no harm.
    pub(super) fn delete_ref_file(&self, name: &str) -> Option<()> {
        let _lock = self.lock_ref_file(name)?;
        if self.read_packed_ref(name)?.is_some() {
            return None;
        }
        qrspi_io::folders::remove(&self.common_dir().join(name)).ok()
    }

    fn lock_ref_file(&self, name: &str) -> Option<gix::lock::File> {
        let path = self.common_dir().join(name);
        // Git gives the files of a shared repository other permissions.
        let is_plain = self.has_ref_files() && self.setting("core.sharedrepository").is_none();
        if !is_plain || FullName::try_from(name).is_err() || path.is_dir() {
            return None;
        }
        let boundary = Some(self.common_dir().join("refs")).filter(|it| path.starts_with(it));
        gix::lock::File::acquire_to_update_resource(
            path,
            Fail::Immediately,
            boundary,
            Default::default(),
        )
        .ok()
    }

    /// The value of the ref `name`, or that it has none, if that can be told.
    fn read_ref(&self, name: &str) -> Option<Option<Oid>> {
        if self.common_dir().join(name).exists() {
            return self.read_ref_file(name).map(Some);
        }
        self.read_packed_ref(name)
    }

    fn read_packed_ref(&self, name: &str) -> Option<Option<Oid>> {
        let Some(packed) = self.gix.refs.open_packed_buffer().ok()? else {
            return Some(None);
        };
        let found = packed.try_find(name).ok()?;
        Some(found.map(|found| from_gix(found.target())))
    }
}

fn name_of(name: &FullNameRef) -> String {
    String::from_utf8_lossy(name.as_bstr()).into_owned()
}
