//! What qrspi needs of a forge.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Check, Error, Oid, PrRef, PullRequest, Result, ThreadId, Timestamp};

/// The ways in which forges differ that change a decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ForgeTraits {
    /// Checks can appear on a commit some time after it is pushed.
    pub has_checks: bool,
    /// The forge may change which commit an approval names.
    pub moves_approvals: bool,
    /// The forge takes no verdict from a PR's author.
    pub refuses_self_review: bool,
    /// The forge can link PRs into a stack of its own.
    pub has_stacks: bool,
    /// The forge's API may have no way to resolve a thread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resolves_only_on_page: bool,
    /// An approval that is given on the forge's page does not say which commit it is of.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approvals_name_no_commit: bool,
    /// The forge runs a line that starts with a slash as a command of its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_slash_commands: bool,
}

impl ForgeTraits {
    /// What stands before `approve` and `request-changes`, in a verdict that is typed as a comment.
    pub fn command_prefix(self) -> &'static str {
        if self.runs_slash_commands {
            "qrspi "
        } else {
            "/"
        }
    }
}

/// The half of a forge that changes nothing.
pub trait ForgeReader: Send + Sync {
    /// How this forge behaves.
    fn traits(&self) -> ForgeTraits;

    /// Reads `prs` whole, by number, in as few requests as it can.
    ///
    /// A PR that could not be read is left out, and one that was read in part names its
    /// [gaps](PullRequest::gaps). An error means that nothing could be read.
    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>>;

    /// The descriptions of those of `prs` that are open, by number. A forge may have a cheaper way to
    /// those than a whole [`read`](Self::read).
    fn open_descriptions(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, String>> {
        let open = self.read(prs)?.into_values().filter(PullRequest::is_open);
        Ok(open.map(|pr| (pr.number, pr.body)).collect())
    }

    /// The PRs that were changed last, in one request. `None` if the forge can't tell that.
    ///
    /// A push, a comment and a review must count as changes. A sweep of `watch` reads other PRs again
    /// only now and then.
    fn recent_changes(&self) -> Result<Option<RecentChanges>> {
        Ok(None)
    }

    /// The logins in the team `org/name`.
    fn team_members(&self, team: &str) -> Result<Vec<String>> {
        Err(Error::usage(format!("this forge has no team {team}"))
            .hint("name people in `approvers`"))
    }

    /// The open PR whose head is this repository's own branch `head`.
    fn find_open(&self, head: &str) -> Result<Option<PrRef>>;

    /// Whether any open PR, ours or not, would merge into `branch`.
    fn is_targeted(&self, branch: &str) -> Result<bool>;

    /// The end of a failed check's log.
    fn check_log(&self, check: &Check) -> Result<String> {
        Ok(check.summary.clone())
    }

    /// Who qrspi is on this forge, and the rules for merging into `trunk`. `None` where there are
    /// no accounts or rules.
    fn survey(&self, _trunk: &str) -> Result<Option<Survey>> {
        Ok(None)
    }

    /// What `trunk` demands of a merge. This is asked on every read of a ticket that is about to
    /// land.
    fn trunk_rules(&self, trunk: &str) -> Result<TrunkRules> {
        let Some(survey) = self.survey(trunk)? else {
            return Ok(TrunkRules::default());
        };
        Ok(TrunkRules {
            methods: survey.methods,
            approvals: survey.required_approvals,
            code_owners: survey.code_owners,
            merge_queue: survey.merge_queue,
            ..TrunkRules::default()
        })
    }

    /// Those who have approved `pr` since it got its present base, and whom that base counts. This
    /// is asked only where [`TrunkRules::may_list_approvers`] is set.
    fn counted_approvers(&self, _pr: &PrRef) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The names of the checks that have run on `commit`.
    fn checks_on(&self, _commit: &Oid) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The runs of CI on `commit` that its PR does not show, because they have yet to start a job or
    /// were cancelled before they did. This is asked only of a ticket that is about to land.
    fn unlisted_checks(&self, _commit: &Oid) -> Result<Vec<Check>> {
        Ok(Vec::new())
    }

    /// Tries the token itself, whose rights may be fewer than its account's, and gives what it
    /// lacks. `trunk_tip` is the tip of `trunk`.
    fn try_token(&self, _trunk: &str, _trunk_tip: &Oid) -> Result<Vec<Obstacle>> {
        Ok(Vec::new())
    }

    /// How much is left of the scarcest rate limit, from 0 to 1, where that is known.
    fn allowance(&self) -> Option<f64> {
        None
    }

    /// Whether `login` exists and can write to the repository.
    fn can_write(&self, _login: &str) -> Result<bool> {
        Ok(true)
    }
}

/// The PRs that were changed last. Both times are by the forge's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecentChanges {
    /// When each was last changed, by its number. No other PR was changed later than any of these.
    pub changed_at: BTreeMap<u64, Timestamp>,
    /// When the forge said so.
    pub as_of: Timestamp,
}

/// What a forge demands of a merge into trunk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TrunkRules {
    /// Whether [`Forge::push_to_trunk`] works, so that no PR has to be merged.
    pub takes_pushes: bool,
    /// The ways of merging that are allowed; empty if they are not known.
    pub methods: Vec<MergeMethod>,
    /// Whether a merge goes through a queue, which has a method of its own.
    pub merge_queue: bool,
    /// How many approvals it requires.
    pub approvals: u32,
    /// Whether it requires the approval of each file's owner.
    pub code_owners: bool,
    /// Whether it may count only the approvals of people on a list.
    pub may_list_approvers: bool,
    /// Whether it may dismiss approvals some seconds after a push, and not with it.
    pub may_dismiss_late: bool,
}

/// What `init` and `doctor` learn of a hosted forge.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// The account in use.
    pub viewer: String,
    /// Whether that is a program's.
    pub viewer_is_bot: bool,
    /// Whether it can write to the repository.
    pub can_write: bool,
    /// The other people who can, as far as the account may see.
    pub other_writers: Vec<String>,
    /// Whether the token may not list them, so that there may be others.
    pub writers_are_hidden: bool,
    /// The ways of merging that both the repository and trunk's rules allow.
    pub methods: Vec<MergeMethod>,
    /// How many approvals trunk requires.
    pub required_approvals: u32,
    /// Whether trunk requires a code owner's approval.
    pub code_owners: bool,
    /// Whether a push or a change of base costs an approval on trunk.
    pub dismisses_stale: bool,
    /// The checks that trunk requires.
    pub required_checks: Vec<String>,
    /// Whether trunk has a merge queue.
    pub merge_queue: bool,
    /// Whether trunk takes only signed commits.
    pub requires_signatures: bool,
    /// Trunk's other rules that stand in qrspi's way.
    pub obstacles: Vec<Obstacle>,
}

/// A rule that stands in qrspi's way, or a right that its token lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// What it is.
    pub what: String,
    /// What to do about it.
    pub cure: String,
    /// Whether it stops every ticket, and not only some.
    pub is_certain: bool,
}

impl Obstacle {
    /// One that stops every ticket.
    pub fn certain(what: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            cure: cure.into(),
            is_certain: true,
        }
    }

    /// One that may stop a ticket.
    pub fn possible(what: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            is_certain: false,
            ..Self::certain(what, cure)
        }
    }
}

/// A forge. No method repeats a write whose outcome is unknown: qrspi reads, and then decides
/// again.
///
/// A write that the forge understood and turned down is an
/// [`ErrorKind::Refused`](crate::ErrorKind::Refused) error.
pub trait Forge: ForgeReader {
    /// Opens a PR.
    fn open(&self, new: &NewPr) -> Result<PrRef>;

    /// Changes one thing about a PR.
    fn update(&self, pr: &PrRef, change: &PrChange) -> Result<()>;

    /// Posts `body` in `thread`, or else on the PR itself.
    fn comment(&self, pr: &PrRef, thread: Option<&ThreadId>, body: &str) -> Result<()>;

    /// Asks people, and teams written `org/name`, for a review, even if they gave one before. The
    /// PR's author is passed over.
    fn request_review(&self, pr: &PrRef, reviewers: &[String]) -> Result<()>;

    /// Merges a PR, unless its head or base is not the expected one, which is an
    /// [`ErrorKind::Stale`](crate::ErrorKind::Stale) error.
    fn merge(&self, request: &MergeRequest) -> Result<MergeOutcome>;

    /// Moves trunk, and marks PRs as merged, all or nothing. If trunk or one of the PRs has changed,
    /// that is an [`ErrorKind::Stale`](crate::ErrorKind::Stale) error.
    fn push_to_trunk(&self, _push: &TrunkPush) -> Result<()> {
        Err(Error::refused("this forge lands only by merging a PR"))
    }

    /// Puts `labels` on a PR, and leaves those that it has.
    fn label(&self, _pr: &PrRef, _labels: &[String]) -> Result<()> {
        Ok(())
    }

    /// Runs again the failed checks that [`Check::rerun`] names.
    fn rerun(&self, _rerun: &str) -> Result<()> {
        Err(Error::refused("this forge can't run a check again"))
    }

    /// Makes `prs`, bottom first, one native stack.
    fn link_stack(&self, _prs: &[PrRef]) -> Result<()> {
        Err(Error::refused("this forge has no stacks"))
    }

    /// Submits a person's review. Only `qrspi review` calls this.
    fn review(&self, pr: &PrRef, review: &NewReview) -> Result<()>;

    /// The same, with comments on lines. By default each of those goes first, as its own review.
    fn review_with(&self, pr: &PrRef, review: &NewReview, comments: &[LineComment]) -> Result<()> {
        for comment in comments {
            let on_line = NewReview {
                verdict: Verdict::Comment,
                head: review.head.clone(),
                body: comment.body.clone(),
                at: Some((comment.path.clone(), comment.line)),
            };
            self.review(pr, &on_line)?;
        }
        if review.verdict == Verdict::Comment && review.body.is_empty() {
            return Ok(());
        }
        self.review(pr, review)
    }

    /// Marks a thread as settled, for a person. Only `qrspi review` calls this.
    fn resolve_thread(&self, pr: &PrRef, thread: &ThreadId) -> Result<()>;
}

/// A PR to open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPr {
    /// The branch to merge.
    pub head: String,
    /// The branch to merge it into.
    pub base: String,
    /// Its title.
    pub title: String,
    /// Its description.
    pub body: String,
    /// Whether it opens as not ready.
    pub draft: bool,
}

/// A change to a PR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PrChange {
    /// Points it at another base branch, taking it out of a native stack if that is in the way.
    Base(String),
    /// Replaces its description.
    Body(String),
    /// Marks it as not ready, or as ready.
    Draft(bool),
    /// Closes it, taking it out of a native stack first.
    Close,
    /// Opens it again.
    Reopen,
    /// Takes it out of the merge queue.
    Dequeue,
}

/// How a layer's commits arrive on trunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    /// As they are, under a merge commit.
    Merge,
    /// As one commit.
    Squash,
    /// One by one, on top.
    Rebase,
}

/// A merge to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MergeRequest {
    /// The PR. In a native stack, the open PRs below it merge with it.
    pub pr: PrRef,
    /// The head that was approved.
    pub head: Oid,
    /// The branch that the PR, or the bottom of its native stack, must be based on.
    pub base: String,
    /// The numbers of the PRs that are meant to merge, bottom first, ending with `pr`'s.
    pub expected: Vec<u64>,
    /// How; `None` leaves it to the forge to pick one that the base allows.
    pub method: Option<MergeMethod>,
    /// The message of the merge or squash commit: a subject line, then a body.
    pub message: String,
}

/// A whole landing that needs no merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrunkPush {
    /// The name of trunk.
    pub trunk: String,
    /// The tip that trunk must have.
    pub from: Oid,
    /// Its new tip, which descends from that.
    pub to: Oid,
    /// The PRs that land, bottom first, each with the head that it must have.
    pub prs: Vec<(PrRef, Oid)>,
}

/// What came of a merge that the forge accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeOutcome {
    /// It is on the base.
    Merged,
    /// It will finish, or fail, later.
    Queued,
}

/// A person's review.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewReview {
    /// What they decided.
    pub verdict: Verdict,
    /// The commit that they reviewed.
    pub head: Oid,
    /// What they wrote.
    pub body: String,
    /// The file and line that the text is about. It then starts a thread there.
    pub at: Option<(String, u32)>,
}

impl NewReview {
    /// Its text on the whole PR, and every thread that it starts together with `comments`.
    pub fn parts(&self, comments: &[LineComment]) -> (&str, Vec<LineComment>) {
        let Some((path, line)) = self.at.clone() else {
            return (&self.body, comments.into());
        };
        let body = self.body.clone();
        ("", [&[LineComment { path, line, body }], comments].concat())
    }
}

/// A comment that starts a thread on a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineComment {
    /// The file, from the top of the repository.
    pub path: String,
    /// The line in the reviewed head, counted from 1.
    pub line: u32,
    /// What the reviewer wrote.
    pub body: String,
}

/// What a reviewer decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It may land as it stands.
    Approve,
    /// It must change first.
    RequestChanges,
    /// Neither.
    Comment,
}
