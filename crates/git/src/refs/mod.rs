//! The shared refs as last read, and changes to them.
//!
//! With a remote, the shared refs are the remote's, and this clone keeps a mirror of them. With
//! none, they are the clone's own.

mod files;
mod local;
mod read;
pub(crate) mod staged;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use qrspi_model::Oid;

pub(crate) const BRANCHES: &str = "refs/heads/";

pub(crate) const LEDGERS: &str = "refs/qrspi/open/";
pub(crate) const LOCAL_PRS: [&str; 2] = ["refs/qrspi/prs/open/", "refs/qrspi/prs/newest"];

/// The shared refs of work in flight. The rest are the archive: it only grows, so its refs are asked
/// for by name.
pub(crate) const LIVE: [&str; 4] = [BRANCHES, LEDGERS, LOCAL_PRS[0], LOCAL_PRS[1]];

/// Some of the shared refs at one moment, by their names on the remote.
#[derive(Clone, Debug, Default)]
pub struct Refs {
    tips: BTreeMap<String, Oid>,
    /// Where each branch is checked out.
    checkouts: BTreeMap<String, PathBuf>,
}

impl Refs {
    /// The ref with this full name.
    pub fn get(&self, name: &str) -> Option<&Oid> {
        self.tips.get(name)
    }

    /// A branch's tip.
    pub fn branch(&self, branch: &str) -> Option<&Oid> {
        self.get(&branch_ref(branch))
    }

    /// Where a person has `branch` checked out, if publishing would move it under them. With a
    /// remote it never does.
    pub fn checkout_of(&self, branch: &str) -> Option<&Path> {
        self.checkouts.get(branch).map(PathBuf::as_path)
    }

    /// Takes the live refs from `newer`, and keeps the archived ones.
    pub fn renew(&mut self, newer: Self) {
        self.checkouts = newer.checkouts;
        let older_tips = std::mem::replace(&mut self.tips, newer.tips);
        let archived = older_tips.into_iter().filter(|(name, _)| !is_live(name));
        self.tips.extend(archived);
    }

    pub(crate) fn into_tips(self) -> BTreeMap<String, Oid> {
        self.tips
    }

    pub(crate) fn extend(&mut self, more: Self) {
        self.tips.extend(more.tips);
    }

    /// The refs whose name starts with `prefix`, by the rest of their name.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Oid)> {
        self.tips
            .range(prefix.to_owned()..)
            .map_while(move |(name, oid)| Some((name.strip_prefix(prefix)?, oid)))
    }
}

/// A change to one shared ref, to be made only if the ref is still `old`.
#[derive(Clone, Debug)]
pub struct RefUpdate {
    /// The ref's full name.
    pub name: String,
    /// What it must be now; `None` for absent.
    pub old: Option<Oid>,
    /// What it is to be; `None` deletes it.
    pub new: Option<Oid>,
}

impl RefUpdate {
    /// A change to a branch.
    pub fn branch(branch: &str, old: Option<&Oid>, new: Option<&Oid>) -> Self {
        Self {
            name: branch_ref(branch),
            old: old.cloned(),
            new: new.cloned(),
        }
    }

    /// The branch that this changes, if the ref is one.
    pub fn branch_name(&self) -> Option<&str> {
        self.name.strip_prefix(BRANCHES)
    }
}

pub(crate) fn branch_ref(branch: &str) -> String {
    format!("{BRANCHES}{branch}")
}

fn is_live(name: &str) -> bool {
    LIVE.iter().any(|prefix| name.starts_with(prefix))
}
