//! Finds a repository's server, owner and name in a git remote's URL.

use url::Url;

/// A repository on a server. It keeps no user name or password, so it is safe to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    /// `https`, `http`, `ssh` or `git`. The scp form is `ssh`.
    pub scheme: String,
    /// The host's name, in lower case.
    pub host: String,
    /// The port, unless it is the scheme's default.
    pub port: Option<u16>,
    /// The path before the owner, such as `/gitea`, where the server is not at the root; else empty.
    pub prefix: String,
    /// The person or organisation that owns the repository.
    pub owner: String,
    /// The repository's name, without `.git`.
    pub repo: String,
}

impl Remote {
    /// Reads `https://host/owner/repo.git`, `ssh://git@host:22/owner/repo` or `git@host:owner/repo`. Anything else,
    /// such as a local path, is `None`.
    pub fn parse(url: &str) -> Option<Self> {
        let text = url.trim();
        let url = if text.contains("://") {
            Url::parse(text).ok()?
        } else {
            let host_end = text
                .find("]:")
                .map(|at| at + 1)
                .or_else(|| text.find(':'))?;
            let host = &text[..host_end];
            let path = &text[host_end + 1..];
            // Git takes a slash before the colon, or a drive letter, for a local path.
            if host.contains('/') || host.len() < 2 {
                return None;
            }
            Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
        };
        let scheme = match url.scheme() {
            "git+ssh" | "ssh+git" => "ssh",
            scheme @ ("https" | "http" | "ssh" | "git") => scheme,
            _ => return None,
        };
        let path = url.path().trim_end_matches('/');
        let (rest, repo) = path.strip_suffix(".git").unwrap_or(path).rsplit_once('/')?;
        let (prefix, owner) = rest.rsplit_once('/')?;
        let host = url.host_str()?.to_ascii_lowercase();
        (!owner.is_empty() && !repo.is_empty()).then(|| Self {
            scheme: scheme.into(),
            host,
            port: url.port(),
            prefix: prefix.into(),
            owner: owner.into(),
            repo: repo.into(),
        })
    }

    /// The server's likely web address. An SSH port says nothing of the web's, so it is left out.
    pub fn web_url(&self) -> String {
        match (self.scheme.as_str(), self.host.as_str()) {
            (_, "ssh.github.com") => "https://github.com".into(),
            (scheme @ ("http" | "https"), host) => {
                let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
                format!("{scheme}://{host}{port}{}", self.prefix)
            }
            (_, host) => format!("https://{host}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_remote_names_its_server_and_repository() {
        for (url, web) in [
            ("https://github.com/acme/widgets.git", "https://github.com"),
            (
                "https://me:hunter2@GitHub.com/acme/widgets/",
                "https://github.com",
            ),
            ("git@github.com:acme/widgets.git", "https://github.com"),
            ("example.com:/acme/widgets", "https://example.com"),
            (
                "ssh://git@ssh.github.com:443/acme/widgets.git",
                "https://github.com",
            ),
            (
                "ssh://git@example.com:2222/acme/widgets",
                "https://example.com",
            ),
            ("git@[::1]:acme/widgets", "https://[::1]"),
            (
                "http://127.0.0.1:3000/gitea/acme/widgets.git",
                "http://127.0.0.1:3000/gitea",
            ),
        ] {
            let remote = Remote::parse(url).unwrap();
            assert_eq!(
                (&*remote.web_url(), &*remote.owner, &*remote.repo),
                (web, "acme", "widgets"),
                "{url}"
            );
            assert!(!format!("{remote:?}").contains("hunter2"));
        }
    }

    #[test]
    fn a_local_path_is_not_a_remote() {
        for url in [
            "",
            "/srv/a/b.git",
            "../a:b/c",
            "C:/a/b",
            "file:///a/b",
            "https://github.com/acme",
            "host:repo",
        ] {
            assert_eq!(Remote::parse(url), None, "{url}");
        }
    }
}
