//! Reads issues, with their blockers, comments and images.

use std::sync::LazyLock;

use qrspi_model::{
    Blocker, Discussion, Error, Progress, Result, Ticket, TicketComment, TicketId, TicketStatus,
    TicketText, is_marked,
};
use regex::Regex;
use url::Url;

use super::records::Issue;
use super::{Issues, PREFIX, Tickets, ticket_id};
use crate::discussion::{Found, MAX_IMAGE_BYTES};
use crate::gitea::access::Roster;
use crate::gitea::records::Event;
use crate::http::parallel;
use crate::text::url_encode;
use crate::{issue_text, placeholder};

static ATTACHMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("attachments/([0-9a-f-]{36})").expect("the pattern is sound"));

impl Issues {
    pub(super) fn issue(&self, id: &TicketId) -> Result<Option<Issue>> {
        if id.prefix() != PREFIX || id.is_subtask() {
            return Ok(None);
        }
        let reply = self.gitea.fetch(&self.path(id.number(), ""))?;
        if reply.status == 404 {
            // So it answers too if there is no repository, or that has issues turned off.
            return self.page_of_issues("limit=1").map(|_| None);
        }
        Ok(Some(reply.parse()?).filter(|it: &Issue| it.pull_request.is_none()))
    }

    pub(super) fn numbered(&self, ids: &[TicketId]) -> Result<Vec<Issue>> {
        let read = parallel::map(ids, |id| self.issue(id)).into_iter();
        read.filter_map(Result::transpose).collect()
    }

    pub(super) fn page_of_issues(&self, query: &str) -> Result<Vec<Issue>> {
        let path = self.gitea.repo_path(format!("/issues?type=issues&{query}"));
        let reply = self.gitea.fetch(&path)?;
        if reply.status == 404 {
            self.gitea.repository()?;
            return Err(Error::usage("the repository has issues turned off")
                .hint("turn them on in its settings, or use another tracker"));
        }
        reply.parse()
    }

    pub(super) fn open_issues(&self, only_labelled: bool) -> Result<Vec<Issue>> {
        let mut path = self.gitea.repo_path("/issues?type=issues&state=open");
        if only_labelled {
            path += &format!("&labels={}", url_encode(&self.label));
        }
        let listed = self.gitea.pages(&path);
        let mut issues: Vec<Issue> =
            listed.or_else(|error| self.page_of_issues("limit=1").and(Err(error)))?;
        // Gitea drops a filter by a label that does not exist.
        issues.retain(|issue| !only_labelled || issue.label(&self.label).is_some());
        Ok(issues)
    }

    pub(super) fn tickets(&self, issues: Vec<Issue>) -> Result<Tickets> {
        if issues.is_empty() {
            return Ok(Tickets::new());
        }
        let roster = self.gitea.roster()?;
        let read = |issue: &Issue| Ok((ticket_id(issue.number)?, self.ticket(issue, &roster)));
        parallel::map(&issues, read).into_iter().collect()
    }

    fn ticket(&self, issue: &Issue, roster: &Roster) -> Result<Ticket> {
        let history = self.history(issue, roster)?;
        let status = self.status(issue, &history);
        let progress = match status {
            TicketStatus::Done => Some(Progress::Done),
            TicketStatus::Cancelled => None,
            _ => history.progress().filter(|told| *told != Progress::Done),
        };
        let text = match history.tampered_by {
            Some(_) => TicketText::default(),
            None => TicketText {
                title: issue.title.clone(),
                body: issue_text::split_key(&issue.body).1,
            },
        };
        let labels = issue.labels.iter().flatten();
        Ok(Ticket {
            assignee: issue
                .assignees
                .iter()
                .flatten()
                .next()
                .map(|it| it.login.clone()),
            blockers: self.blockers(issue.number)?,
            labels: labels.map(|label| label.name.clone()).collect(),
            url: Some(issue.html_url.clone()),
            progress,
            tampered_by: history.tampered_by,
            ..Ticket::new(text, status)
        })
    }

    /// This list has no total, and is a 404 where dependencies are turned off.
    pub(super) fn blockers(&self, number: u32) -> Result<Vec<Blocker>> {
        let size = self.gitea.page_size()?;
        let mut blockers = Vec::new();
        for page in 1.. {
            let path = self.path(number, &format!("/dependencies?limit={size}&page={page}"));
            let found: Vec<Issue> = match self.gitea.fetch(&path)? {
                reply if reply.status == 404 => break,
                reply => reply.parse::<Option<_>>()?.unwrap_or_default(),
            };
            let count = blockers.len();
            for blocker in found.iter().map(|issue| self.blocker(issue)) {
                blockers.extend(Some(blocker?).filter(|new| !blockers.contains(new)));
            }
            if found.len() < size || blockers.len() == count {
                break;
            }
        }
        Ok(blockers)
    }

    fn blocker(&self, issue: &Issue) -> Result<Blocker> {
        let own = format!("{}/{}", self.gitea.owner, self.gitea.repo);
        let id = match &issue.repository {
            Some(place) if place.full_name.eq_ignore_ascii_case(&own) => ticket_id(issue.number)?,
            Some(place) if issue.number > 0 => {
                placeholder::foreign_id(&place.full_name, issue.number)?
            }
            _ => placeholder::unreadable_blocker()?.id,
        };
        let status = match issue.state.as_str() {
            "closed" => TicketStatus::Done,
            _ => TicketStatus::Other("open".into()),
        };
        let status = Some(status);
        Ok(Blocker { id, status })
    }

    pub(super) fn read_discussion(&self, id: &TicketId) -> Result<Discussion> {
        let issue = self.issue(id)?.ok_or_else(|| id.unknown())?;
        let roster = self.gitea.roster()?;
        let mut found = Found {
            images_in_description: Vec::new(),
            comments: Vec::new(),
            has_older: false,
        };
        if self.history(&issue, &roster)?.tampered_by.is_none() {
            found.images_in_description = self.attachments_in(&issue.body);
        }
        for event in self
            .gitea
            .list::<Event>(&self.path(issue.number, "/comments"))?
        {
            let is_own = event.original_author.is_empty() && !is_marked(&event.body);
            if is_own && self.is_writer(&roster, event.user.as_ref())? {
                let images = self.attachments_in(&event.body);
                let author = event.user.map(|it| it.login).unwrap_or_default();
                let body = event.body;
                found
                    .comments
                    .push((TicketComment { author, body }, images));
            }
        }
        let gitea = &self.gitea;
        found.within_limits(|url| {
            gitea
                .transport
                .download(url, Some(&gitea.tokens), MAX_IMAGE_BYTES)
        })
    }

    /// Only the id is taken from the text, so the token goes to this server alone.
    fn attachments_in(&self, markdown: &str) -> Vec<Url> {
        let web = self.gitea.api_url.trim_end_matches("/api/v1");
        let ids = ATTACHMENT.captures_iter(markdown);
        let urls = ids.flat_map(|id| Url::parse(&format!("{web}/attachments/{}", &id[1])));
        urls.collect()
    }
}
