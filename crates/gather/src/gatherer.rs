//! Reads everything once, and makes a snapshot of each ticket from it.

use std::collections::BTreeMap;

use qrspi_git::{Objects, Refs, Repo, now};
use qrspi_model::{
    CloneFacts, Error, ForgeReader, ForgeTraits, Layer, Ledger, Oid, Pipeline, Policy, PrState,
    PullRequest, Record, Result, Settings, Snapshot, Spend, Ticket, TicketId, Tracker,
    TrackerFacts,
};

use crate::layers::{self, PlanParser, StackReader};
use crate::tickets::{Scope, Selection};

/// Where facts come from.
pub struct Gatherer<'a> {
    /// The clone.
    pub repo: &'a Repo,
    /// The forge.
    pub forge: &'a dyn ForgeReader,
    /// The tracker.
    pub tracker: &'a dyn Tracker,
    /// The branch that a new ticket lands on.
    pub trunk: &'a str,
    /// The rules to put in each snapshot.
    pub policy: &'a Policy,
    /// Gives the pipeline that a new ticket begins with.
    pub pipeline: &'a dyn Fn(&Ticket) -> Result<Pipeline>,
    /// Finds the slices in a plan.
    pub parse_plan: PlanParser,
    /// How an agent is run where the pipeline does not say.
    pub agent: &'a Settings,
    /// What this run has spent.
    pub run_spend: Spend,
}

/// What was read.
pub struct Gathered {
    /// Each ticket's snapshot. A ticket that can't be read does not affect the others.
    pub tickets: Vec<(TicketId, Result<Snapshot>)>,
    /// Why the tracker could not say which tickets are selected.
    pub tracker_error: Option<Error>,
    /// The tickets that have landed, and that the tracker still has as active.
    pub landed: Vec<TicketId>,
}

/// What the forge says, for all the tickets together.
#[derive(Default)]
struct ForgeFacts {
    prs: BTreeMap<u64, PullRequest>,
    teams: BTreeMap<String, Vec<String>>,
    traits: ForgeTraits,
}

impl Gatherer<'_> {
    /// Reads the tickets in `scope`, with one fetch and one batched read of the forge. A second
    /// fetch asks whether those that are not in flight have landed.
    pub fn gather(&self, scope: Scope<'_>) -> Result<Gathered> {
        self.repo.fetch()?;
        let objects = self.repo.objects().in_memory();
        let mut refs = self.repo.refs()?;
        let selection = Selection::read(self.tracker, &refs, scope);
        let may_have_landed = selection.may_have_landed(&refs);
        self.repo.add_done(&mut refs, may_have_landed)?;

        let mut ids = selection.ids.clone();
        let mut landed = Vec::new();
        if matches!(scope, Scope::Active) {
            ids.retain(|id| !refs.is_done(id));
            landed.extend(selection.listed().filter(|id| refs.is_done(id)).cloned());
        }
        let records: Vec<_> = ids.iter().map(|id| objects.ledger(&refs, id)).collect();
        let readable = records.iter().flatten().flatten();
        let in_flight: Vec<_> = readable
            .filter(|it| !it.done)
            .map(|it| &it.ledger)
            .collect();

        let mut forge = self.read_forge(&in_flight)?;
        // The forge was read after the fetch, and may have seen a push or a merge in between.
        let forge_is_ahead = !unfetched(&objects, &forge.prs).is_empty();
        if forge_is_ahead
            || in_flight
                .iter()
                .any(|ledger| is_ahead_of_branches(ledger, &refs))
        {
            self.repo.fetch()?;
            refs.renew(self.repo.refs()?);
            self.repo.fetch_commits(&unfetched(&objects, &forge.prs))?;
        }

        let _no_fetch_meanwhile = self.repo.hold_fetches()?;
        let mut tickets = Vec::with_capacity(ids.len());
        for (id, record) in ids.into_iter().zip(records) {
            let tracker = selection.facts(&id);
            let snapshot = record.and_then(|record| {
                self.snapshot(&objects, &refs, &mut forge, &id, record, tracker)
            });
            tickets.push((id, snapshot));
        }
        Ok(Gathered {
            tickets,
            tracker_error: selection.error,
            landed,
        })
    }

    fn read_forge(&self, ledgers: &[&Ledger]) -> Result<ForgeFacts> {
        let layers = ledgers.iter().flat_map(|ledger| &ledger.layers);
        let wanted: Vec<_> = layers.filter_map(|layer| layer.pr.clone()).collect();
        // Asking for the traits may cost a request, and with no PR they change nothing.
        if wanted.is_empty() {
            return Ok(ForgeFacts::default());
        }
        Ok(ForgeFacts {
            prs: self.forge.read(&wanted)?,
            teams: self.read_teams()?,
            traits: self.forge.traits(),
        })
    }

    fn read_teams(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let mut teams = BTreeMap::new();
        for name in self.policy.approvers.values().flatten() {
            if name.contains('/') && !teams.contains_key(name) {
                teams.insert(name.clone(), self.forge.team_members(name)?);
            }
        }
        Ok(teams)
    }

    fn snapshot(
        &self,
        objects: &Objects<'_>,
        refs: &Refs,
        forge: &mut ForgeFacts,
        ticket: &TicketId,
        record: Option<Record>,
        tracker: TrackerFacts,
    ) -> Result<Snapshot> {
        let in_flight = record
            .as_ref()
            .filter(|record| !record.done)
            .map(|record| &record.ledger);
        let trunk_name = in_flight.map_or(self.trunk, |ledger| &ledger.trunk);
        let trunk = self.repo.trunk_tip(refs, trunk_name)?;
        let pipeline = match tracker.ticket() {
            Some(found) if record.is_none() => (self.pipeline)(found)?,
            _ => Pipeline::default(),
        };
        let has_pr = in_flight.is_some_and(|it| it.layers.iter().any(|layer| layer.pr.is_some()));
        let traits = if has_pr {
            forge.traits
        } else {
            ForgeTraits::default()
        };

        let mut layers = Vec::new();
        let mut plan = layers::without_plan(&pipeline);
        if let Some(ledger) = in_flight {
            let reader = StackReader {
                objects,
                refs,
                ledger,
                trunk: &trunk,
                traits,
            };
            layers = reader.layers(&mut forge.prs)?;
            plan = reader.plan(&layers, self.parse_plan)?;
        }

        let blockers = tracker
            .ticket()
            .into_iter()
            .flat_map(|found| &found.blockers);
        let landed_blockers = blockers
            .map(|it| it.id.clone())
            .filter(|id| refs.is_done(id))
            .collect();
        let mut checked_out: Vec<_> = layers.iter().map(|layer| layer.name).collect();
        checked_out.retain(|name| refs.checkout_of(&ticket.branch(*name)).is_some());
        let state = self.repo.state();
        let clone = CloneFacts {
            worker: state.worker(),
            locked: false,
            has_ticket_text: tracker.ticket().is_some() || state.text(ticket).is_some(),
            checked_out,
            saved_result: state.saved_result(ticket).map(|saved| saved.task),
            agent: self.agent.clone(),
            outages: state.outages(),
            blocked_command: state.blocked_command(ticket),
            run_spend: self.run_spend,
        };
        Ok(Snapshot {
            ticket: ticket.clone(),
            now: now(),
            policy: self.policy.clone(),
            pipeline,
            tracker,
            landed_blockers,
            trunk,
            forge: traits,
            record,
            layers,
            plan,
            teams: forge.teams.clone(),
            clone,
        })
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
    let lags = |layer: &Layer| match refs.branch(&ledger.ticket.branch(layer.name)) {
        None => layer.pr.is_none(),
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
