//! Names the commit that each approval was given on, for a forge that does not say.

use std::collections::BTreeMap;

use qrspi_model::{Ledger, Oid, PullRequest, Timestamp};

/// A head that a PR has had.
#[derive(Clone, Copy)]
struct Shown<'a> {
    /// When it was published. A person's push counts from when qrspi first saw it.
    at: Timestamp,
    head: &'a Oid,
    /// The same for heads that differ only by a restack.
    content: &'a Oid,
}

/// An approval is of the newest head that had been published for over `margin` seconds when it was
/// given, or that its PR was opened with. If other content had come since, it is of neither.
pub(crate) fn name_commits(ledger: &Ledger, margin: u64, prs: &mut BTreeMap<u64, PullRequest>) {
    let landing = ledger.landing.as_ref();
    let offered = landing.and_then(|it| {
        let at = it.offered_at?;
        let head = &it.head;
        Some(Shown {
            at,
            head,
            content: head,
        })
    });
    for layer in &ledger.layers {
        let revisions = layer.revisions.iter();
        let mut heads: Vec<_> = revisions
            .map(|it| Shown {
                at: it.at,
                head: &it.span.head,
                content: &it.content,
            })
            .collect();
        if landing.is_some_and(|it| it.is_top(layer.name) && it.route.uses_top_pr())
            && let Some((offered, Shown { content, .. })) = offered.zip(heads.last().copied())
        {
            heads.push(Shown { content, ..offered });
        }
        if let Some(pr) = layer.pr.as_ref().and_then(|pr| prs.get_mut(&pr.number)) {
            name_on(pr, &heads, margin);
        }
    }
    if let Some(own_pr) = landing.and_then(|it| prs.get_mut(&it.pr.as_ref()?.number)) {
        name_on(own_pr, offered.as_slice(), margin);
    }
}

/// `heads` are those that `pr` has had, oldest first.
fn name_on(pr: &mut PullRequest, heads: &[Shown<'_>], margin: u64) {
    for review in pr.reviews.iter_mut().filter(|it| it.commit.is_none()) {
        let given_at = review.comment.at;
        let was_there = |it: &Shown<'_>| it.at.plus(margin) < given_at || it.at < pr.opened_at;
        let place = heads.iter().rposition(was_there).unwrap_or(0);
        let Some((seen, later)) = heads[place..].split_first() else {
            return;
        };
        let is_in_doubt = later
            .iter()
            .any(|it| it.at < given_at && it.content != seen.content);
        review.commit = (!is_in_doubt).then(|| seen.head.clone());
    }
}
