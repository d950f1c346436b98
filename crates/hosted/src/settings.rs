//! What a forge's client is built from. Nothing here reads the environment.

use qrspi_model::{Error, Result};
use url::Url;

use crate::http::Network;

/// Where a repository is, and how to reach it. `A` is the forge's way of logging in.
#[derive(Clone)]
pub struct Settings<A> {
    /// The server's web address, such as `https://github.com`, or its bare host name.
    pub url: String,
    /// The person or organisation that owns the repository.
    pub owner: String,
    /// The repository's name.
    pub repo: String,
    /// Who to act as.
    pub auth: A,
    /// How to use the network.
    pub network: Network,
}

impl<A> Settings<A> {
    /// Settings with the default [`Network`].
    pub fn new(
        url: impl Into<String>,
        owner: impl Into<String>,
        repo: impl Into<String>,
        auth: A,
    ) -> Self {
        Self {
            url: url.into(),
            owner: owner.into(),
            repo: repo.into(),
            auth,
            network: Network::default(),
        }
    }

    /// The server's address, without a login that may have been written into it.
    pub(crate) fn web_url(&self) -> Result<Url> {
        let mut url = parse_web_url(&with_scheme(self.url.trim())).ok_or_else(|| {
            Error::usage("the forge's address is not a web URL")
                .hint("set `forge.url` to the server's front page, like https://git.example.com")
        })?;
        // These fail only for a URL with no host, which an HTTP one can't be.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        url.set_query(None);
        url.set_fragment(None);
        Ok(url)
    }
}

/// `address`, with `https://` in front if it has no scheme.
pub(crate) fn with_scheme(address: &str) -> String {
    if address.contains("://") {
        address.into()
    } else {
        format!("https://{address}")
    }
}

/// `text` as a URL, if it is an HTTP or HTTPS one.
pub(crate) fn parse_web_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}
