//! The listener, logins and rate limits.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::fields::APP;
use super::reply::{HOURLY_COMPLEXITY, HOURLY_REQUESTS, Reply};
use super::{API_KEY, APP_TOKEN, Limit, OAUTH_TOKEN, Service, Shared, execute};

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
        let thread = thread::spawn(move || {
            for request in incoming.incoming_requests() {
                // A client that hangs up is no fault of the server's.
                let _ = handle(&shared, request);
            }
        });
        let server = Self {
            server,
            thread: Some(thread),
        };
        Ok((server, url))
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

fn handle(shared: &Shared, mut request: tiny_http::Request) -> io::Result<()> {
    let mut body = Vec::new();
    request.as_reader().read_to_end(&mut body)?;
    let reply = route(&mut shared.lock(), &request, &body);
    request.respond(reply.into_response())
}

fn route(service: &mut Service, request: &tiny_http::Request, body: &[u8]) -> Reply {
    service.counters.requests += 1;
    let upload = request.url().strip_prefix("/uploads/");
    let is_query = request.url() == "/graphql" && *request.method() == tiny_http::Method::Post;
    if service.is_down {
        return Reply::page(503);
    } else if !is_query && upload.is_none() {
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
    if let Some(index) = upload {
        let uploads = &service.workspace.uploads;
        let file = index.parse().ok().and_then(|it: usize| uploads.get(it));
        return file.cloned().map_or(Reply::page(404), Reply::file);
    }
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
