//! GitHub's entry in the registry: its hosts, and where its login is found.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use qrspi_model::{Env, Error, Result, Secret, TokenSource, Tracker};

use super::{Auth, GitHub, Issues, Settings};
use crate::remote::Remote;
use crate::service::{
    Connection, ForgeClient, ForgeService, GitLogin, HostedForge, Location, Service, TrackerConfig,
    missing_token,
};

pub(crate) const SERVICE: Service = Service {
    name: "github",
    forge: Some(ForgeService {
        recognize,
        probe_path: "/api/v3/meta",
        // A private server refuses the request, and still sends this.
        answers_probe: |reply| reply.header("x-github-enterprise-version").is_some(),
        has_subgroups: false,
        connect: connect_forge,
    }),
    tracker: Some(connect_issues),
};

/// Whether GitHub itself runs `host`, which it does not for an Enterprise Server.
fn is_cloud(host: &str) -> bool {
    matches!(host, "github.com" | "ssh.github.com" | "www.github.com") || host.ends_with(".ghe.com")
}

fn recognize(remote: &Remote) -> Option<String> {
    // A `~/.ssh/config` alias for a second account is usually the host's name with a suffix.
    let is_ssh_alias = remote.scheme == "ssh" && remote.host.starts_with("github.com-");
    if is_ssh_alias || remote.host == "ssh.github.com" {
        Some("https://github.com".into())
    } else if is_cloud(&remote.host) {
        Some(remote.web_url())
    } else {
        None
    }
}

fn connect_forge(connection: &Connection, location: &Location) -> Result<ForgeClient> {
    let Location { url, owner, repo } = location;
    let auth = find_auth(connection, url)?;
    let has_login = auth.is_some();
    let auth = auth.unwrap_or_else(|| {
        let error = Error::usage("there is no token for GitHub")
            .hint("set GH_TOKEN, or run `gh auth login`");
        Auth::Token(missing_token(error))
    });
    let mut settings = Settings::new(url, owner, repo, auth);
    settings.network = connection.network(url);
    let github = Arc::new(GitHub::new(settings)?);
    let client = github.clone();
    let login = GitLogin {
        bot: match github.installation {
            Some(_) => Some(Arc::new(move || client.bot_identity())),
            None => None,
        },
        url: url.clone(),
        tokens: github.tokens(),
        setting: "the token (GH_TOKEN, `gh auth` or the App's)",
    };
    Ok(ForgeClient {
        forge: github.clone(),
        concrete: github,
        login: has_login.then_some(login),
    })
}

/// The issues share the forge's client, and so its login, its rate limits and its pace of writes.
fn connect_issues(
    _: &Connection,
    config: &TrackerConfig,
    forge: Option<&HostedForge>,
) -> Result<Arc<dyn Tracker>> {
    let (github, label) = config.issues_of("GitHub", forge)?;
    Ok(Arc::new(Issues::new(github, label)))
}

/// The first login there is: the host program's, an App's, a token in the environment, or `gh`'s.
fn find_auth(connection: &Connection, url: &str) -> Result<Option<Auth>> {
    if let Some(tokens) = &connection.tokens {
        return Ok(Some(Auth::Token(tokens.clone())));
    }
    if let Some(id) = connection.env.get("GITHUB_APP_ID") {
        let key = app_key(&connection.env).ok_or_else(|| {
            Error::usage("GITHUB_APP_ID is set, but the App's key can't be read").hint(
                "set GITHUB_APP_PRIVATE_KEY to the text of its PEM file, or to that file's path",
            )
        })?;
        return Ok(Some(Auth::App { id: id.into(), key }));
    }
    let host = url.split('/').nth(2).unwrap_or_default();
    let variables: &[&str] = if is_cloud(host) {
        &["GH_TOKEN", "GITHUB_TOKEN"]
    } else {
        &[
            "GH_ENTERPRISE_TOKEN",
            "GITHUB_ENTERPRISE_TOKEN",
            "GH_TOKEN",
            "GITHUB_TOKEN",
        ]
    };
    let tokens = connection
        .token_in(variables)
        .or_else(|| token_from_gh(&connection.env, host));
    Ok(tokens.map(Auth::Token))
}

/// The App's private key, from a variable that holds either its text or its file's path.
fn app_key(env: &Env) -> Option<Secret> {
    let value = env.get("GITHUB_APP_PRIVATE_KEY")?;
    if value.contains("-----BEGIN") {
        return Some(Secret::new(value));
    }
    // The value may be a mangled key, which an error about the file would show.
    let text = qrspi_io::text::read(Path::new(value)).ok()??;
    Some(Secret::new(text))
}

fn token_from_gh(env: &Env, host: &str) -> Option<Arc<dyn TokenSource>> {
    let output = Command::new("gh")
        .args(["auth", "token", "--hostname", host])
        .env_clear()
        .envs(env.iter())
        .stdin(Stdio::null())
        .output()
        .ok()?;
    if !output.status.success() {
        return None;
    }
    let token = String::from_utf8(output.stdout).ok()?;
    Some(Arc::new(Secret::new(token.trim())))
}
