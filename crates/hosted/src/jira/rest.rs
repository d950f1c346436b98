//! Calls Jira's REST API, and makes sure that it has not taken us for a stranger.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use qrspi_model::{Error, Result, Secret};
use serde_json::{Value, json};

use super::{Jira, Login};
use crate::http::{Api, Credentials, Effect, Method, Reply, Request};

pub(super) const API: Api = Api::new(
    "Jira",
    "for Cloud, set JIRA_EMAIL and JIRA_API_TOKEN; for Data Center, set only JIRA_API_TOKEN, to a \
     personal access token",
);

impl Credentials for Login {
    fn current(&self) -> Result<Secret> {
        let token = self.token.token()?;
        Ok(match &self.email {
            Some(email) => Secret::new(STANDARD.encode(format!("{email}:{}", token.expose()))),
            None => token,
        })
    }

    fn prefix(&self) -> &'static str {
        match self.email {
            Some(_) => "Basic ",
            None => "Bearer ",
        }
    }
}

impl Jira {
    pub(super) fn api_url(&self, path: &str) -> String {
        let version = if self.is_cloud() { 3 } else { 2 };
        format!("{}rest/api/{version}{path}", self.url)
    }

    pub(super) fn get(&self, path: &str) -> Result<Reply> {
        self.send(Request::new(Method::GET, self.api_url(path), None))
    }

    /// A POST that only reads.
    pub(super) fn query(&self, path: &str, body: Value) -> Result<Reply> {
        let request = Request::new(Method::POST, self.api_url(path), Some(body));
        let effect = Effect::Read;
        self.send(Request { effect, ..request })
    }

    pub(super) fn write(&self, method: Method, path: &str, body: Value) -> Result<Reply> {
        match self.send(Request::new(method, self.api_url(path), Some(body)))? {
            reply if reply.status == 409 => Err(Error::stale(reply.message())),
            reply if reply.status == 403 => Err(reply
                .error()
                .hint("give the account that permission in the project")),
            reply => reply.ok(),
        }
    }

    fn send(&self, request: Request) -> Result<Reply> {
        let reply = self.transport.send(&request, &self.login)?;
        let reason = reply.header("x-seraph-loginreason").unwrap_or_default();
        if reason.contains("FAILED") || reason.contains("DENIED") {
            let error = Error::failed("Jira did not accept the token").because(reason);
            return Err(error.hint(API.login_hint));
        }
        Ok(reply)
    }

    /// Fails unless the login is good now. Jira may serve a bad one as nobody, who finds nothing, so
    /// this is asked whenever nothing was found.
    pub(super) fn myself(&self) -> Result<Value> {
        let reply = self.get("/myself")?.ok()?;
        if !reply.json["displayName"].is_string() {
            return Err(Error::failed("the server does not answer as Jira does")
                .hint("set `tracker.url` to the site's front page"));
        }
        Ok(reply.json)
    }

    pub(super) fn account(&self) -> Result<&Value> {
        if let Some(account) = self.account.get() {
            return Ok(account);
        }
        let field = if self.is_cloud() { "accountId" } else { "name" };
        let account = json!({ field: self.myself()?[field] });
        Ok(self.account.get_or_init(|| account))
    }
}

/// `text` as a string in JQL.
pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
