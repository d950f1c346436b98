//! One call of an API.

use reqwest::Method;
use serde_json::Value;

/// What a request does, which decides whether it may be sent twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It changes nothing, so it is retried.
    Read,
    /// A read that its caller makes smaller if it is too heavy. It is not retried, and a timeout is
    /// a 504 reply.
    Batch,
    /// It changes something, so it is sent again only if it plainly had no effect.
    Write,
}

/// One call of an API.
pub(crate) struct Request {
    pub method: Method,
    pub url: String,
    pub body: Option<Value>,
    pub effect: Effect,
    /// Keeps only so many bytes of the reply's end.
    pub tail: Option<usize>,
}

impl Request {
    /// A REST call: a read if it is a GET, and else a write.
    pub fn new(method: Method, url: String, body: Option<Value>) -> Self {
        let effect = if method == Method::GET {
            Effect::Read
        } else {
            Effect::Write
        };
        Self {
            method,
            url,
            body,
            effect,
            tail: None,
        }
    }

    /// A GraphQL call. It is always a POST, so the caller says what it does.
    pub fn graphql(url: &str, body: Value, effect: Effect) -> Self {
        Self {
            method: Method::POST,
            url: url.into(),
            body: Some(body),
            effect,
            tail: None,
        }
    }
}
