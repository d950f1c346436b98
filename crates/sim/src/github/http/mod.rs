//! The routing of requests to GraphQL, REST and git.

mod actions;
mod rest;
mod shapes;
mod smart;

use std::thread;

use super::service::Service;
use super::{OWNER, REPO, Shared, Token, UPLOADS, graphql};
use crate::http::{Reply, Request};

impl Request {
    fn login(&self, service: &Service) -> Option<String> {
        service.accounts.authenticate(&self.token()?, service.now)
    }
}

pub(super) fn route(shared: &Shared, request: &Request) -> Reply {
    let latency = shared.0.lock().latency;
    thread::sleep(latency);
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
