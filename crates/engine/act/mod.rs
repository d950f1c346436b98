//! Carries out a decision, a module for each action. Nothing here decides what comes next.

mod attempts;
mod build;
mod cleanup;
mod code;
mod conflict;
mod critic;
mod describe;
mod land;
mod publish;
mod reset;
mod restack;
mod revise;
mod saved_edits;
mod submit;
mod verify;

use qrspi_agent::sanitize;
use qrspi_git::Objects;
use qrspi_io::text;
use qrspi_model::{
    Action, Decision, Error, ErrorKind, Event, LayerFacts, LayerName, Ledger, Snapshot, TicketId,
};
use qrspi_persist::{LEASE_NOTE, LedgerWriter, UnpublishedWork};

use crate::workspace::{Workspace, WorkspaceSpec};
use crate::{Engine, View};

/// Leaves room under every forge's limit for what qrspi puts around the text.
const MAX_POSTED_BYTES: usize = 50_000;

/// Why an action stopped short.
pub(crate) enum Halt {
    /// Something broke.
    Failed(Error),
    /// The last attempt failed. The ledger says so, and the resolver takes it from there.
    GaveUp(Error),
    /// Another clone wrote to the ledger first.
    Overtaken(Error),
    /// It can't be done now, and the next snapshot shows why.
    Postponed,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Acted<T = ()> = Result<T, Halt>;

/// One action under way. The ticket's lock is held.
pub(crate) struct Act<'a> {
    engine: &'a Engine,
    snapshot: &'a Snapshot,
    decision: &'a Decision,
    ticket: &'a TicketId,
    title: &'a str,
    session: &'a LedgerWriter<'a>,
    objects: Objects<'a>,
}

impl Act<'_> {
    pub(crate) fn perform(engine: &Engine, view: &View) -> Acted {
        let View {
            snapshot,
            decision,
            title,
            ..
        } = view;
        let ticket = &snapshot.ticket;
        let action = &decision.action;
        if action.wait().is_some() {
            return Ok(());
        }
        // Asked before anything is written, so that a faulty set-up changes nothing.
        engine.repo.identity()?;
        (engine.events)(Event::Acting {
            ticket: ticket.clone(),
            action: action.name(),
            detail: action.to_string(),
        });
        if let Some(found) = snapshot
            .tracker
            .ticket()
            .filter(|found| found.tampered_by.is_none())
        {
            engine.repo.state().set_text(ticket, Some(&found.text))?;
        }
        let (ledger, tip) = match &snapshot.record {
            Some(record) => (record.ledger.clone(), Some(record.commit.clone())),
            None => (
                Ledger::new(
                    ticket.clone(),
                    engine.trunk()?.into(),
                    snapshot.pipeline.clone(),
                ),
                None,
            ),
        };
        let session = &LedgerWriter::new(
            &engine.repo,
            ledger,
            tip.clone(),
            &decision.news,
            engine.config.lease(),
        )?;
        let act = Act {
            engine,
            snapshot,
            decision,
            ticket,
            title,
            session,
            objects: engine.repo.objects(),
        };
        let outcome = session.renewing(|| match action {
            Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
                act.build(build)
            }
            Action::Submit { chores } => Ok(act.submit(chores)?),
            Action::Reset(reset) => Ok(act.reset(reset)?),
            Action::Restack(restack) => act.restack(restack),
            Action::Revise(revise) => act.revise(revise),
            Action::Land(land) => Ok(act.land(land)?),
            Action::Cleanup { branches, close } => Ok(act.cleanup(branches, close)?),
            Action::Wait(_) => Ok(()),
        });
        // After a failure this may well fail too. The lease then lapses, or this clone takes it over at once.
        let released = session.release(LEASE_NOTE);
        let error = match outcome.and(released.map_err(Halt::Failed)) {
            Err(Halt::Failed(error)) => error,
            outcome => return outcome,
        };
        // A first write would have shown that the ticket had moved on. What failed before it may be due to just that.
        let has_moved_on = || {
            session.tip() == tip
                && engine
                    .repo
                    .fetch()
                    .and_then(|()| session.is_overtaken())
                    .unwrap_or(false)
        };
        Err(match error.kind {
            ErrorKind::Stale if session.is_overtaken()? => Halt::Overtaken(error),
            ErrorKind::Failed | ErrorKind::Refused if has_moved_on() => {
                engine.warn(
                    Some(ticket),
                    format!("another clone has taken it on; here: {error}"),
                );
                Halt::Overtaken(
                    Error::stale(format!("another clone has worked on {ticket} meanwhile"))
                        .hint("run again"),
                )
            }
            _ => Halt::Failed(error),
        })
    }

    fn facts(&self, layer: LayerName) -> Option<&LayerFacts> {
        self.snapshot
            .layers
            .iter()
            .find(|facts| facts.name == layer)
    }

    fn workspace(&self, spec: WorkspaceSpec<'_>) -> Result<Workspace<'_>, Error> {
        self.engine
            .workspace(self.ticket, &self.session.ledger().trunk, spec)
    }

    fn keeping(&self) -> UnpublishedWork<'_> {
        UnpublishedWork {
            repo: &self.engine.repo,
            ticket: self.ticket,
        }
    }

    /// Text from an agent, a command or a person, as it may be published.
    fn public(&self, text: &str) -> String {
        sanitize(&text::head(
            &self.engine.secrets().redact(text),
            MAX_POSTED_BYTES,
        ))
    }

    fn did(&self, detail: String) {
        (self.engine.events)(Event::Did {
            ticket: self.ticket.clone(),
            detail,
        });
    }

    fn running(&self, detail: String) {
        self.engine.running(self.ticket, detail);
    }

    fn warn(&self, detail: String) {
        self.engine.warn(Some(self.ticket), detail);
    }
}
