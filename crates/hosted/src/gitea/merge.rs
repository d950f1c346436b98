//! Merging.

use http::Method;
use qrspi_model::{Error, MergeOutcome, MergeRequest, Result};
use serde_json::json;

use super::Gitea;
use crate::text::subject_and_body;
use crate::transport::lock;

/// Gitea tests a PR again whenever its head or base moves, and merges nothing meanwhile. This waits about ten seconds.
const RETRIES: u32 = 7;

impl Gitea {
    pub(super) fn land(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        let method = match request.method {
            Some(method) => method,
            None => *self.repository()?.methods().first().ok_or_else(|| {
                Error::refused("the repository allows none of merge, squash and rebase")
                    .hint("allow one in its pull request settings")
            })?,
        };
        let (subject, body) = subject_and_body(&request.message);
        let order = json!({
            "Do": method, "head_commit_id": request.head, "MergeTitleField": subject, "MergeMessageField": body,
            "delete_branch_after_merge": false,
        });
        let path = self.at(format_args!("/pulls/{}/merge", request.pr.number));
        let mut tries = 0;
        loop {
            // Gitea takes an expected head but no expected base, so the base is read at the last moment.
            let now = self.pull(&request.pr)?;
            if now.head.sha != request.head.as_str() {
                return Err(Error::stale(format!(
                    "its head is no longer {}",
                    request.head.short()
                )));
            } else if now.base.label != request.base {
                return Err(Error::stale(format!(
                    "its base is {}, not {}",
                    now.base.label, request.base
                )));
            } else if now.merged {
                return Ok(MergeOutcome::Merged);
            } else if !now.is_open() {
                return Err(Error::stale("it was closed"));
            } else if request.expected.iter().any(|number| *number != now.number) {
                return Err(Error::stale(
                    "the PRs that would merge with it are not the expected ones",
                ));
            }
            let reply = self.send(Method::POST, &path, Some(order.clone()))?;
            if reply.is_success() {
                return Ok(MergeOutcome::Merged);
            }
            let words = reply.words();
            let says = |sign: &str| words.to_ascii_lowercase().contains(sign);
            if says("behind the base") {
                lock(&self.behind).insert(now.number, request.head.clone());
                return Err(Error::stale(words));
            } else if !(says("try again later") || says("out of date") || says("already merged")) {
                return Err(reply.error());
            } else if tries == RETRIES {
                return Err(
                    Error::stale("Gitea is still testing it, or it has a conflict").because(words),
                );
            }
            self.transport.back_off(tries)?;
            tries += 1;
        }
    }
}
