//! Rate limits: telling one from any other refusal, and how much allowance is left.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use qrspi_model::Timestamp;
use serde_json::Value;

use super::Reply;

/// Linear's allowances. Each has headers of its own, which give the time of renewal in milliseconds.
const NAMED: [&str; 3] = ["requests", "endpoint-requests", "complexity"];

/// How long to wait, if a rate limit refused the request. `earlier` counts the times that it already has.
pub(super) fn wait(reply: &Reply, earlier: u32) -> Option<Duration> {
    let is_spent = reply.number("x-ratelimit-remaining") == Some(0);
    let retry_after = reply.number("retry-after");
    let says_so = |message: &Value| {
        let message = message.as_str().unwrap_or_default().to_ascii_lowercase();
        ["rate limit", "submitted too quickly", "abuse detection"]
            .iter()
            .any(|words| message.contains(words))
    };
    let is_limit = |error: &Value| {
        matches!(error["type"].as_str(), Some("RATE_LIMITED" | "RATE_LIMIT"))
            || error["extensions"]["code"] == "RATELIMITED"
            || error["extensions"]["type"] == "ratelimited"
            || says_so(error.get("message").unwrap_or(error))
    };
    let in_words = says_so(&reply.json["message"]) || reply.errors().iter().any(is_limit);
    let is_refused = match reply.status {
        429 => true,
        403 => in_words || is_spent || retry_after.is_some(),
        // Beside any data, the request did run.
        200 | 400 | 422 => in_words && is_hollow(&reply.json["data"]),
        _ => false,
    };
    is_refused.then(|| {
        let spent = named(reply)
            .filter(|(_, share, _)| *share == 0.0)
            .filter_map(|(.., renewed)| renewed);
        let at_reset = until_reset(reply)
            .filter(|_| is_spent)
            .or(spent.max())
            .map(|seconds| seconds.saturating_add(1));
        Duration::from_secs(
            retry_after
                .or(at_reset)
                .unwrap_or(60 << earlier.min(6))
                .clamp(1, 86_400),
        )
    })
}

fn is_hollow(data: &Value) -> bool {
    data.as_object()
        .map_or(data.is_null(), |fields| fields.values().all(is_hollow))
}

fn until_reset(reply: &Reply) -> Option<u64> {
    Some(reply.now().until(Timestamp(
        reply.number("x-ratelimit-reset")?.try_into().ok()?,
    )))
}

/// Each named allowance that a reply shows: the share that is left, and the seconds until it is renewed.
fn named(reply: &Reply) -> impl Iterator<Item = (&'static str, f64, Option<u64>)> {
    NAMED.into_iter().filter_map(|name| {
        let number = |part| reply.number(&format!("x-ratelimit-{name}-{part}"));
        let share =
            number("remaining")? as f64 / number("limit").filter(|limit| *limit > 0)? as f64;
        let reset =
            number("reset").and_then(|milliseconds| i64::try_from(milliseconds / 1_000).ok());
        Some((
            name,
            share,
            reset.map(|reset| reply.now().until(Timestamp(reset))),
        ))
    })
}

/// The share that is left of each allowance, and when that is renewed.
#[derive(Default)]
pub(super) struct Allowances(HashMap<String, (f64, Instant)>);

impl Allowances {
    pub fn note(&mut self, reply: &Reply) {
        let after = |seconds: Option<u64>| {
            Instant::now() + Duration::from_secs(seconds.unwrap_or(3_600).min(86_400))
        };
        self.0.extend(
            named(reply).map(|(name, share, renewed)| (name.into(), (share, after(renewed)))),
        );
        let limit = reply.number("x-ratelimit-limit").filter(|limit| *limit > 0);
        if let Some((left, limit)) = reply.number("x-ratelimit-remaining").zip(limit) {
            let renewed = after(until_reset(reply));
            let resource = reply.header("x-ratelimit-resource").unwrap_or_default();
            self.0
                .insert(resource.into(), (left as f64 / limit as f64, renewed));
        }
    }

    pub fn lowest(&self) -> Option<f64> {
        let now = Instant::now();
        self.0
            .values()
            .map(|&(share, renewed)| if renewed < now { 1.0 } else { share })
            .reduce(f64::min)
    }
}
