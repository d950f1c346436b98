//! Reads from the remote.

use std::collections::BTreeMap;

use qrspi_model::{Error, ErrorKind, Oid, Result};

use crate::objects::commits::now;
use crate::program::{GitError, GitErrorKind};
use crate::refs::LIVE;
use crate::repo::{Login, Repo};

const TAGS: &str = "refs/tags/";

/// A fetch that writes no ref but those that it is told to.
const FETCH: [&str; 6] = [
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--refmap=",
];

impl Repo {
    /// Brings [`Repo::refs`] up to date, in one fetch.
    pub fn fetch(&self) -> Result<()> {
        self.fetch_refs(&LIVE)?;
        if self.remote.is_some() && self.offline_because().is_none() {
            self.state().set_last_fetch(now())?;
        }
        Ok(())
    }

    /// Copies the remote's refs whose names start with one of `prefixes`. Git fails on a whole name
    /// that is missing, but a prefix may match nothing.
    pub(crate) fn fetch_refs(&self, prefixes: &[&str]) -> Result<()> {
        let Some(remote) = &self.remote else {
            return Ok(());
        };
        let refspecs: Vec<_> = prefixes
            .iter()
            .map(|prefix| format!("+{prefix}*:{}*", self.local_name(prefix)))
            .collect();

        let mut args = FETCH.to_vec();
        // Whether a commit is on trunk can't be told from part of its history.
        if self.common_dir().join("shallow").exists() {
            args.push("--unshallow");
        }
        args.extend(["--prune", "--", remote]);
        args.extend(refspecs.iter().map(String::as_str));
        self.read_remote(|| {
            let _lock = self.lock_mirror()?;
            let git = self.for_fetch()?;
            match git.run(&args) {
                Err(error) if GitError::kind_of(&error) == Some(GitErrorKind::RefLocked) => {
                    self.remove_stale_locks();
                    git.run(&args)
                }
                outcome => outcome,
            }
        })?;
        Ok(())
    }

    /// Tries to fetch commits that no branch holds any more. A server need not have them, so this
    /// may bring nothing.
    pub fn fetch_commits(&self, commits: &[Oid]) -> Result<()> {
        let Some(remote) = &self.remote else {
            return Ok(());
        };
        for commit in commits {
            let mut args = FETCH.to_vec();
            args.extend(["--", remote, commit.as_str()]);
            self.read_remote(|| {
                let _lock = self.lock_mirror()?;
                self.for_fetch()?.ask(&args)
            })?;
        }
        Ok(())
    }

    /// The tags that a fresh clone would have, and those of this one, by name. The remote's are
    /// fetched again whenever `trunk_tip` has moved.
    pub fn tags(&self, trunk_tip: &Oid) -> Result<BTreeMap<String, Oid>> {
        let mut fetched_at = self.tags_fetched_at.lock();
        if fetched_at.as_ref() != Some(trunk_tip) {
            self.fetch_refs(&[TAGS])?;
            *fetched_at = Some(trunk_tip.clone());
        }
        let mirrored = self.local_name(TAGS);
        let _lock = self.hold_fetches()?;
        // This order puts the remote's tags last, so they replace this clone's of the same name.
        let listing = self.git.run(&[
            "for-each-ref",
            "--sort=-refname",
            "--format=%(objectname) %(refname)",
            TAGS,
            &mirrored,
        ])?;
        let mut tags = BTreeMap::new();
        for (oid, name) in listing.lines().filter_map(|line| line.split_once(' ')) {
            if let Some(tag) = name.strip_prefix(TAGS).or(name.strip_prefix(&mirrored)) {
                tags.insert(tag.to_owned(), oid.parse()?);
            }
        }
        Ok(tags)
    }

    /// The branch that the remote's `HEAD` names. The clone's own note of that may be years old, so
    /// the remote is asked.
    pub(crate) fn remote_default_branch(&self) -> Result<Option<String>> {
        let Some(remote) = &self.remote else {
            return Ok(None);
        };
        let args = ["ls-remote", "--symref", "--", remote, "HEAD"];
        let Some(listing) = self.read_remote(|| self.for_fetch()?.run(&args))? else {
            return Ok(self.state().default_branch());
        };
        let branch = listing.lines().find_map(|line| {
            line.strip_prefix("ref: refs/heads/")?
                .strip_suffix("\tHEAD")
        });
        self.state().set_default_branch(branch)?;
        Ok(branch.map(str::to_owned))
    }

    /// Says of git's failure to read the remote whether it may pass, and what to check.
    pub(super) fn unreadable(&self, mut error: Error) -> Error {
        let remote = self.remote().unwrap_or_default();
        let message = format!("can't read the remote {remote}");
        match GitError::kind_of(&error) {
            None if error.kind == ErrorKind::Transient => return error.while_doing(message),
            Some(GitErrorKind::Other) => error.kind = ErrorKind::Transient,
            Some(GitErrorKind::Denied) => {}
            // The fault is this machine's.
            _ => return error,
        }
        let check = match &self.login {
            Some(login) if self.is_for_remote(login) => format!(
                "check that the server is up, that it has this repository, \
                 and that {} is good for it",
                login.setting
            ),
            _ => format!("check that `git fetch {remote}` works"),
        };
        error.message = message;
        error.hint.get_or_insert(format!("{check}; then run again"));
        error
    }

    fn is_for_remote(&self, login: &Login) -> bool {
        let urls = self.remote_urls().unwrap_or_default();
        urls.iter().any(|url| url.starts_with(&login.url))
    }
}
