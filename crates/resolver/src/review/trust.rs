//! Decides whose words count.

use qrspi_model::{Author, Comment, Policy, PullRequest};

/// Who wrote a comment or a review, as far as trust goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AuthorRole {
    /// A person who can write to the repository.
    Writer,
    /// A bot that the policy lists. Its comments are feedback, but it gives no verdict.
    TrustedBot,
    /// qrspi itself.
    Qrspi,
    /// Anybody else.
    Stranger,
}

pub(crate) fn role_of(policy: &Policy, pr: &PullRequest, comment: &Comment) -> AuthorRole {
    let author = &comment.author;
    let role = role_of_account(policy, author);
    // Another clone may run qrspi under another account. But qrspi's own comments reach prompts,
    // and anybody can type a marker. So a marker counts only from an account that is trusted.
    let may_run_qrspi = author.is_viewer
        || same_login(&author.login, &pr.author.login)
        || (author.can_write && role != AuthorRole::Stranger);
    if comment.marker().is_some() && may_run_qrspi {
        AuthorRole::Qrspi
    } else {
        role
    }
}

fn role_of_account(policy: &Policy, author: &Author) -> AuthorRole {
    let is_author = |bot: &String| same_login(bot.trim_end_matches("[bot]"), &author.login);
    if is_writer(author) {
        AuthorRole::Writer
    } else if author.bot && !author.is_viewer && policy.trusted_bots.iter().any(is_author) {
        AuthorRole::TrustedBot
    } else {
        AuthorRole::Stranger
    }
}

/// Whether `author` is a person who can give a verdict.
pub(crate) fn is_writer(author: &Author) -> bool {
    author.can_write && !author.bot
}

pub(crate) fn same_login(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// A verdict typed as text. A hosted forge takes no other kind from a PR's author.
pub(crate) enum Command<'a> {
    /// `/approve`, with the head that it names, if any.
    Approve(Option<&'a str>),
    RequestChanges,
}

/// The command that `body` opens with, and the text after it.
pub(crate) fn command(body: &str) -> Option<(Command<'_>, &str)> {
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
        Some((Command::Approve(head), rest.trim()))
    } else if word.eq_ignore_ascii_case("request-changes") {
        Some((Command::RequestChanges, body[word.len()..].trim()))
    } else {
        None
    }
}
