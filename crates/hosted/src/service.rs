//! What passes between the registry and a service: what the service says of itself, what it is
//! given to connect with, and what it gives back.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use qrspi_model::{Cancel, Env, Error, Forge, Result, Secret, TokenSource, Tracker};

use crate::http::{Network, Reply, Warn};
use crate::issue_text::ENTRY_LABEL;
use crate::remote::Remote;

/// A service, as the registry lists it. It may be a forge, a tracker, or both.
pub(crate) struct Service {
    /// Its name in the config, such as `github`.
    pub name: &'static str,
    pub forge: Option<ForgeService>,
    pub tracker: Option<ConnectTracker>,
}

/// How to recognise a forge, and connect to it.
pub(crate) struct ForgeService {
    /// The forge's web address, if the remote's host is known to run this forge.
    pub recognize: fn(&Remote) -> Option<String>,
    /// A path that such a server answers without a login.
    pub probe_path: &'static str,
    /// Whether a reply to that path comes from such a server.
    pub answers_probe: fn(&Reply) -> bool,
    /// Whether a repository's owner may be a path of several groups.
    pub has_subgroups: bool,
    pub connect: fn(&Connection, &Location) -> Result<ForgeClient>,
}

/// Makes a tracker's client. A tracker that is part of a forge shares that forge's client.
pub(crate) type ConnectTracker =
    fn(&Connection, &TrackerConfig, Option<&HostedForge>) -> Result<Arc<dyn Tracker>>;

/// Where a repository is.
pub(crate) struct Location {
    /// The server's web address, with a scheme and no slash at the end.
    pub url: String,
    pub owner: String,
    pub repo: String,
}

/// What connecting to a forge gives.
pub(crate) struct ForgeClient {
    pub forge: Arc<dyn Forge>,
    /// The same client, for the service's own tracker to downcast.
    pub concrete: Arc<dyn Any + Send + Sync>,
    pub login: Option<GitLogin>,
}

/// What every service is given by the program that connects to it.
#[derive(Clone)]
pub struct Connection {
    /// Where tokens and proxies are looked up. Any program that is run sees only this.
    pub env: Env,
    /// The forge's token, in place of any in `env`. It is never sent to another service.
    pub tokens: Option<Arc<dyn TokenSource>>,
    /// PEM files with authorities to trust, besides the system's.
    pub certificate_files: Vec<PathBuf>,
    /// How long a silent service is waited for, by a program that can do without it.
    pub give_up_after: Option<std::time::Duration>,
    /// Ends a wait or a read.
    pub cancel: Cancel,
    /// Receives warnings, such as that a rate limit is being waited out.
    pub warn: Warn,
}

/// The config's values for the forge.
#[derive(Clone, Debug, Default)]
pub struct ForgeConfig {
    /// The service's name. Without it, the remote's host decides.
    pub name: Option<String>,
    /// The address of a self-hosted server.
    pub url: Option<String>,
    /// `owner/name`, where the remote's address does not say.
    pub repository: Option<String>,
    /// The git remote's addresses, as used and as written. Empty if there is no remote.
    pub remote_urls: Vec<String>,
}

/// The config's values for the tracker. Each service uses those that mean something to it.
#[derive(Clone, Debug, Default)]
pub struct TrackerConfig {
    /// The service's name.
    pub name: String,
    /// The address of its API, where that is not the usual one.
    pub url: Option<String>,
    /// The team whose tickets are in scope.
    pub team: Option<String>,
    /// The project whose tickets are in scope.
    pub project: Option<String>,
    /// The label that puts a ticket in scope.
    pub label: Option<String>,
    /// The filter that Jira's tickets in scope pass.
    pub jql: Option<String>,
    /// The tracker's names for the statuses.
    pub statuses: StatusNames,
    /// The file that these values are set in, for errors.
    pub file: String,
}

/// A tracker's names for the statuses that qrspi reads and sets. `None` means the usual name.
#[derive(Clone, Debug, Default)]
pub struct StatusNames {
    /// Work may begin.
    pub selected: Option<String>,
    /// The design is in review.
    pub design_review: Option<String>,
    /// The plan is in review.
    pub plan_review: Option<String>,
    /// The code is in review.
    pub code_review: Option<String>,
    /// Everything has landed.
    pub done: Option<String>,
    /// It is not wanted any more.
    pub cancelled: Option<String>,
}

/// A repository on a hosted forge, and the client for it.
#[derive(Clone)]
pub struct HostedForge {
    /// The service's name.
    pub name: &'static str,
    /// The repository's web page.
    pub url: String,
    /// The client.
    pub forge: Arc<dyn Forge>,
    /// How git logs in to the server, if a token was found.
    pub login: Option<GitLogin>,
    pub(crate) concrete: Arc<dyn Any + Send + Sync>,
}

impl TrackerConfig {
    /// The client of the forge whose issues are the tracker, and the label that selects one.
    pub(crate) fn issues_of<F: Any + Send + Sync>(
        &self,
        name: &str,
        forge: Option<&HostedForge>,
    ) -> Result<(Arc<F>, &str)> {
        let Some(Ok(client)) = forge.map(|forge| forge.concrete.clone().downcast()) else {
            let file = &self.file;
            let message = format!(
                "{file}: {name}'s issues can be the tracker only where {name} is the forge"
            );
            return Err(Error::usage(message).hint("change `tracker.kind` or `forge.kind`"));
        };
        Ok((client, self.label.as_deref().unwrap_or(ENTRY_LABEL)))
    }
}

/// A forge's token, for git to use too.
#[derive(Clone)]
pub struct GitLogin {
    /// The start of the addresses that it is for.
    pub url: String,
    /// Where it comes from.
    pub tokens: Arc<dyn TokenSource>,
    /// Where the user sets it, for errors.
    pub setting: &'static str,
    /// Gives the name and address under which a bot's token commits.
    pub bot: Option<FindBot>,
}

type FindBot = Arc<dyn Fn() -> Result<(String, String)> + Send + Sync>;

impl Connection {
    /// The value of the first of the variables `names` that is set.
    fn first_set(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.env.get(name))
    }

    /// The token in the first of the variables `names` that is set.
    pub(crate) fn token_in(&self, names: &[&str]) -> Option<Arc<dyn TokenSource>> {
        let token = self.first_set(names)?;
        Some(Arc::new(Secret::new(token.trim())))
    }

    /// How to reach the server at `url`, with the proxy that the environment names for it.
    pub(crate) fn network(&self, url: &str) -> Network {
        let proxy_variables = if url.starts_with("http://") {
            ["http_proxy", "HTTP_PROXY", "ALL_PROXY", "all_proxy"]
        } else {
            ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]
        };
        Network {
            proxy: self.first_set(&proxy_variables).map(str::to_owned),
            no_proxy: self.first_set(&["NO_PROXY", "no_proxy"]).map(str::to_owned),
            certificate_files: self.certificate_files.clone(),
            warn: self.warn.clone(),
            cancel: self.cancel.clone(),
            give_up_after: self.give_up_after,
            ..Network::default()
        }
    }
}

/// Stands for a token that was not found, and fails with `error` only when it is asked for.
/// Commands that never reach the service then work without one.
pub(crate) fn missing_token(error: Error) -> Arc<dyn TokenSource> {
    struct Missing(Error);

    impl TokenSource for Missing {
        fn token(&self) -> Result<Secret> {
            Err(self.0.clone())
        }
    }

    Arc::new(Missing(error))
}
