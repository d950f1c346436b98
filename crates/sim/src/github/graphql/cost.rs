//! What an operation costs, and the limits that are checked before it runs.

use std::collections::HashMap;

use apollo_compiler::executable::{Field, Operation, Selection, SelectionSet};
use apollo_compiler::response::JsonMap;
use apollo_compiler::{ExecutableDocument, ast};
use serde_json::{Value, json};

const MAX_NODES: u64 = 500_000;

#[derive(Default)]
pub struct Cost {
    /// How many connections are fetched, if every page is full.
    fetches: u64,
    /// How many nodes those hold.
    pub nodes: u64,
    /// Each field in the operation, with the number of its `ids`, or else of its uses.
    pub fields: HashMap<String, usize>,
    /// A field of a team that it selects, whether or not any team is in the reply.
    pub field_of_team: Option<String>,
}

struct Walk<'a> {
    document: &'a ExecutableDocument,
    variables: &'a JsonMap,
    cost: Cost,
}

fn error(kind: &str, message: String) -> Value {
    json!({"type": kind, "message": message})
}

impl Cost {
    /// Prices an operation, or gives the GraphQL error that refuses it.
    pub fn of(
        document: &ExecutableDocument,
        operation: &Operation,
        variables: &JsonMap,
    ) -> Result<Self, Value> {
        let mut walk = Walk {
            document,
            variables,
            cost: Self::default(),
        };
        walk.selections(&operation.selection_set, 1)?;
        let nodes = walk.cost.nodes;
        if nodes > MAX_NODES {
            let message = format!(
                "This query requests up to {nodes} possible nodes which exceeds the maximum \
                 limit of 500,000."
            );
            return Err(error("MAX_NODE_LIMIT_EXCEEDED", message));
        }
        Ok(walk.cost)
    }

    pub fn points(&self) -> u64 {
        ((self.fetches + 50) / 100).max(1)
    }
}

impl Walk<'_> {
    /// Prices selections that are made on each of `parents` objects.
    fn selections(&mut self, set: &SelectionSet, parents: u64) -> Result<(), Value> {
        for selection in &set.selections {
            let condition = |name| {
                let directive = selection.directives().get(name)?;
                self.value(directive.specified_argument_by_name("if")?)
                    .as_bool()
            };
            if condition("skip") == Some(true) || condition("include") == Some(false) {
                continue;
            }
            match selection {
                Selection::Field(field) => {
                    if set.ty == "Team" && field.name != "__typename" {
                        self.cost.field_of_team = Some(field.name.to_string());
                    }
                    self.field(field, parents)?
                }
                Selection::InlineFragment(fragment) => {
                    self.selections(&fragment.selection_set, parents)?
                }
                Selection::FragmentSpread(spread) => {
                    self.selections(
                        &self.document.fragments[&spread.fragment_name].selection_set,
                        parents,
                    )?;
                }
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, parents: u64) -> Result<(), Value> {
        let ids = self.argument(field, "ids").as_array().map(Vec::len);
        let is_page = field.name == "nodes" && field.arguments.is_empty();
        if !is_page {
            *self.cost.fields.entry(field.name.to_string()).or_default() += ids.unwrap_or(1);
        }
        let children = match ids {
            Some(count @ 101..) => {
                let message =
                    format!("You may not provide more than 100 node ids; you provided {count}.");
                return Err(error("ARGUMENT_LIMIT", message));
            }
            Some(count) => parents * count as u64,
            None if field.ty().inner_named_type().ends_with("Connection") => {
                let nodes = parents.saturating_mul(self.page_size(field)?);
                self.cost.fetches = self.cost.fetches.saturating_add(parents);
                self.cost.nodes = self.cost.nodes.saturating_add(nodes);
                nodes
            }
            None => parents,
        };
        self.selections(&field.selection_set, children)
    }

    fn page_size(&self, field: &Field) -> Result<u64, Value> {
        let name = &field.name;
        let only_counts = field.selection_set.selections.iter().all(|selection| {
            selection
                .as_field()
                .is_some_and(|field| field.name.ends_with("Count") || field.name == "__typename")
        });
        match (
            self.argument(field, "first").as_i64(),
            self.argument(field, "last").as_i64(),
        ) {
            (Some(size @ 1..=100), None) | (None, Some(size @ 1..=100)) => Ok(size.unsigned_abs()),
            (None, None) if only_counts => Ok(0),
            (None, None) => Err(error(
                "MISSING_PAGINATION_BOUNDARIES",
                format!(
                    "You must provide a `first` or `last` value to properly paginate the \
                     `{name}` connection."
                ),
            )),
            (Some(_), Some(_)) => Err(error(
                "INVALID_PAGINATION",
                format!(
                    "Passing both `first` and `last` to paginate the `{name}` connection is \
                     not supported."
                ),
            )),
            (Some(size), None) | (None, Some(size)) => Err(error(
                "EXCESSIVE_PAGINATION",
                format!(
                    "Requesting {size} records on the `{name}` connection is outside the \
                     limit of 1 to 100."
                ),
            )),
        }
    }

    fn argument(&self, field: &Field, name: &str) -> Value {
        field
            .specified_argument_by_name(name)
            .map_or(Value::Null, |value| self.value(value))
    }

    /// As much of a value as pricing needs: numbers, booleans, and the lengths of lists.
    fn value(&self, value: &ast::Value) -> Value {
        match value {
            ast::Value::Variable(name) => json!(self.variables.get(name.as_str())),
            ast::Value::Int(number) => json!(number.try_to_i32().ok()),
            ast::Value::Boolean(flag) => json!(flag),
            ast::Value::List(items) => items.iter().map(|item| self.value(item)).collect(),
            _ => Value::Null,
        }
    }
}
