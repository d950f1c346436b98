//! The parts of an issue that qrspi reads.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::gitea::records::{Label, User};
use crate::text::Time;

#[derive(Deserialize)]
pub(super) struct Issue {
    pub number: u32,
    pub title: String,
    pub body: String,
    pub user: Option<User>,
    /// Set if it was imported, in which case `user` is only who did that.
    #[serde(default)]
    pub original_author: String,
    pub state: String,
    pub labels: Option<Vec<Label>>,
    pub assignees: Option<Vec<User>>,
    pub comments: usize,
    pub updated_at: Time,
    pub html_url: String,
    pub repository: Option<Place>,
    /// Set if it is a PR, which shares its numbers with issues.
    pub pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct Place {
    pub full_name: String,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn label(&self, name: &str) -> Option<&Label> {
        self.labels.iter().flatten().find(|label| label.is(name))
    }
}
