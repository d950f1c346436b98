//! Logins and rate limits.

use super::fields::APP;
use super::reply::{HOURLY_COMPLEXITY, HOURLY_REQUESTS};
use super::{API_KEY, APP_TOKEN, Limit, OAUTH_TOKEN, Service, execute};
use crate::http::{Reply, Request};

pub(super) fn route(service: &mut Service, request: &Request) -> Reply {
    service.counters.requests += 1;
    let upload = request.path.strip_prefix("/uploads/");
    let is_query = request.path == "/graphql" && request.method == "POST";
    if service.is_down {
        return Reply::page(503);
    } else if !is_query && upload.is_none() {
        return Reply::page(404);
    }
    let login = request.header("authorization").unwrap_or_default();
    let viewer = match login.strip_prefix("Bearer ") {
        None if login == API_KEY => "alice",
        Some(OAUTH_TOKEN) => "alice",
        Some(APP_TOKEN) => APP,
        Some(API_KEY) => {
            let message = "It looks like you're trying to use an API key as a Bearer token.";
            return Reply::coded_error(400, "INPUT_ERROR", "invalid input", message);
        }
        _ => {
            return Reply::coded_error(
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
        Some(0) => Reply::over_limit(Limit::Requests { reset_in: 3_600 }),
        left => {
            *left = left.map(|left| left - 1);
            execute::serve(service, viewer, &request.body).unwrap_or_else(|refusal| refusal)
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
