//! `POST /api/graphql`: a document is validated, priced, and executed against the project's schema.

mod checks;
mod context;
mod cost;
mod issues;
mod mutations;
mod objects;
mod pull;
mod resolver;
mod values;

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;

use apollo_compiler::request::coerce_variable_values;
use apollo_compiler::resolvers::Execution;
use apollo_compiler::response::JsonMap;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Switches;
use super::faults::Fault;
use super::reply::Api;
use super::service::Service;
use super::service::accounts::Allowance;
use crate::http::Reply;
use context::Context;
use cost::Cost;
use resolver::Resolver;
use values::Object;

const SDL: &str = include_str!("../../../../hosted/src/github/schema.graphql");

/// The schema of a server with or without native stacks, and with or without links between issues.
fn schema(switches: Switches) -> &'static Valid<Schema> {
    static SCHEMAS: [[OnceLock<Valid<Schema>>; 2]; 2] =
        [const { [const { OnceLock::new() }; 2] }; 2];
    let stacks = switches.native_stacks;
    let links = switches.issue_links;
    SCHEMAS[usize::from(stacks)][usize::from(links)].get_or_init(|| parse_schema(stacks, links))
}

fn parse_schema(stacks: bool, links: bool) -> Valid<Schema> {
    let is_absent = |line: &str| match line.trim_start().split([':', '(']).next() {
        Some("stack" | "stackEntry") => !stacks,
        Some("blockedBy" | "addBlockedBy" | "parent" | "addSubIssue") => !links,
        _ => false,
    };
    let lines: Vec<_> = SDL.lines().filter(|line| !is_absent(line)).collect();
    // GitHub sends ids that don't fit an `Int`, which a conforming executor would refuse to do.
    let sdl = lines
        .join("\n")
        .replace("databaseId: Int", "databaseId: BigInt");
    Schema::parse_and_validate(sdl, "schema.graphql").expect("the schema is valid")
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    query: String,
    variables: Option<JsonMap>,
    operation_name: Option<String>,
}

/// Answers a request by the account `viewer`.
pub(super) fn serve(service: &mut Service, viewer: &str, body: &[u8]) -> Reply {
    let reply = match serde_json::from_slice(body) {
        Ok(body) => answer(service, viewer, body)
            .unwrap_or_else(|errors| Reply::json(200, &json!({"errors": errors}))),
        Err(_) => Reply::error(400, "Problems parsing JSON"),
    };
    reply.with_allowance(*service.accounts.allowance(viewer, "graphql", service.now))
}

/// An error here is a list of GraphQL errors that come with no data.
fn answer(service: &mut Service, viewer: &str, body: Body) -> Result<Reply, Vec<Value>> {
    let schema = schema(service.switches);
    let document =
        ExecutableDocument::parse_and_validate(schema, body.query, "query").map_err(|invalid| {
            invalid
                .errors
                .iter()
                .map(|error| document_error(&error.to_json()))
                .collect::<Vec<_>>()
        })?;
    let request_error = |error: apollo_compiler::request::RequestError| {
        vec![json!({"message": error.message().to_string()})]
    };
    let operation = document
        .operations
        .get(body.operation_name.as_deref())
        .map_err(request_error)?;
    let variables = coerce_variable_values(schema, operation, &body.variables.unwrap_or_default())
        .map_err(request_error)?;
    let cost = Cost::of(&document, operation, &variables).map_err(|error| vec![error])?;

    let token = service.accounts.token(viewer);
    if let Some(field) = &cost.field_of_team
        && token.lacks_scope("read:org")
    {
        let message = format!(
            "Your token has not been granted the required scopes to execute this query. The \
             '{field}' field requires one of the following scopes: ['read:org']."
        );
        return Err(vec![
            json!({"type": "INSUFFICIENT_SCOPES", "message": message}),
        ]);
    }
    if operation.is_mutation() {
        service.count_write();
    }
    let allowance = *service.accounts.allowance(viewer, "graphql", service.now);
    if allowance.remaining() == 0 {
        return Ok(Reply::exhausted(Api::GraphQl));
    }
    let injected = service.faults.take("/api/graphql", &cost.fields);
    let fault = injected.as_ref().map(|injected| injected.fault.clone());
    if !matches!(fault, Some(Fault::Limit(_))) {
        service.counters.points += cost.points();
        service
            .accounts
            .allowance(viewer, "graphql", service.now)
            .used += cost.points();
    }
    if let Some(fault) = &fault
        && let Some(reply) = Reply::for_fault(fault, Api::GraphQl, allowance, service.now)
    {
        return Ok(reply);
    }

    let allowance = Allowance {
        used: allowance.used + cost.points(),
        ..allowance
    };
    let context = Context {
        request: service.next_id(),
        service: RefCell::new(service),
        viewer,
        token,
        allowance,
        cost,
        injected,
        field_failed: Cell::new(false),
        errors: RefCell::default(),
    };
    let root = Resolver {
        context: &context,
        object: if operation.is_mutation() {
            Object::Mutation
        } else {
            Object::Query
        },
    };
    let execution = Execution::new(schema, &document)
        .operation(operation)
        .coerced_variable_values(&variables);
    let response = execution.execute_sync(&root).map_err(request_error)?;
    if context.has_fault(&Fault::AppliesThenBadGateway) {
        return Ok(Reply::page(502));
    }
    let mut errors = context.errors.take();
    errors.extend(
        response
            .errors
            .iter()
            .map(|error| resolver::typed_error(json!(error))),
    );
    let mut reply = json!({"data": response.data});
    if !errors.is_empty() {
        reply["errors"] = errors.into();
    }
    Ok(Reply::json(200, &reply))
}

/// Rewords an unknown field as GitHub does, since that is how a client learns that a server lacks a
/// feature.
fn document_error(error: &apollo_compiler::response::GraphQLError) -> Value {
    match error.message.split('`').collect::<Vec<_>>()[..] {
        ["type ", type_name, " does not have a field ", field, ""] => json!({
            "message": format!("Field '{field}' doesn't exist on type '{type_name}'"),
            "locations": error.locations,
            "path": ["query", field],
            "extensions": {"code": "undefinedField", "typeName": type_name, "fieldName": field},
        }),
        _ => json!(error),
    }
}
