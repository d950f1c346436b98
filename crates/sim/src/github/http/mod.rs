//! The listener, and the routing of requests to GraphQL, REST and git.

mod actions;
mod rest;
mod shapes;
mod smart;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::reply::Reply;
use super::service::Service;
use super::{OWNER, REPO, Shared, Token, graphql};

/// Where the images that people have put in their text are.
pub(super) const UPLOADS: &str = "/user-attachments/assets/";

/// Binds a free port on loopback.
pub(super) fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    // Connections inherit this. Without it the second write of a reply waits 40 ms for the client's
    // acknowledgement.
    socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
    Ok(listener)
}

/// Answers requests, each on a thread of its own, until it is dropped.
pub(super) struct Server {
    server: Arc<tiny_http::Server>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(listener: TcpListener, shared: Shared) -> io::Result<Self> {
        let server =
            Arc::new(tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?);
        let incoming = Arc::clone(&server);
        let thread = thread::spawn(move || {
            for request in incoming.incoming_requests() {
                let shared = shared.clone();
                // A client that hangs up is no fault of the server's.
                thread::spawn(move || drop(handle(&shared, request)));
            }
        });
        Ok(Self {
            server,
            thread: Some(thread),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.server.unblock();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct Request {
    method: String,
    path: String,
    query: String,
    headers: Vec<tiny_http::Header>,
    body: Vec<u8>,
}

impl Request {
    fn header(&self, name: &'static str) -> Option<&str> {
        self.headers
            .iter()
            .find(|header| header.field.equiv(name))
            .map(|header| header.value.as_str())
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The bearer token, or the password of basic authentication.
    fn token(&self) -> Option<String> {
        let (scheme, value) = self.header("authorization")?.split_once(' ')?;
        match scheme.to_lowercase().as_str() {
            "bearer" | "token" => Some(value.to_owned()),
            "basic" => {
                let credentials = String::from_utf8(STANDARD.decode(value).ok()?).ok()?;
                let (_user, password) = credentials.split_once(':')?;
                Some(password.to_owned())
            }
            _ => None,
        }
    }

    fn login(&self, service: &Service) -> Option<String> {
        service.accounts.authenticate(&self.token()?, service.now)
    }
}

fn handle(shared: &Shared, mut incoming: tiny_http::Request) -> io::Result<()> {
    let mut body = Vec::new();
    incoming.as_reader().read_to_end(&mut body)?;
    let (path, query) = incoming
        .url()
        .split_once('?')
        .unwrap_or((incoming.url(), ""));
    let request = Request {
        method: incoming.method().to_string(),
        path: path.to_owned(),
        query: query.to_owned(),
        headers: incoming.headers().to_vec(),
        body,
    };
    let latency = shared.0.lock().latency;
    thread::sleep(latency);
    incoming.respond(route(shared, &request).into_response())
}

fn route(shared: &Shared, request: &Request) -> Reply {
    if request.path.starts_with("/api/") {
        let reply = shared.with(|service| {
            let reply = api(service, request);
            match request.login(service).map(|it| service.accounts.token(&it)) {
                Some(Token::Scoped(scopes)) => reply.header("x-oauth-scopes", scopes.join(", ")),
                _ => reply,
            }
        });
        reply.header("x-github-enterprise-version", "3.19.0".to_owned())
    } else if let Some(number) = request.path.strip_prefix(UPLOADS) {
        shared.with(|service| upload(service, request, number))
    } else if let Some(job) = request.path.strip_prefix(rest::LOGS) {
        shared.with(|service| rest::log(service, job))
    } else if let Some(rest) = request.path.strip_prefix(&format!("/{OWNER}/{REPO}")) {
        smart::serve(shared, request, rest.trim_start_matches(".git"))
    } else {
        Reply::text(404, "Not Found")
    }
}

/// No kind of token is sure to get an image, but the address in the rendered text is signed.
fn upload(service: &Service, request: &Request, number: &str) -> Reply {
    let index = number.parse::<usize>().unwrap_or(0).wrapping_sub(1);
    match service.uploads.get(index) {
        Some(bytes) if request.parameter("jwt") == Some("signed") => Reply {
            body: bytes.clone(),
            ..Reply::empty(200)
        },
        _ => Reply::text(404, "Not Found"),
    }
}

fn api(service: &mut Service, request: &Request) -> Reply {
    service.counters.requests += 1;
    if request.header("user-agent").is_none() {
        return Reply::text(
            403,
            "Request forbidden by administrative rules. A User-Agent header is required.",
        );
    }
    let path = request.path.strip_prefix("/api/v3/");
    if let Some(reply) = path.and_then(|path| rest::serve_app(service, request, path)) {
        return reply;
    }
    match (request.login(service), path) {
        (None, _) if request.token().is_none() => Reply::error(401, "Requires authentication"),
        (None, _) => Reply::error(401, "Bad credentials"),
        (Some(login), Some(path)) => rest::serve(service, request, &login, path),
        (Some(login), None) if request.path == "/api/graphql" && request.method == "POST" => {
            graphql::serve(service, &login, &request.body)
        }
        (Some(_), None) => Reply::error(404, "Not Found"),
    }
}
