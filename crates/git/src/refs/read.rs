//! Reads the shared refs from this clone's copy of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use qrspi_model::Result;

use crate::refs::{BRANCHES, LIVE, Refs};
use crate::repo::Repo;

/// Past this many names, reading their whole folder is cheaper.
const MAX_NAMES: usize = 100;

impl Repo {
    /// The branches, the open ledgers and the open local PRs, as of the last fetch or publish.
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

    /// Fetches the archived refs called `names`, and adds those that exist to `refs`. A name may be
    /// that of a whole folder.
    ///
    /// A ref enters the archive as it leaves the live refs. So a ref does not exist if it is
    /// missing from the live refs, and after that from the archive.
    pub fn add_archived(&self, refs: &mut Refs, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let is_many = names.len() > MAX_NAMES;
        let wanted: BTreeSet<&str> = if is_many {
            names.iter().map(|name| folder_of(name)).collect()
        } else {
            names.iter().map(String::as_str).collect()
        };
        let wanted = Vec::from_iter(wanted);
        self.fetch_refs(&wanted)?;
        refs.tips.extend(self.list_refs(&wanted)?.tips);
        if is_many {
            self.pack_refs();
        }
        Ok(())
    }

    /// This clone's copy of the shared refs, or folders of them, called `names`.
    pub(crate) fn list_refs(&self, names: &[&str]) -> Result<Refs> {
        // No copy in the mirror is checked out, and asking fails while a worktree is being added.
        let format = match self.remote {
            Some(_) => "--format=%(objectname) %(refname) %00",
            None => "--format=%(objectname) %(refname) %(worktreepath)%00",
        };
        let mut args = vec!["for-each-ref".to_owned(), format.to_owned()];
        args.extend(names.iter().map(|name| self.local_name(name)));
        let _lock = self.hold_fetches()?;
        let listing = self.git.run(&args)?;

        let local_root = self.local_name("refs/");
        let mut refs = Refs::default();
        for (oid, local_name, checkout) in listing.split('\0').filter_map(split_entry) {
            let name = local_name.replacen(&local_root, "refs/", 1);
            // A bare repository's HEAD names a branch too, but there are no files to disturb.
            if !checkout.is_empty() && Path::new(checkout).join(".git").exists() {
                let branch = name.replacen(BRANCHES, "", 1);
                refs.checkouts.insert(branch, checkout.into());
            }
            refs.tips.insert(name, oid.parse()?);
        }
        Ok(refs)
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
