//! `submit`: makes the forge agree with the ledger.

use qrspi_git::{RefUpdate, now};
use qrspi_model::{
    Error, ErrorKind, LayerName, NewPr, Once, OutboxItem, PrChange, PrRef, Result, SubmitStep,
};
use qrspi_persist::{LEASE_NOTE, LeaseMode, deliver};

use super::Act;
use super::publish::{owe_descriptions, owe_review};

impl Act<'_> {
    pub(super) fn submit(&self, chores: &[SubmitStep]) -> Result<()> {
        // Two workers that set the same base or text do no harm, so those alone are not worth a push for the lease.
        let only_sets = self
            .session
            .ledger()
            .outbox
            .iter()
            .all(|owed| *owed == OutboxItem::Describe)
            && chores
                .iter()
                .all(|chore| matches!(chore, SubmitStep::Retarget { .. }));
        if !only_sets {
            self.session.claim()?;
        }
        let mut done = self.drain()?;
        for chore in chores {
            self.engine
                .cancel
                .check()
                .and_then(|()| self.session.fence())?;
            let did = self.chore(chore)?;
            did.iter().for_each(|did| self.did(did.clone()));
            done.extend(did);
        }
        self.drain()?;
        self.describe()?;
        self.session
            .note(|ledger| ledger.outbox.retain(|owed| *owed != OutboxItem::Describe));
        self.session.write(
            LeaseMode::Release,
            &if done.is_empty() {
                LEASE_NOTE.into()
            } else {
                done.join("; ")
            },
            &[],
            |_| {},
        )
    }

    /// Delivers the outbox, and says what was in it that is worth a line in the log.
    pub(super) fn drain(&self) -> Result<Vec<String>> {
        let outbox = self.session.ledger().outbox;
        for refusal in deliver(&self.engine.repo, &*self.engine.forge, self.session)? {
            self.warn(format!(
                "the forge refused a write, which is dropped: {refusal}"
            ));
        }
        let done = outbox.iter().filter_map(|owed| match owed {
            OutboxItem::Comment { pr, key, .. } => Some(format!(
                "reply to {} on PR {}",
                key.strip_prefix("reply-")?,
                pr.number
            )),
            OutboxItem::Close { pr } => Some(format!("close PR {}", pr.number)),
            _ => None,
        });
        Ok(done.inspect(|did| self.did(did.clone())).collect())
    }

    fn chore(&self, chore: &SubmitStep) -> Result<Option<String>> {
        let forge = &self.engine.forge;
        Ok(match chore {
            SubmitStep::Restore { layer, head } => {
                let branch = self.ticket.branch(*layer);
                let message = format!("restore {branch}");
                self.session.write(
                    LeaseMode::Keep,
                    &message,
                    &[RefUpdate::branch(&branch, None, Some(head))],
                    |_| {},
                )?;
                self.did(message);
                None
            }
            SubmitStep::Open {
                layer,
                base,
                draft,
                reviewers,
            } => {
                let pr = self.open(*layer, base, *draft)?;
                let did = format!(
                    "open PR {} for {layer}{}",
                    pr.number,
                    pr.url
                        .as_ref()
                        .map_or(String::new(), |url| format!(": {url}"))
                );
                self.session.note(|ledger| {
                    ledger
                        .layer_mut(*layer)
                        .into_iter()
                        .for_each(|layer| layer.pr = Some(pr.clone()));
                    owe_review(ledger, *layer, reviewers);
                    owe_descriptions(ledger);
                });
                Some(did)
            }
            SubmitStep::Reopen { layer, pr } => match forge.update(pr, &PrChange::Reopen) {
                Err(error) if error.kind == ErrorKind::Refused => {
                    self.warn(format!(
                        "PR {} can't be reopened, so {layer} gets a new one: {error}",
                        pr.number
                    ));
                    self.session.note(|ledger| {
                        ledger
                            .layer_mut(*layer)
                            .into_iter()
                            .for_each(|layer| layer.pr = None)
                    });
                    None
                }
                reopened => reopened.map(|()| Some(format!("reopen PR {}", pr.number)))?,
            },
            SubmitStep::Retarget { pr, base } => {
                // A forge retargets by itself, a moment after a base is deleted, and then refuses to do it again.
                let read_again = |error: Error| {
                    if error.kind == ErrorKind::Refused {
                        error.with_kind(ErrorKind::Stale)
                    } else {
                        error
                    }
                };
                forge
                    .update(pr, &PrChange::Base(base.clone()))
                    .map_err(read_again)?;
                Some(format!("retarget PR {} to {base}", pr.number))
            }
            SubmitStep::Dequeue { pr } => {
                forge.update(pr, &PrChange::Dequeue)?;
                Some(format!("take PR {} out of the merge queue", pr.number))
            }
            SubmitStep::Once { key, what } => {
                let did = match self.once(key, what) {
                    Err(error) if error.kind == ErrorKind::Refused => {
                        self.warn(format!("going on without it: {error}"));
                        None
                    }
                    did => Some(did?),
                };
                self.session
                    .note(|ledger| ledger.once.extend([(key.clone(), now())]));
                did
            }
        })
    }

    /// Looks first, since an earlier run may have opened it and died.
    fn open(&self, layer: LayerName, base: &str, draft: bool) -> Result<PrRef> {
        let forge = &self.engine.forge;
        let head = self.ticket.branch(layer);
        if let Some(pr) = forge.find_open(&head)? {
            return Ok(pr);
        }
        let title = self.pr_title(layer)?;
        let body = self.pr_body(layer, "")?;
        forge
            .open(&NewPr {
                head,
                base: base.into(),
                title,
                body,
                draft,
            })
            .map_err(|error| error.while_doing(format!("can't open a PR for {layer}")))
    }

    fn once(&self, key: &str, what: &Once) -> Result<String> {
        let forge = &self.engine.forge;
        match what {
            Once::Tell { pr, text } => {
                let comment = OutboxItem::Comment {
                    pr: pr.clone(),
                    thread: None,
                    key: key.into(),
                    text: self.public(text),
                };
                self.session.note(|ledger| ledger.owe(comment));
                Ok(format!("say on PR {} that a person is needed", pr.number))
            }
            Once::AskAgain { pr, reviewer } => {
                forge.request_review(pr, std::slice::from_ref(reviewer))?;
                Ok(format!("ask {reviewer} to approve PR {} again", pr.number))
            }
            Once::Rerun { reruns } => {
                reruns.iter().try_for_each(|rerun| forge.rerun(rerun))?;
                Ok("run the failed checks again".into())
            }
            Once::Link { prs } => forge
                .link_stack(prs)
                .map(|()| format!("link {} PRs into a stack", prs.len())),
        }
    }
}
