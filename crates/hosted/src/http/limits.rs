//! Rate limits: telling one from any other refusal, and how much allowance is left.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use qrspi_model::Timestamp;
use serde_json::Value;

use super::reply::Reply;

const USUAL_PREFIX: &str = "x-ratelimit";
const HOUR: u64 = 3_600;
const DAY: u64 = 24 * HOUR;

/// How much is left of one rate limit.
pub(crate) struct Allowance {
    pub name: String,
    /// From 0 to 1.
    pub share_left: f64,
    pub seconds_to_reset: Option<u64>,
}

impl Allowance {
    /// The allowance in the usual `x-ratelimit-*` headers, if the reply has them.
    pub(super) fn usual(reply: &Reply) -> Option<Self> {
        Self::in_headers(reply, USUAL_PREFIX)
    }

    /// The same, in headers whose names start with `prefix`.
    pub fn in_headers(reply: &Reply, prefix: &str) -> Option<Self> {
        let limit = reply
            .number(&format!("{prefix}-limit"))
            .filter(|limit| *limit > 0)?;
        let remaining = reply.number(&format!("{prefix}-remaining"))?;
        let name = reply.header(&format!("{prefix}-resource"));
        Some(Self {
            name: name.unwrap_or_default().into(),
            share_left: remaining as f64 / limit as f64,
            seconds_to_reset: seconds_to_reset(reply, prefix),
        })
    }
}

fn seconds_to_reset(reply: &Reply, prefix: &str) -> Option<u64> {
    let reset = reply.number(&format!("{prefix}-reset"))?.try_into().ok()?;
    Some(reply.now().until(Timestamp(reset)))
}

fn is_spent(reply: &Reply) -> bool {
    reply.number("x-ratelimit-remaining") == Some(0)
}

/// Whether a rate limit kept the request from running. `is_reported` is whether the body says so in
/// the service's own way.
pub(super) fn is_limited(reply: &Reply, is_reported: bool) -> bool {
    let is_reported = is_reported || reply.mentions("rate limit");
    match reply.status {
        429 => true,
        403 => is_reported || is_spent(reply) || reply.number("retry-after").is_some(),
        // If any data came too, the request did run.
        200 | 400 | 422 => is_reported && is_all_null(&reply.json["data"]),
        _ => false,
    }
}

fn is_all_null(data: &Value) -> bool {
    match data.as_object() {
        Some(fields) => fields.values().all(is_all_null),
        None => data.is_null(),
    }
}

/// How long to wait after a rate limit that has already refused the request `earlier` times.
/// `allowances` are those that the reply shows in the service's own way.
pub(super) fn time_to_wait(reply: &Reply, allowances: &[Allowance], earlier: u32) -> Duration {
    let usual_reset = seconds_to_reset(reply, USUAL_PREFIX).filter(|_| is_spent(reply));
    let other_reset = allowances
        .iter()
        .filter(|allowance| allowance.share_left == 0.0)
        .filter_map(|allowance| allowance.seconds_to_reset)
        .max();
    let seconds = match (reply.number("retry-after"), usual_reset.or(other_reset)) {
        (Some(seconds), _) => seconds,
        (None, Some(seconds)) => seconds.saturating_add(1),
        (None, None) => 60 << earlier.min(6),
    };
    Duration::from_secs(seconds.clamp(1, DAY))
}

/// The share that was last left of each allowance, and when it is reset.
#[derive(Default)]
pub(super) struct Allowances(HashMap<String, (f64, Instant)>);

impl Allowances {
    pub fn record(&mut self, allowance: &Allowance) {
        let seconds = allowance.seconds_to_reset.unwrap_or(HOUR).min(DAY);
        let reset_at = Instant::now() + Duration::from_secs(seconds);
        self.0
            .insert(allowance.name.clone(), (allowance.share_left, reset_at));
    }

    pub fn lowest_share(&self) -> Option<f64> {
        let now = Instant::now();
        self.0
            .values()
            .map(|&(share, reset_at)| if reset_at < now { 1.0 } else { share })
            .reduce(f64::min)
    }
}
