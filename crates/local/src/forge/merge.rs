//! Merges a local PR. A base that is checked out moves only where git can move it without touching
//! a person's work.

use std::path::Path;
use std::slice;

use qrspi_git::{GitError, GitErrorKind, Objects, RefUpdate, Refs, Repo};
use qrspi_model::{Error, MergeMethod, MergeRequest, Oid, PrRef, PrState, Result, Span};

use super::checkout;
use super::record::{PrRecord, State};
use super::store::{self, StoredPr};

const FAST_FORWARD: [&str; 6] = [
    "merge",
    "--quiet",
    "--ff-only",
    "--no-autostash",
    "--no-overwrite-ignore",
    "--no-verify-signatures",
];

pub(super) fn merge(repo: &Repo, request: &MergeRequest) -> Result<()> {
    let objects = repo.objects();
    let refs = store::refs_for(repo, slice::from_ref(&request.pr))?;
    let stored = StoredPr::require(&objects, &refs, &request.pr)?;
    check_mergeable(&objects, &refs, &stored.record, request)?;

    let base = &request.base;
    let old_tip = require_branch(&refs, base)?;
    let new_tip = write_merge(&objects, request, old_tip)?;
    let mut next = stored.record.clone();
    next.head = request.head.clone();

    let Some(checkout) = refs.checkout_of(base) else {
        next.state = State::Merged(new_tip.clone());
        let mut updates = stored.write_next(&objects, &next, "merge")?;
        updates.push(RefUpdate::branch(base, Some(old_tip), Some(&new_tip)));
        return repo.publish(&updates);
    };

    let obstacles = checkout::obstacles(repo, &objects, &refs, base, &[&request.head])?;
    if let [Some(obstacle)] = &obstacles[..] {
        return Err(Error::stale(obstacle));
    }
    // The checkout and the record can't move as one, so the record first says what is to happen.
    next.state = State::Merging(new_tip.clone());
    repo.publish(&stored.write_next(&objects, &next, "begin to merge")?)?;
    fast_forward(repo, checkout, base, old_tip, &new_tip)?;
    record_as_merged(repo, &objects, &request.pr, new_tip)
}

/// The tip of a branch that must exist.
pub(super) fn require_branch<'a>(refs: &'a Refs, branch: &str) -> Result<&'a Oid> {
    refs.branch(branch)
        .ok_or_else(|| Error::refused(format!("there is no branch {branch}")))
}

/// Fails unless the PR is open, is no draft, and has the head and base that `request` expects.
fn check_mergeable(
    objects: &Objects<'_>,
    refs: &Refs,
    record: &PrRecord,
    request: &MergeRequest,
) -> Result<()> {
    let status = record.status(objects, refs)?;
    if status.state != PrState::Open || status.head != request.head || record.base != request.base {
        return Err(Error::stale(format!("PR {} has changed", record.number)));
    }
    if record.draft {
        return Err(Error::refused("it is a draft"));
    }
    Ok(())
}

/// Writes the commits that merge the PR onto `base_tip`, and returns the last. It moves no ref.
fn write_merge(objects: &Objects<'_>, request: &MergeRequest, base_tip: &Oid) -> Result<Oid> {
    let fork = objects
        .merge_base(base_tip, &request.head)?
        .ok_or_else(|| Error::refused("it shares no history with its base"))?;
    let span = Span {
        base: fork,
        head: request.head.clone(),
    };
    let tree = objects
        .merge_cleanly(&span, base_tip)?
        .ok_or_else(|| Error::stale(format!("it conflicts with {}", request.base)))?;
    match request.method.unwrap_or(MergeMethod::Merge) {
        MergeMethod::Merge => {
            let parents = [base_tip.clone(), request.head.clone()];
            objects.commit(&tree, &parents, &request.message)
        }
        MergeMethod::Squash => objects.commit(&tree, slice::from_ref(base_tip), &request.message),
        MergeMethod::Rebase => objects.replay_as(&span, base_tip, &tree),
    }
}

/// Moves `branch`, and the files of the checkout that has it, from `old_tip` to `new_tip`.
fn fast_forward(
    repo: &Repo,
    checkout: &Path,
    branch: &str,
    old_tip: &Oid,
    new_tip: &Oid,
) -> Result<()> {
    let mut args = FAST_FORWARD.to_vec();
    args.push(new_tip.as_str());
    let Err(failure) = repo.git().within(checkout).run(&args) else {
        return Ok(());
    };
    let has_moved = repo.refs()?.branch(branch) != Some(old_tip);
    let is_busy = failure
        .find_source::<GitError>()
        .is_some_and(|git| git.kind == GitErrorKind::IndexLocked);
    let error = if has_moved || is_busy {
        Error::stale(format!("{branch} or its checkout changed meanwhile"))
    } else {
        Error::refused(failure.to_string())
    };
    Err(error.with_source(failure))
}

fn record_as_merged(repo: &Repo, objects: &Objects<'_>, pr: &PrRef, commit: Oid) -> Result<()> {
    let refs = store::refs_for(repo, slice::from_ref(pr))?;
    let stored = StoredPr::require(objects, &refs, pr)?;
    let mut next = stored.record.clone();
    next.state = State::Merged(commit);
    repo.publish(&stored.write_next(objects, &next, "merge")?)
}
