//! Makes and changes issues. Each write looks first, and changes only what differs.

use qrspi_model::{Error, Link, NewTicket, Progress, Result, TicketId, TicketStatus};
use serde::Deserialize;

use super::records::{Actor, Comment, Issue};
use super::{Issues, markers, ticket_id};
use crate::github::graphql::{incomplete, lacks_field};
use crate::github::queries::{self as q, made_issues};
use crate::paging::Page;
use crate::transport::Effect;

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
    fn existing(&self, id: &TicketId) -> Result<Issue> {
        self.numbered(std::slice::from_ref(id))?
            .remove(id)
            .ok_or_else(|| id.unknown())?
    }

    pub(super) fn make(&self, new: &NewTicket) -> Result<TicketId> {
        let parent = new
            .parent
            .as_ref()
            .map(|parent| self.existing(parent))
            .transpose()?;
        let (id, number) = match self.made_as(&new.key)? {
            Some(made) => made,
            // If the reply was lost, the issue may be there all the same.
            None => self
                .add(new)
                .or_else(|error| self.made_as(&new.key).ok().flatten().ok_or(error))?,
        };
        if let Some(parent) = parent {
            self.adopt(parent.id, id, number)?;
        }
        ticket_id(number)
    }

    fn add(&self, new: &NewTicket) -> Result<(String, u32)> {
        let data = self
            .hub
            .mutate::<q::CreateIssue>(q::create_issue::Variables {
                repository: self.repository()?.id,
                title: new.text.title.chars().take(LONGEST_TITLE).collect(),
                body: markers::keyed(&new.text.body, &new.key),
            })?;
        let issue = data
            .create_issue
            .and_then(|created| created.issue)
            .ok_or_else(incomplete)?;
        Ok((issue.id, issue.number.try_into().map_err(|_| incomplete())?))
    }

    /// The node id and number of a writer's issue with this key, among the newest hundred and all of this account's.
    fn made_as(&self, key: &str) -> Result<Option<(String, u32)>> {
        let mut by = None;
        let mut after = None;
        loop {
            let (owner, repo) = self.hub.names();
            let variables = made_issues::Variables {
                owner,
                repo,
                by: by.clone(),
                after: after.clone(),
            };
            let page: Page<Made> = self.part::<q::MadeIssues, _>(variables, "/issues")?;
            for made in page.nodes {
                if markers::split_key(&made.body).0 == Some(key)
                    && self.trusts(made.author.as_ref())?
                {
                    return Ok(Some((made.id, made.number)));
                }
            }
            match page.page_info.next(after.as_ref())? {
                None => return Ok(None),
                next if by.is_some() => after = next,
                _ => {
                    by = Some(made_issues::IssueFilters {
                        created_by: Some(self.viewer()?.login.clone()),
                    })
                }
            }
        }
    }

    /// Makes an issue a sub-issue of `parent`, unless it has a parent.
    fn adopt(&self, parent: String, child: String, number: u32) -> Result<()> {
        let (owner, repo) = self.hub.names();
        let variables = q::parent_of::Variables {
            owner,
            repo,
            number: number.into(),
        };
        let reply = self.hub.execute::<q::ParentOf>(variables, Effect::Read)?;
        if lacks_field(&reply, "parent") {
            self.hub.transport.warn(format!(
                "this server has no sub-issues, so #{number} is not linked to its parent"
            ));
            return Ok(());
        }
        let issue = self
            .hub
            .data::<q::ParentOf>(&reply, Effect::Read)?
            .repository
            .and_then(|found| found.issue);
        if issue.ok_or_else(incomplete)?.parent.is_none() {
            self.hub
                .mutate::<q::AddSubIssue>(q::add_sub_issue::Variables { parent, child })?;
        }
        Ok(())
    }

    pub(super) fn depend(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        let issue = self.existing(id)?;
        let blocker = self.existing(blocker)?;
        if self.lacks_dependencies.get().is_some() {
            return Err(
                Error::refused("this server has no issue dependencies").hint(
                    "leave the dependency out, and select the ticket once its blocker has landed",
                ),
            );
        }
        if !issue.waits_for(&blocker) {
            self.hub
                .mutate::<q::AddBlocker>(q::add_blocker::Variables {
                    id: issue.id,
                    blocker: blocker.id,
                })?;
        }
        Ok(())
    }

    pub(super) fn choose(&self, id: &TicketId) -> Result<()> {
        let issue = self.finish(self.existing(id)?)?;
        if issue.state.end().is_some() {
            return Err(Error::refused("the issue is closed").hint("reopen it first"));
        }
        if self.entry(&issue)?.status != TicketStatus::Selected {
            let id = issue.id.clone();
            let label = self.label_id()?;
            // A label that a stranger applied must come off before it can be applied in earnest.
            if issue.has_label(&self.label) {
                self.hub.mutate::<q::Unlabel>(q::unlabel::Variables {
                    id: id.clone(),
                    label: label.clone(),
                })?;
            }
            self.hub
                .mutate::<q::Label>(q::label::Variables { id, label })?;
        }
        if issue.assignees.nodes.is_empty() {
            let viewer = self.viewer()?;
            if viewer.login.ends_with("[bot]") {
                self.hub.transport.warn(format!(
                    "an App can't be assigned, so {id} waits until a person is"
                ));
            } else {
                self.hub.mutate::<q::Assign>(q::assign::Variables {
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
        let variables = q::create_label::Variables {
            repository: repository.id,
            name: self.label.clone(),
        };
        match self.hub.mutate::<q::CreateLabel>(variables) {
            Ok(data) => Ok(data
                .create_label
                .and_then(|created| created.label)
                .ok_or_else(incomplete)?
                .id),
            // Another worker may have been first.
            Err(error) => Ok(self.repository()?.label.ok_or(error)?.id),
        }
    }

    pub(super) fn tell(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()> {
        let issue = self.existing(id)?;
        let body = markers::progress_comment(progress, links);
        match self.our_report(issue.number)? {
            Some(comment) if comment.body == body => {}
            Some(Comment { id, .. }) => drop(
                self.hub
                    .mutate::<q::EditComment>(q::edit_comment::Variables { id, body })?,
            ),
            None => drop(
                self.hub
                    .mutate::<q::AddComment>(q::add_comment::Variables {
                        id: issue.id.clone(),
                        body,
                    })?,
            ),
        }
        if progress == Progress::Done && issue.state.end().is_none() {
            self.hub
                .mutate::<q::CloseIssue>(q::close_issue::Variables { id: issue.id })?;
        }
        Ok(())
    }

    fn our_report(&self, number: u32) -> Result<Option<Comment>> {
        let mut after = None;
        loop {
            let (owner, repo) = self.hub.names();
            let variables = q::issue_comments::Variables {
                owner,
                repo,
                number: number.into(),
                after: after.clone(),
            };
            let page: Page<Comment> =
                self.part::<q::IssueComments, _>(variables, "/issue/comments")?;
            after = page.page_info.next(after.as_ref())?;
            let ours = page.nodes.into_iter().find(Comment::is_our_report);
            if ours.is_some() || after.is_none() {
                return Ok(ours);
            }
        }
    }
}
