//! Reads git, the forge and the tracker into [`Snapshot`]s, for many tickets at once.
//!
//! A [`Gatherer`] reports raw facts and judges none of them. It holds only the half of the forge that reads.

mod layers;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::{Objects, Refs, Repo, now, open_ref};
use qrspi_model::{
    CloneFacts, Error, ForgeReader, ForgeTraits, Ledger, Oid, Pipeline, Policy, PrState,
    PullRequest, Record, Result, Settings, Snapshot, Spend, Ticket, TicketId, TicketStatus,
    Tracker, TrackerFacts,
};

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
    /// The pipeline that a new ticket begins with.
    pub pipeline: &'a dyn Fn(&Ticket) -> Result<Pipeline>,
    /// How an agent is run where the pipeline does not say.
    pub agent: &'a Settings,
    /// What this run has spent.
    pub run_spend: Spend,
}

/// Which tickets to read.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// These.
    Only(&'a [TicketId]),
    /// Those in flight, and then those that are selected, most urgent first.
    Active,
}

/// What was read.
pub struct Gathered {
    /// Each ticket's snapshot. One ticket that can't be read does not touch the others.
    pub tickets: Vec<(TicketId, Result<Snapshot>)>,
    /// Why the tracker could not say which tickets are selected.
    pub tracker_error: Option<Error>,
    /// The tickets that have landed, and that the tracker still has as active.
    pub landed: Vec<TicketId>,
}

type Tickets = BTreeMap<TicketId, Result<Ticket>>;

/// What one gather reads once, for all its tickets.
struct Shared {
    refs: Refs,
    prs: BTreeMap<u64, PullRequest>,
    teams: BTreeMap<String, Vec<String>>,
    traits: ForgeTraits,
}

impl Gatherer<'_> {
    /// Reads the tickets in `scope`, with one fetch and one batched read of the forge. A second fetch asks whether
    /// those that are not in flight have landed.
    pub fn gather(&self, scope: Scope<'_>) -> Result<Gathered> {
        self.repo.fetch()?;
        let objects = self.repo.objects().in_memory();
        let mut refs = self.repo.refs()?;
        let (mut ids, tickets, tracker_error) = match scope {
            Scope::Only(ids) => (ids.to_vec(), self.tracker.read(ids), None),
            Scope::Active => self.active(&refs),
        };
        let listed = || tickets.iter().flatten();
        let not_begun = ids
            .iter()
            .filter(|id| refs.get(&open_ref(id)).is_none())
            .filter_map(|id| tickets.as_ref().ok()?.get(id)?.as_ref().ok());
        let blockers: Vec<_> = not_begun
            .flat_map(|ticket| &ticket.blockers)
            .map(|blocker| &blocker.id)
            .collect();
        let in_progress = listed().filter(|(_, ticket)| {
            ticket
                .as_ref()
                .is_ok_and(|ticket| ticket.progress.is_some())
        });
        self.repo.add_done(
            &mut refs,
            ids.iter()
                .chain(blockers)
                .chain(in_progress.map(|(id, _)| id)),
        )?;
        let mut landed = Vec::new();
        if matches!(scope, Scope::Active) {
            ids.retain(|id| !refs.is_done(id));
            landed.extend(
                listed()
                    .map(|(id, _)| id)
                    .filter(|id| refs.is_done(id))
                    .cloned(),
            );
        }
        let records: Vec<_> = ids.iter().map(|id| objects.ledger(&refs, id)).collect();

        let mut open = records
            .iter()
            .flatten()
            .flatten()
            .filter(|record| !record.done);
        let wanted: Vec<_> = open
            .clone()
            .flat_map(|record| &record.ledger.layers)
            .filter_map(|layer| layer.pr.clone())
            .collect();
        // Asking for the traits may cost a request, and with no PR yet there is nothing that they could change.
        let (prs, teams, traits) = if wanted.is_empty() {
            Default::default()
        } else {
            (
                self.forge.read(&wanted)?,
                self.teams()?,
                self.forge.traits(),
            )
        };
        // The forge was read after the fetch, and may have seen a push or a merge that came between.
        if !unfetched(&objects, &prs).is_empty()
            || open.any(|record| is_ahead_of(&record.ledger, &refs))
        {
            self.repo.fetch()?;
            refs.renew(self.repo.refs()?);
            self.repo.fetch_commits(&unfetched(&objects, &prs))?;
        }

        let mut shared = Shared {
            refs,
            prs,
            teams,
            traits,
        };
        let _still = self.repo.hold_fetches()?;
        let snapshots = ids.into_iter().zip(records).map(|(id, record)| {
            let tracker = match tickets.as_ref().map(|tickets| tickets.get(&id)) {
                Ok(Some(Ok(ticket))) => TrackerFacts::Found(Box::new(ticket.clone())),
                Ok(None) => TrackerFacts::Missing,
                Ok(Some(Err(error))) | Err(error) => TrackerFacts::Unreadable(match &error.hint {
                    Some(hint) => format!("{error}; {hint}"),
                    None => error.to_string(),
                }),
            };
            let snapshot = record
                .and_then(|record| self.snapshot(&objects, &mut shared, &id, record, tracker));
            (id, snapshot)
        });
        Ok(Gathered {
            tickets: snapshots.collect(),
            tracker_error,
            landed,
        })
    }

    /// Tickets in flight are found from the ledgers, never from the tracker.
    fn active(&self, refs: &Refs) -> (Vec<TicketId>, Result<Tickets>, Option<Error>) {
        let mut ids = refs.open_tickets();
        let mut tickets = match self.tracker.active() {
            Ok(tickets) => tickets,
            Err(error) => return (ids, Err(error.clone()), Some(error)),
        };
        let unlisted: Vec<_> = ids
            .iter()
            .filter(|id| !tickets.contains_key(id))
            .cloned()
            .collect();
        // A ticket that can't be read may be a selected one, so it is shown.
        let is_wanted = |ticket: &Result<Ticket>| {
            ticket
                .as_ref()
                .map_or(true, |t| t.status == TicketStatus::Selected)
        };
        let mut new: Vec<_> = (tickets.iter())
            .filter(|(id, ticket)| is_wanted(ticket) && ids.binary_search(id).is_err())
            .map(|(id, ticket)| {
                (
                    ticket
                        .as_ref()
                        .ok()
                        .and_then(|t| t.priority)
                        .unwrap_or(u32::MAX),
                    id.clone(),
                )
            })
            .collect();
        new.sort();
        match if unlisted.is_empty() {
            Ok(Tickets::new())
        } else {
            self.tracker.read(&unlisted)
        } {
            Ok(more) => tickets.extend(more),
            Err(error) => {
                // One of them may be among the new ones, under the id of a team that it has moved to.
                tickets.extend(unlisted.into_iter().map(|id| (id, Err(error.clone()))));
                return (ids, Ok(tickets), Some(error));
            }
        }
        let page = |id: &TicketId| tickets.get(id)?.as_ref().ok()?.url.as_ref();
        let in_flight: BTreeSet<_> = unlisted.iter().filter_map(page).collect();
        ids.extend(
            new.into_iter()
                .map(|(_, id)| id)
                .filter(|id| page(id).is_none_or(|page| !in_flight.contains(page))),
        );
        (ids, Ok(tickets), None)
    }

    fn teams(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let mut teams = BTreeMap::new();
        for team in self
            .policy
            .approvers
            .values()
            .flatten()
            .filter(|name| name.contains('/'))
        {
            if !teams.contains_key(team) {
                teams.insert(team.clone(), self.forge.team_members(team)?);
            }
        }
        Ok(teams)
    }

    fn snapshot(
        &self,
        objects: &Objects<'_>,
        shared: &mut Shared,
        ticket: &TicketId,
        record: Option<Record>,
        tracker: TrackerFacts,
    ) -> Result<Snapshot> {
        let in_flight = record
            .as_ref()
            .filter(|record| !record.done)
            .map(|record| &record.ledger);
        let trunk = self.repo.trunk_tip(
            &shared.refs,
            in_flight.map_or(self.trunk, |ledger| &ledger.trunk),
        )?;
        let pipeline = tracker
            .ticket()
            .filter(|_| record.is_none())
            .map(self.pipeline)
            .transpose()?
            .unwrap_or_default();

        let has_pr =
            in_flight.is_some_and(|ledger| ledger.layers.iter().any(|layer| layer.pr.is_some()));
        let traits = if has_pr {
            shared.traits
        } else {
            ForgeTraits::default()
        };
        let (layers, plan) = match in_flight {
            Some(ledger) => {
                let reader = layers::Reader {
                    objects,
                    refs: &shared.refs,
                    ledger,
                    trunk: &trunk,
                    traits,
                };
                let layers = reader.layers(&mut shared.prs)?;
                let plan = reader.plan(&layers)?;
                (layers, plan)
            }
            None => (Vec::new(), layers::without_plan(&pipeline)),
        };
        let blockers = tracker
            .ticket()
            .into_iter()
            .flat_map(|ticket| &ticket.blockers)
            .map(|blocker| &blocker.id);
        let is_checked_out = |name: &_| shared.refs.checkout_of(&ticket.branch(*name)).is_some();
        let state = self.repo.state();
        Ok(Snapshot {
            ticket: ticket.clone(),
            now: now(),
            policy: self.policy.clone(),
            pipeline,
            landed_blockers: blockers
                .filter(|id| shared.refs.is_done(id))
                .cloned()
                .collect(),
            trunk,
            forge: traits,
            plan,
            teams: shared.teams.clone(),
            clone: CloneFacts {
                worker: state.worker(),
                has_ticket_text: tracker.ticket().is_some() || state.text(ticket).is_some(),
                checked_out: layers
                    .iter()
                    .map(|layer| layer.name)
                    .filter(is_checked_out)
                    .collect(),
                kept: state.saved_result(ticket).map(|kept| kept.task),
                agent: self.agent.clone(),
                outages: state.outages(),
                blocked_command: state.blocked_command(ticket),
                run_spend: self.run_spend,
            },
            tracker,
            record,
            layers,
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

/// Whether a branch is at a head that its ledger has left behind, or a new one is missing. Either a person did that, or
/// the refs were listed halfway through a push, which is atomic for writers only. A second look tells which.
fn is_ahead_of(ledger: &Ledger, refs: &Refs) -> bool {
    ledger.layers.iter().any(|layer| {
        let tip = refs.branch(&ledger.ticket.branch(layer.name));
        let age = layer
            .revisions
            .iter()
            .rev()
            .position(|revision| Some(&revision.span.head) == tip);
        age.is_some_and(|age| age > 0) || (tip.is_none() && layer.pr.is_none())
    })
}
