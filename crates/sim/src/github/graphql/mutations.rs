//! The mutations: from their inputs to the service's calls, and back to their payloads.

use serde_json::{Value, json};

use super::context::Context;
use super::objects::text;
use super::values::{NULL, Object, Resolved, record, unknown};
use crate::github::service::merges::Merge;
use crate::github::service::pulls::{NewPull, missing_branch};
use crate::github::service::records::Reviewer;
use crate::github::service::reviews::{NewReview, NewThread};
use crate::github::service::{Answer, Refusal, Service, refuse};
use crate::github::{Fault, MergeMethod, OWNER, ReviewState};

/// Runs the mutation that the reply will call `key`.
pub fn apply(context: &Context<'_>, key: &str, field: &str, input: &Value) -> Answer<Resolved> {
    let names = [
        "pullRequestId",
        "subjectId",
        "pullRequestReviewThreadId",
        "threadId",
        "repositoryId",
        "id",
    ];
    let id = names
        .iter()
        .find_map(|name| input[name].as_str())
        .unwrap_or_default();
    let subject = context.view(|view| view.node(id))?;
    if let ("enqueuePullRequest", &Object::Pull(number)) = (field, &subject) {
        context.service.borrow_mut().enqueue(
            context.viewer,
            number,
            input["expectedHeadOid"].as_str(),
        )?;
        let entry = context.view(|view| view.queue_entry(number));
        return Ok(record!("EnqueuePullRequestPayload", "mergeQueueEntry": entry));
    }
    if let ("dequeuePullRequest", &Object::Pull(number)) = (field, &subject) {
        let entry = context.view(|view| view.queue_entry(number));
        context.service.borrow_mut().eject(number, "manual");
        return Ok(record!("DequeuePullRequestPayload", "mergeQueueEntry": entry));
    }
    let service = &mut **context.service.borrow_mut();
    match (field, subject) {
        ("createPullRequest", Object::Repository) => {
            // Unlike the others, this one fails inside its payload.
            let created = match create(context, service, input) {
                Ok(number) => Object::Pull(number).into(),
                Err(refusal) => {
                    context.report(json!([key]), refusal);
                    NULL
                }
            };
            Ok(record!("CreatePullRequestPayload", "pullRequest": created))
        }
        ("addPullRequestReviewThreadReply", Object::Thread(number, index)) => {
            let thread = &service.pull(number).threads[index];
            let comment = Object::ThreadComment(number, index, thread.comments.len());
            service.reply(context.viewer, thread.id, text(input, "body"))?;
            Ok(record!("AddPullRequestReviewThreadReplyPayload", "comment": comment))
        }
        ("resolveReviewThread", Object::Thread(number, index)) => {
            service.set_resolved(context.viewer, service.pull(number).threads[index].id, true)?;
            Ok(record!("ResolveReviewThreadPayload", "thread": Object::Thread(number, index)))
        }
        (_, Object::Pull(number)) if input["pullRequestId"] == id || input["subjectId"] == id => {
            change_pull(context, service, number, field, input)
        }
        _ => Err(Refusal::new(
            "NOT_FOUND",
            format!("Could not resolve to a node of the right type with the id '{id}'."),
        )),
    }
}

fn create(context: &Context<'_>, service: &mut Service, input: &Value) -> Answer<u64> {
    let head = text(input, "headRefName");
    let base = text(input, "baseRefName");
    if context.has_fault(&Fault::BranchMissing) {
        return missing_branch("Head", base, head);
    }
    let head = head.trim_start_matches(&format!("{OWNER}:"));
    let title = text(input, "title");
    let body = text(input, "body");
    let draft = input["draft"] == true;
    service.open(
        context.viewer,
        NewPull {
            head,
            base,
            title,
            body,
            draft,
            fork_tip: None,
        },
    )
}

fn change_pull(
    context: &Context<'_>,
    service: &mut Service,
    number: u64,
    field: &str,
    input: &Value,
) -> Answer<Resolved> {
    let login = context.viewer;
    let given = |name: &str| input[name].as_str();
    let payload = match field {
        "addComment" => {
            let comment = Object::Comment(number, service.pull(number).comments.len());
            service.comment(login, number, text(input, "body"))?;
            let edge = record!("IssueCommentEdge", "node": comment);
            return Ok(record!("AddCommentPayload", "commentEdge": edge));
        }
        "addPullRequestReview" => {
            let review = Object::Review(number, service.pull(number).reviews.len());
            service.review(login, number, new_review(service, number, input)?)?;
            return Ok(record!("AddPullRequestReviewPayload", "pullRequestReview": review));
        }
        "updatePullRequest" => {
            service.edit(
                login,
                number,
                given("title"),
                given("body"),
                given("baseRefName"),
            )?;
            "UpdatePullRequestPayload"
        }
        "closePullRequest" => {
            service.close(login, number)?;
            "ClosePullRequestPayload"
        }
        "reopenPullRequest" => {
            service.reopen(login, number)?;
            "ReopenPullRequestPayload"
        }
        "convertPullRequestToDraft" => {
            service.set_draft(login, number, true)?;
            "ConvertPullRequestToDraftPayload"
        }
        "markPullRequestReadyForReview" => {
            service.set_draft(login, number, false)?;
            "MarkPullRequestReadyForReviewPayload"
        }
        "requestReviewsByLogin" => {
            service.request_reviews(login, number, reviewers(input)?, input["union"] == true)?;
            "RequestReviewsByLoginPayload"
        }
        "mergePullRequest" if context.has_fault(&Fault::BaseModified) => {
            return service.race("Base");
        }
        "mergePullRequest" if context.has_fault(&Fault::HeadModified) => {
            return service.race("Head");
        }
        "mergePullRequest" => {
            if let Some(Fault::Recomputing(words)) = context.injected.as_ref().map(|it| &it.fault) {
                return refuse(*words);
            }
            let merge = Merge {
                method: given("mergeMethod")
                    .and_then(MergeMethod::parse)
                    .unwrap_or(MergeMethod::Merge),
                title: given("commitHeadline").map(str::to_owned),
                body: given("commitBody").map(str::to_owned),
            };
            service.merge(login, number, given("expectedHeadOid"), &merge)?;
            "MergePullRequestPayload"
        }
        _ => return unknown(field),
    };
    Ok(record!(payload, "pullRequest": Object::Pull(number)))
}

fn reviewers(input: &Value) -> Answer<Vec<Reviewer>> {
    let names = |field: &str| {
        input[field]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    };
    let mut reviewers = Vec::new();
    if let Some(bot) = names("userLogins").find(|login| login.ends_with("[bot]")) {
        let message = format!("Could not resolve user with login '{bot}'.");
        return Err(Refusal::new("NOT_FOUND", message));
    }
    for login in names("userLogins").chain(names("botLogins")) {
        reviewers.push(Reviewer::User(login.to_owned()));
    }
    for name in names("teamSlugs") {
        // A team is named with its organisation here, unlike in REST.
        let Some((OWNER, slug)) = name.split_once('/') else {
            let message = format!("Could not resolve team with slug '{name}'.");
            return Err(Refusal::new("NOT_FOUND", message));
        };
        reviewers.push(Reviewer::Team(slug.to_owned()));
    }
    Ok(reviewers)
}

fn new_review<'a>(service: &Service, number: u64, input: &'a Value) -> Answer<NewReview<'a>> {
    let state = match input["event"].as_str() {
        Some("APPROVE") => ReviewState::Approved,
        Some("REQUEST_CHANGES") => ReviewState::ChangesRequested,
        Some("COMMENT") => ReviewState::Commented,
        Some(_) => return refuse("A new review cannot be dismissed"),
        None => ReviewState::Pending,
    };
    let git = &service.git;
    let pull = service.pull(number);
    let mut threads = Vec::new();
    for thread in input["threads"].as_array().into_iter().flatten() {
        let path = text(thread, "path").to_owned();
        let line = thread["line"].as_u64();
        let base = git.merge_base(&pull.base_oid, &pull.head_oid);
        if !base.is_some_and(|base| git.changed_paths(&base, &pull.head_oid).contains(&path)) {
            return refuse("Path could not be resolved");
        }
        let side = if thread["side"] == "LEFT" {
            &pull.base_oid
        } else {
            &pull.head_oid
        };
        let lines = git.file(side, &path).unwrap_or_default().lines().count() as u64;
        if line.is_some_and(|line| !(1..=lines).contains(&line)) {
            return refuse("Line could not be resolved");
        }
        threads.push(NewThread {
            path,
            line,
            start_line: None,
            is_on_left: thread["side"] == "LEFT",
            body: text(thread, "body").to_owned(),
        });
    }
    Ok(NewReview {
        state,
        body: text(input, "body"),
        commit: input["commitOID"].as_str(),
        threads,
    })
}
