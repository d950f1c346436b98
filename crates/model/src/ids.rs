//! Names. Each that ends up in a ref or a path is checked when it is made, so that it is safe
//! there.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// Makes a type that has `FromStr` and `Display` a plain string in JSON.
macro_rules! stored_as_text {
    ($name:ident, $pattern:literal) => {
        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "pattern": $pattern })
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// An id that a forge chooses, and that qrspi only hands back.
macro_rules! opaque_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

opaque_id! {
    /// Names one review or comment, among all the PRs of a repository.
    FeedbackId
}
opaque_id! {
    /// Names one review thread.
    ThreadId
}

/// How deep subtasks may be nested.
const MAX_SUBTASK_DEPTH: usize = 4;

/// A ticket's id, such as `RUS-42`, or `RUS-42.1` for a subtask. It is read in any letter case, and
/// kept in capitals.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TicketId {
    prefix: String,
    number: u32,
    /// The numbers after the dots.
    subtask: Vec<u32>,
}

impl TicketId {
    /// The part before the hyphen.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The number after the hyphen.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Whether more numbers follow that one, after dots.
    pub fn is_subtask(&self) -> bool {
        !self.subtask.is_empty()
    }

    /// The id with the same numbers, and the prefix of `other`.
    #[must_use]
    pub fn with_prefix_of(&self, other: &Self) -> Self {
        Self {
            prefix: other.prefix.clone(),
            ..self.clone()
        }
    }

    /// The branch that holds `layer`, unless the config's `branch` gave it another name.
    /// [`Ledger::branch`](crate::Ledger::branch) gives the name in either case.
    pub fn branch(&self, layer: LayerName) -> String {
        format!("{self}/{layer}")
    }

    /// The error for a ticket that the tracker does not have.
    pub fn unknown(&self) -> Error {
        Error::usage(format!("there is no ticket {self}")).hint(
            "`qrspi ticket list` shows the tickets, and `qrspi ticket new --title TEXT` makes one",
        )
    }

    /// Where the record of `layer`'s revisions is committed. Each has its own, so that revising one
    /// conflicts with none.
    pub fn revision_log(&self, layer: LayerName) -> String {
        self.artifact(&format!("{layer}/revision-log.md"))
    }

    /// Where the artifact called `file` is committed.
    pub fn artifact(&self, file: &str) -> String {
        format!(".qrspi/{self}/{file}")
    }
}

impl FromStr for TicketId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            Error::usage(format!("{text:?} is not a ticket id")).hint(
                "an id is letters, a hyphen and a number, like T-1; \
                 `qrspi ticket list` shows yours",
            )
        };
        let (prefix, numbers) = text.split_once('-').ok_or_else(invalid)?;
        let is_valid = prefix.len() <= 32
            && prefix.starts_with(|c: char| c.is_ascii_alphabetic())
            && prefix.bytes().all(|b| b.is_ascii_alphanumeric())
            && numbers.bytes().all(|b| b.is_ascii_digit() || b == b'.')
            && numbers.matches('.').count() <= MAX_SUBTASK_DEPTH;
        if !is_valid {
            return Err(invalid());
        }
        let mut numbers = numbers
            .split('.')
            .map(|number| number.parse().map_err(|_| invalid()));
        Ok(Self {
            prefix: prefix.to_ascii_uppercase(),
            number: numbers.next().ok_or_else(invalid)??,
            subtask: numbers.collect::<Result<_, _>>()?,
        })
    }
}

impl fmt::Display for TicketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_subtask() && f.width().is_none() {
            return write!(f, "{}-{}", self.prefix, self.number);
        }
        let mut text = format!("{}-{}", self.prefix, self.number);
        text.extend(self.subtask.iter().map(|it| format!(".{it}")));
        f.pad(&text)
    }
}
stored_as_text!(
    TicketId,
    "^[A-Za-z][A-Za-z0-9]{0,31}-[0-9]+([.][0-9]+){0,4}$"
);

/// A git object id, SHA-1 or SHA-256, in lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Oid(String);

impl Oid {
    /// The whole id.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first seven digits, for people.
    pub fn short(&self) -> &str {
        &self.0[..7]
    }

    /// Whether `text` is this id, or at least its first seven digits.
    pub fn is_named_by(&self, text: &str) -> bool {
        text.len() >= 7
            && self
                .0
                .get(..text.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(text))
    }
}

impl FromStr for Oid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|b| b.is_ascii_hexdigit()) {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            Err(Error::failed(format!(
                "{text:?} is not a full git object id"
            )))
        }
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
stored_as_text!(Oid, "^[0-9a-fA-F]{40}([0-9a-fA-F]{24})?$");

/// Seconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// This moment and `seconds` more.
    pub fn plus(self, seconds: u64) -> Self {
        Self(self.0.saturating_add_unsigned(seconds))
    }

    /// How many seconds it is until `later`; zero if that has passed.
    pub fn until(self, later: Self) -> u64 {
        later.0.saturating_sub(self.0).try_into().unwrap_or(0)
    }
}

/// One of the three parts of a ticket's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// What to build, and why.
    Design,
    /// How to build it, in slices.
    Plan,
    /// The code.
    Implement,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Design => "design",
            Self::Plan => "plan",
            Self::Implement => "implement",
        })
    }
}

/// One branch of a ticket's stack. A slice keeps its name when the plan moves it, so only the ledger
/// has the stack's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LayerName {
    /// `design`
    Design,
    /// `plan`
    Plan,
    /// `slice-N`, counted from 1.
    Slice(u32),
}

impl LayerName {
    /// The stage that builds this layer.
    pub fn stage(self) -> Stage {
        match self {
            Self::Design => Stage::Design,
            Self::Plan => Stage::Plan,
            Self::Slice(_) => Stage::Implement,
        }
    }

    /// The names of `layers`, with commas between them.
    pub fn list<'a>(layers: impl IntoIterator<Item = &'a Self>) -> String {
        let names: Vec<_> = layers.into_iter().map(Self::to_string).collect();
        names.join(", ")
    }

    /// The slice's number, if this is one.
    pub fn slice(self) -> Option<u32> {
        match self {
            Self::Slice(number) => Some(number),
            _ => None,
        }
    }
}

impl FromStr for LayerName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.to_ascii_lowercase();
        let slice_number = name.strip_prefix("slice-").map(str::parse);
        match (name.as_str(), slice_number) {
            ("design", _) => Ok(Self::Design),
            ("plan", _) => Ok(Self::Plan),
            (_, Some(Ok(number @ 1..))) => Ok(Self::Slice(number)),
            _ => Err(Error::usage(format!("{text:?} is not a layer"))
                .hint("layers are called design, plan, slice-1, slice-2, ...")),
        }
    }
}

impl fmt::Display for LayerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Design => f.pad("design"),
            Self::Plan => f.pad("plan"),
            Self::Slice(number) if f.width().is_none() => write!(f, "slice-{number}"),
            Self::Slice(number) => f.pad(&format!("slice-{number}")),
        }
    }
}
stored_as_text!(LayerName, "^(design|plan|slice-[1-9][0-9]*)$");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_id_is_read_in_any_case_and_sorts_by_number() {
        let id = |text: &str| text.parse::<TicketId>().unwrap();
        assert_eq!(id("rus-42").to_string(), "RUS-42");
        assert_eq!(id("back-24.02").to_string(), "BACK-24.2");
        let ids = ["T-9", "T-9.2", "T-9.10", "T-10"].map(id);
        assert!(ids.is_sorted());
    }

    #[test]
    fn nothing_that_is_unsafe_in_a_ref_or_path_is_a_ticket_id() {
        for text in [
            "",
            "T",
            "T-",
            "-1",
            "1-1",
            "T-1/x",
            "../T-1",
            "T-1.lock",
            "T-1.",
            "T-1..2",
            "T-1.1.1.1.1.1",
            "T-+1",
            "T -1",
            "É-1",
            "T-99999999999",
        ] {
            assert!(text.parse::<TicketId>().is_err(), "{text}");
        }
    }
}
