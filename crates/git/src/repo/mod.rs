//! A clone: where it is, its settings, and its worktrees.

pub(crate) mod identity;
pub(crate) mod locate;
mod maintenance;
pub(crate) mod settings;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use qrspi_model::{Cancel, Context, Env, Oid, Result, TokenSource};

use self::identity::{CommitSettings, Identity};
use self::locate::{Location, locate};
use crate::clone_state::CloneState;
use crate::limits::Limits;
use crate::program::Git;

/// Tags, by their full names.
pub type Tags = BTreeMap<String, Oid>;

/// A clone, and the remote that it shares its work through.
pub struct Repo {
    pub(crate) git: Git,
    pub(crate) gix: gix::ThreadSafeRepository,
    pub(crate) remote: Option<String>,
    pub(crate) login: Option<Login>,
    pub(crate) limits: Limits,
    /// The tags as they were last fetched, and the tip of trunk at that time.
    pub(crate) tags: Mutex<Option<(Oid, Arc<Tags>)>>,
    /// The shared refs that this process has pushed, or found in the archive, since its last fetch.
    pub(crate) seen_since_fetch: Mutex<BTreeSet<String>>,
    location: Location,
    /// Each key and value of git's settings, as they were when the clone was opened.
    settings: Vec<(String, String)>,
    /// The scope of each of `settings`, such as `global`.
    scopes: Vec<String>,
    /// The files that `settings` come from, by their paths from the checkout.
    setting_files: BTreeSet<String>,
    /// Read on first use, since a command that only reads needs no identity.
    commit_settings: OnceLock<CommitSettings>,
    /// The folder of this clone's worktrees, once one is chosen.
    worktrees: Option<PathBuf>,
}

/// A forge's token, for git.
#[derive(Clone)]
pub struct Login {
    /// The start of the addresses that the token is for.
    pub url: String,
    /// Where the token comes from.
    pub tokens: Arc<dyn TokenSource>,
    /// Where the user sets the token, for errors.
    pub setting: &'static str,
    /// Gives the name and address of the token's bot, which commits if git has no user.
    pub bot: Option<FindBot>,
}

type FindBot = Arc<dyn Fn() -> Result<(String, String)> + Send + Sync>;

impl Repo {
    /// Opens the repository that holds `dir`. It has no remote until [`Repo::use_remote`] gives it
    /// one.
    pub fn open(dir: &Path, env: &Env) -> Result<Self> {
        let (location, git) = locate(dir, env)?;
        let state = CloneState::new(&location.common_dir);
        let git = git.guarded(state.settings_snapshots());

        let mut settings = Vec::new();
        let mut scopes = Vec::new();
        let mut setting_files = BTreeSet::new();
        for setting in git.list_settings()? {
            setting_files.extend(setting.file);
            settings.push((setting.key, setting.value));
            scopes.push(setting.scope);
        }
        Ok(Self {
            git,
            gix: open_with_gix(&location.common_dir)?,
            remote: None,
            login: None,
            limits: Limits::new(Duration::from_secs(300), Cancel::default()),
            tags: Mutex::default(),
            seen_since_fetch: Mutex::default(),
            location,
            settings,
            scopes,
            setting_files,
            commit_settings: OnceLock::new(),
            worktrees: None,
        })
    }

    /// The git program, in the user's checkout.
    pub fn git(&self) -> &Git {
        &self.git
    }

    /// The top of the checkout that qrspi was run in, where config, templates and tickets are read.
    pub fn checkout(&self) -> &Path {
        &self.location.checkout
    }

    /// The top of the clone's main checkout.
    pub fn home(&self) -> &Path {
        &self.location.home
    }

    /// The git folder that all the clone's checkouts share.
    pub fn common_dir(&self) -> &Path {
        &self.location.common_dir
    }

    /// What this clone keeps for itself.
    pub fn state(&self) -> CloneState {
        CloneState::new(self.common_dir())
    }

    /// The git folder and the top of each of the clone's checkouts. The main one comes last.
    pub fn checkouts(&self) -> Vec<(PathBuf, PathBuf)> {
        let mut checkouts = Vec::new();
        if let Ok(entries) = fs::read_dir(self.common_dir().join("worktrees")) {
            for git_dir in entries.flatten().map(|entry| entry.path()) {
                if let Some(top) = linked_checkout(&git_dir) {
                    checkouts.push((git_dir, top));
                }
            }
        }
        checkouts.push((self.common_dir().to_owned(), self.home().to_owned()));
        checkouts
    }

    /// Who the user is to git.
    pub fn identity(&self) -> Result<Identity> {
        let author = &self.commit_settings()?.author;
        Ok(Identity {
            name: author.name.to_string(),
            email: author.email.to_string(),
        })
    }

    /// Whether the user's commits are signed.
    pub fn signs_commits(&self) -> bool {
        self.commit_settings().is_ok_and(|it| it.should_sign)
    }

    pub(crate) fn commit_settings(&self) -> Result<&CommitSettings> {
        if let Some(settings) = self.commit_settings.get() {
            return Ok(settings);
        }
        let mut git = self.git.clone();
        let has_user = self.setting("user.email").or(git.var("EMAIL")).is_some();
        if let Some(find_bot) = self.login.as_ref().and_then(|it| it.bot.as_ref())
            && !has_user
        {
            let (name, email) = find_bot()?;
            git = git
                .with_config("user.name", &name)
                .with_config("user.email", &email);
        }
        let settings = CommitSettings::read(&git, self.setting("commit.gpgsign"))?;
        Ok(self.commit_settings.get_or_init(|| settings))
    }
}

fn open_with_gix(common_dir: &Path) -> Result<gix::ThreadSafeRepository> {
    let repository = gix::open::Options::isolated()
        .config_overrides(["core.useReplaceRefs=false"])
        .with_trust(gix::sec::Trust::Full)
        .open_path_as_is(true)
        .open(common_dir)
        .context(format_args!("can't open {}", common_dir.display()))?;
    Ok(repository.into_sync())
}

/// The top of the linked checkout whose git folder is `git_dir`.
fn linked_checkout(git_dir: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(git_dir.join("gitdir")).ok()?;
    let dot_git = git_dir.join(link.trim_end());
    dot_git.parent().map(Path::to_owned)
}
