//! Who the user is to git.

use gix::actor::{Signature, SignatureRef};
use qrspi_model::{Error, Result};

use crate::program::Git;
use crate::program::config::is_true;

/// A person, as git names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Their name.
    pub name: String,
    /// Their email address.
    pub email: String,
}

/// How the user's commits are made.
pub(crate) struct CommitSettings {
    pub author: Signature,
    pub committer: Signature,
    /// The value of `commit.gpgsign`.
    pub should_sign: bool,
}

impl CommitSettings {
    pub fn read(git: &Git, gpgsign: Option<&str>) -> Result<Self> {
        let should_sign = is_true("commit.gpgsign", gpgsign.unwrap_or("false"))?;
        Ok(Self {
            author: read_signature(git, "GIT_AUTHOR_IDENT")?,
            committer: read_signature(git, "GIT_COMMITTER_IDENT")?,
            should_sign,
        })
    }
}

fn read_signature(git: &Git, variable: &str) -> Result<Signature> {
    let line = git.run(&["var", variable]).map_err(|cause| {
        let hint = "run `git config user.name \"Your Name\"` and \
                    `git config user.email you@example.com`";
        Error::usage("git does not know who you are")
            .with_source(cause)
            .hint(hint)
    })?;
    parse_signature(&line).ok_or_else(|| {
        Error::usage(format!("git gives an identity that can't be read: {line}"))
            .hint("check user.name")
    })
}

fn parse_signature(line: &str) -> Option<Signature> {
    let signature = SignatureRef::from_bytes(line.as_bytes()).ok()?;
    signature.to_owned().ok()
}
