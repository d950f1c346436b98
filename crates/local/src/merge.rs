//! Merges a local PR, moving a checked-out base only where git can do so without touching a person's work.

use std::path::Path;

use qrspi_git::{Objects, RefUpdate, Refs, Repo};
use qrspi_model::{Error, MergeMethod, MergeRequest, Oid, PrState, Result, Span};

use crate::forge::{find, standing};
use crate::record::{Record, State, refs_of};

pub(crate) fn merge(repo: &Repo, request: &MergeRequest) -> Result<()> {
    let objects = repo.objects();
    let refs = refs_of(repo, std::slice::from_ref(&request.pr))?;
    let stored = find(&objects, &refs, &request.pr)?;
    let record = &stored.record;
    let base = &request.base;
    if standing(&objects, &refs, record)? != (PrState::Open, request.head.clone())
        || record.base != *base
    {
        return Err(Error::stale(format!("PR {} has changed", record.number)));
    }
    if record.draft {
        return Err(Error::refused("it is a draft"));
    }
    let tip = refs
        .branch(base)
        .ok_or_else(|| Error::refused(format!("there is no branch {base}")))?;
    let span = own_commits(&objects, tip, &request.head)?;
    let tree = objects
        .merge_cleanly(&span, tip)?
        .ok_or_else(|| Error::stale(format!("it conflicts with {base}")))?;
    let merged = match request.method.unwrap_or(MergeMethod::Merge) {
        MergeMethod::Merge => objects.commit(
            &tree,
            &[tip.clone(), request.head.clone()],
            &request.message,
        )?,
        MergeMethod::Squash => {
            objects.commit(&tree, std::slice::from_ref(tip), &request.message)?
        }
        MergeMethod::Rebase => objects.replay_as(&span, tip, &tree)?,
    };
    let with_state = |state| Record {
        state,
        head: request.head.clone(),
        ..record.clone()
    };

    let Some(checkout) = refs.checkout_of(base) else {
        let mut updates = stored.updates(
            &objects,
            &with_state(State::Merged(merged.clone())),
            "merge",
        )?;
        updates.push(RefUpdate::branch(base, Some(tip), Some(&merged)));
        return repo.publish(&updates);
    };
    if let Some(obstacle) = obstacles(
        repo,
        &objects,
        &refs,
        base,
        std::slice::from_ref(&request.head),
    )?
    .pop()
    .flatten()
    {
        return Err(Error::stale(obstacle));
    }
    // The checkout and the record can't move as one, so the record first says what is about to happen.
    repo.publish(&stored.updates(
        &objects,
        &with_state(State::Merging(merged.clone())),
        "begin to merge",
    )?)?;
    let fast_forward = [
        "merge",
        "--quiet",
        "--ff-only",
        "--no-autostash",
        "--no-overwrite-ignore",
        "--no-verify-signatures",
    ];
    if let Err(error) = repo
        .git()
        .within(checkout)
        .run(&[&fast_forward[..], &[merged.as_str()]].concat())
    {
        let has_moved =
            repo.refs()?.branch(base) != Some(tip) || error.to_string().contains("index.lock");
        return Err(if has_moved {
            Error::stale(format!("{base} or its checkout changed meanwhile"))
        } else {
            Error::refused(error.to_string())
        });
    }
    let stored = find(
        &objects,
        &refs_of(repo, std::slice::from_ref(&request.pr))?,
        &request.pr,
    )?;
    repo.publish(&stored.updates(
        &objects,
        &Record {
            state: State::Merged(merged),
            ..stored.record.clone()
        },
        "merge",
    )?)
}

fn own_commits(objects: &Objects<'_>, base: &Oid, head: &Oid) -> Result<Span> {
    let fork = objects
        .merge_base(base, head)?
        .ok_or_else(|| Error::refused("it shares no history with its base"))?;
    Ok(Span {
        base: fork,
        head: head.clone(),
    })
}

/// What a person must do before each of `heads` can be merged into `base`, where that is checked out.
pub(crate) fn obstacles(
    repo: &Repo,
    objects: &Objects<'_>,
    refs: &Refs,
    base: &str,
    heads: &[Oid],
) -> Result<Vec<Option<String>>> {
    let for_all = |obstacle: Option<String>| Ok(vec![obstacle; heads.len()]);
    let Some((checkout, tip)) = refs.checkout_of(base).zip(refs.branch(base)) else {
        return for_all(None);
    };
    let git = repo.git().within(checkout);
    let place = checkout.display();
    let git_dir = match checkout.join(".git") {
        own if own.is_dir() => own,
        _ => git.run(&["rev-parse", "--absolute-git-dir"])?.into(),
    };
    if [
        "MERGE_HEAD",
        "CHERRY_PICK_HEAD",
        "REVERT_HEAD",
        "rebase-merge",
        "rebase-apply",
    ]
    .iter()
    .any(|file| git_dir.join(file).exists())
    {
        return for_all(Some(format!(
            "a merge, rebase, revert or cherry-pick is under way in {place}; finish or abort it"
        )));
    }
    if git_dir.join("index.lock").exists() {
        let lock = git_dir.join("index.lock");
        return for_all(Some(format!(
            "another git is busy in {place}; if none is running, delete {}",
            lock.display()
        )));
    }
    let touched_by = |head| {
        objects
            .merge_base(tip, head)?
            .map_or(Ok(Vec::new()), |fork| objects.changed_paths(&fork, head))
    };
    let touched = heads.iter().map(touched_by).collect::<Result<Vec<_>>>()?;
    // A very long list would not fit on a command line; git itself then has the last word, at the merge.
    let args = [
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignored",
        "--",
    ];
    // Nothing can be in the way of a new file that is not there, and most layers only add files.
    let is_new = |path: &str| {
        checkout.join(path).symlink_metadata().is_err()
            && objects.file(tip, path).is_ok_and(|file| file.is_none())
    };
    let in_doubt: Vec<_> = touched
        .iter()
        .flatten()
        .map(String::as_str)
        .filter(|path| !is_new(path))
        .take(2000)
        .collect();
    let status = if in_doubt.is_empty() {
        String::new()
    } else {
        git.run(&[&args[..], &in_doubt].concat())?
    };
    let obstacle = |touched: &Vec<String>| {
        let is_touched = |path: &&str| {
            touched
                .iter()
                .any(|touched| Path::new(path).starts_with(touched))
        };
        let in_the_way: Vec<_> = status
            .split('\0')
            .filter_map(|entry| entry.get(3..))
            .filter(is_touched)
            .take(5)
            .collect();
        (!in_the_way.is_empty()).then(|| {
            let files = in_the_way.join(", ");
            format!("{base} is checked out in {place} with uncommitted changes to {files}; commit, stash or move them")
        })
    };
    Ok(touched.iter().map(obstacle).collect())
}
