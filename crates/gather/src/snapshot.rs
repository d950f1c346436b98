//! Makes one ticket's snapshot from what was read for all.

use qrspi_git::{Objects, Refs, now};
use qrspi_model::{
    CloneFacts, ForgeTraits, Layer, Oid, Pipeline, Record, Result, Snapshot, TicketId, TrackerFacts,
};

use crate::forge::ForgeFacts;
use crate::gatherer::Gatherer;
use crate::layers::{self, Comparison, StackReader};

impl Gatherer<'_> {
    /// The tip of a ticket's trunk, and its new name if it has been renamed.
    ///
    /// A trunk that is gone was renamed if the one for new tickets holds what the stack is built on.
    pub(crate) fn trunk_of(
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

    pub(crate) fn snapshot(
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
