//! Gathers every page of a PR's connections.

use qrspi_model::{Error, Result};

use super::GitHub;
use super::batch::Fetched;
use super::error::incomplete;
use super::graphql::all_nodes;
use super::queries::pull_requests::{
    CheckNode, CommentNode, EventNode, Page, Pr, ReviewNode, ThreadNode,
};
use super::queries::{PullRequests, Threads, pull_requests, threads};
use crate::gaps::Gaps;
use crate::http::paging::next_page;

/// What has been read of one connection.
pub(super) struct Collected<T> {
    pub nodes: Vec<T>,
    cursor: Option<String>,
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            cursor: None,
        }
    }
}

impl<T> Collected<T> {
    /// Adds a page, and says whether another follows.
    fn add(&mut self, page: &Page, nodes: &mut Option<Vec<Option<T>>>) -> Result<bool> {
        self.nodes.extend(all_nodes(nodes.take())?);
        let next = next_page(
            page.has_next_page,
            page.end_cursor.clone(),
            self.cursor.as_ref(),
        )?;
        // A connection that has ended keeps its cursor, and so comes back empty while the others go
        // on.
        if page.end_cursor.is_some() {
            self.cursor = page.end_cursor.clone();
        }
        Ok(next.is_some())
    }
}

/// One PR as GitHub gave it.
pub(super) struct RawPr {
    pub pr: Box<Pr>,
    pub lists: Lists,
    pub gaps: Gaps,
}

/// Every connection of one PR.
#[derive(Default)]
pub(super) struct Lists {
    pub reviews: Collected<ReviewNode>,
    pub threads: Collected<ThreadNode>,
    pub comments: Collected<CommentNode>,
    pub events: Collected<EventNode>,
    pub checks: Collected<CheckNode>,
    /// How many more checks there are, which the token may not see.
    pub hidden_checks: usize,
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
        if let Some(rollup) = &mut pr.status_check_rollup {
            if let Some(nodes) = &mut rollup.contexts.nodes {
                self.hidden_checks += nodes.extract_if(.., |node| node.is_none()).count();
            }
            more |= self
                .checks
                .add(&rollup.contexts.page_info, &mut rollup.contexts.nodes)?;
        }
        Ok(more)
    }
}

impl Fetched<Box<Pr>> {
    /// Drops the errors for checks that the token may not see. They are read another way.
    pub fn bearing_hidden_checks(mut self) -> Self {
        let path = "statusCheckRollup.contexts.nodes";
        self.gaps.retain(|gap| !gap.is_refusal || gap.path != path);
        self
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
            events: lists.events.cursor.clone(),
            checks: lists.checks.cursor.clone(),
        }
    }

    /// Fills `lists` with the first pages, which are in `pr`, and all that follow.
    pub(super) fn fill(&self, id: &str, pr: &mut Pr, lists: &mut Lists) -> Result<()> {
        let mut more = lists.add(pr)?;
        while more {
            let mut next = self
                .one_node::<PullRequests, Box<Pr>>(id, |ids| self.pages_after(ids, lists))?
                .bearing_hidden_checks()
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
        let first_pages =
            self.nodes::<Threads, _>(ids, 100, |ids| threads::Variables { ids, after: None });
        ids.iter()
            .zip(first_pages)
            .map(|(id, first)| self.notes_from(id, first?))
            .collect()
    }

    /// The comments in a thread's `first` page, and in all that follow.
    fn notes_from(
        &self,
        id: &str,
        first: Fetched<threads::Conversation>,
    ) -> Result<Vec<threads::Note>> {
        let mut page = first.whole()?.comments;
        let mut notes = Vec::new();
        let mut after = None;
        loop {
            notes.extend(all_nodes(page.nodes)?);
            let info = page.page_info;
            after = next_page(info.has_next_page, info.end_cursor, after.as_ref())?;
            if after.is_none() {
                return Ok(notes);
            }
            let variables = |ids| threads::Variables {
                ids,
                after: after.clone(),
            };
            let next = self.one_node::<Threads, threads::Conversation>(id, variables)?;
            page = next.whole()?.comments;
        }
    }
}
