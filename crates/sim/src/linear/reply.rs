//! The shapes of Linear's failures.

use serde_json::json;

use super::Limit;
use crate::http::Reply;

pub(super) const HOURLY_REQUESTS: u64 = 1_500;
pub(super) const HOURLY_COMPLEXITY: u64 = 3_000_000;

impl Reply {
    pub fn coded_error(status: u16, code: &str, kind: &str, message: &str) -> Self {
        Self::json(
            status,
            &json!({"errors": [{"message": message, "extensions": {"code": code, "type": kind}}]}),
        )
    }

    pub fn over_limit(limit: Limit) -> Self {
        let refusal = Self::coded_error(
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
            Limit::TooMany {
                retry_after: Some(seconds),
            } => Self::page(429).header("retry-after", seconds),
            Limit::TooMany { retry_after: None } => Self::page(429),
        }
    }

    pub fn allowance(self, name: &str, limit: u64, remaining: u64, reset_in: u32) -> Self {
        let reset = jiff::Timestamp::now().as_millisecond() + i64::from(reset_in) * 1_000;
        self.header(&format!("x-ratelimit-{name}-limit"), limit)
            .header(&format!("x-ratelimit-{name}-remaining"), remaining)
            .header(&format!("x-ratelimit-{name}-reset"), reset)
    }
}
