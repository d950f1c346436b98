//! Gathers every page of a PR's connections.

use qrspi_model::{Error, Result};

use super::GitHub;
use super::batch::Fetched;
use super::graphql::{incomplete, whole};
use super::queries::pull_requests::{
    CheckNode, CommentNode, EventNode, Page, Pr, RequestNode, ReviewNode, ThreadNode,
};
use super::queries::{PullRequests, Threads, pull_requests, threads};
use crate::paging::next_page;

/// What has been read of one connection.
pub(super) struct Connection<T> {
    pub nodes: Vec<T>,
    cursor: Option<String>,
}

impl<T> Default for Connection<T> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            cursor: None,
        }
    }
}

impl<T> Connection<T> {
    /// Adds a page, and says whether another follows.
    fn add(&mut self, page: &Page, nodes: &mut Option<Vec<Option<T>>>) -> Result<bool> {
        self.nodes.extend(whole(nodes.take())?);
        let more = next_page(
            page.has_next_page,
            page.end_cursor.clone(),
            self.cursor.as_ref(),
        )?
        .is_some();
        // A connection that has ended keeps its cursor, and so comes back empty while the others go on.
        self.cursor = page.end_cursor.clone().or(self.cursor.take());
        Ok(more)
    }
}

/// Every connection of one PR.
#[derive(Default)]
pub(super) struct Lists {
    pub reviews: Connection<ReviewNode>,
    pub threads: Connection<ThreadNode>,
    pub comments: Connection<CommentNode>,
    pub requests: Connection<RequestNode>,
    pub events: Connection<EventNode>,
    pub checks: Connection<CheckNode>,
}

impl Lists {
    /// Takes one page of each connection out of `pr`, and says whether any has more.
    fn add(&mut self, pr: &mut Pr) -> Result<bool> {
        let reviews = pr.reviews.as_mut().ok_or_else(incomplete)?;
        let mut more = self.reviews.add(&reviews.page_info, &mut reviews.nodes)?;
        more |= self
            .threads
            .add(&pr.review_threads.page_info, &mut pr.review_threads.nodes)?;
        more |= self
            .comments
            .add(&pr.comments.page_info, &mut pr.comments.nodes)?;
        more |= self
            .events
            .add(&pr.timeline_items.page_info, &mut pr.timeline_items.nodes)?;
        if let Some(requests) = &mut pr.review_requests {
            more |= self
                .requests
                .add(&requests.page_info, &mut requests.nodes)?;
        }
        if let Some(rollup) = &mut pr.status_check_rollup {
            more |= self
                .checks
                .add(&rollup.contexts.page_info, &mut rollup.contexts.nodes)?;
        }
        Ok(more)
    }
}

impl GitHub {
    /// The variables that ask for what comes after `lists`.
    pub(super) fn pages_after(&self, ids: Vec<String>, lists: &Lists) -> pull_requests::Variables {
        pull_requests::Variables {
            owner: self.rest.owner.clone(),
            repo: self.rest.repo.clone(),
            ids,
            reviews: lists.reviews.cursor.clone(),
            threads: lists.threads.cursor.clone(),
            comments: lists.comments.cursor.clone(),
            requests: lists.requests.cursor.clone(),
            events: lists.events.cursor.clone(),
            checks: lists.checks.cursor.clone(),
        }
    }

    /// Fills `lists` with the first pages, which are in `pr`, and all that follow.
    pub(super) fn fill(&self, id: &str, pr: &mut Pr, lists: &mut Lists) -> Result<()> {
        let mut more = lists.add(pr)?;
        while more {
            let mut next = self
                .one_node::<PullRequests, Pr>(id, |ids| self.pages_after(ids, lists))?
                .whole()?;
            if next.head_ref_oid != pr.head_ref_oid {
                return Err(Error::stale("it was pushed to while it was being read"));
            }
            more = lists.add(&mut next)?;
        }
        Ok(())
    }

    /// Every comment of each thread in `ids`.
    pub(super) fn notes(&self, ids: &[String]) -> Vec<Result<Vec<threads::Note>>> {
        let to_the_end = |(id, first): (&String, Result<Fetched<threads::Conversation>>)| {
            let mut page = first?.whole()?.comments;
            let mut notes = Vec::new();
            let mut after = None;
            loop {
                notes.extend(whole(page.nodes)?);
                after = next_page(
                    page.page_info.has_next_page,
                    page.page_info.end_cursor,
                    after.as_ref(),
                )?;
                if after.is_none() {
                    return Ok(notes);
                }
                let variables = |ids| threads::Variables {
                    ids,
                    after: after.clone(),
                };
                page = self
                    .one_node::<Threads, threads::Conversation>(id, variables)?
                    .whole()?
                    .comments;
            }
        };
        let firsts =
            self.nodes::<Threads, _>(ids, 100, |ids| threads::Variables { ids, after: None });
        ids.iter().zip(firsts).map(to_the_end).collect()
    }
}
