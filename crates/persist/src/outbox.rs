//! Makes the writes in a ledger's outbox. Each looks first, so that a write that was made just
//! before a crash is not made again.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::{RefUpdate, Repo, is_declined};
use qrspi_model::{
    Change, Error, ErrorKind, Forge, LayerName, OutboxItem, PrChange, PrRef, PullRequest, Result,
    marked,
};

use crate::{LeaseMode, LedgerWriter};

/// Makes every write in the outbox that `is_due`, but for [`OutboxItem::Describe`]. It makes them in
/// order, and records each.
///
/// The lease must be held. A write that the forge refuses is dropped, so that it can't hold the
/// ticket for ever. Those refusals are returned.
pub fn deliver(
    repo: &Repo,
    forge: &dyn Forge,
    writer: &LedgerWriter<'_>,
    is_due: fn(&OutboxItem) -> bool,
) -> Result<Vec<Error>> {
    let mut outbox = writer.ledger().outbox;
    outbox.retain(is_due);
    let prs = Present::read(forge, &outbox)?;
    let mut refusals = Vec::new();
    for item in outbox {
        writer.confirm_lease()?;
        let outcome = match &item {
            OutboxItem::Describe => continue,
            OutboxItem::DeleteBranch { layer } => delete_branch(repo, forge, writer, *layer),
            _ => write_to_pr(forge, &prs, &item),
        };
        // A PR that stayed open would carry its reviews over to the layer when that is rebuilt.
        let may_be_dropped = !matches!(item, OutboxItem::Close { .. });
        match outcome {
            Ok(()) => writer.record(Change::Delivered { item }),
            Err(error) if error.kind == ErrorKind::Refused && may_be_dropped => {
                writer.record(Change::Dropped { item });
                refusals.push(error);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(refusals)
}

/// How the PRs stand that an outbox writes to.
#[derive(Default)]
struct Present {
    /// Those that get a comment or change their state.
    whole: BTreeMap<u64, PullRequest>,
    /// The numbers of those that are open.
    open: BTreeSet<u64>,
}

impl Present {
    fn read(forge: &dyn Forge, outbox: &[OutboxItem]) -> Result<Self> {
        let mut wanted: Vec<_> = outbox.iter().filter_map(OutboxItem::pr).cloned().collect();
        wanted.sort_by_key(|pr| pr.number);
        wanted.dedup_by_key(|pr| pr.number);
        let mut present = Self::default();
        if wanted.is_empty() {
            return Ok(present);
        }
        // A PR that has only just been opened may not be shown yet, which a whole read tells.
        if outbox.iter().all(needs_only_open_pr) {
            present
                .open
                .extend(forge.open_descriptions(&wanted)?.keys());
            wanted.retain(|pr| !present.open.contains(&pr.number));
        }
        if !wanted.is_empty() {
            present.whole = forge.read(&wanted)?;
        }
        Ok(present)
    }

    fn is_open(&self, pr: &PrRef) -> Result<bool> {
        Ok(self.open.contains(&pr.number) || self.whole(pr)?.is_open())
    }

    fn whole(&self, pr: &PrRef) -> Result<&PullRequest> {
        let read = self.whole.get(&pr.number);
        read.filter(|read| read.gaps.is_empty()).ok_or_else(|| {
            let message = format!("PR {} could not be read whole", pr.number);
            Error::new(ErrorKind::Transient, message).hint("run again")
        })
    }
}

fn needs_only_open_pr(item: &OutboxItem) -> bool {
    matches!(
        item,
        OutboxItem::RequestReview { .. } | OutboxItem::Label { .. }
    ) || item.pr().is_none()
}

fn write_to_pr(forge: &dyn Forge, prs: &Present, item: &OutboxItem) -> Result<()> {
    let Some(pr) = item.pr() else { return Ok(()) };
    match item {
        OutboxItem::Comment {
            thread, key, text, ..
        } if !is_posted(prs.whole(pr)?, key) => {
            // If the thread has been deleted, its answer is posted as a plain comment.
            let threads = &prs.whole(pr)?.threads;
            let thread = thread
                .as_ref()
                .filter(|id| threads.iter().any(|it| it.id == **id));
            forge.comment(pr, thread, &marked(key, text))
        }
        OutboxItem::RequestReview { reviewers, .. } if prs.is_open(pr)? => {
            forge.request_review(pr, reviewers)
        }
        OutboxItem::Label { labels, .. } if prs.is_open(pr)? => forge.label(pr, labels),
        OutboxItem::Draft { draft, .. } if prs.is_open(pr)? && prs.whole(pr)?.draft != *draft => {
            forge.update(pr, &PrChange::Draft(*draft))
        }
        OutboxItem::Close { .. } if prs.is_open(pr)? => forge.update(pr, &PrChange::Close),
        _ => Ok(()),
    }
}

/// Anybody can type a marker, so it counts only from our account, or the one that opened the PR.
fn is_posted(pr: &PullRequest, key: &str) -> bool {
    let mut with_key = pr
        .all_comments()
        .filter(|comment| comment.marker() == Some(key));
    with_key.any(|comment| comment.author.is_viewer || comment.author.login == pr.author.login)
}

fn delete_branch(
    repo: &Repo,
    forge: &dyn Forge,
    writer: &LedgerWriter<'_>,
    layer: LayerName,
) -> Result<()> {
    let branch = writer.ledger().branch(layer);
    let Some(head) = repo.branches_like(&branch)?.branch(&branch).cloned() else {
        return Ok(());
    };
    writer.record(Change::DiscardedBranchSeen {
        layer,
        head: head.clone(),
    });
    // Deleting it would close somebody's PR. It is replaced when the layer is built again.
    if forge.is_targeted(&branch)? {
        return Ok(());
    }
    let deletion = RefUpdate::branch(&branch, Some(&head), None);
    let change = Change::BranchDeleted { branch, head };
    match writer.publish(LeaseMode::Keep, change, &[deletion]) {
        Err(error) if is_declined(&error) => Err(error.with_kind(ErrorKind::Refused)),
        outcome => outcome,
    }
}
