//! How a pull request is stored: a chain of commits at `refs/qrspi/prs/open/<number>`, moved to `ended/` when it is
//! merged or closed so that a search for open ones costs only what is open.

use qrspi_git::{Format, Objects, RefUpdate, Refs, Repo};
use qrspi_model::{
    Author, Comment, FeedbackId, Oid, PrRef, Result, Thread, ThreadId, Timestamp, Verdict,
};
use serde::{Deserialize, Serialize};

const FORMAT: Format = Format {
    file: "pr.json",
    version: 1,
};
const OPEN: &str = "refs/qrspi/prs/open/";
const ENDED: &str = "refs/qrspi/prs/ended/";

/// Points at the first commit of the newest PR. Moving it is what claims a number.
pub(crate) const NEWEST: &str = "refs/qrspi/prs/newest";

/// The author of every PR, and of what qrspi posts.
pub(crate) const QRSPI: &str = "qrspi";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub version: u32,
    pub number: u64,
    pub title: String,
    pub body: String,
    pub opened_at: Timestamp,
    pub branch: String,
    pub base: String,
    /// The head when the record was last written. While the PR is open, its branch has the last word.
    pub head: Oid,
    pub draft: bool,
    pub state: State,
    pub requested: Vec<String>,
    pub reviews: Vec<StoredReview>,
    pub threads: Vec<StoredThread>,
    pub comments: Vec<Note>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Open,
    /// A checked-out base is about to be moved to this commit. The PR is merged if the base has it, and else open.
    Merging(Oid),
    Merged(Oid),
    Closed,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub id: FeedbackId,
    pub author: String,
    pub at: Timestamp,
    pub body: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredReview {
    #[serde(flatten)]
    pub note: Note,
    pub verdict: Verdict,
    pub commit: Oid,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredThread {
    pub id: ThreadId,
    pub path: String,
    pub line: u32,
    pub resolved_by: Option<String>,
    pub comments: Vec<Note>,
}

/// A record, and the ref that it was read from.
pub(crate) struct Stored {
    pub record: Record,
    name: String,
    commit: Oid,
}

/// The live refs, and those of the PRs in `prs` that have ended.
pub(crate) fn refs_of(repo: &Repo, prs: &[PrRef]) -> Result<Refs> {
    let mut refs = repo.refs()?;
    let ended = prs
        .iter()
        .filter(|pr| refs.get(&format!("{OPEN}{}", pr.number)).is_none());
    let names: Vec<_> = ended.map(|pr| format!("{ENDED}{}", pr.number)).collect();
    repo.add_archived(&mut refs, &names).map(|()| refs)
}

impl Stored {
    /// Reads a PR from [`refs_of`] it.
    pub fn read(objects: &Objects<'_>, refs: &Refs, number: u64) -> Result<Option<Self>> {
        let mut names = [OPEN, ENDED]
            .into_iter()
            .map(|folder| format!("{folder}{number}"));
        let Some((commit, name)) = names.find_map(|name| Some((refs.get(&name)?.clone(), name)))
        else {
            return Ok(None);
        };
        let record = objects.read_document(&FORMAT, &commit, &format!("local PR {number}"))?;
        Ok(Some(Self {
            record,
            name,
            commit,
        }))
    }

    /// The records that do not say that their PR has ended.
    pub fn unended(objects: &Objects<'_>, refs: &Refs) -> Result<Vec<Self>> {
        let numbers = refs
            .under(OPEN)
            .filter_map(|(number, _)| number.parse().ok());
        numbers
            .filter_map(|number| Self::read(objects, refs, number).transpose())
            .collect()
    }

    /// The ref changes that replace this with `next`.
    pub fn updates(
        &self,
        objects: &Objects<'_>,
        next: &Record,
        message: &str,
    ) -> Result<Vec<RefUpdate>> {
        let new = Some(objects.write_document(
            &FORMAT,
            next,
            std::slice::from_ref(&self.commit),
            message,
        )?);
        let name = next.ref_name();
        let old = Some(self.commit.clone());
        Ok(if name == self.name {
            vec![RefUpdate { name, old, new }]
        } else {
            vec![
                RefUpdate {
                    name,
                    old: None,
                    new,
                },
                RefUpdate {
                    name: self.name.clone(),
                    old,
                    new: None,
                },
            ]
        })
    }
}

impl Record {
    pub const VERSION: u32 = FORMAT.version;

    pub fn next_number(objects: &Objects<'_>, refs: &Refs) -> Result<u64> {
        let newest = refs
            .get(NEWEST)
            .map(|commit| objects.read_document::<Self>(&FORMAT, commit, "the newest local PR"));
        Ok(newest
            .transpose()?
            .map_or(0, |newest| newest.number)
            .saturating_add(1))
    }

    /// The ref changes that store this for the first time.
    pub fn creation(&self, objects: &Objects<'_>, refs: &Refs) -> Result<Vec<RefUpdate>> {
        let new =
            Some(objects.write_document(&FORMAT, self, &[], &format!("open {}", self.branch))?);
        let newest = RefUpdate {
            name: NEWEST.into(),
            old: refs.get(NEWEST).cloned(),
            new: new.clone(),
        };
        Ok(vec![
            RefUpdate {
                name: self.ref_name(),
                old: None,
                new,
            },
            newest,
        ])
    }

    /// A note whose id no other on any PR has.
    pub fn note(&self, author: &str, body: &str) -> Note {
        let in_threads: usize = self
            .threads
            .iter()
            .map(|thread| thread.comments.len())
            .sum();
        let id = FeedbackId(format!(
            "c{}-{}",
            self.number,
            self.reviews.len() + self.comments.len() + in_threads + 1
        ));
        Note {
            id,
            author: author.into(),
            at: qrspi_git::now(),
            body: body.into(),
        }
    }

    fn ref_name(&self) -> String {
        let folder = if matches!(self.state, State::Open | State::Merging(_)) {
            OPEN
        } else {
            ENDED
        };
        format!("{folder}{}", self.number)
    }
}

/// Whoever can write these refs can write to the repository.
pub(crate) fn author(login: &str) -> Author {
    Author {
        login: login.into(),
        bot: login == QRSPI,
        can_write: true,
        is_viewer: login == QRSPI,
    }
}

impl From<Note> for Comment {
    fn from(note: Note) -> Self {
        Self {
            author: author(&note.author),
            id: note.id,
            at: note.at,
            body: note.body,
            edited: false,
        }
    }
}

impl From<StoredThread> for Thread {
    fn from(thread: StoredThread) -> Self {
        let comments = thread.comments.into_iter().map(Comment::from).collect();
        Self {
            id: thread.id,
            path: thread.path,
            line: Some(thread.line),
            resolved: thread.resolved_by.is_some(),
            comments,
        }
    }
}
