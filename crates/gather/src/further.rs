//! Completes a snapshot with the facts that few tickets need, and that take further reads.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::Objects;
use qrspi_model::{LandingFacts, LandingMode, Result, Snapshot, Ticket, TicketStatus};

use crate::checks;
use crate::forge::ForgeFacts;
use crate::gatherer::Gatherer;
use crate::landing::LandingReader;

impl Gatherer<'_> {
    /// Adds what takes further reads, of the forge or the tracker, and is seldom needed.
    pub(crate) fn complete(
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
}
