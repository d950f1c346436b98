//! Opens and changes merge requests, and posts notes and reviews.

use qrspi_model::{
    Error, LineComment, NewPr, NewReview, PrChange, PrRef, Result, ThreadId, Verdict,
};
use serde_json::{Value, json};

use super::records::{Brief, plain_title};
use super::{GitLab, slashes, verdicts};
use crate::http::{Effect, Method};
use crate::text::{people_and_teams, url_encode};

/// This leaves room for `Draft: `.
const LONGEST_TITLE: usize = 248;

const ASK_AGAIN: &str = "mutation($path: ID!, $iid: String!, $user: UserID!) {
  mergeRequestReviewerRereview(input: {projectPath: $path, iid: $iid, userId: $user}) { errors }
}";

fn title(words: &str, is_draft: bool) -> String {
    let plain = String::from_iter(plain_title(words).chars().take(LONGEST_TITLE));
    if is_draft {
        format!("Draft: {plain}")
    } else {
        plain
    }
}

impl GitLab {
    pub(super) fn open_request(&self, new: &NewPr) -> Result<PrRef> {
        let fields = json!({
            "source_branch": new.head,
            "target_branch": new.base,
            "title": title(&new.title, new.draft),
            "description": slashes::escape(&new.body),
            "remove_source_branch": false,
        });
        let reply = self.send(Method::POST, &self.in_project("/merge_requests"), fields)?;
        Ok(reply.parse::<Brief>()?.reference())
    }

    pub(super) fn edit(&self, pr: &PrRef, fields: Value) -> Result<Brief> {
        self.send(Method::PUT, &self.in_request(pr, ""), fields)?
            .parse()
    }

    /// GitLab drops a change that it does not allow and still answers 200, so the reply is compared.
    pub(super) fn change(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        let edit = |fields| self.edit(pr, fields);
        let is_made = match change {
            PrChange::Base(base) => edit(json!({"target_branch": base}))?.target_branch == *base,
            PrChange::Body(body) => {
                edit(json!({"description": slashes::escape(body)})).map(|_| true)?
            }
            PrChange::Draft(is_draft) => {
                let wanted = title(&self.brief(pr)?.title, *is_draft);
                edit(json!({"title": wanted}))?.title == wanted
            }
            PrChange::Close => edit(json!({"state_event": "close"}))?.state != "opened",
            PrChange::Reopen => edit(json!({"state_event": "reopen"}))?.state == "opened",
            PrChange::Dequeue => {
                let path = self.in_request(pr, "/cancel_merge_when_pipeline_succeeds");
                self.send(Method::POST, &path, json!({}))?.ok()?.json["status"] != "error"
            }
        };
        if is_made {
            return Ok(());
        }
        Err(Error::refused("GitLab did not make the change").hint("look at the merge request"))
    }

    pub(super) fn post_note(
        &self,
        pr: &PrRef,
        thread: Option<&ThreadId>,
        body: &str,
    ) -> Result<()> {
        let thread = thread.map(|it| format!("/discussions/{}", url_encode(&it.0)));
        let path = self.in_request(pr, &format!("{}/notes", thread.unwrap_or_default()));
        let note = json!({"body": slashes::escape(body)});
        self.send(Method::POST, &path, note)?.ok().map(drop)
    }

    pub(super) fn resolve(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        let path = self.in_request(pr, &format!("/discussions/{}", url_encode(&thread.0)));
        self.send(Method::PUT, &path, json!({"resolved": true}))?
            .ok()
            .map(drop)
    }

    /// Asking a reviewer again also takes their approval away, which would else outlive any push.
    pub(super) fn ask_reviewers(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        let now = self.brief(pr)?;
        let (people, groups) = people_and_teams(reviewers, &now.author.username);
        let mut wanted = Vec::new();
        for login in &people {
            let unknown = || Error::refused(format!("GitLab has no user {login}"));
            wanted.push(self.user_named(login)?.ok_or_else(unknown)?.id);
        }
        for group in &groups {
            wanted.extend(self.group_members(group)?.iter().map(|user| user.id));
        }
        let mut ids: Vec<_> = now.reviewers.iter().map(|user| user.id).collect();
        for id in ids.iter().filter(|id| wanted.contains(id)) {
            let user = format!("gid://gitlab/User/{id}");
            let variables = json!({"path": self.path, "iid": pr.number.to_string(), "user": user});
            let reply = self.graphql(ASK_AGAIN, variables, Effect::Write)?.ok()?;
            if !reply.errors().is_empty() {
                return Err(Error::refused(reply.message()));
            }
        }
        wanted.retain(|id| !ids.contains(id) && *id != now.author.id);
        if !wanted.is_empty() {
            ids.extend(wanted);
            self.edit(pr, json!({"reviewer_ids": ids}))?;
        }
        Ok(())
    }

    pub(super) fn submit_review(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        let (text, comments) = review.parts(&[]);
        for comment in &comments {
            self.start_thread(pr, comment)?;
        }
        if review.verdict == Verdict::Comment && text.is_empty() {
            return Ok(());
        }
        if review.verdict != Verdict::Comment {
            // GitLab refuses a second approval. With none to take back, this is a 404.
            let reply = self.send(Method::POST, &self.in_request(pr, "/unapprove"), json!({}))?;
            if reply.status != 404 {
                reply.ok()?;
            }
        }
        if review.verdict == Verdict::Approve {
            let path = self.in_request(pr, "/approve");
            match self.send(Method::POST, &path, json!({"sha": review.head}))? {
                reply if reply.status == 409 => return Err(Error::stale(reply.message())),
                reply => reply.ok()?,
            };
        }
        self.post_note(pr, None, &verdicts::tagged(review, text))
    }

    /// A line that the change does not add needs its old number too, which is not known here. The
    /// thread is then on the whole merge request, and names the line.
    fn start_thread(&self, pr: &PrRef, comment: &LineComment) -> Result<()> {
        let LineComment { path, line, body } = comment;
        let refs = self.brief(pr)?.diff_refs;
        let position = json!({
            "position_type": "text",
            "base_sha": refs["base_sha"],
            "start_sha": refs["start_sha"],
            "head_sha": refs["head_sha"],
            "old_path": path,
            "new_path": path,
            "new_line": line,
        });
        let start = |fields| self.send(Method::POST, &self.in_request(pr, "/discussions"), fields);
        let mut reply = start(json!({"body": slashes::escape(body), "position": position}))?;
        if reply.status == 400 {
            reply =
                start(json!({"body": slashes::escape(&format!("On {path}:{line}:\n\n{body}"))}))?;
        }
        reply.ok().map(drop)
    }
}
