//! The parts of Gitea's answers that qrspi reads.

use std::collections::HashMap;

use qrspi_model::{MergeMethod, PrRef};
use serde::Deserialize;

use crate::text::Time;

/// What a title begins with, by default, to make its PR a draft.
const DRAFT_PREFIXES: [&str; 2] = ["WIP:", "[WIP]"];

#[derive(Clone, Deserialize)]
pub(super) struct User {
    pub id: i64,
    pub login: String,
}

#[derive(Deserialize)]
pub(super) struct Team {
    pub id: u64,
    pub name: String,
    pub permission: String,
    pub units_map: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
pub(super) struct Repository {
    pub permissions: Permissions,
    /// Stays set for a while after the first push.
    pub empty: bool,
    allow_merge_commits: bool,
    allow_squash_merge: bool,
    allow_rebase: bool,
}

#[derive(Deserialize)]
pub(super) struct Permissions {
    pub admin: bool,
    pub push: bool,
}

impl Repository {
    /// The methods that it allows, in order of preference.
    pub fn methods(&self) -> Vec<MergeMethod> {
        let methods = [
            (MergeMethod::Merge, self.allow_merge_commits),
            (MergeMethod::Squash, self.allow_squash_merge),
            (MergeMethod::Rebase, self.allow_rebase),
        ];
        methods
            .into_iter()
            .filter_map(|(method, allowed)| allowed.then_some(method))
            .collect()
    }
}

/// What any reader may see of a branch's protection.
#[derive(Default, Deserialize)]
pub(super) struct Branch {
    pub name: String,
    pub protected: bool,
    pub required_approvals: u32,
    pub user_can_merge: bool,
    /// Shown only to administrators.
    #[serde(default)]
    pub effective_branch_protection_name: String,
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
}

impl Branch {
    /// Glob patterns, each of which some passing check must match.
    pub fn required_checks(&self) -> &[String] {
        self.status_check_contexts
            .as_deref()
            .filter(|_| self.enable_status_check)
            .unwrap_or_default()
    }
}

/// What only an administrator may see of a branch's protection.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Protection {
    pub enable_approvals_whitelist: bool,
    pub require_signed_commits: bool,
    dismiss_stale_approvals: bool,
    ignore_stale_approvals: bool,
}

impl Protection {
    pub fn drops_stale_approvals(&self) -> bool {
        self.dismiss_stale_approvals || self.ignore_stale_approvals
    }
}

#[derive(Clone, Deserialize)]
pub(super) struct Label {
    pub id: u64,
    pub name: String,
}

impl Label {
    pub fn is(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }
}

#[derive(Deserialize)]
pub(super) struct Pull {
    pub number: u64,
    pub html_url: String,
    pub title: String,
    pub body: String,
    pub user: Option<User>,
    pub created_at: Time,
    pub updated_at: Time,
    pub state: String,
    #[serde(default)]
    pub draft: bool,
    /// False for a draft, for a conflict, and until the server has worked it out.
    pub mergeable: bool,
    pub merged: bool,
    /// How many plain comments it has.
    #[serde(default)]
    pub comments: usize,
    pub merge_commit_sha: Option<String>,
    pub base: Side,
    pub head: Side,
}

#[derive(Deserialize)]
pub(super) struct Side {
    /// The branch's name, even after it is deleted.
    pub label: String,
    pub sha: String,
    pub repo_id: i64,
}

impl Pull {
    pub fn reference(&self) -> PrRef {
        PrRef {
            number: self.number,
            id: None,
            url: Some(self.html_url.clone()),
        }
    }

    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    /// Its title, without the prefix that makes it a draft.
    pub fn plain_title(&self) -> &str {
        let strip = |prefix: &&str| {
            let (start, rest) = self.title.split_at_checked(prefix.len())?;
            start
                .eq_ignore_ascii_case(prefix)
                .then(|| rest.trim_start())
        };
        DRAFT_PREFIXES.iter().find_map(strip).unwrap_or(&self.title)
    }

    pub fn is_draft(&self) -> bool {
        self.draft || self.plain_title() != self.title
    }
}

/// `title`, with the prefix that marks a draft if `draft` is set.
pub(super) fn with_draft_prefix(title: &str, draft: bool) -> String {
    if draft {
        format!("{} {title}", DRAFT_PREFIXES[0])
    } else {
        title.into()
    }
}

/// A review, a draft of one, or a request for one.
#[derive(Deserialize)]
pub(super) struct Review {
    pub id: u64,
    pub user: Option<User>,
    pub team: Option<Team>,
    pub state: String,
    pub body: String,
    pub commit_id: String,
    /// Whether it counts towards the base's required approvals.
    pub official: bool,
    pub dismissed: bool,
    pub comments_count: u64,
    /// When its draft was begun, despite the name.
    pub submitted_at: Time,
}

impl Review {
    pub fn is_verdict(&self) -> bool {
        matches!(self.state.as_str(), "APPROVED" | "REQUEST_CHANGES")
    }

    pub fn is_submitted(&self) -> bool {
        self.is_verdict() || self.state == "COMMENT"
    }

    pub fn user_id(&self) -> Option<i64> {
        self.user.as_ref().map(|user| user.id)
    }
}

/// A comment on a line.
#[derive(Deserialize)]
pub(super) struct Note {
    pub id: u64,
    pub user: Option<User>,
    pub body: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub pull_request_review_id: u64,
    pub path: String,
    /// Its line in the new file, or 0.
    pub position: u32,
    /// Its line in the old file, or 0.
    pub original_position: u32,
    /// Set on the first comment of a resolved conversation.
    pub resolver: Option<User>,
}

/// An entry of a PR's timeline, or of its list of plain comments.
#[derive(Clone, Deserialize)]
pub(super) struct Event {
    pub id: u64,
    #[serde(rename = "type", default)]
    pub kind: String,
    pub user: Option<User>,
    pub body: String,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(default)]
    pub review_id: u64,
    #[serde(default)]
    pub old_ref: String,
    pub label: Option<Label>,
    /// Set if it was imported, in which case `user` is only who did that.
    #[serde(default)]
    pub original_author: String,
}

#[derive(Deserialize)]
pub(super) struct Status {
    pub id: u64,
    pub context: String,
    pub status: String,
    pub description: String,
    pub target_url: String,
}
