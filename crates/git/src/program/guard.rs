//! Keeps qrspi's git from obeying settings that an agent has written.
//!
//! While an agent or its code runs with no sandbox, a file holds a snapshot of the settings that
//! could make git run a program or talk to another server. No git call is made while the settings
//! differ from such a snapshot. The file outlives a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use qrspi_model::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::config::{self, Setting};
use super::runner::Runner;

/// The sections in which any key is sensitive.
const SECTIONS: [&str; 13] = [
    "credential",
    "filter",
    "gpg",
    "hook",
    "http",
    "include",
    "includeif",
    "lfs",
    "protocol",
    "trace2",
    "uploadpack",
    "url",
    "ssh",
];

/// The last parts of the keys that are sensitive in any section.
const NAMES: [&str; 17] = [
    "alternaterefscommand",
    "askpass",
    "bundleuri",
    "command",
    "driver",
    "external",
    "gitproxy",
    "proxy",
    "pushurl",
    "receivepack",
    "recentobjectshook",
    "sshcommand",
    "textconv",
    "uploadpack",
    "url",
    "vcs",
    "worktree",
];

/// The last parts of the keys that git-lfs writes by itself.
const HARMLESS: [&str; 3] = ["access", "locksverify", "repositoryformatversion"];

/// The sensitive settings, as they were at one time.
#[derive(Serialize, Deserialize)]
pub(crate) struct SettingsSnapshot {
    /// A hash of each key's values, which may be secrets.
    hashes: BTreeMap<String, String>,
}

impl SettingsSnapshot {
    fn of(settings: &[Setting]) -> Result<Self> {
        let mut hashes = BTreeMap::<String, String>::new();
        for Setting {
            scope, key, value, ..
        } in settings
        {
            // This scope comes from the environment. No agent can write it, and it differs from one
            // run of qrspi to the next.
            if scope == "command" || !is_sensitive(key) {
                continue;
            }
            // A key may have many values, so each hash covers the one before.
            let hash = hashes.entry(without_login(key)).or_default();
            *hash = sha256(&format!("{hash}\0{key}\0{value}"))?;
        }
        Ok(Self { hashes })
    }

    /// The keys that `newer` has added, removed or changed.
    fn changed_keys<'a>(&'a self, newer: &'a Self) -> BTreeSet<&'a str> {
        let all_keys = self.hashes.keys().chain(newer.hashes.keys());
        all_keys
            .filter(|key| self.hashes.get(*key) != newer.hashes.get(*key))
            .map(String::as_str)
            .collect()
    }
}

/// Compares git's settings with the saved snapshots.
pub(crate) struct Guard {
    runner: Runner,
    /// Holds a snapshot for each ticket that is running something.
    folder: PathBuf,
}

impl Guard {
    pub(super) fn new(runner: Runner, folder: PathBuf) -> Self {
        Self { runner, folder }
    }

    /// Fails if the settings differ from any saved snapshot. With none saved, it runs no git.
    pub fn check(&self) -> Result<()> {
        let saved = self.saved_snapshots();
        if saved.is_empty() {
            return Ok(());
        }
        self.compare(&saved, &self.current()?)
    }

    /// Takes a new snapshot. It fails if that differs from any saved one.
    pub fn take_snapshot(&self) -> Result<SettingsSnapshot> {
        let current = self.current()?;
        self.compare(&self.saved_snapshots(), &current)?;
        Ok(current)
    }

    /// Whether the settings can be read, and are as they were in `snapshot`.
    pub fn is_unchanged_since(&self, snapshot: &SettingsSnapshot) -> bool {
        self.current()
            .is_ok_and(|current| current.hashes == snapshot.hashes)
    }

    fn current(&self) -> Result<SettingsSnapshot> {
        let outcome = self.runner.run(&config::LIST, Stdio::null())?;
        SettingsSnapshot::of(&config::parse(&outcome?))
    }

    fn saved_snapshots(&self) -> Vec<SettingsSnapshot> {
        let Ok(entries) = fs::read_dir(&self.folder) else {
            return Vec::new();
        };
        entries
            .flatten()
            .filter_map(|entry| fs::read(entry.path()).ok())
            .filter_map(|json| serde_json::from_slice(&json).ok())
            .collect()
    }

    fn compare(&self, saved: &[SettingsSnapshot], current: &SettingsSnapshot) -> Result<()> {
        for snapshot in saved {
            let changed = snapshot.changed_keys(current);
            if changed.is_empty() {
                continue;
            }
            let keys = Vec::from_iter(changed).join(", ");
            let message =
                "git's settings changed while an agent was at work, so qrspi will not run git";
            let hint = format!(
                "look at `git config --list --show-origin`, and undo the change; \
                 if it was yours, delete {}",
                self.folder.display()
            );
            return Err(Error::failed(message)
                .because(format!("these can name a program or a server: {keys}"))
                .hint(hint));
        }
        Ok(())
    }
}

/// The first and the last part of `key`.
fn section_and_name(key: &str) -> (&str, &str) {
    let section = key.split('.').next().unwrap_or(key);
    let name = key.rsplit('.').next().unwrap_or(key);
    (section, name)
}

/// Whether `key` can name a program or a server.
fn is_sensitive(key: &str) -> bool {
    let (section, name) = section_and_name(key);
    (SECTIONS.contains(&section) || NAMES.contains(&name)) && !HARMLESS.contains(&name)
}

/// `key`, with a `*` in place of an address in its middle that may hold a password.
fn without_login(key: &str) -> String {
    if !key.contains('@') {
        return key.into();
    }
    let (section, name) = section_and_name(key);
    format!("{section}.*.{name}")
}

fn sha256(text: &str) -> Result<String> {
    let algorithm = gix::hash::Kind::Sha256;
    let hash = gix::objs::compute_hash(algorithm, gix::objs::Kind::Blob, text.as_bytes());
    Ok(hash.context("can't hash")?.to_string())
}
