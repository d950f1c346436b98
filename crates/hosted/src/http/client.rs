//! One HTTP exchange, on a private runtime.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::select;
use qrspi_model::{Cancel, Context, Error, Result};
use reqwest::header::HeaderMap;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::Runtime;
use tracing::Instrument;

use super::error::HttpError;
use super::network::Network;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(90);
const LARGEST_REPLY: usize = 256 << 20;

/// A response that has been read to its end.
#[derive(Default)]
pub(super) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A blocking HTTP client that neither retries nor follows redirects.
pub(super) struct Client {
    inner: reqwest::Client,
    /// `None` only while being dropped.
    runtime: Option<Runtime>,
}

impl Client {
    pub fn new(network: &Network) -> Result<Self> {
        let inner = build_client(network)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("qrspi-http")
            .enable_all()
            .build()
            .context("can't start the HTTP client's thread")?;
        Ok(Self {
            inner,
            runtime: Some(runtime),
        })
    }

    /// Sends `request`. With `tail`, only that many bytes of the body's end are kept.
    ///
    /// The inner error is the network's, and may be worth a retry. The outer one, such as a
    /// cancellation, is final.
    pub fn send(
        &self,
        request: reqwest::Request,
        tail: Option<usize>,
        cancel: &Cancel,
    ) -> Result<Result<Response, HttpError>> {
        let stopped = || Error::failed("the HTTP client's thread has stopped");
        let runtime = self.runtime.as_ref().ok_or_else(stopped)?;
        let client = self.inner.clone();
        // `block_on` would panic inside a host's runtime, so the result comes through a channel.
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let exchange = async move {
            let result = tokio::time::timeout(TIMEOUT, fetch(client, request, tail)).await;
            let timed_out = |_| Err(HttpError::NoReply("the request timed out".into()));
            // Nobody is listening after a cancellation.
            let _ = sender.send(result.unwrap_or_else(timed_out));
        };
        let task = runtime.spawn(exchange.in_current_span());
        select! {
            recv(receiver) -> result => result.map_err(|_| stopped()),
            recv(cancel.channel()) -> _ => {
                task.abort();
                cancel.check()?;
                Err(stopped())
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // A plain drop blocks, which panics inside a host's runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn build_client(network: &Network) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls_config()?)
        .user_agent(concat!("qrspi/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        // A write on a connection that the server has just closed would have an unknown outcome.
        .pool_idle_timeout(Duration::from_secs(4))
        .no_proxy();
    if let Some(url) = network.proxy.as_deref().filter(|url| !url.is_empty()) {
        // The URL is not shown, since it may hold a password.
        let proxy = reqwest::Proxy::all(url).map_err(|_| {
            Error::usage("the proxy's address is not a URL")
                .hint("write it like http://proxy.example.com:3128")
        })?;
        let exempt_hosts = network
            .no_proxy
            .as_deref()
            .and_then(reqwest::NoProxy::from_string);
        builder = builder.proxy(proxy.no_proxy(exempt_hosts));
    }
    builder.build().context("can't set up the HTTP client")
}

fn tls_config() -> Result<rustls::ClientConfig> {
    // The provider is named here, so that the process's default stays the host's to choose.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far smaller to build than AWS-LC"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .context("can't set up TLS")
        .map_err(|error| {
            error.hint("install the system's root certificates (the ca-certificates package)")
        })?;
    Ok(builder.with_no_client_auth())
}

async fn fetch(
    client: reqwest::Client,
    request: reqwest::Request,
    tail: Option<usize>,
) -> Result<Response, HttpError> {
    let mut response = client.execute(request).await.map_err(network_error)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(network_error)? {
        body.extend_from_slice(&chunk);
        if let Some(tail) = tail {
            body.drain(..body.len().saturating_sub(tail));
        } else if body.len() > LARGEST_REPLY {
            return Err(HttpError::NoReply("the reply is too large".into()));
        }
    }
    Ok(Response {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body,
    })
}

fn network_error(error: reqwest::Error) -> HttpError {
    // After a redirect, the URL may be a signed one.
    let error = error.without_url();
    if error.is_connect() {
        HttpError::Unreachable(error.into())
    } else {
        HttpError::NoReply(error.into())
    }
}
