//! The list of services, and finding one by its name or by a remote's host.

use std::sync::Arc;

use qrspi_model::{Error, Result, Tracker};
use url::Url;

use crate::http::{Api, Transport};
use crate::remote::Remote;
use crate::service::{
    Connection, ForgeConfig, ForgeService, HostedForge, Location, Service, TrackerConfig,
};
use crate::settings::with_scheme;

/// Every service. A new one is a folder, and an entry here.
const SERVICES: &[Service] = &[
    crate::github::SERVICE,
    crate::gitea::SERVICE,
    crate::gitlab::SERVICE,
    crate::jira::SERVICE,
    crate::linear::SERVICE,
];

/// Makes the client of the forge that `config` names, or else of the one that the remote's host is
/// known to run. `None` if there is neither. Nothing is sent yet.
pub fn connect_forge(connection: &Connection, config: &ForgeConfig) -> Result<Option<HostedForge>> {
    let server = find_server(&config.remote_urls);
    let detected = server.as_ref().and_then(|server| server.service);
    let wanted = match (&config.name, detected) {
        (Some(name), _) => name,
        (None, _) if config.url.is_some() => {
            return Err(Error::usage("`forge.url` is set, but not `forge.kind`").hint(name_hint()));
        }
        (None, Some(name)) => name,
        (None, None) => return Ok(None),
    };
    let Some((name, service)) = forges().find(|(name, _)| *name == wanted) else {
        return Err(Error::usage(format!("there is no forge called {wanted:?}")).hint(name_hint()));
    };
    let location = locate(config, server, service).ok_or_else(|| {
        Error::usage("can't tell which repository on the forge this is").hint(
            "add it as the remote `origin`; if the remote's address does not say, set `forge.url` \
             and `forge.repository`",
        )
    })?;
    let client = (service.connect)(connection, &location)?;
    Ok(Some(HostedForge {
        name,
        url: format!("{}/{}/{}", location.url, location.owner, location.repo),
        forge: client.forge,
        login: client.login,
        concrete: client.concrete,
    }))
}

/// Asks the server of a remote which forge it runs, and gives that service's name. No token is
/// sent, since the server may be anybody's. `None` if it does not say, or can't be reached.
pub fn identify_forge(
    connection: &Connection,
    remote_urls: &[String],
) -> Result<Option<&'static str>> {
    let Some(server) = find_server(remote_urls) else {
        return Ok(None);
    };
    let Ok(url) = Url::parse(&server.web_url) else {
        return Ok(None);
    };
    let network = connection.network(url.as_str());
    let transport = Transport::new(Api::new("the server", ""), &url, network)?;
    for (name, service) in forges() {
        let probe = format!("{}{}", server.front_page(service), service.probe_path);
        match transport.get_without_login(&probe)? {
            Some(reply) if (service.answers_probe)(&reply) => return Ok(Some(name)),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}

/// Makes the client of the tracker that `config` names. Nothing is sent yet.
///
/// A tracker that is part of a forge needs `forge` to be that forge.
pub fn connect_tracker(
    connection: &Connection,
    config: &TrackerConfig,
    forge: Option<&HostedForge>,
) -> Result<Arc<dyn Tracker>> {
    let service = SERVICES.iter().find(|service| service.name == config.name);
    let Some(connect) = service.and_then(|service| service.tracker) else {
        let message = format!("there is no tracker called {:?}", config.name);
        return Err(Error::usage(message).hint("change `tracker.kind`"));
    };
    connect(connection, config, forge)
}

/// The services that are forges, with their names.
fn forges() -> impl Iterator<Item = (&'static str, &'static ForgeService)> {
    SERVICES
        .iter()
        .filter_map(|service| Some((service.name, service.forge.as_ref()?)))
}

fn name_hint() -> String {
    let names: Vec<_> = forges().map(|(name, _)| format!("{name:?}")).collect();
    format!("set it to {}", names.join(" or "))
}

/// What a git remote says of its server.
struct Server {
    remote: Remote,
    web_url: String,
    /// The name of the forge that it is known to run.
    service: Option<&'static str>,
}

impl Server {
    /// Where it is, if it runs `service`. What precedes a repository's owner in the remote's path is
    /// either groups, or the folder that the server is in.
    fn front_page(&self, service: &ForgeService) -> &str {
        let without_groups = self.web_url.strip_suffix(&self.remote.prefix);
        without_groups
            .filter(|_| service.has_subgroups)
            .unwrap_or(&self.web_url)
    }
}

/// The first of `remote_urls` whose host is known, or else the first that names a server at all.
fn find_server(remote_urls: &[String]) -> Option<Server> {
    let remotes: Vec<_> = remote_urls
        .iter()
        .filter_map(|url| Remote::parse(url))
        .collect();
    for remote in &remotes {
        for (name, service) in forges() {
            if let Some(web_url) = (service.recognize)(remote) {
                return Some(Server {
                    remote: remote.clone(),
                    web_url,
                    service: Some(name),
                });
            }
        }
    }
    let remote = remotes.into_iter().next()?;
    Some(Server {
        web_url: remote.web_url(),
        remote,
        service: None,
    })
}

/// Where the repository is. What the config says wins over what the remote says.
fn locate(
    config: &ForgeConfig,
    server: Option<Server>,
    service: &ForgeService,
) -> Option<Location> {
    // Without a remote, git would have nowhere to push.
    if config.remote_urls.is_empty() {
        return None;
    }
    let url = match &config.url {
        Some(url) => url,
        None => server.as_ref()?.front_page(service),
    };
    let url = with_scheme(url).trim_end_matches('/').to_owned();
    let (owner, repo) = match &config.repository {
        Some(full_name) => full_name
            .rsplit_once('/')
            .map(|it| (it.0.to_owned(), it.1))?,
        None if service.has_subgroups => {
            let remote = &server.as_ref()?.remote;
            let groups = format!("{}/{}", remote.prefix, remote.owner);
            let folder = format!("{}/", Url::parse(&url).ok()?.path().trim_end_matches('/'));
            let groups = groups.strip_prefix(&folder).unwrap_or(&groups);
            (groups.trim_start_matches('/').into(), remote.repo.as_str())
        }
        None => {
            let remote = &server.as_ref()?.remote;
            (remote.owner.clone(), remote.repo.as_str())
        }
    };
    Some(Location {
        url,
        owner,
        repo: repo.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_host_names_its_forge_and_web_address() {
        for (url, service, web_url) in [
            ("git@github.com:a/b", Some("github"), "https://github.com"),
            (
                "git@github.com-work:a/b",
                Some("github"),
                "https://github.com",
            ),
            (
                "ssh://git@ssh.github.com:443/a/b.git",
                Some("github"),
                "https://github.com",
            ),
            (
                "https://acme.ghe.com/a/b",
                Some("github"),
                "https://acme.ghe.com",
            ),
            (
                "https://codeberg.org/a/b",
                Some("gitea"),
                "https://codeberg.org",
            ),
            (
                "https://github.com-work/a/b",
                None,
                "https://github.com-work",
            ),
            ("git@example.com:a/b", None, "https://example.com"),
        ] {
            let server = find_server(&[url.into()]).unwrap();
            assert_eq!(server.service, service, "{url}");
            assert_eq!(server.web_url, web_url, "{url}");
        }
    }

    #[test]
    fn a_known_host_wins_over_an_earlier_address() {
        let urls = [
            "git@mirror.example.com:a/b".into(),
            "git@gitea.com:c/d".into(),
        ];
        assert_eq!(find_server(&urls).unwrap().remote.owner, "c");
    }
}
