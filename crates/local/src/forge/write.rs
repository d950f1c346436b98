//! Opens and changes pull requests.

use std::slice;

use qrspi_git::{Objects, RefUpdate, Refs, Repo, now};
use qrspi_model::{
    Error, ErrorKind, Forge, LineComment, MergeOutcome, MergeRequest, NewPr, NewReview, PrChange,
    PrRef, PrState, Result, ThreadId, TrunkPush, is_marked,
};

use super::record::{PrRecord, QRSPI, State};
use super::store::{self, StoredPr};
use super::{LocalForge, merge};

/// How many times a write is tried again after losing a race with another clone.
const MAX_RETRIES: u32 = 10;

impl Forge for LocalForge {
    fn open(&self, new: &NewPr) -> Result<PrRef> {
        self.retry_if_stale(&[], |objects, refs| {
            let record = new_record(objects, refs, new)?;
            let mut updates = store::write_first(objects, refs, &record)?;
            updates.extend(end_earlier_prs(&self.repo, objects, refs, &new.head)?);
            self.publish(&updates)?;
            Ok(record.pr_ref())
        })
    }

    fn update(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        self.edit(pr, "update", |record| record.apply(change))
    }

    fn comment(&self, pr: &PrRef, thread: Option<&ThreadId>, body: &str) -> Result<()> {
        // There are no accounts here, so the marker is what tells qrspi's comments from a person's.
        let author = if is_marked(body) {
            QRSPI.into()
        } else {
            self.reviewer()?
        };
        self.edit(pr, "comment", |record| {
            record.add_comment(thread, &author, body)
        })
    }

    fn request_review(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        self.edit(pr, "request review", |record| {
            record.requested.extend_from_slice(reviewers);
            record.requested.sort();
            record.requested.dedup();
            Ok(())
        })
    }

    fn merge(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        let _lock = store::lock(&self.repo)?;
        merge::merge(&self.repo, request)?;
        Ok(MergeOutcome::Merged)
    }

    fn push_to_trunk(&self, push: &TrunkPush) -> Result<()> {
        let _lock = store::lock(&self.repo)?;
        merge::push_to_trunk(&self.repo, push)
    }

    fn review(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        self.review_with(pr, review, &[])
    }

    fn review_with(&self, pr: &PrRef, review: &NewReview, comments: &[LineComment]) -> Result<()> {
        let reviewer = self.reviewer()?;
        self.edit(pr, "review", |record| {
            record.add_review(&reviewer, review, comments);
            Ok(())
        })
    }

    fn resolve_thread(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        let reviewer = self.reviewer()?;
        self.edit(pr, "resolve a thread", |record| {
            record.resolve_thread(thread, &reviewer)
        })
    }
}

impl LocalForge {
    /// The user's login: their git address, or their name if they have no address. It is never
    /// qrspi's own.
    fn reviewer(&self) -> Result<String> {
        let identity = self.repo.identity()?;
        let mut login = if identity.email.is_empty() {
            identity.name
        } else {
            identity.email.to_lowercase()
        };
        if login == QRSPI {
            login.push_str(" (person)");
        }
        Ok(login)
    }

    /// Changes a PR's record, and publishes it with `message`, unless it is as it was.
    fn edit(
        &self,
        pr: &PrRef,
        message: &str,
        change: impl Fn(&mut PrRecord) -> Result<()>,
    ) -> Result<()> {
        self.retry_if_stale(slice::from_ref(pr), |objects, refs| {
            let stored = StoredPr::require(objects, refs, pr)?;
            let mut next = stored.record.clone();
            change(&mut next)?;
            if next == stored.record {
                return Ok(());
            }
            next.head = stored.record.status(objects, refs)?.head;
            let updates = stored.write_next(objects, &next, message)?;
            self.publish(&updates)
        })
    }

    /// Runs `write` on the refs of `prs` as they are, and again if another clone got there first.
    fn retry_if_stale<T>(
        &self,
        prs: &[PrRef],
        write: impl Fn(&Objects<'_>, &Refs) -> Result<T>,
    ) -> Result<T> {
        let _lock = store::lock(&self.repo)?;
        let mut retries = 0;
        loop {
            let objects = self.repo.objects();
            let refs = store::with_ended(&self.repo, self.refs()?, prs)?;
            match write(&objects, &refs) {
                Err(error) if error.kind == ErrorKind::Stale && retries < MAX_RETRIES => {
                    retries += 1;
                }
                outcome => return outcome,
            }
        }
    }
}

fn new_record(objects: &Objects<'_>, refs: &Refs, new: &NewPr) -> Result<PrRecord> {
    merge::require_branch(refs, &new.base)?;
    Ok(PrRecord {
        version: store::FORMAT.version,
        number: store::next_number(objects, refs)?,
        title: new.title.clone(),
        body: new.body.clone(),
        opened_at: now(),
        branch: new.head.clone(),
        base: new.base.clone(),
        head: merge::require_branch(refs, &new.head)?.clone(),
        draft: new.draft,
        state: State::Open,
        requested: Vec::new(),
        reviews: Vec::new(),
        threads: Vec::new(),
        comments: Vec::new(),
    })
}

/// The ref changes that record which earlier PRs of `branch` were merged by hand. Without them,
/// such a PR would look open again once the branch moved on. It fails if one is still open.
fn end_earlier_prs(
    repo: &Repo,
    objects: &Objects<'_>,
    refs: &Refs,
    branch: &str,
) -> Result<Vec<RefUpdate>> {
    let mut updates = Vec::new();
    for earlier in StoredPr::open_with_branch(repo, objects, refs, branch)? {
        if earlier.record.branch != branch {
            continue;
        }
        let status = earlier.record.status(objects, refs)?;
        let PrState::Merged {
            commit: Some(commit),
        } = status.state
        else {
            return Err(Error::refused(format!("{branch} has an open PR already")));
        };
        let mut merged = earlier.record.clone();
        merged.state = State::Merged(commit);
        updates.extend(earlier.write_next(objects, &merged, "merged by hand")?);
    }
    Ok(updates)
}
