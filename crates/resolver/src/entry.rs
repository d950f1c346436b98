//! The door: whether a ticket with no ledger may begin.

use qrspi_model::{Action, Cause, Ledger, Snapshot, Ticket, TicketStatus, TrackerFacts};

use crate::stack::Stack;
use crate::{table, wait};

pub(crate) fn decide(snapshot: &Snapshot) -> Action {
    let causes = match &snapshot.tracker {
        TrackerFacts::Found(ticket) => obstacles(snapshot, ticket),
        TrackerFacts::Missing => vec![Cause::NoTicket],
        TrackerFacts::Unreadable(why) => vec![Cause::TrackerUnreadable { why: why.clone() }],
    };
    if !causes.is_empty() {
        return wait(snapshot, causes);
    }
    if snapshot.pipeline.slice.is_empty() {
        return wait(
            snapshot,
            vec![Cause::PlanUnreadable {
                why: "the pipeline has no step that writes code".into(),
            }],
        );
    }
    // With no layers, nothing looks at the trunk's name.
    let empty = Ledger::new(
        snapshot.ticket.clone(),
        String::new(),
        snapshot.pipeline.clone(),
    );
    table::decide(&Stack::new(snapshot, &empty))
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
    for blocker in ticket
        .blockers
        .iter()
        .filter(|blocker| !snapshot.landed_blockers.contains(&blocker.id))
    {
        match blocker.status {
            Some(TicketStatus::Done | TicketStatus::Cancelled) => {}
            Some(_) => causes.push(Cause::Blocked {
                by: blocker.id.clone(),
            }),
            None => causes.push(Cause::BlockerUnreadable {
                by: blocker.id.clone(),
            }),
        }
    }
    causes
}
