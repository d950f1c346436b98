//! The GraphQL API. The answer is built whole as JSON, and the query picks from that.

use std::cell::RefCell;
use std::sync::LazyLock;

use apollo_compiler::executable::SelectionSet;
use apollo_compiler::resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::{Value, json};

use super::PATH;
use super::project::Project;
use super::records::{MergeRequest, Note, id_of, login_of};
use super::shapes::time;
use crate::http::Reply;

const MAX_COMPLEXITY: f64 = 250.0;
const MAX_PAGE: usize = 100;

static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    Schema::parse_and_validate(include_str!("schema.graphql"), "schema.graphql")
        .expect("the schema is sound")
});

pub(super) fn serve(project: &mut Project, login: &str, body: &Value) -> Reply {
    let answer = execute(project, login, body);
    Reply::json(
        200,
        &answer.unwrap_or_else(|message| json!({"errors": [{"message": message}]})),
    )
}

fn execute(project: &mut Project, login: &str, body: &Value) -> Result<Value, String> {
    let query = body["query"].as_str().unwrap_or_default();
    let document = ExecutableDocument::parse_and_validate(&SCHEMA, query, "query");
    let document = document.map_err(|invalid| invalid.errors.to_string())?;
    let operation = document
        .operations
        .get(None)
        .map_err(|_| "There is no operation")?;
    if complexity(&operation.selection_set) > MAX_COMPLEXITY {
        return Err(format!("Query exceeds max complexity of {MAX_COMPLEXITY}"));
    }
    let variables = serde_json::from_value(body["variables"].clone()).unwrap_or_default();
    let root = Node {
        type_name: if operation.is_mutation() {
            "Mutation"
        } else {
            "Query"
        },
        value: Value::Null,
        context: &(RefCell::new(project), login),
    };
    let execution = Execution::new(&SCHEMA, &document).raw_variable_values(&variables);
    let response = execution
        .execute_sync(&root)
        .map_err(|it| it.message().to_string())?;
    Ok(json!(response))
}

/// A field costs one, or five if it is a connection, which adds a hundredth for each item asked for.
fn complexity(selections: &SelectionSet) -> f64 {
    let cost = |field: &apollo_compiler::Node<apollo_compiler::executable::Field>| {
        let inner = complexity(&field.selection_set);
        if field.definition.argument_by_name("first").is_none() {
            return inner + 1.0;
        }
        let items = field
            .specified_argument_by_name("first")
            .and_then(|it| it.to_f64());
        (inner + 5.0) * (1.0 + items.unwrap_or(MAX_PAGE as f64) / 100.0)
    };
    selections.fields().map(cost).sum()
}

struct Node<'a, 'p> {
    type_name: &'a str,
    value: Value,
    context: &'a (RefCell<&'p mut Project>, &'a str),
}

impl ObjectValue for Node<'_, '_> {
    fn type_name(&self) -> &str {
        self.type_name
    }

    fn resolve_field<'a>(
        &'a self,
        info: &'a ResolveInfo<'a>,
    ) -> Result<ResolvedValue<'a>, FieldError> {
        let arguments = json!(info.arguments());
        let project = &mut **self.context.0.borrow_mut();
        let login = self.context.1;
        let mut value = match info.field_name() {
            "project" if arguments["fullPath"] == PATH => json!({
                "onlyAllowMergeIfPipelineSucceeds": project.settings.has_ci,
                "repository": {"rootRef": project.trunk},
            }),
            "mergeRequests" => merge_requests(project, login, &arguments["iids"]),
            "mergeRequestReviewerRereview" => {
                ask_again(project, &arguments["input"]).unwrap_or_default()
            }
            field => self.value[field].clone(),
        };
        let definition = info.field_definition();
        if definition.argument_by_name("first").is_some() {
            value = page(value, &arguments);
        }
        Ok(self.resolved(value, definition.ty.inner_named_type()))
    }
}

impl Node<'_, '_> {
    fn resolved<'a>(&'a self, value: Value, type_name: &'a str) -> ResolvedValue<'a> {
        match value {
            Value::Array(items) => {
                ResolvedValue::list(items.into_iter().map(|it| self.resolved(it, type_name)))
            }
            Value::Object(_) => ResolvedValue::object(Node {
                type_name,
                value,
                context: self.context,
            }),
            leaf => ResolvedValue::leaf(leaf),
        }
    }
}

fn page(items: Value, arguments: &Value) -> Value {
    let items = items.as_array().map_or(&[][..], Vec::as_slice);
    let start = arguments["after"]
        .as_str()
        .and_then(|it| it.parse().ok())
        .unwrap_or(0);
    let size = arguments["first"]
        .as_u64()
        .map_or(MAX_PAGE, |it| MAX_PAGE.min(it as usize));
    let end = items.len().min(start + size);
    let info = json!({"hasNextPage": end < items.len(), "endCursor": end.to_string()});
    json!({"pageInfo": info, "nodes": items.get(start..end)})
}

/// Asking a reviewer again takes their approval away.
fn ask_again(project: &mut Project, input: &Value) -> Option<Value> {
    let iid = input["iid"].as_str()?.parse().ok()?;
    let login = login_of(
        input["userId"]
            .as_str()?
            .strip_prefix("gid://gitlab/User/")?
            .parse()
            .ok()?,
    )?;
    project.withdraw_approval(login, iid);
    project.get(iid).set_review_state(login, "UNREVIEWED");
    Some(json!({"errors": []}))
}

fn merge_requests(project: &Project, login: &str, iids: &Value) -> Value {
    let branches = project.git.branches();
    let whole = |request: &MergeRequest| {
        let reviewer = |(login, state): &(String, &str)| {
            let mut reviewer = user(login);
            reviewer["mergeRequestInteraction"] = json!({"reviewState": state});
            reviewer
        };
        let pipeline = project.pipeline_on(&request.head).map(|id| {
            let status = if project.pipelines[id - 1].passed {
                "SUCCESS"
            } else {
                "FAILED"
            };
            json!({"id": format!("gid://gitlab/Ci::Pipeline/{id}"), "status": status})
        });
        json!({
            "iid": request.iid.to_string(),
            "title": request.title,
            "description": request.description,
            "state": request.state,
            "draft": request.is_draft(),
            "createdAt": time(request.created_at),
            "targetBranch": request.target,
            "diffHeadSha": request.head,
            "mergeCommitSha": request.merge_commit,
            "detailedMergeStatus": project.merge_status(request, branches.get(&request.target)).to_uppercase(),
            "autoMergeEnabled": request.is_on_train,
            "userPermissions": {"canMerge": project.may_merge(login, request)},
            "author": user(&request.author),
            "approvedBy": Vec::from_iter(request.approvers.iter().map(|it| user(it))),
            "reviewers": Vec::from_iter(request.reviewers.iter().map(reviewer)),
            "headPipeline": pipeline,
            "notes": Vec::from_iter(request.notes.iter().map(note)),
        })
    };
    let iids = iids.as_array().into_iter().flatten();
    let places = iids.filter_map(|iid| iid.as_str()?.parse::<usize>().ok()?.checked_sub(1));
    places
        .filter_map(|place| project.merge_requests.get(place))
        .map(whole)
        .collect()
}

fn user(login: &str) -> Value {
    json!({"id": format!("gid://gitlab/User/{}", id_of(login)), "username": login, "bot": false})
}

fn note(note: &Note) -> Value {
    json!({
        "id": format!("gid://gitlab/Note/{}", note.id),
        "body": note.body,
        "system": note.system,
        "createdAt": time(note.at),
        "lastEditedAt": time(note.at),
        "resolvable": note.resolved.is_some(),
        "resolved": note.resolved == Some(true),
        "author": user(&note.author),
        "discussion": {"id": format!("gid://gitlab/Discussion/{}", note.discussion)},
        "position": note.position.as_ref().map(|(path, line)| json!({"filePath": path, "newLine": line})),
    })
}
