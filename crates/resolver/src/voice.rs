//! Whose words count.

use qrspi_model::{Author, Comment, Policy, PullRequest};

/// How much a comment or review is worth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Voice {
    /// A person who can write to the repository.
    Person,
    /// A bot that the policy trusts: heard, but with no verdict.
    Bot,
    /// qrspi itself.
    Ours,
    /// Anybody else.
    Stranger,
}

pub(crate) fn voice(policy: &Policy, pr: &PullRequest, comment: &Comment) -> Voice {
    let author = &comment.author;
    let by_account = if author.bot {
        let trusted = policy
            .trusted_bots
            .iter()
            .any(|bot| same_login(bot.trim_end_matches("[bot]"), &author.login));
        if trusted && !author.is_viewer {
            Voice::Bot
        } else {
            Voice::Stranger
        }
    } else if author.can_write {
        Voice::Person
    } else {
        Voice::Stranger
    };
    // Another clone may run under another account. But our own words reach prompts, so a marker gives a voice only to
    // the accounts that are surely ours.
    let might_be_us = author.is_viewer
        || same_login(&author.login, &pr.author.login)
        || (author.can_write && by_account != Voice::Stranger);
    if comment.marker().is_some() && might_be_us {
        Voice::Ours
    } else {
        by_account
    }
}

/// Whether `author` is a person who can give a verdict.
pub(crate) fn is_writer(author: &Author) -> bool {
    author.can_write && !author.bot
}

pub(crate) fn same_login(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// A verdict typed as text, for a PR's author, from whom a hosted forge takes no other.
pub(crate) enum Command<'a> {
    /// With the head that it names, if any.
    Approve(Option<&'a str>),
    RequestChanges,
}

/// The command that `body` opens with, and the text after it.
pub(crate) fn command(body: &str) -> Option<(Command<'_>, &str)> {
    let body = body.trim();
    let (first, rest) = body.split_once('\n').unwrap_or((body, ""));
    let (word, argument) = first.split_once(char::is_whitespace).unwrap_or((first, ""));
    if word.eq_ignore_ascii_case("/approve") {
        let head = Some(argument.trim()).filter(|head| !head.is_empty());
        Some((Command::Approve(head), rest.trim()))
    } else if word.eq_ignore_ascii_case("/request-changes") {
        Some((Command::RequestChanges, body[word.len()..].trim()))
    } else {
        None
    }
}
