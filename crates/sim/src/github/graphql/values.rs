//! The values that fields resolve to, their paging, and the bridge from them to the executor.

use std::cell::{Cell, RefCell};

use apollo_compiler::resolvers::{FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::cost::Cost;
use super::{issues, mutations};
use crate::github::faults::{Fault, Injected};
use crate::github::git::Oid;
use crate::github::service::accounts::Allowance;
use crate::github::service::{Answer, Refusal, Service, timestamp};

/// One request.
pub struct Context<'a> {
    pub service: RefCell<&'a mut Service>,
    /// Tells this request from others.
    pub request: u64,
    pub viewer: &'a str,
    pub allowance: Allowance,
    pub cost: Cost,
    pub injected: Option<Injected>,
    pub field_failed: Cell<bool>,
    /// Errors that don't make the whole of their field null.
    pub errors: RefCell<Vec<Value>>,
}

/// What a read sees: the service, as one request finds it.
pub struct View<'a, 's> {
    pub service: &'a Service,
    pub context: &'a Context<'s>,
}

/// An object whose fields are worked out on demand. The first number is a PR's, and a `usize` is an index into it.
#[derive(Clone)]
pub enum Object {
    Query,
    Mutation,
    Repository,
    Organization,
    Team(String),
    Ref(String),
    Commit(Oid),
    Rollup(Oid),
    /// An index into all the checks.
    Check(usize),
    Issue(u64),
    Stack(u64),
    Pull(u64),
    Review(u64, usize),
    Comment(u64, usize),
    Thread(u64, usize),
    ThreadComment(u64, usize, usize),
    /// A type's name, and fields that take no arguments.
    Record(&'static str, Vec<(&'static str, Resolved)>),
}

#[derive(Clone)]
pub enum Resolved {
    Leaf(Value),
    Object(Object),
    List(Vec<Resolved>),
}

pub const NULL: Resolved = Resolved::Leaf(Value::Null);

/// Makes an [`Object::Record`] from its type's name and `field: value` pairs.
macro_rules! record {
    ($type_name:expr, $($field:literal: $value:expr),* $(,)?) => {
        Resolved::Object(Object::Record($type_name, vec![$(($field, Resolved::from($value))),*]))
    };
}
pub(super) use record;

macro_rules! leaves {
    ($($leaf:ty),*) => {$(
        impl From<$leaf> for Resolved {
            fn from(leaf: $leaf) -> Self {
                Self::Leaf(json!(leaf))
            }
        }
    )*};
}
leaves!(bool, u64, usize, &str, String, &String);

impl From<Object> for Resolved {
    fn from(object: Object) -> Self {
        Self::Object(object)
    }
}

impl<T: Into<Resolved>> From<Option<T>> for Resolved {
    fn from(value: Option<T>) -> Self {
        value.map_or(NULL, Into::into)
    }
}

pub fn list(items: impl IntoIterator<Item = impl Into<Resolved>>) -> Resolved {
    Resolved::List(items.into_iter().map(Into::into).collect())
}

pub fn time(seconds: impl Into<Option<i64>>) -> Resolved {
    seconds.into().map(timestamp).into()
}

/// Whether a filter argument, a list that may be absent, lets `name` through.
pub fn admits(filter: &Value, name: &str) -> bool {
    filter
        .as_array()
        .map_or(filter.is_null() || filter == name, |names| {
            names.iter().any(|listed| listed == name)
        })
}

/// The page of a connection that `args` asks for.
pub fn page(
    type_name: &'static str,
    args: &Value,
    items: impl IntoIterator<Item = impl Into<Resolved>>,
) -> Answer<Resolved> {
    let position = |name: &str| {
        let Some(cursor) = args[name].as_str() else {
            return Ok(None);
        };
        let text = STANDARD
            .decode(cursor)
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let position = text.and_then(|text| text.strip_prefix(type_name)?.parse::<usize>().ok());
        let invalid = || format!("`{cursor}` does not appear to be a valid cursor.");
        position
            .map(Some)
            .ok_or_else(|| Refusal::new("INVALID_CURSOR_ARGUMENTS", invalid()))
    };
    let items: Vec<_> = items.into_iter().collect();
    let total = items.len();
    let mut end = position("before")?.map_or(total, |before| before.min(total));
    let mut start = position("after")?.map_or(0, |after| after.saturating_add(1).min(end));
    if let Some(first) = args["first"].as_u64() {
        end = end.min(start + first as usize);
    }
    if let Some(last) = args["last"].as_u64() {
        start = start.max(end.saturating_sub(last as usize));
    }
    let cursor =
        |position: usize| (start < end).then(|| STANDARD.encode(format!("{type_name}{position}")));
    Ok(record!(type_name,
        "nodes": list(items.into_iter().take(end).skip(start)),
        "totalCount": total,
        "filteredCount": total,
        "pageInfo": record!("PageInfo",
            "hasNextPage": end < total,
            "hasPreviousPage": start > 0,
            "startCursor": cursor(start),
            "endCursor": cursor(end.saturating_sub(1)),
        ),
    ))
}

/// The refusal of a field that the schema has and the simulator lacks.
pub fn unknown<T>(field: &str) -> Answer<T> {
    Err(Refusal::new(
        "INTERNAL",
        format!("The simulator does not implement `{field}`."),
    ))
}

impl Context<'_> {
    pub fn view<T>(&self, read: impl FnOnce(&View<'_, '_>) -> T) -> T {
        read(&View {
            service: &self.service.borrow(),
            context: self,
        })
    }

    pub fn suffers(&self, fault: &Fault) -> bool {
        self.injected
            .as_ref()
            .is_some_and(|injected| injected.fault == *fault)
    }

    pub fn report(&self, path: Value, Refusal { kind, message }: Refusal) {
        self.errors
            .borrow_mut()
            .push(json!({"type": kind, "path": path, "message": message}));
    }

    fn fail_injected(&self, field: &str) -> Answer<()> {
        match self
            .injected
            .as_ref()
            .filter(|injected| injected.target == field || injected.target == "*")
        {
            Some(Injected {
                fault: Fault::PartialData,
                ..
            }) if !self.field_failed.replace(true) => Err(Refusal::new(
                "RESOURCE_LIMITS_EXCEEDED",
                "Resource limits for this query exceeded.",
            )),
            Some(Injected {
                fault: Fault::Forbidden,
                ..
            }) => Err(Refusal::new(
                "FORBIDDEN",
                "Resource not accessible by integration",
            )),
            _ => Ok(()),
        }
    }
}

/// The executor's errors carry only a message, so the type rides in it between two of these.
const TYPE_MARK: char = '\u{1}';

/// Moves the type out of the message of one of the executor's errors.
pub fn typed_error(mut error: Value) -> Value {
    let text = error["message"].as_str().unwrap_or_default().to_owned();
    if let [_, kind, message] = text.splitn(3, TYPE_MARK).collect::<Vec<_>>()[..] {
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
        match &self.object {
            Object::Mutation if issues::handles(field, &args["input"]) => {
                issues::apply(context, field, &args["input"])
            }
            Object::Mutation => mutations::apply(context, key, field, &args["input"]),
            object => context.view(|view| view.field(object, key, field, &args)),
        }
    }

    fn lift(&self, value: Resolved) -> ResolvedValue<'c> {
        match value {
            Resolved::Leaf(leaf) => ResolvedValue::leaf(leaf),
            Resolved::Object(object) => ResolvedValue::object(Resolver {
                context: self.context,
                object,
            }),
            Resolved::List(items) => ResolvedValue::list(
                items
                    .into_iter()
                    .map(|item| self.lift(item))
                    .collect::<Vec<_>>(),
            ),
        }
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
                if self.context.service.borrow().ci.checks[*index]
                    .run
                    .is_some() =>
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
        match self.resolve(info) {
            Ok(value) => Ok(self.lift(value)),
            Err(Refusal { kind, message }) => Err(FieldError {
                message: format!("{TYPE_MARK}{kind}{TYPE_MARK}{message}"),
            }),
        }
    }
}
