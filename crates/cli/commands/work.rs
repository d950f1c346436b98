use std::time::{Duration, Instant};

use qrspi::model::Result;
use qrspi::{Builder, Engine, Report, WorkOptions};

use crate::app::{App, Outcome};
use crate::{stack, terminal};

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

/// How far to go with a ticket.
#[derive(clap::Args)]
pub struct Extent {
    /// Take one action at most
    #[arg(long)]
    once: bool,
    /// Say what would be done next, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Begin no action after this long, like 50m; one that has begun is finished
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
    /// The pipeline for a ticket that has not begun: qrspi, quick, stories, bdd, or your own
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
}

impl Extent {
    pub fn options(&self) -> WorkOptions {
        let deadline = self
            .max_time
            .and_then(|time| Instant::now().checked_add(time));
        WorkOptions {
            once: self.once,
            dry_run: self.dry_run,
            deadline,
            impatient: false,
        }
    }

    pub fn builder(&self, app: &App) -> Builder {
        self.pipeline.iter().fold(
            app.builder(app.dir.clone(), app.env.clone()),
            Builder::pipeline,
        )
    }
}

/// Reads `12`, `#12`, or the address of PR 12.
fn pr_number(text: &str) -> Result<u64, &'static str> {
    let last = text.trim_end_matches('/').rsplit(['#', '/']).next();
    last.and_then(|digits| digits.parse().ok())
        .ok_or("give the PR's number, like 12")
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let named = args.ticket.as_deref().map(str::parse).transpose()?;
    let engine = args.extent.builder(app).build()?;
    let Some(ticket) = args.pr.map_or(Ok(named), |pr| engine.ticket_of(pr))? else {
        app.advise("That PR belongs to no ticket in flight, so there is nothing to do.".into());
        return Ok(Outcome::Fine);
    };
    app.stop_cleanly_on_signal()?;
    let report = engine.work(&ticket, args.extent.options())?;
    show(app, &engine, &report);
    Ok(report.gave_up.map_or(Outcome::Fine, |error| {
        super::report_failure(app, &ticket, &error)
    }))
}

pub fn show(app: &App, engine: &Engine, report: &Report) {
    app.show(&report.view);
    if let Some(record) = report
        .view
        .snapshot
        .record
        .as_ref()
        .filter(|_| !app.json && report.actions.contains(&"cleanup"))
    {
        stack::draw_spend(&record.ledger);
        if let Some(remote) = engine.remote() {
            terminal::out(format!(
                "  It landed on {}; `git pull` brings it here.",
                terminal::safe(remote)
            ));
        }
    }
}
