//! The writes that qrspi has yet to make on the forge.

use serde::{Deserialize, Serialize};

use crate::{FeedbackId, LayerName, PrRef, ThreadId};

const REPLY_PREFIX: &str = "reply-";

/// A write to make on the forge. Each is safe to repeat, since delivery first looks whether it was
/// made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "write", rename_all = "snake_case")]
pub enum OutboxItem {
    /// Post a reply or a notice.
    Comment {
        /// The PR to post on.
        pr: PrRef,
        /// The thread to post in, if any.
        thread: Option<ThreadId>,
        /// The key in the comment's hidden marker.
        key: String,
        /// The comment's text.
        text: String,
    },
    /// Ask for a review.
    RequestReview {
        /// The PR to review.
        pr: PrRef,
        /// The people and teams to ask.
        reviewers: Vec<String>,
    },
    /// Put labels on a PR.
    Label {
        /// The PR.
        pr: PrRef,
        /// The names of the labels.
        labels: Vec<String>,
    },
    /// Mark a PR as a draft, or as ready.
    Draft {
        /// The PR to mark.
        pr: PrRef,
        /// Whether it becomes a draft.
        draft: bool,
    },
    /// Close the PR of a layer that was discarded, or that has landed in another PR.
    Close {
        /// The PR to close.
        pr: PrRef,
    },
    /// Delete the branch of a discarded layer.
    DeleteBranch {
        /// The discarded layer.
        layer: LayerName,
    },
    /// Bring the descriptions of the open PRs up to date.
    Describe,
}

impl OutboxItem {
    /// A comment that is in no thread.
    pub fn notice(pr: PrRef, key: impl Into<String>, text: impl Into<String>) -> Self {
        Self::Comment {
            pr,
            thread: None,
            key: key.into(),
            text: text.into(),
        }
    }

    /// The key of the reply to `feedback`.
    pub fn reply_key(feedback: &FeedbackId) -> String {
        format!("{REPLY_PREFIX}{}", feedback.0)
    }

    /// The id of the feedback that it answers, if it is a reply.
    pub fn replies_to(&self) -> Option<&str> {
        match self {
            Self::Comment { key, .. } => key.strip_prefix(REPLY_PREFIX),
            _ => None,
        }
    }

    /// The PR that it writes to, if it names one.
    pub fn pr(&self) -> Option<&PrRef> {
        match self {
            Self::Comment { pr, .. }
            | Self::RequestReview { pr, .. }
            | Self::Label { pr, .. }
            | Self::Draft { pr, .. }
            | Self::Close { pr } => Some(pr),
            Self::DeleteBranch { .. } | Self::Describe => None,
        }
    }
}
