//! Reads everything once, and makes a snapshot of each ticket from it.

use std::collections::BTreeMap;

use qrspi_git::{Objects, Refs, Repo, Staged, Trunk};
use qrspi_model::{
    Error, ForgeReader, Layer, Ledger, Oid, Pipeline, Policy, PrState, PullRequest, Record, Result,
    Settings, Snapshot, Spend, Ticket, TicketId, Tracker,
};

use crate::fetching::{Fetch, Fetcher};
use crate::forge::{KnownPrs, PrReader};
use crate::layers::{OutlineReader, PlanParser};
use crate::tickets::{Scope, Selection};
use crate::wording;

/// Where facts come from.
pub struct Gatherer<'a> {
    /// The clone.
    pub repo: &'a Repo,
    /// The changes to refs that are read as if they had been pushed.
    pub staged: &'a Staged,
    /// The forge.
    pub forge: &'a dyn ForgeReader,
    /// The PRs that the forge need not be asked for.
    pub known: KnownPrs<'a>,
    /// The tracker.
    pub tracker: &'a dyn Tracker,
    /// The branch that a new ticket lands on.
    pub trunk: &'a Trunk,
    /// The rules to put in each snapshot.
    pub policy: &'a Policy,
    /// Gives the pipeline that a new ticket begins with.
    pub pipeline: &'a dyn Fn(&Ticket) -> Result<Pipeline>,
    /// Finds the slices in a plan.
    pub parse_plan: PlanParser,
    /// Reads what each layer is built from.
    pub read_outline: OutlineReader,
    /// How an agent is run where the pipeline does not say.
    pub agent: &'a Settings,
    /// What this run has spent.
    pub run_spend: Spend,
    /// Whether the forge's PRs are outside git, so that the clone must keep a copy to have one.
    pub keeps_prs: bool,
}

/// What was read.
pub struct Gathered {
    /// Each ticket's snapshot. A ticket that can't be read does not affect the others.
    pub tickets: Vec<(TicketId, Result<Snapshot>)>,
    /// Why the tracker could not say which tickets are selected.
    pub tracker_error: Option<Error>,
    /// The tickets that have landed, and that the tracker still has as active.
    pub landed: Vec<TicketId>,
    /// Why the PRs are the clone's copy, and not as the forge now has them.
    pub forge_outage: Option<Error>,
}

impl Gatherer<'_> {
    /// Reads the tickets in `scope`, with one fetch and one batched read of the forge. A sweep's
    /// second fetch asks whether those that are not in flight have landed.
    pub fn gather(&self, scope: Scope<'_>, fetch: Fetch) -> Result<Gathered> {
        let mut fetcher = Fetcher::new(self.repo, self.trunk, &self.policy.branches, scope)?;
        match scope {
            Scope::Active if self.repo.remote().is_some() => {
                fetcher.fetch_and_confirm_trunk(fetch)?;
            }
            _ => fetcher.fetch(fetch)?,
        }
        let objects = self.repo.objects().in_memory();
        let mut refs = self.staged.refs(self.repo)?;
        if fetcher.follow_trunk(&refs)? {
            self.fetch_again(&fetcher, &mut refs)?;
        }
        let selection = Selection::read(self.tracker, &refs, scope);
        let mut may_have_landed = selection.may_have_landed(&refs);
        may_have_landed.retain(|id| !fetcher.asked_about().contains(id));
        self.repo
            .add_fetched_done(&mut refs, fetcher.asked_about())?;
        self.repo.add_done(&mut refs, may_have_landed)?;

        let mut ids = selection.ids.clone();
        let mut landed = Vec::new();
        if matches!(scope, Scope::Active) {
            ids.retain(|id| !refs.is_done(id));
            landed.extend(selection.listed().filter(|id| refs.is_done(id)).cloned());
        }
        let ledgers = self.repo.objects().uncached();
        let records: Vec<_> = ids.iter().map(|id| ledgers.ledger(&refs, id)).collect();
        let readable = records.iter().flatten().flatten();
        let in_flight: Vec<_> = readable
            .filter(|it| !it.done)
            .map(|it| &it.ledger)
            .collect();

        if fetcher.follow_ledgers(&in_flight) {
            self.fetch_again(&fetcher, &mut refs)?;
        }

        let reader = PrReader {
            repo: self.repo,
            forge: self.forge,
            policy: self.policy,
            known: self.known,
            keeps_prs: self.keeps_prs,
        };
        let mut forge = reader.read(&in_flight)?;
        // The forge was read after the fetch, and may have seen a push or a merge in between.
        let forge_is_ahead = !unfetched(&objects, &forge.prs).is_empty();
        if forge_is_ahead
            || in_flight
                .iter()
                .any(|ledger| is_ahead_of_branches(ledger, &refs))
        {
            self.fetch_again(&fetcher, &mut refs)?;
            self.repo.fetch_commits(&unfetched(&objects, &forge.prs))?;
        }

        // A repository may have no trunk that can be detected, which tickets in flight don't need.
        let needs_trunk = |record: &Result<Option<Record>>| match record {
            Ok(Some(record)) => record.done || refs.branch(&record.ledger.trunk).is_none(),
            _ => true,
        };
        let default_trunk = if records.iter().any(needs_trunk) {
            self.trunk.name_in(self.repo, &refs)?
        } else {
            String::new()
        };

        let no_fetch_meanwhile = self.repo.hold_fetches()?;
        let mut tickets = Vec::with_capacity(ids.len());
        for (id, record) in ids.into_iter().zip(records) {
            let tracker = selection.facts(&id);
            let snapshot = record.and_then(|record| {
                self.require_branches(record.as_ref(), &refs)?;
                let trunk = self.trunk_of(&objects, &refs, record.as_ref(), &default_trunk)?;
                let mut snapshot =
                    self.snapshot(&objects, &refs, &mut forge, (&id, record, tracker), trunk)?;
                snapshot.ticket_is_malformed = selection.is_malformed(&id);
                snapshot.wording = wording::read(self.repo, &objects, self.tracker, &snapshot)?;
                Ok(snapshot)
            });
            tickets.push((id, snapshot));
        }
        drop(no_fetch_meanwhile);
        for (_, read) in &mut tickets {
            if let Ok(snapshot) = read
                && forge.outage.is_none()
                && let Err(error) = self.complete(&objects, &mut forge, snapshot)
            {
                *read = Err(error);
            }
        }
        Ok(Gathered {
            tickets,
            tracker_error: selection.error,
            landed,
            forge_outage: forge.outage,
        })
    }

    fn fetch_again(&self, fetcher: &Fetcher<'_>, refs: &mut Refs) -> Result<()> {
        fetcher.fetch(Fetch::Refs)?;
        refs.renew(self.staged.refs(self.repo)?);
        Ok(())
    }

    /// A ledger may have come with a fetch for another ticket, without its branches. Offline, those
    /// would seem to have been deleted or moved back.
    fn require_branches(&self, record: Option<&Record>, refs: &Refs) -> Result<()> {
        let in_flight = record.filter(|it| !it.done).map(|it| &it.ledger);
        let Some((outage, ledger)) = self.repo.offline_because().zip(in_flight) else {
            return Ok(());
        };
        let top = ledger.layers.last();
        let lacks_top = top.is_some_and(|top| refs.branch(&ledger.branch(top.name)).is_none());
        if lacks_top || is_ahead_of_branches(ledger, refs) {
            let ticket = &ledger.ticket;
            return Err(outage.while_doing(format!("this clone has not fetched all of {ticket}")));
        }
        Ok(())
    }
}

/// The heads and merge commits of `prs` that this clone lacks.
fn unfetched(objects: &Objects<'_>, prs: &BTreeMap<u64, PullRequest>) -> Vec<Oid> {
    let commits = prs.values().flat_map(|pr| match &pr.state {
        PrState::Merged { commit } => [Some(&pr.head), commit.as_ref()],
        _ => [Some(&pr.head), None],
    });
    commits
        .flatten()
        .filter(|commit| !objects.has(commit))
        .cloned()
        .collect()
}

/// Whether a branch is at a head that its ledger has left behind, or a new branch is missing.
///
/// Either a person did that, or the refs were listed halfway through a push, which is atomic only
/// for writers. A second look tells which.
fn is_ahead_of_branches(ledger: &Ledger, refs: &Refs) -> bool {
    let lags = |layer: &Layer| match refs.branch(&ledger.branch(layer.name)) {
        None => layer.pr.is_none(),
        Some(tip) if ledger.offered.contains_key(tip) => ledger
            .landing
            .as_ref()
            .is_none_or(|landing| landing.head != *tip),
        Some(_)
            if ledger
                .landing
                .as_ref()
                .is_some_and(|it| it.is_on_branch_of(layer.name)) =>
        {
            true
        }
        Some(tip) => {
            let age = layer
                .revisions
                .iter()
                .rev()
                .position(|it| it.span.head == *tip);
            age.is_some_and(|age| age > 0)
        }
    };
    ledger.layers.iter().any(lags)
}
