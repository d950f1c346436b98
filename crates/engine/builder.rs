//! Puts an [`Engine`] together.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use qrspi_agent::Secrets;
use qrspi_git::Repo;
use qrspi_local::LocalForge;
use qrspi_model::{
    Agent, AgentKind, Cancel, Env, Event, Events, Forge, Policy, Result, TokenSource, Tracker,
};

use crate::known_secrets::KnownSecrets;
use crate::{Config, Engine, confinement, templates, wiring};

/// An [`Engine`] to be. Whatever is not set comes from the repository's config.
#[must_use]
pub struct Builder {
    dir: PathBuf,
    pub(crate) env: Env,
    config: Option<Config>,
    forge: Option<Arc<dyn Forge>>,
    tracker: Option<Arc<dyn Tracker>>,
    agent: Option<Arc<dyn Agent>>,
    pipeline: Option<String>,
    project: Option<Option<String>>,
    settle: bool,
    pub(crate) tokens: Option<Arc<dyn TokenSource>>,
    pub(crate) events: Events,
    pub(crate) cancel: Cancel,
}

impl Engine {
    /// The engine for the repository that holds `dir`, as its config has it, with no listener for events.
    pub fn from_config(dir: impl Into<PathBuf>, env: Env) -> Result<Self> {
        Self::builder(dir, env).build()
    }

    /// Starts on an engine for the repository that holds `dir`. It, and the programs that it runs, see only `env`.
    pub fn builder(dir: impl Into<PathBuf>, env: Env) -> Builder {
        let (config, forge, tracker, agent, pipeline, project, settle, tokens, cancel) =
            Default::default();
        Builder {
            dir: dir.into(),
            env,
            config,
            forge,
            tracker,
            agent,
            pipeline,
            project,
            settle,
            tokens,
            events: Arc::new(drop),
            cancel,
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

    /// Begins new tickets with the pipeline called `name`, whatever their labels and the config say.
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

    /// Stops work, and kills any agent, when `cancel` is raised.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Checks the config and templates, and makes the engine. Nothing is written.
    pub fn build(self) -> Result<Engine> {
        let mut repo = Repo::open(&self.dir, &self.env)?;
        let mut config = self
            .config
            .clone()
            .map_or_else(|| Config::load(repo.checkout()), Config::checked)?;
        self.project
            .iter()
            .for_each(|project| config.tracker.project.clone_from(project));
        let (templates, pipelines) = templates::load(repo.checkout(), config.agent.kind())?;
        repo.use_remote(config.remote.as_deref())?;
        let remote_urls = repo.remote_urls()?;

        confinement::place_worktrees(&mut repo, &self.env, &config)?;

        let mut secrets = Secrets::new(&self.env, &config.not_secret);
        secrets.add_git_settings(repo.settings());
        let secrets_in_settings = secrets.clone();
        let events = self.events.clone();
        let host = wiring::Host {
            env: self.env.clone(),
            tokens: self.tokens.clone(),
            warn: Arc::new(move |detail| {
                events(Event::Warning {
                    ticket: None,
                    detail,
                })
            }),
            cancel: self.cancel.clone(),
        };
        let hosted = if self.forge.is_none() {
            wiring::hosted_forge(&host, &config, &remote_urls)?
        } else {
            None
        };
        if let Some(login) = hosted.as_ref().and_then(|hosted| hosted.login.clone()) {
            secrets.add_source(login.tokens.clone());
            repo.use_login(login);
        }
        let repo = Arc::new(repo);
        let tracker = self.tracker.clone().map_or_else(
            || wiring::tracker(&host, &config, &repo, hosted.as_ref()),
            Ok,
        )?;
        let launcher = Arc::new(confinement::launcher(
            &self.env,
            &config,
            &repo,
            remote_urls,
            &secrets_in_settings,
        )?);
        let secrets =
            KnownSecrets::new(secrets, repo.clone(), self.env.clone(), config.copy.clone());
        let agent = |kind| {
            (
                kind,
                self.agent
                    .clone()
                    .unwrap_or_else(|| wiring::agent(kind, &config, &repo, launcher.clone())),
            )
        };
        let forge = self
            .forge
            .or(hosted.as_ref().map(|hosted| hosted.forge.clone()));
        let engine = Engine {
            forge: forge.unwrap_or_else(|| Arc::new(LocalForge::new(repo.clone()))),
            hosted: hosted.map(|hosted| (hosted.kind, hosted.url)),
            agents: [AgentKind::Claude, AgentKind::Codex, AgentKind::Command]
                .map(agent)
                .into(),
            policy: Policy {
                settle_seconds: if self.settle {
                    config.watch.settle().as_secs()
                } else {
                    0
                },
                ..config.policy()
            },
            chosen_pipeline: self.pipeline,
            trunk: OnceLock::new(),
            project_seen: OnceLock::new(),
            landing: Mutex::new(()),
            has_hosts_agent: self.agent.is_some(),
            run_spend: Mutex::default(),
            env: self.env,
            events: self.events,
            cancel: self.cancel,
            repo,
            tracker,
            config,
            pipelines,
            templates,
            launcher,
            secrets,
        };
        engine
            .chosen_pipeline
            .iter()
            .chain(&engine.config.pipeline)
            .try_for_each(|name| engine.pipeline(name).map(drop))?;
        Ok(engine)
    }
}
