//! How a client uses the network.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use qrspi_model::Cancel;

/// Receives a warning, from whichever thread it arises on.
pub type Warn = Arc<dyn Fn(String) + Send + Sync>;

/// How a client uses the network.
#[derive(Clone)]
pub struct Network {
    /// The URL of a proxy for every request, as in `HTTPS_PROXY`.
    pub proxy: Option<String>,
    /// The hosts that are reached without the proxy, as in `NO_PROXY`.
    pub no_proxy: Option<String>,
    /// PEM files with authorities to trust, besides the system's.
    pub certificate_files: Vec<PathBuf>,
    /// The least time between two writes. `None` means a second, or no time for a server on
    /// loopback.
    pub pause: Option<Duration>,
    /// The longest that one call waits for rate limits before it fails instead. The default is five
    /// minutes.
    pub longest_wait: Duration,
    /// If set, a request that gets no reply in this time fails, and so does every other for a
    /// minute. This is for a caller that can do without the service.
    pub give_up_after: Option<Duration>,
    /// Receives warnings, such as that a rate limit is being waited out.
    pub warn: Warn,
    /// Ends a wait or a read. A write that was sent is seen to its end.
    pub cancel: Cancel,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            proxy: None,
            no_proxy: None,
            certificate_files: Vec::new(),
            pause: None,
            longest_wait: Duration::from_secs(300),
            give_up_after: None,
            warn: Arc::new(drop),
            cancel: Cancel::default(),
        }
    }
}
