//! Carries out a decision, with a file for each action. The resolver's file of the same name, in
//! its `rules` folder, decides when that action comes next.
//!
//! An action does its I/O, and hands the outcome to the ledger's writer as a `Change`.

mod amend;
mod ask;
mod build;
mod cleanup;
mod conflict;
mod describe;
mod land;
mod merged_trees;
mod outbox;
mod publish;
mod put_back;
mod rearrange;
mod replies;
mod reset;
mod restack;
mod revise;
mod submit;
mod test;

use std::sync::Arc;

use qrspi_model::{Action, Change, Error, ErrorKind, Forge, Ledger, Oid, Policy, Result, Snapshot};
use qrspi_persist::{LedgerWriter, WriterSettings};

use crate::services::Services;
use crate::task::{ActionError, Runner, TicketContext};
use crate::view::TicketView;
use crate::writes::Writes;

/// Carries out the decision in `view`. The ticket's lock must be held.
///
/// `read_again` gives a fresh snapshot of the ticket, for the last look before a merge.
pub(crate) fn perform(
    view: &TicketView,
    services: &Services,
    runner: &Runner,
    writes: &Writes,
    read_again: &dyn Fn() -> Result<Snapshot>,
) -> Result<(), ActionError> {
    let TicketView {
        snapshot,
        decision,
        title,
        ..
    } = view;
    let action = &decision.action;
    if action.wait().is_some() {
        return Ok(());
    }
    let _span = tracing::info_span!("action", name = action.name()).entered();
    // This is asked before anything is written, so that a faulty set-up changes nothing.
    services.repo.identity()?;
    announce(runner, writes, view);
    keep_ticket_text(services, snapshot)?;

    let writer = &open_ledger(view, services, runner, writes)?;
    let forge = writes.forge();
    let objects = services.repo.objects();
    let cx = TicketContext {
        snapshot,
        decision,
        title,
        writer,
        runner,
        tracker: &*services.tracker,
        objects,
    };
    let outcome = writer.renewing_lease(|| match dispatch(&cx, forge, read_again) {
        Err(ActionError::Asks(task, words)) => Ok(ask::publish(&cx, task, words)?),
        outcome => outcome,
    });
    // After a failure this may well fail too. The lease then lapses, or this clone takes it over.
    let released = writer.release_lease().map_err(ActionError::Failed);
    let released = released.and(cx.unpublished().release().map_err(ActionError::Failed));
    match outcome.and(released) {
        Err(ActionError::Failed(error)) => {
            // If this fails, the run learns of the loss from the publisher.
            let _ = writes.publisher.push();
            Err(classify(&cx, error))
        }
        outcome => outcome,
    }
}

/// Reports that the action begins, after all that earlier ones have to report.
fn announce(runner: &Runner, writes: &Writes, view: &TicketView) {
    let reporter = runner.reporter.clone();
    let ticket = view.snapshot.ticket.clone();
    let action = view.decision.action.clone();
    writes
        .publisher
        .afterwards(move || reporter.acting(&ticket, &action));
}

/// A writer for the ticket's ledger, which has recorded what people did since its last write.
pub(crate) fn open_ledger<'a>(
    view: &'a TicketView,
    services: &Services,
    runner: &'a Runner,
    writes: &'a Writes,
) -> Result<LedgerWriter<'a>> {
    let snapshot = &view.snapshot;
    let (ledger, tip) = match snapshot.record.clone() {
        Some(record) => (record.ledger, Some(record.commit)),
        None => {
            let pipeline = snapshot.pipeline.clone();
            (
                Ledger::new(snapshot.ticket.clone(), services.trunk()?, pipeline),
                None,
            )
        }
    };
    let writer = new_writer(runner, writes, &snapshot.policy, ledger, tip)?;
    writer.record(Change::ExternalChangesSeen(view.decision.external.clone()));
    Ok(writer)
}

/// A writer that goes on from `ledger`, which was read from the commit `tip`, or is new.
pub(crate) fn new_writer<'a>(
    runner: &'a Runner,
    writes: &'a Writes,
    policy: &'a Policy,
    ledger: Ledger,
    tip: Option<Oid>,
) -> Result<LedgerWriter<'a>> {
    let ticket = ledger.ticket.clone();
    let reporter = runner.reporter.clone();
    let settings = WriterSettings {
        repo: &runner.repo,
        publisher: &writes.publisher,
        stages_forge: writes.stages_forge(),
        policy,
        lease: runner.project.config.lease(),
        on_change: Arc::new(move |change| reporter.changed(&ticket, change)),
    };
    LedgerWriter::new(settings, ledger, tip)
}

/// Copies the ticket's words into the clone. While an edit waits for its revision, the copy keeps the
/// words from before, which that revision is shown.
fn keep_ticket_text(services: &Services, snapshot: &Snapshot) -> Result<()> {
    let state = services.repo.state();
    let (Some(ticket), Some(wording)) = (snapshot.tracker.ticket(), &snapshot.wording) else {
        return Ok(());
    };
    let has_work = snapshot.ledger().is_some_and(Ledger::has_work);
    if wording.is_edit && has_work && state.text(&snapshot.ticket).is_some() {
        return Ok(());
    }
    state.set_text(&snapshot.ticket, Some(&ticket.text))
}

fn dispatch(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    read_again: &dyn Fn() -> Result<Snapshot>,
) -> Result<(), ActionError> {
    match &cx.decision.action {
        Action::Design(step) | Action::Plan(step) | Action::Advance(step) => {
            build::run(cx, forge, step)?
        }
        Action::Submit { steps } => submit::run(cx, forge, cx.tracker, steps)?,
        Action::Reset(reset) => reset::run(cx, reset)?,
        Action::Restack(restack) => restack::run(cx, forge, restack)?,
        Action::Rearrange(rearrange) => rearrange::run(cx, rearrange)?,
        Action::Amend(amend) => amend::run(cx, forge, amend)?,
        Action::Revise(revise) => revise::run(cx, forge, revise)?,
        Action::Test(test) => test::run(cx, test)?,
        Action::Land(land) => land::run(cx, forge, land, read_again)?,
        Action::Cleanup { branches, close } => cleanup::run(cx, forge, branches, close)?,
        Action::Wait(_) => {}
    }
    Ok(())
}

/// Tells a failure from an action that only came second to another clone.
fn classify(cx: &TicketContext<'_>, error: Error) -> ActionError {
    let ticket = cx.ticket();
    match error.kind {
        ErrorKind::Stale => match cx.writer.is_overtaken() {
            Ok(true) => ActionError::Overtaken(error),
            Ok(false) => ActionError::Failed(error),
            Err(unreadable) => ActionError::Failed(unreadable),
        },
        ErrorKind::Failed | ErrorKind::Refused if ledger_moved_before_first_write(cx) => {
            cx.warn(format!("another clone has taken it on; here: {error}"));
            let stale = Error::stale(format!("another clone has worked on {ticket} meanwhile"));
            ActionError::Overtaken(stale.hint("run again"))
        }
        _ => ActionError::Failed(error),
    }
}

/// Whether the ticket has moved on, though this action never got as far as a write, which would
/// have shown that. The failure may then be due to nothing else.
fn ledger_moved_before_first_write(cx: &TicketContext<'_>) -> bool {
    let read_at = cx.snapshot.record.as_ref().map(|record| &record.commit);
    let has_written = cx.writer.tip().as_ref() != read_at;
    !has_written && cx.fetch().is_ok() && cx.writer.is_overtaken().unwrap_or(false)
}
