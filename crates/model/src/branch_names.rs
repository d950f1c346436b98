//! The names of a ticket's branches.

use std::fmt::{self, Display, Write};

use serde::{Deserialize, Serialize};

use crate::{Error, TicketId};

const TICKET: &str = "{ticket}";
const LAYER: &str = "{layer}";
const USUAL: &str = "{ticket}/{layer}";
const MAX_BYTES: usize = 150;

/// A pattern such as `agents/{ticket}/{layer}`. Every name that it gives is one that git takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct BranchNames(String);

impl BranchNames {
    /// The branch for one part of `ticket`: a layer, or a landing.
    pub fn name(&self, ticket: &TicketId, layer: impl Display) -> String {
        let mut name = String::with_capacity(self.0.len() + 16);
        let written = if self.is_usual() {
            write!(name, "{ticket}/{layer}")
        } else {
            self.fill_in(&mut name, ticket, layer)
        };
        written.expect("a String takes any text");
        name
    }

    fn fill_in(&self, name: &mut String, ticket: &TicketId, layer: impl Display) -> fmt::Result {
        for piece in self.0.split_inclusive('}') {
            match (piece.strip_suffix(TICKET), piece.strip_suffix(LAYER)) {
                (Some(before), _) => write!(name, "{before}{ticket}")?,
                (_, Some(before)) => write!(name, "{before}{layer}")?,
                _ => name.push_str(piece),
            }
        }
        Ok(())
    }

    /// How the names of all the branches of `ticket` start.
    pub fn prefix(&self, ticket: &TicketId) -> String {
        let before_layer = self.0.split(LAYER).next().unwrap_or_default();
        before_layer.replace(TICKET, &ticket.to_string())
    }

    /// Whether this is `{ticket}/{layer}`.
    pub fn is_usual(&self) -> bool {
        self.0 == USUAL
    }
}

impl Default for BranchNames {
    fn default() -> Self {
        Self(USUAL.into())
    }
}

impl TryFrom<String> for BranchNames {
    type Error = Error;

    fn try_from(pattern: String) -> Result<Self, Error> {
        let fault = |why: &str| {
            Err(Error::usage(format!(
                "expected a pattern like \"agents/{TICKET}/{LAYER}\", and this one {why}"
            )))
        };
        if !pattern.contains(TICKET) || !pattern.contains(LAYER) {
            return fault("lacks one of the two");
        }
        let sample = pattern.replace(TICKET, "T-1").replace(LAYER, "design");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        if !sample.chars().all(is_plain) {
            return fault("has something besides those, letters, digits and - _ . /");
        }
        let is_bad_part =
            |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
        if pattern.len() > MAX_BYTES
            || sample.split('/').any(is_bad_part)
            || sample.contains("..")
            || sample.ends_with('.')
            || sample.starts_with('-')
            || sample.starts_with("refs/")
        {
            return fault("gives a name that a branch can't have");
        }
        Ok(Self(pattern))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_filled_in_or_refused() {
        let parse = |pattern: &str| BranchNames::try_from(pattern.to_owned());
        let ticket = "t-4".parse().unwrap();
        let names = parse("feat/{layer}_{ticket}-bot").unwrap();
        assert_eq!(names.name(&ticket, "plan"), "feat/plan_T-4-bot");
        for pattern in [
            "{ticket}",
            "{layer}",
            "{Ticket}/{layer}",
            "{title}/{ticket}/{layer}",
            "a b/{ticket}/{layer}",
            "/{ticket}/{layer}",
            "-{ticket}/{layer}",
            "../{ticket}/{layer}",
            "{ticket}/{layer}.lock",
            "refs/heads/{ticket}/{layer}",
        ] {
            assert!(parse(pattern).is_err(), "{pattern}");
        }
    }
}
