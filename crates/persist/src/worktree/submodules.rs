//! Fills in a worktree's submodules.
//!
//! Each is a new clone of a copy that qrspi keeps in the git folder. The copy is filled from the user's own clone of
//! the submodule where that has the commit, and else from its address, with the user's login. So no agent needs that
//! login, and git is never run in a repository that an agent has had.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use qrspi_git::{Git, Repo};
use qrspi_io::folders;
use qrspi_io::url::login_in;
use qrspi_model::{Context, Error, Oid, Result};

use super::agent_repo::read_head;
use super::changes::MAX_DEPTH;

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
    /// Whether the address is from the user's settings, and not from a file that anybody may have written.
    is_users_url: bool,
}

/// Fills in the submodules of `commit`, whose files are in `dir`. What they held must have been rescued.
pub(super) fn fill(repo: &Repo, commit: &Oid, dir: &Path) -> Result<()> {
    let url = repo
        .remote()
        .and_then(|remote| repo.setting(&format!("remote.{remote}.url")));
    let home = repo.home().to_string_lossy();
    let url = url.unwrap_or(&home);
    fill_parent(
        repo,
        &Parent {
            git: repo.online()?,
            commit,
            dir,
            url,
            users_git_dir: repo.common_dir(),
            depth: 0,
        },
    )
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
        if read_head(&dir.join(".git")).as_deref() != Some(submodule.commit.as_str()) {
            clone(repo, &copy, &submodule, &dir)?;
        }
        let git = repo.git().clone().with_var("GIT_DIR", &copy);
        let Submodule { commit, url, .. } = &submodule;
        fill_parent(
            repo,
            &Parent {
                git,
                commit,
                dir: &dir,
                url,
                users_git_dir: &users_git_dir,
                depth: parent.depth + 1,
            },
        )?;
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
        let users = |field: &str| {
            repo.setting(&format!("submodule.{name}.{field}"))
                .filter(|_| parent.depth == 0)
        };
        let field = |field: &str| {
            users(field).or_else(|| declared.get(&*format!("submodule.{name}.{field}")).copied())
        };
        let is_plain = |text: &str| {
            text.split('/')
                .all(|part| !["", ".", "..", ".git"].contains(&part))
        };
        let Some(url) = field("url")
            .filter(|_| field("update") != Some("none") && is_plain(name) && is_plain(path))
        else {
            continue;
        };
        let entry =
            parent
                .git
                .run(&["ls-tree", "--full-tree", parent.commit.as_str(), "--", path])?;
        let Some((commit, _)) = entry
            .strip_prefix("160000 commit ")
            .and_then(|rest| rest.split_once('\t'))
        else {
            continue;
        };
        submodules.push(Submodule {
            name: name.into(),
            path: (*path).into(),
            url: absolute_url(parent.url, url),
            commit: commit.parse()?,
            is_users_url: users("url").is_some(),
        });
    }
    Ok(submodules)
}

/// The address of a submodule, which may be given from that of its `parent`, like `../kit.git`.
fn absolute_url(parent: &str, url: &str) -> String {
    let parent = parent.trim_end_matches('/');
    match (url.strip_prefix("./"), url.strip_prefix("../")) {
        (Some(rest), _) => format!("{parent}/{rest}"),
        (_, Some(rest)) => {
            let above = parent.rfind(['/', ':']).map_or("", |at| &parent[..=at]);
            if rest.starts_with("../") {
                absolute_url(above, rest)
            } else {
                format!("{above}{rest}")
            }
        }
        _ => url.into(),
    }
}

/// qrspi's copy of the submodule's repository, with the commit that is wanted.
fn copy_with_commit(repo: &Repo, submodule: &Submodule, users_git_dir: &Path) -> Result<PathBuf> {
    let commit = submodule.commit.as_str();
    let copy = repo.state().submodules().join(
        repo.objects()
            .fingerprint(submodule.url.as_bytes())?
            .as_str(),
    );
    let git = repo.online()?.with_var("GIT_DIR", &copy);
    // A ref is made only once all of the commit is there, and it keeps the commit for the worktrees that borrow it.
    let pin = format!("refs/pinned/{commit}");
    let _alone = repo.state().lock("submodules")?;
    if git
        .ask(&["show-ref", "--verify", "--quiet", &pin])?
        .is_some()
    {
        return Ok(copy);
    }
    let format = if commit.len() == 64 {
        "--object-format=sha256"
    } else {
        "--object-format=sha1"
    };
    fs::create_dir_all(&copy).context(format_args!("can't make {}", copy.display()))?;
    git.run(&["init", "--quiet", "--bare", "--template=", format])?;

    let fetch = |git: &Git, source: &str, branches: &str| {
        let fetch = [
            "fetch",
            "--quiet",
            "--update-shallow",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--",
            source,
        ];
        git.run(&[&fetch[..], &[branches, "+refs/tags/*:refs/tags/*"]].concat())?;
        git.run(&[&fetch[..], &[&format!("{commit}:{pin}")]].concat())
    };
    let local = git.clone().with_config("protocol.file.allow", "always");
    if users_git_dir.is_dir()
        && fetch(
            &local,
            &users_git_dir.to_string_lossy(),
            "+refs/remotes/origin/*:refs/heads/*",
        )
        .is_ok()
    {
        return Ok(copy);
    }
    // As git does, a file that anybody may have written is not let name a local folder or an unusual transport.
    let remote = git.with_var(
        "GIT_PROTOCOL_FROM_USER",
        if submodule.is_users_url { "1" } else { "0" },
    );
    fetch(&remote, &submodule.url, "+refs/heads/*:refs/heads/*").map(|_| copy).map_err(|error| {
        error.while_doing(format!("can't fill in the submodule {}", submodule.path)).hint(format!(
            "check that `git submodule update --init --recursive` works in your checkout; or, to leave it empty, run \
             `git config submodule.{}.update none`",
            submodule.name
        ))
    })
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
    git.run(&[&options.map(Path::new)[..], &[copy, dir]].concat())?;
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
