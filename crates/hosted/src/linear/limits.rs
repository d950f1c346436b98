//! How Linear reports its rate limits.

use qrspi_model::Timestamp;

use crate::http::{Allowance, Reply};

/// Linear's allowances, each of which has headers of its own.
const ALLOWANCES: [&str; 3] = ["requests", "endpoint-requests", "complexity"];

pub(super) fn reports_rate_limit(reply: &Reply) -> bool {
    reply.errors().iter().any(|error| {
        let details = &error["extensions"];
        details["code"] == "RATELIMITED" || details["type"] == "ratelimited"
    })
}

pub(super) fn allowances(reply: &Reply) -> Vec<Allowance> {
    ALLOWANCES
        .iter()
        .filter_map(|name| allowance(reply, name))
        .collect()
}

fn allowance(reply: &Reply, name: &str) -> Option<Allowance> {
    let header = |part| reply.number(&format!("x-ratelimit-{name}-{part}"));
    let limit = header("limit").filter(|limit| *limit > 0)?;
    let remaining = header("remaining")?;
    let reset_at =
        header("reset").and_then(|milliseconds| i64::try_from(milliseconds / 1_000).ok());
    Some(Allowance {
        name: name.into(),
        share_left: remaining as f64 / limit as f64,
        seconds_to_reset: reset_at.map(|second| reply.now().until(Timestamp(second))),
    })
}
