//! Reads the program's reply, and the failures that it reports.

use qrspi_model::{Error, ErrorKind, Result};
use serde_json::Value;

/// How much of the program's own words is shown.
pub(super) const MAX_SHOWN_CHARS: usize = 2_000;

pub(super) const PROTOCOL_HINT: &str =
    "mend the program: it must print one JSON object, and send anything else to standard error";

/// The JSON object that the program printed.
pub(super) fn parse(stdout: &[u8]) -> Result<Value> {
    let reply: Value = serde_json::from_slice(stdout).map_err(bad_reply)?;
    if !reply.is_object() {
        return Err(bad_reply("it is not a JSON object"));
    }
    Ok(reply)
}

/// The error for a reply that breaks the protocol.
pub(super) fn bad_reply(why: impl ToString) -> Error {
    Error::failed("can't understand its reply")
        .because(printable(&why.to_string()))
        .hint(PROTOCOL_HINT)
}

/// The failure that a reply, or one ticket in it, reports.
pub(super) fn reported_error(object: &Value) -> Option<Error> {
    let message = match &object["error"] {
        Value::Null => return None,
        Value::String(message) => printable(message),
        other => printable(&other.to_string()),
    };
    let kind = if object["retry"] == true {
        ErrorKind::Transient
    } else {
        ErrorKind::Failed
    };
    let mut error = Error::new(kind, message);
    error.hint = object["hint"].as_str().map(printable);
    Some(error)
}

/// The start of `text`, without the control characters that could command a terminal.
pub(super) fn printable(text: &str) -> String {
    text.trim()
        .chars()
        .filter(|c| !c.is_control() || *c == '\n')
        .take(MAX_SHOWN_CHARS)
        .collect()
}
