//! Makes and changes issues. Each write looks first, and changes only what differs.

use qrspi_model::{Error, Link, NewTicket, Progress, Result, TicketId, TicketStatus};
use serde::Deserialize;

use super::records::{Actor, Comment, Issue};
use super::{Issues, ticket_id};
use crate::github::error::incomplete;
use crate::github::graphql::lacks_field;
use crate::github::queries::{self, made_issues};
use crate::http::Effect;
use crate::http::paging::Page;
use crate::issue_text;

const LONGEST_TITLE: usize = 256;

/// An issue that may have been made by an earlier try.
#[derive(Deserialize)]
struct Made {
    id: String,
    number: u32,
    body: String,
    author: Option<Actor>,
}

impl Issues {
    fn existing_issue(&self, id: &TicketId) -> Result<Issue> {
        self.numbered(std::slice::from_ref(id))?
            .remove(id)
            .ok_or_else(|| id.unknown())?
    }

    pub(super) fn create_issue(&self, new: &NewTicket) -> Result<TicketId> {
        let parent = match &new.parent {
            Some(parent) => Some(self.existing_issue(parent)?),
            None => None,
        };
        let (id, number) = match self.find_by_key(&new.key)? {
            Some(made) => made,
            None => match self.post_issue(new) {
                Ok(made) => made,
                // If the reply was lost, the issue may be there all the same.
                Err(error) => self.find_by_key(&new.key).ok().flatten().ok_or(error)?,
            },
        };
        if let Some(parent) = parent {
            self.link_to_parent(parent.id, id, number)?;
        }
        ticket_id(number)
    }

    fn post_issue(&self, new: &NewTicket) -> Result<(String, u32)> {
        let data =
            self.github
                .mutate::<queries::CreateIssue>(queries::create_issue::Variables {
                    repository: self.repository()?.id,
                    title: new.text.title.chars().take(LONGEST_TITLE).collect(),
                    body: issue_text::keyed(&new.text.body, &new.key),
                })?;
        let issue = data
            .create_issue
            .and_then(|created| created.issue)
            .ok_or_else(incomplete)?;
        Ok((issue.id, issue.number.try_into().map_err(|_| incomplete())?))
    }

    /// The node id and number of a writer's issue with this key, among the newest hundred and all
    /// of this account's.
    fn find_by_key(&self, key: &str) -> Result<Option<(String, u32)>> {
        let mut author_filter = None;
        let mut after = None;
        loop {
            let (owner, repo) = self.github.names();
            let variables = made_issues::Variables {
                owner,
                repo,
                by: author_filter.clone(),
                after: after.clone(),
            };
            let page: Page<Made> =
                self.query_part::<queries::MadeIssues, _>(variables, "/issues")?;
            for made in page.nodes {
                if issue_text::split_key(&made.body).0 == Some(key)
                    && self.trusts(made.author.as_ref())?
                {
                    return Ok(Some((made.id, made.number)));
                }
            }
            let Some(cursor) = page.page_info.next(after.as_ref())? else {
                return Ok(None);
            };
            // Filtering by an App as the author may find nothing.
            if author_filter.is_some() || self.viewer()?.login.ends_with("[bot]") {
                after = Some(cursor);
            } else {
                // The newest hundred did not have it, so start again among this account's own.
                let created_by = Some(self.viewer()?.login.clone());
                author_filter = Some(made_issues::IssueFilters { created_by });
            }
        }
    }

    /// Makes an issue a sub-issue of `parent`, unless it has a parent.
    fn link_to_parent(&self, parent: String, child: String, number: u32) -> Result<()> {
        let (owner, repo) = self.github.names();
        let variables = queries::parent_of::Variables {
            owner,
            repo,
            number: number.into(),
        };
        let reply = self
            .github
            .execute::<queries::ParentOf>(variables, Effect::Read)?;
        if lacks_field(&reply, "parent") {
            self.github.transport.warn(format!(
                "this server has no sub-issues, so #{number} is not linked to its parent"
            ));
            return Ok(());
        }
        let issue = self
            .github
            .data::<queries::ParentOf>(&reply, Effect::Read)?
            .repository
            .and_then(|found| found.issue);
        if issue.ok_or_else(incomplete)?.parent.is_none() {
            self.github
                .mutate::<queries::AddSubIssue>(queries::add_sub_issue::Variables {
                    parent,
                    child,
                })?;
        }
        Ok(())
    }

    pub(super) fn add_blocker(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        let issue = self.existing_issue(id)?;
        let blocker = self.existing_issue(blocker)?;
        if self.lacks_dependencies.get().is_some() {
            return Err(
                Error::refused("this server has no issue dependencies").hint(
                    "leave the dependency out, and select the ticket once its blocker has landed",
                ),
            );
        }
        if !issue.waits_for(&blocker) {
            self.github
                .mutate::<queries::AddBlocker>(queries::add_blocker::Variables {
                    id: issue.id,
                    blocker: blocker.id,
                })?;
        }
        Ok(())
    }

    pub(super) fn select_issue(&self, id: &TicketId) -> Result<()> {
        let issue = self.read_remaining_pages(self.existing_issue(id)?)?;
        if issue.state.closed_status().is_some() {
            return Err(Error::refused("the issue is closed").hint("reopen it first"));
        }
        if self.entry(&issue)?.status != TicketStatus::Selected {
            let id = issue.id.clone();
            let label = self.label_id()?;
            // A label that a stranger applied must come off before a writer can apply it.
            if issue.has_label(&self.label) {
                self.github
                    .mutate::<queries::Unlabel>(queries::unlabel::Variables {
                        id: id.clone(),
                        label: label.clone(),
                    })?;
            }
            self.github
                .mutate::<queries::Label>(queries::label::Variables { id, label })?;
        }
        if issue.assignees.nodes.is_empty() {
            let viewer = self.viewer()?;
            if viewer.login.ends_with("[bot]") {
                self.github.transport.warn(format!(
                    "an App can't be assigned, so {id} waits until a person is"
                ));
            } else {
                self.github
                    .mutate::<queries::Assign>(queries::assign::Variables {
                        id: issue.id,
                        person: viewer.id.clone(),
                    })?;
            }
        }
        Ok(())
    }

    /// The entry label, made if it is not there.
    fn label_id(&self) -> Result<String> {
        let repository = self.repository()?;
        if let Some(label) = repository.label {
            return Ok(label.id);
        }
        let variables = queries::create_label::Variables {
            repository: repository.id,
            name: self.label.clone(),
        };
        match self.github.mutate::<queries::CreateLabel>(variables) {
            Ok(data) => Ok(data
                .create_label
                .and_then(|created| created.label)
                .ok_or_else(incomplete)?
                .id),
            // Another worker may have been first.
            Err(error) => Ok(self.repository()?.label.ok_or(error)?.id),
        }
    }

    pub(super) fn report_progress(
        &self,
        id: &TicketId,
        progress: Progress,
        links: &[Link],
    ) -> Result<()> {
        let issue = self.existing_issue(id)?;
        let body = issue_text::progress_comment(progress, links);
        match self.our_report(issue.number)? {
            Some(comment) if comment.body == body => {}
            Some(Comment { id, .. }) => {
                let variables = queries::edit_comment::Variables { id, body };
                self.github.mutate::<queries::EditComment>(variables)?;
            }
            None => {
                let variables = queries::add_comment::Variables {
                    id: issue.id.clone(),
                    body,
                };
                self.github.mutate::<queries::AddComment>(variables)?;
            }
        }
        if progress == Progress::Done && issue.state.closed_status().is_none() {
            self.github
                .mutate::<queries::CloseIssue>(queries::close_issue::Variables { id: issue.id })?;
        }
        Ok(())
    }

    fn our_report(&self, number: u32) -> Result<Option<Comment>> {
        let mut after = None;
        loop {
            let (owner, repo) = self.github.names();
            let variables = queries::issue_comments::Variables {
                owner,
                repo,
                number: number.into(),
                after: after.clone(),
            };
            let page: Page<Comment> =
                self.query_part::<queries::IssueComments, _>(variables, "/issue/comments")?;
            after = page.page_info.next(after.as_ref())?;
            let ours = page.nodes.into_iter().find(Comment::is_our_report);
            if ours.is_some() || after.is_none() {
                return Ok(ours);
            }
        }
    }
}
