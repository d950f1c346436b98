//! Reads from the remote.

use std::collections::BTreeSet;
use std::sync::Arc;

use qrspi_model::{Error, ErrorKind, Oid, Result, TicketId};

use crate::ledgers::{done_ref, open_ref};
use crate::objects::commits::now;
use crate::program::{GitError, GitErrorKind};
use crate::refs::{LEDGERS, LOCAL_PRS, branch_ref};
use crate::repo::{Login, Repo, Tags};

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

/// The refs that a fetch brings, besides the open local PRs. A remote may have thousands of others.
#[derive(Clone, Default)]
pub struct Wanted<'a> {
    /// The tickets whose ledgers are wanted; `None` for all that are in flight.
    pub tickets: Option<&'a [TicketId]>,
    /// The tickets whose ledgers are wanted if they have landed.
    pub landed: Vec<&'a TicketId>,
    /// How the names of the wanted branches start.
    pub branches: BTreeSet<String>,
    /// The name of trunk, if [`Repo::tags`] is about to be called for it.
    pub tags_for: Option<&'a str>,
}

impl Wanted<'_> {
    /// Whether it takes in the branches whose names start with `prefix`.
    pub fn has_branches(&self, prefix: &str) -> bool {
        self.branches.iter().any(|it| prefix.starts_with(it))
    }

    fn prefixes(&self) -> Vec<String> {
        let mut prefixes = Vec::from(LOCAL_PRS.map(str::to_owned));
        match self.tickets {
            Some(tickets) => prefixes.extend(tickets.iter().map(open_ref)),
            None => prefixes.push(LEDGERS.into()),
        }
        prefixes.extend(self.landed.iter().copied().map(done_ref));
        prefixes.extend(self.branches.iter().map(|it| branch_ref(it)));
        prefixes.extend(self.tags_for.map(|_| TAGS.into()));
        prefixes
    }
}

impl Repo {
    /// Brings all of [`Repo::refs`] up to date, in one fetch.
    pub fn fetch(&self) -> Result<()> {
        self.fetch_only(&Wanted {
            branches: BTreeSet::from([String::new()]),
            ..Wanted::default()
        })
    }

    /// Brings the `wanted` refs up to date, in one fetch.
    pub fn fetch_only(&self, wanted: &Wanted<'_>) -> Result<()> {
        self.seen_since_fetch.lock().clear();
        let mut prefixes = wanted.prefixes();
        prefixes.extend(self.branches_in_the_way(&wanted.branches)?);
        prefixes.sort();
        prefixes.dedup_by(|prefix, earlier| prefix.starts_with(&*earlier));
        self.fetch_refs(&Vec::from_iter(prefixes.iter().map(String::as_str)))?;
        if self.remote.is_none() || self.offline_because().is_some() {
            return Ok(());
        }
        if let Some(trunk) = wanted.tags_for {
            let tip = self.branches_like(trunk)?.branch(trunk).cloned();
            let tags = Arc::new(self.list_tags()?);
            *self.tags.lock() = tip.map(|tip| (tip, tags));
        }
        self.state().set_last_fetch(now())
    }

    /// The mirror's branches that are named like a folder in one of `prefixes`, as `release` is in
    /// `release/2`. Git can't hold both, and drops the stale one only if that is fetched too.
    fn branches_in_the_way(&self, prefixes: &BTreeSet<String>) -> Result<Vec<String>> {
        let mut in_the_way = Vec::new();
        for prefix in prefixes {
            for (end, _) in prefix.match_indices('/') {
                let folder = &prefix[..end];
                if self.branches_like(folder)?.branch(folder).is_some() {
                    in_the_way.push(branch_ref(folder));
                }
            }
        }
        Ok(in_the_way)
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

    /// The tags that a fresh clone would have, and those of this one. The remote's are
    /// fetched again whenever `trunk_tip` has moved.
    pub fn tags(&self, trunk_tip: &Oid) -> Result<Arc<Tags>> {
        let mut known = self.tags.lock();
        if let Some((tip, tags)) = &*known
            && tip == trunk_tip
            && self.remote.is_some()
        {
            return Ok(tags.clone());
        }
        self.fetch_refs(&[TAGS])?;
        let tags = Arc::new(self.list_tags()?);
        *known = Some((trunk_tip.clone(), tags.clone()));
        Ok(tags)
    }

    fn list_tags(&self) -> Result<Tags> {
        let mut tags = self.private_refs(TAGS)?;
        // The remote's tags replace this clone's of the same name.
        tags.extend(self.list_refs(&[TAGS])?.into_tips());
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
        self.state().set_default_branch(branch, now())?;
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
