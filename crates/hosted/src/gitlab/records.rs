//! The parts of GitLab's answers that qrspi reads.

use qrspi_model::{Oid, PrRef};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::http::paging::Page;
use crate::text::Time;

const DRAFT_PREFIXES: [&str; 3] = ["draft:", "[draft]", "(draft)"];

/// An account, from either API.
#[derive(Clone, Deserialize)]
pub(super) struct User {
    #[serde(deserialize_with = "number_of")]
    pub id: u64,
    pub username: String,
    #[serde(default)]
    pub bot: bool,
    /// Only in a list of members.
    #[serde(default)]
    pub access_level: u32,
    /// Only for a reviewer.
    #[serde(default, rename = "mergeRequestInteraction")]
    pub interaction: Value,
}

/// A merge request as REST has it.
#[derive(Deserialize)]
pub(super) struct Brief {
    pub iid: u64,
    pub project_id: u64,
    pub source_project_id: Option<u64>,
    pub title: String,
    pub state: String,
    pub target_branch: String,
    pub sha: Option<Oid>,
    pub squash_commit_sha: Option<Oid>,
    pub author: User,
    pub reviewers: Vec<User>,
    pub web_url: String,
    #[serde(default)]
    pub squash: bool,
    #[serde(default)]
    pub detailed_merge_status: String,
    #[serde(default)]
    pub diff_refs: Value,
}

/// A merge request as GraphQL has it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Whole {
    #[serde(deserialize_with = "number_of")]
    pub iid: u64,
    pub title: String,
    pub description: Option<String>,
    pub state: String,
    pub draft: bool,
    pub created_at: Time,
    pub target_branch: String,
    pub diff_head_sha: Option<Oid>,
    pub merge_commit_sha: Option<Oid>,
    pub detailed_merge_status: Option<String>,
    pub auto_merge_enabled: bool,
    pub user_permissions: Value,
    pub author: Option<User>,
    pub approved_by: Nodes<Name>,
    pub reviewers: Nodes<User>,
    /// GitLab gives only one that ran for the present head.
    pub head_pipeline: Option<Pipeline>,
    pub notes: Page<Note>,
}

#[derive(Deserialize)]
pub(super) struct Nodes<T> {
    pub nodes: Vec<T>,
}

#[derive(Deserialize)]
pub(super) struct Name {
    pub username: String,
}

#[derive(Deserialize)]
pub(super) struct Pipeline {
    #[serde(deserialize_with = "number_of")]
    pub id: u64,
    pub status: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Note {
    #[serde(deserialize_with = "number_of")]
    pub id: u64,
    pub body: String,
    pub system: bool,
    pub created_at: Time,
    pub last_edited_at: Option<Time>,
    pub resolvable: bool,
    pub resolved: bool,
    pub author: Option<User>,
    pub discussion: Value,
    pub position: Option<Position>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    pub file_path: String,
    pub new_line: Option<u32>,
    pub old_line: Option<u32>,
}

impl Brief {
    pub fn reference(&self) -> PrRef {
        PrRef {
            number: self.iid,
            id: None,
            url: Some(self.web_url.clone()),
        }
    }
}

/// `title` without what makes it a draft's.
pub(super) fn plain_title(mut title: &str) -> &str {
    let starts = |title: &str, prefix: &str| {
        title
            .get(..prefix.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(prefix))
    };
    while let Some(prefix) = DRAFT_PREFIXES.iter().find(|it| starts(title, it)) {
        title = title[prefix.len()..].trim_start();
    }
    title
}

/// The last part of an id like `gid://gitlab/User/7`.
pub(super) fn last_part(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

fn number_of<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let id = Value::deserialize(deserializer)?;
    let number = id.as_u64().or_else(|| last_part(id.as_str()?).parse().ok());
    number.ok_or_else(|| serde::de::Error::custom("an id has no number"))
}
