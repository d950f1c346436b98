//! Picks the forge, tracker and agent that a config names.

#[cfg_attr(not(feature = "hosted"), path = "no_hosted.rs")]
mod hosted;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use qrspi_agent::{AcpAgent, AgentProgram, ClaudeAgent, CodexAgent, CommandAgent, Launcher};
use qrspi_git::{Login, Repo, Trunk};
use qrspi_local::{CommandTracker, LocalTracker, StatusWords};
use qrspi_model::{Agent, AgentKind, Cancel, Env, Error, Forge, Result, TokenSource, Tracker};

pub(crate) use self::hosted::{hosted_forge, identify_forge};
use crate::config::Config;
use crate::config::{CONFIG_PATH, ForgeKind, TrackerKind};

const TRACKER_TIMEOUT: Duration = Duration::from_secs(120);

/// What the program that runs the engine gives to a forge or a tracker.
#[cfg_attr(
    not(feature = "hosted"),
    expect(dead_code, reason = "only a hosted service takes a token, or warns")
)]
pub(crate) struct Host {
    pub env: Env,
    /// The hosted forge's token, in place of any in `env`.
    pub tokens: Option<Arc<dyn TokenSource>>,
    /// The files with more authorities to trust.
    pub certificate_files: Vec<PathBuf>,
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
    pub cancel: Cancel,
    /// How long a silent service is waited for, by an engine that only reads.
    pub give_up_after: Option<std::time::Duration>,
}

/// A forge on a server.
pub(crate) struct Hosted {
    pub kind: ForgeKind,
    /// The repository's web page.
    pub url: String,
    pub forge: Arc<dyn Forge>,
    /// The forge's token for git, if there is one.
    pub login: Option<Login>,
    /// The forge as the registry gave it, for a tracker that is part of it.
    #[cfg(feature = "hosted")]
    service: qrspi_hosted::HostedForge,
}

pub(crate) fn tracker(
    host: &Host,
    config: &Config,
    repo: &Arc<Repo>,
    trunk: &Arc<Trunk>,
    hosted: Option<&Hosted>,
) -> Result<Arc<dyn Tracker>> {
    match config.tracker.kind {
        TrackerKind::Local => Ok(Arc::new(file_tracker(config, repo, trunk))),
        TrackerKind::Command => command_tracker(host, config, repo),
        TrackerKind::Github => hosted::tracker("github", host, config, hosted),
        TrackerKind::Gitea => hosted::tracker("gitea", host, config, hosted),
        TrackerKind::Jira => hosted::tracker("jira", host, config, hosted),
        TrackerKind::Linear => hosted::tracker("linear", host, config, hosted),
    }
}

fn file_tracker(config: &Config, repo: &Arc<Repo>, trunk: &Arc<Trunk>) -> LocalTracker {
    let names = config.tracker.statuses.clone();
    let statuses = StatusWords {
        selected: names.selected,
        done: names.done,
        cancelled: names.cancelled,
    };
    LocalTracker::new(
        repo.clone(),
        trunk.clone(),
        config.tracker.folder(),
        statuses,
    )
}

fn command_tracker(host: &Host, config: &Config, repo: &Repo) -> Result<Arc<dyn Tracker>> {
    if config.tracker.command.is_empty() {
        let message = format!("{CONFIG_PATH}: the tracker has no `command`");
        return Err(Error::usage(message).hint("set it under [tracker], like [\"./my-tracker\"]"));
    }
    Ok(Arc::new(CommandTracker {
        command: config.tracker.command.clone(),
        dir: repo.checkout().into(),
        env: host.env.clone(),
        timeout: TRACKER_TIMEOUT,
        cancel: host.cancel.clone(),
    }))
}

pub(crate) fn agent(
    kind: AgentKind,
    config: &Config,
    repo: &Repo,
    launcher: Arc<Launcher>,
) -> Arc<dyn Agent> {
    // The config's command is that of its own kind of agent. Where a pipeline names another, that
    // has its usual program.
    let command = if kind == config.agent.kind() {
        config.agent.command.clone()
    } else {
        Vec::new()
    };
    let private = vec![
        repo.checkout().join(".qrspi"),
        repo.home().join(".qrspi"),
        repo.common_dir().into(),
    ];
    let program = AgentProgram {
        launcher,
        command,
        mcp_servers: config.agent.mcp.clone(),
        private,
    };
    match kind {
        AgentKind::Command => Arc::new(CommandAgent(program)),
        AgentKind::Acp => Arc::new(AcpAgent(program)),
        AgentKind::Codex => Arc::new(CodexAgent::new(program)),
        AgentKind::Claude => Arc::new(ClaudeAgent(program)),
    }
}
