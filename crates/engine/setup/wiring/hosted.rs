//! Maps the config to what the registry of hosted services takes, and its answer back.

use std::sync::Arc;

use qrspi_git::Login;
use qrspi_hosted::{Connection, ForgeConfig, StatusNames, TrackerConfig, registry};
use qrspi_model::{Context, Result, Tracker};
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};

use super::{Host, Hosted};
use crate::config::Config;
use crate::config::{CONFIG_PATH, ForgeKind};

/// The hosted forge that the config names, or that the remote's host is known to run.
///
/// `remote_urls` are the remote's addresses, as used and as written.
pub(crate) fn hosted_forge(
    host: &Host,
    config: &Config,
    remote_urls: &[String],
) -> Result<Option<Hosted>> {
    let name = match config.forge.kind {
        Some(ForgeKind::Local) => return Ok(None),
        kind => kind.map(ForgeKind::name),
    };
    let config = ForgeConfig {
        name: name.map(str::to_owned),
        url: config.forge.url.clone(),
        repository: config.forge.repository.clone(),
        remote_urls: remote_urls.to_vec(),
    };
    let Some(found) = registry::connect_forge(&connection(host), &config)? else {
        return Ok(None);
    };
    let kind = kind_of(found.name)?;
    let login = found.login.clone().map(|login| Login {
        url: login.url,
        tokens: login.tokens,
        setting: login.setting,
        bot: login.bot,
    });
    Ok(Some(Hosted {
        kind,
        url: found.url.clone(),
        forge: found.forge.clone(),
        login,
        service: found,
    }))
}

/// The forge that the remote's server says it is. No token is sent.
pub(crate) fn identify_forge(host: &Host, remote_urls: &[String]) -> Result<Option<ForgeKind>> {
    let name = registry::identify_forge(&connection(host), remote_urls)?;
    name.map(kind_of).transpose()
}

/// A service's name is its kind as the config writes it.
fn kind_of(name: &str) -> Result<ForgeKind> {
    ForgeKind::deserialize(StrDeserializer::<value::Error>::new(name))
        .context("the config has no kind for this forge")
}

/// The tracker of the service called `name`.
pub(super) fn tracker(
    name: &str,
    host: &Host,
    config: &Config,
    hosted: Option<&Hosted>,
) -> Result<Arc<dyn Tracker>> {
    let tracker = config.tracker.clone();
    let config = TrackerConfig {
        name: name.into(),
        url: tracker.url,
        team: tracker.team,
        project: tracker.project,
        label: tracker.label,
        jql: tracker.jql,
        statuses: StatusNames {
            selected: tracker.statuses.selected,
            design_review: tracker.statuses.design_review,
            plan_review: tracker.statuses.plan_review,
            code_review: tracker.statuses.code_review,
            done: tracker.statuses.done,
            cancelled: tracker.statuses.cancelled,
        },
        file: CONFIG_PATH.into(),
    };
    let forge = hosted.map(|hosted| &hosted.service);
    registry::connect_tracker(&connection(host), &config, forge)
}

fn connection(host: &Host) -> Connection {
    Connection {
        env: host.env.clone(),
        tokens: host.tokens.clone(),
        certificate_files: host.certificate_files.clone(),
        cancel: host.cancel.clone(),
        warn: host.warn.clone(),
        give_up_after: host.give_up_after,
    }
}
