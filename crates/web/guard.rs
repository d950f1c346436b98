//! Lets in only the user's own browser.
//!
//! The token is the first part of every path. A cookie would not do: a browser sends it to every
//! port of this machine, and so to any server that an agent's code has started.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use qrspi::model::{Error, Result};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) struct Guard {
    token: String,
    hosts: Vec<String>,
}

/// The other end of one connection.
#[derive(Clone)]
pub(super) struct Peer {
    ports: (u16, u16),
    is_agent: Arc<OnceLock<bool>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let own_port = stream.io().local_addr().map_or(0, |it| it.port());
        Self {
            ports: (stream.remote_addr().port(), own_port),
            is_agent: Arc::default(),
        }
    }
}

impl Guard {
    pub fn new(hosts: Vec<String>) -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::failed("can't make a token").because(error))?;
        let token = format!("{:032x}", u128::from_be_bytes(bytes));
        Ok(Self { token, hosts })
    }

    /// What every path begins with.
    pub fn root(&self) -> String {
        format!("/{}", self.token)
    }

    /// `inner` behind the guard. It sees paths without the token.
    pub fn around(self, inner: Router) -> Router {
        let guard = from_fn_with_state(Arc::new(self), admit);
        Router::new().fallback_service(inner).layer(guard)
    }

    /// The address that `request` has for the site, or why it is turned away.
    fn check(&self, request: &Request, peer: &Peer) -> Result<Uri, &'static str> {
        self.check_host(request.headers())?;
        let no_token = "This needs the whole address that `qrspi serve` printed. \
                        Each start prints a new one.";
        let path = request.uri().path_and_query().map_or("", |it| it.as_str());
        let path = path.strip_prefix('/').ok_or(no_token)?;
        let (token, rest) = path.split_once('/').unwrap_or((path, ""));
        if !bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            return Err(no_token);
        }
        // The token may have reached an agent all the same, as in a log that the user keeps.
        let (from, to) = peer.ports;
        let is_agent = || qrspi_io::process::is_from_agent(from, to);
        if *peer.is_agent.get_or_init(is_agent) {
            return Err("An agent, or a command that qrspi runs for one, can't use this page.");
        }
        format!("/{rest}").parse().map_err(|_| no_token)
    }

    /// Another site can point a name of its own at this machine, but it can't be served from an IP
    /// address of this machine.
    fn check_host(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let unknown = "This name is not one that the page goes by. Add it with --host.";
        let host = headers.get(header::HOST).map(HeaderValue::as_bytes);
        let host = Authority::try_from(host.unwrap_or_default()).map_err(|_| unknown)?;
        let name = host.host();
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        if !names.any(|known| known.eq_ignore_ascii_case(name))
            && name.trim_matches(['[', ']']).parse::<IpAddr>().is_err()
        {
            return Err(unknown);
        }
        let own = ["http", "https"].map(|scheme| format!("{scheme}://{host}"));
        match headers.get(header::ORIGIN) {
            Some(origin) if own.iter().all(|own| own != origin) => {
                Err("Another site can't use this page.")
            }
            _ => Ok(()),
        }
    }
}

async fn admit(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.check(&request, &peer) {
        Ok(uri) => {
            *request.uri_mut() = uri;
            next.run(request).await
        }
        Err(why) => (StatusCode::FORBIDDEN, why).into_response(),
    };
    for (name, value) in HEADERS {
        let value = HeaderValue::from_static(value);
        response.headers_mut().entry(name).or_insert(value);
    }
    response
}
