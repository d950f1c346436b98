//! What a person can do to a ticket besides review it: pause, resume and abandon it, and run a step again.

use std::fs::File;

use qrspi_model::{
    Action, Cause, Decision, Error, ErrorKind, Feedback, FeedbackId, FeedbackKind, Found,
    LayerName, Ledger, Record, Result, Spend, TicketId,
};
use qrspi_persist::{LeaseMode, LedgerWriter};

use crate::act::{Act, Halt};
use crate::{Engine, View, WorkOptions};

/// A step to run by hand.
#[derive(Clone, Debug)]
pub struct StepRequest {
    /// Its name.
    pub step: String,
    /// The slice that it is for, where there are several.
    pub slice: Option<u32>,
    /// What to do differently.
    pub feedback: Option<String>,
}

/// A ticket in flight, locked on this machine and not leased to another.
pub(crate) struct Held {
    _lock: Option<File>,
    pub view: View,
    pub record: Record,
}

impl Engine {
    /// Stops qrspi acting on a ticket, in every clone. A step that is running is not published until it is resumed.
    pub fn pause(&self, ticket: &TicketId) -> Result<()> {
        // It takes neither lock nor lease, since a ticket that is being worked is the one that most needs stopping.
        let held = self.in_flight(ticket, None)?;
        if held.record.ledger.paused {
            return Ok(());
        }
        self.session(&held)?
            .write(LeaseMode::Release, "pause", &[], |ledger| {
                ledger.paused = true
            })
    }

    /// Lets a stopped ticket go on: it is unpaused, its attempts and a spent budget are renewed, and layers whose PR
    /// was closed get a new one. Says whether anything had stopped it.
    pub fn resume(&self, ticket: &TicketId) -> Result<bool> {
        let snapshot = self.snapshot(ticket)?;
        self.repo.state().clear_outages()?;
        self.repo.state().clear_blocked_commands()?;
        let was_held_here =
            !snapshot.clone.outages.is_empty() || snapshot.clone.blocked_command.is_some();
        if snapshot.record.as_ref().is_none_or(|record| record.done) {
            return Ok(was_held_here);
        }
        let held = self.hold(ticket)?;
        let release = |ledger: &mut Ledger| {
            ledger.paused = false;
            ledger.abandoned = false;
            ledger
                .red_trunk
                .iter_mut()
                .for_each(|red| red.overruled = true);
            if matches!(
                self.policy.spent_budget(ledger, Spend::default()),
                Some(Cause::BudgetSpent { .. })
            ) {
                ledger.budget_from = ledger.spend;
            }
            for (layer, facts) in ledger.layers.iter_mut().zip(&held.view.snapshot.layers) {
                layer.refused = None;
                // If the PR was only unreadable, it is found again by its branch.
                layer.pr.take_if(|_| {
                    facts.found == Found::Alone && !facts.pr.as_ref().is_some_and(|pr| pr.is_open())
                });
            }
        };
        let mut released = held.record.ledger.clone();
        release(&mut released);
        if released == held.record.ledger && released.attempts.is_empty() {
            return Ok(was_held_here);
        }
        let resume = |ledger: &mut Ledger| {
            release(ledger);
            ledger.renew();
        };
        self.session(&held)?
            .write(LeaseMode::Release, "resume", &[], resume)
            .map(|()| true)
    }

    /// Gives a ticket up: its open PRs are closed and its branches deleted, though the ledger keeps every commit. What
    /// has landed stays. With `dry_run` nothing is done. Says which layers go.
    pub fn abandon(&self, ticket: &TicketId, dry_run: bool) -> Result<Vec<LayerName>> {
        let held = self.hold(ticket)?;
        let unlanded = held
            .view
            .decision
            .layers
            .iter()
            .filter(|layer| layer.state != qrspi_model::LayerState::Landed);
        let layers: Vec<_> = unlanded.map(|layer| layer.name).collect();
        if dry_run {
            return Ok(layers);
        }
        held.spare_checkouts(&layers)?;
        if !held.record.ledger.abandoned {
            self.session(&held)?
                .write(LeaseMode::Release, "abandon", &[], |ledger| {
                    ledger.discard(&layers, "its ticket was abandoned");
                    ledger.abandoned = true;
                    ledger.paused = false;
                    ledger.begun = ledger
                        .layers
                        .last()
                        .map_or(qrspi_model::Stage::Design, |layer| layer.name.stage());
                })?;
        }
        self.remove_worktrees(ticket);
        self.repo.state().set_saved_edits(ticket, None)?;
        drop(held);
        self.work(ticket, WorkOptions::default()).map(|_| layers)
    }

    /// Runs one step: again, on top of what its layer has, or for the first time if it is the next.
    pub fn step(&self, ticket: &TicketId, request: &StepRequest) -> Result<()> {
        let _lock = self.lock_or_fail(ticket)?;
        self.repo.state().clear_blocked_commands()?;
        let mut view = self.judge(self.snapshot(ticket)?);
        view.decision = step_decision(&view, request)?;
        if let Action::Wait(wait) = &view.decision.action {
            return Err(
                Error::failed(format!("can't run the {} step now", request.step))
                    .because(&wait.detail),
            );
        }
        if let Some(record) = &view.snapshot.record
            && let Some(layer) = view.decision.action.build().map(|build| build.layer)
            && record.ledger.is_built_on(layer)
        {
            return Err(Error::usage(format!(
                "later work is built on the {layer}, and would not follow a change to it"
            ))
            .hint(format!(
                "have it all done again: `qrspi review {ticket} --layer {layer} --request-changes -m TEXT`"
            )));
        }
        match Act::perform(self, &view) {
            Ok(()) => Ok(()),
            Err(Halt::Postponed) => Err(Error::failed(format!(
                "the {} step has to wait",
                request.step
            ))
            .hint(format!("`qrspi status {ticket}` says why"))),
            Err(Halt::Failed(error) | Halt::GaveUp(error) | Halt::Overtaken(error)) => Err(error),
        }
    }

    /// The prompt that [`Engine::step`] would give, with `$QRSPI_OUTPUT` for the path that is new on each run.
    pub fn step_prompt_text(&self, ticket: &TicketId, request: &StepRequest) -> Result<String> {
        let view = self.judge(self.snapshot(ticket)?);
        let action = step_decision(&view, request)?.action;
        let build = action.build().ok_or_else(|| {
            Error::failed(format!("the {} step can't run now", request.step)).because(&action)
        })?;
        let fresh = || {
            Ledger::new(
                ticket.clone(),
                String::new(),
                view.snapshot.pipeline.clone(),
            )
        };
        let ledger = view
            .snapshot
            .record
            .as_ref()
            .map_or_else(fresh, |record| record.ledger.clone());
        self.render(
            ticket,
            &self.step_prompt(&view.snapshot, &ledger, build)?.0,
            "$QRSPI_OUTPUT".into(),
            String::new(),
        )
    }

    pub(crate) fn hold(&self, ticket: &TicketId) -> Result<Held> {
        let held = self.in_flight(ticket, Some(self.lock_or_fail(ticket)?))?;
        let snapshot = &held.view.snapshot;
        if let Some(lease) = snapshot.others_lease() {
            let minutes = snapshot.now.until(lease.until).div_ceil(60);
            return Err(Error::new(
                ErrorKind::Transient,
                format!("another clone is working on {ticket}"),
            )
            .hint(format!(
                "run again when it has finished; if it has died, its hold ends in {minutes} min"
            )));
        }
        Ok(held)
    }

    fn in_flight(&self, ticket: &TicketId, lock: Option<File>) -> Result<Held> {
        let view = self.judge(self.snapshot(ticket)?);
        let not = |why: &str| {
            Err(Error::usage(format!("{ticket} {why}"))
                .hint(format!("`qrspi status {ticket}` shows where it stands")))
        };
        match view.snapshot.record.clone() {
            None => not("has not begun"),
            Some(Record { done: true, .. }) => not("has landed"),
            Some(record) => Ok(Held {
                _lock: lock,
                view,
                record,
            }),
        }
    }

    pub(crate) fn session(&self, held: &Held) -> Result<LedgerWriter<'_>> {
        LedgerWriter::new(
            &self.repo,
            held.record.ledger.clone(),
            Some(held.record.commit.clone()),
            &held.view.decision.news,
            self.config.lease(),
        )
    }
}

impl Held {
    /// Fails if a person has one of `layers` checked out.
    pub fn spare_checkouts(&self, layers: &[LayerName]) -> Result<()> {
        let snapshot = &self.view.snapshot;
        layers
            .iter()
            .find(|layer| snapshot.clone.checked_out.contains(layer))
            .map_or(Ok(()), |layer| {
                Err(
                    Error::failed(format!("{} is checked out", snapshot.ticket.branch(*layer)))
                        .hint("switch to another branch, and run again"),
                )
            })
    }
}

fn step_decision(view: &View, request: &StepRequest) -> Result<Decision> {
    let snapshot = &view.snapshot;
    let name = request.step.to_lowercase();
    let ticket = &snapshot.ticket;
    let ledger = snapshot.record.as_ref().map(|record| &record.ledger);
    let pipeline = ledger.map_or(&snapshot.pipeline, |ledger| &ledger.pipeline);
    let step = pipeline
        .all_steps()
        .find(|step| step.name == name)
        .ok_or_else(|| {
            let names: Vec<_> = pipeline
                .all_steps()
                .map(|step| step.name.as_str())
                .collect();
            Error::usage(format!(
                "the {} pipeline has no step {name:?}",
                pipeline.name
            ))
            .hint(format!("it has {}", names.join(", ")))
        })?;
    let is_meant = |layer: LayerName| {
        request
            .slice
            .is_none_or(|slice| layer.slice() == Some(slice))
    };
    let finished = ledger
        .into_iter()
        .flat_map(|ledger| &ledger.layers)
        .filter(|layer| layer.steps.contains(&name) && is_meant(layer.name));
    let is_next = view
        .decision
        .action
        .build()
        .is_some_and(|build| build.step == *step && is_meant(build.layer));
    let decision = match Vec::from_iter(finished.map(|layer| layer.name))[..] {
        [] => Some(view.decision.clone()).filter(|_| is_next),
        [layer] => qrspi_resolver::repeat(snapshot, layer, step),
        _ => {
            return Err(Error::usage(format!("several slices have a {name} step"))
                .hint("name one with --slice N"));
        }
    };
    let mut decision = decision.ok_or_else(|| {
        Error::usage(format!(
            "the {name} step of {ticket} is not the next, and is on no open layer"
        ))
        .hint(format!("`qrspi status {ticket}` shows where it stands"))
    })?;
    if let (Action::Design(build) | Action::Plan(build) | Action::Advance(build), Some(text)) =
        (&mut decision.action, &request.feedback)
    {
        let id = FeedbackId("by-hand".into());
        let author = "the person running this step".into();
        build.guidance.push(Feedback {
            id,
            author,
            kind: FeedbackKind::Comment,
            text: text.clone(),
            thread: None,
        });
    }
    Ok(decision)
}
