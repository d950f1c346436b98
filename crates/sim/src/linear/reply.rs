//! Replies, and the shapes of Linear's failures.

use std::collections::BTreeMap;
use std::io::Cursor;

use serde_json::{Value, json};

use super::Limit;

pub(super) const HOURLY_REQUESTS: u64 = 1_500;
pub(super) const HOURLY_COMPLEXITY: u64 = 3_000_000;

pub(super) struct Reply {
    status: u16,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl Reply {
    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            headers: BTreeMap::new(),
            body: body.to_string().into(),
        }
        .header("content-type", "application/json")
    }

    /// What a gateway sends.
    pub fn page(status: u16) -> Self {
        let body = format!("<html><body><h1>{status}</h1></body></html>");
        Self {
            status,
            headers: BTreeMap::new(),
            body: body.into(),
        }
        .header("content-type", "text/html")
    }

    pub fn file(body: Vec<u8>) -> Self {
        Self {
            status: 200,
            headers: BTreeMap::new(),
            body,
        }
    }

    pub fn error(status: u16, code: &str, kind: &str, message: &str) -> Self {
        Self::json(
            status,
            &json!({"errors": [{"message": message, "extensions": {"code": code, "type": kind}}]}),
        )
    }

    pub fn limited(limit: Limit) -> Self {
        let refusal = Self::error(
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

    pub fn into_response(self) -> tiny_http::Response<Cursor<Vec<u8>>> {
        let mut response = tiny_http::Response::from_data(self.body)
            .with_status_code(self.status)
            .with_chunked_threshold(usize::MAX);
        for (name, value) in self.headers {
            if let Ok(header) = tiny_http::Header::from_bytes(name, value) {
                response.add_header(header);
            }
        }
        response
    }

    /// Adds a header, unless the reply has it already.
    fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.entry(name.into()).or_insert(value.to_string());
        self
    }

    pub fn allowance(self, name: &str, limit: u64, remaining: u64, reset_in: u32) -> Self {
        let reset = jiff::Timestamp::now().as_millisecond() + i64::from(reset_in) * 1_000;
        self.header(&format!("x-ratelimit-{name}-limit"), limit)
            .header(&format!("x-ratelimit-{name}-remaining"), remaining)
            .header(&format!("x-ratelimit-{name}-reset"), reset)
    }
}
