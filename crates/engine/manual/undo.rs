//! The git side of `undo`: finds the write to take back, and the branches to move.

use std::collections::BTreeMap;

use qrspi_git::{RefUpdate, Repo, log_line_in};
use qrspi_model::{LastMove, LayerName, Ledger, Oid, Record, Result, Undo};

/// Walks back through the ledger's commits, to the last one that changed the head or the logs of a layer.
pub(super) fn find_last_move(repo: &Repo, record: &Record) -> Result<Option<LastMove>> {
    let ticket = &record.ledger.ticket;
    let objects = repo.objects();
    let ledger_at = |commit: &Oid| objects.ledger_at(ticket, commit);
    // A second undo goes further back, and does not take back the first.
    let mut commit = match &record.ledger.undone_to {
        Some(earlier) if ledger_at(earlier)?.results() == record.ledger.results() => {
            earlier.clone()
        }
        _ => record.commit.clone(),
    };
    let mut after = ledger_at(&commit)?;
    let discarded = after.discarded.clone();
    loop {
        let info = objects.info(&commit)?;
        let Some(parent) = info.parents.into_iter().next() else {
            return Ok(None);
        };
        let before = ledger_at(&parent)?;
        if before.results() != after.results() {
            let tips = branch_tips(repo, [&before, &after])?;
            let log_line = log_line_in(&info.message).into();
            return Ok(Some(LastMove {
                log_line,
                commit_before: parent,
                before,
                after,
                discarded,
                tips,
            }));
        }
        commit = parent;
        after = before;
    }
}

/// Moves each branch that `undo` restores from its present tip to its earlier head.
pub(super) fn branch_updates(
    ledger: &Ledger,
    undo: &Undo,
    tips: &BTreeMap<LayerName, Oid>,
) -> Vec<RefUpdate> {
    let mut updates = Vec::new();
    for restored in &undo.restored {
        let branch = ledger.branch(restored.layer);
        let head = &restored.revision.span.head;
        if tips.get(&restored.layer) == Some(head) {
            continue;
        }
        updates.push(RefUpdate::branch(
            &branch,
            tips.get(&restored.layer),
            Some(head),
        ));
    }
    updates
}

fn branch_tips(repo: &Repo, ledgers: [&Ledger; 2]) -> Result<BTreeMap<LayerName, Oid>> {
    let refs = repo.refs()?;
    let mut tips = BTreeMap::new();
    for ledger in ledgers {
        for layer in &ledger.layers {
            if let Some(tip) = refs.branch(&ledger.branch(layer.name)) {
                tips.insert(layer.name, tip.clone());
            }
        }
    }
    Ok(tips)
}
