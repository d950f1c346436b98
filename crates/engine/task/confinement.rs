//! What agents, and the commands that run their code, are kept from.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use qrspi_agent::{Access, Confinement, Launcher, Rules, Secrets};
use qrspi_git::{Repo, config_text};
use qrspi_io::folders::real_path;
use qrspi_io::text;
use qrspi_model::{Env, Error, Result};
use regex::Regex;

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

static PATH_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/[\w./@+~-]+").expect("the pattern is sound"));

/// Tells `repo` where its worktrees go: where the config says, or else under the user's state
/// folder.
pub(crate) fn place_worktrees(repo: &mut Repo, env: &Env, config: &Config) -> Result<()> {
    let state = env
        .get("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let state = state.or_else(|| Some(Path::new(env.get("HOME")?).join(".local/state")));
    let chosen = config
        .worktrees
        .as_ref()
        .map(|path| real_path(&config_path(env, repo, path)));
    if chosen.as_ref().is_some_and(|folder| {
        folder.starts_with(repo.checkout()) && !holds_home(env, repo.checkout())
    }) {
        return Err(
            Error::usage(format!("{CONFIG_PATH}: `worktrees` is inside the checkout"))
                .because(
                    "tools would find your packages and settings above the agent's, and test those",
                )
                .hint("name a folder outside it, or take the key out"),
        );
    }
    match chosen.or(state.map(|state| state.join("qrspi/worktrees"))) {
        Some(root) => repo.use_worktrees(&root),
        None => Ok(()),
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
        !PRIVATE_GIT_SETTINGS
            .iter()
            .any(|start| key.starts_with(start))
            && !secrets.are_in(&format!("{key} {value}"))
    };
    let paths =
        |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| config_path(env, repo, path)));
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
                rules.set(
                    Access::Hidden,
                    [checkout.join(".qrspi"), checkout.join(templates::FOLDER)],
                );
            } else {
                rules.set(Access::Hidden, [checkout]);
            }
        }
        rules.set(
            Access::Hidden,
            [repo.common_dir()].into_iter().chain(repo.worktrees().ok()),
        );
        rules.set(
            Access::Hidden,
            self.git_logins.get_or_init(|| self.find_git_logins()),
        );

        // The repository in a worktree borrows these.
        let borrowed = ["objects", "lfs/objects"].map(|folder| repo.common_dir().join(folder));
        rules.set(
            Access::Read,
            borrowed.into_iter().chain([repo.state().submodules()]),
        );
        rules.set(Access::Read, qrspi_persist::filter_data(repo));
        rules.set(
            Access::Read,
            repo.filter_commands()
                .flat_map(|(_, command)| programs_named(repo, command, None)),
        );
        rules.set(Access::Read, &self.copied);
    }

    /// The files where git stores logins, and those of its settings that hold one.
    fn find_git_logins(&self) -> Vec<PathBuf> {
        let repo = &self.repo;
        let helpers = repo
            .settings()
            .iter()
            .filter(|(key, _)| key.starts_with("credential.") && key.ends_with(".helper"));
        let stores = helpers.filter_map(|(_, helper)| helper.split_once("--file"));
        let stores = stores.map(|(_, file)| {
            config_path(
                &self.env,
                repo,
                Path::new(file.trim_matches([' ', '=', '"', '\''])),
            )
        });
        let holds_secret = |file: &PathBuf| {
            let content = text::read_bytes(file).ok().flatten().unwrap_or_default();
            self.secrets.are_in(&String::from_utf8_lossy(&content))
        };
        stores
            .chain(
                repo.setting_files()
                    .unwrap_or_default()
                    .into_iter()
                    .filter(holds_secret),
            )
            .collect()
    }
}

/// The programs in the user's checkout that `script` names: by their whole path, or by a path from
/// its own `folder`. A program in a virtual environment or in `node_modules` needs the rest of that
/// too.
pub(crate) fn programs_named(repo: &Repo, script: &str, folder: Option<&Path>) -> Vec<PathBuf> {
    let mut programs = Vec::new();
    for word in PATH_WORD.find_iter(script).map(|word| word.as_str()) {
        let from_folder = folder.map(|folder| folder.join(&word[1..]));
        for path in [PathBuf::from(word)]
            .into_iter()
            .chain(from_folder)
            .filter(|path| path.is_file())
        {
            // The file itself may be a link to one outside, as a virtual environment's Python is.
            let path = real_path(path.parent().unwrap_or(&path))
                .join(path.file_name().unwrap_or_default());
            let is_installation = |folder: &&Path| {
                folder.ends_with("node_modules") || folder.join("pyvenv.cfg").is_file()
            };
            let whole = path
                .ancestors()
                .filter(is_installation)
                .last()
                .unwrap_or(&path);
            let is_private = whole
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(".env"))
                && whole.is_file();
            if whole.starts_with(repo.home()) && !is_private {
                programs.push(whole.to_owned());
            }
        }
    }
    programs
}

/// Where a path of the config is.
pub(crate) fn config_path(env: &Env, repo: &Repo, path: &Path) -> PathBuf {
    let in_home = env.get("HOME").zip(path.strip_prefix("~").ok());
    in_home.map_or_else(
        || repo.checkout().join(path),
        |(home, rest)| Path::new(home).join(rest),
    )
}

fn holds_home(env: &Env, checkout: &Path) -> bool {
    env.get("HOME")
        .is_some_and(|home| real_path(Path::new(home)).starts_with(checkout))
}
