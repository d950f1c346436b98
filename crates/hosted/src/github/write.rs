//! Opening and changing PRs, comments and reviews.

use qrspi_model::{Error, ErrorKind, NewPr, NewReview, PrChange, PrRef, Result, ThreadId, Verdict};

use super::GitHub;
use super::graphql::{incomplete, lacks_field};
use super::queries::locate::{Located, PullRequestState};
use super::queries::{self as q, add_review};
use super::routes::Route;
use crate::text::{capped, people_and_teams};
use crate::transport::Effect;

const LONGEST_TITLE: usize = 256;
/// How often a write is sent again when GitHub refuses it for not yet seeing what was just made.
const LAG_RETRIES: u32 = 3;

impl GitHub {
    /// Runs `write`, and again while it is refused with words that show a lag, and so plainly had no effect.
    fn despite_lag<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        let shows_lag = |error: &Error| {
            let signs = [
                "Could not resolve to a node",
                "Head ref must be a branch",
                "Head sha can't be blank",
            ];
            error.kind == ErrorKind::Refused
                && signs.iter().any(|sign| error.message.contains(sign))
        };
        for tries in 0..LAG_RETRIES {
            match write() {
                Err(error) if shows_lag(&error) => self.transport.back_off(tries)?,
                result => return result,
            }
        }
        write()
    }

    pub(super) fn create(&self, new: &NewPr) -> Result<PrRef> {
        let repository = match self.repository_id.get() {
            Some(id) => id,
            None => {
                let id = self.details(&new.base)?.id;
                self.repository_id.get_or_init(|| id)
            }
        };
        let open = |draft| {
            self.despite_lag(|| {
                self.mutate::<q::Open>(q::open::Variables {
                    repository: repository.clone(),
                    head: new.head.clone(),
                    base: new.base.clone(),
                    title: new.title.chars().take(LONGEST_TITLE).collect(),
                    body: capped(&new.body),
                    draft,
                })
            })
        };
        let data = match open(new.draft) {
            Err(error) if new.draft && lacks_drafts(&error) => {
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

    pub(super) fn change(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        if let PrChange::Body(body) = change {
            let variables = q::set_body::Variables {
                id: self.node_id(pr)?,
                body: capped(body),
            };
            return self
                .despite_lag(|| self.mutate::<q::SetBody>(variables.clone()))
                .map(drop);
        }
        let now = self.locate(pr)?;
        let id = now.id.clone();
        match change {
            PrChange::Base(base) if *base != now.base_ref_name => {
                self.unstack(&now)?;
                self.mutate::<q::SetBase>(q::set_base::Variables {
                    id,
                    base: base.clone(),
                })
                .map(drop)
            }
            PrChange::Close if now.state != PullRequestState::CLOSED => {
                if now.state == PullRequestState::OPEN {
                    self.unstack(&now)?;
                }
                self.mutate::<q::Close>(q::close::Variables { id })
                    .map(drop)
            }
            PrChange::Reopen if now.state != PullRequestState::OPEN => self
                .mutate::<q::Reopen>(q::reopen::Variables { id })
                .map(drop),
            PrChange::Dequeue => self
                .mutate::<q::Dequeue>(q::dequeue::Variables { id })
                .map(drop),
            PrChange::Draft(true) if !now.is_draft => self
                .mutate::<q::MarkDraft>(q::mark_draft::Variables { id })
                .map(drop),
            PrChange::Draft(false) if now.is_draft => self
                .mutate::<q::MarkReady>(q::mark_ready::Variables { id })
                .map(drop),
            _ => Ok(()),
        }
    }

    pub(super) fn post(&self, pr: &PrRef, thread: Option<&ThreadId>, body: &str) -> Result<()> {
        let body = capped(body);
        let Some(thread) = thread else {
            let variables = q::add_comment::Variables {
                id: self.node_id(pr)?,
                body,
            };
            return self
                .despite_lag(|| self.mutate::<q::AddComment>(variables.clone()))
                .map(drop);
        };
        refuse_draft(&self.locate(pr)?)?;
        let data = self.mutate::<q::AddReply>(q::add_reply::Variables {
            thread: thread.0.clone(),
            body,
        })?;
        let reply = data
            .add_pull_request_review_thread_reply
            .and_then(|added| added.comment)
            .ok_or_else(incomplete)?;
        if reply.state == q::add_reply::PullRequestReviewCommentState::PENDING {
            return Err(draft_error(
                "the reply went into this account's pending review, where nobody else sees it",
            ));
        }
        Ok(())
    }

    pub(super) fn ask(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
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
        let variables = q::request_reviews::Variables {
            id: now.id,
            people: Some(people.clone()),
            teams: Some(teams.clone()),
        };
        let reply = self.execute::<q::RequestReviews>(variables, Effect::Write)?;
        if !lacks_field(&reply, "requestReviewsByLogin") {
            return self
                .data::<q::RequestReviews>(&reply, Effect::Write)
                .map(drop);
        }
        let slugs: Vec<_> = teams
            .iter()
            .filter_map(|team| team.rsplit('/').next())
            .collect();
        self.call(Route::RequestReviews {
            pr: pr.number,
            people: &people,
            slugs: &slugs,
        })?
        .ok()
        .map(drop)
    }

    pub(super) fn submit(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        use add_review::PullRequestReviewEvent as Event;
        let now = self.locate(pr)?;
        refuse_draft(&now)?;
        let text = capped(&review.body);
        let thread =
            review
                .at
                .as_ref()
                .map(|(path, line)| add_review::DraftPullRequestReviewThread {
                    path: Some(path.clone()),
                    line: Some((*line).into()),
                    side: Some(add_review::DiffSide::RIGHT),
                    body: text.clone(),
                });
        let variables = add_review::Variables {
            id: now.id,
            head: review.head.clone(),
            event: match review.verdict {
                Verdict::Approve => Event::APPROVE,
                Verdict::RequestChanges => Event::REQUEST_CHANGES,
                Verdict::Comment => Event::COMMENT,
            },
            body: thread.is_none().then_some(text),
            threads: thread.map(|thread| vec![Some(thread)]),
        };
        self.mutate::<q::AddReview>(variables).map(drop)
    }
}

fn lacks_drafts(error: &Error) -> bool {
    error.kind == ErrorKind::Refused
        && error
            .message
            .contains("Draft pull requests are not supported")
}

/// A draft review is a person's work in progress: it would swallow a reply, and is not qrspi's to submit or delete.
fn refuse_draft(pr: &Located) -> Result<()> {
    let mut drafts = pr
        .reviews
        .iter()
        .flat_map(|reviews| reviews.nodes.iter().flatten().flatten());
    if drafts.any(|draft| draft.viewer_did_author) {
        return Err(draft_error(
            "this account has a pending review there, which would hide what is posted",
        ));
    }
    Ok(())
}

fn draft_error(message: &str) -> Error {
    Error::failed(message)
        .hint("submit or discard the pending review on the PR's page, then run the same command")
}
