//! Opening and changing PRs, comments and reviews.

use crate::http::Method;
use qrspi_model::{
    Error, LineComment, NewPr, NewReview, PrChange, PrRef, Result, ThreadId, Verdict,
};
use serde_json::{Value, json};

use super::Gitea;
use super::records::{Label, Pull, with_draft_prefix};
use super::reviews::thread_start;
use crate::text::{people_and_teams, truncate_body};

/// How often a PR is asked for again while Gitea does not yet know a branch that was just pushed.
const LAG_RETRIES: u32 = 3;

impl Gitea {
    pub(super) fn open_pr(&self, new: &NewPr) -> Result<PrRef> {
        let title = with_draft_prefix(&new.title, new.draft);
        let body = json!({
            "head": new.head,
            "base": new.base,
            "title": title,
            "body": truncate_body(&new.body),
        });
        self.await_first_push()?;
        for tries in 0..=LAG_RETRIES {
            let reply = self.send(Method::POST, &self.repo_path("/pulls"), Some(body.clone()))?;
            if reply.status != 404 {
                return Ok(reply.parse::<Pull>()?.reference());
            }
            self.repository()?;
            if tries < LAG_RETRIES {
                self.transport.back_off(tries)?;
            }
        }
        Err(
            Error::refused(format!("Gitea does not find {} or {}", new.head, new.base)).hint(
                "check that both are pushed, and that the repository has pull requests enabled",
            ),
        )
    }

    pub(super) fn update_pr(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        let path = self.repo_path(format!("/pulls/{}", pr.number));
        if let PrChange::Body(body) = change {
            let edit = json!({ "body": truncate_body(body) });
            return self.write(Method::PATCH, &path, edit).map(drop);
        }
        let now = self.pull(pr)?;
        let edit = match change {
            PrChange::Base(_) if !now.is_open() => return Err(Error::refused("it is not open")),
            PrChange::Base(base) if *base != now.base.label => json!({ "base": base }),
            PrChange::Draft(draft) if *draft != now.is_draft() => {
                json!({ "title": with_draft_prefix(now.plain_title(), *draft) })
            }
            PrChange::Close | PrChange::Reopen if now.merged => {
                return Err(Error::refused("it is merged"));
            }
            PrChange::Close if now.is_open() => json!({ "state": "closed" }),
            PrChange::Reopen if !now.is_open() => json!({ "state": "open" }),
            _ => return Ok(()),
        };
        let after: Pull = self.write(Method::PATCH, &path, edit)?.parse()?;
        if *change == PrChange::Draft(false) && after.is_draft() {
            return Err(Error::refused("its title still marks it as a draft")
                .hint("edit the title on the PR's page"));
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
            let path = self.repo_path(format!("/issues/{}/comments", pr.number));
            return self
                .write(Method::POST, &path, json!({ "body": body }))
                .map(drop);
        };
        let (review, first) = thread_start(thread).ok_or_else(|| no_thread(thread))?;
        let notes = self.notes(pr.number, review)?;
        let note = notes
            .iter()
            .find(|note| note.id == first)
            .ok_or_else(|| no_thread(thread))?;
        let reply = json!({
            "path": note.path,
            "new_position": note.position,
            "old_position": note.original_position,
            "body": body,
        });
        // Gitea has had the first of these since 1.27, and Forgejo has the second.
        let number = pr.number;
        for path in [
            format!("/pulls/{number}/comments/{first}/replies"),
            format!("/pulls/{number}/reviews/{review}/comments"),
        ] {
            let answer = self.send(Method::POST, &self.repo_path(path), Some(reply.clone()))?;
            if !matches!(answer.status, 404 | 405) {
                return answer.ok().map(drop);
            }
        }
        // With neither, a review of the same line is shown beneath the conversation.
        self.add_review(pr, json!({ "event": "COMMENT", "comments": [reply] }))
    }

    pub(super) fn request_reviews(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        let author = self
            .pull(pr)?
            .user
            .map(|user| user.login)
            .unwrap_or_default();
        let (people, teams) = people_and_teams(reviewers, &author);
        if people.is_empty() && teams.is_empty() {
            return Ok(());
        }
        let teams: Vec<_> = teams
            .iter()
            .filter_map(|team| team.rsplit('/').next())
            .collect();
        let path = self.repo_path(format!("/pulls/{}/requested_reviewers", pr.number));
        self.write(
            Method::POST,
            &path,
            json!({ "reviewers": people, "team_reviewers": teams }),
        )
        .map(drop)
    }

    /// Gitea passes over a name that is no label, and answers with those that the PR has.
    pub(super) fn add_labels(&self, pr: &PrRef, labels: &[String]) -> Result<()> {
        let path = self.repo_path(format!("/issues/{}/labels", pr.number));
        let reply = self.write(Method::POST, &path, json!({ "labels": labels }))?;
        let present: Vec<Label> = reply.parse()?;
        match labels
            .iter()
            .find(|name| present.iter().all(|it| it.name != **name))
        {
            Some(name) => Err(Error::refused(format!("there is no label {name:?}"))
                .hint("make it in the repository, or take it out of `forge.labels`")),
            None => Ok(()),
        }
    }

    pub(super) fn submit_review(
        &self,
        pr: &PrRef,
        review: &NewReview,
        comments: &[LineComment],
    ) -> Result<()> {
        let event = match review.verdict {
            Verdict::Approve => "APPROVED",
            Verdict::RequestChanges => "REQUEST_CHANGES",
            Verdict::Comment => "COMMENT",
        };
        let (summary, comments) = review.parts(comments);
        let mut body = json!({
            "event": event,
            "commit_id": review.head,
            "body": truncate_body(summary),
        });
        if let [first, ..] = &comments[..] {
            let on_line = |it: &LineComment| json!({ "path": it.path, "new_position": it.line, "body": truncate_body(&it.body) });
            body["comments"] = comments.iter().map(on_line).collect();
            if review.verdict == Verdict::RequestChanges && summary.is_empty() {
                // Gitea takes no change request without a text of its own.
                body["body"] = format!("See the comment on {}:{}.", first.path, first.line).into();
            }
        }
        self.add_review(pr, body)
    }

    /// Submits a review, unless that would submit the account's draft with it.
    fn add_review(&self, pr: &PrRef, review: Value) -> Result<()> {
        let viewer = self.viewer()?;
        let drafts = self
            .reviews(pr.number)?
            .into_iter()
            .filter(|review| review.state == "PENDING");
        if drafts
            .filter_map(|draft| draft.user)
            .any(|user| user.login == viewer)
        {
            return Err(Error::failed(
                "this account has a pending review there, which would be submitted too",
            )
            .hint(
                "submit or discard the pending review on the PR's page, then run the same command",
            ));
        }
        self.write(
            Method::POST,
            &self.repo_path(format!("/pulls/{}/reviews", pr.number)),
            review,
        )
        .map(drop)
    }

    pub(super) fn resolve(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        let (_, first) = thread_start(thread).ok_or_else(|| no_thread(thread))?;
        let reply = self.send(
            Method::POST,
            &self.repo_path(format!("/pulls/comments/{first}/resolve")),
            None,
        )?;
        if matches!(reply.status, 404 | 405) {
            return Err(
                Error::refused("this server's API can't resolve a conversation").hint(format!(
                    "press \"Resolve conversation\" at {}#issuecomment-{first}",
                    self.pull(pr)?.html_url
                )),
            );
        }
        reply.ok().map(drop)
    }
}

fn no_thread(thread: &ThreadId) -> Error {
    Error::refused(format!("there is no thread {thread}"))
}
