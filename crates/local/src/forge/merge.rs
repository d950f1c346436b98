//! Merges local PRs. A base that is checked out moves only where git can move it without touching
//! a person's work.

use std::path::Path;
use std::slice;

use qrspi_git::{GitError, GitErrorKind, Objects, RefUpdate, Refs, Repo};
use qrspi_model::{Error, MergeMethod, MergeRequest, Oid, PrState, Result, Span, TrunkPush};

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
    let refs = store::with_ended(repo, repo.refs()?, slice::from_ref(&request.pr))?;
    let stored = StoredPr::require(&objects, &refs, &request.pr)?;
    check_mergeable(&objects, &refs, &stored.record, &request.head)?;
    if stored.record.base != request.base {
        return Err(has_changed(&stored.record));
    }
    let from = require_branch(&refs, &request.base)?;
    let push = TrunkPush {
        trunk: request.base.clone(),
        from: from.clone(),
        to: write_merge(&objects, request, from)?,
        prs: vec![(request.pr.clone(), request.head.clone())],
    };
    move_base(repo, &objects, &refs, &push)
}

pub(super) fn push_to_trunk(repo: &Repo, push: &TrunkPush) -> Result<()> {
    let objects = repo.objects();
    let refs = refs_for(repo, push)?;
    for (pr, head) in &push.prs {
        let stored = StoredPr::require(&objects, &refs, pr)?;
        check_mergeable(&objects, &refs, &stored.record, head)?;
    }
    if *require_branch(&refs, &push.trunk)? != push.from {
        return Err(Error::stale(format!("{} has moved", push.trunk)));
    }
    move_base(repo, &objects, &refs, push)
}

/// Moves the branch that the PRs of `push` merge into, and records them as merged.
fn move_base(repo: &Repo, objects: &Objects<'_>, refs: &Refs, push: &TrunkPush) -> Result<()> {
    let TrunkPush {
        trunk, from, to, ..
    } = push;
    let merged = State::Merged(to.clone());
    let Some(checkout) = refs.checkout_of(trunk) else {
        let mut updates = with_state(objects, refs, push, &merged, "merge")?;
        updates.push(RefUpdate::branch(trunk, Some(from), Some(to)));
        return repo.publish(&updates);
    };

    let obstacles = checkout::obstacles(repo, objects, refs, trunk, &[to])?;
    if let [Some(obstacle)] = &obstacles[..] {
        return Err(Error::stale(obstacle));
    }
    // The checkout and the records can't move as one, so the records first say what is to happen.
    let merging = State::Merging(to.clone());
    repo.publish(&with_state(
        objects,
        refs,
        push,
        &merging,
        "begin to merge",
    )?)?;
    fast_forward(repo, checkout, trunk, from, to)?;
    let refs = refs_for(repo, push)?;
    repo.publish(&with_state(objects, &refs, push, &merged, "merge")?)
}

fn refs_for(repo: &Repo, push: &TrunkPush) -> Result<Refs> {
    let prs: Vec<_> = push.prs.iter().map(|(pr, _)| pr.clone()).collect();
    store::with_ended(repo, repo.refs()?, &prs)
}

/// The ref changes that give each PR of `push` this `state`, as a PR into the branch that moves.
fn with_state(
    objects: &Objects<'_>,
    refs: &Refs,
    push: &TrunkPush,
    state: &State,
    message: &str,
) -> Result<Vec<RefUpdate>> {
    let mut updates = Vec::new();
    for (pr, head) in &push.prs {
        let stored = StoredPr::require(objects, refs, pr)?;
        let mut next = stored.record.clone();
        next.head = head.clone();
        next.base.clone_from(&push.trunk);
        next.state = state.clone();
        updates.extend(stored.write_next(objects, &next, message)?);
    }
    Ok(updates)
}

/// The tip of a branch that must exist.
pub(super) fn require_branch<'a>(refs: &'a Refs, branch: &str) -> Result<&'a Oid> {
    refs.branch(branch)
        .ok_or_else(|| Error::refused(format!("there is no branch {branch}")))
}

/// Fails unless the PR is open, is no draft, and has this `head`.
fn check_mergeable(
    objects: &Objects<'_>,
    refs: &Refs,
    record: &PrRecord,
    head: &Oid,
) -> Result<()> {
    let status = record.status(objects, refs)?;
    if status.state != PrState::Open || status.head != *head {
        return Err(has_changed(record));
    }
    if record.draft {
        return Err(Error::refused("it is a draft"));
    }
    Ok(())
}

fn has_changed(record: &PrRecord) -> Error {
    Error::stale(format!("PR {} has changed", record.number))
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
