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
    pub keep: Keep,
}

/// How much of a reply's body is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    All,
    /// So many bytes of its end.
    Tail(usize),
    /// Its start, until that is more than so many bytes. Such a body is a file, and not JSON.
    JustOver(usize),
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
            keep: Keep::All,
        }
    }

    /// A GraphQL call. It is always a POST, so the caller says what it does.
    pub fn graphql(url: &str, body: Value, effect: Effect) -> Self {
        Self {
            method: Method::POST,
            url: url.into(),
            body: Some(body),
            effect,
            keep: Keep::All,
        }
    }
}
