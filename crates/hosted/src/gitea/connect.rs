//! Gitea's entry in the registry: its hosts, and where its token is found.

use std::sync::Arc;

use qrspi_model::{Error, Result, Tracker};

use super::issues::Issues;
use super::{Gitea, Settings};
use crate::http::Reply;
use crate::remote::Remote;
use crate::service::{
    Connection, ForgeClient, ForgeService, GitLogin, HostedForge, Location, Service, TrackerConfig,
    missing_token,
};

pub(crate) const SERVICE: Service = Service {
    name: "gitea",
    forge: Some(ForgeService {
        recognize,
        probe_path: "/api/v1/version",
        answers_probe,
        has_subgroups: false,
        connect,
    }),
    tracker: Some(connect_issues),
};

fn recognize(remote: &Remote) -> Option<String> {
    match remote.host.as_str() {
        "codeberg.org" | "gitea.com" => Some(remote.web_url()),
        _ => None,
    }
}

/// A server that shows nothing to strangers says so in words of its own.
fn answers_probe(reply: &Reply) -> bool {
    let shows_version = reply.is_success() && reply.json["version"].is_string();
    shows_version || reply.mentions("only signed in user is allowed")
}

fn connect(connection: &Connection, location: &Location) -> Result<ForgeClient> {
    let Location { url, owner, repo } = location;
    let tokens = match &connection.tokens {
        Some(tokens) => Some(tokens.clone()),
        None => connection.token_in(&["GITEA_TOKEN", "FORGEJO_TOKEN"]),
    };
    let auth = tokens.clone().unwrap_or_else(|| {
        let hint =
            format!("make one at {url}/user/settings/applications, and set GITEA_TOKEN to it");
        missing_token(Error::usage("there is no token for Gitea").hint(hint))
    });
    let mut settings = Settings::new(url, owner, repo, auth);
    settings.network = connection.network(url);
    let gitea = Arc::new(Gitea::new(settings)?);
    let login = tokens.map(|tokens| GitLogin {
        bot: None,
        url: url.clone(),
        tokens,
        setting: "GITEA_TOKEN",
    });
    Ok(ForgeClient {
        forge: gitea.clone(),
        concrete: gitea,
        login,
    })
}

fn connect_issues(
    _: &Connection,
    config: &TrackerConfig,
    forge: Option<&HostedForge>,
) -> Result<Arc<dyn Tracker>> {
    let (gitea, label) = config.issues_of("Gitea", forge)?;
    Ok(Arc::new(Issues::new(gitea, label)))
}
