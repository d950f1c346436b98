//! What a server answered, and the error that it amounts to.

use http::HeaderMap;
use qrspi_model::{Error, ErrorKind, Result, Secret, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::Value;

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
    token: Secret,
}

impl Reply {
    pub(super) fn new(
        response: http::Response<Vec<u8>>,
        service: &'static str,
        token: Secret,
    ) -> Self {
        let (parts, body) = response.into_parts();
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Self {
            status: parts.status.as_u16(),
            json,
            body,
            headers: parts.headers,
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
        let date = self
            .header("date")
            .and_then(|date| jiff::fmt::rfc2822::parse(date).ok());
        date.map_or(Time::now().0, |date| {
            Timestamp(date.timestamp().as_second())
        })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body as text that is safe to show.
    pub fn text(&self) -> String {
        self.scrub(&String::from_utf8_lossy(&self.body))
    }

    /// `text` without the token.
    pub fn scrub(&self, text: &str) -> String {
        text.replace(self.token.expose(), "***")
    }

    /// The entries of the body's `errors`, which both GraphQL and GitHub's REST API have.
    pub fn errors(&self) -> &[Value] {
        self.json["errors"].as_array().map_or(&[], Vec::as_slice)
    }

    /// What the server said was wrong, on one line.
    pub fn words(&self) -> String {
        let details = self
            .errors()
            .iter()
            .map(|error| error.get("message").unwrap_or(error));
        let messages = [&self.json["message"], &self.json["details"]["message"]]
            .into_iter()
            .chain(details);
        let messages: Vec<_> = messages
            .filter_map(Value::as_str)
            .filter(|text| !text.is_empty())
            .take(4)
            .collect();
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
        self.scrub(&lines.join(": ")).chars().take(1_000).collect()
    }

    /// The error that this reply's status stands for.
    pub fn error(&self) -> Error {
        let words = self.words();
        match self.status {
            403 => Error::failed(words).hint(super::ACCESS_HINT),
            407 => Error::failed("the proxy wants a login")
                .hint("put the user and password in the proxy's URL"),
            400..500 => Error::refused(words),
            500.. => Error::new(ErrorKind::Transient, words).hint("try again later"),
            _ => self.unexpected(words),
        }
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
            .hint(format!(
                "check that the remote's URL, or `forge.url`, is the current one of a {}",
                self.service
            ))
    }
}
