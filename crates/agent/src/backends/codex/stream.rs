//! Reads the lines that Codex prints: what it is doing, what it has used, and how it ended.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{ToSpan, ZonedDateTime, civil};
use qrspi_io::process::End;
use qrspi_model::{AgentEnd, Env, Job, Spend, Timestamp};
use regex::Regex;
use serde_json::Value;

use crate::backends::output::report_tool;

/// Codex gives a sentence and no code. These phrases show that the task is not at fault, and say
/// what is.
const OUTAGES: [(&[&str], &str); 5] = [
    (
        &[
            "status 401",
            "could not be refreshed",
            "missing environment variable",
        ],
        "Codex is not logged in: run `codex login`, or set the API key of its provider",
    ),
    (&["status 403"], "Codex's provider refuses this account"),
    (
        &["usage limit", "status: 429"],
        "Codex's usage limit is reached",
    ),
    (
        &["quota exceeded", "out of credits", "spend cap"],
        "the Codex account is out of credit",
    ),
    (
        &[
            "at capacity",
            "connection failed",
            "error while reading the server response",
            "high demand",
            "request timed out",
            "status 5",
            "stream disconnected",
        ],
        "Codex's service is not answering",
    ),
];

/// Like `try again at 3:45 pm`, or `try again at jan 2nd, 2027 3:45 pm`.
static RESET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"try again at (?:(?<day>[a-z]{3} [0-9]{1,2})[a-z]{2}, (?<year>[0-9]{4}) )?(?<time>[0-9]{1,2}:[0-9]{2} [ap]m)",
    )
    .expect("the pattern is sound")
});

/// What one run has printed so far.
#[derive(Default)]
pub(super) struct Stream {
    has_begun: bool,
    /// Whether the model has answered at all.
    has_worked: bool,
    /// Given only when the turn is complete.
    usage: Option<Value>,
    /// Why the turn failed, in lower case.
    error: String,
}

impl Stream {
    pub fn read(&mut self, line: &Value, job: &Job<'_>) {
        self.has_begun = true;
        match line["type"].as_str() {
            Some("item.started") => {
                self.has_worked = true;
                report_item(&line["item"], job);
            }
            Some("item.completed") => self.has_worked |= line["item"]["type"] != "error",
            Some("turn.completed") => self.usage = Some(line["usage"].clone()),
            Some("turn.failed") => {
                let message = line["error"]["message"].as_str();
                self.error = message.unwrap_or_default().to_lowercase();
            }
            _ => {}
        }
    }

    pub fn outcome(&self, end: End, env: &Env) -> AgentEnd {
        let failure = match end.failure() {
            Some(failure) => failure,
            None if self.usage.is_none() => "did not finish its turn".into(),
            None => return AgentEnd::Finished,
        };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| self.error.contains(phrase));
        if let Some((_, why)) = OUTAGES.iter().find(|(phrases, _)| says(phrases)) {
            let now = jiff::Timestamp::now().to_zoned_datetime(time_zone(env));
            return AgentEnd::Unavailable {
                why: (*why).into(),
                until: reset_time(&self.error, &now),
            };
        }
        if !self.has_begun && end.code().is_some_and(|code| code != 0) {
            let why = format!("Codex {failure} before it began; its transcript says why");
            return AgentEnd::Unavailable { why, until: None };
        }
        AgentEnd::Failed(format!("the agent {failure}"))
    }

    /// Codex reports no cost, and no tokens for a turn that was cut short. Such a turn counts as
    /// one token, so that it is not taken for a run that cost nothing.
    pub fn spend(&self) -> Spend {
        let usage = self.usage.as_ref().unwrap_or(&Value::Null);
        let count = |kind: &str| usage[kind].as_u64().unwrap_or(0);
        // Its counts of cached and reasoning tokens are parts of these two.
        let tokens = count("input_tokens").saturating_add(count("output_tokens"));
        Spend {
            tokens: tokens.max(self.has_worked.into()),
            ..Spend::default()
        }
    }
}

/// Reports the command or the edits that Codex has started on.
fn report_item(item: &Value, job: &Job<'_>) {
    if let Some(command) = item["command"].as_str() {
        let script = command
            .split_once(" -lc ")
            .map_or(command, |(_, script)| script);
        report_tool(job, "Run", script);
    }
    for change in item["changes"].as_array().into_iter().flatten() {
        report_tool(job, "Edit", change["path"].as_str().unwrap_or_default());
    }
}

fn time_zone(env: &Env) -> TimeZone {
    let Some(name) = env.get("TZ") else {
        return TimeZone::system();
    };
    TimeZone::get(name)
        .or_else(|_| TimeZone::posix(name))
        .unwrap_or_else(|_| TimeZone::system())
}

/// When a usage limit ends. Codex says that only in words, in local time and without the seconds.
fn reset_time(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let parts = RESET.captures(message)?;
    let time = civil::Time::strptime("%I:%M %p", &parts["time"]).ok()?;
    let date = match parts.name("day").zip(parts.name("year")) {
        Some((day, year)) => {
            civil::Date::strptime("%b %d %Y", format!("{} {}", day.as_str(), year.as_str())).ok()?
        }
        None => now.date(),
    };
    let reset = date
        .to_datetime(time)
        .to_zoned_datetime(now.time_zone().clone())
        .ok()?
        .checked_add(1.minute())
        .ok()?;
    Some(Timestamp(reset.timestamp().as_second()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_ends_a_minute_after_the_local_time_that_is_named() {
        let now = "2027-01-01T10:00:00Z"
            .parse::<jiff::Timestamp>()
            .unwrap()
            .to_zoned_datetime(TimeZone::fixed(jiff::tz::offset(2)));
        let read = |message: &str| {
            reset_time(&message.to_lowercase(), &now)
                .map(|at| jiff::Timestamp::from_second(at.0).unwrap().to_string())
        };
        assert_eq!(
            read("Try again at 3:45 PM.").unwrap(),
            "2027-01-01T13:46:00Z"
        );
        assert_eq!(
            read("Buy more or try again at Jan 4th, 2027 5:11 AM.").unwrap(),
            "2027-01-04T03:12:00Z"
        );
        assert_eq!(read("Try again later."), None);
    }
}
