//! GitLab's entry in the registry: its host, and where its token is found.

use std::sync::Arc;

use qrspi_model::{Error, Result};

use super::GitLab;
use super::rest::API;
use crate::Settings;
use crate::http::{Reply, Transport};
use crate::remote::Remote;
use crate::service::{
    Connection, ForgeClient, ForgeService, GitLogin, Location, Service, missing_token,
};

pub(crate) const SERVICE: Service = Service {
    name: "gitlab",
    forge: Some(ForgeService {
        recognize,
        probe_path: "/api/v4/version",
        answers_probe,
        has_subgroups: true,
        connect,
    }),
    tracker: None,
};

fn recognize(remote: &Remote) -> Option<String> {
    (remote.host == "gitlab.com").then(|| "https://gitlab.com".into())
}

/// It tells its version only to those who are logged in.
fn answers_probe(reply: &Reply) -> bool {
    reply.header("x-gitlab-meta").is_some() || reply.json["message"] == "401 Unauthorized"
}

fn connect(connection: &Connection, location: &Location) -> Result<ForgeClient> {
    let Location { url, owner, repo } = location;
    let tokens = connection
        .tokens
        .clone()
        .or_else(|| connection.token_in(&["GITLAB_TOKEN"]));
    let missing =
        || missing_token(Error::usage("there is no token for GitLab").hint(API.login_hint));
    let web = Settings::new(url, owner, repo, ()).web_url()?;
    let gitlab = Arc::new(GitLab {
        transport: Transport::new(API, &web, connection.network(url))?,
        tokens: tokens.clone().unwrap_or_else(missing),
        url: web.as_str().trim_end_matches('/').into(),
        path: format!("{owner}/{repo}"),
        viewer: Default::default(),
        writers: Default::default(),
    });
    let login = tokens.map(|tokens| GitLogin {
        bot: None,
        url: url.clone(),
        tokens,
        setting: "GITLAB_TOKEN",
    });
    Ok(ForgeClient {
        forge: gitlab.clone(),
        concrete: gitlab,
        login,
    })
}
