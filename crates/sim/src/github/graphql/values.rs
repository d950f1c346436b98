//! The values that fields resolve to, and their paging.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::git::Oid;
use crate::github::service::{Answer, Refusal, timestamp};

/// An object whose fields are worked out on demand. The first number is a PR's, and a `usize` is an
/// index into it.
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
    /// A null, with a `FORBIDDEN` error in these words.
    Forbidden(&'static str),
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
pub fn filter_allows(filter: &Value, name: &str) -> bool {
    match filter {
        Value::Null => true,
        Value::Array(names) => names.iter().any(|listed| listed == name),
        single => single == name,
    }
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
