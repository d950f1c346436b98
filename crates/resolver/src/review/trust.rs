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
