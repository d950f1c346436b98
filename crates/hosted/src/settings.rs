//! What a client is told. Nothing is read from the environment.

use std::sync::Arc;
use std::time::Duration;

use qrspi_model::{Cancel, Error, Events, Result};
use url::Url;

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

/// How a client uses the network.
#[derive(Clone)]
pub struct Network {
    /// The URL of a proxy for every request, as in `HTTPS_PROXY`.
    pub proxy: Option<String>,
    /// The hosts that are reached without the proxy, as in `NO_PROXY`.
    pub no_proxy: Option<String>,
    /// The least time between two writes. `None` means a second, or no time for a server on loopback.
    pub pause: Option<Duration>,
    /// The longest that one call waits for rate limits before it fails instead. The default is five minutes.
    pub longest_wait: Duration,
    /// Where a wait is announced.
    pub events: Events,
    /// Ends a wait or a read. A write that was sent is seen to its end.
    pub cancel: Cancel,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            proxy: None,
            no_proxy: None,
            pause: None,
            longest_wait: Duration::from_secs(300),
            events: Arc::new(|_| {}),
            cancel: Cancel::default(),
        }
    }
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
        let text = self.url.trim();
        let parsed = if text.contains("://") {
            Url::parse(text)
        } else {
            Url::parse(&format!("https://{text}"))
        };
        let mut url = parsed
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Error::usage("the forge's address is not a web URL").hint(
                    "set `forge.url` to the server's front page, like https://git.example.com",
                )
            })?;
        // These fail only for a URL with no host, which an HTTP one can't be.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_query(None);
        url.set_fragment(None);
        Ok(url)
    }
}
