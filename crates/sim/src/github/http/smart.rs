//! Who may fetch and push.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::Request;
use crate::git;
use crate::github::reply::Api;
use crate::github::service::Service;
use crate::github::{Fault, OWNER, Permission, REPO, Shared};
use crate::http::Reply;

/// Serves `path`, which is relative to the repository. Git runs outside the lock, so that pushes
/// can race as they do.
pub(super) fn serve(shared: &Shared, request: &Request, path: &str) -> Reply {
    let admitted = match shared.with(|service| admit(service, request, path)) {
        Ok(admitted) => admitted,
        Err(reply) => return reply,
    };
    match backend(&admitted, request, path) {
        Ok(_) if admitted.loses_reply => Reply::page(502),
        Ok(reply) => reply,
        Err(error) => Reply::text(500, &error.to_string()),
    }
}

/// A request that may go on to git.
struct Admitted {
    repository: PathBuf,
    login: String,
    may_push_workflows: bool,
    /// A fault has it take effect, and then answers with a 502.
    loses_reply: bool,
}

/// Checks and counts a request.
fn admit(service: &mut Service, request: &Request, path: &str) -> Result<Admitted, Reply> {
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
    let token = service.accounts.token(&login);
    let permission = match token.check(("contents", is_push)) {
        Ok(()) => service.accounts.permission(&login),
        Err(_) if is_push => Permission::Read,
        Err(_) => Permission::None,
    };
    match permission {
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
        if is_push {
            service.counters.pushes += 1;
        } else {
            service.counters.fetches += 1;
        }
    }
    let fault = service
        .faults
        .take(&request.path, &HashMap::new())
        .map(|injected| injected.fault);
    let allowance = *service.accounts.allowance(&login, "core", service.now);
    if let Some(fault) = &fault
        && let Some(reply) = Reply::for_fault(fault, Api::Rest, allowance, service.now)
    {
        return Err(reply);
    }
    Ok(Admitted {
        repository: service.git.path.clone(),
        login,
        may_push_workflows: token.may_push_workflows(),
        loses_reply: fault == Some(Fault::AppliesThenBadGateway),
    })
}

fn backend(admitted: &Admitted, request: &Request, path: &str) -> io::Result<Reply> {
    let Admitted {
        repository, login, ..
    } = admitted;
    let mut command = git::command(repository);
    if !admitted.may_push_workflows {
        git::rules::refuse_workflows(repository, &mut command)?;
    }
    git::serve_http(command, repository, login, request, path)
}
