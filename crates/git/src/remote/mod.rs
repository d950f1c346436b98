//! The remote that a clone shares its work through, and the login for it.

pub(crate) mod fetch;
mod patience;
mod probe;
mod push;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use qrspi_model::{Error, Result};

pub(crate) use self::patience::{MIRROR_LOCK, RETRY_PAUSES};
use crate::program::Git;
use crate::repo::{Login, Repo};

/// Hands git the token through the environment, so that it is in no argument, address or file.
const CREDENTIAL_HELPER: &str =
    r#"!f() { echo username=x-access-token; echo "password=$QRSPI_GIT_TOKEN"; }; f"#;

/// A checkout that downloads its files may take this many times as long as a fetch.
const CHECKOUT_FACTOR: u32 = 6;

impl Repo {
    /// Shares work through the remote `name`; or else through `origin`, or the only remote.
    pub fn use_remote(&mut self, name: Option<&str>) -> Result<()> {
        let remotes: BTreeSet<_> = self
            .settings()
            .iter()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"))
            .collect();
        self.remote = choose_remote(name, remotes)?.map(str::to_owned);
        Ok(())
    }

    /// Makes git use `login`, in place of the user's credential helpers.
    pub fn use_login(&mut self, login: Login) {
        self.login = Some(login);
    }

    /// The remote in use.
    pub fn remote(&self) -> Option<&str> {
        self.remote.as_deref()
    }

    /// The remote's address as git uses it, after `insteadOf`, and then as it is written.
    pub fn remote_urls(&self) -> Result<Vec<String>> {
        let Some(remote) = &self.remote else {
            return Ok(Vec::new());
        };
        let key = format!("remote.{remote}.url");
        let first = self.settings().iter().find(|(other, _)| *other == key);
        let may_be_rewritten = self
            .settings()
            .iter()
            .any(|(key, _)| key.starts_with("url."));
        let as_used = match first {
            Some((_, url)) if !may_be_rewritten => url.clone(),
            _ => self.git.run(&["remote", "get-url", "--", remote])?,
        };
        let mut urls = vec![as_used];
        urls.extend(self.setting(&key).map(str::to_owned));
        Ok(urls)
    }

    /// Git for a call that works on files, which a partial clone or Git LFS may have to download.
    pub fn online(&self) -> Result<Git> {
        let git = self.logged_in()?;
        if !self.is_partial() && self.setting("filter.lfs.process").is_none() {
            return Ok(git);
        }
        let limit = self.limits.timeout.saturating_mul(CHECKOUT_FACTOR);
        Ok(git.limited(limit, self.limits.after_wind_down().clone()))
    }

    /// Git for a call that reads from a remote.
    pub fn for_fetch(&self) -> Result<Git> {
        self.limits.cancel.check()?;
        let git = self.for_transfer()?;
        Ok(git.limited(self.limits.for_fetch(), self.limits.cancel.clone()))
    }

    fn for_push(&self) -> Result<Git> {
        let cancel = self.limits.after_wind_down().clone();
        // To send a file as its difference from another, git holds several copies in memory.
        let git = self
            .for_transfer()?
            .with_config("core.bigFileThreshold", "8m");
        Ok(git.limited(self.limits.timeout, cancel))
    }

    /// Git in English, since the words of its errors tell which are worth another try.
    fn for_transfer(&self) -> Result<Git> {
        Ok(self.logged_in()?.with_var("LC_ALL", "C"))
    }

    /// The files that name the authorities which the user trusts, besides the system's.
    pub fn certificate_files(&self) -> Vec<PathBuf> {
        let variables = ["SSL_CERT_FILE", "GIT_SSL_CAINFO"].map(|name| self.git.var(name));
        let files = variables
            .into_iter()
            .chain([self.setting("http.sslcainfo")]);
        let path_of = |file: &str| match (file.strip_prefix("~/"), self.git.var("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.checkout().join(file),
        };
        files.flatten().map(path_of).collect()
    }

    /// Git with the forge's token. It never stops to ask for another.
    fn logged_in(&self) -> Result<Git> {
        let mut git = self.git.clone().with_var("GIT_TERMINAL_PROMPT", "0");
        // Most programs read SSL_CERT_FILE, and git does not.
        if let (Some(file), [_]) = (self.git.var("SSL_CERT_FILE"), &self.certificate_files()[..]) {
            git = git.with_config("http.sslCAInfo", file);
        }
        let Some(login) = &self.login else {
            return Ok(git);
        };
        let token = login.tokens.token()?;
        let key = format!("credential.{}.helper", login.url);
        // The empty value drops the user's helpers, which would else be asked to store the token.
        Ok(git
            .with_config(&key, "")
            .with_config(&key, CREDENTIAL_HELPER)
            .with_var("QRSPI_GIT_TOKEN", token.expose()))
    }
}

/// The host in a remote's address, unless that is a folder on this machine.
pub fn network_host(url: &str) -> Option<String> {
    match gix::url::parse(url) {
        Ok(url) if url.scheme == gix::url::Scheme::File => None,
        Ok(url) => Some(url.host().unwrap_or("the remote").into()),
        // Git takes some addresses that gix does not. None of them is a plain path.
        Err(_) => Some("the remote".into()),
    }
}

/// The one of `remotes` to use. `None` if there are none, and none is `wanted`.
fn choose_remote<'a>(
    wanted: Option<&'a str>,
    remotes: BTreeSet<&'a str>,
) -> Result<Option<&'a str>> {
    match wanted {
        Some(name) if remotes.contains(name) => Ok(Some(name)),
        Some(name) => Err(Error::usage(format!("there is no remote called {name:?}"))
            .hint("set `remote` in .qrspi/config.toml to one that `git remote` lists")),
        None if remotes.len() <= 1 => Ok(remotes.first().copied()),
        None if remotes.contains("origin") => Ok(Some("origin")),
        None => {
            let names = Vec::from_iter(remotes).join(", ");
            Err(
                Error::usage(format!("can't tell which remote to use: {names}"))
                    .hint("set `remote` in .qrspi/config.toml"),
            )
        }
    }
}
