//! Reads a verdict that was typed as a comment.

/// A verdict typed as text. A hosted forge takes no other kind from a PR's author.
pub enum TypedVerdict<'a> {
    /// `/approve`, with the head that it names, if any.
    Approve(Option<&'a str>),
    /// `/request-changes`.
    RequestChanges,
}

/// The verdict that `body` opens with, and the text after it.
pub fn typed_verdict(body: &str) -> Option<(TypedVerdict<'_>, &str)> {
    let body = body.trim();
    let after = |prefix: &str| {
        let (start, rest) = body.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some(rest)
    };
    let body = after("/").or_else(|| after("qrspi "))?;
    let (first, rest) = body.split_once('\n').unwrap_or((body, ""));
    let (word, argument) = first.split_once(char::is_whitespace).unwrap_or((first, ""));
    if word.eq_ignore_ascii_case("approve") {
        let head = Some(argument.trim()).filter(|head| !head.is_empty());
        Some((TypedVerdict::Approve(head), rest.trim()))
    } else if word.eq_ignore_ascii_case("request-changes") {
        Some((TypedVerdict::RequestChanges, body[word.len()..].trim()))
    } else {
        None
    }
}
