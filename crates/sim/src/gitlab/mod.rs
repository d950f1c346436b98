//! A simulated GitLab on loopback, over a real bare repository. It has one project, in a subgroup.

mod graphql;
mod merges;
mod project;
mod records;
mod rest;
mod shapes;

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

pub use self::project::Project;
pub use self::records::{MergeRequest, Note, Pipeline, Settings, USERS};
use crate::git::{self, Git};
use crate::http::{self, Reply, Request, Server};

/// The project's whole path.
pub const PATH: &str = "acme/tools/widgets";

/// The token of one of [`USERS`].
pub fn token(login: &str) -> String {
    format!("glpat-simulated-{login}")
}

/// The server. It stops when this is dropped.
pub struct GitLab {
    project: Arc<Mutex<Project>>,
    _server: Server,
}

impl GitLab {
    /// Serves the bare repository at `path`, on a free port.
    pub fn start(path: impl AsRef<Path>) -> io::Result<Self> {
        let git = Git::adopt(&path.as_ref().canonicalize()?)?;
        let (listener, url) = http::listen()?;
        let project = Arc::new(Mutex::new(Project::new(git, url)));
        let shared = project.clone();
        let server = Server::start(listener, move |request| route(&shared, request))?;
        Ok(Self {
            project,
            _server: server,
        })
    }

    /// The project, with every push so far taken in. No request is served while this is held.
    pub fn project(&self) -> MutexGuard<'_, Project> {
        let mut project = self.project.lock();
        project.take_in_pushes();
        project
    }
}

fn route(shared: &Mutex<Project>, request: &Request) -> Reply {
    let given = request
        .header("private-token")
        .map(String::from)
        .or(request.token());
    let login = USERS
        .iter()
        .map(|user| user.0)
        .find(|it| given == Some(token(it)));
    let Some(login) = login else {
        let refusal = Reply::json(401, &json!({"message": "401 Unauthorized"}));
        return refusal.header("www-authenticate", "Basic realm=\"GitLab\"");
    };
    if let Some(rest) = request.path.strip_prefix(&format!("/{PATH}.git")) {
        let repository = shared.lock().git.path.clone();
        let served = git::serve_http(git::command(&repository), &repository, login, request, rest);
        return served.unwrap_or_else(|error| Reply::text(500, &error.to_string()));
    }
    let mut project = shared.lock();
    project.requests += 1;
    if !project.settings.holds_pushes {
        project.take_in_pushes();
    }
    let is_query =
        request.path == "/api/graphql" && !request.json()["query"].to_string().contains("mutation");
    let is_write = request.method != "GET" && !is_query;
    project.writes += u64::from(is_write);
    let reply = match request.path.strip_prefix("/api/v4/") {
        Some(path) => rest::serve(&mut project, login, request, path),
        None if request.path.starts_with("/api/graphql") => {
            graphql::serve(&mut project, login, &request.json())
        }
        None => Reply::page(404),
    };
    if is_write && std::mem::take(&mut project.loses_next_reply) {
        return Reply::page(502);
    }
    reply
}
