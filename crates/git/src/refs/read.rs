//! Reads the shared refs from this clone's copy of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use qrspi_model::{Oid, Result};

use super::files::Listing;
use crate::refs::{BRANCHES, LEDGERS, LIVE, Refs, branch_ref};
use crate::repo::Repo;

/// Past this many names, reading their whole folder is cheaper.
const MAX_NAMES: usize = 100;

/// Past this many files, packing the refs costs less than reading them one by one.
const MAX_UNPACKED: usize = 100;

impl Repo {
    /// The branches, the open ledgers and the open local PRs, each as it was last fetched or
    /// published.
    pub fn refs(&self) -> Result<Refs> {
        let mut refs = self.list_refs(&LIVE)?;
        if self.remote.is_none() {
            // Git shows a branch that is being rebased as not checked out. But to finish or abort
            // the rebase would undo whatever else was done to the branch.
            for (git_dir, checkout) in self.checkouts() {
                if let Some(branch) = branch_being_rebased(&git_dir) {
                    refs.checkouts.insert(branch, checkout);
                }
            }
        }
        Ok(refs)
    }

    /// Of [`Repo::refs`], only the open ledgers.
    pub fn ledger_refs(&self) -> Result<Refs> {
        self.list_refs(&[LEDGERS])
    }

    /// Of [`Repo::refs`], only the branches whose names start with `prefix`.
    pub fn branches_like(&self, prefix: &str) -> Result<Refs> {
        self.list_refs(&[&branch_ref(prefix)])
    }

    /// Adds to `refs` those of the archived refs called `names` that exist. It fetches them, unless
    /// they were seen since the last fetch. A name may be that of a whole folder.
    ///
    /// A ref enters the archive as it leaves the live refs. So a ref does not exist if it is
    /// missing from the live refs, and after that from the archive.
    pub fn add_archived(&self, refs: &mut Refs, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let wanted: BTreeSet<&str> = if names.len() > MAX_NAMES {
            names.iter().map(|name| folder_of(name)).collect()
        } else {
            names.iter().map(String::as_str).collect()
        };
        let wanted = Vec::from_iter(wanted);
        let is_seen = |name: &String| self.seen_since_fetch.lock().contains(name);
        if !names.iter().all(is_seen) {
            self.fetch_refs(&wanted)?;
        }
        let found = self.list_refs(&wanted)?.tips;
        let existing = names.iter().filter(|name| found.contains_key(*name));
        self.seen_since_fetch.lock().extend(existing.cloned());
        refs.tips.extend(found);
        Ok(())
    }

    /// This clone's copy of the shared refs whose names start with one of `prefixes`.
    pub(crate) fn list_refs(&self, prefixes: &[&str]) -> Result<Refs> {
        if prefixes.is_empty() {
            return Ok(Refs::default());
        }
        let prefixes: Vec<_> = prefixes.iter().map(|it| self.local_name(it)).collect();
        let lock = self.hold_fetches()?;
        let listing = self.list_local(&prefixes)?;
        drop(lock);
        if self.remote.is_some() && listing.unpacked > MAX_UNPACKED {
            self.pack_refs();
        }

        let local_root = self.local_name("refs/");
        let shared = |(mut name, tip): (String, Oid)| {
            name.replace_range(..local_root.len(), "refs/");
            (name, tip)
        };
        let mut refs = Refs {
            tips: listing.tips.into_iter().map(shared).collect(),
            checkouts: listing.checkouts,
        };
        // A bare repository's HEAD names a branch too, but there are no files to disturb.
        refs.checkouts.retain(|_, top| top.join(".git").exists());
        Ok(refs)
    }

    /// The refs in `folder`, which is never shared, by their full names.
    pub fn private_refs(&self, folder: &str) -> Result<BTreeMap<String, Oid>> {
        Ok(BTreeMap::from_iter(
            self.list_local(&[folder.to_owned()])?.tips,
        ))
    }

    fn list_local(&self, prefixes: &[String]) -> Result<Listing> {
        match self.read_ref_files(prefixes) {
            Some(listing) => Ok(listing),
            None => self.list_with_git(prefixes),
        }
    }

    fn list_with_git(&self, prefixes: &[String]) -> Result<Listing> {
        // No copy in the mirror is checked out, and asking fails while a worktree is being added.
        let format = match self.remote {
            Some(_) => "--format=%(objectname) %(refname) %00",
            None => "--format=%(objectname) %(refname) %(worktreepath)%00",
        };
        let folders = BTreeSet::from_iter(prefixes.iter().map(|prefix| folder_of(prefix)));
        let mut args = vec!["for-each-ref", format];
        args.extend(folders);

        let mut listing = Listing::default();
        for (oid, name, checkout) in self.git.run(&args)?.split('\0').filter_map(split_entry) {
            if !prefixes.iter().any(|prefix| name.starts_with(prefix)) {
                continue;
            }
            if !checkout.is_empty() {
                let branch = name.replacen(BRANCHES, "", 1);
                listing.checkouts.insert(branch, checkout.into());
            }
            listing.tips.push((name.to_owned(), oid.parse()?));
        }
        Ok(listing)
    }
}

/// The id, the name and the checkout in one entry of the list of refs.
fn split_entry(entry: &str) -> Option<(&str, &str, &str)> {
    let (oid, rest) = entry.trim_start().split_once(' ')?;
    let (name, checkout) = rest.split_once(' ')?;
    Some((oid, name, checkout))
}

/// `name` up to and including its last slash.
fn folder_of(name: &str) -> &str {
    name.trim_end_matches(|c| c != '/')
}

/// The branch that the checkout with this git folder is rebasing.
fn branch_being_rebased(git_dir: &Path) -> Option<String> {
    let name = fs::read_to_string(git_dir.join("rebase-merge/head-name"))
        .or_else(|_| fs::read_to_string(git_dir.join("rebase-apply/head-name")))
        .ok()?;
    name.trim_end().strip_prefix(BRANCHES).map(str::to_owned)
}
