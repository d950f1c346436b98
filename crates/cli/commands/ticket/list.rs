use qrspi::model::{Result, Ticket, TicketStatus};
use qrspi::{Begun, Listed};
use serde_json::{Value, json};

use crate::context::{App, Outcome};
use crate::ui::json;
use crate::ui::terminal::{self, out, safe};

pub fn run(app: &App) -> Result<Outcome> {
    let all = app.reader()?.tickets()?;
    let readable = all
        .iter()
        .filter_map(|listed| Some((listed, listed.ticket.as_ref().ok()?)));
    if app.json {
        json::pretty(&readable.map(as_json).collect::<Vec<_>>());
    } else if all.is_empty() {
        out("There are no tickets. To make one: qrspi ticket new --title TEXT --body TEXT");
    } else {
        terminal::table(readable.map(as_row));
    }
    let failures = all
        .iter()
        .filter_map(|listed| Some((&listed.id, listed.ticket.as_ref().err()?)));
    Ok(app.report_failures(failures))
}

/// What qrspi knows of a ticket that has begun, or else what the tracker says.
fn status<'a>(listed: &Listed, ticket: &'a Ticket) -> &'a str {
    let is_cancelled = ticket.status == TicketStatus::Cancelled;
    match listed.state {
        Some(Begun::Done) => "done",
        Some(Begun::InFlight) if !is_cancelled => "in flight",
        Some(Begun::Abandoned) if !is_cancelled => "abandoned",
        _ => ticket.status.name(),
    }
}

fn as_row((listed, ticket): (&Listed, &Ticket)) -> [String; 3] {
    [
        listed.id.to_string(),
        safe(status(listed, ticket)),
        safe(&ticket.text.title),
    ]
}

fn as_json((listed, ticket): (&Listed, &Ticket)) -> Value {
    let blocked_by: Vec<_> = ticket.blockers.iter().map(|blocker| &blocker.id).collect();
    json!({
        "ticket": listed.id,
        "status": status(listed, ticket),
        "title": ticket.text.title,
        "assignee": ticket.assignee,
        "blocked_by": blocked_by,
        "labels": ticket.labels,
        "priority": ticket.priority,
    })
}
