//! What an action knows of its ticket.

use qrspi_agent::Secrets;
use qrspi_git::{Objects, Wanted};
use qrspi_model::{
    Change, Decision, LayerName, Ledger, Oid, Result, Snapshot, Task, TicketId, Tracker,
};
use qrspi_persist::{LeaseMode, LedgerWriter, UnpublishedWork};

use super::errors::ActionError;
use super::runner::Runner;
use super::sources::StepSources;
use super::workspace::{Workspace, WorkspaceSpec};

/// One ticket, during one action. Its lock is held.
pub(crate) struct TicketContext<'a> {
    pub snapshot: &'a Snapshot,
    pub decision: &'a Decision,
    /// The ticket's title; empty if this clone does not know it.
    pub title: &'a str,
    pub writer: &'a LedgerWriter<'a>,
    pub runner: &'a Runner,
    pub tracker: &'a dyn Tracker,
    pub objects: Objects<'a>,
}

impl<'a> TicketContext<'a> {
    pub fn ticket(&self) -> &'a TicketId {
        &self.snapshot.ticket
    }

    pub fn branch(&self, layer: LayerName) -> String {
        self.ledger().branch(layer)
    }

    /// The ledger, with the action's changes so far.
    pub fn ledger(&self) -> Ledger {
        self.writer.ledger()
    }

    /// Fetches the ticket's ledger, its branches and their PRs, if those are refs.
    pub fn fetch(&self) -> Result<()> {
        let ledger = self.ledger();
        self.runner.repo.fetch_only(&Wanted {
            tickets: Some(std::slice::from_ref(self.ticket())),
            branches: [ledger.branches.prefix(self.ticket()), ledger.trunk].into(),
            ..Wanted::default()
        })
    }

    pub fn workspace(&self, spec: WorkspaceSpec<'_>) -> Result<Workspace<'a>> {
        Workspace::for_agent(self.runner, self.ticket(), &self.ledger().trunk, spec)
    }

    /// The ticket's artifacts and code, as `commit` has them.
    pub fn sources<'s>(&'s self, commit: &'s Oid) -> StepSources<'s> {
        StepSources::new(&self.runner.repo, self.snapshot, commit)
    }

    pub fn unpublished(&self) -> UnpublishedWork<'a> {
        UnpublishedWork {
            repo: &self.runner.repo,
            ticket: self.ticket(),
        }
    }

    /// Has `tidy` deal with the saved result, once all that is staged has been pushed.
    pub fn once_pushed(&self, tidy: fn(&UnpublishedWork<'_>) -> Result<()>) {
        let repo = self.runner.repo.clone();
        let reporter = self.runner.reporter.clone();
        let ticket = self.ticket().clone();
        self.writer.publisher().afterwards(move || {
            let work = UnpublishedWork {
                repo: &repo,
                ticket: &ticket,
            };
            if let Err(error) = tidy(&work) {
                reporter.warn(&ticket, error.to_string());
            }
        });
    }

    /// Text from an agent, a command or a person, made fit to be published.
    pub fn sanitize(&self, text: &str) -> String {
        self.runner.secrets.sanitize(text)
    }

    /// `text` as it may go into a commit message that trunk gets.
    pub fn sanitize_message(&self, text: &str) -> String {
        qrspi_agent::sanitize_message(&self.runner.secrets.redact(text), self.ticket())
    }

    pub fn warn(&self, detail: String) {
        self.runner.reporter.warn(self.ticket(), detail);
    }

    /// Fails, with words for the agent, if the file called `name` gains a secret.
    pub fn refuse_secrets(&self, name: &str, before: &[u8], after: &[u8]) -> Result<(), String> {
        for (secret, value) in self.runner.secrets.get().added(before, after) {
            // What trunk holds already is no secret. It may well be a sample value that tests need.
            if !self.objects.holds(&self.snapshot.trunk, &value) {
                let place = Secrets::locate(after, &value);
                return Err(format!(
                    "{name} holds a secret, the value of {secret}{place}; take it out (a person \
                     can list it in `not_secret`)"
                ));
            }
        }
        Ok(())
    }

    /// Ends the action because `task` has to wait. It publishes what has been recorded, and that
    /// the task needs an agent, which the resolver can't always foresee.
    pub fn postpone(&self, task: &Task) -> ActionError {
        let ledger = self.ledger();
        if self.snapshot.ledger() == Some(&ledger) && ledger.needs_agent(task) {
            return ActionError::Postponed;
        }
        let trunk_fails = ledger.blocking_red_trunk().is_some();
        let change = Change::Postponed {
            task: task.clone(),
            trunk_fails,
        };
        let published = self.writer.publish(LeaseMode::Release, change, &[]);
        published.map_or_else(ActionError::Failed, |()| ActionError::Postponed)
    }
}
