//! The little HTTP that the simulators share.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

/// Binds a free port on loopback, and gives it with its address.
pub(crate) fn listen() -> io::Result<(TcpListener, String)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    // Connections inherit this. Without it the second write of a reply waits 40 ms for the client's
    // acknowledgement.
    socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

/// Answers requests, each on a thread of its own, until it is dropped.
pub(crate) struct Server {
    server: Arc<tiny_http::Server>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(
        listener: TcpListener,
        route: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let server = tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?;
        let server = Arc::new(server);
        let route = Arc::new(route);
        let incoming = Arc::clone(&server);
        let thread = thread::spawn(move || {
            for request in incoming.incoming_requests() {
                let route = route.clone();
                // A client that hangs up is no fault of the server's.
                thread::spawn(move || drop(handle(request, &*route)));
            }
        });
        let thread = Some(thread);
        Ok(Self { server, thread })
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

fn handle(mut incoming: tiny_http::Request, route: &dyn Fn(&Request) -> Reply) -> io::Result<()> {
    let mut body = Vec::new();
    incoming.as_reader().read_to_end(&mut body)?;
    let (path, query) = incoming
        .url()
        .split_once('?')
        .unwrap_or((incoming.url(), ""));
    let reply = route(&Request {
        method: incoming.method().to_string(),
        path: path.to_owned(),
        query: query.to_owned(),
        headers: incoming.headers().to_vec(),
        body,
    });
    let mut response = tiny_http::Response::from_data(reply.body)
        .with_status_code(reply.status)
        .with_chunked_threshold(usize::MAX);
    for (name, value) in reply.headers {
        if let Ok(header) = tiny_http::Header::from_bytes(name, value) {
            response.add_header(header);
        }
    }
    incoming.respond(response)
}

pub(crate) struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    headers: Vec<tiny_http::Header>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &'static str) -> Option<&str> {
        let header = self
            .headers
            .iter()
            .find(|header| header.field.equiv(name))?;
        Some(header.value.as_str())
    }

    /// A value in the query, as it is written there.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.query.split('&');
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The bearer token, or the password of basic authentication.
    pub fn token(&self) -> Option<String> {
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
}

pub(crate) struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    pub fn file(body: Vec<u8>) -> Self {
        Self {
            body,
            ..Self::empty(200)
        }
    }

    fn with_body(status: u16, content_type: &str, body: &str) -> Self {
        let mut reply = Self::empty(status).header("content-type", content_type);
        reply.body = body.into();
        reply
    }

    pub fn text(status: u16, text: &str) -> Self {
        Self::with_body(status, "text/plain", text)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::with_body(status, "application/json; charset=utf-8", &body.to_string())
    }

    /// What a gateway sends.
    pub fn page(status: u16) -> Self {
        Self::with_body(
            status,
            "text/html",
            &format!("<html><body><h1>{status}</h1></body></html>"),
        )
    }

    /// Adds a header, unless the reply has it already.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        if !self.headers.iter().any(|(present, _)| present == name) {
            self.headers.push((name.to_owned(), value.to_string()));
        }
        self
    }
}

/// Undoes the encoding of one segment of a path, or one value in a query.
pub(crate) fn decoded(text: &str) -> String {
    let pair = format!("={text}");
    let mut pairs = form_urlencoded::parse(pair.as_bytes());
    pairs
        .next()
        .map(|(_, value)| value.into())
        .unwrap_or_default()
}
