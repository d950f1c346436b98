//! The engine's part: the loop, leases, publishing, and the actions that need no agent.

use qrspi_model::{
    Action, CheckState, Decision, Land, LayerName, Lease, Ledger, Once, OutboxItem, PrRef, PrState,
    Reason, Record, Refusal, Reset, SubmitStep, Task, ThreadId, Wait, Work, marked,
};

use super::git::{self, Id};
use super::settings::TRUNK;
use super::{Person, World, forge};

/// More actions than any one run needs.
const RUNAWAY: usize = 120;

/// Why an action did not finish.
pub(super) enum Stop {
    Crashed,
    ReplyLost,
}

pub(super) type Run<T = ()> = Result<T, Stop>;

/// Counts a fuse down, and says when it has burnt out.
fn burns(fuse: &mut Option<u8>) -> bool {
    let burnt = *fuse == Some(0);
    *fuse = fuse.and_then(|left| left.checked_sub(1));
    burnt
}

impl World {
    /// Acts until the ticket must wait. `None` if the run died first.
    pub fn work(&mut self) -> Option<Wait> {
        for _ in 0..RUNAWAY {
            if let Some(wait) = self.work_once().ok()? {
                return Some(wait);
            }
        }
        let last: Vec<_> = self
            .decisions
            .iter()
            .rev()
            .take(3)
            .map(|decision| &decision.action)
            .collect();
        panic!("qrspi never comes to a wait: {last:?}");
    }

    pub(super) fn work_once(&mut self) -> Run<Option<Wait>> {
        self.clones[0].has_ticket_text |= self.ticket.is_some() && !self.faults.tracker_down;
        let decision = (self.resolve)(&self.snapshot());
        self.decisions.push(decision.clone());
        if let Action::Wait(wait) = decision.action {
            assert!(
                !wait.causes.is_empty() && !wait.detail.is_empty(),
                "a wait has no cause"
            );
            assert_eq!(wait.reason == Reason::Done, self.is_done());
            assert!(
                decision.look_again.is_none_or(|then| then > self.now),
                "it would look again at once"
            );
            return Ok(Some(wait));
        }
        self.assert_allowed(&decision.action);
        self.act(&decision).map(|()| None)
    }

    fn assert_allowed(&self, action: &Action) {
        let only_holds_back = matches!(action, Action::Submit { chores } if matches!(chores[..], [SubmitStep::Dequeue { .. }]));
        assert!(
            only_holds_back || !self.ledger().is_some_and(|ledger| ledger.paused),
            "it acted while paused"
        );
        let lease = self
            .ledger()
            .and_then(|ledger| ledger.lease.as_ref())
            .filter(|lease| lease.until > self.now);
        assert!(
            lease.is_none_or(|it| Some(&it.worker) == self.clones[0].worker.as_ref()),
            "it broke a lease"
        );
        match action {
            Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
                self.assert_may_build(build)
            }
            Action::Land(land) => self.assert_may_land(land),
            Action::Reset(reset) => self.assert_may_reset(reset),
            Action::Cleanup { .. } => self.assert_all_on_trunk(),
            _ => {}
        }
    }

    fn act(&mut self, decision: &Decision) -> Run {
        let fresh = || {
            Ledger::new(
                self.id.clone(),
                TRUNK.into(),
                self.settings.shape.pipeline(),
            )
        };
        let ledger = &mut self.ledger().cloned().unwrap_or_else(fresh);
        ledger.take_in(&decision.news);
        ledger.lease = self.clones[0].worker.clone().map(|worker| Lease {
            worker,
            until: self.now.plus(600),
        });
        self.publish(ledger, &[])?;
        let outcome = match &decision.action {
            Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
                self.build(ledger, build)
            }
            Action::Submit { chores } => self.submit(ledger, chores),
            Action::Reset(reset) => self.reset(ledger, reset),
            Action::Restack(restack) => self.restack(ledger, restack),
            Action::Revise(revise) => self.revise(ledger, revise),
            Action::Land(land) => self.land(ledger, land),
            Action::Cleanup { branches, .. } => branches.iter().try_for_each(|(layer, tip)| {
                let landed = ledger.layer(*layer).map(|layer| self.head(layer));
                assert_eq!(
                    (self.git.tip(Some(*layer)), landed),
                    (landed, Some(git::id(tip))),
                    "a commit would be lost"
                );
                self.write(|world| world.delete_branch(*layer))
            }),
            Action::Wait(_) => Ok(()),
        };
        if !matches!(outcome, Err(Stop::Crashed)) {
            ledger.lease = None;
            self.publish(ledger, &[])?;
        }
        if let (Ok(()), Action::Cleanup { .. }, Some(record)) =
            (&outcome, &decision.action, &mut self.record)
        {
            record.done = true;
        }
        outcome
    }

    fn survive(&mut self) -> Run {
        if burns(&mut self.faults.crash_in) {
            return Err(Stop::Crashed);
        }
        self.writes += 1;
        Ok(())
    }

    /// One atomic push of the ledger and branches.
    pub(super) fn publish(&mut self, ledger: &Ledger, heads: &[(LayerName, Id)]) -> Run {
        self.survive()?;
        self.record = Some(Record {
            commit: self.git[0].oid.clone(),
            done: false,
            ledger: ledger.clone(),
        });
        for &(layer, head) in heads {
            let moves = self.git.tip(Some(layer)).is_some_and(|tip| tip != head);
            assert!(
                !(moves && self.clones[0].checked_out.contains(&layer)),
                "{layer} moved under a person"
            );
            self.push(layer, head);
        }
        Ok(())
    }

    /// One write to the forge.
    fn write<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> Run<T> {
        self.survive()?;
        let reply = change(self);
        if burns(&mut self.faults.lost_reply_in) {
            Err(Stop::ReplyLost)
        } else {
            Ok(reply)
        }
    }

    fn post(&mut self, pr: &PrRef, thread: Option<&ThreadId>, key: &str, text: &str) -> Run {
        let pr = forge::index(pr);
        if self.forge.prs[pr]
            .shown
            .all_comments()
            .any(|it| it.author.is_viewer && it.marker() == Some(key))
        {
            return Ok(());
        }
        self.write(|world| {
            let comment = world.new_comment(Person::Me, marked(key, text));
            let shown = &mut world.forge.prs[pr].shown;
            match shown.threads.iter_mut().find(|it| Some(&it.id) == thread) {
                Some(thread) => thread.comments.push(comment),
                None => shown.comments.push(comment),
            }
        })
    }

    fn ask(&mut self, pr: &PrRef, reviewers: &[String]) -> Run {
        self.write(|world| {
            let requested = &mut world.forge.prs[forge::index(pr)].shown.requested;
            requested.retain(|login| !reviewers.contains(login));
            requested.extend(
                reviewers
                    .iter()
                    .filter(|login| *login != Person::Me.login())
                    .cloned(),
            );
        })
    }

    fn submit(&mut self, ledger: &mut Ledger, chores: &[SubmitStep]) -> Run {
        while let Some(owed) = ledger.outbox.first() {
            match owed {
                OutboxItem::Comment {
                    pr,
                    thread,
                    key,
                    text,
                } => self.post(pr, thread.as_ref(), key, text),
                OutboxItem::RequestReview { pr, reviewers } => self.ask(pr, reviewers),
                OutboxItem::Draft { pr, draft } => {
                    self.write(|world| world.forge.prs[forge::index(pr)].shown.draft = *draft)
                }
                OutboxItem::Close { pr } => {
                    self.write(|world| world.close(forge::index(pr), PrState::Closed))
                }
                OutboxItem::DeleteBranch { layer } => {
                    self.write(|world| world.delete_branch(*layer))
                }
                OutboxItem::Describe => self.write(|_| ()),
            }?;
            ledger.outbox.remove(0);
        }
        chores
            .iter()
            .try_for_each(|chore| self.chore(ledger, chore))
    }

    fn branch_named(&self, name: &str) -> Option<LayerName> {
        (name != TRUNK).then(|| {
            name.rsplit('/')
                .next()
                .and_then(|layer| layer.parse().ok())
                .expect("it is a layer's")
        })
    }

    fn chore(&mut self, ledger: &mut Ledger, chore: &SubmitStep) -> Run {
        match chore {
            SubmitStep::Restore { layer, head } => {
                assert_eq!(
                    self.git.tip(Some(*layer)),
                    None,
                    "a branch was restored over another"
                );
                self.publish(ledger, &[(*layer, git::id(head))])?;
            }
            SubmitStep::Open {
                layer,
                base,
                draft,
                reviewers,
            } => {
                let base = self.branch_named(base);
                let index = match self.open_pr_of(*layer) {
                    Some(index) => index,
                    None => self.write(|world| world.open_pr(*layer, base, *draft))?,
                };
                let pr = PrRef {
                    number: index as u64 + 1,
                    id: None,
                    url: None,
                };
                self.ask(&pr, reviewers)?;
                ledger.layer_mut(*layer).expect("it is in the ledger").pr = Some(pr);
            }
            SubmitStep::Reopen { layer, pr } => {
                if !self.write(|world| world.reopen(forge::index(pr)))? {
                    ledger.layer_mut(*layer).expect("it is in the ledger").pr = None;
                }
            }
            SubmitStep::Retarget { pr, base } => {
                let pr = forge::index(pr);
                let base = self.branch_named(base);
                assert!(
                    self.forge.prs[pr].shown.is_open(),
                    "a closed PR can't be retargeted"
                );
                let tip = self
                    .git
                    .tip(base)
                    .expect("a PR is retargeted only to a branch that exists");
                assert!(
                    !self.git.holds(tip, self.forge.prs[pr].head),
                    "the forge would take the PR for merged"
                );
                self.write(|world| world.retarget(pr, base))?;
            }
            SubmitStep::Dequeue { pr } => self.write(|world| world.dequeue(forge::index(pr)))?,
            SubmitStep::Once { key, what } => {
                assert!(!ledger.once.contains_key(key), "{key} was done twice");
                match what {
                    Once::Tell { pr, text } => self.post(pr, None, key, text),
                    Once::AskAgain { pr, reviewer } => self.ask(pr, std::slice::from_ref(reviewer)),
                    Once::Rerun { reruns } => self.write(|world| {
                        let heads = reruns
                            .iter()
                            .map(|head| head.parse::<Id>().expect("it is the forge's own name"));
                        world
                            .forge
                            .checks
                            .extend(heads.map(|head| (head, CheckState::Pending)));
                    }),
                    Once::Link { prs } => {
                        self.write(|world| world.link(prs.iter().map(forge::index).collect()))
                    }
                }?;
                ledger.once.insert(key.clone(), self.now);
            }
        }
        Ok(())
    }

    fn reset(&mut self, ledger: &mut Ledger, reset: &Reset) -> Run {
        for &name in &reset.discard {
            let layer = ledger.layer(name).expect("it is in the ledger").clone();
            assert!(
                name.stage() > reset.to,
                "{name} is not above the stage that must change"
            );
            ledger.layers.retain(|layer| layer.name != name);
            ledger
                .discarded
                .insert(name, self.git.span(self.head(&layer)));
            if let Some(pr) = layer.pr {
                let text = format!("{} requested changes", reset.by);
                ledger.owe(OutboxItem::Comment {
                    pr: pr.clone(),
                    thread: None,
                    key: "reset".into(),
                    text,
                });
                ledger.owe(OutboxItem::Close { pr });
            }
            ledger.owe(OutboxItem::DeleteBranch { layer: name });
        }
        ledger.begun = reset.to;
        self.publish(ledger, &[])
    }

    fn land(&mut self, ledger: &mut Ledger, land: &Land) -> Run {
        let bottom = &land.merges[0];
        let task = Task {
            layer: bottom.layer,
            work: Work::Land,
        };
        ledger.attempts_mut(&task).count += 1;
        self.publish(ledger, &[])?;
        let prs: Vec<_> = land
            .merges
            .iter()
            .map(|merge| forge::index(&merge.pr))
            .collect();
        if self.forge.rule.is_some() {
            let approvals = land
                .merges
                .iter()
                .flat_map(|merge| merge.approvals.clone())
                .collect();
            let refusal = Refusal {
                head: bottom.head.clone(),
                approvals,
                why: "a rule".into(),
            };
            ledger
                .layer_mut(bottom.layer)
                .expect("it is in the ledger")
                .refused = Some(refusal);
        } else if self.settings.queue {
            self.write(|world| world.forge.queue = prs)?;
        } else if self.write(|world| world.merge_together(&prs))? {
            ledger.succeeded(&task);
        }
        Ok(())
    }

    /// `qrspi resume`.
    pub(super) fn resume(&mut self) {
        self.clones[0].outages.clear();
        let Some(Record {
            ledger,
            done: false,
            ..
        }) = &mut self.record
        else {
            return;
        };
        ledger.paused = false;
        ledger.renew();
        for layer in &mut ledger.layers {
            layer.refused = None;
            layer
                .pr
                .take_if(|pr| self.forge.prs[forge::index(pr)].shown.state == PrState::Closed);
        }
    }
}
