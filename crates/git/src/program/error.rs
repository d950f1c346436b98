//! How the git program fails. This is the only file that reads the words of its errors.

use std::process::ExitStatus;

use qrspi_model::Error;

/// A call of the git program that did not succeed. It is the source of the [`Error`] that a caller
/// gets, so [`Error::find_source`] gives it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("git {subcommand} failed")]
pub struct GitError {
    /// The subcommand, such as `fetch`. The other arguments are left out, as they may hold secrets.
    pub subcommand: String,
    /// How git exited.
    pub status: ExitStatus,
    /// What git printed on standard error.
    pub stderr: String,
    /// Which failure it is.
    pub kind: GitErrorKind,
}

/// The failures of git that callers tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GitErrorKind {
    /// Another git holds the checkout's `index.lock`, or has left it behind.
    IndexLocked,
    /// The remote declined a push. Its reasons differ from server to server, so
    /// [`Repo::publish`](crate::Repo::publish) reads the refs to learn whether one had moved.
    Declined,
    /// The remote does not let this login in, or is not trusted. Time will not mend that.
    Denied,
    /// The remote can't change several refs all or nothing.
    NoAtomicPush,
    /// A ref of this clone has a lock file.
    RefLocked,
    /// There is no room on this machine's disk.
    DiskFull,
    /// Any other failure. One that may have reached the remote is worth another try.
    Other,
}

/// The words that tell a failure's kind. The first that are found count.
const KINDS: [(&str, GitErrorKind); 15] = [
    ("index.lock", GitErrorKind::IndexLocked),
    ("Unable to determine if workflow", GitErrorKind::Other),
    ("[remote rejected]", GitErrorKind::Declined),
    ("No space left on device", GitErrorKind::DiskFull),
    ("Disk quota exceeded", GitErrorKind::DiskFull),
    (".lock': File exists", GitErrorKind::RefLocked),
    ("does not support --atomic", GitErrorKind::NoAtomicPush),
    ("Authentication failed", GitErrorKind::Denied),
    ("terminal prompts disabled", GitErrorKind::Denied),
    ("Permission denied (", GitErrorKind::Denied),
    (" denied to ", GitErrorKind::Denied),
    ("returned error: 403", GitErrorKind::Denied),
    ("Repository not found", GitErrorKind::Denied),
    ("Host key verification failed", GitErrorKind::Denied),
    ("certificate", GitErrorKind::Denied),
];

/// The words that tell a failure's cure. The first that are found count.
const CURES: [(&str, &str); 6] = [
    (
        "does not support --atomic",
        "qrspi needs a remote that takes atomic pushes; on its server, set \
         `receive.advertiseAtomic` to true",
    ),
    (
        "to create or update workflow",
        "give the token the scope `workflow`, or the permission Workflows: write; finished work is \
         kept",
    ),
    (
        "can not update more than",
        "in the repository's settings, turn off the limit on how many branches and tags one push \
         can update; qrspi moves a stack in one push",
    ),
    (
        "certificate",
        "if the server has a private authority, set SSL_CERT_FILE to a file with its certificate",
    ),
    (
        ".lock': File exists",
        "if no git is running in this clone, delete that lock file",
    ),
    ("No space left on device", "make room on the disk"),
];

impl GitError {
    pub(super) fn new(subcommand: &str, status: ExitStatus, stderr: &[u8]) -> Self {
        let stderr = String::from_utf8_lossy(stderr).trim().to_owned();
        let known = KINDS.iter().find(|(words, _)| stderr.contains(words));
        let kind = known.map_or(GitErrorKind::Other, |(_, kind)| *kind);
        Self {
            subcommand: subcommand.to_owned(),
            status,
            stderr,
            kind,
        }
    }

    fn cure(&self) -> Option<&'static str> {
        let known = CURES.iter().find(|(words, _)| self.stderr.contains(words));
        known.map(|(_, cure)| *cure)
    }

    /// Which failure of git caused `error`, if one did.
    pub(crate) fn kind_of(error: &Error) -> Option<GitErrorKind> {
        error.find_source::<Self>().map(|git| git.kind)
    }
}

impl From<GitError> for Error {
    fn from(failure: GitError) -> Self {
        let mut error = Self::failed(failure.to_string()).because(&failure.stderr);
        error.hint = failure.cure().map(str::to_owned);
        error.with_source(failure)
    }
}
