//! The fields and mutations of issues. Their ids are `I_number`, `LA_name`, and for a comment
//! `ICI_id`.

use serde_json::Value;

use super::context::{Context, View};
use super::objects::{REPOSITORY_ID, not_found, text};
use super::values::{NULL, Object, Resolved, filter_allows, page, record, time, unknown};
use crate::github::UPLOADS;
use crate::github::service::Answer;
use crate::github::service::issues::Change;
use crate::github::{Comment, Issue, IssueState};

fn state(state: IssueState) -> &'static str {
    if state == IssueState::Open {
        "OPEN"
    } else {
        "CLOSED"
    }
}

/// A duplicate shows as not planned to a client that does not ask for the difference.
fn reason(state: IssueState) -> Option<&'static str> {
    match state {
        IssueState::Open => None,
        IssueState::Completed => Some("COMPLETED"),
        IssueState::NotPlanned | IssueState::Duplicate => Some("NOT_PLANNED"),
    }
}

fn label(name: &String) -> Resolved {
    record!("Label", "id": format!("LA_{name}"), "name": name)
}

fn foreign_issue(
    (repository, number, issue_state): &(String, u64, Option<IssueState>),
) -> Resolved {
    let Some(issue_state) = *issue_state else {
        return NULL;
    };
    record!("Issue",
        "id": format!("I_{repository}_{number}"),
        "number": *number,
        "state": state(issue_state),
        "stateReason": reason(issue_state),
        "repository": record!("Repository",
            "id": format!("R_{repository}"),
            "nameWithOwner": repository,
        ),
    )
}

impl View<'_, '_> {
    /// The repository's fields that concern issues.
    pub fn issues(&self, field: &str, args: &Value) -> Answer<Resolved> {
        let issues = &self.service.issues;
        Ok(match field {
            "hasIssuesEnabled" => (!issues.turned_off).into(),
            "label" => issues.label(text(args, "name")).map(label).into(),
            "issue" => match args["number"]
                .as_u64()
                .filter(|number| issues.all.contains_key(number))
            {
                Some(number) => Object::Issue(number).into(),
                None => not_found(format!("an Issue with the number of {}", args["number"]))?,
            },
            _ => {
                let has_wanted_label = |issue: &Issue| match args["labels"].as_array() {
                    Some(names) => names
                        .iter()
                        .filter_map(|name| issues.label(name.as_str()?))
                        .any(|label| issue.labels.contains(label)),
                    None => true,
                };
                let mut found: Vec<_> = issues
                    .all
                    .values()
                    .filter(|issue| filter_allows(&args["states"], state(issue.state)))
                    .filter(|issue| filter_allows(&args["filterBy"]["createdBy"], &issue.author))
                    .filter(|issue| has_wanted_label(issue))
                    .map(|issue| Object::Issue(issue.number))
                    .collect();
                if args["orderBy"]["direction"] == "DESC" {
                    found.reverse();
                }
                page("IssueConnection", args, found)?
            }
        })
    }

    pub fn issue(&self, issue: &Issue, field: &str, args: &Value) -> Answer<Resolved> {
        let edits = || {
            issue
                .history
                .iter()
                .rev()
                .filter(|(_, change, _)| *change == Change::Body)
        };
        Ok(match field {
            "id" => format!("I_{}", issue.number).into(),
            "number" => issue.number.into(),
            "url" => format!("{}/issues/{}", self.service.web_url(), issue.number).into(),
            "title" => (&issue.title).into(),
            "body" => (&issue.body).into(),
            "bodyHTML" => self.rendered(&issue.body).into(),
            "state" => state(issue.state).into(),
            "stateReason" => reason(issue.state).into(),
            "author" => self.actor(&issue.author),
            "editor" => edits().next().map(|(login, ..)| self.actor(login)).into(),
            "lastEditedAt" => time(edits().next().map(|(.., at)| *at)),
            "repository" => Object::Repository.into(),
            "parent" => issue.parent.map(Object::Issue).into(),
            "assignees" => page(
                "UserConnection",
                args,
                issue.assignees.iter().map(|login| self.user(login)),
            )?,
            "labels" => page("LabelConnection", args, issue.labels.iter().map(label))?,
            "comments" => page(
                "IssueCommentConnection",
                args,
                issue.comments.iter().map(|one| self.comment_record(one)),
            )?,
            "blockedBy" => {
                let ours = issue
                    .blocked_by
                    .iter()
                    .map(|number| Resolved::from(Object::Issue(*number)));
                page(
                    "IssueConnection",
                    args,
                    ours.chain(issue.foreign_blockers.iter().map(foreign_issue)),
                )?
            }
            "userContentEdits" => {
                // Newest first. Once there is an edit, the text as first written counts as one too.
                let original = edits().next().map(|_| (&issue.author, issue.created_at));
                let all = edits().map(|(login, _, at)| (login, *at)).chain(original);
                let all = all.map(|(login, at)| {
                    record!("UserContentEdit", "editedAt": time(at), "editor": self.actor(login))
                });
                page("UserContentEditConnection", args, all)?
            }
            "timelineItems" => {
                let events = issue.history.iter().filter_map(|(login, change, at)| {
                    let (kind, type_name, label) = match change {
                        Change::Body => return None,
                        Change::Title => ("RENAMED_TITLE_EVENT", "RenamedTitleEvent", NULL),
                        Change::Labelled(name) => ("LABELED_EVENT", "LabeledEvent", label(name)),
                    };
                    let event = record!(type_name,
                        "actor": self.actor(login),
                        "createdAt": time(*at),
                        "label": label,
                    );
                    filter_allows(&args["itemTypes"], kind).then_some(event)
                });
                page("IssueTimelineItemsConnection", args, events)?
            }
            _ => unknown(field)?,
        })
    }

    /// The images in `markdown`, as HTML. One that was uploaded gets a signed address, and any other
    /// goes through GitHub's proxy.
    pub(super) fn rendered(&self, markdown: &str) -> String {
        let uploads = format!("{}{UPLOADS}", self.service.url);
        let image = |rest: &str| {
            let (_, address) = rest.split_once("](")?;
            let (address, _) = address.split_once(')')?;
            Some(if address.starts_with(&uploads) {
                format!("<img src=\"{address}?jwt=signed&amp;v=1\" alt=\"\">")
            } else {
                let proxy = "https://camo.githubusercontent.com/0";
                format!("<img src=\"{proxy}\" data-canonical-src=\"{address}\">")
            })
        };
        markdown.split("![").skip(1).filter_map(image).collect()
    }

    fn comment_record(&self, comment: &Comment) -> Resolved {
        record!("IssueComment",
            "id": format!("ICI_{}", comment.id),
            "author": self.actor(&comment.author),
            "body": &comment.body,
            "bodyHTML": self.rendered(&comment.body),
            "isMinimized": false,
            "createdAt": time(comment.created_at),
            "lastEditedAt": time(comment.edited_at),
            "viewerDidAuthor": comment.author == self.context.viewer,
        )
    }
}

/// Whether a mutation is for [`apply`].
pub fn handles(field: &str, input: &Value) -> bool {
    ["Issue", "Label", "Assignees", "BlockedBy"]
        .iter()
        .any(|word| field.contains(word))
        || text(input, "subjectId").starts_with("I_")
}

fn key<T: std::str::FromStr>(id: &Value, prefix: &str) -> Answer<T> {
    let key = id
        .as_str()
        .and_then(|id| id.strip_prefix(prefix)?.parse().ok());
    key.map_or_else(
        || not_found(format!("a node with the global id of {id}")),
        Ok,
    )
}

pub fn apply(context: &Context<'_>, field: &str, input: &Value) -> Answer<Resolved> {
    context.view(|view| view.node(input["repositoryId"].as_str().unwrap_or(REPOSITORY_ID)))?;
    let service = &mut **context.service.borrow_mut();
    let login = context.viewer;
    let issue = |name: &str| key::<u64>(&input[name], "I_");
    let each = |name: &str| input[name].as_array().into_iter().flatten();
    let payload = match field {
        "createIssue" => {
            let number = service.open_issue(login, text(input, "title"), text(input, "body"))?;
            return Ok(record!("CreateIssuePayload", "issue": Object::Issue(number)));
        }
        "createLabel" => {
            service.create_label(login, text(input, "name"))?;
            return Ok(
                record!("CreateLabelPayload", "label": service.issues.labels.last().map(label)),
            );
        }
        "addComment" => {
            let id = service.comment_on_issue(login, issue("subjectId")?, text(input, "body"))?;
            let comment = record!("IssueComment", "id": format!("ICI_{id}"));
            let edge = record!("IssueCommentEdge", "node": comment);
            return Ok(record!("AddCommentPayload", "commentEdge": edge));
        }
        "updateIssueComment" => {
            service.edit_issue_comment(login, key(&input["id"], "ICI_")?, text(input, "body"))?;
            "UpdateIssueCommentPayload"
        }
        "closeIssue" => {
            let state = match text(input, "stateReason") {
                "NOT_PLANNED" => IssueState::NotPlanned,
                "DUPLICATE" => IssueState::Duplicate,
                _ => IssueState::Completed,
            };
            service.set_issue_state(login, issue("issueId")?, state)?;
            "CloseIssuePayload"
        }
        "addLabelsToLabelable" | "removeLabelsFromLabelable" => {
            let on = field.starts_with("add");
            service.require_write(login, field)?;
            for id in each("labelIds") {
                service.set_label(login, issue("labelableId")?, &key::<String>(id, "LA_")?, on)?;
            }
            if on {
                "AddLabelsToLabelablePayload"
            } else {
                "RemoveLabelsFromLabelablePayload"
            }
        }
        "addAssigneesToAssignable" => {
            for id in each("assigneeIds") {
                let id: u64 = key(id, "U_")?;
                let person = service
                    .accounts
                    .collaborators()
                    .find(|account| account.id == id);
                let Some(person) = person.map(|account| account.login.clone()) else {
                    return not_found("a User".into());
                };
                service.assign(login, issue("assignableId")?, &person)?;
            }
            "AddAssigneesToAssignablePayload"
        }
        "addBlockedBy" => {
            service.add_blocker(login, issue("issueId")?, issue("blockingIssueId")?)?;
            "AddBlockedByPayload"
        }
        "addSubIssue" => {
            service.add_sub_issue(login, issue("issueId")?, issue("subIssueId")?)?;
            "AddSubIssuePayload"
        }
        _ => unknown(field)?,
    };
    Ok(record!(payload, "clientMutationId": NULL))
}
