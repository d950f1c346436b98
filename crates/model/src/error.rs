//! The one error type: a kind, what failed, why, and what to do next.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// The result of anything in qrspi that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The arguments, config, a template or a ticket are wrong. A person must mend them.
    Usage,
    /// Something broke, and the hint says what to look at.
    Failed,
    /// A service could not be reached, or is limiting us. The same call may work later.
    Transient,
    /// The state moved since it was read. Gather again.
    Stale,
    /// A service understood the request and said no. Asking again will not help.
    Refused,
    /// The run was told to stop.
    Cancelled,
}

/// A failure, with its causes from the outside in, and a next step.
///
/// The words are for people. Code looks at the [`kind`](Self::kind), or at the typed error
/// underneath, which [`find_source`](Self::find_source) gives.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}{}", .causes.iter().flat_map(|cause| [": ", cause]).collect::<String>())]
pub struct Error {
    /// What a caller can do about it.
    pub kind: ErrorKind,
    /// What could not be done.
    pub message: String,
    /// Why, most general first.
    pub causes: Vec<String>,
    /// What a person should do next.
    pub hint: Option<String>,
    #[serde(skip)]
    source: Option<Source>,
}

/// The typed error that an [`Error`] came from.
#[derive(Clone, Debug)]
struct Source(Arc<dyn std::error::Error + Send + Sync>);

// `Error::source` goes through this, and so gives the typed error and not its wrapper.
impl std::ops::Deref for Source {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

/// Two errors are equal if they read the same.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.message == other.message
            && self.causes == other.causes
            && self.hint == other.hint
    }
}

impl Eq for Error {}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            causes: Vec::new(),
            hint: None,
            source: None,
        }
    }

    /// An [`ErrorKind::Usage`] error.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// An [`ErrorKind::Failed`] error.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// An [`ErrorKind::Stale`] error.
    pub fn stale(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Stale, message)
    }

    /// An [`ErrorKind::Refused`] error.
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    /// Adds a deeper cause.
    #[must_use]
    pub fn because(mut self, cause: impl fmt::Display) -> Self {
        self.causes.push(cause.to_string().trim_end().to_owned());
        self
    }

    /// Keeps `source` as the typed error underneath, and adds its words and those of its own
    /// sources as causes.
    #[must_use]
    pub fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        for cause in chain(&source) {
            self = self.because(cause);
        }
        self.with_source(source)
    }

    /// Keeps `source` as the typed error underneath, and adds no words.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.source = Some(Source(Arc::new(source)));
        self
    }

    /// The nearest error of type `E` among its sources.
    pub fn find_source<E: std::error::Error + 'static>(&self) -> Option<&E> {
        chain(self).find_map(|error| error.downcast_ref())
    }

    /// Changes the kind.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Sets the next step.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Says what was being done when this happened. The kind and hint stay.
    #[must_use]
    pub fn while_doing(mut self, message: impl Into<String>) -> Self {
        let cause = std::mem::replace(&mut self.message, message.into());
        self.causes.insert(0, cause);
        self
    }

    /// Whether the same call may succeed later, with nothing mended.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Transient | ErrorKind::Stale)
    }
}

/// `error`, and then each of its sources.
fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// Turns another library's error into an [`Error`].
pub trait Context<T> {
    /// Fails with `message`, keeping the original error as the cause.
    fn context(self, message: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Context<T> for Result<T, E> {
    fn context(self, message: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::failed(message.to_string()).caused_by(error))
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn the_typed_source_stays_through_more_context() {
        let failure: io::Result<()> = Err(io::ErrorKind::StorageFull.into());
        let error = failure
            .context("can't write")
            .unwrap_err()
            .while_doing("can't publish");
        assert_eq!(
            error.find_source::<io::Error>().map(io::Error::kind),
            Some(io::ErrorKind::StorageFull)
        );
        assert_eq!(
            error.to_string(),
            "can't publish: can't write: no storage space"
        );
    }
}
