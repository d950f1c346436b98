//! Linear's entry in the registry: where its token is found, and what the config means to it.

use std::sync::Arc;

use qrspi_model::{Error, Result, Tracker};

use super::{API_URL, Auth, Linear, Scope, Settings, Statuses};
use crate::service::{Connection, HostedForge, Service, TrackerConfig, missing_token};

pub(crate) const SERVICE: Service = Service {
    name: "linear",
    forge: None,
    tracker: Some(connect),
};

fn connect(
    connection: &Connection,
    config: &TrackerConfig,
    _: Option<&HostedForge>,
) -> Result<Arc<dyn Tracker>> {
    let config = config.clone();
    let url = config.url.unwrap_or_else(|| API_URL.into());
    let names = config.statuses;
    let usual = Statuses::default();
    let settings = Settings {
        auth: find_auth(connection),
        scope: Scope {
            team: config.team,
            project: config.project,
            label: config.label,
        },
        statuses: Statuses {
            selected: names.selected.unwrap_or(usual.selected),
            design_review: names.design_review.unwrap_or(usual.design_review),
            plan_review: names.plan_review.unwrap_or(usual.plan_review),
            code_review: names.code_review.unwrap_or(usual.code_review),
            done: names.done.unwrap_or(usual.done),
        },
        network: connection.network(&url),
        url,
    };
    Ok(Arc::new(Linear::new(settings)?))
}

fn find_auth(connection: &Connection) -> Auth {
    if let Some(key) = connection.token_in(&["LINEAR_API_KEY"]) {
        return Auth::ApiKey(key);
    }
    if let Some(token) = connection.token_in(&["LINEAR_OAUTH_TOKEN"]) {
        return Auth::OAuth(token);
    }
    let error = Error::usage("there is no key for Linear")
        .hint("set LINEAR_API_KEY, or LINEAR_OAUTH_TOKEN");
    Auth::ApiKey(missing_token(error))
}
