//! Finds a repository's server, owner and name in a git remote's URL.

use gix_url::Scheme;

/// A repository on a server. It keeps no user name or password, so it is safe to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    /// `https`, `http`, `ssh` or `git`. The scp form is `ssh`.
    pub scheme: String,
    /// The host's name, in lower case.
    pub host: String,
    /// The port, unless it is the scheme's default.
    pub port: Option<u16>,
    /// The path before the owner, such as `/gitea`, where the server is not at the root; else
    /// empty.
    pub prefix: String,
    /// The person or organisation that owns the repository.
    pub owner: String,
    /// The repository's name, without `.git`.
    pub repo: String,
}

impl Remote {
    /// Reads `https://host/owner/repo.git`, `ssh://git@host:22/owner/repo` or
    /// `git@host:owner/repo`. Anything else, such as a local path, is `None`.
    pub fn parse(url: &str) -> Option<Self> {
        let url = gix_url::parse(without_login(url.trim()).as_str()).ok()?;
        if !matches!(
            url.scheme,
            Scheme::Http | Scheme::Https | Scheme::Ssh | Scheme::Git
        ) {
            return None;
        }
        let host = url.host()?.to_ascii_lowercase();
        let is_drive_letter = host.len() < 2 && url.serialize_alternative_form;
        if is_drive_letter {
            return None;
        }

        let path = std::str::from_utf8(url.path_query_fragment().path).ok()?;
        let path = format!("/{}", path.trim_matches('/'));
        let path = path.strip_suffix(".git").unwrap_or(&path);
        let (rest, repo) = path.rsplit_once('/')?;
        let (prefix, owner) = rest.rsplit_once('/')?;
        if owner.is_empty() || repo.is_empty() {
            return None;
        }
        Some(Self {
            scheme: url.scheme.as_str().into(),
            host,
            port: url
                .port
                .filter(|port| Some(*port) != url.scheme.default_port()),
            prefix: prefix.into(),
            owner: owner.into(),
            repo: repo.into(),
        })
    }

    /// The server's likely web address. An SSH port says nothing of the web's, so it is left out.
    pub fn web_url(&self) -> String {
        let Self {
            scheme,
            host,
            prefix,
            ..
        } = self;
        match (scheme.as_str(), self.port) {
            ("http" | "https", Some(port)) => format!("{scheme}://{host}:{port}{prefix}"),
            ("http" | "https", None) => format!("{scheme}://{host}{prefix}"),
            _ => format!("https://{host}"),
        }
    }
}

/// `url` without its user name and password. Git takes some logins that `gix_url` does not, such
/// as one with a bare `%`, or one before an IPv6 address in the scp form.
fn without_login(url: &str) -> String {
    let (scheme, rest, host_ends_at) = match url.split_once("://") {
        Some((scheme, rest)) => (format!("{scheme}://"), rest, '/'),
        None => (String::new(), url, ':'),
    };
    let authority = rest.split(['/', host_ends_at]).next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at) => format!("{scheme}{}", &rest[at + 1..]),
        None => url.into(),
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
                "https://example.com:443/acme/widgets?a=b#c",
                "https://example.com",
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

    /// A remote that is not understood is taken for a plain one, with no forge.
    #[test]
    fn an_unescaped_login_does_not_hide_the_server() {
        let mut missed = Vec::new();
        for login in [
            "me@example.com:pw",
            "me:50%off",
            "me:a b",
            "me:a[b]^|",
            "me:%ff",
            "me:é",
            ":pw",
            "me:",
        ] {
            let remote = Remote::parse(&format!("https://{login}@github.com/acme/widgets.git"));
            if remote.is_none_or(|remote| remote.web_url() != "https://github.com") {
                missed.push(login);
            }
        }
        assert_eq!(missed, [""; 0]);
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
