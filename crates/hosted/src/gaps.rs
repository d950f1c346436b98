//! Collects what could not be read of a PR.

use qrspi_model::{Error, ErrorKind, PullRequest};

#[derive(Default)]
pub(crate) struct Gaps(Vec<Error>);

impl Gaps {
    pub fn add(&mut self, error: Error) {
        if !self.0.contains(&error) {
            self.0.push(error);
        }
    }

    /// Adds that `what` could not be read.
    pub fn add_about(&mut self, what: impl Into<String>, error: &Error) {
        self.add(error.clone().while_doing(what));
    }

    /// Puts them in `pr`, with the cure for the first that time will not close.
    pub fn record_in(self, pr: &mut PullRequest) {
        pr.gaps.extend(self.0.iter().map(Error::to_string));
        let is_lasting =
            |error: &Error| !error.is_retryable() && error.kind != ErrorKind::Cancelled;
        pr.cure = self.0.into_iter().filter(is_lasting).find_map(|it| it.hint);
    }
}
