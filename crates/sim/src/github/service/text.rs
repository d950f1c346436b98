//! GitHub's limits on titles, descriptions and comments.

use super::{Answer, refuse};

pub(super) fn check_text(title: Option<&str>, body: Option<&str>) -> Answer<()> {
    match (title, body) {
        (Some(title), _) if title.trim().is_empty() => refuse("Title can't be blank"),
        (Some(title), _) if title.chars().count() > 256 => {
            refuse("Title is too long (maximum is 256 characters)")
        }
        (_, Some(body)) if body.chars().count() > 65_536 => {
            refuse("Body is too long (maximum is 65536 characters)")
        }
        _ => Ok(()),
    }
}

/// Comments are limited in bytes, though the message speaks of characters.
pub(super) fn check_length(body: &str) -> Answer<()> {
    if body.len() > 262_144 {
        refuse("Body is too long (maximum is 65536 characters)")
    } else {
        Ok(())
    }
}

pub(super) fn check_comment(body: &str) -> Answer<()> {
    if body.trim().is_empty() {
        refuse("Body can't be blank")
    } else {
        check_length(body)
    }
}
