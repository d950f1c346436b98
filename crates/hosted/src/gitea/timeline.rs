//! Reads a PR's timeline, whose end is hard to tell.
//!
//! A page is cut first, and the line comments are taken out of it afterwards. So a short or empty
//! page need not be the last, and the total that comes with it is only that page's.

use qrspi_model::Result;

use super::Gitea;
use super::records::{Event, Review};
use super::rest::PAGE;

/// After so many empty pages in a row, what has not been found is taken to be deleted.
const MAX_EMPTY_PAGES: usize = 4;

impl Gitea {
    /// The events of a PR that has these `reviews`, and so many plain `comments`.
    pub(super) fn timeline(
        &self,
        number: u64,
        reviews: &[Review],
        comments: usize,
    ) -> Result<Vec<Event>> {
        let size = self.page_size()?;
        let line_comments: u64 = reviews.iter().map(|review| review.comments_count).sum();
        let count = |events: &[Event]| events.iter().filter(|it| it.kind == "comment").count();
        let mut events: Vec<Event> = Vec::new();
        let mut empty_pages = 0;
        for page in 1.. {
            let path = format!("/issues/{number}/timeline?limit={size}&page={page}");
            let mut found: Vec<Event> = self.list(&self.repo_path(path))?;
            // A server that ignores the page would else be asked for ever.
            found.retain(|new| events.iter().all(|old| old.id != new.id));
            empty_pages = if found.is_empty() { empty_pages + 1 } else { 0 };
            events.extend(found);

            // Rows that this account may not see also fill pages, as do other people's drafts.
            let has_room = events.len() + (line_comments as usize) < page * size;
            let has_event = |review: &Review| events.iter().any(|it| it.review_id == review.id);
            let has_all = count(&events) >= comments
                && reviews.iter().filter(|it| it.is_submitted()).all(has_event);
            if has_room && (has_all || empty_pages >= MAX_EMPTY_PAGES) {
                break;
            }
        }
        if count(&events) < comments {
            self.add_comments(number, &mut events)?;
        }
        Ok(events)
    }

    /// Adds the plain comments that `events` lack, from a list that is never paged.
    fn add_comments(&self, number: u64, events: &mut Vec<Event>) -> Result<()> {
        let path = self.repo_path(format!("/issues/{number}/comments"));
        for mut comment in self.list::<Event>(&path)? {
            if events.iter().all(|known| known.id != comment.id) {
                comment.kind = "comment".into();
                events.push(comment);
            }
        }
        events.sort_by_key(|event| (event.created_at, event.id));
        Ok(())
    }

    /// The size of page that the server gives, which an administrator may have made small.
    pub(super) fn page_size(&self) -> Result<usize> {
        // The lock keeps the threads of one read from all asking at once.
        let mut known = self.page_size.lock();
        if let Some(size) = *known {
            return Ok(size);
        }
        let settings = self.fetch("/settings/api")?.json;
        let largest = settings["max_response_items"].as_u64().filter(|it| *it > 0);
        let size = largest.map_or(PAGE, |largest| PAGE.min(largest as usize));
        Ok(*known.insert(size))
    }
}
