//! Fills in a worktree's submodules.
//!
//! Each is a new clone of a copy that qrspi keeps in the git folder. The copy is filled from the
//! user's own clone of the submodule where that has the commit, and else from its address, with the
//! user's login. So no agent needs that login, and git is never run in a repository that an agent
//! has had.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use qrspi_git::{Git, Repo};
use qrspi_io::folders;
use qrspi_io::url::login_in;
use qrspi_model::{Context, Error, Oid, Result};

use super::agent_repo::read_plain_file;
use super::gitmodules::MAX_DEPTH;
use super::settings::remote_setting;

/// A repository that may have submodules.
struct Parent<'a> {
    /// Git where its objects are.
    git: Git,
    commit: &'a Oid,
    /// Where its files are.
    dir: &'a Path,
    /// What the address of one of its submodules may be relative to.
    url: &'a str,
    /// The git folder of the user's own clone of it.
    users_git_dir: &'a Path,
    depth: u32,
}

struct Submodule {
    name: String,
    path: String,
    url: String,
    commit: Oid,
    /// Whether the address is from the user's settings, and not from a file that anybody may have
    /// written.
    is_users_url: bool,
}

/// Fills in the submodules of `commit`, whose files are in `dir`. What they held must have been
/// rescued.
pub(super) fn fill(repo: &Repo, commit: &Oid, dir: &Path) -> Result<()> {
    let home = repo.home().to_string_lossy();
    let top = Parent {
        git: repo.online()?,
        commit,
        dir,
        url: remote_setting(repo, "url").unwrap_or(&home),
        users_git_dir: repo.common_dir(),
        depth: 0,
    };
    fill_parent(repo, &top)
}

fn fill_parent(repo: &Repo, parent: &Parent<'_>) -> Result<()> {
    if parent.depth >= MAX_DEPTH || !parent.dir.join(".gitmodules").is_file() {
        return Ok(());
    }
    for submodule in submodules(repo, parent)? {
        let dir = parent.dir.join(&submodule.path);
        if folders::real_path(&dir) != dir {
            return Err(Error::failed(format!(
                "the submodule {} is behind a link",
                submodule.path
            )));
        }
        let users_git_dir = parent.users_git_dir.join("modules").join(&submodule.name);
        let copy = copy_with_commit(repo, &submodule, &users_git_dir)?;
        let head = read_plain_file(&dir.join(".git/HEAD")).unwrap_or_default();
        if head.trim() != submodule.commit.as_str() {
            clone(repo, &copy, &submodule, &dir)?;
        }
        let as_parent = Parent {
            git: repo.git().clone().with_var("GIT_DIR", &copy),
            commit: &submodule.commit,
            dir: &dir,
            url: &submodule.url,
            users_git_dir: &users_git_dir,
            depth: parent.depth + 1,
        };
        fill_parent(repo, &as_parent)?;
    }
    Ok(())
}

/// The submodules of `parent`, but for those that are set to `update = none`.
fn submodules(repo: &Repo, parent: &Parent<'_>) -> Result<Vec<Submodule>> {
    let blob = format!("{}:.gitmodules", parent.commit);
    let listing = parent
        .git
        .ask(&["config", "--blob", &blob, "--list", "-z"])?
        .unwrap_or_default();
    let declared: BTreeMap<_, _> = listing
        .split('\0')
        .filter_map(|entry| entry.split_once('\n'))
        .collect();

    let mut submodules = Vec::new();
    for (key, path) in &declared {
        let Some(name) = key
            .strip_prefix("submodule.")
            .and_then(|rest| rest.strip_suffix(".path"))
        else {
            continue;
        };
        let users_setting = |field: &str| match parent.depth {
            0 => repo.setting(&format!("submodule.{name}.{field}")),
            _ => None,
        };
        let setting = |field: &str| {
            let key = format!("submodule.{name}.{field}");
            users_setting(field).or(declared.get(key.as_str()).copied())
        };
        if setting("update") != Some("none")
            && is_plain_path(name)
            && is_plain_path(path)
            && let Some(url) = setting("url")
            && let Some(commit) = commit_at(parent, path)?
        {
            submodules.push(Submodule {
                name: name.into(),
                path: (*path).into(),
                url: absolute_url(parent.url, url),
                commit,
                is_users_url: users_setting("url").is_some(),
            });
        }
    }
    Ok(submodules)
}

/// Whether `path` stays inside the folder that it starts from, and out of any `.git`.
fn is_plain_path(path: &str) -> bool {
    let mut parts = path.split('/');
    parts.all(|part| !["", ".", "..", ".git"].contains(&part))
}

/// The commit of the submodule that `parent` has at `path`, if it has one there.
fn commit_at(parent: &Parent<'_>, path: &str) -> Result<Option<Oid>> {
    let list = ["ls-tree", "--full-tree", parent.commit.as_str(), "--", path];
    let entry = parent.git.run(&list)?;
    if let Some(rest) = entry.strip_prefix("160000 commit ")
        && let Some((commit, _)) = rest.split_once('\t')
    {
        return Ok(Some(commit.parse()?));
    }
    Ok(None)
}

/// The address of a submodule, which may be given from that of its `parent`, like `../kit.git`.
fn absolute_url(parent: &str, url: &str) -> String {
    let parent = parent.trim_end_matches('/');
    if let Some(rest) = url.strip_prefix("./") {
        return format!("{parent}/{rest}");
    }
    let Some(rest) = url.strip_prefix("../") else {
        return url.into();
    };
    let above = parent.rfind(['/', ':']).map_or("", |at| &parent[..=at]);
    if rest.starts_with("../") {
        absolute_url(above, rest)
    } else {
        format!("{above}{rest}")
    }
}

/// qrspi's copy of the submodule's repository, with the commit that is wanted.
fn copy_with_commit(repo: &Repo, submodule: &Submodule, users_git_dir: &Path) -> Result<PathBuf> {
    let name = repo.objects().fingerprint(submodule.url.as_bytes())?;
    let copy = repo.state().submodules().join(name.as_str());
    let git = repo.online()?.with_var("GIT_DIR", &copy);
    let _lock = repo.state().lock("submodules")?;
    let pin = pinned_ref(&submodule.commit);
    if git
        .ask(&["show-ref", "--verify", "--quiet", &pin])?
        .is_some()
    {
        return Ok(copy);
    }
    let format = match submodule.commit.as_str().len() {
        64 => "--object-format=sha256",
        _ => "--object-format=sha1",
    };
    fs::create_dir_all(&copy).context(format_args!("can't make {}", copy.display()))?;
    git.run(&["init", "--quiet", "--bare", "--template=", format])?;

    if users_git_dir.is_dir() {
        let git = git.clone().with_config("protocol.file.allow", "always");
        let source = users_git_dir.to_string_lossy();
        if fetch(&git, &source, "refs/remotes/origin", &submodule.commit).is_ok() {
            return Ok(copy);
        }
    }
    repo.with_retries(|| {
        fetch_from_address(repo.for_fetch()?.with_var("GIT_DIR", &copy), submodule)
    })?;
    Ok(copy)
}

fn fetch_from_address(git: Git, submodule: &Submodule) -> Result<()> {
    // As in git, a file that anybody may have written can't name a folder or an unusual transport.
    let is_from_user = if submodule.is_users_url { "1" } else { "0" };
    let git = git.with_var("GIT_PROTOCOL_FROM_USER", is_from_user);
    fetch(&git, &submodule.url, "refs/heads", &submodule.commit).map_err(|error| {
        let Submodule { name, path, .. } = submodule;
        error
            .while_doing(format!("can't fill in the submodule {path}"))
            .hint(format!(
                "check that `git submodule update --init --recursive` works in your checkout; or, \
                 to leave it empty, run `git config submodule.{name}.update none`"
            ))
    })
}

/// Fetches from `source` its tags, the branches that it keeps under `branches`, and `commit`.
fn fetch(git: &Git, source: &str, branches: &str, commit: &Oid) -> Result<()> {
    let run = |refspecs: &[&str]| {
        let mut command = vec![
            "fetch",
            "--quiet",
            "--update-shallow",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--",
            source,
        ];
        command.extend(refspecs);
        git.run(&command)
    };
    run(&[
        &format!("+{branches}/*:refs/heads/*"),
        "+refs/tags/*:refs/tags/*",
    ])?;
    run(&[&format!("{commit}:{}", pinned_ref(commit))])?;
    Ok(())
}

/// The ref that keeps `commit` for the worktrees that borrow it. Git makes it only once all of the
/// commit is there.
fn pinned_ref(commit: &Oid) -> String {
    format!("refs/pinned/{commit}")
}

fn clone(repo: &Repo, copy: &Path, submodule: &Submodule, dir: &Path) -> Result<()> {
    folders::remove(dir).context(format_args!("can't remove {}", dir.display()))?;
    let git = repo.online()?.with_config("protocol.file.allow", "always");
    let options = [
        "clone",
        "--quiet",
        "--shared",
        "--no-checkout",
        "--origin=origin",
        "--",
    ];
    let mut command = Vec::from(options.map(Path::new));
    command.extend([copy, dir]);
    git.run(&command)?;
    let git = git.within(dir);
    if login_in(&submodule.url).is_none() {
        git.run(&["config", "--", "remote.origin.url", &submodule.url])?;
    }
    git.run(&[
        "checkout",
        "--quiet",
        "--no-recurse-submodules",
        "--detach",
        submodule.commit.as_str(),
    ])
    .map(drop)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_relative_address_starts_at_the_parents() {
        for (parent, url, expected) in [
            (
                "https://example.com/acme/app.git",
                "../kit.git",
                "https://example.com/acme/kit.git",
            ),
            (
                "git@example.com:acme/app.git",
                "../../other/kit",
                "git@example.com:other/kit",
            ),
            ("/srv/app/", "./kit", "/srv/app/kit"),
            (
                "/srv/app",
                "https://example.com/kit",
                "https://example.com/kit",
            ),
        ] {
            assert_eq!(super::absolute_url(parent, url), expected);
        }
    }
}
