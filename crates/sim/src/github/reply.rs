//! The shapes of GitHub's failures.

use serde_json::{Value, json};

use crate::github::service::Refusal;
use crate::github::service::accounts::Allowance;
use crate::github::{Fault, Limit};
use crate::http::Reply;

const PRIMARY: &str = "API rate limit exceeded for user ID 1.";
const SECONDARY: &str =
    "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    GraphQl,
    Rest,
}

impl Reply {
    /// An error of the REST API, or of the HTTP layer under GraphQL.
    pub fn error(status: u16, message: &str) -> Self {
        let documentation = "https://docs.github.com/rest";
        Self::json(
            status,
            &json!({
                "message": message,
                "documentation_url": documentation,
                "status": status.to_string(),
            }),
        )
    }

    /// The reply to an account that has spent its hourly allowance.
    pub fn exhausted(api: Api) -> Self {
        Self::refusal(
            api,
            403,
            json!({"type": "RATE_LIMITED", "message": PRIMARY}),
        )
    }

    /// A GraphQL error with HTTP 200 and no data, or its message with `status` on REST.
    fn refusal(api: Api, status: u16, error: Value) -> Self {
        match api {
            Api::GraphQl => Self::json(200, &json!({"errors": [error]})),
            Api::Rest => Self::error(status, error["message"].as_str().unwrap_or_default()),
        }
    }

    /// The reply of a fault that keeps the request from being handled at all.
    pub fn for_fault(fault: &Fault, api: Api, allowance: Allowance, now: i64) -> Option<Self> {
        Some(match (fault, api) {
            (Fault::AppliesThenBadGateway, _) => return None,
            (Fault::BadGateway | Fault::TimeoutAbove(_), _) => Self::page(502),
            (Fault::Status(status), _) => Self::error(
                *status,
                tiny_http::StatusCode(*status).default_reason_phrase(),
            ),
            (Fault::Limit(limit), _) => Self::limited(*limit, api, allowance, now),
            (Fault::Errors, Api::GraphQl) => {
                let error = json!({"message": "Something went wrong while executing your query."});
                Self::json(200, &json!({"data": null, "errors": [error]}))
            }
            (_, Api::GraphQl) => return None,
            (Fault::Forbidden, Api::Rest) => {
                Self::error(403, "Resource not accessible by integration")
            }
            (_, Api::Rest) => Self::error(500, "Server Error"),
        })
    }

    fn limited(limit: Limit, api: Api, allowance: Allowance, now: i64) -> Self {
        let spent = |reset_in: u32| Allowance {
            used: allowance.limit,
            reset: now + i64::from(reset_in),
            ..allowance
        };
        match limit {
            Limit::Primary { reset_in } => Self::exhausted(api).with_allowance(spent(reset_in)),
            Limit::PrimaryCoded { reset_in } => {
                let error =
                    json!({"type": "RATE_LIMIT", "code": "graphql_rate_limit", "message": PRIMARY});
                Self::refusal(api, 403, error).with_allowance(spent(reset_in))
            }
            Limit::Secondary {
                status,
                retry_after,
            } => {
                let reply = match status {
                    200 => Self::refusal(api, 403, json!({"message": SECONDARY})),
                    _ => Self::error(status, SECONDARY),
                };
                match retry_after {
                    Some(seconds) => reply.header("retry-after", seconds),
                    None => reply,
                }
            }
            Limit::SecondaryUntilReset { reset_in } => {
                Self::error(403, SECONDARY).with_allowance(spent(reset_in))
            }
            Limit::TooQuickly => Self::refusal(
                api,
                422,
                json!({"type": "UNPROCESSABLE", "message": "was submitted too quickly"}),
            ),
        }
    }

    pub fn with_allowance(self, allowance: Allowance) -> Self {
        self.header("x-ratelimit-limit", allowance.limit)
            .header("x-ratelimit-remaining", allowance.remaining())
            .header("x-ratelimit-used", allowance.used)
            .header("x-ratelimit-reset", allowance.reset)
            .header("x-ratelimit-resource", allowance.resource)
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.kind {
            "NOT_FOUND" => 404,
            "FORBIDDEN" => 403,
            _ => 422,
        };
        Self::error(status, &refusal.message)
    }
}
