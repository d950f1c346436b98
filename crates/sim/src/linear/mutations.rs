//! The mutations.

use serde_json::Value;

use super::Service;
use super::fields::{APP, Answer, Node, View, invalid, leaf, not_found};
use super::workspace::{Relation, Workspace};

pub(super) fn apply(
    service: &mut Service,
    viewer: &str,
    field: &str,
    args: &Value,
) -> Answer<Node> {
    let input = &args["input"];
    let view = View {
        workspace: &service.workspace,
        viewer,
        switches: service.switches,
    };
    // Each is an error unless it is given, and only the mutation that needs it looks at it.
    let subject = view.find(&args["id"]);
    let issue = view.find(&input["issueId"]);
    let related = view.find(&input["relatedIssueId"]);
    let parent = view.find(&input["parentId"]);
    let workspace = &mut service.workspace;
    let (payload, index) = match field {
        "issueCreate" => {
            let parent = match input["parentId"] {
                Value::String(_) => Some(parent?),
                _ => None,
            };
            ("IssuePayload", create(workspace, parent, input)?)
        }
        "issueUpdate" => ("IssuePayload", update(workspace, subject?, input)?),
        "issueRelationCreate" => {
            let id = own_id(input)?.unwrap_or_else(|| workspace.new_uuid());
            let issue = issue?;
            let related = related?;
            if workspace.relations.iter().any(|relation| relation.id == id) {
                return Err("conflict on insert of IssueRelation".into());
            } else if issue == related {
                return invalid();
            }
            workspace.relations.push(Relation {
                id,
                kind: text(input, "type").into(),
                issue,
                related,
            });
            ("IssueRelationPayload", issue)
        }
        "attachmentCreate" => {
            let issue = issue?;
            let title = text(input, "title");
            let url = text(input, "url");
            if !url.contains("://") {
                return invalid();
            }
            let attachments = &mut workspace.issues[issue].attachments;
            match attachments
                .iter_mut()
                .find(|attachment| attachment.1 == url)
            {
                Some(attachment) => attachment.0 = title.into(),
                None => attachments.push((title.into(), url.into())),
            }
            ("AttachmentPayload", issue)
        }
        _ => return Err(format!("The simulator does not implement `{field}`.")),
    };
    Ok(Node::Record(
        payload,
        vec![("success", leaf(true)), ("issue", Node::Issue(index))],
    ))
}

fn text<'a>(input: &'a Value, name: &str) -> &'a str {
    input[name].as_str().unwrap_or_default()
}

/// The id that the client chose, which must be a UUID of version 4.
fn own_id(input: &Value) -> Answer<Option<String>> {
    let Some(id) = input["id"].as_str() else {
        return Ok(None);
    };
    let fits = |(shape, digit): (char, char)| match shape {
        'x' => digit.is_ascii_hexdigit(),
        'y' => "89ab".contains(digit),
        _ => digit == shape,
    };
    let is_valid = id.len() == 36
        && "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx"
            .chars()
            .zip(id.chars())
            .all(fits);
    if is_valid {
        Ok(Some(id.into()))
    } else {
        invalid()
    }
}

/// The record that an id such as `state-3` names.
fn record<'a, T>(records: &'a [T], kind: &str, id: &Value) -> Answer<&'a T> {
    let index = id.as_str().and_then(|id| {
        id.strip_prefix(kind)?
            .strip_prefix('-')?
            .parse::<usize>()
            .ok()
    });
    index
        .and_then(|index| records.get(index))
        .map_or_else(|| not_found(kind), Ok)
}

fn create(workspace: &mut Workspace, parent: Option<usize>, input: &Value) -> Answer<usize> {
    let uuid = own_id(input)?;
    if uuid
        .as_ref()
        .is_some_and(|uuid| workspace.find(uuid).is_some())
    {
        return Err("conflict on insert of Issue".into());
    }
    let team = workspace
        .teams
        .iter()
        .find(|key| input["teamId"] == format!("team-{key}") && workspace.shows(key));
    let Some(team) = team.cloned() else {
        return not_found("Team");
    };
    let project = match &input["projectId"] {
        id @ Value::String(_) => Some(record(&workspace.projects, "project", id)?),
        _ => None,
    };
    let labels = input["labelIds"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|id| record(&workspace.labels, "label", id));
    let labels = labels.collect::<Answer<Vec<_>>>()?;
    if text(input, "title").trim().is_empty()
        || project.is_some_and(|project| !project.teams.contains(&team))
        || labels
            .iter()
            .any(|label| label.team.iter().any(|owner| *owner != team))
    {
        return invalid();
    }
    let project = project.map(|one| one.name.clone());
    let labels = labels.iter().map(|one| one.name.clone()).collect();
    let parent = parent.map(|parent| workspace.issues[parent].identifier());
    let issue = workspace.add_issue(uuid, &team, text(input, "title"));
    issue.project = project;
    issue.labels = labels;
    issue.parent = parent;
    issue.description = input["description"]
        .as_str()
        .filter(|text| !text.is_empty())
        .map(Into::into);
    Ok(workspace.issues.len() - 1)
}

fn update(workspace: &mut Workspace, index: usize, input: &Value) -> Answer<usize> {
    let mut issue = workspace.issues[index].clone();
    if input["stateId"].is_string() {
        let state = record(&workspace.states, "state", &input["stateId"])?;
        if state.team != issue.team {
            return invalid();
        }
        issue.state = state.name.clone();
    }
    // A null clears the field, where leaving it out does not.
    for (name, field, is_for_apps) in [
        ("assigneeId", &mut issue.assignee, false),
        ("delegateId", &mut issue.delegate, true),
    ] {
        let Some(id) = input.get(name) else { continue };
        *field = id.as_str().map(|id| id.trim_start_matches("user-").into());
        if field
            .as_ref()
            .is_some_and(|user| (user == APP) != is_for_apps)
        {
            return invalid();
        }
    }
    workspace.issues[index] = issue;
    Ok(index)
}
