//! The hidden first line by which qrspi knows its own comments.

use crate::Comment;

const OPEN: &str = "<!-- qrspi:";
const CLOSE: &str = " -->";

/// `text` as qrspi posts it. `key` says which item of the outbox it is, so that it is never posted
/// twice.
pub fn marked(key: &str, text: &str) -> String {
    format!("{OPEN}{key}{CLOSE}\n{text}")
}

/// Whether `body` opens with a marker.
pub fn is_marked(body: &str) -> bool {
    body.starts_with(OPEN)
}

impl Comment {
    /// The key in its marker. Anybody can type a marker, so this alone does not say who posted it.
    pub fn marker(&self) -> Option<&str> {
        self.split_marker().map(|(key, _)| key)
    }

    /// Its text, without a marker.
    pub fn text(&self) -> &str {
        self.split_marker().map_or(&self.body, |(_, text)| text)
    }

    fn split_marker(&self) -> Option<(&str, &str)> {
        let (key, text) = self.body.strip_prefix(OPEN)?.split_once(CLOSE)?;
        Some((key, text.trim_start()))
    }
}
