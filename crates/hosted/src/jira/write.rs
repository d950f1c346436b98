//! Changes issues. Each write looks first, and changes only what differs.

use qrspi_model::{Error, Link, Progress, Result, TicketId, TicketStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Jira;
use super::records::{Issue, LinkType, Named};
use crate::http::Method;

#[derive(Deserialize)]
struct Transitions {
    transitions: Vec<Transition>,
}

#[derive(Deserialize)]
struct Transition {
    id: String,
    to: Named,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LinkTypes {
    issue_link_types: Vec<LinkType>,
}

impl Jira {
    fn existing(&self, id: &TicketId) -> Result<Issue> {
        match self.issue(&id.to_string())? {
            Some(issue) => Ok(issue),
            None => self.myself().and(Err(id.unknown())),
        }
    }

    /// Links two issues. For `Blocks`, the `inward` one is the blocker. Doing it twice is harmless.
    pub(super) fn link(&self, kind: &str, inward: &TicketId, outward: &TicketId) -> Result<()> {
        let lacking = || {
            Error::refused(format!("Jira has no links of the type {kind}"))
                .hint("have an administrator turn on issue linking, with that type")
        };
        let types: LinkTypes = match self.get("/issueLinkType")? {
            reply if reply.status == 404 => return Err(lacking()),
            reply => reply.parse()?,
        };
        let kind = types.issue_link_types.iter().find(|it| it.is(kind));
        let link = json!({
            "type": {"name": kind.ok_or_else(lacking)?.name},
            "inwardIssue": {"key": inward},
            "outwardIssue": {"key": outward},
        });
        self.write(Method::POST, "/issueLink", link).map(drop)
    }

    pub(super) fn select_issue(&self, id: &TicketId) -> Result<()> {
        let issue = self.existing(id)?;
        if issue.fields.assignee.is_none() {
            let path = format!("/issue/{}/assignee", issue.key);
            self.write(Method::PUT, &path, self.account()?.clone())?;
        }
        self.move_to(&issue, self.selected_status())
    }

    pub(super) fn report_progress(
        &self,
        id: &TicketId,
        progress: Progress,
        links: &[Link],
    ) -> Result<()> {
        let issue = self.existing(id)?;
        let status = self.status(&issue);
        if status == Some(TicketStatus::Cancelled) {
            return Ok(());
        }
        let path = format!("/issue/{}/remotelink", issue.key);
        let present: Vec<Value> = self.get(&path)?.parse()?;
        for Link { title, url } in links {
            if present.iter().all(|it| it["globalId"] != *url) {
                let link = json!({"globalId": url, "object": {"url": url, "title": title}});
                self.write(Method::POST, &path, link)?;
            }
        }
        if progress == Progress::Done && status == Some(TicketStatus::Done) {
            return Ok(());
        }
        self.move_to(&issue, self.status_for(progress))
    }

    /// A status can't be set, only reached. Going by way of others could set off their rules.
    fn move_to(&self, issue: &Issue, status: &str) -> Result<()> {
        if issue.has_status(status) {
            return Ok(());
        }
        let path = format!("/issue/{}/transitions", issue.key);
        let Transitions { transitions } = self.get(&path)?.parse()?;
        let leads_there = |it: &&Transition| it.to.name.to_lowercase() == status.to_lowercase();
        let Some(transition) = transitions.iter().find(leads_there) else {
            let others: Vec<_> = transitions.iter().map(|it| it.to.name.as_str()).collect();
            let hint = match others.is_empty() {
                true => "give the account the permission to transition issues".into(),
                false => format!(
                    "add one to the workflow, or use one of these in [tracker.statuses]: {}",
                    others.join(", ")
                ),
            };
            return Err(Error::refused(format!("it has no transition to {status}")).hint(hint));
        };
        let order = json!({"transition": {"id": transition.id}});
        self.write(Method::POST, &path, order).map(drop)
    }
}
