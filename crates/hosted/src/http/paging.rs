//! GraphQL connections, which are paged by cursor.

use qrspi_model::Result;
use serde::Deserialize;

use super::error::try_later;

/// Part of a connection, none of whose nodes may be missing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Page<T> {
    pub page_info: PageInfo,
    pub nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PageInfo {
    pub has_next_page: bool,
    pub end_cursor: Option<String>,
}

/// The cursor of the next page, if there is one. A server that promises more and does not move on
/// is an error.
pub(crate) fn next_page(
    has_next_page: bool,
    end_cursor: Option<String>,
    previous_cursor: Option<&String>,
) -> Result<Option<String>> {
    if !has_next_page {
        return Ok(None);
    }
    if end_cursor.is_none() || end_cursor.as_ref() == previous_cursor {
        return Err(try_later("the server's answer was incomplete"));
    }
    Ok(end_cursor)
}

impl PageInfo {
    pub fn next(&self, previous_cursor: Option<&String>) -> Result<Option<String>> {
        next_page(self.has_next_page, self.end_cursor.clone(), previous_cursor)
    }
}

impl<T> Page<T> {
    /// Adds the page that follows.
    pub fn append(&mut self, next: Self) -> Result<()> {
        let info = &mut self.page_info;
        let cursor_after_next = next.page_info.next(info.end_cursor.as_ref())?;
        info.has_next_page = cursor_after_next.is_some();
        // A connection that has ended keeps its cursor, and so comes back empty while another in
        // the same query goes on.
        if next.page_info.end_cursor.is_some() {
            info.end_cursor = next.page_info.end_cursor;
        }
        self.nodes.extend(next.nodes);
        Ok(())
    }
}
