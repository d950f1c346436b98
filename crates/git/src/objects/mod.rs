//! Reads and writes commits, trees and files, with no checkout.

pub(crate) mod commits;
mod diff;
pub(crate) mod file_changes;
pub(crate) mod trees;

use gix::ObjectId;
use qrspi_model::{Context, Oid, Result};

use crate::repo::Repo;

const CACHE_BYTES: usize = 8 << 20;

/// One thread's access to a repository's objects. Wherever a tree is asked for, a commit will do.
pub struct Objects<'a> {
    pub(crate) repo: &'a Repo,
    pub(crate) gix: gix::Repository,
}

impl Repo {
    /// The commits, trees and files. Each thread takes its own.
    pub fn objects(&self) -> Objects<'_> {
        let mut gix = self.gix.to_thread_local();
        gix.object_cache_size_if_unset(CACHE_BYTES);
        Objects { repo: self, gix }
    }
}

impl Objects<'_> {
    /// The same objects, except that whatever is written stays in memory and is forgotten.
    #[must_use]
    pub fn in_memory(self) -> Self {
        // To merge in a partial clone, git is asked to fetch files, and must be able to see the trees.
        if self.repo.is_partial() {
            return self;
        }
        Self {
            gix: self.gix.with_object_memory(),
            ..self
        }
    }

    /// The same objects, for many that are each read once.
    #[must_use]
    pub fn uncached(mut self) -> Self {
        self.gix.object_cache_size(None);
        self
    }

    /// Whether the object is in this clone.
    pub fn has(&self, object: &Oid) -> bool {
        let id = to_gix(object);
        id.kind() == self.gix.object_hash() && self.gix.has_object(id)
    }

    /// A short name for `content` that changes whenever it does.
    pub fn fingerprint(&self, content: &[u8]) -> Result<Oid> {
        gix::objs::compute_hash(self.gix.object_hash(), gix::objs::Kind::Blob, content)
            .map(from_gix)
            .context("can't hash")
    }
}

pub(crate) fn to_gix(oid: &Oid) -> ObjectId {
    ObjectId::from_hex(oid.as_str().as_bytes()).expect("an Oid is 40 or 64 hex digits")
}

pub(crate) fn from_gix(id: impl Into<ObjectId>) -> Oid {
    let mut buffer = gix::hash::Kind::hex_buf();
    let id = id.into();
    let hex = id.hex_to_buf(&mut buffer);
    hex.parse().expect("git's ids are 40 or 64 hex digits")
}
