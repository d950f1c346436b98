//! Merging.

use crate::http::{Method, Reply};
use qrspi_model::{Error, MergeOutcome, MergeRequest, Result};
use serde_json::json;

use super::Gitea;
use crate::text::subject_and_body;
use crate::unchanged::Seen;

/// Gitea tests a PR again whenever its head or base moves, and merges nothing meanwhile. This waits
/// about ten seconds.
const RETRIES: u32 = 7;

/// Why Gitea did not merge. Only its wording tells these apart.
enum Refusal {
    /// The base's rules want the head to be up to date.
    Behind,
    /// The PR has just changed, or is being tested. Looking again may settle it.
    NotReady,
    Other,
}

impl Refusal {
    fn of(reply: &Reply) -> Self {
        let not_ready = ["try again later", "out of date", "already merged"];
        if reply.mentions("behind the base") {
            Self::Behind
        } else if not_ready.iter().any(|phrase| reply.mentions(phrase)) {
            Self::NotReady
        } else {
            Self::Other
        }
    }
}

impl Gitea {
    pub(super) fn merge_pr(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        let method = match request.method {
            Some(method) => method,
            None => *self.repository()?.methods().first().ok_or_else(|| {
                Error::refused("the repository allows none of merge, squash and rebase")
                    .hint("allow one in its pull request settings")
            })?,
        };
        let (subject, body) = subject_and_body(&request.message);
        let order = json!({
            "Do": method,
            "head_commit_id": request.head,
            "MergeTitleField": subject,
            "MergeMessageField": body,
            "delete_branch_after_merge": false,
        });
        let path = self.repo_path(format!("/pulls/{}/merge", request.pr.number));
        let mut tries = 0;
        loop {
            // Gitea takes an expected head but no expected base, so the base is read at the last
            // moment.
            let now = self.pull(&request.pr)?;
            let seen = Seen {
                head: &now.head.sha,
                base: &now.base.label,
                is_merged: now.merged,
                is_open: now.is_open(),
            };
            if let Some(outcome) = seen.check_against(request)? {
                return Ok(outcome);
            }
            let reply = self.send(Method::POST, &path, Some(order.clone()))?;
            if reply.is_success() {
                return Ok(MergeOutcome::Merged);
            }
            match Refusal::of(&reply) {
                Refusal::Behind => {
                    self.behind.lock().insert(now.number, request.head.clone());
                    return Err(Error::stale(reply.message()));
                }
                Refusal::NotReady if tries == RETRIES => {
                    let error = Error::stale("Gitea is still testing it, or it has a conflict");
                    return Err(error.because(reply.message()));
                }
                Refusal::NotReady => {}
                Refusal::Other => return Err(reply.error()),
            }
            self.transport.back_off(tries)?;
            tries += 1;
        }
    }
}
