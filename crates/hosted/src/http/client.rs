//! One HTTP exchange, on a private runtime.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{after, never, select};
use parking_lot::Mutex;
use qrspi_model::{Cancel, Context, Error, Result};
use reqwest::header::HeaderMap;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::Verifier;
use serde_json::Value;
use tokio::runtime::Runtime;
use tracing::Instrument;

use super::error::{HttpError, try_later};
use super::network::Network;
use super::request::Keep;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(90);

/// How long a service that was given up on is not tried again.
const GIVEN_UP_FOR: Duration = Duration::from_secs(60);
const LARGEST_REPLY: usize = 256 << 20;

/// A response that has been read to its end.
#[derive(Default)]
pub(super) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The body as JSON, or null if it is not that.
    pub json: Value,
}

/// A blocking HTTP client that neither retries nor follows redirects.
pub(super) struct Client {
    inner: reqwest::Client,
    /// `None` only while being dropped.
    runtime: Option<Runtime>,
    give_up_after: Option<Duration>,
    gave_up_at: Mutex<Option<Instant>>,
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
            give_up_after: network.give_up_after,
            gave_up_at: Mutex::default(),
        })
    }

    /// Sends `request`.
    ///
    /// The inner error is the network's, and may be worth a retry. The outer one, such as a
    /// cancellation, is final.
    pub fn send(
        &self,
        request: reqwest::Request,
        keep: Keep,
        cancel: &Cancel,
    ) -> Result<Result<Response, HttpError>> {
        let stopped = || Error::failed("the HTTP client's thread has stopped");
        let runtime = self.runtime.as_ref().ok_or_else(stopped)?;
        let silent = || try_later("the service does not answer");
        let gave_up_at = *self.gave_up_at.lock();
        if gave_up_at.is_some_and(|at| at.elapsed() < GIVEN_UP_FOR) {
            return Err(silent());
        }
        let client = self.inner.clone();
        // `block_on` would panic inside a host's runtime, so the result comes through a channel.
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let exchange = async move {
            let result = tokio::time::timeout(TIMEOUT, fetch(client, request, keep)).await;
            let timed_out = |_| Err(HttpError::NoReply("the request timed out".into()));
            // Nobody is listening after a cancellation.
            let _ = sender.send(result.unwrap_or_else(timed_out));
        };
        let task = runtime.spawn(exchange.in_current_span());
        select! {
            recv(receiver) -> result => result.map_err(|_| stopped()),
            recv(self.give_up_after.map_or_else(never, after)) -> _ => {
                task.abort();
                *self.gave_up_at.lock() = Some(Instant::now());
                Err(silent())
            }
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
        .tls_backend_preconfigured(tls_config(network)?)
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

fn tls_config(network: &Network) -> Result<rustls::ClientConfig> {
    // The provider is named here, so that the process's default stays the host's to choose.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far smaller to build than AWS-LC"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    // These settings are shared with other programs, so a file that is of no use is no error.
    let files = network.certificate_files.iter();
    let authorities = files
        .flat_map(CertificateDer::pem_file_iter)
        .flatten()
        .flatten();
    let is_usable =
        |it: &CertificateDer<'_>| rustls::RootCertStore::empty().add(it.clone()).is_ok();
    let verifier = Verifier::new_with_extra_roots(authorities.filter(is_usable), provider.clone())
        .context("can't set up TLS")
        .map_err(|error| {
            error.hint("install the system's root certificates (the ca-certificates package)")
        })?;
    let builder = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .context("can't set up TLS")?;
    // Despite its name, this is how rustls takes the system's own verifier.
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(builder.with_no_client_auth())
}

async fn fetch(
    client: reqwest::Client,
    request: reqwest::Request,
    keep: Keep,
) -> Result<Response, HttpError> {
    let mut response = client.execute(request).await.map_err(network_error)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(network_error)? {
        body.extend_from_slice(&chunk);
        match keep {
            Keep::Tail(length) => drop(body.drain(..body.len().saturating_sub(length))),
            Keep::JustOver(length) if body.len() > length => break,
            _ if body.len() > LARGEST_REPLY => {
                return Err(HttpError::NoReply("the reply is too large".into()));
            }
            _ => {}
        }
    }
    Ok(Response {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        // The allocator keeps what a thread has freed for that thread, so all replies are parsed on one.
        json: serde_json::from_slice(&body).unwrap_or_default(),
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
