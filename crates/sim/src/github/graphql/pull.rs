//! The fields of a pull request and of its reviews, threads, comments, timeline and stack.

use serde_json::Value;

use super::context::View;
use super::values::{NULL, Object, Resolved, filter_allows, page, record, time, unknown};
use crate::github::service::Answer;
use crate::github::service::records::{
    Comment, Event, Pull, Review, ReviewState, Reviewer, TimelineItem,
};
use crate::github::service::stacks::Stack;
use crate::github::{Fault, Permission};

fn commit(oid: &str) -> Resolved {
    Object::Commit(oid.to_owned()).into()
}

fn pull_commit(oid: &str) -> Resolved {
    record!("PullRequestCommit", "id": format!("PURC_{oid}"), "commit": commit(oid))
}

/// `ClosedEvent` as `CLOSED_EVENT`.
fn item_type(type_name: &str) -> String {
    let mut name = String::new();
    for letter in type_name.chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

fn stack_entry(stack: &Stack, index: usize) -> Resolved {
    record!("PullRequestStackEntry",
        "id": format!("PRSE_{}", stack.pulls[index]),
        "position": index + 1,
        "pullRequest": Object::Pull(stack.pulls[index]),
        "stack": Object::Stack(stack.number),
    )
}

impl View<'_, '_> {
    fn url(&self, pull: &Pull, anchor: &str) -> Resolved {
        format!("{}/pull/{}{anchor}", self.service.web_url(), pull.number).into()
    }

    /// The reviews that the viewer can see, with their indexes.
    pub fn reviews<'p>(&self, pull: &'p Pull) -> impl Iterator<Item = (usize, &'p Review)> {
        let visible = |review: &Review| {
            review.state != ReviewState::Pending || review.author == self.context.viewer
        };
        pull.reviews
            .iter()
            .enumerate()
            .filter(move |(_, review)| visible(review))
    }

    /// The comments of a thread that the viewer can see.
    pub fn thread_comments<'p>(
        &self,
        pull: &'p Pull,
        thread: usize,
    ) -> impl Iterator<Item = (Object, &'p Comment)> {
        let comments = pull.threads[thread].comments.iter().enumerate();
        comments
            .filter(|(_, comment)| pull.shows(comment, self.context.viewer))
            .map(move |(index, comment)| {
                (Object::ThreadComment(pull.number, thread, index), comment)
            })
    }

    pub fn queue_entry(&self, number: u64) -> Resolved {
        let Some(index) = self.service.queue_position(number) else {
            return NULL;
        };
        record!("MergeQueueEntry",
            "id": format!("MQE_{number}"),
            "state": if index == 0 { "AWAITING_CHECKS" } else { "QUEUED" },
            "position": index + 1,
            "enqueuedAt": time(self.service.queue[index].1),
        )
    }

    pub fn pull(&self, pull: &Pull, field: &str, args: &Value) -> Answer<Resolved> {
        let service = self.service;
        let number = pull.number;
        let stale = pull
            .previous_head
            .as_ref()
            .filter(|_| self.context.has_fault(&Fault::StaleHead));
        let head = stale.unwrap_or(&pull.head_oid);
        Ok(match field {
            "id" => format!("PR_{number}").into(),
            "number" => number.into(),
            "url" => self.url(pull, ""),
            "title" => (&pull.title).into(),
            "body" => (&pull.body).into(),
            "state" => pull.state.name().into(),
            "isDraft" => pull.draft.into(),
            "author" => self.actor(&pull.author),
            "viewerDidAuthor" => (pull.author == self.context.viewer).into(),
            "createdAt" => time(pull.created_at),
            "updatedAt" => time(pull.updated_at),
            "lastEditedAt" => time(pull.edited_at),
            "closedAt" => time(pull.closed_at),
            "mergedAt" => time(pull.merged_at()),
            "isCrossRepository" => pull.from_fork.into(),
            "baseRefName" => (&pull.base).into(),
            "baseRefOid" => (&pull.base_oid).into(),
            "baseRef" => self.branch_named(&pull.base),
            "headRefName" => (&pull.head).into(),
            "headRefOid" => head.into(),
            "headRef" => (!pull.from_fork)
                .then(|| self.branch_named(&pull.head))
                .into(),
            "mergeCommit" => pull.merge_commit.as_deref().map(commit).into(),
            "mergeable" | "mergeStateStatus"
                if !service.knows_mergeability(pull, self.context.request) =>
            {
                "UNKNOWN".into()
            }
            "mergeable" if service.conflicts(pull) => "CONFLICTING".into(),
            "mergeable" => "MERGEABLE".into(),
            "mergeStateStatus" => service.merge_state(pull).into(),
            "reviewDecision" => service.review_decision(pull).into(),
            "isMergeQueueEnabled" => {
                (service.rules.merge_queue.is_some() && pull.base == service.trunk).into()
            }
            "isInMergeQueue" => service.queue_position(number).is_some().into(),
            "mergeQueueEntry" => self.queue_entry(number),
            "stack" => service
                .stack_of(number)
                .map(|stack| Object::Stack(stack.number))
                .into(),
            "stackEntry" => self.stack_entry_of(number).into(),
            "statusCheckRollup" => self.commit(head, field)?,
            "commits" => {
                let commits = service.git.range(&pull.base_oid, head);
                page(
                    "PullRequestCommitConnection",
                    args,
                    commits.iter().map(|oid| pull_commit(oid)),
                )?
            }
            "reviews" => {
                let reviews = self
                    .reviews(pull)
                    .filter(|(_, review)| filter_allows(&args["states"], review.state.name()));
                page(
                    "PullRequestReviewConnection",
                    args,
                    reviews.map(|(index, _)| Object::Review(number, index)),
                )?
            }
            "reviewThreads" => {
                let visible = (0..pull.threads.len())
                    .filter(|&index| self.thread_comments(pull, index).next().is_some());
                page(
                    "PullRequestReviewThreadConnection",
                    args,
                    visible.map(|index| Object::Thread(number, index)),
                )?
            }
            "comments" => page(
                "IssueCommentConnection",
                args,
                (0..pull.comments.len()).map(|index| Object::Comment(number, index)),
            )?,
            "reviewRequests" => page(
                "ReviewRequestConnection",
                args,
                pull.requested.iter().map(|who| self.request(pull, who)),
            )?,
            "timelineItems" => self.timeline(pull, args)?,
            _ => unknown(field)?,
        })
    }

    fn stack_entry_of(&self, number: u64) -> Option<Resolved> {
        let stack = self.service.stack_of(number)?;
        let index = stack.pulls.iter().position(|&other| other == number)?;
        Some(stack_entry(stack, index))
    }

    fn timeline(&self, pull: &Pull, args: &Value) -> Answer<Resolved> {
        let mut records = Vec::new();
        for item in &pull.timeline {
            let (type_name, fields) = self.timeline_item(pull, item);
            if filter_allows(&args["itemTypes"], &item_type(type_name)) {
                records.push(Object::Record(type_name, fields));
            }
        }
        let mut connection = page("PullRequestTimelineItemsConnection", args, records)?;
        // This one total ignores the filter.
        let total = pull.timeline.len() + pull.reviews.len() + pull.comments.len();
        if let Resolved::Object(Object::Record(_, fields)) = &mut connection {
            fields.insert(0, ("totalCount", total.into()));
        }
        Ok(connection)
    }

    fn request(&self, pull: &Pull, reviewer: &Reviewer) -> Resolved {
        let is_owner = self
            .service
            .rules
            .code_owners
            .iter()
            .any(|owner| owner == reviewer.name());
        record!("ReviewRequest",
            "id": format!("RR_{}_{}", pull.number, reviewer.name()),
            "asCodeOwner": is_owner && self.service.is_protected(pull),
            "requestedReviewer": match reviewer {
                Reviewer::User(login) => self.actor(login),
                Reviewer::Team(slug) => self.if_granted(("members", false), Object::Team(slug.clone())),
            },
        )
    }

    /// The name of an item's type, and its fields.
    fn timeline_item(
        &self,
        pull: &Pull,
        item: &TimelineItem,
    ) -> (&'static str, Vec<(&'static str, Resolved)>) {
        let (type_name, mut fields) = match &item.event {
            Event::ForcePushed(before, after) => (
                "HeadRefForcePushedEvent",
                vec![
                    ("beforeCommit", commit(before)),
                    ("afterCommit", commit(after)),
                ],
            ),
            Event::ReviewDismissed(id, state, message) => {
                let index = pull.reviews.iter().position(|review| review.id == *id);
                let fields = vec![
                    (
                        "review",
                        index.map(|index| Object::Review(pull.number, index)).into(),
                    ),
                    ("previousReviewState", state.name().into()),
                    ("dismissalMessage", message.as_ref().into()),
                ];
                ("ReviewDismissedEvent", fields)
            }
            Event::BaseDeleted(name) => ("BaseRefDeletedEvent", vec![("baseRefName", name.into())]),
            Event::HeadDeleted(name) => ("HeadRefDeletedEvent", vec![("headRefName", name.into())]),
            Event::BaseChanged(old, new) => (
                "BaseRefChangedEvent",
                vec![
                    ("previousRefName", old.into()),
                    ("currentRefName", new.into()),
                ],
            ),
            Event::BaseChangedAutomatically(old, new) => (
                "AutomaticBaseChangeSucceededEvent",
                vec![("oldBase", old.into()), ("newBase", new.into())],
            ),
            Event::Closed => ("ClosedEvent", Vec::new()),
            Event::Reopened => ("ReopenedEvent", Vec::new()),
            Event::Merged(oid) => (
                "MergedEvent",
                vec![
                    ("commit", commit(oid)),
                    ("mergeRefName", (&pull.base).into()),
                ],
            ),
            Event::Enqueued => ("AddedToMergeQueueEvent", Vec::new()),
            Event::Dequeued(reason, head) => (
                "RemovedFromMergeQueueEvent",
                vec![("reason", reason.into()), ("beforeCommit", commit(head))],
            ),
        };
        fields.extend([
            ("id", format!("E_{}", item.id).into()),
            (
                "actor",
                item.actor.as_ref().map(|login| self.actor(login)).into(),
            ),
            ("createdAt", time(item.at)),
        ]);
        (type_name, fields)
    }

    pub fn stack(&self, number: u64, field: &str, args: &Value) -> Answer<Resolved> {
        let stack = self.service.stack(number)?;
        Ok(match field {
            "id" => format!("PRS_{number}").into(),
            "number" => number.into(),
            "size" => stack.pulls.len().into(),
            "baseRefName" => (&stack.base).into(),
            "entries" => {
                let entries = (0..stack.pulls.len()).map(|index| stack_entry(stack, index));
                page("PullRequestStackEntryConnection", args, entries)?
            }
            _ => unknown(field)?,
        })
    }

    pub fn review(&self, pull: &Pull, index: usize, field: &str, args: &Value) -> Answer<Resolved> {
        let review = &pull.reviews[index];
        Ok(match field {
            "id" => format!("PRR_{}_{}", pull.number, review.id).into(),
            "fullDatabaseId" => review.id.to_string().into(),
            "url" => self.url(pull, &format!("#pullrequestreview-{}", review.id)),
            "author" => self.actor(&review.author),
            "authorCanPushToRepository" => {
                (self.service.accounts.permission(&review.author) >= Permission::Write).into()
            }
            "viewerDidAuthor" => (review.author == self.context.viewer).into(),
            "state" => review.state.name().into(),
            "body" => (&review.body).into(),
            "createdAt" => time(review.created_at),
            "submittedAt" => time(review.submitted_at),
            "lastEditedAt" => time(review.edited_at),
            "commit" => review.commit.as_deref().map(commit).into(),
            "comments" => {
                let comments =
                    (0..pull.threads.len()).flat_map(|thread| self.thread_comments(pull, thread));
                let own = comments.filter(|(_, comment)| comment.review == Some(review.id));
                page(
                    "PullRequestReviewCommentConnection",
                    args,
                    own.map(|(object, _)| object),
                )?
            }
            _ => unknown(field)?,
        })
    }

    pub fn thread(&self, pull: &Pull, index: usize, field: &str, args: &Value) -> Answer<Resolved> {
        let git = &self.service.git;
        let thread = &pull.threads[index];
        let is_outdated = || {
            thread.commit != pull.head_oid
                && git
                    .changed_paths(&thread.commit, &pull.head_oid)
                    .contains(&thread.path)
        };
        Ok(match field {
            "id" => format!("PRRT_{}_{}", pull.number, thread.id).into(),
            "isResolved" => thread.resolved_by.is_some().into(),
            "resolvedBy" => thread
                .resolved_by
                .as_ref()
                .map(|login| self.user(login))
                .into(),
            "isOutdated" => is_outdated().into(),
            "path" => (&thread.path).into(),
            "line" => thread.line.filter(|_| !is_outdated()).into(),
            "startLine" => thread.start_line.filter(|_| !is_outdated()).into(),
            "originalStartLine" => thread.start_line.into(),
            "diffSide" if thread.is_on_left => "LEFT".into(),
            "diffSide" => "RIGHT".into(),
            "originalLine" => thread.line.into(),
            "comments" => {
                let comments = self.thread_comments(pull, index).map(|(object, _)| object);
                page("PullRequestReviewCommentConnection", args, comments)?
            }
            _ => unknown(field)?,
        })
    }

    pub fn thread_comment(
        &self,
        pull: &Pull,
        thread: usize,
        index: usize,
        field: &str,
    ) -> Answer<Resolved> {
        let parent = &pull.threads[thread];
        let comment = &pull.threads[thread].comments[index];
        let submitted_at = pull
            .review_of(comment)
            .and_then(|review| review.submitted_at);
        Ok(match field {
            "id" => format!("PRRC_{}_{}", pull.number, comment.id).into(),
            "url" => self.url(pull, &format!("#discussion_r{}", comment.id)),
            "state" => submitted_at.map_or("PENDING", |_| "SUBMITTED").into(),
            "publishedAt" => time(submitted_at),
            "path" | "line" => self.thread(pull, thread, field, &Value::Null)?,
            "diffHunk" => {
                let text = self
                    .service
                    .git
                    .file(&parent.commit, &parent.path)
                    .unwrap_or_default();
                let line = parent.line.unwrap_or(1);
                let added = text
                    .lines()
                    .nth(line.saturating_sub(1) as usize)
                    .unwrap_or_default();
                format!("@@ -0,0 +{line} @@\n+{added}").into()
            }
            "commit" | "originalCommit" => commit(&parent.commit),
            "pullRequestReview" => pull
                .reviews
                .iter()
                .position(|review| Some(review.id) == comment.review)
                .map(|index| Object::Review(pull.number, index))
                .into(),
            _ => self.comment(comment, field)?,
        })
    }

    pub fn issue_comment(&self, pull: &Pull, index: usize, field: &str) -> Answer<Resolved> {
        let comment = &pull.comments[index];
        Ok(match field {
            "id" => format!("IC_{}_{}", pull.number, comment.id).into(),
            "url" => self.url(pull, &format!("#issuecomment-{}", comment.id)),
            _ => self.comment(comment, field)?,
        })
    }

    fn comment(&self, comment: &Comment, field: &str) -> Answer<Resolved> {
        Ok(match field {
            "databaseId" => comment.id.into(),
            "fullDatabaseId" => comment.id.to_string().into(),
            "author" => self.actor(&comment.author),
            "viewerDidAuthor" => (comment.author == self.context.viewer).into(),
            "body" => (&comment.body).into(),
            "bodyHTML" => self.rendered(&comment.body).into(),
            "isMinimized" => false.into(),
            "createdAt" => time(comment.created_at),
            "lastEditedAt" => time(comment.edited_at),
            _ => unknown(field)?,
        })
    }
}
