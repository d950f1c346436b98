//! GraphQL connections, which GitHub and Linear page alike.

use qrspi_model::{Error, ErrorKind, Result};
use serde::Deserialize;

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

/// The cursor of the next page, if there is one. A server that promises more and does not move on is an error.
pub(crate) fn next_page(
    has_next: bool,
    end: Option<String>,
    last: Option<&String>,
) -> Result<Option<String>> {
    match end {
        _ if !has_next => Ok(None),
        Some(end) if Some(&end) != last => Ok(Some(end)),
        _ => Err(
            Error::new(ErrorKind::Transient, "the server's answer was incomplete")
                .hint("try again later"),
        ),
    }
}

impl PageInfo {
    pub fn next(&self, last: Option<&String>) -> Result<Option<String>> {
        next_page(self.has_next_page, self.end_cursor.clone(), last)
    }
}

impl<T> Page<T> {
    /// Adds the page that follows. One that has ended keeps its cursor, and so comes back empty while another goes on.
    pub fn append(&mut self, next: Self) -> Result<()> {
        self.page_info.has_next_page = next
            .page_info
            .next(self.page_info.end_cursor.as_ref())?
            .is_some();
        self.page_info.end_cursor = next
            .page_info
            .end_cursor
            .or(self.page_info.end_cursor.take());
        self.nodes.extend(next.nodes);
        Ok(())
    }
}
