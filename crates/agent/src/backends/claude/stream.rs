//! Reads the lines that Claude Code prints: what it is doing, what it has cost, and how it ended.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use qrspi_io::process::End;
use qrspi_model::{AgentEnd, Job, Spend, Timestamp};
use serde_json::Value;

use crate::backends::output::report_tool;

/// The errors of an account or of the service, each with what a person is told. None of them is the
/// task's fault.
const OUTAGES: [(&str, &str); 9] = [
    (
        "authentication_failed",
        "Claude Code is not logged in: run `claude` and log in, or set ANTHROPIC_API_KEY",
    ),
    (
        "cloud_credential_error",
        "Claude Code's login to its cloud has failed or expired: renew it",
    ),
    (
        "oauth_org_not_allowed",
        "the organization of Claude Code's login may not use it",
    ),
    ("account_on_hold", "the Claude account is on hold"),
    (
        "verification_required",
        "the Claude account must be verified",
    ),
    ("billing_error", "the Claude account is out of credit"),
    ("rate_limit", "Claude's usage limit is reached"),
    ("overloaded", "Claude's service is overloaded"),
    ("server_error", "Claude's service is not answering"),
];

/// Left alone, it retries a bad login for minutes. The first retries are how it renews an expired
/// token.
const MAX_LOGIN_RETRIES: u64 = 3;

/// What one run has printed so far.
#[derive(Default)]
pub(super) struct Stream {
    result: Value,
    has_replied: bool,
    /// The kind of the API error that it met last, unless the model has answered since.
    error: Option<String>,
    /// How many times it has retried after that error.
    retries: u64,
    /// When the usage limit that has turned it away ends.
    resets_at: Option<i64>,
    /// The tokens of each message, by its id. A run that is killed reports nothing else.
    tokens: BTreeMap<String, u64>,
}

impl Stream {
    pub fn read(&mut self, line: Value, job: &Job<'_>) {
        let error = line["error"].as_str().map(str::to_owned);
        match line["type"].as_str() {
            Some("assistant") => {
                self.has_replied = true;
                self.error = error;
                self.retries = 0;
                self.read_message(&line["message"], job);
            }
            Some("system") if line["subtype"] == "api_retry" => {
                self.error = error;
                self.retries = line["attempt"].as_u64().unwrap_or(0);
            }
            Some("rate_limit_event") => {
                let limit = &line["rate_limit_info"];
                let is_stopped = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
                self.resets_at = limit["resetsAt"].as_i64().filter(|_| is_stopped);
            }
            Some("result") => self.result = line,
            _ => {}
        }
    }

    fn read_message(&mut self, message: &Value, job: &Job<'_>) {
        if let Some(id) = message["id"].as_str() {
            self.tokens
                .insert(id.into(), count_tokens(&message["usage"]));
        }
        for part in message["content"].as_array().into_iter().flatten() {
            let Some(tool) = part["name"].as_str() else {
                continue;
            };
            let subject = ["file_path", "command", "pattern"]
                .iter()
                .find_map(|key| part["input"][key].as_str());
            report_tool(job, tool, subject.unwrap_or_default());
        }
    }

    /// Stops it once it has failed to log in several times.
    pub fn flow(&self) -> ControlFlow<()> {
        let is_login = matches!(
            self.error.as_deref(),
            Some("authentication_failed" | "cloud_credential_error")
        );
        if is_login && self.retries >= MAX_LOGIN_RETRIES {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    pub fn outcome(&self, end: End) -> AgentEnd {
        let Some(failure) = self.failure(&end) else {
            return AgentEnd::Finished;
        };
        let error = self.error.as_deref();
        if let Some((kind, why)) = OUTAGES.iter().find(|(kind, _)| error == Some(kind)) {
            let resets_at = self.resets_at.filter(|_| *kind == "rate_limit");
            return AgentEnd::Unavailable {
                why: (*why).into(),
                until: resets_at.map(Timestamp),
            };
        }
        let has_begun = self.has_replied || self.spend().usd != 0.0;
        if !has_begun && end.code().is_some_and(|code| code != 0) {
            let why = format!("Claude Code {failure} before it began; its transcript says why");
            return AgentEnd::Unavailable { why, until: None };
        }
        AgentEnd::Failed(format!("the agent {failure}"))
    }

    /// How it failed, in words that follow "the agent".
    fn failure(&self, end: &End) -> Option<String> {
        if self.result["subtype"] == "error_max_budget_usd" {
            return Some("was stopped at the end of its budget".into());
        }
        if let Some(failure) = end.failure() {
            return Some(failure);
        }
        let failure = match self.result["is_error"].as_bool() {
            Some(false) => return None,
            Some(true) => "reported an error",
            None => {
                "printed no result of Claude Code's; if it is a program of your own, set \
                 `kind = \"command\"`"
            }
        };
        Some(failure.into())
    }

    pub fn spend(&self) -> Spend {
        let by_message = self.tokens.values().copied().fold(0, u64::saturating_add);
        let tokens = count_tokens(&self.result["usage"]).max(by_message);
        Spend {
            tokens,
            usd: self.result["total_cost_usd"].as_f64().unwrap_or(0.0),
            ..Spend::default()
        }
    }
}

fn count_tokens(usage: &Value) -> u64 {
    let kinds = [
        "input_tokens",
        "output_tokens",
        "cache_creation_input_tokens",
        "cache_read_input_tokens",
    ];
    kinds
        .iter()
        .filter_map(|kind| usage[kind].as_u64())
        .fold(0, u64::saturating_add)
}
