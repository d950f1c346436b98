//! The parts of an issue that qrspi reads, and what they come to.

use qrspi_model::{Blocker, Progress, Result, Ticket, TicketStatus, TicketText};
use serde::Deserialize;
use serde_json::Value;

use super::{Jira, to_markdown};
use crate::placeholder;

/// Without this list, Cloud gives only the id.
pub(super) const FIELDS: [&str; 9] = [
    "summary",
    "description",
    "status",
    "resolution",
    "assignee",
    "labels",
    "priority",
    "issuelinks",
    "project",
];

/// Begins the label that holds the key of an issue's creation.
pub(super) const KEY_LABEL: &str = "qrspi-made-";

pub(super) const REVIEWS: [Progress; 3] = [
    Progress::DesignReview,
    Progress::PlanReview,
    Progress::CodeReview,
];

/// The resolutions and statuses, in lower case, by which work ends undone.
const UNDONE: [&str; 10] = [
    "won't do",
    "won't fix",
    "duplicate",
    "cancelled",
    "canceled",
    "declined",
    "rejected",
    "cannot reproduce",
    "incomplete",
    "abandoned",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issue {
    pub key: String,
    #[serde(default)]
    pub fields: Fields,
    #[serde(default)]
    rendered_fields: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    summary: String,
    description: Value,
    pub status: Option<Status>,
    resolution: Option<Named>,
    pub assignee: Option<User>,
    pub labels: Vec<String>,
    priority: Option<Named>,
    issuelinks: Vec<IssueLink>,
    project: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    pub name: String,
    status_category: Value,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct User {
    pub display_name: String,
    /// Data Center has none.
    account_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssueLink {
    #[serde(rename = "type")]
    kind: LinkType,
    inward_issue: Option<Issue>,
}

#[derive(Deserialize)]
pub(super) struct LinkType {
    pub name: String,
    inward: String,
}

impl User {
    /// Whether it is a person of the site, and not an app or a help desk's customer.
    pub fn is_member(&self) -> bool {
        self.account_type
            .as_ref()
            .is_none_or(|it| it == "atlassian")
    }
}

impl LinkType {
    /// Whether it is the type that is usually called `name`. That for blockers may be renamed.
    pub fn is(&self, name: &str) -> bool {
        let is_renamed = name == "Blocks" && self.inward.to_lowercase().contains("blocked by");
        is_renamed || self.name.eq_ignore_ascii_case(name)
    }
}

impl Issue {
    pub fn has_status(&self, name: &str) -> bool {
        let status = self.fields.status.as_ref();
        status.is_some_and(|it| it.name.to_lowercase() == name.to_lowercase())
    }
}

impl Jira {
    pub(super) fn status(&self, issue: &Issue) -> Option<TicketStatus> {
        let status = issue.fields.status.as_ref()?;
        let resolution = issue.fields.resolution.as_ref().map(|it| &it.name);
        let is_undone =
            |name: &String| UNDONE.contains(&name.to_lowercase().replace('’', "'").as_str());
        let cancelled = self.config.statuses.cancelled.as_ref();
        let has_ended = status.status_category["key"] == "done";
        Some(
            if cancelled.is_some_and(|name| issue.has_status(name))
                || (has_ended && resolution.into_iter().chain([&status.name]).any(is_undone))
            {
                TicketStatus::Cancelled
            } else if has_ended || issue.has_status(self.status_for(Progress::Done)) {
                TicketStatus::Done
            } else if issue.has_status(self.selected_status()) {
                TicketStatus::Selected
            } else {
                TicketStatus::Other(status.name.clone())
            },
        )
    }

    pub(super) fn ticket(&self, issue: &Issue) -> Result<Ticket> {
        let fields = &issue.fields;
        let status = self
            .status(issue)
            .unwrap_or(TicketStatus::Other("unknown".into()));
        let mut stages = REVIEWS
            .into_iter()
            .filter(|it| issue.has_status(self.status_for(*it)));
        let progress = match (&status, stages.next(), stages.next()) {
            (TicketStatus::Done, ..) => Some(Progress::Done),
            // A status that stands for several stages says nothing of which it is.
            (TicketStatus::Other(_), only, None) => only,
            _ => None,
        };
        let text = TicketText {
            title: fields.summary.clone(),
            body: to_markdown::convert(&fields.description, &issue.rendered_fields["description"]),
        };
        let blocking = fields
            .issuelinks
            .iter()
            .filter(|link| link.kind.is("Blocks"));
        let blocking = blocking.flat_map(|link| &link.inward_issue);
        let labels = fields.labels.iter().filter(|it| !it.starts_with(KEY_LABEL));
        Ok(Ticket {
            assignee: fields.assignee.as_ref().map(|it| it.display_name.clone()),
            blockers: blocking.map(|it| self.blocker(it)).collect::<Result<_>>()?,
            labels: labels.cloned().collect(),
            priority: fields.priority.as_ref().and_then(|it| rank(&it.name)),
            url: Some(format!("{}browse/{}", self.url, issue.key)),
            project: fields.project["key"].as_str().map(String::from),
            progress,
            ..Ticket::new(text, status)
        })
    }

    fn blocker(&self, issue: &Issue) -> Result<Blocker> {
        let (project, number) = issue.key.rsplit_once('-').unwrap_or_default();
        let foreign = |_| placeholder::foreign_id(project, number.parse().unwrap_or(0));
        Ok(Blocker {
            id: issue.key.parse().or_else(foreign)?,
            status: self.status(issue),
        })
    }
}

fn rank(priority: &str) -> Option<u32> {
    Some(match priority.to_lowercase().as_str() {
        "highest" | "blocker" | "critical" => 1,
        "high" | "major" => 2,
        "medium" => 3,
        "low" | "minor" => 4,
        "lowest" | "trivial" => 5,
        _ => return None,
    })
}
