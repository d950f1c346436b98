//! What a service tells the transport about itself.

use std::sync::Arc;

use qrspi_model::{Result, Secret, TokenSource};

use super::limits::Allowance;
use super::reply::Reply;

/// What is particular to one service's HTTP API.
#[derive(Clone, Copy)]
pub(crate) struct Api {
    /// The service's name in messages.
    pub name: &'static str,
    /// What to do about a token that it turns down.
    pub login_hint: &'static str,
    /// Headers that go with every request to it.
    pub headers: &'static [(&'static str, &'static str)],
    /// Whether a reply's body reports a rate limit, in some way other than the words "rate limit".
    pub reports_rate_limit: fn(&Reply) -> bool,
    /// The allowances that a reply shows, other than in the usual `x-ratelimit-remaining`.
    pub allowances: fn(&Reply) -> Vec<Allowance>,
}

impl Api {
    /// An API that needs no headers, and reports rate limits only in the usual ways.
    pub const fn new(name: &'static str, login_hint: &'static str) -> Self {
        Self {
            name,
            login_hint,
            headers: &[],
            reports_rate_limit: |_| false,
            allowances: |_| Vec::new(),
        }
    }
}

/// How requests are authenticated.
pub(crate) trait Credentials: Send + Sync {
    /// The token to send now.
    fn current(&self) -> Result<Secret>;

    /// What goes before the token in the `Authorization` header.
    fn prefix(&self) -> &'static str {
        "Bearer "
    }

    /// Called when the server has turned `token` down.
    fn rejected(&self, _token: &Secret) {}
}

impl Credentials for Arc<dyn TokenSource> {
    fn current(&self) -> Result<Secret> {
        self.token()
    }
}
