//! What reviewers write, as an agent is given it.

use serde::{Deserialize, Serialize};

use crate::{FeedbackId, Hold, ThreadId};

/// Something that a trusted reviewer wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Feedback {
    /// Its id.
    pub id: FeedbackId,
    /// Who wrote it.
    pub author: String,
    /// What sort of thing it is.
    pub kind: FeedbackKind,
    /// What they wrote.
    pub text: String,
    /// The thread that it is in, if one.
    pub thread: Option<ThreadContext>,
    /// The approval that it puts in doubt, if it asks for something and is answered with no change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows_approval: Option<Hold>,
}

impl Feedback {
    /// Feedback that is in no thread, and follows no approval.
    pub fn new(id: FeedbackId, author: &str, kind: FeedbackKind, text: &str) -> Self {
        Self {
            id,
            author: author.into(),
            kind,
            text: text.into(),
            thread: None,
            follows_approval: None,
        }
    }
}

/// The sorts of [`Feedback`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum FeedbackKind {
    /// The text of an approval. It triggers nothing.
    Approval,
    /// A change request.
    ChangeRequest,
    /// A person's comment.
    Comment,
    /// A trusted bot's comment.
    BotComment,
    /// A change to the ticket's title or body.
    TicketEdit,
}

/// Where in a thread a comment stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ThreadContext {
    /// The thread.
    pub id: ThreadId,
    /// Its `path:line`.
    pub place: String,
    /// Who said what before, leaving out strangers.
    pub earlier: Vec<(String, String)>,
}
