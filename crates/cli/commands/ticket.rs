use qrspi::Begun;
use qrspi::model::{Result, TicketStatus};
use serde_json::json;

use super::TicketArg;
use crate::app::{App, Outcome};
use crate::terminal::{self, out, safe};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a ticket: by interview, from a document, or from --title and --body
    New(super::new_ticket::Args),
    /// Choose a ticket for work, and assign it to you if it has nobody
    Select(TicketArg),
    /// List the tickets
    List,
}

pub fn run(app: &App, command: Command) -> Result<Outcome> {
    match command {
        Command::New(args) => super::new_ticket::run(app, &args).map(|()| Outcome::Fine),
        Command::Select(ticket) => {
            let ticket = ticket.id()?;
            app.engine()?.select(&ticket)?;
            app.did(&ticket, "selected");
            app.advise(format!("To start it: qrspi work {ticket}"));
            Ok(Outcome::Fine)
        }
        Command::List => list(app),
    }
}

fn list(app: &App) -> Result<Outcome> {
    let listed = app.engine()?.tickets()?;
    let readable = listed.iter().filter_map(|listed| {
        let ticket = listed.ticket.as_ref().ok()?;
        let status = match listed.state {
            Some(Begun::Done) => "done",
            Some(Begun::InFlight) if ticket.status != TicketStatus::Cancelled => "in flight",
            Some(Begun::Abandoned) if ticket.status != TicketStatus::Cancelled => "abandoned",
            _ => ticket.status.name(),
        };
        Some((&listed.id, status, ticket))
    });
    if app.json {
        let entries = readable.map(|(id, status, ticket)| {
            let blocked_by: Vec<_> = ticket.blockers.iter().map(|blocker| &blocker.id).collect();
            let title = &ticket.text.title;
            let assignee = &ticket.assignee;
            let labels = &ticket.labels;
            let priority = ticket.priority;
            json!({"ticket": id, "status": status, "title": title, "assignee": assignee, "blocked_by": blocked_by, "labels": labels, "priority": priority})
        });
        terminal::json(&Vec::from_iter(entries));
    } else if listed.is_empty() {
        out("There are no tickets. To make one: qrspi ticket new --title TEXT --body TEXT");
    } else {
        terminal::table(&Vec::from_iter(readable.map(|(id, status, ticket)| {
            [id.to_string(), safe(status), safe(&ticket.text.title)]
        })));
    }
    let failures = listed
        .iter()
        .filter_map(|listed| Some((&listed.id, listed.ticket.as_ref().err()?)));
    Ok(failures.fold(Outcome::Fine, |_, (ticket, error)| {
        super::report_failure(app, ticket, error)
    }))
}
