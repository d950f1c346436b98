//! The shared refs as last read, and changes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use qrspi_model::{Error, Oid, Result};

use crate::Repo;

/// The shared refs that are always read. The rest are the archive: it only grows, so its refs are asked for by name.
pub(crate) const LIVE: [&str; 4] = [
    "refs/heads/",
    "refs/qrspi/open/",
    "refs/qrspi/prs/open/",
    "refs/qrspi/prs/newest",
];

/// Past this many names, reading their whole folder is cheaper.
const MOST_NAMES: usize = 100;

/// Where the remote's refs are copied. Using `refs/remotes/` would disarm the user's own `--force-with-lease`.
pub(crate) const MIRROR: &str = "refs/qrspi/mirror/";

/// Some of the shared refs at one moment, by their names on the remote.
#[derive(Clone, Debug, Default)]
pub struct Refs {
    tips: BTreeMap<String, Oid>,
    checkouts: BTreeMap<String, PathBuf>,
}

/// A change to one shared ref, to be made only if the ref is still `old`.
#[derive(Clone, Debug)]
pub struct RefUpdate {
    /// Its full name.
    pub name: String,
    /// What it must be now; `None` for absent.
    pub old: Option<Oid>,
    /// What it is to be; `None` deletes it.
    pub new: Option<Oid>,
}

/// The full name of a branch.
fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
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

    /// Where a person has `branch` checked out, if publishing would move it under them. With a remote it never does.
    pub fn checkout_of(&self, branch: &str) -> Option<&Path> {
        self.checkouts.get(branch).map(PathBuf::as_path)
    }

    /// Takes the live refs from `newer`, and keeps the archived ones.
    pub fn renew(&mut self, newer: Self) {
        let older = std::mem::replace(self, newer);
        self.tips.extend(
            older
                .tips
                .into_iter()
                .filter(|(name, _)| !LIVE.iter().any(|live| name.starts_with(live))),
        );
    }

    /// The refs whose name starts with `prefix`, by the rest of their name.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Oid)> {
        self.tips
            .range(prefix.to_owned()..)
            .map_while(move |(name, oid)| Some((name.strip_prefix(prefix)?, oid)))
    }
}

impl Repo {
    /// The branches, the open ledgers and the open local PRs, as of the last fetch or publish.
    pub fn refs(&self) -> Result<Refs> {
        let mut refs = self.list(&LIVE)?;
        if self.remote.is_none() {
            refs.checkouts.extend(self.branches_being_rebased());
        }
        Ok(refs)
    }

    /// Fetches the archived refs called `names`, and adds those that exist to `refs`. A name may be a whole folder's.
    ///
    /// A ref enters the archive as it leaves the live ones, so one that is in neither, in that order, does not exist.
    pub fn add_archived(&self, refs: &mut Refs, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let is_many = names.len() > MOST_NAMES;
        let folder = |name: &'_ str| name.rfind('/').map_or(0, |slash| slash + 1);
        let names: BTreeSet<_> = names
            .iter()
            .map(|name| if is_many { &name[..folder(name)] } else { name })
            .collect();
        let names = Vec::from_iter(names);
        self.fetch_refs(&names)?;
        refs.tips.extend(self.list(&names)?.tips);
        if is_many {
            self.pack_refs();
        }
        Ok(())
    }

    /// Moves the clone's refs into one file, where the archive costs git next to nothing. It does no harm if it fails.
    pub fn pack_refs(&self) {
        let _alone = self.state().lock("mirror");
        let _ = self.git.ask(&["pack-refs", "--all"]);
    }

    /// Where this clone keeps the shared ref `name`.
    pub(crate) fn local_name(&self, name: &str) -> String {
        if self.remote.is_some() {
            name.replacen("refs/", MIRROR, 1)
        } else {
            name.into()
        }
    }

    /// This clone's copy of the shared refs, or folders of them, called `names`.
    fn list(&self, names: &[&str]) -> Result<Refs> {
        let root = self.local_name("refs/");
        let format = "--format=%(objectname) %(refname) %(worktreepath)%00";
        let mut args = vec!["for-each-ref".to_owned(), format.to_owned()];
        args.extend(names.iter().map(|name| self.local_name(name)));
        let mut refs = Refs::default();
        let _still = self.hold_fetches()?;
        for entry in self.git.run(&args)?.split('\0') {
            let [oid, name, checkout] = Vec::from_iter(entry.trim_start().splitn(3, ' '))[..]
            else {
                continue;
            };
            let name = name.replacen(&root, "refs/", 1);
            // A bare repository's HEAD names a branch too, but there are no files to disturb.
            if !checkout.is_empty() && Path::new(checkout).join(".git").exists() {
                refs.checkouts
                    .insert(name.replacen("refs/heads/", "", 1), checkout.into());
            }
            refs.tips.insert(name, oid.parse()?);
        }
        Ok(refs)
    }

    /// Git shows these as not checked out. But ending the rebase, either way, would undo whatever was done to them.
    fn branches_being_rebased(&self) -> Vec<(String, PathBuf)> {
        let rebasing = self
            .checkouts()
            .into_iter()
            .filter_map(|(git_dir, checkout)| {
                let name = ["rebase-merge", "rebase-apply"].iter().find_map(|kind| {
                    fs::read_to_string(git_dir.join(kind).join("head-name")).ok()
                })?;
                Some((
                    name.trim_end().strip_prefix("refs/heads/")?.to_owned(),
                    checkout,
                ))
            });
        rebasing.collect()
    }

    /// The tip of `trunk`, which must exist.
    pub fn trunk_tip(&self, refs: &Refs, trunk: &str) -> Result<Oid> {
        refs.branch(trunk).cloned().ok_or_else(|| {
            let is_empty = refs.under("refs/heads/").next().is_none();
            match self.remote() {
                None if is_empty => Error::usage("this repository has no commits yet")
                    .hint("make a first commit, such as `git commit --allow-empty -m Start`"),
                None => Error::usage(format!("there is no branch {trunk} to land on"))
                    .hint("set `trunk` in .qrspi/config.toml to one that `git branch` lists"),
                Some(remote) => Error::usage(format!(
                    "the remote {remote} has no branch {trunk} to land on"
                ))
                .hint(format!(
                    "push it (`git push {remote} {trunk}`), or set `trunk` in .qrspi/config.toml"
                )),
            }
        })
    }

    /// Makes all of `updates` or none. If a ref is not what was expected, the error is
    /// [`Stale`](qrspi_model::ErrorKind::Stale).
    pub fn publish(&self, updates: &[RefUpdate]) -> Result<()> {
        let attempt = match &self.remote {
            Some(remote) => self.push(remote, updates),
            None => {
                self.spare_checkouts(updates)?;
                self.transact(updates.iter().map(|update| {
                    let null = || {
                        "0".repeat(
                            update
                                .old
                                .iter()
                                .chain(&update.new)
                                .next()
                                .map_or(0, |o| o.as_str().len()),
                        )
                    };
                    let [new, old] = [&update.new, &update.old]
                        .map(|oid| oid.as_ref().map_or_else(null, Oid::to_string));
                    format!("update {} {new} {old}", update.name)
                }))
            }
        };
        let Err(refusal) = attempt else { return Ok(()) };
        let names: Vec<_> = updates
            .iter()
            .map(|update| update.name.trim_start_matches("refs/heads/"))
            .collect();
        let failure = refusal.while_doing(format!("can't publish {}", names.join(", ")));
        // Git's words differ by version and server, so the refs themselves say what happened.
        let exact: Vec<_> = updates.iter().map(|update| update.name.as_str()).collect();
        let refs = self
            .fetch_refs(&[&LIVE[..], &exact].concat())
            .and_then(|()| self.list(&exact))
            .map_err(|down| {
                let mut error = failure.clone().with_kind(down.kind);
                error.hint = down.hint;
                error
            })?;
        if updates
            .iter()
            .all(|update| refs.get(&update.name) == update.new.as_ref())
        {
            return Ok(());
        }
        match updates
            .iter()
            .find(|update| refs.get(&update.name) != update.old.as_ref())
        {
            Some(moved) => Err(Error::stale(format!("{} moved meanwhile", moved.name))),
            None => Err(failure.hint("mend what git reports and run again; finished work is kept")),
        }
    }

    /// Points a ref that is never shared at `commit`, or deletes it.
    pub fn set_private_ref(&self, name: &str, commit: Option<&Oid>) -> Result<()> {
        self.transact([set_or_delete(name, commit)].into_iter())
    }

    pub(crate) fn transact(&self, commands: impl Iterator<Item = String>) -> Result<()> {
        let input: String = commands.map(|command| command + "\n").collect();
        self.git
            .feed(&["update-ref", "-m", "qrspi", "--stdin"], input.as_bytes())
            .map(drop)
    }

    fn spare_checkouts(&self, updates: &[RefUpdate]) -> Result<()> {
        let branches: Vec<_> = updates
            .iter()
            .filter_map(|update| update.name.strip_prefix("refs/heads/"))
            .collect();
        let refs = if branches.is_empty() {
            Refs::default()
        } else {
            self.refs()?
        };
        if let Some((branch, path)) = branches
            .iter()
            .find_map(|branch| Some((branch, refs.checkout_of(branch)?)))
        {
            return Err(
                Error::stale(format!("{branch} is checked out in {}", path.display()))
                    .hint("switch to another branch there, and run again"),
            );
        }
        Ok(())
    }
}

pub(crate) fn set_or_delete(name: &str, commit: Option<&Oid>) -> String {
    commit.map_or_else(
        || format!("delete {name}"),
        |commit| format!("update {name} {commit}"),
    )
}
