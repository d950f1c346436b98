//! Calls Gitea's REST API: paths, lists and their pages, and the lookups that other files share.

use qrspi_model::{Error, ErrorKind, PrRef, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Gitea, records};
use crate::http::{Method, Reply, Request};
use crate::text::url_encode;

pub(super) const PAGE: usize = 50;
const MAX_PAGES: usize = 2_000;
/// How often a repository is read again while its first push is in Gitea's queue. This waits about
/// half a minute.
const FIRST_PUSH_RETRIES: u32 = 17;

impl Gitea {
    /// The API's path for `rest` within the repository.
    pub(super) fn repo_path(&self, rest: impl std::fmt::Display) -> String {
        format!(
            "/repos/{}/{}{rest}",
            url_encode(&self.owner),
            url_encode(&self.repo)
        )
    }

    pub(super) fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Reply> {
        let request = Request::new(method, format!("{}{path}", self.api_url), body);
        self.transport.send(&request, &self.tokens)
    }

    pub(super) fn fetch(&self, path: &str) -> Result<Reply> {
        self.send(Method::GET, path, None)
    }

    /// `reply` if it is a success. A 404 says little, so it is checked for meaning that there is no
    /// repository.
    pub(super) fn check_status(&self, reply: Reply) -> Result<Reply> {
        if reply.status == 404 {
            self.repository()?;
        }
        reply.ok()
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.check_status(self.fetch(path)?)?.parse()
    }

    pub(super) fn write(&self, method: Method, path: &str, body: Value) -> Result<Reply> {
        self.check_status(self.send(method, path, Some(body))?)
    }

    /// A list that comes whole. An empty one may be written as null.
    pub(super) fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let reply = self.check_status(self.fetch(path)?)?;
        if reply.text().trim() == "null" {
            Ok(Vec::new())
        } else {
            reply.parse()
        }
    }

    /// Every page of a list. A short page is not the last: the server may cap its size, or hide
    /// some of its items.
    pub(super) fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let separator = if path.contains('?') { '&' } else { '?' };
        for page in 1..=MAX_PAGES {
            let reply = self.fetch(&format!("{path}{separator}limit={PAGE}&page={page}"))?;
            let reply = self.check_status(reply)?;
            let found: Vec<T> = reply.parse()?;
            let is_empty = found.is_empty();
            let total = reply.number("x-total-count");
            items.extend(found);
            let is_past_total = total.is_none_or(|total| (page * PAGE) as u64 >= total);
            let has_all = total.is_some_and(|total| items.len() as u64 >= total);
            if has_all || (is_empty && is_past_total) {
                return Ok(items);
            }
        }
        Err(Error::failed("Gitea's list has no end"))
    }

    pub(super) fn repository(&self) -> Result<records::Repository> {
        let reply = self.fetch(&self.repo_path(""))?;
        if reply.status == 404 {
            let message = format!(
                "Gitea has no repository {}/{} that this token can see",
                self.owner, self.repo
            );
            return Err(Error::failed(message)
                .hint("check `forge.url` and the remote's URL, and the account's access"));
        }
        reply.parse()
    }

    /// Waits until Gitea has taken in the first push. Before that, it answers 500 for a branch and
    /// 404 for any PR call.
    pub(super) fn await_first_push(&self) -> Result<()> {
        let mut tries = 0;
        while self.has_commits.get().is_none() && self.repository()?.empty {
            if tries == FIRST_PUSH_RETRIES {
                return Err(Error::new(
                    ErrorKind::Transient,
                    "Gitea still shows the repository as empty",
                )
                .hint(
                    "try again; if it stays so, ask an administrator to look at \
                        Gitea's push_update queue",
                ));
            }
            self.transport.back_off(tries)?;
            tries += 1;
        }
        self.has_commits.get_or_init(|| ());
        Ok(())
    }

    pub(super) fn pull(&self, pr: &PrRef) -> Result<records::Pull> {
        self.get(&self.repo_path(format!("/pulls/{}", pr.number)))
    }

    pub(super) fn open_pulls(&self, filter: &str) -> Result<Vec<records::Pull>> {
        self.await_first_push()?;
        self.pages(&self.repo_path(format!("/pulls?state=open&sort=oldest{filter}")))
    }
}
