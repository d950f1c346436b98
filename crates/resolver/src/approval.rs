//! Folds a PR's reviews into verdicts, and works out what content each approval was of.

use qrspi_model::{
    Comment, LayerFacts, Lost, Oid, PullRequest, ReviewState, Snapshot, Timestamp, Version,
};

use crate::voice::{Command, command, is_writer, same_login};

/// What one person last said.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stance {
    /// They approve of the present content.
    Approves,
    /// They approved, and it no longer counts.
    Approved(Lost),
    RequestsChanges,
    /// Their verdict was dismissed. That revives no earlier one.
    Dismissed,
}

impl Stance {
    /// How firmly it keeps the gate shut.
    fn strictness(self) -> u8 {
        match self {
            Self::Approves => 0,
            Self::Approved(_) | Self::Dismissed => 1,
            Self::RequestsChanges => 2,
        }
    }
}

/// One verdict.
#[derive(Clone, Copy)]
pub(crate) struct Said<'a> {
    pub comment: &'a Comment,
    /// The text, without a `/command`.
    pub text: &'a str,
    pub stance: Stance,
}

impl Said<'_> {
    pub fn login(&self) -> &str {
        &self.comment.author.login
    }
}

/// The verdicts on one PR.
#[derive(Default)]
pub(crate) struct Verdicts<'a> {
    /// Each person's latest.
    pub latest: Vec<Said<'a>>,
    /// Every change request that its author has not taken back.
    pub requests: Vec<Said<'a>>,
}

impl<'a> Verdicts<'a> {
    pub fn fold(snapshot: &Snapshot, facts: &LayerFacts, pr: &'a PullRequest) -> Self {
        let mut verdicts = Self::default();
        for said in in_order(snapshot, facts, pr) {
            // An `/approve` that names no head is no verdict. It is kept only to tell its author what it lacks.
            let stands = |earlier: &Said<'_>| {
                same_login(earlier.login(), said.login())
                    && matches!(earlier.stance, Stance::Approves | Stance::RequestsChanges)
            };
            if said.stance == Stance::Approved(Lost::NoHead) && verdicts.latest.iter().any(stands) {
                continue;
            }
            verdicts
                .latest
                .retain(|earlier| !same_login(earlier.login(), said.login()));
            verdicts.latest.push(said);
            if said.stance == Stance::RequestsChanges {
                verdicts.requests.push(said);
            } else {
                verdicts
                    .requests
                    .retain(|request| !same_login(request.login(), said.login()));
            }
        }
        verdicts
    }

    pub fn with(&self, stance: Stance) -> impl Iterator<Item = &Said<'a>> {
        self.latest.iter().filter(move |said| said.stance == stance)
    }
}

/// Every verdict that a person gave. Reviews keep the forge's order, which holds even where clocks disagree.
fn in_order<'a>(snapshot: &Snapshot, facts: &LayerFacts, pr: &'a PullRequest) -> Vec<Said<'a>> {
    let of_commit = |commit: Option<&Oid>, at| match commit {
        Some(commit) if covers_present(snapshot, facts, pr, commit, at) => Stance::Approves,
        _ => Stance::Approved(Lost::Changed),
    };
    let typed = |comment: &'a Comment, without_head: &dyn Fn() -> Stance| {
        if !snapshot.policy.solo || !same_login(&comment.author.login, &pr.author.login) {
            return None;
        }
        // What qrspi posts begins with its marker, and so never with a command.
        let (command, text) = command(&comment.body)?;
        let stance = match command {
            Command::RequestChanges => Stance::RequestsChanges,
            Command::Approve(_) if comment.edited => Stance::Dismissed,
            Command::Approve(Some(head)) => of_named_head(facts, head),
            Command::Approve(None) => without_head(),
        };
        Some(Said {
            comment,
            text,
            stance,
        })
    };

    let mut all = Vec::new();
    // qrspi never gives a verdict, so a marker pasted into one does not make it ours.
    for review in pr
        .reviews
        .iter()
        .filter(|review| is_writer(&review.comment.author))
    {
        let comment = &review.comment;
        let of_its_commit = || of_commit(review.commit.as_ref(), comment.at);
        let stance = match review.state {
            ReviewState::Approved => of_its_commit(),
            ReviewState::Lapsed if of_its_commit() == Stance::Approves => {
                Stance::Approved(Lost::Lapsed)
            }
            ReviewState::Lapsed => Stance::Approved(Lost::Changed),
            ReviewState::ChangesRequested => Stance::RequestsChanges,
            ReviewState::Dismissed => Stance::Dismissed,
            ReviewState::Commented => {
                all.extend(typed(comment, &of_its_commit));
                continue;
            }
        };
        all.push(Said {
            comment,
            text: comment.body.trim(),
            stance,
        });
    }
    for comment in pr
        .comments
        .iter()
        .filter(|comment| is_writer(&comment.author))
    {
        let Some(said) = typed(comment, &|| Stance::Approved(Lost::NoHead)) else {
            continue;
        };
        // Within one second the order of a comment and a review is unknown, and the stricter is taken as later.
        let is_later = |other: &Said<'_>| {
            let tied_review = other.comment.at == comment.at
                && !pr.comments.iter().any(|c| c.id == other.comment.id);
            other.comment.at > comment.at
                || (tied_review && other.stance.strictness() > said.stance.strictness())
        };
        let is_theirs = |other: &Said<'_>| same_login(other.login(), said.login());
        let place = all
            .iter()
            .position(|other| is_theirs(other) && is_later(other))
            .unwrap_or(all.len());
        all.insert(place, said);
    }
    all
}

fn of_named_head(facts: &LayerFacts, name: &str) -> Stance {
    let mut named = facts
        .versions
        .iter()
        .filter(|(commit, _)| commit.is_named_by(name))
        .peekable();
    if named.peek().is_none() {
        Stance::Approved(Lost::NoHead)
    } else if named.all(|(_, version)| version.same_content) {
        Stance::Approves
    } else {
        Stance::Approved(Lost::Changed)
    }
}

/// Whether a review submitted `at`, which now names `commit`, was of the layer's present content.
///
/// A forge may move an approval onto a later head. So this walks back over each push and commit that came after the
/// review, to the head that the reviewer saw. Where that is in doubt, every candidate must have the present content.
fn covers_present(
    snapshot: &Snapshot,
    facts: &LayerFacts,
    pr: &PullRequest,
    commit: &Oid,
    at: Timestamp,
) -> bool {
    let mut commit = commit;
    let mut pushes = &pr.force_pushes[..];
    // A merge in the review's own second may have taken the approval along, whether or not it kept the content.
    let may_have_come_after = |version: &Version| {
        let parent = version
            .parent
            .as_ref()
            .and_then(|parent| facts.versions.get(parent));
        let changes_nothing =
            version.same_content && parent.is_some_and(|parent| parent.same_content);
        version.committed_at > at
            || (version.committed_at == at && (version.is_merge || changes_nothing))
    };
    // Each turn uses up a push, or goes to a parent; the bound only guards against a snapshot with a cycle in it.
    for _ in 0..10_000 {
        let version = facts.versions.get(commit);
        let same = version.is_some_and(|version| version.same_content);
        if !snapshot.forge.moves_approvals {
            return same;
        }
        let may_have_brought_it =
            |push: &qrspi_model::ForcePush| push.after.as_ref().is_none_or(|after| after == commit);
        if let Some(index) = pushes
            .iter()
            .rposition(|push| push.at >= at && may_have_brought_it(push))
        {
            let push = &pushes[index];
            let may_have_seen_it = push.at == at || push.after.is_none();
            let Some(before) = push.before.as_ref().filter(|_| same || !may_have_seen_it) else {
                return false;
            };
            commit = before;
            pushes = &pushes[..index];
        } else if let Some(version) = version.filter(|version| may_have_come_after(version)) {
            let Some(parent) = &version.parent else {
                return false;
            };
            commit = parent;
        } else {
            return same;
        }
    }
    false
}
