//! What an operation costs: a tenth of a point for a property, a point for an object, and for a
//! connection, that much again for each node that it could hold.

use apollo_compiler::executable::{Operation, Selection, SelectionSet};
use apollo_compiler::response::JsonMap;
use apollo_compiler::{ExecutableDocument, ast};
use serde_json::{Value, json};

use super::fields::DEFAULT_PAGE;

pub(super) fn points(
    document: &ExecutableDocument,
    operation: &Operation,
    variables: &JsonMap,
) -> u64 {
    tenths(document, &operation.selection_set, variables).div_ceil(10)
}

fn tenths(document: &ExecutableDocument, set: &SelectionSet, variables: &JsonMap) -> u64 {
    let value = |value: &ast::Value| match value {
        ast::Value::Variable(name) => json!(variables.get(name.as_str())),
        ast::Value::Int(number) => json!(number.try_to_i32().ok()),
        ast::Value::Boolean(flag) => json!(flag),
        _ => Value::Null,
    };
    let inner = |set: &SelectionSet| tenths(document, set, variables);
    let condition = |selection: &Selection, name: &str| {
        value(
            selection
                .directives()
                .get(name)?
                .specified_argument_by_name("if")?,
        )
        .as_bool()
    };
    let prices = set.selections.iter().map(|selection| match selection {
        _ if condition(selection, "include") == Some(false)
            || condition(selection, "skip") == Some(true) =>
        {
            0
        }
        Selection::Field(field) if field.selection_set.selections.is_empty() => 1,
        Selection::Field(field) if field.ty().inner_named_type().ends_with("Connection") => {
            let first = field
                .specified_argument_by_name("first")
                .and_then(|first| value(first).as_u64());
            inner(&field.selection_set).saturating_mul(first.unwrap_or(DEFAULT_PAGE))
        }
        Selection::Field(field) => inner(&field.selection_set).saturating_add(10),
        Selection::InlineFragment(fragment) => inner(&fragment.selection_set),
        Selection::FragmentSpread(spread) => {
            inner(&document.fragments[&spread.fragment_name].selection_set)
        }
    });
    prices.fold(0, u64::saturating_add)
}
