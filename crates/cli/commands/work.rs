use qrspi::model::Result;

use super::shared::options::{Extent, optional_id};
use super::shared::reports;
use crate::context::{App, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// The ticket's id, like T-1
    #[arg(required_unless_present = "pr")]
    ticket: Option<String>,
    /// Work the ticket that this pull request belongs to, if any
    #[arg(long, value_name = "N", conflicts_with = "ticket", value_parser = pr_number)]
    pr: Option<u64>,
    #[command(flatten)]
    extent: Extent,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let named = optional_id(args.ticket.as_ref())?;
    let engine = args.extent.builder(app).build()?;
    let ticket = match args.pr {
        Some(pr) => engine.ticket_of(pr)?,
        None => named,
    };
    let Some(ticket) = ticket else {
        app.advise("That PR belongs to no ticket in flight, so there is nothing to do.");
        return Ok(Outcome::Fine);
    };
    app.stop_cleanly_on_signal()?;
    let report = engine.work(&ticket, args.extent.options())?;
    reports::show(app, &engine, &report);
    Ok(app.report_failures(report.gave_up.iter().map(|error| (&ticket, error))))
}

/// Reads `12`, `#12`, or the address of PR 12.
fn pr_number(text: &str) -> Result<u64, &'static str> {
    let last = text.trim_end_matches('/').rsplit(['#', '/']).next();
    last.and_then(|digits| digits.parse().ok())
        .ok_or("give the PR's number, like 12")
}
