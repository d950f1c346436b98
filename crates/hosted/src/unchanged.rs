//! The last look at a PR before it is merged, on a forge that has no stacks.

use qrspi_model::{Error, MergeOutcome, MergeRequest, Result};

/// A PR as it was just read.
pub(crate) struct Seen<'a> {
    pub head: &'a str,
    pub base: &'a str,
    pub is_merged: bool,
    pub is_open: bool,
}

impl Seen<'_> {
    /// Fails unless merging it would do just what was asked. Gives the outcome if there is nothing
    /// left to do.
    pub fn check_against(&self, request: &MergeRequest) -> Result<Option<MergeOutcome>> {
        let why = if self.head != request.head.as_str() {
            format!("its head is no longer {}", request.head.short())
        } else if self.base != request.base {
            format!("its base is {}, not {}", self.base, request.base)
        } else if self.is_merged {
            return Ok(Some(MergeOutcome::Merged));
        } else if !self.is_open {
            "it was closed".into()
        } else if request.expected.iter().any(|it| *it != request.pr.number) {
            "the PRs that would merge with it are not the expected ones".into()
        } else {
            return Ok(None);
        };
        Err(Error::stale(why))
    }
}
