//! Keeps qrspi's git from obeying settings that an agent has written.
//!
//! While an agent or its code runs with no sandbox, a file notes the settings that could make git run a program or talk to somebody
//! else. No git call is made while they differ from such a note. The note outlives a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use qrspi_model::{Context, Error, Result, TicketId};
use serde::{Deserialize, Serialize};

use crate::{Git, Repo};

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

/// The last part of a key, in any section.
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

/// What git-lfs writes by itself.
const HARMLESS: [&str; 3] = ["access", "locksverify", "repositoryformatversion"];

/// The settings that matter, as they were at one time.
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    /// A hash of each key's values, which may be secrets.
    hashes: BTreeMap<String, String>,
}

pub(crate) struct Guard {
    /// Git with no guard.
    git: Git,
    /// Holds a note for each ticket that is running something.
    folder: PathBuf,
}

/// Every setting, in the order that git reads them, after its scope.
pub(crate) fn list_config(git: &Git) -> Result<Vec<[String; 3]>> {
    let listing = git.run(&["config", "--list", "--show-scope", "-z"])?;
    let words: Vec<_> = listing.split('\0').collect();
    let entries = words.chunks_exact(2).map(|pair| {
        (
            pair[0],
            pair[1].split_once('\n').unwrap_or((pair[1], "true")),
        )
    });
    Ok(entries
        .map(|(scope, (key, value))| [scope, key, value].map(str::to_owned))
        .collect())
}

fn matters(key: &str) -> bool {
    let section = key.split('.').next().unwrap_or(key);
    let name = key.rsplit('.').next().unwrap_or(key);
    (SECTIONS.contains(&section) || NAMES.contains(&name)) && !HARMLESS.contains(&name)
}

/// `key`, less an address in its middle, which may have a password.
fn shown(key: &str) -> String {
    match key
        .split_once('.')
        .zip(key.rsplit_once('.'))
        .filter(|_| key.contains('@'))
    {
        Some(((section, _), (_, name))) => format!("{section}.*.{name}"),
        None => key.into(),
    }
}

impl Guard {
    pub fn new(git: Git, folder: PathBuf) -> Self {
        Self { git, folder }
    }

    /// Fails if the settings differ from any note.
    pub fn check(&self) -> Result<()> {
        let notes = self.notes();
        if notes.is_empty() {
            Ok(())
        } else {
            compare(&notes, &list_config(&self.git)?)
        }
    }

    fn notes(&self) -> Vec<(PathBuf, Note)> {
        let paths = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        paths
            .filter_map(|path| {
                serde_json::from_slice(&fs::read(&path).ok()?)
                    .ok()
                    .map(|note| (path, note))
            })
            .collect()
    }
}

impl Note {
    fn of(config: &[[String; 3]]) -> Result<Self> {
        // What comes from the environment is no agent's doing, and differs from one qrspi to the next.
        let is_writable = |scope: &str| scope != "command";
        let mut hashes = BTreeMap::<_, String>::new();
        for [_, key, value] in config
            .iter()
            .filter(|[scope, key, _]| is_writable(scope) && matters(key))
        {
            let so_far = hashes.entry(shown(key)).or_default();
            let text = format!("{so_far}\0{key}\0{value}");
            let hash = gix::objs::compute_hash(
                gix::hash::Kind::Sha256,
                gix::objs::Kind::Blob,
                text.as_bytes(),
            );
            *so_far = hash.context("can't hash")?.to_string();
        }
        Ok(Self { hashes })
    }

    /// The keys that are now otherwise.
    fn changed(&self, config: &[[String; 3]]) -> Result<BTreeSet<String>> {
        let then = &self.hashes;
        let now = Self::of(config)?.hashes;
        Ok(then
            .keys()
            .chain(now.keys())
            .filter(|key| then.get(*key) != now.get(*key))
            .cloned()
            .collect())
    }
}

fn compare(notes: &[(PathBuf, Note)], config: &[[String; 3]]) -> Result<()> {
    for (path, note) in notes {
        let keys = Vec::from_iter(note.changed(config)?).join(", ");
        let folder = path.parent().unwrap_or(path).display();
        if !keys.is_empty() {
            return Err(Error::failed("git's settings changed while an agent was at work, so qrspi will not run git")
                .because(format!("these can name a program or a server: {keys}"))
                .hint(format!(
                    "look at `git config --list --show-origin`, and undo the change; if it was yours, delete {folder}"
                )));
        }
    }
    Ok(())
}

impl Repo {
    /// Runs `work`, which starts a program that `ticket`'s agent controls, with no sandbox. From then on every git call
    /// fails if that has changed a setting that matters.
    pub fn watching_settings<T>(
        &self,
        ticket: &TicketId,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(guard) = self.git.guard() else {
            return work();
        };
        let before = list_config(&guard.git)?;
        compare(&guard.notes(), &before)?;
        let note = Note::of(&before)?;
        self.state().set_watch(ticket, Some(&note))?;
        let outcome = work();
        if list_config(&guard.git)
            .and_then(|after| note.changed(&after))
            .is_ok_and(|keys| keys.is_empty())
        {
            self.state().set_watch(ticket, None)?;
        }
        outcome
    }
}
