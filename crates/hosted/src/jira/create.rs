//! Makes an issue once, though a search may not show it for minutes.

use qrspi_model::{Error, NewTicket, Result, TicketId};
use serde::Deserialize;
use serde_json::json;

use super::read::BULK;
use super::records::{Issue, KEY_LABEL};
use super::rest::quoted;
use super::{Jira, from_markdown};
use crate::http::Method;
use crate::text::url_encode;

const LONGEST_SUMMARY: usize = 255;

/// Data Center reads one issue at a time, but its search lags less.
const LOOK_AHEAD_IN_DATA_CENTER: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Project {
    key: String,
    issue_types: Vec<IssueType>,
}

#[derive(Deserialize)]
struct IssueType {
    id: String,
    name: String,
    subtask: bool,
}

impl Jira {
    pub(super) fn create_issue(&self, new: &NewTicket) -> Result<TicketId> {
        let name = self.config.project.as_ref().ok_or_else(|| {
            Error::usage("a new issue needs a project").hint("set `tracker.project` to its key")
        })?;
        let project: Project = self
            .get(&format!("/project/{}", url_encode(name)))?
            .parse()?;
        let label = format!("{KEY_LABEL}{}", new.key);
        let key = match self.find_made(&project.key, &label)? {
            Some(key) => key,
            None => match self.post_issue(&project, new, &label) {
                Ok(key) => key,
                // If the reply was lost, the issue may be there all the same.
                Err(error) => self
                    .find_made(&project.key, &label)
                    .ok()
                    .flatten()
                    .ok_or(error)?,
            },
        };
        let id = key.parse()?;
        // Only an epic or a sub-task's issue can be a parent in Jira's own sense.
        if let Some(parent) = &new.parent
            && let Err(error) = self.link("Relates", parent, &id)
        {
            self.transport
                .warn(format!("{id} is not linked to {parent}: {error}"));
        }
        Ok(id)
    }

    fn post_issue(&self, project: &Project, new: &NewTicket, label: &str) -> Result<String> {
        let types = project.issue_types.iter().filter(|it| !it.subtask);
        let kind = types.min_by_key(|it| (it.name != "Task", it.name != "Story"));
        let kind = kind.ok_or_else(|| Error::refused("the project has no type of issue"))?;
        let labels: Vec<_> = self
            .config
            .label
            .as_deref()
            .into_iter()
            .chain([label])
            .collect();
        let description = match self.is_cloud() {
            true => from_markdown::to_document(&new.text.body),
            false => from_markdown::to_wiki(&new.text.body).into(),
        };
        let fields = json!({
            "project": {"key": project.key},
            "issuetype": {"id": kind.id},
            "summary": String::from_iter(new.text.title.chars().take(LONGEST_SUMMARY)),
            "description": description,
            "labels": labels,
        });
        let made = self.write(Method::POST, "/issue", json!({"fields": fields}))?;
        Ok(made.parse::<Issue>()?.key)
    }

    /// The key of the issue with `label`. Those that are too new for the search are read by their
    /// numbers, which follow that of the newest that it knows.
    fn find_made(&self, project: &str, label: &str) -> Result<Option<String>> {
        let in_project = format!("project = {}", quoted(project));
        let newest = self.search(&format!("{in_project} ORDER BY key DESC"), 1)?;
        // This comes second, so that an issue which the search learns of meanwhile is not missed.
        let labelled = self.search(&format!("{in_project} AND labels = {}", quoted(label)), 1)?;
        if let Some(issue) = labelled.into_iter().next() {
            return Ok(Some(issue.key));
        }
        let number = |issue: &Issue| issue.key.rsplit('-').next()?.parse::<usize>().ok();
        let last_known = newest.first().and_then(number).unwrap_or(0);
        let step = if self.is_cloud() {
            BULK
        } else {
            LOOK_AHEAD_IN_DATA_CENTER
        };
        // The search may know a newer issue and not an older, so this begins some way back.
        let mut first = last_known.saturating_sub(step / 2) + 1;
        loop {
            let keys = (first..first + step).map(|number| format!("{project}-{number}"));
            let issues = self.issues(&Vec::from_iter(keys))?;
            if issues.is_empty() {
                return Ok(None);
            }
            let has_label = |issue: &Issue| issue.fields.labels.iter().any(|it| it == label);
            if let Some(issue) = issues.into_iter().find(has_label) {
                return Ok(Some(issue.key));
            }
            first += step;
        }
    }
}
