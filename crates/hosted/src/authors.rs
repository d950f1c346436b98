//! The people who wrote on a PR, whose access each forge looks up after it has read the PR.

use qrspi_model::{Author, PullRequest};

/// The author of each review and comment of `pr`, and then its own.
pub(crate) fn authors_mut(pr: &mut PullRequest) -> Vec<&mut Author> {
    let mut authors = Vec::new();
    for review in &mut pr.reviews {
        authors.push(&mut review.comment.author);
    }
    let thread_comments = pr
        .threads
        .iter_mut()
        .flat_map(|thread| &mut thread.comments);
    for comment in thread_comments.chain(&mut pr.comments) {
        authors.push(&mut comment.author);
    }
    authors.push(&mut pr.author);
    authors
}
