//! Reads issues: many at a time with a few labels and relations each, and then the rest of those
//! that have more.

use std::collections::BTreeSet;

use qrspi_model::{ErrorKind, Result, Ticket, TicketId};

use super::error::{incomplete, is_about_relations, is_missing, is_too_complex};
use super::graphql::data;
use super::queries::issues::{Variables, WorkflowStateFilter};
use super::queries::locate::{self, LocateIssue as Located};
use super::queries::{Issues, Locate};
use super::records::Issue;
use super::{Linear, Tickets, filters};
use crate::http::Effect;
use crate::http::paging::Page;

const PAGE: usize = 100;
/// Linear charges for the size of a page, full or not, and most lists are short.
const FIRST_PAGE: i64 = 25;
/// How many labels, and relations, come with each issue at first.
const FEW_DETAILS: i64 = 5;
/// How many come with each issue that has more, and how many such issues are read at once.
const MANY_DETAILS: i64 = 50;
const DETAILED_PAGE: usize = 20;

impl Linear {
    pub(super) fn in_scope(&self, state: WorkflowStateFilter) -> Result<Tickets> {
        let filter = filters::within(&self.scope, state);
        let issues = self.issues(Variables {
            filter,
            first: FIRST_PAGE,
            each: FEW_DETAILS,
            ..Default::default()
        })?;
        // One issue is proof that every name in the scope is right.
        if issues.is_empty() && self.scope != Default::default() {
            self.resolve_scope()?;
        }
        let mut with_ids = Vec::new();
        for issue in issues {
            match issue.identifier.parse() {
                Ok(id) => with_ids.push((id, issue)),
                Err(_) => self.transport.warn(format!(
                    "{} is passed over: a ticket's id begins with a letter",
                    issue.identifier
                )),
            }
        }
        self.tickets(with_ids)
    }

    pub(super) fn by_id(&self, ids: &[TicketId]) -> Result<Tickets> {
        let mut unseen: BTreeSet<_> = ids.iter().collect();
        let mut found = Vec::new();
        for ids in Vec::from_iter(unseen.clone()).chunks(PAGE) {
            let variables = Variables {
                filter: filters::identified(ids),
                first: ids.len() as i64,
                archived: true,
                each: FEW_DETAILS,
                ..Default::default()
            };
            for issue in self.issues(variables)? {
                if let Ok(id) = issue.identifier.parse::<TicketId>()
                    && unseen.remove(&id)
                {
                    found.push((id, issue));
                }
            }
        }
        let mut tickets = self.tickets(found)?;
        // The rest have moved to another team, or don't exist. Each is asked for alone, since one
        // miss makes the whole reply null.
        let mut outage = None;
        for id in unseen {
            let ticket = match outage.clone() {
                Some(error) => Err(error),
                None => self.moved(id),
            };
            match &ticket {
                Err(error) if error.kind == ErrorKind::Cancelled => return Err(error.clone()),
                Err(error) if error.kind == ErrorKind::Transient => outage = Some(error.clone()),
                _ => {}
            }
            if let Some(ticket) = ticket.transpose() {
                tickets.insert(id.clone(), ticket);
            }
        }
        Ok(tickets)
    }

    fn moved(&self, id: &TicketId) -> Result<Option<Ticket>> {
        let Some(located) = self.locate(&id.to_string())? else {
            return Ok(None);
        };
        self.whole_issue(&located.id)?
            .ticket(&self.statuses)
            .map(Some)
    }

    /// What a write needs to know of the issue with this UUID or identifier, present or past.
    pub(super) fn locate(&self, id: &str) -> Result<Option<Located>> {
        let reply = self.execute::<Locate>(locate::Variables { id: id.into() }, Effect::Read)?;
        if is_missing(&reply) {
            Ok(None)
        } else {
            data(&reply, "/issue").map(Some)
        }
    }

    /// Reads what is missing from `issues`, and makes tickets of them.
    fn tickets(&self, issues: Vec<(TicketId, Issue)>) -> Result<Tickets> {
        let (whole, partial): (Vec<_>, Vec<_>) =
            issues.into_iter().partition(|(_, issue)| issue.is_whole());
        let mut tickets: Tickets = whole
            .into_iter()
            .map(|(id, issue)| (id, issue.ticket(&self.statuses)))
            .collect();
        let mut batches: Vec<_> = partial.chunks(DETAILED_PAGE).collect();
        while let Some(batch) = batches.pop() {
            let uuids = batch.iter().map(|(_, issue)| issue.id.clone()).collect();
            let mut again = self.issues(detailed_query(uuids))?;
            // One relation that can't be read spoils its whole batch, so halve that until it stands
            // alone.
            if batch.len() > 1 && again.iter().any(|issue| issue.inverse_relations.is_none()) {
                batches.extend(batch.chunks(batch.len().div_ceil(2)));
                continue;
            }
            for (id, first) in batch {
                let issue = match again.iter().position(|issue| issue.id == first.id) {
                    Some(index) => self.read_remaining_pages(again.swap_remove(index)),
                    None => Err(incomplete()),
                };
                let ticket = issue.and_then(|issue| issue.ticket(&self.statuses));
                tickets.insert(id.clone(), ticket);
            }
        }
        Ok(tickets)
    }

    /// One issue, with all its labels and relations.
    pub(super) fn whole_issue(&self, uuid: &str) -> Result<Issue> {
        let mut issues = self.issues(detailed_query(vec![uuid.into()]))?;
        let issue = issues.pop().ok_or_else(incomplete)?;
        self.read_remaining_pages(issue)
    }

    fn read_remaining_pages(&self, mut issue: Issue) -> Result<Issue> {
        while issue.has_more() {
            let variables = Variables {
                labels_after: issue.labels.page_info.end_cursor.clone(),
                relations_after: issue
                    .inverse_relations
                    .as_ref()
                    .and_then(|page| page.page_info.end_cursor.clone()),
                ..detailed_query(vec![issue.id.clone()])
            };
            let more = self.issues(variables)?.pop().ok_or_else(incomplete)?;
            issue.labels.append(more.labels)?;
            match (&mut issue.inverse_relations, more.inverse_relations) {
                (Some(relations), Some(more)) => relations.append(more)?,
                (relations, _) => *relations = None,
            }
        }
        Ok(issue)
    }

    /// Every page of issues. A page whose relations can't all be read comes with none.
    fn issues(&self, mut variables: Variables) -> Result<Vec<Issue>> {
        let mut issues = Vec::new();
        let mut page_size = if variables.each == FEW_DETAILS {
            PAGE as i64
        } else {
            variables.first
        };
        variables.with_relations = true;
        loop {
            let reply = self.execute::<Issues>(variables.clone(), Effect::Read)?;
            if variables.first > 1 && is_too_complex(&reply) {
                page_size = variables.first / 2;
            } else if variables.with_relations && is_about_relations(&reply) {
                variables.with_relations = false;
                continue;
            } else {
                let page: Page<Issue> = data(&reply, "/issues")?;
                variables.after = page.page_info.next(variables.after.as_ref())?;
                variables.with_relations = true;
                issues.extend(page.nodes);
                if variables.after.is_none() {
                    return Ok(issues);
                }
            }
            variables.first = page_size;
        }
    }
}

/// Asks for these issues, with many labels and relations each.
fn detailed_query(uuids: Vec<String>) -> Variables {
    let first = uuids.len() as i64;
    Variables {
        filter: filters::with_uuids(uuids),
        first,
        archived: true,
        each: MANY_DETAILS,
        ..Default::default()
    }
}
