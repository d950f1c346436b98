//! Decides whether a ticket that has no ledger may begin.

use qrspi_model::{Action, Cause, Ledger, Snapshot, Ticket, TicketStatus, TrackerFacts};

use crate::judge::judge;
use crate::table;

pub(crate) fn decide(snapshot: &Snapshot) -> Action {
    let causes = match &snapshot.tracker {
        TrackerFacts::Found(ticket) => obstacles(snapshot, ticket),
        TrackerFacts::Missing => vec![Cause::NoTicket],
        TrackerFacts::Unreadable(why) => vec![Cause::TrackerUnreadable { why: why.clone() }],
    };
    if !causes.is_empty() {
        return Action::waiting(snapshot, causes);
    }
    if snapshot.pipeline.slice.is_empty() {
        let why = "the pipeline has no step that writes code".into();
        return Action::waiting(snapshot, vec![Cause::PlanUnreadable { why }]);
    }
    // With no layers, no rule looks at the name of trunk.
    let empty = Ledger::new(
        snapshot.ticket.clone(),
        String::new(),
        snapshot.pipeline.clone(),
    );
    table::decide(&judge(snapshot, &empty))
}

fn obstacles(snapshot: &Snapshot, ticket: &Ticket) -> Vec<Cause> {
    let mut causes = Vec::new();
    if ticket.status != TicketStatus::Selected {
        causes.push(Cause::NotSelected {
            status: ticket.status.name().into(),
        });
    } else if ticket.assignee.is_none() {
        causes.push(Cause::NotAssigned);
    }
    for blocker in &ticket.blockers {
        if snapshot.landed_blockers.contains(&blocker.id) {
            continue;
        }
        let by = blocker.id.clone();
        match blocker.status {
            Some(TicketStatus::Done | TicketStatus::Cancelled) => {}
            Some(_) => causes.push(Cause::Blocked { by }),
            None => causes.push(Cause::BlockerUnreadable { by }),
        }
    }
    causes
}
