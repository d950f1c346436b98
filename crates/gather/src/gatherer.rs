//! Reads everything once, and makes a snapshot of each ticket from it.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::{Objects, Refs, Repo, Staged, Trunk, now};
use qrspi_model::{
    CloneFacts, Error, ForgeReader, ForgeTraits, LandingFacts, LandingMode, Layer, Ledger, Oid,
    Pipeline, Policy, PrState, PullRequest, Record, Result, Settings, Snapshot, Spend, Ticket,
    TicketId, TicketStatus, Tracker, TrackerFacts,
};

use crate::checks;
use crate::fetching::{Fetch, Fetcher};
use crate::forge::{ForgeFacts, KnownPrs, PrReader};
use crate::landing::LandingReader;
use crate::layers::{self, Comparison, OutlineReader, PlanParser, StackReader};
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
        let records: Vec<_> = ids.iter().map(|id| objects.ledger(&refs, id)).collect();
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

    /// The tip of a ticket's trunk, and its new name if it has been renamed.
    ///
    /// A trunk that is gone was renamed if the one for new tickets holds what the stack is built on.
    fn trunk_of(
        &self,
        objects: &Objects<'_>,
        refs: &Refs,
        record: Option<&Record>,
        default: &str,
    ) -> Result<(Oid, Option<String>)> {
        let Some(ledger) = record.filter(|it| !it.done).map(|it| &it.ledger) else {
            return Ok((self.repo.trunk_tip(refs, default)?, None));
        };
        if refs.branch(&ledger.trunk).is_none()
            && let Some(tip) = refs.branch(default)
        {
            let bottom = ledger.layers.first().and_then(Layer::latest);
            if bottom.map_or(Ok(true), |it| objects.contains(tip, &it.span.base))? {
                return Ok((tip.clone(), Some(default.into())));
            }
        }
        Ok((self.repo.trunk_tip(refs, &ledger.trunk)?, None))
    }

    /// Adds what takes further reads, of the forge or the tracker, and is seldom needed.
    fn complete(
        &self,
        objects: &Objects<'_>,
        forge: &mut ForgeFacts,
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        let Some(ledger) = snapshot
            .record
            .as_ref()
            .filter(|it| !it.done)
            .map(|it| &it.ledger)
        else {
            return Ok(());
        };
        let is_cancelled = |ticket: &Ticket| ticket.status == TicketStatus::Cancelled;
        if ledger.cancelled.is_some() || snapshot.tracker.ticket().is_some_and(is_cancelled) {
            snapshot.clone.has_own_status = self.tracker.has_own_status(&snapshot.ticket);
        }
        if snapshot.forge.has_checks {
            for (layer, facts) in ledger.layers.iter().zip(&mut snapshot.layers) {
                facts.earlier_checks = checks::on_earlier_head(
                    self.forge,
                    self.policy,
                    ledger,
                    (layer, facts),
                    snapshot.now,
                )?;
            }
        }

        let trunk_name = snapshot.renamed_trunk.as_ref().unwrap_or(&ledger.trunk);
        let reader = LandingReader {
            objects,
            forge: self.forge,
            policy: self.policy,
            ledger,
            trunk_name,
            trunk: &snapshot.trunk,
            layers: &snapshot.layers,
        };
        if !reader.is_needed() {
            return Ok(());
        }
        let own_pr = ledger.landing.as_ref().and_then(|it| it.pr.as_ref());
        let own_pr = own_pr.and_then(|pr| forge.prs.remove(&pr.number));
        let rules = || {
            let known = forge.rules.entry(trunk_name.clone());
            known
                .or_insert_with(|| self.forge.trunk_rules(trunk_name))
                .clone()
        };
        let mut facts = reader.read(rules, own_pr)?;
        if snapshot.forge.has_checks {
            // The PR that merges next is the top one, or the bottom one if each merges by itself.
            let mut open: Vec<_> = snapshot
                .layers
                .iter_mut()
                .flat_map(|it| &mut it.pr)
                .collect();
            open.retain(|pr| pr.is_open());
            let top = open.pop();
            let is_by_layers = self.policy.landing == LandingMode::Layers;
            let bottom = open.into_iter().next().filter(|_| is_by_layers);
            for pr in [top, bottom, facts.pr.as_mut()].into_iter().flatten() {
                checks::add_unlisted(self.forge, self.policy, pr)?;
            }
        }
        self.add_owning_teams(&facts, &mut snapshot.teams);
        snapshot.clone.signs_commits = self.repo.signs_commits();
        snapshot.landing = Some(Box::new(facts));
        Ok(())
    }

    /// A team whose members can't be read is left out. The resolver then relies on the forge.
    fn add_owning_teams(&self, facts: &LandingFacts, teams: &mut BTreeMap<String, Vec<String>>) {
        let owners = facts.owners.values().flatten().flatten();
        for team in BTreeSet::from_iter(owners.filter(|name| name.contains('/'))) {
            if !teams.contains_key(team)
                && let Ok(members) = self.forge.team_members(team)
            {
                teams.insert(team.clone(), members);
            }
        }
    }

    fn snapshot(
        &self,
        objects: &Objects<'_>,
        refs: &Refs,
        forge: &mut ForgeFacts,
        (ticket, record, tracker): (&TicketId, Option<Record>, TrackerFacts),
        (trunk, renamed_trunk): (Oid, Option<String>),
    ) -> Result<Snapshot> {
        let in_flight = record
            .as_ref()
            .filter(|record| !record.done)
            .map(|record| &record.ledger);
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
        let mut documents = None;
        let mut plan = layers::without_plan(&pipeline);
        if let Some(ledger) = in_flight {
            let reader = StackReader {
                objects,
                refs,
                ledger,
                trunk: &trunk,
                traits,
                trusted_bots: &self.policy.trusted_bots,
            };
            layers = reader.layers(&mut forge.prs)?;
            documents = reader.documents(&layers);
            plan = reader.plan(documents.as_ref(), self.parse_plan)?;
            if let Some(now) = &documents {
                let comparison = Comparison {
                    stack: &reader,
                    now,
                    read_outline: self.read_outline,
                };
                comparison.run(&mut layers, &mut plan);
            }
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
        checked_out.retain(|name| {
            in_flight.is_some_and(|ledger| refs.checkout_of(&ledger.branch(*name)).is_some())
        });
        let state = self.repo.state();
        let clone = CloneFacts {
            worker: state.worker(),
            has_ticket_text: tracker.ticket().is_some() || state.text(ticket).is_some(),
            checked_out,
            saved_result: state.saved_result(ticket).map(|saved| saved.task),
            agent: self.agent.clone(),
            outages: state.outages(),
            blocked_command: state.blocked_command(ticket),
            failures: state.failures(),
            run_spend: self.run_spend,
            ..CloneFacts::default()
        };
        Ok(Snapshot {
            ticket: ticket.clone(),
            now: now(),
            policy: self.policy.clone(),
            pipeline,
            tracker,
            landed_blockers,
            trunk,
            renamed_trunk,
            forge: traits,
            record,
            layers,
            plan,
            documents,
            wording: None,
            ticket_is_malformed: false,
            landing: None,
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
