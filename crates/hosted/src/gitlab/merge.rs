//! Merging, and joining a merge train.

use qrspi_model::{Error, MergeMethod, MergeOutcome, MergeRequest, Result};
use serde_json::json;

use super::GitLab;
use super::records::Brief;
use crate::http::Method;
use crate::unchanged::Seen;

/// GitLab checks a merge request again after any push, and merges nothing meanwhile. This waits about
/// ten seconds.
const RETRIES: u32 = 7;

/// The statuses under which a refusal may pass by itself.
const PASSING: [&str; 6] = [
    "mergeable",
    "preparing",
    "checking",
    "unchecked",
    "approvals_syncing",
    "conflict",
];

impl GitLab {
    pub(super) fn merge_request(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        let project = self.project()?;
        let method = request.method.or(project.methods().first().copied());
        if method.is_some_and(|it| !project.methods().contains(&it)) {
            return Err(
                Error::refused("the project does not allow that way of merging")
                    .hint("take `forge.merge_method` out"),
            );
        }
        let squash = method == Some(MergeMethod::Squash);
        let mut tries = 0;
        loop {
            // GitLab takes an expected head but no expected target, so that is read at the last moment.
            let now = self.brief(&request.pr)?;
            if let Some(outcome) = seen(&now).check_against(request)? {
                return Ok(outcome);
            }
            // A `false` that comes with the merge itself is ignored.
            if now.squash != squash {
                self.edit(&request.pr, json!({"squash": squash}))?;
            }
            if project.merge_trains_enabled == Some(true) {
                return self.join_train(request, squash);
            }
            let order = json!({
                "sha": request.head,
                "should_remove_source_branch": false,
                "merge_commit_message": request.message,
                "squash_commit_message": request.message,
            });
            let reply = self.send(Method::PUT, &self.in_request(&request.pr, "/merge"), order)?;
            let status = now.detailed_merge_status.as_str();
            match reply.status {
                200 if reply.json["state"] == "merged" => return Ok(MergeOutcome::Merged),
                200 => return Ok(MergeOutcome::Queued),
                409 => return Err(Error::stale(reply.message())),
                405 | 406 | 422 if status == "need_rebase" => {
                    return Err(Error::stale("it is behind its target"));
                }
                405 | 406 | 422 if !PASSING.contains(&status) => {
                    return Err(reply.error().because(status));
                }
                405 | 406 if tries == RETRIES => {
                    return Err(Error::stale("GitLab is still checking it"));
                }
                405 | 406 | 422 if tries < RETRIES => self.transport.back_off(tries)?,
                _ => return Err(reply.error()),
            }
            tries += 1;
        }
    }

    fn join_train(&self, request: &MergeRequest, squash: bool) -> Result<MergeOutcome> {
        let path = self.in_project(&format!(
            "/merge_trains/merge_requests/{}",
            request.pr.number
        ));
        match self.send(
            Method::POST,
            &path,
            json!({"sha": request.head, "squash": squash}),
        )? {
            reply if reply.status == 409 => Err(Error::stale(reply.message())),
            reply => reply.ok().map(|_| MergeOutcome::Queued),
        }
    }
}

fn seen(now: &Brief) -> Seen<'_> {
    Seen {
        head: now.sha.as_ref().map_or("", |sha| sha.as_str()),
        base: &now.target_branch,
        is_merged: now.state == "merged",
        is_open: now.state == "opened",
    }
}
