//! Reads history, and writes commits in the user's name.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use gix::actor::Signature;
use gix::bstr::{BString, ByteSlice};
use qrspi_model::{Context, Oid, Result, Span, Timestamp};

use crate::objects::{Objects, from_gix, to_gix};

const CANT_WALK: &str = "can't walk the history";

/// The time by this machine's clock.
pub fn now() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp(0).plus(since_epoch.unwrap_or_default().as_secs())
}

/// A commit's parents, date and message.
pub struct CommitInfo {
    /// Its parents, in order.
    pub parents: Vec<Oid>,
    /// Its committer's date.
    pub committed_at: Timestamp,
    /// Its message.
    pub message: String,
    /// Its message as it is stored, which need not be UTF-8.
    pub(crate) raw_message: BString,
    pub(crate) author: Signature,
}

/// A commit to write.
pub(crate) struct NewCommit<'a> {
    pub tree: &'a Oid,
    pub parents: &'a [Oid],
    pub message: &'a [u8],
    /// `None` for the user, at the time of `committed_at`.
    pub author: Option<&'a Signature>,
    pub committed_at: Timestamp,
    pub signing: Signing,
}

/// Whether a new commit is signed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Signing {
    /// It is signed if `commit.gpgsign` says so.
    AsConfigured,
    Never,
}

impl CommitInfo {
    /// Whether its author's name or address is marked as a program's.
    pub fn is_by_bot(&self) -> bool {
        let Signature { name, email, .. } = &self.author;
        name.ends_with(b"[bot]") || email.contains_str("[bot]@")
    }

    /// Whether its author has this name.
    pub fn is_by(&self, name: &str) -> bool {
        self.author.name.eq_ignore_ascii_case(name.as_bytes())
    }
}

impl Objects<'_> {
    /// Reads a commit.
    pub fn info(&self, commit: &Oid) -> Result<CommitInfo> {
        let cant_read = format!("can't read commit {commit}");
        let found = self.gix.find_commit(to_gix(commit)).context(&cant_read)?;
        let author = found.author().context(&cant_read)?;
        let committer = found.committer().context(&cant_read)?;
        let raw_message = found.message_raw_sloppy().to_owned();
        Ok(CommitInfo {
            parents: found.parent_ids().map(from_gix).collect(),
            committed_at: Timestamp(committer.seconds()),
            message: raw_message.to_str_lossy().into_owned(),
            raw_message,
            author: author.into(),
        })
    }

    /// Whether `descendant` is `ancestor`, or has it in its history. It is false if either is not
    /// in this clone.
    pub fn contains(&self, descendant: &Oid, ancestor: &Oid) -> Result<bool> {
        if !self.has(ancestor) || !self.has(descendant) {
            return Ok(false);
        }
        self.gix
            .is_ancestor(to_gix(ancestor), to_gix(descendant))
            .context(CANT_WALK)
    }

    /// The newest commit that both have in their history.
    pub fn merge_base(&self, a: &Oid, b: &Oid) -> Result<Option<Oid>> {
        let base = self.gix.merge_base(to_gix(a), to_gix(b));
        Ok(base.context(CANT_WALK)?.map(from_gix))
    }

    /// The commits of `span`, in no particular order.
    pub fn commits(&self, span: &Span) -> Result<Vec<Oid>> {
        let walk = self
            .gix
            .rev_walk([to_gix(&span.head)])
            .with_hidden([to_gix(&span.base)])
            .all()
            .context(CANT_WALK)?;
        let mut commits = Vec::new();
        for commit in walk {
            commits.push(from_gix(commit.context(CANT_WALK)?.id));
        }
        Ok(commits)
    }

    /// Those who wrote the commits of `span` or are credited in them, but for the user, each as
    /// `Name <address>`.
    pub fn co_authors(&self, span: &Span) -> Result<BTreeSet<String>> {
        let own_address = format!("<{}>", self.repo.commit_settings()?.author.email);
        let mut authors = BTreeSet::new();
        for commit in self.commits(span)? {
            let info = self.info(&commit)?;
            // Whoever merged a branch in wrote none of it.
            if info.parents.len() == 1 {
                authors.insert(format!("{} <{}>", info.author.name, info.author.email));
            }
            let trailers = info.message.lines().filter_map(|line| line.split_once(':'));
            let credits = trailers.filter(|(key, _)| key.eq_ignore_ascii_case("co-authored-by"));
            authors.extend(credits.map(|(_, author)| author.trim().to_owned()));
        }
        authors.retain(|author| !author.ends_with(&own_address));
        Ok(authors)
    }

    /// Writes a commit for a branch, signed if the user's commits are.
    pub fn commit(&self, tree: &Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        self.write_as_user(tree, parents, message, Signing::AsConfigured)
    }

    /// Writes a commit for qrspi's own records. It is never signed, so that bookkeeping asks for no
    /// passphrase.
    pub fn record(&self, tree: &Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        self.write_as_user(tree, parents, message, Signing::Never)
    }

    fn write_as_user(
        &self,
        tree: &Oid,
        parents: &[Oid],
        message: &str,
        signing: Signing,
    ) -> Result<Oid> {
        let message = format!("{}\n", message.replace('\0', "").trim());
        self.write_commit(&NewCommit {
            tree,
            parents,
            message: message.as_bytes(),
            author: None,
            committed_at: now(),
            signing,
        })
    }

    pub(crate) fn write_commit(&self, new: &NewCommit<'_>) -> Result<Oid> {
        let settings = self.repo.commit_settings()?;
        let author = match new.author {
            Some(author) => author.clone(),
            None => dated(&settings.author, new.committed_at),
        };
        let tree = self.tree(new.tree)?;
        let commit = gix::objs::Commit {
            tree: to_gix(&tree),
            parents: new.parents.iter().map(to_gix).collect(),
            author,
            committer: dated(&settings.committer, new.committed_at),
            encoding: None,
            message: new.message.into(),
            extra_headers: Vec::new(),
        };
        if settings.should_sign && new.signing == Signing::AsConfigured {
            return self.write_signed(&commit);
        }
        self.gix
            .write_object(&commit)
            .map(from_gix)
            .context("can't write a commit")
    }

    /// Signing goes through git, which finds the user's key and agent wherever they are set up.
    fn write_signed(&self, commit: &gix::objs::Commit) -> Result<Oid> {
        let mut args = vec!["commit-tree".into(), "-S".into(), commit.tree.to_string()];
        for parent in &commit.parents {
            args.extend(["-p".into(), parent.to_string()]);
        }
        let git = self.repo.git.clone();
        let signed = git
            .with_var("GIT_AUTHOR_NAME", commit.author.name.to_string())
            .with_var("GIT_AUTHOR_EMAIL", commit.author.email.to_string())
            .with_var("GIT_AUTHOR_DATE", format!("@{}", commit.author.time))
            .with_var("GIT_COMMITTER_DATE", format!("@{}", commit.committer.time))
            .feed(&args, &commit.message)
            .map_err(|error| {
                error
                    .while_doing("can't sign a commit")
                    .hint("check that `git commit` can sign here, then run again")
            })?;
        signed.parse()
    }
}

/// `signature` at another time, in the same time zone.
fn dated(signature: &Signature, at: Timestamp) -> Signature {
    let mut signature = signature.clone();
    signature.time.seconds = at.0;
    signature
}
