//! A document is validated, priced, and executed against the project's schema.

use std::cell::RefCell;
use std::sync::LazyLock;

use apollo_compiler::executable::Operation;
use apollo_compiler::request::{RequestError, coerce_variable_values};
use apollo_compiler::resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use apollo_compiler::response::JsonMap;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{Node, View};
use super::{Fault, Service, cost, mutations};
use crate::http::Reply;

static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    let sdl = include_str!("../../../hosted/src/linear/schema.graphql");
    Schema::parse_and_validate(sdl, "schema.graphql").expect("the schema is valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    query: String,
    variables: Option<JsonMap>,
    operation_name: Option<String>,
}

/// Answers a request by the account `viewer`. An error is a reply too, to a request that did not
/// run.
pub(super) fn serve(service: &mut Service, viewer: &str, body: &[u8]) -> Result<Reply, Reply> {
    let malformed = |message: &str| {
        Reply::coded_error(400, "GRAPHQL_VALIDATION_FAILED", "graphql error", message)
    };
    let refused = |error: RequestError| malformed(&error.message().to_string());
    let body: Body = serde_json::from_slice(body).map_err(|error| malformed(&error.to_string()))?;
    let document = ExecutableDocument::parse_and_validate(&SCHEMA, body.query, "query")
        .map_err(|invalid| malformed(&invalid.errors.to_string()))?;
    let operation = document
        .operations
        .get(body.operation_name.as_deref())
        .map_err(refused)?;
    let variables = coerce_variable_values(&SCHEMA, operation, &body.variables.unwrap_or_default())
        .map_err(refused)?;
    let points = cost::points(&document, operation, &variables);
    let status = service.switches.error_status;
    if points > service.switches.most_complexity {
        return Err(Reply::coded_error(
            400,
            "INPUT_ERROR",
            "invalid input",
            "Query too complex",
        ));
    }
    service.counters.writes += u64::from(operation.is_mutation());

    let fault = take_fault(service, operation);
    match fault {
        Some(Fault::Status(status)) => return Err(Reply::page(status)),
        Some(Fault::Errors) => {
            return Err(Reply::coded_error(
                status,
                "INTERNAL_SERVER_ERROR",
                "internal error",
                "Internal error",
            ));
        }
        Some(Fault::Forbidden) => {
            return Err(Reply::coded_error(
                400,
                "FORBIDDEN",
                "forbidden",
                "Invalid scope: `write` required",
            ));
        }
        Some(Fault::Limit(limit)) => return Err(Reply::over_limit(limit)),
        Some(Fault::AppliesThenBadGateway) | None => service.counters.complexity += points,
    }

    let context = Context {
        service: RefCell::new(service),
        viewer,
    };
    let root = Resolver {
        context: &context,
        node: if operation.is_mutation() {
            Node::Mutation
        } else {
            Node::Query
        },
    };
    let execution = Execution::new(&SCHEMA, &document)
        .operation(operation)
        .coerced_variable_values(&variables);
    let response = execution.execute_sync(&root).map_err(refused)?;
    Ok(match &response.errors[..] {
        _ if fault.is_some() => Reply::page(502),
        [] => Reply::json(200, &json!({"data": response.data})),
        errors => {
            let errors: Value = errors
                .iter()
                .map(|error| in_linears_form(json!(error)))
                .collect();
            Reply::json(status, &json!({"data": response.data, "errors": errors}))
        }
    })
}

/// Uses up the first fault that is waiting for one of the operation's root fields.
fn take_fault(service: &mut Service, operation: &Operation) -> Option<Fault> {
    for (target, fault, left) in &mut service.faults {
        let mut fields = operation.selection_set.fields();
        let is_hit = target == "*" || fields.any(|field| field.name == target.as_str());
        if is_hit && *left > 0 {
            *left -= 1;
            return Some(*fault);
        }
    }
    None
}

/// One of the executor's errors, as Linear words it.
fn in_linears_form(mut error: Value) -> Value {
    error["message"] = error["message"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches("resolver error: ")
        .into();
    error["extensions"] = json!({
        "code": "INPUT_ERROR",
        "type": "invalid input",
        "statusCode": 400,
        "userError": true,
    });
    error
}

struct Context<'s> {
    service: RefCell<&'s mut Service>,
    viewer: &'s str,
}

struct Resolver<'c, 's> {
    context: &'c Context<'s>,
    node: Node,
}

impl<'c> Resolver<'c, '_> {
    fn to_executor_value(&self, node: Node) -> ResolvedValue<'c> {
        match node {
            Node::Leaf(leaf) => ResolvedValue::leaf(leaf),
            Node::List(nodes) => ResolvedValue::list(
                nodes
                    .into_iter()
                    .map(|node| self.to_executor_value(node))
                    .collect::<Vec<_>>(),
            ),
            node => ResolvedValue::object(Resolver {
                context: self.context,
                node,
            }),
        }
    }
}

impl ObjectValue for Resolver<'_, '_> {
    fn type_name(&self) -> &str {
        match &self.node {
            Node::Leaf(_) | Node::List(_) => unreachable!("only objects are given a resolver"),
            Node::Query => "Query",
            Node::Mutation => "Mutation",
            Node::User(_) => "User",
            Node::Team(_) => "Team",
            Node::State(_) => "WorkflowState",
            Node::Project(_) => "Project",
            Node::Label(_) => "IssueLabel",
            Node::Issue(_) => "Issue",
            Node::Relation(_) => "IssueRelation",
            Node::Record(type_name, _) => type_name,
        }
    }

    fn resolve_field<'a>(
        &'a self,
        info: &'a ResolveInfo<'a>,
    ) -> Result<ResolvedValue<'a>, FieldError> {
        let service = &mut **self.context.service.borrow_mut();
        let viewer = self.context.viewer;
        let field = info.field_name();
        let args = json!(info.arguments());
        let node = match &self.node {
            Node::Mutation => mutations::apply(service, viewer, field, &args),
            node => View {
                workspace: &service.workspace,
                viewer,
                switches: service.switches,
            }
            .field(node, field, &args),
        };
        node.map(|node| self.to_executor_value(node))
            .map_err(|message| FieldError { message })
    }
}
