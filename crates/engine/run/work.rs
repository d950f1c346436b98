//! Works one ticket until it must wait, and reports where that leaves it.

use qrspi_gather::{Fetch, KnownPrs};
use qrspi_model::{Decision, Error, Result, Snapshot, TicketId};

use super::acting::{Age, act_until_waiting};
use super::options::WorkOptions;
use super::report::Report;
use super::turn::Turn;
use super::{failures, lasting, notify, tracker_sync};
use crate::actions;
use crate::engine::Engine;
use crate::task::ActionError;
use crate::view::TicketView;
use crate::writes::Writes;

impl Engine {
    /// Acts on a ticket until it must wait.
    pub fn work(&self, ticket: &TicketId, options: WorkOptions) -> Result<Report> {
        self.prepare_run(options)?;
        let fetch = if options.dry_run {
            Fetch::Refs
        } else {
            Fetch::RefsAndTags
        };
        let read = self.snapshot_with(
            ticket,
            &Writes::immediate(&self.services),
            fetch,
            KnownPrs::None,
        );
        let snapshot = self.notifying(ticket, options, read)?;
        if let Some(ledger) = snapshot.ledger()
            && let Some(chosen) = &self.project.chosen_pipeline
            && !ledger.pipeline.name.eq_ignore_ascii_case(chosen)
        {
            let name = &ledger.pipeline.name;
            self.reporter.warn(
                ticket,
                format!("it keeps the pipeline that it began with, {name}"),
            );
        }
        self.work_from(self.judge(snapshot), Age::JustRead, options, &|_| {})
    }

    /// Takes the one action that `snapshot` resolves to. This is for a host that gathers and
    /// resolves by itself, and may say no.
    ///
    /// The ticket is read once more. If its ledger has moved, or it now needs anything other than
    /// `decision`, nothing is done, and the error is [`Stale`](qrspi_model::ErrorKind::Stale).
    pub fn act(&self, snapshot: &Snapshot, decision: &Decision) -> Result<()> {
        let ticket = &snapshot.ticket;
        let _span = ticket_span(ticket);
        let _lock = self.lock(ticket)?;
        let mut turn = Turn::default();
        turn.prepare_for(&decision.action, self.repo(), &self.runner.cancel)?;
        let view = self.read(ticket)?;
        let commit = |snapshot: &Snapshot| snapshot.record.as_ref().map(|it| it.commit.clone());
        if commit(snapshot) != commit(&view.snapshot) || view.decision.action != decision.action {
            return Err(
                Error::stale(format!("{ticket} has changed since it was read"))
                    .hint("gather it again"),
            );
        }
        let outcome = self.perform(&view, &Writes::immediate(&self.services));
        if let Ok(after) = self.read(ticket) {
            tracker_sync::update(&self.services, &self.reporter, &after);
            notify::if_needed(&self.runner, ticket, Ok(&after));
        }
        self.reporter.stopped(ticket);
        outcome
            .err()
            .and_then(ActionError::into_error)
            .map_or(Ok(()), Err)
    }

    /// Carries out the decision in `view`. The ticket's lock must be held.
    pub(crate) fn perform(&self, view: &TicketView, writes: &Writes) -> Result<(), ActionError> {
        if self.repo().allows_offline() {
            let error = Error::usage("this engine was built for reading");
            return Err(error.hint("build one without `reading`").into());
        }
        let read_again = || self.snapshot(&view.snapshot.ticket);
        actions::perform(view, &self.services, &self.runner, writes, &read_again)
    }

    pub(super) fn prepare_run(&self, options: WorkOptions) -> Result<()> {
        self.repo().set_deadline(options.deadline);
        if options.dry_run {
            return Ok(());
        }
        // Whoever starts a run may have mended a hook or the sandbox's settings, and trying those
        // again costs nothing.
        self.repo().state().clear_blocked_commands()
    }

    /// Passes on `read`. If the ticket could not be read, `notify` is told.
    pub(super) fn notifying<T>(
        &self,
        ticket: &TicketId,
        options: WorkOptions,
        read: Result<T>,
    ) -> Result<T> {
        if let Err(error) = &read
            && !options.dry_run
            && *error != ticket.unknown()
        {
            notify::if_needed(&self.runner, ticket, Err(error));
        }
        read
    }

    /// Works the ticket in `view`, and hands `show` how it stands before each action.
    pub(super) fn work_from(
        &self,
        view: TicketView,
        age: Age,
        options: WorkOptions,
        show: &dyn Fn(&TicketView),
    ) -> Result<Report> {
        let ticket = view.snapshot.ticket.clone();
        let _span = ticket_span(&ticket);
        let report = act_until_waiting(self, view, age, options, show).and_then(|report| {
            let gave_up = report.gave_up.as_ref();
            failures::note(self.repo(), &report.view.snapshot, gave_up, report.spend)?;
            lasting::check_wait(self.repo(), &report.view)?;
            Ok(report)
        });
        if !options.dry_run {
            notify::if_needed(
                &self.runner,
                &ticket,
                report.as_ref().map(|report| &report.view),
            );
        }
        self.reporter.stopped(&ticket);
        if report.as_ref().is_ok_and(Report::has_just_landed) {
            self.keep_house();
        }
        report
    }
}

fn ticket_span(ticket: &TicketId) -> tracing::span::EnteredSpan {
    tracing::info_span!("ticket", id = %ticket).entered()
}
