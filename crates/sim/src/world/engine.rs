//! Plays the engine's I/O: the loop, publishing, and the actions that need no agent.
//!
//! What each action does to the ledger is left to the real `apply`.

use qrspi_model::{
    Action, Change, CheckState, Decision, Denied, Granted, LayerName, Ledger, Oid, Once,
    OutboxItem, PrRef, PrState, Reason, Record, Request, Reset, SubmitStep, ThreadId, Wait, marked,
};
use qrspi_resolver::{apply, request, resolve};

use super::git::{self, Id};
use super::settings::TRUNK;
use super::{Person, Say, World, forge};

/// More actions than any one run needs.
const RUNAWAY: usize = 120;

const LEASE_SECONDS: u64 = 600;

/// Why an action did not finish.
pub(super) enum Stop {
    Crashed,
    ReplyLost,
}

pub(super) type Run<T = ()> = Result<T, Stop>;

/// Counts down to a fault, and says whether it is due now.
fn is_due(countdown: &mut Option<u8>) -> bool {
    let is_due = *countdown == Some(0);
    *countdown = countdown.and_then(|left| left.checked_sub(1));
    is_due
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
            .map(|it| &it.action)
            .collect();
        panic!("qrspi never comes to a wait: {last:?}");
    }

    pub(super) fn work_once(&mut self) -> Run<Option<Wait>> {
        self.clones[0].has_ticket_text |= self.ticket.is_some() && !self.faults.tracker_down;
        let decision = resolve(&self.snapshot());
        self.decisions.push(decision.clone());
        if let Action::Wait(wait) = decision.action {
            assert!(
                !wait.causes.is_empty() && !wait.detail.is_empty(),
                "a wait has no cause"
            );
            assert_eq!(wait.reason == Reason::Done, self.is_done());
            let is_later = decision.look_again.is_none_or(|then| then > self.now);
            assert!(is_later, "it would look again at once");
            return Ok(Some(wait));
        }
        self.assert_allowed(&decision.action);
        self.act(&decision).map(|()| None)
    }

    fn assert_allowed(&self, action: &Action) {
        let only_holds_back = match action {
            Action::Submit { steps } => matches!(steps[..], [SubmitStep::Dequeue { .. }]),
            _ => false,
        };
        let is_paused = self.ledger().is_some_and(|ledger| ledger.paused);
        assert!(only_holds_back || !is_paused, "it acted while paused");
        if let Some(lease) = self.ledger().and_then(|ledger| ledger.lease.as_ref()) {
            let is_ours = Some(&lease.worker) == self.clones[0].worker.as_ref();
            assert!(is_ours || lease.until <= self.now, "it broke a lease");
        }
        match action {
            Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
                self.assert_may_build(build);
            }
            Action::Land(land) => self.assert_may_land(land),
            Action::Reset(reset) => self.assert_may_reset(reset),
            Action::Rearrange(rearrange) => self.assert_may_drop(&rearrange.drop),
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
        self.record(
            ledger,
            Change::ExternalChangesSeen(decision.external.clone()),
        );
        let worker = self.clones[0].worker.clone().expect("each clone has an id");
        self.publish_change(
            ledger,
            Change::LeaseTaken {
                worker,
                seconds: LEASE_SECONDS,
            },
            &[],
        )?;

        let outcome = match &decision.action {
            Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
                self.build(ledger, build)
            }
            Action::Submit { steps } => self.submit(ledger, steps),
            Action::Reset(reset) => self.reset(ledger, reset),
            Action::Restack(restack) => self.restack(ledger, restack),
            Action::Revise(revise) => {
                let was_approved = decision
                    .layer(revise.task.layer)
                    .is_some_and(|it| it.approved);
                self.revise(ledger, revise, was_approved)
            }
            Action::Amend(amend) => self.amend(ledger, amend),
            Action::Rearrange(rearrange) => {
                let change = Change::Rearranged {
                    dropped: rearrange.drop.clone(),
                    order: rearrange.order.clone(),
                };
                self.publish_change(ledger, change, &[])
            }
            Action::Land(land) => self.land(ledger, land),
            Action::Cleanup { branches, close } => self.cleanup(ledger, branches, close, decision),
            Action::Test(test) => self.test(ledger, test),
            Action::Wait(_) => Ok(()),
        };
        if !matches!(outcome, Err(Stop::Crashed)) {
            self.publish_change(ledger, Change::LeaseReleased, &[])?;
        }
        if outcome.is_ok()
            && matches!(decision.action, Action::Cleanup { .. })
            && let Some(record) = &mut self.record
        {
            record.done = true;
        }
        outcome
    }

    /// Applies `change` to a ledger that has yet to be published.
    pub(super) fn record(&self, ledger: &mut Ledger, change: Change) {
        apply(ledger, &change, &self.settings.policy(), self.now);
    }

    /// Applies `change`, and pushes the ledger and the branches in one atomic write.
    pub(super) fn publish_change(
        &mut self,
        ledger: &mut Ledger,
        change: Change,
        heads: &[(LayerName, Id)],
    ) -> Run {
        self.record(ledger, change);
        self.count_write()?;
        let commit = self.git[0].oid.clone();
        self.record = Some(Record {
            commit,
            done: false,
            ledger: ledger.clone(),
        });
        for &(layer, head) in heads {
            let moves = self.git.tip(Some(layer)).is_some_and(|tip| tip != head);
            let is_checked_out = self.clones[0].checked_out.contains(&layer);
            assert!(!(moves && is_checked_out), "{layer} moved under a person");
            self.push(layer, head);
            if moves && self.faults.noisy_bot {
                self.say(layer, Person::Linter, Say::Comment);
            }
        }
        Ok(())
    }

    /// Counts a write that is about to be made, unless the process dies first.
    fn count_write(&mut self) -> Run {
        if is_due(&mut self.faults.crash_in) {
            return Err(Stop::Crashed);
        }
        self.writes += 1;
        Ok(())
    }

    /// Makes one write to the forge.
    pub(super) fn write<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> Run<T> {
        self.count_write()?;
        let reply = write(self);
        if is_due(&mut self.faults.lost_reply_in) {
            Err(Stop::ReplyLost)
        } else {
            Ok(reply)
        }
    }

    fn post(&mut self, pr: &PrRef, thread: Option<&ThreadId>, key: &str, text: &str) -> Run {
        let pr = forge::index(pr);
        let shown = &self.forge.prs[pr].shown;
        if shown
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
                    .filter(|it| *it != Person::Me.login())
                    .cloned(),
            );
        })
    }

    fn submit(&mut self, ledger: &mut Ledger, steps: &[SubmitStep]) -> Run {
        if steps.contains(&SubmitStep::RecordCancellation) {
            return Ok(());
        }
        self.deliver(ledger, |item| {
            !matches!(item, OutboxItem::DeleteBranch { .. })
        })?;
        for step in steps {
            self.submit_step(ledger, step)?;
        }
        self.deliver(ledger, |_| true)
    }

    fn deliver(&mut self, ledger: &mut Ledger, is_due: fn(&OutboxItem) -> bool) -> Run {
        for item in ledger.outbox.clone().into_iter().filter(is_due) {
            match &item {
                OutboxItem::Comment {
                    pr,
                    thread,
                    key,
                    text,
                } => {
                    self.post(pr, thread.as_ref(), key, text)?;
                }
                OutboxItem::RequestReview { pr, reviewers } => self.ask(pr, reviewers)?,
                OutboxItem::Draft { pr, draft } => {
                    self.write(|world| world.forge.prs[forge::index(pr)].shown.draft = *draft)?;
                }
                OutboxItem::Close { pr } => {
                    self.write(|world| world.close(forge::index(pr), PrState::Closed))?;
                }
                OutboxItem::DeleteBranch { layer } => {
                    self.write(|world| world.delete_branch(*layer))?;
                }
                OutboxItem::Describe | OutboxItem::Label { .. } => self.write(|_| ())?,
            }
            self.record(ledger, Change::Delivered { item });
        }
        Ok(())
    }

    /// The layer whose branch is called `name`; `None` for trunk.
    fn branch_named(&self, name: &str) -> Option<LayerName> {
        let (_, layer) = name.rsplit_once('/')?;
        Some(layer.parse().expect("it is a layer's branch"))
    }

    fn submit_step(&mut self, ledger: &mut Ledger, step: &SubmitStep) -> Run {
        let change = match step.clone() {
            SubmitStep::Restore { layer, head } => {
                assert_eq!(
                    self.git.tip(Some(layer)),
                    None,
                    "a branch was restored over another"
                );
                let change = Change::BranchRestored {
                    branch: self.id.branch(layer),
                };
                return self.publish_change(ledger, change, &[(layer, git::id(&head))]);
            }
            SubmitStep::Open {
                layer,
                base,
                draft,
                reviewers,
            } => {
                let base = self.branch_named(&base);
                let index = match self.open_pr_of(layer) {
                    Some(index) => index,
                    None => self.write(|world| world.open_pr(layer, base, draft))?,
                };
                let pr = PrRef {
                    number: index as u64 + 1,
                    id: None,
                    url: None,
                };
                Change::PrOpened {
                    layer,
                    pr,
                    reviewers,
                }
            }
            SubmitStep::Reopen { layer, pr } => {
                let is_reopened = self.write(|world| world.reopen(forge::index(&pr)))?;
                if is_reopened {
                    Change::PrReopened { pr }
                } else {
                    Change::PrLost { layer }
                }
            }
            SubmitStep::Retarget { pr, base } => {
                self.retarget_pr(&pr, &base)?;
                Change::PrRetargeted { pr, base }
            }
            SubmitStep::PutBack { tip } => return self.put_back(ledger, tip),
            SubmitStep::TakeAnswers { task, comments } => {
                return self.take_answers(ledger, task, &comments);
            }
            SubmitStep::RecordCancellation => return Ok(()),
            SubmitStep::OpenLanding { .. } => panic!("this remote takes force pushes"),
            SubmitStep::Dequeue { pr } => {
                self.write(|world| world.dequeue(forge::index(&pr)))?;
                Change::PrDequeued { pr }
            }
            SubmitStep::Once { key, what } => {
                assert!(!ledger.once.contains_key(&key), "{key} was done twice");
                self.do_once(&what)?;
                Change::DoneOnce { key, what }
            }
        };
        self.record(ledger, change);
        Ok(())
    }

    fn retarget_pr(&mut self, pr: &PrRef, base: &str) -> Run {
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
        let holds_head = self.git.holds(tip, self.forge.prs[pr].head);
        assert!(!holds_head, "the forge would take the PR for merged");
        self.write(|world| world.retarget(pr, base))
    }

    fn do_once(&mut self, what: &Once) -> Run {
        match what {
            // The comment goes out through the outbox.
            Once::Tell { .. } => Ok(()),
            Once::AskAgain { pr, reviewer } => self.ask(pr, std::slice::from_ref(reviewer)),
            Once::AskForLanding { pr, reviewers, .. } => self.ask(pr, reviewers),
            Once::Rerun { reruns } => self.write(|world| {
                for head in reruns {
                    let head: Id = head.parse().expect("it is the forge's own name");
                    world.forge.checks.insert(head, CheckState::Pending);
                }
            }),
            Once::Link { prs } => {
                self.write(|world| world.link(prs.iter().map(forge::index).collect()))
            }
        }
    }

    fn reset(&mut self, ledger: &mut Ledger, reset: &Reset) -> Run {
        let mut heads = Vec::new();
        for &name in &reset.discard {
            assert!(
                name.stage() > reset.to,
                "{name} is not above the stage that must change"
            );
            heads.push((
                name,
                self.head(ledger.layer(name).expect("it is in the ledger")),
            ));
        }
        let change = Change::Reset {
            to: reset.to,
            by: reset.by.clone(),
            discarded: reset.discard.clone(),
            reason: format!("{} requested changes", reset.by),
            replaced: reset.replaced.clone(),
        };
        self.publish_change(ledger, change, &[])?;
        for (name, head) in heads {
            assert_eq!(
                git::id(&ledger.discarded[&name].head),
                head,
                "a commit would be lost"
            );
        }
        Ok(())
    }

    fn cleanup(
        &mut self,
        ledger: &mut Ledger,
        branches: &[(LayerName, Oid)],
        close: &[PrRef],
        decision: &Decision,
    ) -> Run {
        for pr in close {
            self.write(|world| world.close(forge::index(pr), PrState::Closed))?;
        }
        for (layer, tip) in branches {
            let tip = git::id(tip);
            let record = ledger.layer(*layer).expect("it is in the ledger");
            let is_recorded = record
                .revisions
                .iter()
                .any(|it| git::id(&it.span.head) == tip);
            let has_landed = tip == self.head(record)
                || (is_recorded && self.has_same_content(tip, self.head(record)))
                || self.forge.carried.contains_key(&tip)
                || self.merged(record).is_some_and(|(head, _)| head == tip);
            assert!(has_landed, "a commit would be lost");
            assert_eq!(
                self.git.tip(Some(*layer)),
                Some(tip),
                "a commit would be lost"
            );
            self.write(|world| world.delete_branch(*layer))?;
        }
        let approvers = decision
            .layers
            .iter()
            .map(|it| (it.name, it.approvers.clone()))
            .collect();
        self.record(ledger, Change::Finished { approvers });
        Ok(())
    }

    /// Plays a command of a person's.
    pub(super) fn request(&mut self, asked: &Request) -> Result<(), Denied> {
        let snapshot = self.snapshot();
        if let Granted::Change(change) = request(&snapshot, asked)? {
            let mut record = self
                .record
                .clone()
                .expect("only a ticket in flight is changed");
            let external = Change::ExternalChangesSeen(resolve(&snapshot).external);
            for change in [external, change, Change::LeaseReleased] {
                self.record(&mut record.ledger, change);
            }
            self.record = Some(record);
        }
        Ok(())
    }

    /// Plays `qrspi resume`.
    pub(super) fn resume(&mut self) -> Result<(), Denied> {
        self.clones[0].outages.clear();
        self.request(&Request::Resume)
    }
}
