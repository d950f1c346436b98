//! Finds a repository, and answers questions about its shape.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use qrspi_model::{Context, Env, Error, Oid, Result, TicketId, TokenSource};

use crate::commits::Signatures;
use crate::guard::{Guard, list_config};
use crate::{CloneState, Git, Objects, worktree_owner};

/// A clone, and the remote that it shares its work through.
pub struct Repo {
    pub(crate) git: Git,
    pub(crate) objects: gix::ThreadSafeRepository,
    pub(crate) common_dir: PathBuf,
    pub(crate) remote: Option<String>,
    pub(crate) credentials: Option<Login>,
    pub(crate) signatures: OnceLock<Result<Signatures>>,
    /// The folder of this clone's worktrees, once one is chosen.
    pub(crate) worktrees: Option<PathBuf>,
    /// The tip of trunk when the remote's tags were last fetched.
    pub(crate) tags_fetched_at: Mutex<Option<Oid>>,
    pub(crate) config: Vec<(String, String)>,
    /// The scope of each setting in `config`, such as `global`.
    pub(crate) scopes: Vec<String>,
    checkout: PathBuf,
    home: PathBuf,
}

/// A forge's token, for git.
#[derive(Clone)]
pub struct Login {
    /// The start of the addresses that it is for.
    pub url: String,
    /// Where it comes from.
    pub tokens: Arc<dyn TokenSource>,
    /// Where the user sets it, for errors.
    pub setting: &'static str,
}

impl Repo {
    /// Opens the repository that holds `dir`. It has no remote until [`Repo::use_remote`] gives it one.
    pub fn open(dir: &Path, env: &Env) -> Result<Self> {
        if !dir.is_dir() {
            return Err(
                Error::usage(format!("{} is not a folder", dir.display())).hint("check the path")
            );
        }
        let git = Git::new(dir, env)?;
        let common_dir = git
            .run(&["rev-parse", "--path-format=absolute", "--git-common-dir"])
            .map_err(|error| {
                let mut error = error.with_kind(qrspi_model::ErrorKind::Usage);
                error.message = format!("{} is not in a git repository", dir.display());
                error
                    .hint("go to your project, or name it with -C DIR; `qrspi demo` makes a sample")
            })?;
        let common_dir = PathBuf::from(common_dir);
        let top = git
            .ask(&["rev-parse", "--show-toplevel"])?
            .map(PathBuf::from);
        // The repository that an agent's worktree holds is the agent's own.
        if let Some(owner) = top
            .as_deref()
            .filter(|top| common_dir == top.join(".git"))
            .and_then(worktree_owner)
        {
            return Self::open(&owner, env);
        }
        let is_linked = top
            .as_ref()
            .is_none_or(|top| common_dir != top.join(".git"))
            && git.run(&["rev-parse", "--absolute-git-dir"])?.as_str() != common_dir.as_os_str();
        let home = match (common_dir.parent(), &top) {
            (_, Some(top)) if !is_linked => top.clone(),
            (Some(parent), _) if common_dir.ends_with(".git") => parent.to_owned(),
            // A submodule's git folder is far from its files, and a bare clone has none of its own.
            _ => {
                let files = git.within(&common_dir).ask(&[
                    "config",
                    "--file",
                    "config",
                    "core.worktree",
                ])?;
                files
                    .and_then(|files| common_dir.join(files).canonicalize().ok())
                    .unwrap_or_else(|| common_dir.clone())
            }
        };
        let checkout = top.unwrap_or_else(|| home.clone());
        let state = CloneState::new(common_dir.join("qrspi"));
        let git = git.within(&checkout);
        let git = git.clone().guarded(Guard::new(git, state.watches()));
        let (scopes, config) = list_config(&git)?
            .into_iter()
            .map(|[scope, key, value]| (scope, (key, value)))
            .unzip();
        let options = gix::open::Options::isolated()
            .config_overrides(["core.useReplaceRefs=false"])
            .with_trust(gix::sec::Trust::Full)
            .open_path_as_is(true);
        let objects = options
            .open(&common_dir)
            .context(format_args!("can't open {}", common_dir.display()))?;
        Ok(Self {
            config,
            scopes,
            worktrees: None,
            tags_fetched_at: Mutex::default(),
            git,
            objects: objects.into_sync(),
            common_dir,
            remote: None,
            credentials: None,
            signatures: OnceLock::new(),
            checkout,
            home,
        })
    }

    /// Shares work through the remote `name`; or else through `origin`, or the only remote there is.
    pub fn use_remote(&mut self, name: Option<&str>) -> Result<()> {
        let remotes = self
            .config
            .iter()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"));
        let remotes = Vec::from_iter(remotes.collect::<BTreeSet<_>>());
        self.remote = match (name, &remotes[..]) {
            (Some(name), _) if remotes.contains(&name) => Some(name.to_owned()),
            (Some(name), _) => {
                return Err(Error::usage(format!("there is no remote called {name:?}"))
                    .hint("set `remote` in .qrspi/config.toml to one that `git remote` lists"));
            }
            (None, []) => None,
            (None, [only]) => Some((*only).to_owned()),
            (None, _) if remotes.contains(&"origin") => Some("origin".into()),
            (None, _) => {
                return Err(Error::usage(format!(
                    "can't tell which remote to use: {}",
                    remotes.join(", ")
                ))
                .hint("set `remote` in .qrspi/config.toml"));
            }
        };
        Ok(())
    }

    /// Has git use `login`, in place of the user's credential helpers.
    pub fn use_login(&mut self, login: Login) {
        self.credentials = Some(login);
    }

    /// The remote in use.
    pub fn remote(&self) -> Option<&str> {
        self.remote.as_deref()
    }

    /// The remote's address as git uses it, after `insteadOf`, and then as it is written.
    pub fn remote_urls(&self) -> Result<Vec<String>> {
        let Some(remote) = &self.remote else {
            return Ok(Vec::new());
        };
        let used = self.git.run(&["remote", "get-url", "--", remote])?;
        Ok([used]
            .into_iter()
            .chain(
                self.setting(&format!("remote.{remote}.url"))
                    .map(str::to_owned),
            )
            .collect())
    }

    /// The branch that work lands on, unless the config says otherwise.
    pub fn detect_trunk(&self) -> Result<String> {
        if let Some(remote) = &self.remote {
            let prefix = format!("refs/remotes/{remote}/");
            let known = self
                .git
                .ask(&["symbolic-ref", "--quiet", &format!("{prefix}HEAD")])?;
            if let Some(branch) = known
                .as_ref()
                .and_then(|target| target.strip_prefix(&prefix))
            {
                return Ok(branch.into());
            }
            if let Some(branch) = self.remote_default_branch(remote)? {
                return Ok(branch);
            }
        }
        let branches =
            self.git
                .run(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"])?;
        let usual = self.setting("init.defaultbranch").into_iter();
        let usual = usual
            .chain(["main", "master", "trunk", "develop"])
            .find(|name| branches.lines().any(|b| b == *name));
        let is_layer = |branch: &String| {
            branch
                .split_once('/')
                .is_some_and(|(id, _)| id.parse::<TicketId>().is_ok())
        };
        let current = self
            .git
            .ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])?
            .filter(|branch| !is_layer(branch));
        usual.map(str::to_owned).or(current).ok_or_else(|| {
            Error::usage("can't tell which branch is trunk")
                .hint("set `trunk` in .qrspi/config.toml")
        })
    }

    /// Each of the clone's checkouts, qrspi's own too, after its folder in the git folder.
    pub fn checkouts(&self) -> Vec<(PathBuf, PathBuf)> {
        let entries = fs::read_dir(self.common_dir.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten();
        let linked = entries.filter_map(|entry| {
            let link = fs::read_to_string(entry.path().join("gitdir")).ok()?;
            Some((
                entry.path(),
                entry.path().join(link.trim_end()).parent()?.to_owned(),
            ))
        });
        linked
            .chain([(self.common_dir.clone(), self.home.clone())])
            .collect()
    }

    /// Whether some objects are fetched only when git asks for them, which gix never does.
    pub(crate) fn is_partial(&self) -> bool {
        self.config
            .iter()
            .any(|(key, _)| key.ends_with(".promisor"))
    }

    /// The git program, in the user's checkout.
    pub fn git(&self) -> &Git {
        &self.git
    }

    /// The commits, trees and files. Each thread takes its own.
    pub fn objects(&self) -> Objects<'_> {
        Objects::new(self)
    }

    /// The top of the checkout that qrspi was run in, where config, templates and tickets are read.
    pub fn checkout(&self) -> &Path {
        &self.checkout
    }

    /// The top of the clone's main checkout.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The git folder that all the clone's checkouts share.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// What this clone keeps for itself.
    pub fn state(&self) -> CloneState {
        CloneState::new(self.common_dir.join("qrspi"))
    }
}
