//! The bridge from the simulator's objects to the GraphQL executor.

use apollo_compiler::resolvers::{FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use serde_json::{Value, json};

use super::context::Context;
use super::values::{Object, Resolved};
use super::{issues, mutations};
use crate::github::service::{Answer, Refusal};
use crate::github::tokens::needs_of_field;

/// The executor's errors carry only a message, so the type and the words are put in it, between
/// three of these.
const TYPE_MARK: char = '\u{1}';

/// Moves the type out of the message of one of the executor's errors.
pub fn typed_error(mut error: Value) -> Value {
    let text = error["message"].as_str().unwrap_or_default().to_owned();
    if let [_, kind, message, _] = text.split(TYPE_MARK).collect::<Vec<_>>()[..] {
        error["message"] = message.into();
        if !kind.is_empty() {
            error["type"] = kind.into();
        }
    }
    error
}

pub struct Resolver<'c, 's> {
    pub context: &'c Context<'s>,
    pub object: Object,
}

impl<'c> Resolver<'c, '_> {
    fn resolve(&self, info: &ResolveInfo<'_>) -> Answer<Resolved> {
        let context = self.context;
        let field = info.field_name();
        let key = info.field_selections()[0].response_key().as_str();
        let args = if info.arguments().is_empty() {
            Value::Null
        } else {
            json!(info.arguments())
        };
        if field != "nodes" || !args.is_null() {
            context.fail_injected(field)?;
        }
        let is_issue = issues::handles(field, &args["input"]);
        for need in needs_of_field(self.type_name(), field, is_issue) {
            let check = context.token.check(*need);
            check.map_err(|words| Refusal::new("FORBIDDEN", words))?;
        }
        match &self.object {
            Object::Mutation if is_issue => issues::apply(context, field, &args["input"]),
            Object::Mutation => mutations::apply(context, key, field, &args["input"]),
            object => context.view(|view| view.field(object, key, field, &args)),
        }
    }

    fn to_executor_value(&self, value: Resolved) -> Result<ResolvedValue<'c>, FieldError> {
        Ok(match value {
            Resolved::Leaf(leaf) => ResolvedValue::leaf(leaf),
            Resolved::Object(object) => ResolvedValue::object(Resolver {
                context: self.context,
                object,
            }),
            Resolved::List(items) => {
                let items = items.into_iter().map(|item| {
                    let value = self.to_executor_value(item);
                    Ok(value.unwrap_or_else(|error| ResolvedValue::object(RefusedItem(error))))
                });
                ResolvedValue::List(Box::new(Vec::from_iter(items).into_iter()))
            }
            Resolved::Forbidden(words) => {
                return Err(field_error(Refusal::new("FORBIDDEN", words)));
            }
        })
    }
}

/// An item of a list that GitHub makes null by itself. The executor would null the whole list for an
/// error, but only the item for an unknown type, and so the error poses as one.
struct RefusedItem(FieldError);

impl ObjectValue for RefusedItem {
    fn type_name(&self) -> &str {
        &self.0.message
    }

    fn resolve_field<'a>(
        &'a self,
        info: &'a ResolveInfo<'a>,
    ) -> Result<ResolvedValue<'a>, FieldError> {
        Err(self.unknown_field_error(info))
    }
}

fn field_error(Refusal { kind, message }: Refusal) -> FieldError {
    FieldError {
        message: format!("{TYPE_MARK}{kind}{TYPE_MARK}{message}{TYPE_MARK}"),
    }
}

impl ObjectValue for Resolver<'_, '_> {
    fn type_name(&self) -> &str {
        match &self.object {
            Object::Query => "Query",
            Object::Mutation => "Mutation",
            Object::Repository => "Repository",
            Object::Organization => "Organization",
            Object::Team(_) => "Team",
            Object::Ref(_) => "Ref",
            Object::Commit(_) => "Commit",
            Object::Rollup(_) => "StatusCheckRollup",
            Object::Check(index)
                if self.context.service.borrow().ci.checks[*index].is_check_run =>
            {
                "CheckRun"
            }
            Object::Check(_) => "StatusContext",
            Object::Issue(_) => "Issue",
            Object::Stack(_) => "PullRequestStack",
            Object::Pull(_) => "PullRequest",
            Object::Review(..) => "PullRequestReview",
            Object::Comment(..) => "IssueComment",
            Object::Thread(..) => "PullRequestReviewThread",
            Object::ThreadComment(..) => "PullRequestReviewComment",
            Object::Record(type_name, _) => type_name,
        }
    }

    fn resolve_field<'a>(
        &'a self,
        info: &'a ResolveInfo<'a>,
    ) -> Result<ResolvedValue<'a>, FieldError> {
        self.to_executor_value(self.resolve(info).map_err(field_error)?)
    }
}
