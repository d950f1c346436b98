//! Carries out `pause`, `resume`, `answer`, `abandon`, `undo` and `step`, if the resolver grants them.

use std::fs::File;
use std::path::Path;

use qrspi_git::RefUpdate;
use qrspi_model::{
    Action, Answer, Change, Decision, Error, FailuresInARow, Granted, LayerName, Request, Result,
    StepRequest, TicketId,
};
use qrspi_persist::{LeaseMode, Worktree};

use super::undo;
use crate::actions::open_ledger;
use crate::engine::Engine;
use crate::run::WorkOptions;
use crate::task::prompts;
use crate::view::TicketView;
use crate::writes::Writes;

/// A ticket that was read with its lock held.
struct LockedTicket {
    _lock: File,
    view: TicketView,
}

impl Engine {
    /// Stops qrspi acting on a ticket, in every clone. A step that is running is not published
    /// until the ticket is resumed.
    pub fn pause(&self, ticket: &TicketId) -> Result<()> {
        // This takes no lock, since a ticket that is being worked most needs stopping.
        let view = self.read(ticket)?;
        if let Some(change) = granted_change(&view, Request::Pause)? {
            self.publish(&view, change, &[])?;
        }
        Ok(())
    }

    /// Lets a stopped ticket go on. It is unpaused, its attempts and a spent budget are renewed,
    /// and layers whose PR was closed get a new one. If agents were stopped because several tickets
    /// failed alike, all of those go on too. Says whether anything had stopped it.
    pub fn resume(&self, ticket: &TicketId) -> Result<bool> {
        let snapshot = self.snapshot(ticket)?;
        self.repo().state().clear_outages()?;
        self.repo().state().clear_blocked_commands()?;
        self.repo().state().change_failures(|_| None)?;
        let failures = snapshot.clone.failures.clone();
        let failures = failures.filter(FailuresInARow::stop_agents);
        for other in failures
            .iter()
            .flat_map(|it| &it.tickets)
            .filter(|it| *it != ticket)
        {
            if let Err(error) = self.retry(other) {
                self.reporter
                    .warn(other, format!("it needs a `resume` of its own: {error}"));
            }
        }
        let was_held_here = !snapshot.clone.outages.is_empty()
            || snapshot.clone.blocked_command.is_some()
            || failures.is_some();
        if snapshot.in_flight().is_none() {
            return Ok(was_held_here);
        }
        let locked = self.lock_and_read(ticket)?;
        match granted_change(&locked.view, Request::Resume)? {
            Some(change) => self.publish(&locked.view, change, &[]).map(|()| true),
            None => Ok(was_held_here),
        }
    }

    fn retry(&self, ticket: &TicketId) -> Result<()> {
        let locked = self.lock_and_read(ticket)?;
        match granted_change(&locked.view, Request::Retry)? {
            Some(change) => self.publish(&locked.view, change, &[]),
            None => Ok(()),
        }
    }

    /// Answers the question that a ticket's agent has stopped to ask. The next run carries on from
    /// there, and posts the answer on the PR.
    pub fn answer(&self, ticket: &TicketId, message: &str) -> Result<()> {
        self.runner.refuse_agents()?;
        let secrets = &self.runner.secrets;
        let answer = Answer {
            by: secrets.sanitize(&self.repo().identity()?.name),
            text: secrets.sanitize(&self.checked_message(message, false)?),
        };
        let locked = self.lock_and_read(ticket)?;
        let change = granted_change(&locked.view, Request::Answer(answer))?;
        self.publish(&locked.view, change.ok_or_else(unexpected_grant)?, &[])
    }

    /// Gives a ticket up. Its open PRs are closed and its branches deleted, but the ledger keeps
    /// every commit, and what has landed stays. With `dry_run` nothing is done. Says which layers
    /// go.
    pub fn abandon(&self, ticket: &TicketId, dry_run: bool) -> Result<Vec<LayerName>> {
        let locked = self.lock_and_read(ticket)?;
        let change = granted_change(&locked.view, Request::Abandon)?;
        let layers = match &change {
            Some(Change::Abandoned { discarded }) => discarded.clone(),
            _ => Vec::new(),
        };
        if dry_run {
            return Ok(layers);
        }
        if let Some(change) = change {
            self.publish(&locked.view, change, &[])?;
        }
        self.runner.remove_worktrees(ticket, Worktree::remove);
        self.repo().state().set_saved_edits(ticket, None)?;
        drop(locked);
        // This delivers the outbox, which closes the PRs and deletes the branches.
        self.work(ticket, WorkOptions::default())?;
        Ok(layers)
    }

    /// Restores the heads that a ticket's layers had before qrspi last changed them, and pauses it.
    /// Answered feedback and spend stay. With `dry_run` nothing is done. Says what is undone.
    pub fn undo(&self, ticket: &TicketId, dry_run: bool) -> Result<String> {
        let locked = self.lock_and_read(ticket)?;
        let last_move = match locked.view.snapshot.in_flight() {
            Some(record) => undo::find_last_move(self.repo(), record)?,
            None => None,
        };
        let tips = last_move
            .as_ref()
            .map(|last| last.tips.clone())
            .unwrap_or_default();
        let request = Request::Undo(last_move.map(Box::new));
        let Some(Change::Undone(undo)) = granted_change(&locked.view, request)? else {
            return Err(unexpected_grant());
        };
        let undone = undo.undoes.clone();
        if !dry_run {
            let ledger = locked.view.snapshot.ledger().ok_or_else(unexpected_grant)?;
            let branches = undo::branch_updates(ledger, &undo, &tips);
            self.publish(&locked.view, Change::Undone(undo), &branches)?;
        }
        Ok(undone)
    }

    /// Runs one step: again, on top of what its layer has, or for the first time if it is the next.
    pub fn step(&self, ticket: &TicketId, request: &StepRequest) -> Result<()> {
        self.repo().state().clear_blocked_commands()?;
        let _lock = self.lock(ticket)?;
        let perform = |view: &TicketView| {
            self.perform(view, &Writes::immediate(&self.services))
                .map_err(|error| {
                    error.into_error().unwrap_or_else(|| {
                        Error::failed(format!("the {} step has to wait", request.step))
                            .hint(format!("`qrspi status {ticket}` says why"))
                    })
                })
        };
        loop {
            let mut view = self.read(ticket)?;
            view.decision = granted_decision(&view, Request::Step(request.clone()))?;
            perform(&view)?;
            let build = view.decision.action.build();
            if build.is_none_or(|build| build.catch_up.is_none()) {
                return Ok(());
            }
            // That only moved the stack onto trunk. The step is next once the PRs show the move.
            let moved = self.read(ticket)?;
            if matches!(moved.decision.action, Action::Submit { .. }) {
                perform(&moved)?;
            }
        }
    }

    /// The prompt that [`Engine::step`] would give. `$QRSPI_OUTPUT` stands for the path that is new
    /// on each run.
    pub fn step_prompt_text(&self, ticket: &TicketId, request: &StepRequest) -> Result<String> {
        let view = self.read(ticket)?;
        let decision = granted_decision(&view, Request::PreviewStep(request.clone()))?;
        let build = decision.action.build().ok_or_else(unexpected_grant)?;
        let step = prompts::for_step(&self.project, self.repo(), &view.snapshot, build)?;
        step.prompt
            .render(&self.project, ticket, Path::new("$QRSPI_OUTPUT"), None)
    }

    fn lock_and_read(&self, ticket: &TicketId) -> Result<LockedTicket> {
        let lock = self.lock(ticket)?;
        Ok(LockedTicket {
            _lock: lock,
            view: self.read(ticket)?,
        })
    }

    fn publish(&self, view: &TicketView, change: Change, branches: &[RefUpdate]) -> Result<()> {
        let writes = Writes::immediate(&self.services);
        let writer = open_ledger(view, &self.services, &self.runner, &writes)?;
        writer.publish(LeaseMode::Release, change, branches)
    }
}

pub(super) fn ask(view: &TicketView, request: &Request) -> Result<Granted> {
    qrspi_resolver::request(&view.snapshot, request)
        .map_err(|denied| denied.into_error(&view.snapshot.ticket))
}

fn granted_change(view: &TicketView, request: Request) -> Result<Option<Change>> {
    match ask(view, &request)? {
        Granted::Nothing => Ok(None),
        Granted::Change(change) => Ok(Some(change)),
        Granted::Decision(_) | Granted::Layers(_) => Err(unexpected_grant()),
    }
}

fn granted_decision(view: &TicketView, request: Request) -> Result<Decision> {
    match ask(view, &request)? {
        Granted::Decision(decision) => Ok(decision),
        _ => Err(unexpected_grant()),
    }
}

pub(super) fn unexpected_grant() -> Error {
    Error::failed("qrspi hit a fault of its own")
        .because("the resolver's answer does not fit the command")
        .hint("please report it")
}
