//! One HTTP exchange, on a private runtime.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use http_body_util::BodyExt;
use octocrab::Octocrab;
use qrspi_model::{Cancel, Context, Error, Result};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::Runtime;

use crate::Network;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(90);
const LARGEST_REPLY: usize = 256 << 20;
/// How often a waiting thread looks at its [`Cancel`].
pub(super) const TICK: Duration = Duration::from_millis(50);

/// Why no reply came.
pub(super) enum Broken {
    /// There was no connection, so nothing was sent.
    Unreachable(String),
    /// The request may have arrived.
    Lost(String),
}

type Exchange = Result<http::Response<Vec<u8>>, Broken>;

/// An HTTP client that neither retries nor follows redirects.
pub(super) struct Wire {
    client: Octocrab,
    /// `None` only while being dropped.
    runtime: Option<Runtime>,
}

impl Wire {
    pub fn new(network: &Network) -> Result<Self> {
        let http = http_client(network)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("qrspi-http")
            .enable_all()
            .build()
            .context("can't start the HTTP client's thread")?;
        let client = {
            let _inside = runtime.enter();
            Octocrab::builder().build_with_reqwest(http)
        };
        match client {
            Ok(client) => Ok(Self {
                client,
                runtime: Some(runtime),
            }),
            Err(error) => {
                runtime.shutdown_background();
                Err(Error::failed("can't set up the HTTP client").because(root_cause(&error)))
            }
        }
    }

    /// Sends `request`. With `tail`, only that many bytes of the body's end are kept.
    pub fn exchange(
        &self,
        request: http::Request<String>,
        tail: Option<usize>,
        cancel: Option<&Cancel>,
    ) -> Result<Exchange> {
        let stopped = || Error::failed("the HTTP client's thread has stopped");
        let client = self.client.clone();
        let (sender, receiver) = mpsc::channel();
        let task = self
            .runtime
            .as_ref()
            .ok_or_else(stopped)?
            .spawn(async move {
                let exchange = tokio::time::timeout(TIMEOUT, fetch(client, request, tail)).await;
                let _ = sender.send(
                    exchange.unwrap_or_else(|_| Err(Broken::Lost("the request timed out".into()))),
                );
            });
        loop {
            match receiver.recv_timeout(TICK) {
                Ok(exchange) => return Ok(exchange),
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(stopped()),
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    cancel
                        .map_or(Ok(()), Cancel::check)
                        .inspect_err(|_| task.abort())?;
                }
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // A plain drop blocks, which panics inside a host's runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn http_client(network: &Network) -> Result<reqwest::Client> {
    // The provider is named here, so that the process's default stays the host's to choose.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far smaller to build than AWS-LC"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .context("can't set up TLS")
        .map_err(|error| {
            error.hint("install the system's root certificates (the ca-certificates package)")
        })?;
    let mut builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        // A write on a connection that the server has just closed would have an unknown outcome.
        .pool_idle_timeout(Duration::from_secs(4))
        .no_proxy();
    if let Some(proxy) = network.proxy.as_deref().filter(|proxy| !proxy.is_empty()) {
        // The URL is not shown, since it may hold a password.
        let proxy = reqwest::Proxy::all(proxy).map_err(|_| {
            Error::usage("the proxy's address is not a URL")
                .hint("write it like http://proxy.example.com:3128")
        })?;
        builder = builder.proxy(
            proxy.no_proxy(
                network
                    .no_proxy
                    .as_deref()
                    .and_then(reqwest::NoProxy::from_string),
            ),
        );
    }
    builder.build().context("can't set up the HTTP client")
}

async fn fetch(client: Octocrab, request: http::Request<String>, tail: Option<usize>) -> Exchange {
    let (parts, mut stream) = client.execute(request).await.map_err(broken)?.into_parts();
    let mut body = Vec::new();
    while let Some(frame) = stream.frame().await {
        let Ok(data) = frame.map_err(broken)?.into_data() else {
            continue;
        };
        body.extend_from_slice(&data);
        if let Some(tail) = tail {
            body.drain(..body.len().saturating_sub(tail));
        } else if body.len() > LARGEST_REPLY {
            return Err(Broken::Lost("the reply is too large".into()));
        }
    }
    Ok(http::Response::from_parts(parts, body))
}

fn broken(error: octocrab::Error) -> Broken {
    let mut errors = chain(&error).filter_map(|error| error.downcast_ref::<reqwest::Error>());
    let why = root_cause(&error);
    if errors.any(reqwest::Error::is_connect) {
        Broken::Unreachable(why)
    } else {
        Broken::Lost(why)
    }
}

fn chain<'a>(
    error: &'a octocrab::Error,
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| {
        error.source()
    })
}

/// The outer errors hold a backtrace and the URL, which after a redirect may be a signed one.
fn root_cause(error: &octocrab::Error) -> String {
    let root = chain(error)
        .last()
        .map(ToString::to_string)
        .unwrap_or_default();
    root.split(" for url")
        .next()
        .and_then(|text| text.lines().next())
        .unwrap_or_default()
        .into()
}
