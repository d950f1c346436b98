//! Names the commit that each approval was given on, for a forge that does not say.

use std::collections::BTreeMap;

use qrspi_model::{Ledger, Oid, PullRequest, Timestamp};

/// An approval is of the newest head that had been published for over `margin` seconds when it was
/// given, or that its PR was opened with. A person's push counts from when qrspi first saw it.
pub(crate) fn name_commits(ledger: &Ledger, margin: u64, prs: &mut BTreeMap<u64, PullRequest>) {
    let landing = ledger.landing.as_ref();
    let offered = landing.and_then(|it| Some((it.offered_at?, &it.head)));
    for layer in &ledger.layers {
        let mut heads: Vec<_> = layer
            .revisions
            .iter()
            .map(|it| (it.at, &it.span.head))
            .collect();
        if landing.is_some_and(|it| it.is_top(layer.name) && it.route.uses_top_pr()) {
            heads.extend(offered);
        }
        if let Some(pr) = layer.pr.as_ref().and_then(|pr| prs.get_mut(&pr.number)) {
            name_on(pr, &heads, margin);
        }
    }
    if let Some(own_pr) = landing.and_then(|it| prs.get_mut(&it.pr.as_ref()?.number)) {
        name_on(own_pr, offered.as_slice(), margin);
    }
}

/// `heads` are those that `pr` has had, oldest first, each with when it was published.
fn name_on(pr: &mut PullRequest, heads: &[(Timestamp, &Oid)], margin: u64) {
    for review in pr.reviews.iter_mut().filter(|it| it.commit.is_none()) {
        let was_there =
            |(at, _): &&(Timestamp, _)| at.plus(margin) < review.comment.at || *at < pr.opened_at;
        let seen = heads.iter().rfind(was_there).or(heads.first());
        review.commit = seen.map(|(_, head)| (*head).clone());
    }
}
