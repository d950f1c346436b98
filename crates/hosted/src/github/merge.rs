//! Merging: directly, through a merge queue, or a native stack at once.

use qrspi_model::{Error, ErrorKind, MergeMethod, MergeOutcome, MergeRequest, Result};

use super::GitHub;
use super::error::{GitHubError, refusal, status_error};
use super::queries::locate::{Located, PullRequestState};
use super::queries::{self, enqueue, merge};
use super::routes::Route;
use super::{repository, stacks};
use crate::http::try_later;
use crate::text::subject_and_body;

const RACE_RETRIES: u32 = 3;
/// With the pauses between them, about twenty seconds.
const POLLS: u32 = 12;

impl GitHub {
    pub(super) fn merge_pr(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        let (details, rules) = self.branch(&request.base)?;
        let method = request
            .method
            .or(repository::methods(&details, &rules).first().copied());
        let mut tries = 0;
        loop {
            // GitHub takes an expected head but no expected base, so the base is read at the last
            // moment.
            let now = self.locate(&request.pr)?;
            if let Some(outcome) = check_unchanged(request, &now)? {
                return Ok(outcome);
            }
            if let Some(stack) = &now.stack
                && stacks::has_closed_below(stack, request.pr.number)
            {
                self.unstack(&now)?;
                return Err(Error::stale(
                    "its stack held a closed PR, and has been taken apart",
                ));
            }
            let uses_queue = rules.merge_queue || now.is_merge_queue_enabled;
            if !uses_queue && method.is_none() {
                let message = format!("no merge method is allowed on {}", request.base);
                return Err(Error::refused(message));
            }
            // A merge queue has a method of its own.
            let method = if uses_queue { None } else { method };
            let result = match method {
                _ if now.stack.is_some() => self.merge_stack(request, method),
                Some(method) => self.merge_now(request, now.id.clone(), method),
                None => self.enqueue(request, now.id.clone()),
            };
            match result {
                // Something moved, or seemed to. Reading again tells which.
                Err(error) if GitHubError::MergeRace.caused(&error) => {
                    if tries == RACE_RETRIES {
                        return Err(error.with_kind(ErrorKind::Stale));
                    }
                    self.transport.back_off(tries)?;
                    tries += 1;
                }
                // Some rules on approvals refuse a stack that meets them. Its PRs can land without it.
                Err(error) if GitHubError::Refused.caused(&error) && now.stack.is_some() => {
                    self.unstack(&now)?;
                    let stale =
                        Error::stale("GitHub refused its stack, which has been taken apart");
                    return Err(stale.because(error.to_string()));
                }
                result => return result,
            }
        }
    }

    fn enqueue(&self, request: &MergeRequest, id: String) -> Result<MergeOutcome> {
        let head = request.head.clone();
        self.mutate::<queries::Enqueue>(enqueue::Variables { id, head })?;
        Ok(MergeOutcome::Queued)
    }

    fn merge_now(
        &self,
        request: &MergeRequest,
        id: String,
        method: MergeMethod,
    ) -> Result<MergeOutcome> {
        let message =
            Some(subject_and_body(&request.message)).filter(|(subject, _)| !subject.is_empty());
        let data = self.mutate::<queries::Merge>(merge::Variables {
            id,
            head: request.head.clone(),
            method: match method {
                MergeMethod::Merge => merge::PullRequestMergeMethod::MERGE,
                MergeMethod::Squash => merge::PullRequestMergeMethod::SQUASH,
                MergeMethod::Rebase => merge::PullRequestMergeMethod::REBASE,
            },
            subject: message.map(|(subject, _)| subject.into()),
            body: message.map(|(_, body)| body.into()),
        })?;
        let pr = data
            .merge_pull_request
            .and_then(|merged| merged.pull_request);
        let is_merged = pr.is_some_and(|pr| pr.state == merge::PullRequestState::MERGED);
        Ok(if is_merged {
            MergeOutcome::Merged
        } else {
            MergeOutcome::Queued
        })
    }

    fn merge_stack(
        &self,
        request: &MergeRequest,
        method: Option<MergeMethod>,
    ) -> Result<MergeOutcome> {
        let pr = request.pr.number;
        let mut reply = self.call(Route::MergeAsync {
            pr,
            head: &request.head,
            method,
            message: &request.message,
        })?;
        // A 409 names a merge that is already under way, which is followed if it is of this head.
        let under_way = reply.json["details"]["expected_head_sha"].as_str();
        if reply.status == 409 && under_way.is_some_and(|it| it != request.head.as_str()) {
            return Err(try_later("GitHub is merging another head of it"));
        }
        let uuid = reply.json["details"]["uuid"].as_str().map(str::to_owned);
        for polls in 0..=POLLS {
            match (reply.json["status"].as_str(), &uuid) {
                (Some("merged"), _) => return Ok(MergeOutcome::Merged),
                (Some("enqueued"), _) => break,
                (Some("failed"), _) => return Err(refusal(reply.message())),
                // This can take minutes. It spends no attempt, and the next run follows it again.
                (Some("pending"), Some(_)) if polls == POLLS => {
                    return Err(try_later("GitHub is still merging the stack"));
                }
                (Some("pending"), Some(uuid)) => {
                    self.transport.back_off(polls)?;
                    reply = self.call(Route::MergeResult { pr, uuid })?;
                }
                _ => return Err(status_error(&reply)),
            }
        }
        Ok(MergeOutcome::Queued)
    }
}

/// Fails unless merging `now` would do just what was asked. Gives the outcome if there is nothing
/// left to do.
fn check_unchanged(request: &MergeRequest, now: &Located) -> Result<Option<MergeOutcome>> {
    let base = now
        .stack
        .as_ref()
        .map_or(&now.base_ref_name, |stack| &stack.base_ref_name);
    if now.head_ref_oid != request.head {
        return Err(Error::stale(format!(
            "its head is {}, not {}",
            now.head_ref_oid.short(),
            request.head.short()
        )));
    }
    if *base != request.base {
        return Err(Error::stale(format!(
            "its base is {base}, not {}",
            request.base
        )));
    }
    if now.state == PullRequestState::MERGED {
        return Ok(Some(MergeOutcome::Merged));
    }
    if now.state != PullRequestState::OPEN {
        return Err(Error::stale("it was closed"));
    }
    let stacked = match &now.stack {
        Some(stack) => stacks::open_prs(stack)?,
        None => Vec::new(),
    };
    let number = request.pr.number;
    let below = |prs: &[u64]| {
        prs.iter()
            .copied()
            .take_while(|pr| *pr != number)
            .collect::<Vec<_>>()
    };
    if below(&stacked) != below(&request.expected)
        || (now.stack.is_some() && !stacked.contains(&number))
    {
        return Err(Error::stale(
            "the PRs that would merge with it are not the expected ones",
        ));
    }
    Ok(now.is_in_merge_queue.then_some(MergeOutcome::Queued))
}
