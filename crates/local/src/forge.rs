//! The embedded forge.

use std::collections::BTreeMap;
use std::sync::Arc;

use qrspi_git::{Objects, Refs, Repo, now};
use qrspi_model::{
    Error, ErrorKind, Forge, ForgeReader, ForgeTraits, MergeOutcome, MergeRequest, Mergeability,
    NewPr, NewReview, Oid, PrChange, PrRef, PrState, PullRequest, Result, Review, ReviewState,
    ThreadId, Verdict,
};

use crate::merge;
use crate::record::{QRSPI, Record, State, Stored, StoredReview, StoredThread, author, refs_of};

/// How many times a write is made afresh after losing a race with another clone.
const RACES: u32 = 10;

/// Pull requests kept in the repository itself. It reads open ones as they were last fetched.
pub struct LocalForge {
    repo: Arc<Repo>,
}

impl LocalForge {
    /// The forge in `repo`.
    pub fn new(repo: Arc<Repo>) -> Self {
        Self { repo }
    }

    /// Who is reviewing: the user's git address.
    fn reviewer(&self) -> Result<String> {
        let identity = self.repo.identity()?;
        let login = if identity.email.is_empty() {
            identity.name
        } else {
            identity.email.to_lowercase()
        };
        Ok(if login == QRSPI {
            format!("{login} (person)")
        } else {
            login
        })
    }

    /// Runs `write` on the refs of `prs` as they are, and again if another clone got there first.
    fn racing<T>(
        &self,
        prs: &[PrRef],
        write: impl Fn(&Objects<'_>, &Refs) -> Result<T>,
    ) -> Result<T> {
        let _alone = self.repo.state().lock("forge")?;
        let mut lost = 0;
        loop {
            match write(&self.repo.objects(), &refs_of(&self.repo, prs)?) {
                Err(error) if error.kind == ErrorKind::Stale && lost < RACES => lost += 1,
                outcome => return outcome,
            }
        }
    }

    fn edit(
        &self,
        pr: &PrRef,
        message: &str,
        edit: impl Fn(&mut Record) -> Result<()>,
    ) -> Result<()> {
        self.racing(std::slice::from_ref(pr), |objects, refs| {
            let stored = find(objects, refs, pr)?;
            let mut next = stored.record.clone();
            edit(&mut next)?;
            if next == stored.record {
                return Ok(());
            }
            next.head = standing(objects, refs, &stored.record)?.1;
            self.repo.publish(&stored.updates(objects, &next, message)?)
        })
    }

    fn open_records(&self, wanted: impl Fn(&Record) -> bool) -> Result<Vec<Record>> {
        let objects = self.repo.objects();
        let refs = self.repo.refs()?;
        let mut open = Vec::new();
        for Stored { record, .. } in Stored::unended(&objects, &refs)? {
            if wanted(&record) && standing(&objects, &refs, &record)?.0 == PrState::Open {
                open.push(record);
            }
        }
        Ok(open)
    }
}

pub(crate) fn find(objects: &Objects<'_>, refs: &Refs, pr: &PrRef) -> Result<Stored> {
    Stored::read(objects, refs, pr.number)?
        .ok_or_else(|| Error::refused(format!("there is no PR {}", pr.number)))
}

/// A PR's state and head. People merge and delete branches with plain git, so the branches are asked as well.
pub(crate) fn standing(
    objects: &Objects<'_>,
    refs: &Refs,
    record: &Record,
) -> Result<(PrState, Oid)> {
    let is_on_base = |commit: &Oid| {
        refs.branch(&record.base)
            .map_or(Ok(false), |base| objects.contains(base, commit))
    };
    let merged = |commit: &Oid| PrState::Merged {
        commit: Some(commit.clone()),
    };
    Ok(match (&record.state, refs.branch(&record.branch)) {
        (State::Merged(commit), _) => (merged(commit), record.head.clone()),
        (State::Merging(commit), _) if is_on_base(commit)? => (merged(commit), record.head.clone()),
        (State::Closed, _) | (_, None) => (PrState::Closed, record.head.clone()),
        (_, Some(tip)) if is_on_base(tip)? => (merged(tip), tip.clone()),
        (_, Some(tip)) => (PrState::Open, tip.clone()),
    })
}

fn pr_ref(record: &Record) -> PrRef {
    PrRef {
        number: record.number,
        id: None,
        url: None,
    }
}

impl ForgeReader for LocalForge {
    fn traits(&self) -> ForgeTraits {
        ForgeTraits::default()
    }

    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let objects = self.repo.objects().in_memory();
        let refs = refs_of(&self.repo, prs)?;
        let mut read = BTreeMap::new();
        let mut approved = BTreeMap::<_, Vec<_>>::new();
        for pr in prs {
            let Some(Stored { record, .. }) = Stored::read(&objects, &refs, pr.number)? else {
                continue;
            };
            let (state, head) = standing(&objects, &refs, &record)?;
            // Only a PR that somebody has approved can be about to merge, and the look at the checkout is not free.
            if state == PrState::Open
                && record
                    .reviews
                    .iter()
                    .any(|review| review.verdict == Verdict::Approve)
            {
                approved
                    .entry(record.base.clone())
                    .or_default()
                    .push((pr.number, head.clone()));
            }
            let review = |stored: StoredReview| Review {
                comment: stored.note.into(),
                commit: Some(stored.commit),
                state: match stored.verdict {
                    Verdict::Approve => ReviewState::Approved,
                    Verdict::RequestChanges => ReviewState::ChangesRequested,
                    Verdict::Comment => ReviewState::Commented,
                },
            };
            let pull_request = PullRequest {
                number: record.number,
                title: record.title,
                body: record.body,
                author: author(QRSPI),
                opened_at: record.opened_at,
                state,
                draft: record.draft,
                base: record.base,
                head,
                reviews: record.reviews.into_iter().map(review).collect(),
                threads: record.threads.into_iter().map(Into::into).collect(),
                comments: record.comments.into_iter().map(Into::into).collect(),
                force_pushes: Vec::new(),
                requested: record.requested,
                checks: Vec::new(),
                required_checks: Vec::new(),
                mergeability: Mergeability::Clear,
                native_stack: Vec::new(),
                gaps: Vec::new(),
            };
            read.insert(pr.number, pull_request);
        }
        for (base, prs) in approved {
            let (numbers, heads): (Vec<_>, Vec<_>) = prs.into_iter().unzip();
            for (number, obstacle) in numbers.into_iter().zip(merge::obstacles(
                &self.repo, &objects, &refs, &base, &heads,
            )?) {
                read.entry(number).and_modify(|pr| {
                    pr.mergeability = obstacle.map_or(Mergeability::Clear, Mergeability::Blocked)
                });
            }
        }
        Ok(read)
    }

    fn find_open(&self, head: &str) -> Result<Option<PrRef>> {
        Ok(self
            .open_records(|record| record.branch == head)?
            .first()
            .map(pr_ref))
    }

    fn is_targeted(&self, branch: &str) -> Result<bool> {
        Ok(!self
            .open_records(|record| record.base == branch)?
            .is_empty())
    }
}

impl Forge for LocalForge {
    fn open(&self, new: &NewPr) -> Result<PrRef> {
        self.racing(&[], |objects, refs| {
            let tip = |branch: &str| {
                refs.branch(branch)
                    .ok_or_else(|| Error::refused(format!("there is no branch {branch}")))
            };
            tip(&new.base)?;
            let record = Record {
                version: Record::VERSION,
                number: Record::next_number(objects, refs)?,
                title: new.title.clone(),
                body: new.body.clone(),
                opened_at: now(),
                branch: new.head.clone(),
                base: new.base.clone(),
                head: tip(&new.head)?.clone(),
                draft: new.draft,
                state: State::Open,
                requested: Vec::new(),
                reviews: Vec::new(),
                threads: Vec::new(),
                comments: Vec::new(),
            };
            let mut updates = record.creation(objects, refs)?;
            // An earlier PR that was merged by hand would look open again once its branch moved on.
            for earlier in Stored::unended(objects, refs)?
                .iter()
                .filter(|earlier| earlier.record.branch == new.head)
            {
                let state = match standing(objects, refs, &earlier.record)?.0 {
                    PrState::Merged {
                        commit: Some(commit),
                    } => State::Merged(commit),
                    _ => {
                        return Err(Error::refused(format!(
                            "{} has an open PR already",
                            new.head
                        )));
                    }
                };
                updates.extend(earlier.updates(
                    objects,
                    &Record {
                        state,
                        ..earlier.record.clone()
                    },
                    "merged by hand",
                )?);
            }
            self.repo.publish(&updates).map(|()| pr_ref(&record))
        })
    }

    fn update(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        self.edit(pr, "update", |record| {
            match change {
                PrChange::Body(body) => record.body.clone_from(body),
                _ if matches!(record.state, State::Merged(_)) => {
                    return Err(Error::refused(format!("PR {} is merged", record.number)));
                }
                PrChange::Base(base) => record.base.clone_from(base),
                PrChange::Draft(draft) => record.draft = *draft,
                PrChange::Close => record.state = State::Closed,
                PrChange::Reopen => record.state = State::Open,
                PrChange::Dequeue => {}
            }
            Ok(())
        })
    }

    fn comment(&self, pr: &PrRef, thread: Option<&ThreadId>, body: &str) -> Result<()> {
        // There are no accounts here, so the marker is what tells qrspi's comments from a person's.
        let author = if qrspi_model::is_marked(body) {
            QRSPI.into()
        } else {
            self.reviewer()?
        };
        self.edit(pr, "comment", |record| {
            let note = record.note(&author, body);
            match thread {
                Some(thread) => find_thread(record, thread)?.comments.push(note),
                None => record.comments.push(note),
            }
            Ok(())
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
        let _alone = self.repo.state().lock("forge")?;
        merge::merge(&self.repo, request).map(|()| MergeOutcome::Merged)
    }

    fn review(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        let reviewer = self.reviewer()?;
        self.edit(pr, "review", |record| {
            if let Some((path, line)) = review.at.clone() {
                let id = ThreadId(format!("t{}-{}", record.number, record.threads.len() + 1));
                let comments = vec![record.note(&reviewer, &review.body)];
                record.threads.push(StoredThread {
                    id,
                    path,
                    line,
                    resolved_by: None,
                    comments,
                });
            }
            let note = record.note(
                &reviewer,
                if review.at.is_some() {
                    ""
                } else {
                    &review.body
                },
            );
            record.reviews.push(StoredReview {
                note,
                verdict: review.verdict,
                commit: review.head.clone(),
            });
            record
                .requested
                .retain(|requested| !requested.eq_ignore_ascii_case(&reviewer));
            Ok(())
        })
    }

    fn resolve_thread(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        let reviewer = self.reviewer()?;
        self.edit(pr, "resolve a thread", |record| {
            find_thread(record, thread)?
                .resolved_by
                .get_or_insert_with(|| reviewer.clone());
            Ok(())
        })
    }
}

fn find_thread<'a>(record: &'a mut Record, id: &ThreadId) -> Result<&'a mut StoredThread> {
    record
        .threads
        .iter_mut()
        .find(|thread| thread.id == *id)
        .ok_or_else(|| Error::refused(format!("there is no thread {id}")))
}
