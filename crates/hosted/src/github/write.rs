//! Opening and changing PRs, comments and reviews.

use qrspi_model::{
    Error, LineComment, NewPr, NewReview, PrChange, PrRef, Result, ThreadId, Verdict,
};

use super::GitHub;
use super::error::{GitHubError, incomplete};
use super::graphql::lacks_field;
use super::queries::locate::{Located, PullRequestState};
use super::queries::{self, add_review};
use super::routes::Route;
use crate::http::Effect;
use crate::text::{people_and_teams, truncate_body};

const LONGEST_TITLE: usize = 256;
/// How often a write is sent again when GitHub refuses it for not yet seeing what was just made.
const LAG_RETRIES: u32 = 3;

impl GitHub {
    /// Runs `write`, and again while GitHub can't yet see what it refers to. Such a refusal plainly
    /// had no effect.
    fn retry_until_visible<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        for tries in 0..LAG_RETRIES {
            match write() {
                Err(error) if GitHubError::NotVisibleYet.caused(&error) => {
                    self.transport.back_off(tries)?
                }
                result => return result,
            }
        }
        write()
    }

    pub(super) fn open_pr(&self, new: &NewPr) -> Result<PrRef> {
        let repository = match self.repository_id.get() {
            Some(id) => id,
            None => {
                let id = self.details(&new.base)?.id;
                self.repository_id.get_or_init(|| id)
            }
        };
        let open = |draft| {
            self.retry_until_visible(|| {
                self.mutate::<queries::Open>(queries::open::Variables {
                    repository: repository.clone(),
                    head: new.head.clone(),
                    base: new.base.clone(),
                    title: new.title.chars().take(LONGEST_TITLE).collect(),
                    body: truncate_body(&new.body),
                    draft,
                })
            })
        };
        let data = match open(new.draft) {
            Err(error) if new.draft && GitHubError::NoDrafts.caused(&error) => {
                self.transport.warn(format!(
                    "this repository has no draft PRs, so {} opens as a plain one",
                    new.head
                ));
                open(false)?
            }
            data => data?,
        };
        let pr = data
            .create_pull_request
            .and_then(|created| created.pull_request)
            .ok_or_else(incomplete)?;
        Ok(PrRef {
            number: pr.number.unsigned_abs(),
            id: Some(pr.id),
            url: Some(pr.url),
        })
    }

    pub(super) fn update_pr(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        if let PrChange::Body(body) = change {
            let variables = queries::set_body::Variables {
                id: self.node_id(pr)?,
                body: truncate_body(body),
            };
            return self
                .retry_until_visible(|| self.mutate::<queries::SetBody>(variables.clone()))
                .map(drop);
        }
        let now = self.locate(pr)?;
        let id = now.id.clone();
        match change {
            PrChange::Base(base) if *base != now.base_ref_name => {
                self.unstack(&now)?;
                let base = base.clone();
                self.mutate::<queries::SetBase>(queries::set_base::Variables { id, base })?;
            }
            PrChange::Close if now.state != PullRequestState::CLOSED => {
                if now.state == PullRequestState::OPEN {
                    self.unstack(&now)?;
                }
                self.mutate::<queries::Close>(queries::close::Variables { id })?;
            }
            PrChange::Reopen if now.state != PullRequestState::OPEN => {
                self.mutate::<queries::Reopen>(queries::reopen::Variables { id })?;
            }
            PrChange::Dequeue => {
                self.mutate::<queries::Dequeue>(queries::dequeue::Variables { id })?;
            }
            PrChange::Draft(true) if !now.is_draft => {
                self.mutate::<queries::MarkDraft>(queries::mark_draft::Variables { id })?;
            }
            PrChange::Draft(false) if now.is_draft => {
                self.mutate::<queries::MarkReady>(queries::mark_ready::Variables { id })?;
            }
            // It is already as it should be.
            _ => {}
        }
        Ok(())
    }

    pub(super) fn post_comment(
        &self,
        pr: &PrRef,
        thread: Option<&ThreadId>,
        body: &str,
    ) -> Result<()> {
        let body = truncate_body(body);
        let Some(thread) = thread else {
            let variables = queries::add_comment::Variables {
                id: self.node_id(pr)?,
                body,
            };
            return self
                .retry_until_visible(|| self.mutate::<queries::AddComment>(variables.clone()))
                .map(drop);
        };
        check_no_pending_review(&self.locate(pr)?)?;
        let data = self.mutate::<queries::AddReply>(queries::add_reply::Variables {
            thread: thread.0.clone(),
            body,
        })?;
        let reply = data
            .add_pull_request_review_thread_reply
            .and_then(|added| added.comment)
            .ok_or_else(incomplete)?;
        if reply.state == queries::add_reply::PullRequestReviewCommentState::PENDING {
            return Err(pending_review_error(
                "the reply went into this account's pending review, where nobody else sees it",
            ));
        }
        Ok(())
    }

    pub(super) fn request_reviews(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        if reviewers.is_empty() {
            return Ok(());
        }
        let now = self.locate(pr)?;
        let (people, teams) = people_and_teams(
            reviewers,
            now.author.as_ref().map_or("", |author| &author.login),
        );
        if people.is_empty() && teams.is_empty() {
            return Ok(());
        }
        let (bots, users) = people.iter().cloned().partition(|it| it.ends_with("[bot]"));
        let variables = queries::request_reviews::Variables {
            id: now.id,
            people: Some(users),
            bots: Some(bots),
            teams: Some(teams.clone()),
        };
        let reply = self.execute::<queries::RequestReviews>(variables, Effect::Write)?;
        if !lacks_field(&reply, "requestReviewsByLogin") {
            return self
                .data::<queries::RequestReviews>(&reply, Effect::Write)
                .map(drop);
        }
        // An older server takes logins only over REST.
        let slugs: Vec<_> = teams
            .iter()
            .filter_map(|team| team.rsplit('/').next())
            .collect();
        let route = Route::RequestReviews {
            pr: pr.number,
            people: &people,
            slugs: &slugs,
        };
        self.call(route)?.ok().map(drop)
    }

    pub(super) fn submit_review(
        &self,
        pr: &PrRef,
        review: &NewReview,
        comments: &[LineComment],
    ) -> Result<()> {
        use add_review::PullRequestReviewEvent as Event;
        let now = self.locate(pr)?;
        check_no_pending_review(&now)?;
        let (summary, comments) = review.parts(comments);
        let thread = |comment: &LineComment| {
            Some(add_review::DraftPullRequestReviewThread {
                path: Some(comment.path.clone()),
                line: Some(comment.line.into()),
                side: Some(add_review::DiffSide::RIGHT),
                body: truncate_body(&comment.body),
            })
        };
        let variables = add_review::Variables {
            id: now.id,
            head: review.head.clone(),
            event: match review.verdict {
                Verdict::Approve => Event::APPROVE,
                Verdict::RequestChanges => Event::REQUEST_CHANGES,
                Verdict::Comment => Event::COMMENT,
            },
            body: (comments.is_empty() || !summary.is_empty()).then(|| truncate_body(summary)),
            threads: (!comments.is_empty()).then(|| comments.iter().map(thread).collect()),
        };
        self.mutate::<queries::AddReview>(variables).map(drop)
    }
}

/// A draft review is a person's work in progress: it would swallow a reply, and is not qrspi's to
/// submit or delete.
fn check_no_pending_review(pr: &Located) -> Result<()> {
    let mut drafts = pr
        .reviews
        .iter()
        .flat_map(|reviews| reviews.nodes.iter().flatten().flatten());
    if drafts.any(|draft| draft.viewer_did_author) {
        return Err(pending_review_error(
            "this account has a pending review there, which would hide what is posted",
        ));
    }
    Ok(())
}

fn pending_review_error(message: &str) -> Error {
    Error::failed(message)
        .hint("submit or discard the pending review on the PR's page, then run the same command")
}
