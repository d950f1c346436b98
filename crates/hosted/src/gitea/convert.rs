//! Turns Gitea's account of a PR into the model's.

use qrspi_model::{Comment, ForcePush, Mergeability, Oid, PrState, PullRequest};
use serde_json::Value;

use super::records::{Branch, Event, Note, Pull, Review, Status};
use super::{Gitea, checks, reviews};
use crate::gaps::Gaps;

/// One PR as Gitea gave it.
pub(super) struct RawPr {
    pub pull: Pull,
    pub head: Oid,
    pub reviews: Vec<Review>,
    pub notes: Vec<Note>,
    pub events: Vec<Event>,
    pub statuses: Vec<Status>,
    pub gaps: Gaps,
}

impl Gitea {
    /// Every author's `can_write` and `is_viewer` are false, for the caller to fill in.
    pub(super) fn convert(
        &self,
        raw: RawPr,
        base: &Branch,
        is_viewer: impl Fn(&str) -> bool,
    ) -> PullRequest {
        let author = reviews::author(raw.pull.user.as_ref());
        let is_ours = |comment: &Comment| {
            comment.marker().is_some()
                && (is_viewer(&comment.author.login) || comment.author.login == author.login)
        };
        let checks = checks::newest(&raw.statuses);
        PullRequest {
            number: raw.pull.number,
            title: raw.pull.plain_title().into(),
            opened_at: raw.pull.created_at.0,
            state: state(&raw.pull, &raw.events),
            draft: raw.pull.is_draft(),
            mergeability: self.mergeability(&raw, base),
            reviews: reviews::reviews(&raw.reviews, &raw.events),
            threads: reviews::threads(raw.notes, is_ours),
            comments: raw
                .events
                .iter()
                .filter(|event| event.kind == "comment")
                .map(reviews::comment)
                .collect(),
            force_pushes: raw.events.iter().filter_map(force_push).collect(),
            requested: reviews::requested(&raw.reviews, &self.owner),
            required_checks: checks::required(base.required_checks(), &checks),
            checks,
            native_stack: Vec::new(),
            author,
            body: raw.pull.body,
            base: raw.pull.base.label,
            head: raw.head,
            unnamed_requests: 0,
            gaps: Vec::new(),
            cure: None,
        }
    }

    fn mergeability(&self, raw: &RawPr, base: &Branch) -> Mergeability {
        let counts =
            |review: &&Review| review.state == "APPROVED" && review.official && !review.dismissed;
        let name = &raw.pull.base.label;
        let needed = base.required_approvals as usize;
        let approvals = raw.reviews.iter().filter(counts).count();
        if raw.pull.is_draft() {
            Mergeability::Blocked("it is a draft".into())
        } else if self.behind.lock().get(&raw.pull.number) == Some(&raw.head) {
            Mergeability::Behind
        } else if base.protected && !base.user_can_merge {
            Mergeability::Blocked(format!("this account is not allowed to merge into {name}"))
        } else if approvals < needed {
            let noun = if needed == 1 { "approval" } else { "approvals" };
            Mergeability::Blocked(format!(
                "{name} requires {needed} {noun}, and Gitea counts {approvals}"
            ))
        } else if raw.pull.mergeable && raw.pull.is_open() {
            Mergeability::Clear
        } else {
            // A conflict looks the same, but git shows that.
            Mergeability::Unknown
        }
    }
}

fn state(pull: &Pull, events: &[Event]) -> PrState {
    // When Gitea closes a PR for its base, it notes the deletion straight after.
    let mut since_closed = events
        .rsplit(|event| event.kind == "close")
        .next()
        .unwrap_or_default()
        .iter();
    if pull.merged {
        PrState::Merged {
            commit: pull
                .merge_commit_sha
                .as_ref()
                .and_then(|commit| commit.parse().ok()),
        }
    } else if pull.is_open() {
        PrState::Open
    } else if since_closed
        .any(|event| event.kind == "delete_branch" && event.old_ref == pull.base.label)
    {
        PrState::BaseDeleted
    } else {
        PrState::Closed
    }
}

fn force_push(event: &Event) -> Option<ForcePush> {
    if event.kind != "pull_push" {
        return None;
    }
    let push: Value = serde_json::from_str(&event.body).ok()?;
    if push["is_force_push"] != true {
        return None;
    }
    let commit = |index: usize| push["commit_ids"][index].as_str()?.parse().ok();
    Some(ForcePush {
        at: event.created_at.0,
        before: commit(0),
        after: commit(1),
    })
}
