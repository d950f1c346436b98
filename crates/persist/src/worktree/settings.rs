//! Which of the clone's git settings the repository in a worktree gets.

use std::path::Path;

use qrspi_git::Repo;
use qrspi_io::url::login_in;

/// A key in lower case, and its value.
pub(super) type Setting = (String, String);

/// The starts of the keys that decide how files look to git, or who commits.
const ALWAYS_COPIED: [&str; 10] = [
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.filemode",
    "core.precomposeunicode",
    "core.symlinks",
    "extensions.objectformat",
    "filter.",
    "user.email",
    "user.name",
];

/// The starts of the keys that not even a hook gets.
const NEVER_COPIED: [&str; 23] = [
    // These describe the clone's own folders, index and refs.
    "branch.",
    "core.bare",
    "core.fsmonitor",
    "core.hookspath",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "core.splitindex",
    "core.worktree",
    "extensions.",
    "index.",
    "remote.",
    "submodule.",
    // These log in or sign.
    "commit.gpgsign",
    "core.askpass",
    "core.sshcommand",
    "credential.",
    "http.",
    "lfs.",
    "sendemail.",
    "tag.gpgsign",
    "url.",
    // The settings in the files that these name are copied one by one.
    "include.",
    "includeif.",
];

/// The settings that agents and commands find.
pub(super) fn for_agents(repo: &Repo) -> Vec<Setting> {
    let mut settings = vec![
        setting("core.repositoryformatversion", "1"),
        setting("submodule.active", "."),
    ];
    for (key, value) in repo.clone_settings() {
        if starts_with_any(key, &ALWAYS_COPIED) {
            settings.push(setting(key, value));
        }
    }
    // A submodule's address may be relative to this.
    if let Some(url) = remote_setting(repo, "url")
        && login_in(url).is_none()
    {
        settings.push(setting("remote.origin.url", url));
    }
    // With these, git fetches an object that a partial clone lacks when a command needs it.
    for name in ["promisor", "partialclonefilter"] {
        if let Some(value) = remote_setting(repo, name) {
            settings.push(setting(&format!("remote.origin.{name}"), value));
        }
    }
    settings
}

/// The settings that a hook in `hooks_folder` finds besides.
pub(super) fn for_hooks(repo: &Repo, hooks_folder: &Path) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (key, value) in repo.clone_settings() {
        if !starts_with_any(key, &ALWAYS_COPIED) && !starts_with_any(key, &NEVER_COPIED) {
            settings.push(setting(key, value));
        }
    }
    // A relative path would lead into the worktree, which lacks the hooks that git ignores.
    if repo.hooks_path().is_some() {
        settings.push(setting("core.hookspath", &hooks_folder.to_string_lossy()));
    }
    settings
}

/// The setting `remote.<remote>.<name>` of the remote in use.
pub(super) fn remote_setting<'a>(repo: &'a Repo, name: &str) -> Option<&'a str> {
    repo.setting(&format!("remote.{}.{name}", repo.remote()?))
}

fn setting(key: &str, value: &str) -> Setting {
    (key.to_owned(), value.to_owned())
}

fn starts_with_any(key: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| key.starts_with(start))
}
