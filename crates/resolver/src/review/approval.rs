//! Folds a PR's reviews into verdicts, and works out what content each approval was given on.

use qrspi_model::{
    Comment, ForcePush, LayerFacts, Lost, Oid, PullRequest, Review, ReviewState, Snapshot,
    Timestamp, TypedVerdict, Version, typed_verdict,
};

use super::trust::{is_writer, same_login};

/// Bounds the walk back through a PR's history, in case a snapshot has a cycle in it.
const MAX_STEPS_BACK: usize = 10_000;

/// What a verdict comes to now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stance {
    /// An approval of the present content.
    Approves,
    /// An approval that no longer counts.
    LostApproval(Lost),
    RequestsChanges,
    /// A verdict that was dismissed. That revives no earlier one.
    Dismissed,
}

impl Stance {
    /// How firmly it holds the layer back.
    fn strictness(self) -> u8 {
        match self {
            Self::Approves => 0,
            Self::LostApproval(_) | Self::Dismissed => 1,
            Self::RequestsChanges => 2,
        }
    }
}

/// One verdict that a person gave.
#[derive(Clone, Copy)]
pub(crate) struct GivenVerdict<'a> {
    pub comment: &'a Comment,
    /// The text, without a `/command`.
    pub text: &'a str,
    pub stance: Stance,
    /// The commit that the forge says it is of, if it is a review.
    pub commit: Option<&'a Oid>,
}

impl GivenVerdict<'_> {
    pub fn login(&self) -> &str {
        &self.comment.author.login
    }

    fn has_same_author(&self, other: &Self) -> bool {
        same_login(self.login(), other.login())
    }
}

/// The verdicts on one PR.
#[derive(Default)]
pub(crate) struct Verdicts<'a> {
    /// Each person's latest.
    pub latest: Vec<GivenVerdict<'a>>,
    /// Every change request that its author has not taken back.
    pub requests: Vec<GivenVerdict<'a>>,
}

impl<'a> Verdicts<'a> {
    pub fn fold(snapshot: &Snapshot, facts: &LayerFacts, pr: &'a PullRequest) -> Self {
        let mut verdicts = Self::default();
        for verdict in (Reader {
            snapshot,
            facts,
            pr,
        })
        .verdicts_in_order()
        {
            verdicts.add(verdict);
        }
        verdicts
    }

    fn add(&mut self, verdict: GivenVerdict<'a>) {
        // An `/approve` that names no head is kept only to tell its author what it lacks. So it
        // does not replace a verdict of theirs that stands.
        let stands = |earlier: &GivenVerdict<'a>| {
            earlier.has_same_author(&verdict)
                && matches!(earlier.stance, Stance::Approves | Stance::RequestsChanges)
        };
        if verdict.stance == Stance::LostApproval(Lost::NoHead) && self.latest.iter().any(stands) {
            return;
        }
        self.latest
            .retain(|earlier| !earlier.has_same_author(&verdict));
        self.latest.push(verdict);
        if verdict.stance == Stance::RequestsChanges {
            self.requests.push(verdict);
        } else {
            self.requests
                .retain(|request| !request.has_same_author(&verdict));
        }
    }

    /// Those of the latest verdicts that have `stance`.
    pub fn with(&self, stance: Stance) -> impl Iterator<Item = &GivenVerdict<'a>> + Clone {
        self.latest
            .iter()
            .filter(move |verdict| verdict.stance == stance)
    }

    /// Why the newest approval that no longer counts was lost.
    pub fn last_lost_approval(&self) -> Option<Lost> {
        self.latest
            .iter()
            .rev()
            .find_map(|verdict| match verdict.stance {
                Stance::LostApproval(lost) => Some(lost),
                _ => None,
            })
    }
}

/// Reads the verdicts of one PR.
struct Reader<'s, 'a> {
    snapshot: &'s Snapshot,
    facts: &'s LayerFacts,
    pr: &'a PullRequest,
}

impl<'a> Reader<'_, 'a> {
    /// Every verdict that a writer gave. Reviews keep the forge's order, which holds even where
    /// clocks disagree.
    fn verdicts_in_order(&self) -> Vec<GivenVerdict<'a>> {
        // qrspi never gives a verdict, so a marker pasted into a review does not make it ours.
        let reviews = self
            .pr
            .reviews
            .iter()
            .filter(|review| is_writer(&review.comment.author));
        let mut all: Vec<_> = reviews
            .filter_map(|review| self.of_review(review))
            .collect();
        for comment in self
            .pr
            .comments
            .iter()
            .filter(|comment| is_writer(&comment.author))
        {
            if let Some(verdict) = self.of_command(comment, || Stance::LostApproval(Lost::NoHead)) {
                let is_later = |other: &GivenVerdict<'a>| self.supersedes(other, &verdict);
                let place = all.iter().position(is_later).unwrap_or(all.len());
                all.insert(place, verdict);
            }
        }
        all
    }

    /// Whether `other` is a later verdict from the author of the plain comment `typed`.
    ///
    /// Within one second the order of a comment and a review is unknown, so the stricter one is
    /// taken as the later.
    fn supersedes(&self, other: &GivenVerdict<'a>, typed: &GivenVerdict<'a>) -> bool {
        let is_review = || {
            self.pr
                .comments
                .iter()
                .all(|comment| comment.id != other.comment.id)
        };
        let is_stricter = other.stance.strictness() > typed.stance.strictness();
        let wins_tie = other.comment.at == typed.comment.at && is_stricter && is_review();
        other.has_same_author(typed) && (other.comment.at > typed.comment.at || wins_tie)
    }

    fn of_review(&self, review: &'a Review) -> Option<GivenVerdict<'a>> {
        let comment = &review.comment;
        let as_approval = || match &review.commit {
            Some(commit) if self.covers_present_content(commit, comment.at) => Stance::Approves,
            _ => Stance::LostApproval(Lost::Changed),
        };
        let stance = match review.state {
            ReviewState::Approved => as_approval(),
            ReviewState::Lapsed => match as_approval() {
                Stance::Approves => Stance::LostApproval(Lost::Lapsed),
                changed => changed,
            },
            ReviewState::ChangesRequested => Stance::RequestsChanges,
            ReviewState::Dismissed => Stance::Dismissed,
            ReviewState::Commented => return self.of_command(comment, as_approval),
        };
        Some(GivenVerdict {
            comment,
            text: comment.body.trim(),
            stance,
            commit: review.commit.as_ref(),
        })
    }

    /// The verdict that a solo author typed as a command. `without_head` judges a bare `/approve`.
    fn of_command(
        &self,
        comment: &'a Comment,
        without_head: impl Fn() -> Stance,
    ) -> Option<GivenVerdict<'a>> {
        if !self.snapshot.policy.solo || !same_login(&comment.author.login, &self.pr.author.login) {
            return None;
        }
        // What qrspi posts begins with its marker, and so never with a command.
        let (command, text) = typed_verdict(&comment.body)?;
        let stance = match command {
            TypedVerdict::RequestChanges => Stance::RequestsChanges,
            TypedVerdict::Approve(_) if comment.edited => Stance::Dismissed,
            TypedVerdict::Approve(Some(head)) => self.of_named_head(head),
            TypedVerdict::Approve(None) => without_head(),
        };
        Some(GivenVerdict {
            comment,
            text,
            stance,
            commit: None,
        })
    }

    fn of_named_head(&self, name: &str) -> Stance {
        let versions = self.facts.versions.iter();
        let mut named = versions
            .filter(|(commit, _)| commit.is_named_by(name))
            .peekable();
        if named.peek().is_none() {
            Stance::LostApproval(Lost::NoHead)
        } else if named.all(|(_, version)| version.same_content) {
            Stance::Approves
        } else {
            Stance::LostApproval(Lost::Changed)
        }
    }

    /// Whether a review that was submitted `at`, and now names `commit`, saw the present content.
    ///
    /// A forge may move an approval onto a later head. So this walks back over each push and
    /// commit that came after the review, to the head that the reviewer saw. Where that is in
    /// doubt, every candidate must have the present content.
    fn covers_present_content(&self, commit: &Oid, at: Timestamp) -> bool {
        let mut commit = commit;
        let mut pushes = &self.pr.force_pushes[..];
        for _ in 0..MAX_STEPS_BACK {
            let version = self.facts.versions.get(commit);
            let is_same = version.is_some_and(|version| version.same_content);
            if !self.snapshot.forge.moves_approvals {
                return is_same;
            }
            let may_have_brought_it = |push: &ForcePush| {
                push.at >= at && push.after.as_ref().is_none_or(|after| after == commit)
            };
            let earlier = if let Some(index) = pushes.iter().rposition(may_have_brought_it) {
                let push = &pushes[index];
                let reviewer_may_have_seen_it = push.at == at || push.after.is_none();
                if reviewer_may_have_seen_it && !is_same {
                    return false;
                }
                pushes = &pushes[..index];
                &push.before
            } else if let Some(version) = version.filter(|it| self.may_have_come_after(it, at)) {
                &version.parent
            } else {
                return is_same;
            };
            match earlier {
                Some(earlier) => commit = earlier,
                None => return false,
            }
        }
        false
    }

    /// A merge in the review's own second may have taken the approval along, whether or not it
    /// kept the content.
    fn may_have_come_after(&self, version: &Version, at: Timestamp) -> bool {
        let parent = version
            .parent
            .as_ref()
            .and_then(|parent| self.facts.versions.get(parent));
        let changes_nothing = version.same_content && parent.is_some_and(|it| it.same_content);
        let may_be_automatic = version.is_merge || changes_nothing;
        version.committed_at > at || (version.committed_at == at && may_be_automatic)
    }
}
