//! Gathers snapshots, and has the resolver judge them.

use std::time::Duration;

use qrspi_gather::{Fetch, Gathered, Gatherer, KnownPrs, Scope};
use qrspi_git::{Wanted, now};
use qrspi_io::text;
use qrspi_model::{
    Error, ErrorKind, Ledger, Result, Snapshot, Ticket, TicketId, Timestamp, TrackerFacts,
};
use qrspi_persist::ticket_text;
use qrspi_resolver::resolve;

use crate::engine::Engine;
use crate::view::TicketView;
use crate::writes::Writes;

impl Engine {
    /// Reads the tickets in `scope`, and says what each would do next. It changes nothing.
    pub fn status(&self, scope: Scope<'_>) -> Result<Vec<(TicketId, Result<TicketView>)>> {
        let view = |mut snapshot: Snapshot| {
            snapshot.clone.locked = self.is_being_worked_here(&snapshot)?;
            Ok(self.judge(snapshot))
        };
        let snapshots = self.gather(scope)?.into_iter();
        Ok(snapshots
            .map(|(ticket, snapshot)| (ticket, snapshot.and_then(view)))
            .collect())
    }

    /// [`Engine::status`] for one ticket.
    pub fn view(&self, ticket: &TicketId) -> Result<TicketView> {
        only(self.status(Scope::Only(std::slice::from_ref(ticket)))?)
    }

    /// Reads the facts about the tickets in `scope`. A ticket that has not begun and can't be read
    /// from the tracker is an error.
    pub fn gather(&self, scope: Scope<'_>) -> Result<Vec<(TicketId, Result<Snapshot>)>> {
        Ok(self.gather_all(scope, KnownPrs::None)?.tickets)
    }

    /// [`Engine::gather`] for one ticket.
    pub fn snapshot(&self, ticket: &TicketId) -> Result<Snapshot> {
        only(self.gather(Scope::Only(std::slice::from_ref(ticket)))?)
    }

    /// One ticket, from the tracker.
    pub fn ticket(&self, id: &TicketId) -> Result<Ticket> {
        let mut read = self.services.tracker.read(std::slice::from_ref(id))?;
        read.remove(id).ok_or_else(|| id.unknown())?
    }

    /// The ticket in flight that has the PR with this number, if any. It reads only git.
    pub fn ticket_of(&self, pr: u64) -> Result<Option<TicketId>> {
        self.repo().fetch_only(&Wanted::default())?;
        let refs = self.repo().ledger_refs()?;
        let objects = self.repo().objects();
        let has_pr = |ledger: &Ledger| {
            ledger
                .layers
                .iter()
                .flat_map(|it| &it.pr)
                .any(|it| it.number == pr)
        };
        let mut unreadable = None;
        for ticket in refs.open_tickets() {
            match objects.ledger(&refs, &ticket) {
                Ok(Some(record)) if has_pr(&record.ledger) => return Ok(Some(ticket)),
                Ok(_) => {}
                Err(error) => unreadable = Some(error),
            }
        }
        // The PR may belong to a ledger that could not be read.
        unreadable.map_or(Ok(None), Err)
    }

    pub(crate) fn gather_all(&self, scope: Scope<'_>, known: KnownPrs<'_>) -> Result<Gathered> {
        self.gather_with(
            scope,
            &Writes::immediate(&self.services),
            Fetch::Refs,
            known,
        )
    }

    /// A ticket as it is with the `writes` of its run, pushed or not.
    pub(crate) fn snapshot_with(
        &self,
        ticket: &TicketId,
        writes: &Writes,
        fetch: Fetch,
        known: KnownPrs<'_>,
    ) -> Result<Snapshot> {
        let scope = Scope::Only(std::slice::from_ref(ticket));
        only(self.gather_with(scope, writes, fetch, known)?.tickets)
    }

    fn gather_with(
        &self,
        scope: Scope<'_>,
        writes: &Writes,
        fetch: Fetch,
        known: KnownPrs<'_>,
    ) -> Result<Gathered> {
        self.runner.cancel.check()?;
        self.services.require_known_forge()?;
        let _span = tracing::info_span!("gather").entered();
        let gatherer = Gatherer {
            repo: self.repo(),
            staged: writes.publisher.staged(),
            forge: writes.forge(),
            known,
            tracker: &*self.services.tracker,
            trunk: &self.services.trunk,
            policy: &self.project.policy,
            pipeline: &|ticket| self.project.pipeline_for(&ticket.labels),
            parse_plan: qrspi_agent::planned_slices,
            read_outline: qrspi_agent::outline,
            agent: &self.project.config.agent_settings(),
            run_spend: self.runner.spend(),
            keeps_prs: self.services.hosting.is_some(),
        };
        let last_fetch = self.repo().state().last_fetch();
        let mut gathered = gatherer.gather(scope, fetch)?;
        self.warn_if_offline(gathered.forge_outage.clone(), last_fetch);
        if let Some(error) = &gathered.tracker_error {
            // A scope that matches nothing is a mistake, and must not pass for an empty queue.
            if error.kind == ErrorKind::Usage {
                return Err(error.clone());
            }
            let warning =
                format!("no new ticket can start, since the tracker can't be read: {error}");
            self.warnings.begin(&self.reporter, "tracker", warning);
        } else if matches!(scope, Scope::Active) && self.warnings.end("tracker") {
            let news = "the tracker can be read again";
            self.reporter.warn_all(news.into());
        }
        for (_, read) in &mut gathered.tickets {
            if let Some(error) = read.as_ref().ok().and_then(|it| self.tracker_error(it)) {
                *read = Err(error);
            }
        }
        if matches!(scope, Scope::Active) {
            self.warn_of_passed_over();
            let is_given_up =
                |snapshot: &Snapshot| snapshot.ledger().is_some_and(Ledger::is_given_up);
            gathered
                .tickets
                .retain(|(_, read)| !read.as_ref().is_ok_and(is_given_up));
        }
        Ok(gathered)
    }

    /// Says how old the clone's copy is, if that is what is shown.
    pub(crate) fn warn_if_offline(&self, outage: Option<Error>, last_fetch: Option<Timestamp>) {
        let Some(outage) = self.repo().offline_because().or(outage) else {
            self.warnings.end("offline");
            return;
        };
        let age = match last_fetch.map(|at| at.until(now())) {
            None => "has not read from the remote yet".into(),
            Some(seconds) => {
                let rounded = if seconds < 120 {
                    seconds
                } else {
                    seconds / 60 * 60
                };
                let age = humantime::format_duration(Duration::from_secs(rounded));
                format!("last read from the remote {age} ago")
            }
        };
        let cause = text::one_line(&outage.to_string(), 300);
        let warning = format!("this is what the clone has, which {age}: {cause}");
        self.warnings.begin(&self.reporter, "offline", warning);
    }

    /// Warns, once for each, of what may be meant as a ticket and is not read as one.
    pub(crate) fn warn_of_passed_over(&self) {
        // If the tracker can't be read, the caller meets that too.
        for warning in self.services.tracker.passed_over().unwrap_or_default() {
            self.warnings
                .begin(&self.reporter, &warning, warning.clone());
        }
    }

    /// Reads and judges a ticket, without asking whether another process here has its lock.
    pub(crate) fn read(&self, ticket: &TicketId) -> Result<TicketView> {
        Ok(self.judge(self.snapshot(ticket)?))
    }

    pub(crate) fn judge(&self, snapshot: Snapshot) -> TicketView {
        let title = ticket_text(self.repo(), &snapshot)
            .unwrap_or_default()
            .title;
        let worktree = self
            .runner
            .worktree(&snapshot.ticket)
            .ok()
            .and_then(|it| it.find());
        TicketView {
            decision: resolve(&snapshot),
            snapshot,
            title,
            worktree,
        }
    }

    /// Why a ticket that has not begun can't be read from the tracker, if it can't.
    fn tracker_error(&self, snapshot: &Snapshot) -> Option<Error> {
        match (&snapshot.record, &snapshot.tracker) {
            (None, TrackerFacts::Missing) => Some(snapshot.ticket.unknown()),
            // The snapshot has only the words. The tracker's own error has a kind and a hint too.
            (None, TrackerFacts::Unreadable(_)) => self.ticket(&snapshot.ticket).err(),
            _ => None,
        }
    }

    /// Whether a process of this clone has the ticket's lease, and is still alive.
    fn is_being_worked_here(&self, snapshot: &Snapshot) -> Result<bool> {
        let lease = snapshot.ledger().and_then(|ledger| ledger.lease.as_ref());
        let is_ours = lease.is_some_and(|it| Some(&it.worker) == snapshot.clone.worker.as_ref());
        Ok(is_ours && self.try_lock(&snapshot.ticket)?.is_none())
    }
}

fn only<T>(mut results: Vec<(TicketId, Result<T>)>) -> Result<T> {
    let (_, result) = results
        .pop()
        .ok_or_else(|| Error::failed("the ticket was not read"))?;
    result
}
