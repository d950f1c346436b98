//! Fetch and push.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::PoisonError;

use qrspi_model::{Error, ErrorKind, Oid, Result};

use crate::refs::{LIVE, set_or_delete};
use crate::{Git, Login, RefUpdate, Repo};

/// Hands git the token through the environment, so that it is in no argument, address or file.
const HELPER: &str =
    r#"!f() { echo username=x-access-token; echo "password=$QRSPI_GIT_TOKEN"; }; f"#;

const TAGS: &str = "refs/tags/";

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
        self.fetch_refs(&LIVE)
    }

    /// Waits for this clone's fetches to end, and holds back new ones until the result is dropped.
    ///
    /// A fetch writes a commit before its parents, and one ref after another, so nothing is whole while it runs.
    pub fn hold_fetches(&self) -> Result<Option<File>> {
        self.remote
            .as_ref()
            .map(|_| self.state().lock("mirror"))
            .transpose()
    }

    /// Copies the remote's refs whose names start with one of `names`. Unlike a whole name, that may match nothing.
    pub(crate) fn fetch_refs(&self, names: &[&str]) -> Result<()> {
        let Some(remote) = &self.remote else {
            return Ok(());
        };
        let _alone = self.hold_fetches()?;
        let mut args = Vec::from(FETCH.map(str::to_owned));
        // Whether a commit is on trunk can't be told from part of its history.
        args.extend(
            self.common_dir
                .join("shallow")
                .exists()
                .then(|| "--unshallow".into()),
        );
        args.extend(["--prune", "--", remote].map(str::to_owned));
        args.extend(
            names
                .iter()
                .map(|name| format!("+{name}*:{}*", self.local_name(name))),
        );
        self.online()?
            .run(&args)
            .map(drop)
            .map_err(|error| self.unreachable(remote, error))
    }

    /// The tags that a fresh clone would have, and those of this one, by name. The remote's are fetched again whenever
    /// `trunk_tip` has moved.
    pub fn tags(&self, trunk_tip: &Oid) -> Result<BTreeMap<String, Oid>> {
        let mut fetched_at = self
            .tags_fetched_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if fetched_at.as_ref() != Some(trunk_tip) {
            self.fetch_refs(&[TAGS])?;
            *fetched_at = Some(trunk_tip.clone());
        }
        let mirrored = self.local_name(TAGS);
        let _still = self.hold_fetches()?;
        // The remote's come last, and so win.
        let listing = self.git.run(&[
            "for-each-ref",
            "--sort=-refname",
            "--format=%(objectname) %(refname)",
            TAGS,
            &mirrored,
        ])?;
        let mut tags = BTreeMap::new();
        for (oid, name) in listing.lines().filter_map(|line| line.split_once(' ')) {
            if let Some(name) = name
                .strip_prefix(TAGS)
                .or_else(|| name.strip_prefix(&mirrored))
            {
                tags.insert(name.to_owned(), oid.parse()?);
            }
        }
        Ok(tags)
    }

    /// Tries to fetch commits that no branch holds any more. A server need not have them, so this may bring nothing.
    pub fn fetch_commits(&self, commits: &[Oid]) -> Result<()> {
        let Some(remote) = &self.remote else {
            return Ok(());
        };
        let _alone = self.hold_fetches()?;
        for commit in commits {
            self.online()?
                .ask(&[&FETCH[..], &["--", remote, commit.as_str()]].concat())?;
        }
        Ok(())
    }

    pub(crate) fn push(&self, remote: &str, updates: &[RefUpdate]) -> Result<()> {
        let git = self.online()?;
        let heads = updates
            .iter()
            .filter(|update| update.name.starts_with("refs/heads/"));
        let heads: Vec<_> = heads
            .filter_map(|update| update.new.as_ref().map(Oid::as_str))
            .collect();
        // Large files are sent by a hook, and qrspi runs no hooks.
        if !heads.is_empty() && self.common_dir.join("lfs/objects").is_dir() {
            git.run(&[&["lfs", "push", remote], &heads[..]].concat())?;
        }

        let or_empty = |oid: &Option<Oid>| oid.as_ref().map(Oid::to_string).unwrap_or_default();
        let mut args = Vec::from(
            [
                "push",
                "--atomic",
                "--quiet",
                "--no-follow-tags",
                "--recurse-submodules=no",
            ]
            .map(str::to_owned),
        );
        args.extend(updates.iter().map(|update| {
            format!(
                "--force-with-lease={}:{}",
                update.name,
                or_empty(&update.old)
            )
        }));
        args.extend(["--".into(), remote.into()]);
        args.extend(
            updates
                .iter()
                .map(|update| format!("{}:{}", or_empty(&update.new), update.name)),
        );
        git.run(&args)?;

        let _alone = self.hold_fetches()?;
        self.transact(
            updates
                .iter()
                .map(|update| set_or_delete(&self.local_name(&update.name), update.new.as_ref())),
        )
    }

    pub(crate) fn remote_default_branch(&self, remote: &str) -> Result<Option<String>> {
        let listing = self
            .online()?
            .run(&["ls-remote", "--symref", "--", remote, "HEAD"]);
        let listing = listing.map_err(|error| self.unreachable(remote, error))?;
        let branch = listing.lines().find_map(|line| {
            line.strip_prefix("ref: refs/heads/")?
                .strip_suffix("\tHEAD")
        });
        Ok(branch.map(str::to_owned))
    }

    /// Git for a call that may reach the remote. It never stops to ask, and gives up on a transfer that has stalled.
    pub fn online(&self) -> Result<Git> {
        let git = self.git.clone().with_var("GIT_TERMINAL_PROMPT", "0");
        let git = git
            .with_config("http.lowSpeedLimit", "1")
            .with_config("http.lowSpeedTime", "300");
        let Some(Login { url, tokens, .. }) = &self.credentials else {
            return Ok(git);
        };
        let key = format!("credential.{url}.helper");
        // The empty value drops the user's helpers, which would otherwise be asked to store the token.
        Ok(git
            .with_config(&key, "")
            .with_config(&key, HELPER)
            .with_var("QRSPI_GIT_TOKEN", tokens.token()?.expose()))
    }

    fn unreachable(&self, remote: &str, error: Error) -> Error {
        let is_used = |login: &&Login| {
            self.remote_urls()
                .is_ok_and(|urls| urls.iter().any(|url| url.starts_with(&login.url)))
        };
        let hint = match self.credentials.as_ref().filter(is_used) {
            Some(Login { setting, .. }) => {
                format!(
                    "check that the server is up, that it has this repository, and that {setting} is good for it"
                )
            }
            None => format!("check that `git fetch {remote}` works"),
        };
        let mut error = error.with_kind(ErrorKind::Transient);
        error.message = format!("can't read the remote {remote}");
        error.hint(format!("{hint}; then run again"))
    }
}
