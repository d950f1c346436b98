//! Makes the writes that a ledger owes. Each looks first, so that one that was made before a crash is not made again.

use std::collections::BTreeMap;

use qrspi_git::{RefUpdate, Repo};
use qrspi_model::{
    Error, ErrorKind, Forge, LayerName, OutboxItem, PrChange, PrRef, PullRequest, Result, marked,
};

use crate::{LeaseMode, LedgerWriter};

/// Makes every write in the outbox but [`OutboxItem::Describe`], in order, noting each as done.
///
/// The lease must be held. A write that the forge refuses is dropped, so that it can't hold the ticket for ever, and
/// the refusals are returned.
pub fn deliver(repo: &Repo, forge: &dyn Forge, session: &LedgerWriter<'_>) -> Result<Vec<Error>> {
    let outbox = session.ledger().outbox;
    let looked_at = outbox.iter().filter_map(|owed| match owed {
        OutboxItem::Comment { pr, .. }
        | OutboxItem::Draft { pr, .. }
        | OutboxItem::Close { pr }
        | OutboxItem::RequestReview { pr, .. } => Some((pr.number, pr.clone())),
        OutboxItem::DeleteBranch { .. } | OutboxItem::Describe => None,
    });
    let wanted: Vec<_> = looked_at
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect();
    let prs = if wanted.is_empty() {
        BTreeMap::new()
    } else {
        forge.read(&wanted)?
    };
    let look = |pr: &PrRef| {
        prs.get(&pr.number)
            .filter(|read| read.gaps.is_empty())
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Transient,
                    format!("PR {} could not be read whole", pr.number),
                )
                .hint("run again")
            })
    };

    let mut refusals = Vec::new();
    for owed in &outbox {
        session.fence()?;
        let outcome = match owed {
            OutboxItem::Comment { pr, key, .. } if is_posted(look(pr)?, key) => Ok(()),
            OutboxItem::Comment {
                pr,
                thread,
                key,
                text,
            } => {
                // A thread that has been deleted is still owed its answer.
                let threads = &look(pr)?.threads;
                let thread = thread
                    .as_ref()
                    .filter(|id| threads.iter().any(|thread| thread.id == **id));
                forge.comment(pr, thread, &marked(key, text))
            }
            OutboxItem::RequestReview { pr, .. }
            | OutboxItem::Draft { pr, .. }
            | OutboxItem::Close { pr }
                if !look(pr)?.is_open() =>
            {
                Ok(())
            }
            OutboxItem::RequestReview { pr, reviewers } => forge.request_review(pr, reviewers),
            OutboxItem::Draft { pr, draft } if look(pr)?.draft == *draft => Ok(()),
            OutboxItem::Draft { pr, draft } => forge.update(pr, &PrChange::Draft(*draft)),
            OutboxItem::Close { pr } => forge.update(pr, &PrChange::Close),
            OutboxItem::DeleteBranch { layer } => delete_branch(repo, forge, session, *layer),
            OutboxItem::Describe => continue,
        };
        match outcome {
            // An open PR on a branch that is then rebuilt would carry its reviews over, so that one is not let go.
            Err(error)
                if error.kind == ErrorKind::Refused
                    && !matches!(owed, OutboxItem::Close { .. }) =>
            {
                refusals.push(error)
            }
            other => other?,
        }
        session.note(|ledger| ledger.outbox.retain(|other| other != owed));
    }
    Ok(refusals)
}

/// Anybody can type a marker, so it counts only from our account, or from the one that opened the PR.
fn is_posted(pr: &PullRequest, key: &str) -> bool {
    let mut with_key = pr
        .all_comments()
        .filter(|comment| comment.marker() == Some(key));
    with_key.any(|comment| comment.author.is_viewer || comment.author.login == pr.author.login)
}

fn delete_branch(
    repo: &Repo,
    forge: &dyn Forge,
    session: &LedgerWriter<'_>,
    layer: LayerName,
) -> Result<()> {
    let branch = session.ledger().ticket.branch(layer);
    let Some(tip) = repo.refs()?.branch(&branch).cloned() else {
        return Ok(());
    };
    session.note(|ledger| {
        ledger
            .discarded
            .entry(layer)
            .and_modify(|span| span.head = tip.clone());
    });
    // Deleting it would close somebody's PR. It is replaced when the layer is built again.
    if forge.is_targeted(&branch)? {
        return Ok(());
    }
    let message = format!("delete {branch}, which was at {}", tip.short());
    session.write(
        LeaseMode::Keep,
        &message,
        &[RefUpdate::branch(&branch, Some(&tip), None)],
        |_| {},
    )
}
