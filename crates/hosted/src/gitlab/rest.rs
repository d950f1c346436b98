//! Calls GitLab's APIs.

use qrspi_model::{Error, PrRef, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::GitLab;
use super::records::{Brief, User};
use crate::http::{Allowance, Api, Effect, HttpError, Method, Reply, Request};
use crate::text::url_encode;

pub(super) const API: Api = Api {
    allowances,
    ..Api::new(
        "GitLab",
        "set GITLAB_TOKEN to a personal, project or group token with the scope api",
    )
};

const PAGE: usize = 100;
const MAX_PAGES: usize = 100;

fn allowances(reply: &Reply) -> Vec<Allowance> {
    Vec::from_iter(Allowance::in_headers(reply, "ratelimit"))
}

impl GitLab {
    pub(super) fn in_project(&self, rest: &str) -> String {
        format!("/projects/{}{rest}", url_encode(&self.path))
    }

    pub(super) fn in_request(&self, pr: &PrRef, rest: &str) -> String {
        self.in_project(&format!("/merge_requests/{}{rest}", pr.number))
    }

    pub(super) fn request(&self, method: Method, path: &str, body: Option<Value>) -> Request {
        Request::new(method, format!("{}/api/v4{path}", self.url), body)
    }

    pub(super) fn fetch(&self, path: &str) -> Result<Reply> {
        self.transport
            .send(&self.request(Method::GET, path, None), &self.tokens)
    }

    /// GitLab answers 401 too where a good token may not approve or merge.
    pub(super) fn send(&self, method: Method, path: &str, body: Value) -> Result<Reply> {
        match self
            .transport
            .send(&self.request(method, path, Some(body)), &self.tokens)
        {
            Err(error) if matches!(error.find_source(), Some(HttpError::Status(401))) => {
                self.fetch("/user")?;
                Err(Error::refused("GitLab does not let this account do that")
                    .hint("give it a role that may, such as Maintainer"))
            }
            Ok(reply) if reply.status == 403 => Err(reply.error().hint(API.login_hint)),
            reply => reply,
        }
    }

    pub(super) fn graphql(&self, query: &str, variables: Value, effect: Effect) -> Result<Reply> {
        let body = json!({"query": query, "variables": variables});
        let request = Request::graphql(&format!("{}/api/graphql", self.url), body, effect);
        self.transport.send(&request, &self.tokens)
    }

    pub(super) fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let reply = self.fetch(&format!("{path}{separator}per_page={PAGE}&page={page}"))?;
            items.extend(reply.parse::<Vec<T>>()?);
            if !reply
                .header("link")
                .is_some_and(|link| link.contains("rel=\"next\""))
            {
                return Ok(items);
            }
        }
        Err(Error::failed("GitLab's list has no end"))
    }

    pub(super) fn no_project(&self) -> Error {
        Error::failed(format!("GitLab has no project {} that this token can see", self.path))
            .hint("check the remote's URL and the account's access; for a server under a path, set `forge.url`")
    }

    pub(super) fn viewer(&self) -> Result<&User> {
        if let Some(viewer) = self.viewer.get() {
            return Ok(viewer);
        }
        let viewer = self.fetch("/user")?.parse()?;
        Ok(self.viewer.get_or_init(|| viewer))
    }

    pub(super) fn brief(&self, pr: &PrRef) -> Result<Brief> {
        self.fetch(&self.in_request(pr, ""))?.parse()
    }

    pub(super) fn open_with(&self, field: &str, branch: &str) -> Result<Vec<Brief>> {
        let query = format!(
            "/merge_requests?state=opened&{field}={}",
            url_encode(branch)
        );
        let open = self.pages(&self.in_project(&query));
        open.map_err(|error| {
            error.while_doing(format!("can't list the merge requests of {branch}"))
        })
    }
}
