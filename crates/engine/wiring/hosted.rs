//! Makes the clients of hosted services: finds the repository from the remote, and the tokens in the environment.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use qrspi_git::Login;
use qrspi_hosted::gitea::Gitea;
use qrspi_hosted::github::{Auth, GitHub, Issues};
use qrspi_hosted::linear::{self, Linear};
use qrspi_hosted::{Network, Remote, Settings};
use qrspi_io::text;
use qrspi_model::{Env, Error, Forge, Result, Secret, TokenSource, Tracker};

use super::Hosted;
use crate::config::ForgeKind;
use crate::{Builder, Config};

/// A token that is not there. Commands that never reach the forge work without it.
struct Missing(Error);

impl TokenSource for Missing {
    fn token(&self) -> Result<Secret> {
        Err(self.0.clone())
    }
}

/// The forge that a host is known to run.
fn known_kind(host: &str) -> Option<ForgeKind> {
    match host {
        "github.com" | "ssh.github.com" | "www.github.com" => Some(ForgeKind::Github),
        "codeberg.org" | "gitea.com" => Some(ForgeKind::Gitea),
        _ => host.ends_with(".ghe.com").then_some(ForgeKind::Github),
    }
}

/// `urls` are the remote's addresses, as used and as written.
pub(crate) fn hosted_forge(
    builder: &Builder,
    config: &Config,
    urls: &[String],
) -> Result<Option<Hosted>> {
    let remotes: Vec<_> = urls.iter().filter_map(|url| Remote::parse(url)).collect();
    // A `~/.ssh/config` alias for a second account is usually the host's name with a suffix.
    let unaliased = |remote: &Remote| match remote.host.split_once("github.com-") {
        Some(("", _)) if remote.scheme == "ssh" => Remote {
            host: "github.com".into(),
            ..remote.clone()
        },
        _ => remote.clone(),
    };
    let known = remotes
        .iter()
        .map(unaliased)
        .find(|remote| known_kind(&remote.host).is_some());
    let remote = known.as_ref().or(remotes.first());
    let kind = match (config.forge.kind, &config.forge.url) {
        (Some(kind), _) => kind,
        (None, Some(_)) => {
            return Err(Error::usage("`forge.url` is set, but not `forge.kind`")
                .hint("set it to \"github\" or \"gitea\""));
        }
        (None, None) => remote
            .and_then(|remote| known_kind(&remote.host))
            .unwrap_or(ForgeKind::Local),
    };
    if kind == ForgeKind::Local {
        return Ok(None);
    }

    let unplaced = || {
        Error::usage("can't tell which repository on the forge this is")
            .hint("add it as the remote `origin`; if the remote's address does not say, set `forge.url` and `forge.repository`")
    };
    let (owner, repo) = match &config.forge.repository {
        Some(name) => name
            .split_once('/')
            .filter(|_| !urls.is_empty())
            .ok_or_else(unplaced)?,
        None => remote
            .map(|remote| (&*remote.owner, &*remote.repo))
            .ok_or_else(unplaced)?,
    };
    let url = config
        .forge
        .url
        .clone()
        .or_else(|| remote.map(Remote::web_url))
        .ok_or_else(unplaced)?;
    let url = if url.contains("://") {
        url
    } else {
        format!("https://{url}")
    }
    .trim_end_matches('/')
    .to_owned();
    let env = &builder.env;
    let network = network(builder, &url);

    let mut issues: Option<Arc<dyn Tracker>> = None;
    let (forge, tokens): (Arc<dyn Forge>, _) = if kind == ForgeKind::Gitea {
        let hint =
            format!("make one at {url}/user/settings/applications, and set GITEA_TOKEN to it");
        let missing = || {
            Arc::new(Missing(
                Error::usage("there is no token for Gitea").hint(hint),
            )) as _
        };
        let tokens = builder
            .tokens
            .clone()
            .or_else(|| from_env(env, &["GITEA_TOKEN", "FORGEJO_TOKEN"]));
        let auth = tokens.clone().unwrap_or_else(missing);
        (
            Arc::new(Gitea::new(Settings {
                network,
                ..Settings::new(&url, owner, repo, auth)
            })?),
            tokens,
        )
    } else {
        let auth = github_auth(builder, &url)?;
        let has_token = auth.is_some();
        let error = Error::usage("there is no token for GitHub")
            .hint("set GH_TOKEN, or run `gh auth login`");
        let auth = auth.unwrap_or_else(|| Auth::Token(Arc::new(Missing(error))));
        let github = GitHub::new(Settings {
            network,
            ..Settings::new(&url, owner, repo, auth)
        })?;
        let tokens = has_token.then(|| github.tokens());
        let github = Arc::new(github);
        issues = Some(Arc::new(Issues::new(
            github.clone(),
            config
                .tracker
                .label
                .as_deref()
                .unwrap_or(Issues::DEFAULT_LABEL),
        )));
        (github, tokens)
    };
    let setting = if kind == ForgeKind::Gitea {
        "GITEA_TOKEN"
    } else {
        "the token (GH_TOKEN, `gh auth` or the App's)"
    };
    Ok(Some(Hosted {
        kind,
        url: format!("{url}/{owner}/{repo}"),
        forge,
        issues,
        login: tokens.map(|tokens| Login {
            url,
            tokens,
            setting,
        }),
    }))
}

pub(super) fn linear(builder: &Builder, config: &Config) -> Result<Arc<dyn Tracker>> {
    let missing = || {
        let error = Error::usage("there is no key for Linear")
            .hint("set LINEAR_API_KEY, or LINEAR_OAUTH_TOKEN");
        linear::Auth::ApiKey(Arc::new(Missing(error)))
    };
    let key = from_env(&builder.env, &["LINEAR_API_KEY"]).map(linear::Auth::ApiKey);
    let auth =
        key.or_else(|| from_env(&builder.env, &["LINEAR_OAUTH_TOKEN"]).map(linear::Auth::OAuth));
    let tracker = config.tracker.clone();
    let mut settings = linear::Settings::new(auth.unwrap_or_else(missing));
    let names = tracker.statuses;
    let usual = settings.statuses;
    settings.statuses = linear::Statuses {
        selected: names.selected.unwrap_or(usual.selected),
        design_review: names.design_review.unwrap_or(usual.design_review),
        plan_review: names.plan_review.unwrap_or(usual.plan_review),
        code_review: names.code_review.unwrap_or(usual.code_review),
        done: names.done.unwrap_or(usual.done),
    };
    settings.scope = linear::Scope {
        team: tracker.team,
        project: tracker.project,
        label: tracker.label,
    };
    settings.url = tracker.url.unwrap_or(settings.url);
    settings.network = Network {
        longest_wait: settings.network.longest_wait,
        ..network(builder, &settings.url)
    };
    Ok(Arc::new(Linear::new(settings)?))
}

fn network(builder: &Builder, url: &str) -> Network {
    let own = if url.starts_with("http://") {
        ["http_proxy", "HTTP_PROXY"]
    } else {
        ["HTTPS_PROXY", "https_proxy"]
    };
    let first = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| builder.env.get(name))
            .map(str::to_owned)
    };
    Network {
        proxy: first(&[own, ["ALL_PROXY", "all_proxy"]].concat()),
        no_proxy: first(&["NO_PROXY", "no_proxy"]),
        events: builder.events.clone(),
        cancel: builder.cancel.clone(),
        ..Network::default()
    }
}

fn from_env(env: &Env, names: &[&str]) -> Option<Arc<dyn TokenSource>> {
    names
        .iter()
        .find_map(|name| env.get(name))
        .map(|token| Arc::new(Secret::new(token.trim())) as _)
}

fn github_auth(builder: &Builder, url: &str) -> Result<Option<Auth>> {
    let env = &builder.env;
    if let Some(tokens) = &builder.tokens {
        return Ok(Some(Auth::Token(tokens.clone())));
    }
    if let Some(id) = env.get("GITHUB_APP_ID") {
        let key = match env.get("GITHUB_APP_PRIVATE_KEY") {
            Some(key) if key.contains("-----BEGIN") => Some(key.replace("\\n", "\n")),
            // Whatever it holds is a secret, and an error about the file would show it.
            path => path.and_then(|path| text::read(Path::new(path)).ok().flatten()),
        };
        let key = key.ok_or_else(|| {
            Error::usage("GITHUB_APP_ID is set, but the App's key can't be read").hint(
                "set GITHUB_APP_PRIVATE_KEY to the text of its PEM file, or to that file's path",
            )
        })?;
        return Ok(Some(Auth::App {
            id: id.into(),
            key: Secret::new(key),
        }));
    }
    let host = url.split('/').nth(2).unwrap_or_default();
    let names = [
        "GH_ENTERPRISE_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN",
        "GH_TOKEN",
        "GITHUB_TOKEN",
    ];
    let names = if known_kind(host).is_some() {
        &names[2..]
    } else {
        &names[..]
    };
    let from_gh = || {
        let mut gh = Command::new("gh");
        gh.args(["auth", "token", "--hostname", host])
            .env_clear()
            .envs(env.iter())
            .stdin(Stdio::null());
        let output = gh.output().ok().filter(|output| output.status.success())?;
        Some(Arc::new(Secret::new(String::from_utf8(output.stdout).ok()?.trim())) as _)
    };
    Ok(from_env(env, names).or_else(from_gh).map(Auth::Token))
}
