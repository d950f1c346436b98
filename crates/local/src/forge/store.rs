//! Where pull requests are stored.
//!
//! Each is a chain of commits at `refs/qrspi/prs/open/<number>`. It moves to `ended/` when it is
//! merged or closed, so that a search for open PRs reads no others.

use std::collections::BTreeMap;
use std::fs::File;
use std::slice;

use qrspi_git::{Format, Objects, RefUpdate, Refs, Repo};
use qrspi_model::{Error, Oid, PrRef, Result};

use super::record::{PrRecord, State};

pub(super) const FORMAT: Format = Format {
    file: "pr.json",
    version: 1,
};
const OPEN: &str = "refs/qrspi/prs/open/";
const ENDED: &str = "refs/qrspi/prs/ended/";

/// Points at the first commit of the newest PR. Moving it is what claims a number.
const NEWEST: &str = "refs/qrspi/prs/newest";

/// Reading this many PRs again costs less than noting their branches.
const MAX_UNNOTED: usize = 20;

/// Keeps the other threads and processes of this clone from writing PRs, until it is dropped.
pub(super) fn lock(repo: &Repo) -> Result<File> {
    repo.state().lock("forge")
}

/// The live `refs`, with those of the PRs in `prs` that have ended.
pub(super) fn with_ended(repo: &Repo, mut refs: Refs, prs: &[PrRef]) -> Result<Refs> {
    let ended: Vec<_> = prs
        .iter()
        .filter(|pr| refs.get(&open_ref(pr.number)).is_none())
        .map(|pr| ended_ref(pr.number))
        .filter(|name| refs.get(name).is_none())
        .collect();
    repo.add_archived(&mut refs, &ended)?;
    Ok(refs)
}

/// The number for a new PR.
pub(super) fn next_number(objects: &Objects<'_>, refs: &Refs) -> Result<u64> {
    let Some(commit) = refs.get(NEWEST) else {
        return Ok(1);
    };
    let newest: PrRecord = objects.read_document(&FORMAT, commit, "the newest local PR")?;
    Ok(newest.number.saturating_add(1))
}

/// Writes the first version of `record`, and returns the ref changes that publish it.
pub(super) fn write_first(
    objects: &Objects<'_>,
    refs: &Refs,
    record: &PrRecord,
) -> Result<Vec<RefUpdate>> {
    let message = format!("open {}", record.branch);
    let commit = objects.write_document(&FORMAT, record, &[], &message)?;
    let create = RefUpdate {
        name: ref_for(record),
        old: None,
        new: Some(commit.clone()),
    };
    let claim_number = RefUpdate {
        name: NEWEST.into(),
        old: refs.get(NEWEST).cloned(),
        new: Some(commit),
    };
    Ok(vec![create, claim_number])
}

/// A record, and where it was read from.
pub(super) struct StoredPr {
    pub record: PrRecord,
    ref_name: String,
    commit: Oid,
}

impl StoredPr {
    /// Reads a PR, if it exists. `refs` must come from [`with_ended`] for it.
    pub fn read(objects: &Objects<'_>, refs: &Refs, number: u64) -> Result<Option<Self>> {
        for ref_name in [open_ref(number), ended_ref(number)] {
            if let Some(commit) = refs.get(&ref_name) {
                let what = format!("local PR {number}");
                return Ok(Some(Self {
                    record: objects.read_document(&FORMAT, commit, &what)?,
                    ref_name,
                    commit: commit.clone(),
                }));
            }
        }
        Ok(None)
    }

    /// Reads a PR that must exist.
    pub fn require(objects: &Objects<'_>, refs: &Refs, pr: &PrRef) -> Result<Self> {
        Self::read(objects, refs, pr.number)?
            .ok_or_else(|| Error::refused(format!("there is no PR {}", pr.number)))
    }

    /// The PRs that are recorded as open, and that have `branch` as their own or as their base. Some
    /// may since have been merged or closed with plain git.
    ///
    /// A version of a PR never changes, so the clone notes its branches, and reads it only once.
    pub fn open_with_branch(
        repo: &Repo,
        objects: &Objects<'_>,
        refs: &Refs,
        branch: &str,
    ) -> Result<Vec<Self>> {
        let mut noted = repo.state().pr_branches();
        let mut to_note = BTreeMap::new();
        let mut newly_read = 0;
        let mut prs = Vec::new();
        for (name, commit) in refs.under(OPEN) {
            let Ok(number) = name.parse() else { continue };
            let is_other = |branches: &[String; 2]| branches.iter().all(|it| it != branch);
            if let Some(branches) = noted.remove(commit).filter(is_other) {
                to_note.insert(commit.clone(), branches);
            } else if let Some(pr) = Self::read(objects, refs, number)? {
                newly_read += 1;
                let branches = [pr.record.branch.clone(), pr.record.base.clone()];
                prs.extend((!is_other(&branches)).then_some(pr));
                to_note.insert(commit.clone(), branches);
            }
        }
        if newly_read > MAX_UNNOTED {
            repo.state().set_pr_branches(&to_note)?;
        }
        Ok(prs)
    }

    /// Writes `next` as this PR's next version, and returns the ref changes that publish it.
    pub fn write_next(
        &self,
        objects: &Objects<'_>,
        next: &PrRecord,
        message: &str,
    ) -> Result<Vec<RefUpdate>> {
        let parents = slice::from_ref(&self.commit);
        // The branch's name holds the ticket's id, which some remotes want in every commit.
        let message = format!("{message}\n\nBranch: {}", next.branch);
        let new = Some(objects.write_document(&FORMAT, next, parents, &message)?);
        let old = Some(self.commit.clone());
        let name = ref_for(next);
        if name == self.ref_name {
            return Ok(vec![RefUpdate { name, old, new }]);
        }
        let create = RefUpdate {
            name,
            old: None,
            new,
        };
        let delete = RefUpdate {
            name: self.ref_name.clone(),
            old,
            new: None,
        };
        Ok(vec![create, delete])
    }
}

fn ref_for(record: &PrRecord) -> String {
    match record.state {
        State::Open | State::Merging(_) => open_ref(record.number),
        State::Merged(_) | State::Closed => ended_ref(record.number),
    }
}

fn open_ref(number: u64) -> String {
    format!("{OPEN}{number}")
}

fn ended_ref(number: u64) -> String {
    format!("{ENDED}{number}")
}
