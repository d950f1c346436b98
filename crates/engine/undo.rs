//! Takes back the last thing that qrspi did to a ticket's branches.

use std::collections::BTreeMap;

use qrspi_git::{RefUpdate, now};
use qrspi_model::{Error, Found, LayerName, Ledger, Oid, OutboxItem, Result, Revision, TicketId};
use qrspi_persist::LeaseMode;

use crate::Engine;
use crate::by_hand::Held;

fn heads(ledger: &Ledger) -> BTreeMap<LayerName, &Oid> {
    ledger
        .layers
        .iter()
        .filter_map(|layer| Some((layer.name, &layer.latest()?.span.head)))
        .collect()
}

/// A ledger commit that changed some heads.
struct Change {
    message: String,
    after: Ledger,
    /// The commit before it, and the ledger there.
    before: (Oid, Ledger),
}

impl Engine {
    /// Restores the heads that a ticket's layers had before qrspi last changed them, and pauses it. Handled feedback
    /// and spend stay. With `dry_run` nothing is done. Says what is undone.
    pub fn undo(&self, ticket: &TicketId, dry_run: bool) -> Result<String> {
        let held = self.hold(ticket)?;
        let Change {
            message,
            after,
            before: (commit, before),
        } = self.last_change(&held)?;
        let refused = |why: String| {
            Err(Error::failed(format!("can't undo \"{message}\""))
                .because(why)
                .hint("change it with a commit or a review instead"))
        };
        let old = heads(&before);
        let new = heads(&after);
        let refs = self.repo.refs()?;
        let changed: Vec<_> = old
            .keys()
            .chain(new.keys())
            .copied()
            .filter(|name| old.get(name) != new.get(name))
            .collect();

        if let Some((layer, _)) = held.view.decision.news.pushed.first() {
            return refused(format!("somebody has pushed to {layer} since"));
        }
        for facts in held
            .view
            .snapshot
            .layers
            .iter()
            .filter(|facts| facts.found != Found::Alone)
        {
            // A layer that had landed by then is under what is restored, and is no obstacle.
            let was_under = before.layers.iter().any(|layer| {
                layer.name > facts.name
                    && layer
                        .latest()
                        .is_some_and(|latest| latest.on < Some(facts.name))
            });
            if changed.contains(&facts.name)
                || !was_under && before.layers.iter().any(|layer| layer.name > facts.name)
            {
                return refused(format!("{} has been merged since", facts.name));
            }
        }
        let mut restored = BTreeMap::new();
        for name in &changed {
            let was = before.layer(*name);
            let is = after.layer(*name);
            let tip = refs.branch(&ticket.branch(*name));
            // A person's commit that was first recorded in that write is what the layer goes back to.
            let revision = match is.map(|layer| &layer.revisions[..]) {
                Some([.., last]) if last.foreign => {
                    return refused(format!("the last change to {name} is somebody's own push"));
                }
                Some([.., previous, _]) if was.is_some() => Some(previous.clone()),
                Some(_) => None,
                None if tip.is_some_and(|tip| {
                    after
                        .discarded
                        .get(name)
                        .is_none_or(|span| span.head != *tip)
                }) =>
                {
                    return refused(format!("somebody has pushed to {name} since"));
                }
                None => was.and_then(|layer| layer.latest()).map(|latest| Revision {
                    span: held
                        .record
                        .ledger
                        .discarded
                        .get(name)
                        .unwrap_or(&latest.span)
                        .clone(),
                    ..latest.clone()
                }),
            };
            restored.insert(*name, (tip, revision));
        }
        held.spare_checkouts(&changed)?;
        if dry_run {
            return Ok(message);
        }

        let moves = restored.iter().filter_map(|(name, (tip, revision))| {
            Some(RefUpdate::branch(
                &ticket.branch(*name),
                *tip,
                Some(&revision.as_ref()?.span.head),
            ))
        });
        self.session(&held)?.write(
            LeaseMode::Release,
            &format!("undo \"{message}\""),
            &Vec::from_iter(moves),
            |ledger| {
                let made: Vec<_> = restored
                    .iter()
                    .filter(|(_, (_, revision))| revision.is_none())
                    .map(|(name, _)| *name)
                    .collect();
                ledger.discard(&made, "the step that made it was undone");
                for (was, revision) in restored
                    .iter()
                    .filter_map(|(name, (_, revision))| before.layer(*name).zip(revision.clone()))
                {
                    let is_still_open = ledger.layer(was.name).is_some()
                        || was
                            .pr
                            .clone()
                            .is_some_and(|pr| ledger.outbox.contains(&OutboxItem::Close { pr }));
                    if ledger.layer(was.name).is_none() {
                        ledger.outbox.retain(|owed| match owed {
                            OutboxItem::Comment { pr, .. } | OutboxItem::Close { pr } => {
                                Some(pr) != was.pr.as_ref()
                            }
                            other => *other != OutboxItem::DeleteBranch { layer: was.name },
                        });
                        ledger.record(was.name, revision.clone()).pr =
                            was.pr.clone().filter(|_| is_still_open);
                    }
                    let layer = ledger.record(
                        was.name,
                        Revision {
                            at: now(),
                            ..revision
                        },
                    );
                    let draft = was.failing.is_some();
                    let pr = layer
                        .pr
                        .clone()
                        .filter(|_| draft != layer.failing.is_some());
                    layer.steps = was.steps.clone();
                    layer.failing = was.failing.clone();
                    layer.marks = was.marks.clone();
                    pr.into_iter()
                        .for_each(|pr| ledger.owe(OutboxItem::Draft { pr, draft }));
                }
                ledger.begun = ledger
                    .layers
                    .last()
                    .map_or(before.begun, |top| top.name.stage());
                ledger.paused = true;
                ledger.abandoned = false;
                ledger.undone_to = Some(commit);
                ledger.owe(OutboxItem::Describe);
            },
        )?;
        Ok(message)
    }

    fn last_change(&self, held: &Held) -> Result<Change> {
        let objects = self.repo.objects();
        let ledger = &held.record.ledger;
        let at = |commit: &Oid| objects.ledger_at(&ledger.ticket, commit);
        // A second undo goes further back, and does not take back the first.
        let mut commit = match &ledger.undone_to {
            Some(earlier) if heads(&at(earlier)?) == heads(ledger) => earlier.clone(),
            _ => held.record.commit.clone(),
        };
        let mut after = at(&commit)?;
        loop {
            let info = objects.info(&commit)?;
            commit = info.parents.into_iter().next().ok_or_else(|| {
                Error::usage(format!("{} has nothing to undo", ledger.ticket))
                    .hint(format!("`qrspi log {}` shows what was done", ledger.ticket))
            })?;
            let before = at(&commit)?;
            if heads(&before) != heads(&after) {
                return Ok(Change {
                    message: info.message.trim().into(),
                    after,
                    before: (commit, before),
                });
            }
            after = before;
        }
    }
}
