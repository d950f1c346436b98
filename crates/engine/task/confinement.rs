//! What agents, and the commands that run their code, are kept from.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use qrspi_agent::{Access, Confinement, Launcher, Rules, Secrets, hooks};
use qrspi_git::{Repo, config_text};
use qrspi_io::folders::real_path;
use qrspi_io::text;
use qrspi_model::{Env, Error, Result};

use crate::config::{CONFIG_PATH, Config, SandboxMode, templates};

/// The starts of the keys of the user's git settings that programs do not get. They log in or sign,
/// which needs keys that are hidden, or they name files whose settings are copied already.
const PRIVATE_GIT_SETTINGS: [&str; 5] = [
    "credential.",
    "include.",
    "includeif.",
    "commit.gpgsign",
    "tag.gpgsign",
];

/// Tells `repo` where its worktrees go: where the config says, or else under the user's state
/// folder.
pub(crate) fn place_worktrees(repo: &mut Repo, env: &Env, config: &Config) -> Result<()> {
    let Some(chosen) = &config.worktrees else {
        return match state_folder(env) {
            Some(state) => repo.use_worktrees(&state.join("qrspi/worktrees")),
            None => Ok(()),
        };
    };
    let root = real_path(&config_path(env, repo, chosen));
    if root.starts_with(repo.checkout()) && !holds_home(env, repo.checkout()) {
        let message = format!("{CONFIG_PATH}: `worktrees` is inside the checkout");
        return Err(Error::usage(message)
            .because(
                "tools would find your packages and settings above the agent's, and test those",
            )
            .hint("name a folder outside it, or take the key out"));
    }
    repo.use_worktrees(&root)
}

fn state_folder(env: &Env) -> Option<PathBuf> {
    match env.get("XDG_STATE_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => Some(folder),
        _ => Some(Path::new(env.get("HOME")?).join(".local/state")),
    }
}

/// How the programs that agents control are started.
pub(crate) fn launcher(
    env: &Env,
    config: &Config,
    repo: &Arc<Repo>,
    remote_urls: Vec<String>,
    secrets: &Secrets,
) -> Result<Launcher> {
    let is_shared = |(key, value): &&(String, String)| {
        let is_private = PRIVATE_GIT_SETTINGS
            .iter()
            .any(|start| key.starts_with(start));
        !is_private && !secrets.are_in(&format!("{key} {value}"))
    };
    let paths = |paths: &[PathBuf]| -> Vec<PathBuf> {
        paths
            .iter()
            .map(|path| config_path(env, repo, path))
            .collect()
    };
    let repository = RepositoryRules {
        repo: repo.clone(),
        env: env.clone(),
        copied: paths(&config.copy),
        secrets: secrets.clone(),
        git_logins: OnceLock::new(),
    };
    let confinement = Confinement {
        use_sandbox: config.sandbox.mode != SandboxMode::Off,
        checkout: repo.checkout().into(),
        remote_urls,
        git_config: config_text(repo.user_settings().filter(is_shared))?,
        repository_rules: Box::new(move |rules| repository.add_to(rules)),
        hide: paths(&config.sandbox.hide),
        allow: paths(&config.sandbox.allow),
        withhold: config.sandbox.withhold.clone(),
        pass: [&config.sandbox.pass[..], &config.not_secret].concat(),
    };
    Ok(Launcher::new(env.clone(), confinement))
}

/// Keeps programs out of the user's checkouts, the git folder and other tickets' worktrees.
struct RepositoryRules {
    repo: Arc<Repo>,
    env: Env,
    /// The `copy` files.
    copied: Vec<PathBuf>,
    secrets: Secrets,
    git_logins: OnceLock<Vec<PathBuf>>,
}

impl RepositoryRules {
    fn add_to(&self, rules: &mut Rules) {
        let repo = &self.repo;
        for (_, checkout) in repo.checkouts() {
            if holds_home(&self.env, &checkout) {
                // A repository of dotfiles holds the tools and their caches too, so only qrspi's
                // part of it is hidden.
                let ours = [checkout.join(".qrspi"), checkout.join(templates::FOLDER)];
                rules.set(Access::Hidden, ours);
            } else {
                rules.set(Access::Hidden, [checkout]);
            }
        }
        rules.set(Access::Hidden, [repo.common_dir()]);
        rules.set(Access::Hidden, repo.worktrees().ok());
        let git_logins = self.git_logins.get_or_init(|| self.find_git_logins());
        rules.set(Access::Hidden, git_logins);

        // The repository in a worktree borrows these.
        let borrowed = ["objects", "lfs/objects"].map(|folder| repo.common_dir().join(folder));
        rules.set(Access::Read, borrowed);
        rules.set(Access::Read, [repo.state().submodules()]);
        rules.set(Access::Read, qrspi_persist::filter_data(repo));
        for (_, command) in repo.filter_commands() {
            let programs = hooks::programs_named(repo.home(), command, None);
            rules.set(Access::Read, programs);
        }
        rules.set(Access::Read, &self.copied);
    }

    /// The files where git stores logins, and those of its settings that hold one.
    fn find_git_logins(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (key, value) in self.repo.settings() {
            let is_helper = key.starts_with("credential.") && key.ends_with(".helper");
            if is_helper && let Some((_, store)) = value.split_once("--file") {
                let store = Path::new(store.trim_matches([' ', '=', '"', '\'']));
                files.push(config_path(&self.env, &self.repo, store));
            }
        }
        for file in self.repo.setting_files() {
            let content = text::read_bytes(&file).ok().flatten().unwrap_or_default();
            if self.secrets.are_in(&String::from_utf8_lossy(&content)) {
                files.push(file);
            }
        }
        files
    }
}

/// Where a path of the config is.
pub(crate) fn config_path(env: &Env, repo: &Repo, path: &Path) -> PathBuf {
    match (env.get("HOME"), path.strip_prefix("~")) {
        (Some(home), Ok(rest)) => Path::new(home).join(rest),
        _ => repo.checkout().join(path),
    }
}

fn holds_home(env: &Env, checkout: &Path) -> bool {
    env.get("HOME")
        .is_some_and(|home| real_path(Path::new(home)).starts_with(checkout))
}
