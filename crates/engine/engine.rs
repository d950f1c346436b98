//! The engine's parts, and the reading that changes nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use qrspi_agent::{Launcher, Secrets, Templates};
use qrspi_gather::{Gathered, Gatherer, Scope};
use qrspi_git::Repo;
use qrspi_model::{
    Action, Agent, AgentKind, Cancel, Cause, Decision, Env, Error, Event, Events, Forge, Pipeline,
    Policy, Result, Snapshot, Spend, Ticket, TicketId, TicketText, Tracker, TrackerFacts, Wait,
};
use qrspi_resolver::resolve;

use crate::Config;
use crate::config::ForgeKind;
use crate::known_secrets::KnownSecrets;

/// qrspi, for one repository. It can be shared between threads.
pub struct Engine {
    pub(crate) repo: Arc<Repo>,
    pub(crate) forge: Arc<dyn Forge>,
    /// The kind of a hosted forge, and the repository's page there.
    pub(crate) hosted: Option<(ForgeKind, String)>,
    pub(crate) tracker: Arc<dyn Tracker>,
    /// One for every kind.
    pub(crate) agents: BTreeMap<AgentKind, Arc<dyn Agent>>,
    pub(crate) config: Config,
    pub(crate) policy: Policy,
    pub(crate) pipelines: BTreeMap<String, Pipeline>,
    /// The pipeline that the host has chosen for new tickets, over their labels and the config.
    pub(crate) chosen_pipeline: Option<String>,
    pub(crate) env: Env,
    /// What agents have cost since the engine was made, or since a watch's day began.
    pub(crate) run_spend: Mutex<Spend>,
    pub(crate) templates: Templates,
    pub(crate) launcher: Arc<Launcher>,
    pub(crate) secrets: KnownSecrets,
    pub(crate) events: Events,
    pub(crate) cancel: Cancel,
    pub(crate) trunk: OnceLock<String>,
    /// Set once a sweep has met a ticket of the config's project.
    pub(crate) project_seen: OnceLock<()>,
    /// Held while merging, so that tickets land one at a time.
    pub(crate) landing: Mutex<()>,
    /// Whether the agent is the host's own, which the sandbox does not hold.
    pub(crate) has_hosts_agent: bool,
}

/// A ticket as it stands, and what is to be done about it.
#[derive(Clone, Debug)]
pub struct View {
    /// The facts.
    pub snapshot: Snapshot,
    /// The resolver's answer.
    pub decision: Decision,
    /// The ticket's title; empty if this clone does not know it.
    pub title: String,
    /// The worktree of its agents, if this clone has one.
    pub worktree: Option<PathBuf>,
}

impl Engine {
    /// The branch that new tickets land on.
    pub fn trunk(&self) -> Result<&str> {
        if let Some(trunk) = self.config.trunk.as_ref().or(self.trunk.get()) {
            return Ok(trunk);
        }
        let detected = self.repo.detect_trunk()?;
        Ok(self.trunk.get_or_init(|| detected))
    }

    /// The top of the checkout that config, templates and tickets are read from.
    pub fn checkout(&self) -> &Path {
        self.repo.checkout()
    }

    /// The forge in use.
    pub fn forge(&self) -> Arc<dyn Forge> {
        self.forge.clone()
    }

    /// The remote that work is shared through, if there is one.
    pub fn remote(&self) -> Option<&str> {
        self.repo.remote()
    }

    /// Reads the tickets in `scope`, and says what each would do next. It changes nothing.
    pub fn status(&self, scope: Scope<'_>) -> Result<Vec<(TicketId, Result<View>)>> {
        let view = |snapshot: Snapshot| {
            let holder = snapshot
                .record
                .as_ref()
                .and_then(|record| record.ledger.lease.as_ref())
                .map(|lease| &lease.worker);
            let is_running = holder.is_some()
                && holder == snapshot.clone.worker.as_ref()
                && self.lock(&snapshot.ticket)?.is_none();
            Ok(if is_running {
                self.locked_out(snapshot)
            } else {
                self.judge(snapshot)
            })
        };
        Ok(self
            .gather(scope)?
            .into_iter()
            .map(|(ticket, snapshot)| (ticket, snapshot.and_then(view)))
            .collect())
    }

    /// [`Engine::status`] for one ticket.
    pub fn view(&self, ticket: &TicketId) -> Result<View> {
        only(self.status(Scope::Only(std::slice::from_ref(ticket)))?)
    }

    /// Reads the facts about the tickets in `scope`. One that is neither begun nor readable in the tracker is an error.
    pub fn gather(&self, scope: Scope<'_>) -> Result<Vec<(TicketId, Result<Snapshot>)>> {
        Ok(self.gather_all(scope)?.tickets)
    }

    pub(crate) fn gather_all(&self, scope: Scope<'_>) -> Result<Gathered> {
        self.cancel.check()?;
        let repo = &*self.repo;
        let forge = &*self.forge;
        let tracker = &*self.tracker;
        let trunk = self.trunk()?;
        let policy = &self.policy;
        let pipeline = &|ticket: &Ticket| self.pipeline_for(&ticket.labels);
        let mut gathered = Gatherer {
            repo,
            forge,
            tracker,
            trunk,
            policy,
            pipeline,
            agent: &self.config.agent_settings(),
            run_spend: self.run_spend(),
        }
        .gather(scope)?;
        match &gathered.tracker_error {
            // A scope that matches nothing is a mistake, and must not pass for an empty queue.
            Some(error) if error.kind == qrspi_model::ErrorKind::Usage => return Err(error.clone()),
            Some(error) => self.warn(
                None,
                format!("no new ticket can start, since the tracker can't be read: {error}"),
            ),
            None => {}
        }
        for (ticket, read) in &mut gathered.tickets {
            match read
                .as_ref()
                .map(|snapshot| (&snapshot.record, &snapshot.tracker))
            {
                Ok((None, TrackerFacts::Missing)) => *read = Err(ticket.unknown()),
                // The snapshot has only the words; the tracker's own error has the kind and the next step as well.
                Ok((None, TrackerFacts::Unreadable(_))) => self
                    .ticket(ticket)
                    .err()
                    .into_iter()
                    .for_each(|error| *read = Err(error)),
                _ => {}
            }
        }
        if matches!(scope, Scope::Active) {
            let is_over = |snapshot: &Snapshot| {
                snapshot
                    .record
                    .as_ref()
                    .is_some_and(|record| record.ledger.is_given_up())
            };
            gathered
                .tickets
                .retain(|(_, read)| !read.as_ref().is_ok_and(is_over));
        }
        Ok(gathered)
    }

    /// The pipeline that a ticket begins with: the host's choice, else its `pipeline:NAME` label's, else the config's.
    pub(crate) fn pipeline_for(&self, labels: &[String]) -> Result<Pipeline> {
        let labelled = labels.iter().find_map(|label| {
            Some(
                label
                    .to_lowercase()
                    .strip_prefix("pipeline:")?
                    .trim()
                    .to_owned(),
            )
        });
        self.pipeline(
            self.chosen_pipeline
                .as_ref()
                .or(labelled.as_ref())
                .or(self.config.pipeline.as_ref())
                .map_or("qrspi", String::as_str),
        )
    }

    pub(crate) fn pipeline(&self, name: &str) -> Result<Pipeline> {
        self.pipelines
            .get(&name.to_lowercase())
            .cloned()
            .ok_or_else(|| {
                let known: Vec<_> = self.pipelines.keys().map(String::as_str).collect();
                Error::usage(format!("there is no pipeline called {name:?}"))
                    .hint(format!("there are {}", known.join(", ")))
            })
    }

    /// What agents have cost since the engine was made, or since a watch's day began.
    pub fn run_spend(&self) -> Spend {
        *self.run_spend_mut()
    }

    pub(crate) fn run_spend_mut(&self) -> MutexGuard<'_, Spend> {
        self.run_spend
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// The ticket in flight that has the PR with this number, if any. It reads git alone, and not the forge.
    pub fn ticket_of(&self, pr: u64) -> Result<Option<TicketId>> {
        self.repo.fetch()?;
        let refs = self.repo.refs()?;
        let objects = self.repo.objects();
        let mut unreadable = Ok(None);
        for ticket in refs.open_tickets() {
            let layers = objects
                .ledger(&refs, &ticket)
                .map(|record| record.map_or(Vec::new(), |record| record.ledger.layers));
            match layers {
                Ok(layers)
                    if layers
                        .iter()
                        .flat_map(|layer| &layer.pr)
                        .any(|own| own.number == pr) =>
                {
                    return Ok(Some(ticket));
                }
                Ok(_) => {}
                Err(error) => unreadable = Err(error),
            }
        }
        unreadable
    }

    /// [`Engine::gather`] for one ticket.
    pub fn snapshot(&self, ticket: &TicketId) -> Result<Snapshot> {
        only(self.gather(Scope::Only(std::slice::from_ref(ticket)))?)
    }

    pub(crate) fn judge(&self, snapshot: Snapshot) -> View {
        let title = self.text(&snapshot).unwrap_or_default().title;
        let worktree = self
            .worktree(&snapshot.ticket)
            .ok()
            .and_then(|worktree| worktree.find());
        View {
            decision: resolve(&snapshot),
            snapshot,
            title,
            worktree,
        }
    }

    /// The view of a ticket whose lock another process on this machine holds.
    pub(crate) fn locked_out(&self, snapshot: Snapshot) -> View {
        let mut view = self.judge(snapshot);
        view.decision.action = Action::Wait(Wait::new(
            &view.snapshot.ticket,
            view.snapshot.now,
            vec![Cause::Locked],
        ));
        view
    }

    /// Takes the ticket's lock on this machine, unless somebody has it.
    pub(crate) fn lock(&self, ticket: &TicketId) -> Result<Option<File>> {
        self.repo.state().try_lock(&ticket.to_string())
    }

    /// The ticket's text: the tracker's, or else this clone's copy.
    pub(crate) fn text(&self, snapshot: &Snapshot) -> Option<TicketText> {
        snapshot
            .tracker
            .ticket()
            .filter(|ticket| ticket.tampered_by.is_none())
            .map(|ticket| ticket.text.clone())
            .or_else(|| self.repo.state().text(&snapshot.ticket))
    }

    /// The values that must not be published.
    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        self.secrets.get()
    }

    pub(crate) fn warn(&self, ticket: Option<&TicketId>, detail: String) {
        (self.events)(Event::Warning {
            ticket: ticket.cloned(),
            detail,
        });
    }
}

fn only<T>(mut one: Vec<(TicketId, Result<T>)>) -> Result<T> {
    one.pop().map_or_else(
        || Err(Error::failed("the ticket was not read")),
        |(_, result)| result,
    )
}
