//! Puts an [`Engine`] together.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use qrspi_agent::{Launcher, Secrets};
use qrspi_git::{Repo, Trunk, network_host};
use qrspi_local::LocalForge;
use qrspi_model::{Agent, AgentKind, Cancel, Env, Event, Forge, Result, TokenSource, Tracker};

use super::misplaced;
use super::wiring::{self, Host, Hosted};
use crate::config::{Config, Project};
use crate::engine::Engine;
use crate::reporter::{Listener, Reporter, Warnings};
use crate::services::{Hosting, Services};
use crate::task::{Agents, KnownSecrets, Runner, confinement};

/// This is a little longer than GitHub works on one query.
const READERS_PATIENCE: Duration = Duration::from_secs(12);

/// Puts an [`Engine`] together. Whatever is not set comes from the repository's config.
#[must_use]
pub struct Builder {
    dir: PathBuf,
    env: Env,
    config: Option<Config>,
    forge: Option<Arc<dyn Forge>>,
    tracker: Option<Arc<dyn Tracker>>,
    agent: Option<Arc<dyn Agent>>,
    pipeline: Option<String>,
    /// The tracker's project, if the host has chosen one or has chosen all.
    project: Option<Option<String>>,
    hidden: Vec<PathBuf>,
    settle: bool,
    allows_offline: bool,
    tokens: Option<Arc<dyn TokenSource>>,
    events: Listener,
    cancel: Cancel,
}

impl Engine {
    /// The engine for the repository that holds `dir`, as its config has it, with no listener for
    /// events.
    pub fn from_config(dir: impl Into<PathBuf>, env: Env) -> Result<Self> {
        Self::builder(dir, env).build()
    }

    /// Starts to build an engine for the repository that holds `dir`. It, and the programs that it
    /// runs, see only `env`.
    pub fn builder(dir: impl Into<PathBuf>, env: Env) -> Builder {
        Builder {
            dir: dir.into(),
            env,
            config: None,
            forge: None,
            tracker: None,
            agent: None,
            pipeline: None,
            project: None,
            hidden: Vec::new(),
            settle: false,
            allows_offline: false,
            tokens: None,
            events: Arc::new(drop),
            cancel: Cancel::default(),
        }
    }
}

impl Builder {
    /// Uses `config`, and not the repository's file.
    pub fn config(self, config: Config) -> Self {
        Self {
            config: Some(config),
            ..self
        }
    }

    /// Uses a forge of the host's own.
    pub fn forge(self, forge: Arc<dyn Forge>) -> Self {
        Self {
            forge: Some(forge),
            ..self
        }
    }

    /// Uses a tracker of the host's own.
    pub fn tracker(self, tracker: Arc<dyn Tracker>) -> Self {
        Self {
            tracker: Some(tracker),
            ..self
        }
    }

    /// Begins new tickets with the pipeline called `name`, whatever their labels and the config
    /// say.
    pub fn pipeline(self, name: impl Into<String>) -> Self {
        Self {
            pipeline: Some(name.into()),
            ..self
        }
    }

    /// Takes new tickets from `project`, or with `None` from all, whatever the config says.
    pub fn project(self, project: Option<String>) -> Self {
        Self {
            project: Some(project),
            ..self
        }
    }

    /// Lets a burst of comments settle, for the config's `watch.settle`, before it is answered.
    pub fn settling(self) -> Self {
        Self {
            settle: true,
            ..self
        }
    }

    /// Makes an engine for reading only. If the remote or the forge can't be reached, or another
    /// process is fetching, it shows what the clone has, and warns of how old that is.
    pub fn reading(self) -> Self {
        Self {
            allows_offline: true,
            ..self
        }
    }

    /// Hides a file or folder from agents, besides those in the config's `sandbox.hide`.
    pub fn hide(mut self, path: impl Into<PathBuf>) -> Self {
        self.hidden.push(path.into());
        self
    }

    /// Uses an agent of the host's own, for every step.
    pub fn agent(self, agent: Arc<dyn Agent>) -> Self {
        Self {
            agent: Some(agent),
            ..self
        }
    }

    /// Takes the hosted forge's token from `tokens`, and not from the environment.
    pub fn tokens(self, tokens: Arc<dyn TokenSource>) -> Self {
        Self {
            tokens: Some(tokens),
            ..self
        }
    }

    /// Tells `listener` what happens, from whichever thread it happens on.
    pub fn events(self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            events: Arc::new(listener),
            ..self
        }
    }

    /// Stops work, and kills any agent, when `cancel` is cancelled.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Checks the config and templates, and makes the engine. Nothing is written.
    pub fn build(self) -> Result<Engine> {
        let mut repo = Repo::open(&self.dir, &self.env)?;
        misplaced::refuse(&repo, &self.dir)?;
        let project = Arc::new(self.load_project(&repo)?);
        let config = &project.config;
        let reporter = Reporter::new(repo.checkout(), self.events.clone());
        let host = self.host(&repo, reporter.clone());

        repo.use_remote(config.remote.as_deref())?;
        repo.limit_network(config.git_timeout(), self.cancel.clone());
        if self.allows_offline {
            repo.allow_offline();
        }
        let remote_urls = repo.remote_urls()?;
        confinement::place_worktrees(&mut repo, &self.env, config)?;
        let hosted = match self.forge {
            Some(_) => None,
            None => wiring::hosted_forge(&host, config, &remote_urls)?,
        };

        let mut secrets = Secrets::new(&self.env, &config.not_secret);
        secrets.add_git_settings(repo.settings());
        // The launcher does without the forge's token, since asking for that may cost a request.
        let secrets_in_settings = secrets.clone();
        if let Some(login) = hosted.as_ref().and_then(|hosted| hosted.login.clone()) {
            secrets.add_source(login.tokens.clone());
            repo.use_login(login);
        }

        let repo = Arc::new(repo);
        let services = self.services(&host, config, &repo, &remote_urls, hosted)?;
        let launcher =
            confinement::launcher(&self.env, config, &repo, remote_urls, &secrets_in_settings)?;
        let launcher = Arc::new(launcher);
        let runner = Runner {
            agents: self.agents(config, &repo, &launcher),
            secrets: KnownSecrets::new(
                secrets,
                repo.clone(),
                self.env.clone(),
                config.copy.clone(),
            ),
            repo,
            has_local_forge: services.has_local_forge,
            project: project.clone(),
            env: self.env,
            launcher,
            reporter: reporter.clone(),
            cancel: self.cancel,
            run_spend: Mutex::default(),
            day: Mutex::default(),
        };
        Ok(Engine {
            project,
            services,
            runner,
            reporter,
            first_trunk: OnceLock::new(),
            tracker_project_seen: OnceLock::new(),
            warnings: Warnings::default(),
        })
    }

    fn load_project(&self, repo: &Repo) -> Result<Project> {
        let mut config = match self.config.clone() {
            Some(config) => config.checked()?,
            None => Config::load(repo.checkout())?,
        };
        config.sandbox.hide.extend(self.hidden.iter().cloned());
        if let Some(chosen) = &self.project {
            config.tracker.project.clone_from(chosen);
        }
        let mut project = Project::load(repo.checkout(), config, self.pipeline.clone())?;
        if self.settle {
            project.policy.settle_seconds = project.config.watch.settle().as_secs();
        }
        Ok(project)
    }

    fn host(&self, repo: &Repo, reporter: Reporter) -> Host {
        Host {
            env: self.env.clone(),
            tokens: self.tokens.clone(),
            certificate_files: repo.certificate_files(),
            warn: Arc::new(move |detail| reporter.warn_all(detail)),
            cancel: self.cancel.clone(),
            give_up_after: self.allows_offline.then_some(READERS_PATIENCE),
        }
    }

    fn services(
        &self,
        host: &Host,
        config: &Config,
        repo: &Arc<Repo>,
        remote_urls: &[String],
        hosted: Option<Hosted>,
    ) -> Result<Services> {
        let trunk = Arc::new(Trunk::new(config.trunk.clone()));
        let is_guess = self.forge.is_none() && hosted.is_none() && config.forge.kind.is_none();
        let tracker = match &self.tracker {
            Some(tracker) => tracker.clone(),
            None => wiring::tracker(host, config, repo, &trunk, hosted.as_ref())?,
        };
        let forge = match (&self.forge, &hosted) {
            (Some(forge), _) => forge.clone(),
            (None, Some(hosted)) => hosted.forge.clone(),
            (None, None) => Arc::new(LocalForge::new(repo.clone())),
        };
        Ok(Services {
            repo: repo.clone(),
            forge,
            has_local_forge: self.forge.is_none() && hosted.is_none(),
            hosting: hosted.map(|hosted| Hosting {
                kind: hosted.kind,
                url: hosted.url,
            }),
            tracker,
            trunk,
            unknown_host: remote_urls
                .first()
                .filter(|_| is_guess)
                .and_then(|url| network_host(url)),
        })
    }

    fn agents(&self, config: &Config, repo: &Repo, launcher: &Arc<Launcher>) -> Agents {
        if let Some(agent) = &self.agent {
            return Agents::Hosts(agent.clone());
        }
        let kinds = [
            AgentKind::Claude,
            AgentKind::Codex,
            AgentKind::Acp,
            AgentKind::Command,
        ];
        let agents = kinds.map(|kind| (kind, wiring::agent(kind, config, repo, launcher.clone())));
        Agents::BuiltIn(agents.into())
    }
}
