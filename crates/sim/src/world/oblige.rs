//! A person who does what a wait asks, and nothing else.

use qrspi_model::{Cause, CheckState, LayerName, LayerStatus};

use super::git::HEADINGS;
use super::{Deed, Person, Say, World};

const WRITERS: [Person; 4] = [Person::Me, Person::Alice, Person::Bob, Person::Carol];

impl World {
    /// Runs qrspi, and does what each cause of its wait asks.
    pub(super) fn oblige(&mut self) {
        let Some(wait) = self.work() else { return };
        let decision = self.decisions.last().expect("it has just decided").clone();
        self.now = self.now.plus(1);
        for cause in &wait.causes {
            self.remove(cause, &decision.layers);
            let ends_by_itself = matches!(
                cause,
                Cause::Leased { .. }
                    | Cause::AgentUnavailable { .. }
                    | Cause::ChecksMayStart { .. }
            );
            assert!(
                !ends_by_itself || decision.look_again.is_some(),
                "nothing says when to look again: {cause:?}"
            );
        }
    }

    fn remove(&mut self, cause: &Cause, statuses: &[LayerStatus]) {
        use Cause::*;
        match cause {
            NoTicket
            | NotSelected { .. }
            | NotAssigned
            | Blocked { .. }
            | BlockerUnreadable { .. }
            | Cancelled => {
                self.ticket = Some(super::selected_ticket());
            }
            NoTicketText => drop(self.ticket.get_or_insert_with(super::selected_ticket)),
            Paused | Abandoned | BudgetSpent { .. } | FailingAlike { .. } => {
                self.resume_when_allowed()
            }
            // Either is offered, so each is taken at times.
            Question { task, .. } if self.now.0 % 2 == 0 => {
                self.say(task.layer, Person::Alice, Say::Comment)
            }
            Question { .. } => self.answer(),
            RevisionsSpent { layer, .. } if self.now.0 % 2 == 0 => {
                self.say(*layer, Person::Alice, Say::Approve)
            }
            ApprovalInDoubt { .. } | RevisionsSpent { .. } if self.now.0 % 2 == 1 => {
                self.resume_when_allowed()
            }
            // Overdue checks are also listed as running or missing.
            ChecksOverdue { .. } => {}
            Outdated { .. }
            | RevisionsSpent { .. }
            | TicketMalformed { .. }
            | Unreadable { .. } => {}
            AttemptsSpent { .. } | RedTrunk { .. } => {
                if self.is_red(self.git[self.git.trunk].tree) {
                    self.mend_trunk();
                }
                self.resume_when_allowed();
            }
            CommandBlocked { .. } => self.clones[0].blocked_command = None,
            PrClosed { layer } => {
                // Either is offered, so each is taken at times.
                let reopened =
                    self.now.0 % 2 == 0 && self.pr_of(*layer).is_some_and(|pr| self.reopen(pr));
                if !reopened {
                    self.resume_when_allowed();
                }
            }
            PlanUnreadable { .. } => self.mend_plan(),
            CheckedOut { layer } => self.clones[0].checked_out.retain(|other| other != layer),
            NeedsApproval { layer, missing, .. } => {
                self.find_approvers(*layer, *missing as usize, statuses)
            }
            NeedsLandingApproval { layer, .. } => self.say(*layer, Person::Alice, Say::Approve),
            SelfReview { layer } => self.find_approvers(*layer, 1, statuses),
            ChangesRequested { layer, by, .. } | ApprovalInDoubt { layer, by } => {
                let who = WRITERS
                    .into_iter()
                    .find(|who| who.login() == by)
                    .expect("only a writer is waited for");
                self.say(*layer, who, Say::Approve);
            }
            Draft { layer } => drop(self.deed(*layer, Deed::Draft(false))),
            OpenThread { thread, .. } => {
                let threads = self
                    .forge
                    .prs
                    .iter_mut()
                    .flat_map(|pr| &mut pr.shown.threads);
                threads
                    .filter(|it| it.id == *thread)
                    .for_each(|it| it.resolved = true);
            }
            ChecksMissing { layer, .. } | ChecksFailed { layer, .. } => {
                self.deed(*layer, Deed::Check(CheckState::Pending));
            }
            MergeBlocked { layer, .. } => {
                self.forge.rule = None;
                if self
                    .open_pr_of(*layer)
                    .is_some_and(|pr| self.lacks_required_approval(pr))
                {
                    self.say(*layer, Person::Alice, Say::Approve);
                }
            }
            MergeRefused { .. } => {
                self.forge.rule = None;
                self.resume_when_allowed();
            }
            TrackerUnreadable { .. }
            | Incomplete { .. }
            | Leased { .. }
            | AgentUnavailable { .. } => self.tick(),
            ChecksRunning { .. } | ChecksMayStart { .. } | Queued { .. } | MergeUnknown { .. } => {
                self.tick()
            }
            Locked | Tampered { .. } | RunBudgetSpent { .. } | Settling { .. } => self.tick(),
            ChecksExpected { .. } | ApprovalsMayLapse { .. } | TrunkKeepsMoving => self.tick(),
            Landed | BrokeTrunk { .. } => {}
        }
    }

    /// A person who is told that another clone has the lease lets some time pass.
    fn resume_when_allowed(&mut self) {
        if self.resume().is_err() {
            self.tick();
        }
    }

    fn find_approvers(&mut self, layer: LayerName, count: usize, statuses: &[LayerStatus]) {
        let settings = self.settings;
        let approves = |who: &Person| {
            statuses
                .iter()
                .any(|it| it.name == layer && it.approvers.iter().any(|login| login == who.login()))
        };
        let able = WRITERS
            .into_iter()
            .filter(|who| settings.may_approve(*who, layer.stage()) && !approves(who));
        able.take(count)
            .for_each(|who| self.say(layer, who, Say::Approve));
    }

    /// Commits a readable plan at the top of the stack, which is trunk once all has landed.
    fn mend_plan(&mut self) {
        let slices = self
            .layers()
            .iter()
            .filter_map(|layer| layer.slice())
            .fold(2, u32::max);
        if let Some(top) = self.top() {
            self.deed(top.name, Deed::Replan(slices as _));
        } else {
            let mut tree = self.git[self.git.trunk].tree;
            tree[HEADINGS] = slices as _;
            self.git.trunk = self.git.commit(&[self.git.trunk], tree, 0, self.now);
        }
    }
}
