//! Picks the forge, tracker and agent that a config names.

#[cfg(feature = "hosted")]
mod hosted;

use std::sync::Arc;
use std::time::Duration;

use qrspi_agent::{AgentProgram, ClaudeAgent, CodexAgent, CommandAgent, Launcher};
use qrspi_git::{Login, Repo};
use qrspi_local::{CommandTracker, LocalTracker};
use qrspi_model::{Agent, AgentKind, Error, Forge, Result, Tracker};

#[cfg(feature = "hosted")]
pub(crate) use self::hosted::hosted_forge;
use crate::config::{CONFIG_PATH, ForgeKind, TrackerKind};
use crate::{Builder, Config};

const TRACKER_TIMEOUT: Duration = Duration::from_secs(120);

/// A forge on a server.
pub(crate) struct Hosted {
    pub kind: ForgeKind,
    /// The repository's web page.
    pub url: String,
    pub forge: Arc<dyn Forge>,
    /// Its issues as a tracker, where qrspi can use them so.
    pub issues: Option<Arc<dyn Tracker>>,
    /// The forge's token for git, if there is one.
    pub login: Option<Login>,
}

/// With no way to tell a hosted forge's address, a remote is not taken for a plain one unless the config says so.
#[cfg(not(feature = "hosted"))]
pub(crate) fn hosted_forge(
    _: &Builder,
    config: &Config,
    urls: &[String],
) -> Result<Option<Hosted>> {
    match config.forge.kind {
        Some(ForgeKind::Local) => Ok(None),
        None if urls.is_empty() => Ok(None),
        _ => Err(Error::usage("this build of qrspi has no hosted forges")
            .hint("enable its `hosted` feature, give it a forge of your own, or set `forge.kind = \"local\"`")),
    }
}

pub(crate) fn tracker(
    builder: &Builder,
    config: &Config,
    repo: &Arc<Repo>,
    hosted: Option<&Hosted>,
) -> Result<Arc<dyn Tracker>> {
    let unfit = |why: &str, hint: &str| Error::usage(format!("{CONFIG_PATH}: {why}")).hint(hint);
    match config.tracker.kind {
        TrackerKind::Local => Ok(Arc::new(LocalTracker::new(repo.clone()))),
        TrackerKind::Command if config.tracker.command.is_empty() => Err(unfit(
            "the tracker has no `command`",
            "set it under [tracker], like [\"./my-tracker\"]",
        )),
        TrackerKind::Command => Ok(Arc::new(CommandTracker {
            command: config.tracker.command.clone(),
            dir: repo.checkout().into(),
            env: builder.env.clone(),
            timeout: TRACKER_TIMEOUT,
            cancel: builder.cancel.clone(),
        })),
        TrackerKind::Github => hosted
            .and_then(|hosted| hosted.issues.clone())
            .ok_or_else(|| {
                unfit(
                    "GitHub's issues can be the tracker only where GitHub is the forge",
                    "change `tracker.kind` or `forge.kind`",
                )
            }),
        #[cfg(feature = "hosted")]
        TrackerKind::Linear => hosted::linear(builder, config),
        #[cfg(not(feature = "hosted"))]
        TrackerKind::Linear => Err(unfit(
            "this build of qrspi has no Linear",
            "enable its `hosted` feature",
        )),
    }
}

pub(crate) fn agent(
    kind: AgentKind,
    config: &Config,
    repo: &Repo,
    launcher: Arc<Launcher>,
) -> Arc<dyn Agent> {
    // The config's command is that of its own kind of agent. Where a pipeline names another, that has its usual
    // program.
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
        AgentKind::Codex => Arc::new(CodexAgent::new(program)),
        AgentKind::Claude => Arc::new(ClaudeAgent(program)),
    }
}
