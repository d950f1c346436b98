//! Reads history, and writes commits in the user's name.

use std::time::{SystemTime, UNIX_EPOCH};

use gix::actor::{Signature, SignatureRef};
use gix::bstr::{BString, ByteSlice};
use qrspi_model::{Context, Error, Oid, Result, Span, Timestamp};

use crate::objects::{id, oid};
use crate::{Objects, Repo};

/// The time by this machine's clock.
pub fn now() -> Timestamp {
    Timestamp(0).plus(
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |since| since.as_secs()),
    )
}

/// A person, as git names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Their name.
    pub name: String,
    /// Their address.
    pub email: String,
}

/// What a commit says of itself.
pub struct CommitInfo {
    /// Its parents, in order.
    pub parents: Vec<Oid>,
    /// Its committer's date.
    pub committed_at: Timestamp,
    /// Its message.
    pub message: String,
    pub(crate) raw_message: BString,
    pub(crate) author: Signature,
}

pub(crate) struct Signatures {
    author: Signature,
    committer: Signature,
    sign: bool,
}

/// A commit to write.
pub(crate) struct Draft<'a> {
    pub tree: &'a Oid,
    pub parents: &'a [Oid],
    pub message: &'a [u8],
    /// `None` for the user, now.
    pub author: Option<&'a Signature>,
    pub at: Timestamp,
    /// Whether it is meant for a branch, and so follows `commit.gpgsign`.
    pub for_branch: bool,
}

impl Repo {
    /// Who the user is to git.
    pub fn identity(&self) -> Result<Identity> {
        let author = &self.signatures()?.author;
        Ok(Identity {
            name: author.name.to_string(),
            email: author.email.to_string(),
        })
    }

    fn signatures(&self) -> Result<&Signatures> {
        let ask = |variable| {
            let line = self.git.run(&["var", variable]).map_err(|_| {
                Error::usage("git does not know who you are")
                    .hint("run `git config user.name \"Your Name\"` and `git config user.email you@example.com`")
            })?;
            SignatureRef::from_bytes(line.as_bytes())
                .ok()
                .and_then(|signature| signature.to_owned().ok())
                .ok_or_else(|| {
                    Error::usage(format!("git gives an identity that can't be read: {line}"))
                        .hint("check user.name")
                })
        };
        let load = || {
            let sign =
                self.git
                    .run(&["config", "--type=bool", "--default=false", "commit.gpgsign"])?
                    == "true";
            Ok(Signatures {
                author: ask("GIT_AUTHOR_IDENT")?,
                committer: ask("GIT_COMMITTER_IDENT")?,
                sign,
            })
        };
        self.signatures
            .get_or_init(load)
            .as_ref()
            .map_err(Error::clone)
    }
}

impl Objects<'_> {
    /// Reads a commit.
    pub fn info(&self, commit: &Oid) -> Result<CommitInfo> {
        let failed = || format!("can't read commit {commit}");
        let found = self.gix.find_commit(id(commit)).context(failed())?;
        let raw_message = found.message_raw_sloppy().to_owned();
        let author = found.author().context(failed())?;
        Ok(CommitInfo {
            parents: found.parent_ids().map(oid).collect(),
            committed_at: Timestamp(found.committer().context(failed())?.seconds()),
            message: raw_message.to_str_lossy().into_owned(),
            raw_message,
            author: author.into(),
        })
    }

    /// Whether `descendant` is `ancestor`, or has it in its history. A commit that is not in this clone is in none.
    pub fn contains(&self, descendant: &Oid, ancestor: &Oid) -> Result<bool> {
        if !self.has(ancestor) || !self.has(descendant) {
            return Ok(false);
        }
        self.gix
            .is_ancestor(id(ancestor), id(descendant))
            .context("can't walk the history")
    }

    /// The newest commit that both have in their history.
    pub fn merge_base(&self, a: &Oid, b: &Oid) -> Result<Option<Oid>> {
        Ok(self
            .gix
            .merge_base(id(a), id(b))
            .context("can't walk the history")?
            .map(oid))
    }

    /// The commits of `span`, in no particular order.
    pub fn commits(&self, span: &Span) -> Result<Vec<Oid>> {
        let failed = "can't walk the history";
        let walk = self
            .gix
            .rev_walk([id(&span.head)])
            .with_hidden([id(&span.base)])
            .all()
            .context(failed)?;
        walk.map(|commit| commit.map(|commit| oid(commit.id)).context(failed))
            .collect()
    }

    /// Writes a commit for a branch, signed if the user's commits are.
    pub fn commit(&self, tree: &Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        self.write_new(tree, parents, message, true)
    }

    /// Writes a commit for qrspi's own records. It is never signed, so that bookkeeping asks for no passphrase.
    pub fn record(&self, tree: &Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        self.write_new(tree, parents, message, false)
    }

    fn write_new(
        &self,
        tree: &Oid,
        parents: &[Oid],
        message: &str,
        for_branch: bool,
    ) -> Result<Oid> {
        let message = format!("{}\n", message.replace('\0', "").trim());
        self.write(&Draft {
            tree,
            parents,
            message: message.as_bytes(),
            author: None,
            at: now(),
            for_branch,
        })
    }

    pub(crate) fn write(&self, draft: &Draft<'_>) -> Result<Oid> {
        let signatures = self.repo.signatures()?;
        let stamped = |signature: &Signature| {
            let time = gix::date::Time {
                seconds: draft.at.0,
                ..signature.time
            };
            Signature {
                time,
                ..signature.clone()
            }
        };
        let commit = gix::objs::Commit {
            tree: id(&self.tree(draft.tree)?),
            parents: draft.parents.iter().map(id).collect(),
            author: draft
                .author
                .cloned()
                .unwrap_or_else(|| stamped(&signatures.author)),
            committer: stamped(&signatures.committer),
            encoding: None,
            message: draft.message.into(),
            extra_headers: Vec::new(),
        };
        if signatures.sign && draft.for_branch {
            return self.write_signed(&commit);
        }
        self.gix
            .write_object(&commit)
            .map(oid)
            .context("can't write a commit")
    }

    /// Signing goes through git, which finds the user's key and agent wherever they are set up.
    fn write_signed(&self, commit: &gix::objs::Commit) -> Result<Oid> {
        let mut args = vec![
            "commit-tree".to_owned(),
            "-S".to_owned(),
            commit.tree.to_string(),
        ];
        args.extend(
            commit
                .parents
                .iter()
                .flat_map(|parent| ["-p".to_owned(), parent.to_string()]),
        );
        let git = (self.repo.git.clone())
            .with_var("GIT_AUTHOR_NAME", commit.author.name.to_string())
            .with_var("GIT_AUTHOR_EMAIL", commit.author.email.to_string())
            .with_var("GIT_AUTHOR_DATE", format!("@{}", commit.author.time))
            .with_var("GIT_COMMITTER_DATE", format!("@{}", commit.committer.time));
        let signed = git.feed(&args, &commit.message).map_err(|error| {
            error
                .while_doing("can't sign a commit")
                .hint("check that `git commit` can sign here, then run again")
        });
        signed?.parse()
    }
}
