//! Makes and changes issues. Each write looks first, and changes only what differs.

use qrspi_model::{Error, Link, NewTicket, Progress, Result, TicketId, TicketStatus};
use serde_json::json;

use super::records::Issue;
use super::{Issues, ticket_id};
use crate::gitea::records::Label;
use crate::http::Method;
use crate::issue_text;
use crate::text::url_encode;

const LONGEST_TITLE: usize = 255;
const LABEL_COLOR: &str = "#c2456b";

impl Issues {
    fn existing(&self, id: &TicketId) -> Result<Issue> {
        self.issue(id)?.ok_or_else(|| id.unknown())
    }

    /// Gitea has no sub-issues, so a parent is named in the body.
    pub(super) fn create_issue(&self, new: &NewTicket) -> Result<TicketId> {
        if let Some(number) = self.find_by_key(&new.key)? {
            return ticket_id(number);
        }
        let mut body = new.text.body.clone();
        if let Some(parent) = &new.parent {
            body += &format!("\n\nPart of #{}.", parent.number());
        }
        let issue = json!({
            "title": String::from_iter(new.text.title.chars().take(LONGEST_TITLE)),
            "body": issue_text::keyed(&body, &new.key),
        });
        let made = self
            .gitea
            .write(Method::POST, &self.gitea.repo_path("/issues"), issue);
        match made.and_then(|reply| reply.parse::<Issue>()) {
            Ok(made) => ticket_id(made.number),
            // If the reply was lost, the issue may be there all the same.
            Err(error) => ticket_id(self.find_by_key(&new.key).ok().flatten().ok_or(error)?),
        }
    }

    /// The number of a writer's issue with this key, among the newest and all of this account's.
    fn find_by_key(&self, key: &str) -> Result<Option<u32>> {
        let viewer = url_encode(self.gitea.viewer()?);
        let own = format!("/issues?type=issues&state=all&created_by={viewer}");
        let mut issues = self.page_of_issues("state=all&limit=50")?;
        issues.extend(self.gitea.pages::<Issue>(&self.gitea.repo_path(own))?);
        for issue in issues
            .iter()
            .filter(|it| issue_text::split_key(&it.body).0 == Some(key))
        {
            if self.is_writer(&self.gitea.roster()?, issue.user.as_ref())? {
                return Ok(Some(issue.number));
            }
        }
        Ok(None)
    }

    pub(super) fn add_blocker(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        let number = self.existing(id)?.number;
        let index = self.existing(blocker)?.number;
        if self.blockers(number)?.iter().any(|it| it.id == *blocker) {
            return Ok(());
        }
        let other = json!({"owner": self.gitea.owner, "repo": self.gitea.repo, "index": index});
        let reply = self.gitea.send(
            Method::POST,
            &self.path(number, "/dependencies"),
            Some(other),
        )?;
        if reply.status == 404 {
            return Err(
                Error::refused("the repository has issue dependencies turned off")
                    .hint("turn them on in its settings"),
            );
        }
        reply.ok().map(drop)
    }

    pub(super) fn select_issue(&self, id: &TicketId) -> Result<()> {
        let issue = self.existing(id)?;
        if !issue.is_open() {
            return Err(Error::refused("the issue is closed").hint("reopen it first"));
        }
        let number = issue.number;
        let history = self.history(&issue, &self.gitea.roster()?)?;
        let is_selected = self.status(&issue, &history) == TicketStatus::Selected;
        // An assignment would vouch for the text, which only a new label is meant to do.
        if issue.assignees.iter().flatten().next().is_none() && history.tampered_by.is_none() {
            let assignees = json!({"assignees": [self.gitea.viewer()?]});
            self.gitea
                .write(Method::PATCH, &self.path(number, ""), assignees)?;
        }
        if !is_selected {
            // A label that a stranger applied must come off before a writer can apply it.
            if let Some(label) = issue.label(&self.label) {
                let path = self.path(number, &format!("/labels/{}", label.id));
                self.gitea.send(Method::DELETE, &path, None)?.ok()?;
            }
            let labels = json!({"labels": [self.label_id()?]});
            self.gitea
                .write(Method::POST, &self.path(number, "/labels"), labels)?;
        }
        Ok(())
    }

    /// The entry label, made if it is not there.
    fn label_id(&self) -> Result<u64> {
        let path = self.gitea.repo_path("/labels");
        let labels: Vec<Label> = self.gitea.pages(&path)?;
        if let Some(label) = labels.iter().find(|label| label.is(&self.label)) {
            return Ok(label.id);
        }
        let new = json!({"name": self.label, "color": LABEL_COLOR});
        Ok(self
            .gitea
            .write(Method::POST, &path, new)?
            .parse::<Label>()?
            .id)
    }

    pub(super) fn report_progress(
        &self,
        id: &TicketId,
        progress: Progress,
        links: &[Link],
    ) -> Result<()> {
        let issue = self.existing(id)?;
        if !issue.is_open() {
            return Ok(());
        }
        let history = self.history(&issue, &self.gitea.roster()?)?;
        let mut body = issue_text::progress_comment(progress, links);
        if let Some(digest) = self.vouched.lock().get(&issue.number) {
            body += &format!("\n\n{digest}");
        }
        let comment = json!({"body": body});
        match history.report {
            Some(old) if old.body == body => {}
            Some(old) => {
                let path = self.gitea.repo_path(format!("/issues/comments/{}", old.id));
                self.gitea.write(Method::PATCH, &path, comment)?;
            }
            None => {
                _ = self.gitea.write(
                    Method::POST,
                    &self.path(issue.number, "/comments"),
                    comment,
                )?
            }
        }
        if progress == Progress::Done {
            let closed = json!({"state": "closed"});
            self.gitea
                .write(Method::PATCH, &self.path(issue.number, ""), closed)?;
        }
        Ok(())
    }
}
