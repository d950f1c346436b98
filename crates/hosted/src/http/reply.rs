//! What a server answered, and the error that it amounts to.

use qrspi_model::{Error, Result, Secret, Timestamp};
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Response;
use super::error::{ACCESS_HINT, HttpError, try_later};
use crate::text::Time;

/// A server's answer.
pub(crate) struct Reply {
    pub status: u16,
    /// The body as JSON, or null if it is not that.
    pub json: Value,
    body: Vec<u8>,
    headers: HeaderMap,
    service: &'static str,
    /// The token that was sent, which a server or proxy might quote back.
    token: Option<Secret>,
}

impl Reply {
    pub(super) fn new(response: Response, service: &'static str, token: Option<Secret>) -> Self {
        Self {
            status: response.status,
            json: response.json,
            body: response.body,
            headers: response.headers,
            service,
            token,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn number(&self, header: &str) -> Option<u64> {
        self.header(header)?.trim().parse().ok()
    }

    /// The time by the server's clock, against which its deadlines hold even if ours is wrong.
    pub fn now(&self) -> Timestamp {
        match self.header("date").map(jiff::fmt::rfc2822::parse) {
            Some(Ok(date)) => Timestamp(date.timestamp().as_second()),
            _ => Time::now().0,
        }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn into_body(self) -> Vec<u8> {
        self.body
    }

    /// The body as text that is safe to show.
    pub fn text(&self) -> String {
        self.redact(&String::from_utf8_lossy(&self.body))
    }

    /// `text` without the token.
    fn redact(&self, text: &str) -> String {
        match &self.token {
            Some(token) => text.replace(token.expose(), "***"),
            None => text.into(),
        }
    }

    /// The entries of the body's `errors`, which GraphQL and some REST APIs have.
    pub fn errors(&self) -> &[Value] {
        self.json["errors"].as_array().map_or(&[], Vec::as_slice)
    }

    /// Each message in the body.
    fn messages(&self) -> impl Iterator<Item = &str> {
        let general = [&self.json["message"], &self.json["details"]["message"]];
        let detailed = self
            .errors()
            .iter()
            .map(|error| error.get("message").unwrap_or(error));
        let lists = ["message", "errorMessages"].map(|name| self.json[name].as_array());
        let by_field = self.json["errors"].as_object().into_iter();
        general
            .into_iter()
            .chain(detailed)
            .chain(lists.into_iter().flatten().flatten())
            .chain(by_field.flat_map(|fields| fields.values()))
            .filter_map(Value::as_str)
            .filter(|text| !text.is_empty())
    }

    /// Whether any message in the body has `phrase`, which is in lower case, in any letter case.
    pub fn mentions(&self, phrase: &str) -> bool {
        self.messages()
            .any(|message| message.to_ascii_lowercase().contains(phrase))
    }

    /// What the server said was wrong, on one line.
    pub fn message(&self) -> String {
        let messages: Vec<_> = self.messages().take(4).collect();
        if messages.is_empty() {
            return format!("{} answered with HTTP {}", self.service, self.status);
        }
        self.one_line(&messages.join("; "))
    }

    /// A message of the server's, on one line and safe to show.
    pub fn one_line(&self, message: &str) -> String {
        let lines: Vec<_> = message
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        self.redact(&lines.join(": ")).chars().take(1_000).collect()
    }

    /// The error that this reply's status stands for.
    pub fn error(&self) -> Error {
        let message = self.message();
        let error = match self.status {
            403 => Error::failed(message).hint(ACCESS_HINT),
            407 => Error::failed("the proxy wants a login")
                .hint("put the user and password in the proxy's URL"),
            400..500 => Error::refused(message),
            500.. => try_later(message),
            _ => return self.unexpected(message),
        };
        error.with_source(HttpError::Status(self.status))
    }

    /// This reply, if it is a success.
    pub fn ok(self) -> Result<Self> {
        if self.is_success() {
            Ok(self)
        } else {
            Err(self.error())
        }
    }

    /// The body of a success.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.is_success() {
            return Err(self.error());
        }
        T::deserialize(&self.json).map_err(|error| self.unexpected(error))
    }

    /// The error for a reply that is not in the API's form.
    pub fn unexpected(&self, why: impl ToString) -> Error {
        Error::failed(format!("can't understand {}'s answer", self.service))
            .because(self.one_line(&why.to_string()))
            .with_source(HttpError::Malformed)
            .hint(format!(
                "check that the remote's URL, or `forge.url`, is the current one of a {}",
                self.service
            ))
    }
}
