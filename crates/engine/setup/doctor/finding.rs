//! What `doctor` reports.

use qrspi_model::{Error, Result};
use serde::Serialize;

/// One thing that was checked.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What was checked, in a word.
    pub subject: &'static str,
    /// How it stands.
    pub health: Health,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// How a [`Finding`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// There is nothing to do.
    Fine,
    /// It works, at a cost that is worth knowing.
    Note,
    /// Tickets will not land like this.
    Fault,
}

impl Finding {
    pub(super) fn fine(subject: &'static str, detail: impl Into<String>) -> Self {
        Self {
            subject,
            health: Health::Fine,
            detail: detail.into(),
            hint: None,
        }
    }

    pub(super) fn note(
        subject: &'static str,
        detail: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self {
            subject,
            health: Health::Note,
            detail: detail.into(),
            hint: Some(hint.into()),
        }
    }

    pub(super) fn fault(subject: &'static str, error: Error) -> Self {
        Self {
            subject,
            health: Health::Fault,
            detail: error.to_string(),
            hint: error.hint,
        }
    }

    pub(super) fn of(subject: &'static str, outcome: Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self::fine(subject, detail),
            Err(error) => Self::fault(subject, error),
        }
    }
}
