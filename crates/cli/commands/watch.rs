use std::collections::BTreeMap;
use std::time::Duration;

use console::style;
use qrspi::model::{Cause, Error, Result, TicketId};
use qrspi::{Report, WatchOptions};

use super::shared::options::Sweep;
use super::shared::reports;
use crate::context::App;
use crate::ui::terminal::{self, hanging, safe};
use crate::ui::{json, stack};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sweep: Sweep,
    /// The time between sweeps, like 2m [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
}

/// Where a ticket stands. Unlike their words, causes don't change as time passes.
type Position = Result<Option<Vec<Cause>>, Error>;

pub fn run(app: &App, args: &Args) -> Result<()> {
    let options = WatchOptions {
        batch: args.sweep.options()?,
        interval: args.interval,
    };
    let engine = args.sweep.builder(app).settling().build()?;
    app.stop_cleanly_on_signal()?;
    terminal::err("Watching. Ctrl-C stops.");
    let mut last_shown = BTreeMap::new();
    engine.watch(&options, &mut |ticket, report| {
        let position = position_of(report);
        let has_acted = report
            .as_ref()
            .is_ok_and(|report| !report.actions.is_empty());
        if !has_acted && last_shown.get(ticket) == Some(&position) {
            return;
        }
        last_shown.insert(ticket.clone(), position);
        app.progress.suspend(|| match report {
            Ok(report) if app.json => json::event(&engine, "status", json::status(&report.view)),
            Ok(report) => draw(ticket, report),
            Err(_) => {}
        });
        app.report_failures(reports::failure(report).map(|error| (ticket, error)));
    })
}

fn position_of(report: &Result<Report>) -> Position {
    let report = report.as_ref().map_err(Error::clone)?;
    Ok(report
        .view
        .decision
        .action
        .wait()
        .map(|wait| wait.causes.clone()))
}

fn draw(ticket: &TicketId, report: &Report) {
    let action = &report.view.decision.action;
    let mut summary = stack::headline(action);
    if !report.actions.is_empty() {
        summary += &format!(
            ", after {} ({})",
            reports::actions_taken(report),
            report.spend
        );
    }
    terminal::out(hanging(
        &format!("{}  ", style(ticket).bold()),
        "    ",
        &summary,
    ));
    for line in safe(action).lines() {
        terminal::out(hanging("    - ", "      ", line));
    }
}
