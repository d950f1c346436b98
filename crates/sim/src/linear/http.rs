//! The listener, logins and rate limits, and the shapes of Linear's failures.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};

use super::fields::APP;
use super::{API_KEY, APP_TOKEN, Limit, OAUTH_TOKEN, Service, Shared, execute};

const HOURLY_REQUESTS: u64 = 1_500;
const HOURLY_COMPLEXITY: u64 = 3_000_000;

/// Answers requests, one at a time, until it is dropped.
pub(super) struct Server {
    server: Arc<tiny_http::Server>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Gives the server and its endpoint.
    pub fn start(shared: Shared) -> io::Result<(Self, String)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        let url = format!("http://{}/graphql", listener.local_addr()?);
        let server =
            Arc::new(tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?);
        let incoming = Arc::clone(&server);
        // A client that hangs up is no fault of the server's.
        let thread = thread::spawn(move || {
            incoming
                .incoming_requests()
                .for_each(|one| drop(handle(&shared, one)))
        });
        Ok((
            Self {
                server,
                thread: Some(thread),
            },
            url,
        ))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.server.unblock();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn handle(shared: &Shared, mut request: tiny_http::Request) -> io::Result<()> {
    let mut body = Vec::new();
    request.as_reader().read_to_end(&mut body)?;
    let reply = route(&mut shared.lock(), &request, &body);
    let headers = reply
        .headers
        .into_iter()
        .filter_map(|(name, value)| tiny_http::Header::from_bytes(name, value).ok());
    let response = tiny_http::Response::from_data(reply.body).with_status_code(reply.status);
    request.respond(headers.fold(
        response.with_chunked_threshold(usize::MAX),
        tiny_http::Response::with_header,
    ))
}

fn route(service: &mut Service, request: &tiny_http::Request, body: &[u8]) -> Reply {
    service.counters.requests += 1;
    if service.is_down {
        return Reply::page(503);
    } else if request.url() != "/graphql" || *request.method() != tiny_http::Method::Post {
        return Reply::page(404);
    }
    let login = request
        .headers()
        .iter()
        .find(|header| header.field.equiv("authorization"));
    let login = login.map_or("", |header| header.value.as_str());
    let viewer = match login.strip_prefix("Bearer ") {
        None if login == API_KEY => "alice",
        Some(OAUTH_TOKEN) => "alice",
        Some(APP_TOKEN) => APP,
        Some(API_KEY) => {
            let message = "It looks like you're trying to use an API key as a Bearer token.";
            return Reply::error(400, "INPUT_ERROR", "invalid input", message);
        }
        _ => {
            return Reply::error(
                401,
                "AUTHENTICATION_ERROR",
                "authentication error",
                "Authentication required",
            );
        }
    };
    let reply = match &mut service.requests_left {
        Some(0) => Reply::limited(Limit::Requests { reset_in: 3_600 }),
        left => {
            *left = left.map(|left| left - 1);
            execute::serve(service, viewer, body).unwrap_or_else(|refusal| refusal)
        }
    };
    let reply = reply.allowance(
        "requests",
        HOURLY_REQUESTS,
        service.requests_left.unwrap_or(HOURLY_REQUESTS),
        3_600,
    );
    reply.allowance("complexity", HOURLY_COMPLEXITY, HOURLY_COMPLEXITY, 3_600)
}

pub(super) struct Reply {
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Reply {
    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            headers: BTreeMap::new(),
            body: body.to_string(),
        }
        .header("content-type", "application/json")
    }

    /// What a gateway sends.
    pub fn page(status: u16) -> Self {
        let body = format!("<html><body><h1>{status}</h1></body></html>");
        Self {
            status,
            headers: BTreeMap::new(),
            body,
        }
        .header("content-type", "text/html")
    }

    pub fn error(status: u16, code: &str, kind: &str, message: &str) -> Self {
        Self::json(
            status,
            &json!({"errors": [{"message": message, "extensions": {"code": code, "type": kind}}]}),
        )
    }

    pub fn limited(limit: Limit) -> Self {
        let refusal = Self::error(
            400,
            "RATELIMITED",
            "ratelimited",
            "Too many requests in the past hour",
        );
        match limit {
            Limit::Requests { reset_in } => {
                refusal.allowance("requests", HOURLY_REQUESTS, 0, reset_in)
            }
            Limit::Complexity { reset_in } => {
                refusal.allowance("complexity", HOURLY_COMPLEXITY, 0, reset_in)
            }
            Limit::TooMany { retry_after } => retry_after
                .into_iter()
                .fold(Self::page(429), |reply, seconds| {
                    reply.header("retry-after", seconds)
                }),
        }
    }

    /// Adds a header, unless the reply has it already.
    fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.entry(name.into()).or_insert(value.to_string());
        self
    }

    fn allowance(self, name: &str, limit: u64, remaining: u64, reset_in: u32) -> Self {
        let reset = jiff::Timestamp::now().as_millisecond() + i64::from(reset_in) * 1_000;
        self.header(&format!("x-ratelimit-{name}-limit"), limit)
            .header(&format!("x-ratelimit-{name}-remaining"), remaining)
            .header(&format!("x-ratelimit-{name}-reset"), reset)
    }
}
