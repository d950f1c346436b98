//! Git's smart HTTP protocol, through `git http-backend`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::{Api, Reply, Request};
use crate::github::service::Service;
use crate::github::{Fault, OWNER, Permission, REPO, Shared, git};

/// Serves `path`, which is relative to the repository. Git runs outside the lock, so that pushes can race as they do.
pub(super) fn serve(shared: &Shared, request: &Request, path: &str) -> Reply {
    let (repository, login, lose_reply) = match shared.with(|service| admit(service, request, path))
    {
        Ok(admitted) => admitted,
        Err(reply) => return reply,
    };
    match backend(&repository, request, path, &login) {
        Ok(_) if lose_reply => Reply::bad_gateway(),
        Ok(reply) => reply,
        Err(error) => Reply::text(500, &error.to_string()),
    }
}

/// Checks and counts a request. Gives the repository, the login, and whether the reply is to be lost.
fn admit(
    service: &mut Service,
    request: &Request,
    path: &str,
) -> Result<(PathBuf, String, bool), Reply> {
    let program = if path == "/info/refs" {
        request.parameter("service")
    } else {
        path.strip_prefix('/')
    };
    let is_push = match program {
        Some("git-receive-pack") => true,
        Some("git-upload-pack") => false,
        _ => return Err(Reply::text(404, "Not Found")),
    };
    let login = request.login(service).ok_or_else(|| {
        Reply::text(401, "Invalid username or token.")
            .header("www-authenticate", "Basic realm=\"GitHub\"")
    })?;
    match service.accounts.permission(&login) {
        Permission::None => return Err(Reply::text(404, "Repository not found.")),
        Permission::Read if is_push => {
            return Err(Reply::text(
                403,
                &format!("Permission to {OWNER}/{REPO}.git denied to {login}."),
            ));
        }
        _ => {}
    }
    if path == "/info/refs" {
        *if is_push {
            &mut service.counters.pushes
        } else {
            &mut service.counters.fetches
        } += 1;
    }
    let fault = service
        .faults
        .take(&request.path, &HashMap::new())
        .map(|injected| injected.fault);
    let allowance = *service.accounts.allowance(&login, "core", service.now);
    match fault
        .as_ref()
        .and_then(|fault| Reply::instead(fault, Api::Rest, allowance, service.now))
    {
        Some(reply) => Err(reply),
        None => Ok((
            service.git.path.clone(),
            login,
            fault == Some(Fault::AppliesThenBadGateway),
        )),
    }
}

fn backend(repository: &Path, request: &Request, path: &str, login: &str) -> io::Result<Reply> {
    let mut command = git::command(repository);
    command
        .arg("http-backend")
        .env_remove("GIT_DIR")
        .env("GIT_PROJECT_ROOT", repository)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("PATH_INFO", path),
            ("QUERY_STRING", &request.query),
            ("REQUEST_METHOD", &request.method),
            ("REMOTE_USER", login),
            ("CONTENT_LENGTH", &request.body.len().to_string()),
        ]);
    for (variable, header) in [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ] {
        command.envs(request.header(header).map(|value| (variable, value)));
    }
    let output = git::feed(&mut command, &request.body)?;
    let end = output
        .stdout
        .windows(4)
        .position(|window| window == b"\r\n\r\n");
    let end = end.ok_or_else(|| io::Error::other(String::from_utf8_lossy(&output.stderr)))?;
    let mut reply = Reply {
        body: output.stdout[end + 4..].to_vec(),
        ..Reply::empty(200)
    };
    for (name, value) in String::from_utf8_lossy(&output.stdout[..end])
        .lines()
        .filter_map(|line| line.split_once(": "))
    {
        match name {
            "Status" => {
                reply.status = value
                    .split(' ')
                    .next()
                    .and_then(|code| code.parse().ok())
                    .unwrap_or(500)
            }
            _ => reply = reply.header(name, value),
        }
    }
    Ok(reply)
}
