//! Jira's entry in the registry: where its login is found, and what the config means to it.

use std::sync::{Arc, OnceLock};

use qrspi_model::{Error, Result, Tracker};

use super::rest::API;
use super::{Jira, Login};
use crate::http::Transport;
use crate::service::{Connection, HostedForge, Service, TrackerConfig, missing_token};
use crate::settings::{parse_web_url, with_scheme};

pub(crate) const SERVICE: Service = Service {
    name: "jira",
    forge: None,
    tracker: Some(connect),
};

fn connect(
    connection: &Connection,
    config: &TrackerConfig,
    _: Option<&HostedForge>,
) -> Result<Arc<dyn Tracker>> {
    let site = config
        .url
        .as_deref()
        .map(|it| with_scheme(it.trim().trim_end_matches('/')));
    let url = site.and_then(|site| parse_web_url(&format!("{site}/")));
    let url = url.filter(|url| url.username().is_empty()).ok_or_else(|| {
        Error::usage(format!("{}: Jira needs its address", config.file))
            .hint("set `tracker.url`, like \"https://acme.atlassian.net\"")
    })?;
    let email = connection
        .env
        .get("JIRA_EMAIL")
        .map(|it| it.trim().to_owned());
    let lacks_email = email.is_none()
        && url
            .domain()
            .is_some_and(|it| it.ends_with(".atlassian.net"));
    let token = connection
        .token_in(&["JIRA_API_TOKEN"])
        .filter(|_| !lacks_email);
    let missing = || missing_token(Error::usage("there is no login for Jira").hint(API.login_hint));
    Ok(Arc::new(Jira {
        transport: Transport::new(API, &url, connection.network(url.as_str()))?,
        login: Login {
            email,
            token: token.unwrap_or_else(missing),
        },
        url,
        config: config.clone(),
        account: OnceLock::new(),
    }))
}
