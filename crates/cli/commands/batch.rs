use std::time::Duration;

use console::style;
use qrspi::model::{Result, Spend, TicketId};
use qrspi::{BatchReport, Report, TicketView};

use super::shared::options::Sweep;
use super::shared::reports;
use crate::context::{App, Outcome};
use crate::ui::terminal::{self, safe};
use crate::ui::{json, stack};

/// A GitHub Actions matrix holds no more. The rest are listed once these have had their turn.
const MOST_LISTED: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sweep: Sweep,
    /// Only list the tickets that can act now, and on standard error those that need a person
    #[arg(long)]
    list: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let options = args.sweep.options()?;
    let builder = args.sweep.builder(app);
    if args.list {
        let engine = app.beside_a_document(builder).build()?;
        return Ok(list(app, &engine.preview(&options)?));
    }
    let engine = builder.build()?;
    app.stop_cleanly_on_signal()?;
    let batch = engine.batch(&options)?;
    app.cancel.check()?;
    if app.json {
        for report in batch.iter().flat_map(|(_, report)| report) {
            app.show(&engine, &report.view);
        }
    } else if batch.is_empty() {
        terminal::out(reports::NOTHING_ACTIVE);
    } else {
        draw(&batch);
    }
    let failures = batch
        .iter()
        .filter_map(|(ticket, report)| Some((ticket, reports::failure(report)?)));
    Ok(app.report_failures(failures))
}

fn list(app: &App, tickets: &[(TicketId, Result<TicketView>)]) -> Outcome {
    let views = tickets.iter().flat_map(|(_, read)| read);
    let (ready, waiting): (Vec<_>, Vec<_>) =
        views.partition(|it| it.decision.action.wait().is_none());
    let ready = ready.iter().map(|view| &view.snapshot.ticket);
    let ready: Vec<_> = ready.take(MOST_LISTED).collect();
    if app.json {
        json::line(&ready);
    } else if ready.is_empty() {
        terminal::err("No ticket can act now; `qrspi status` shows what each waits for.");
    } else {
        ready.iter().for_each(terminal::out);
    }
    // Scripts read the list from standard output, so these go to standard error.
    for view in waiting {
        let ticket = &view.snapshot.ticket;
        if let Some(cause) = view.waits_for_person() {
            let words = safe(cause.words(ticket, view.snapshot.now));
            terminal::err(format!("{ticket} needs a person: {words}"));
        }
    }
    app.report_failures(
        tickets
            .iter()
            .filter_map(|(ticket, read)| Some((ticket, read.as_ref().err()?))),
    )
}

fn draw(batch: &BatchReport) {
    let heading =
        ["ticket", "now", "time", "cost", "did"].map(|word| style(word).dim().to_string());
    let rows = batch.iter().map(|(ticket, report)| row(ticket, report));
    terminal::table([heading].into_iter().chain(rows));
    terminal::out("");
    let views = batch
        .iter()
        .flat_map(|(_, report)| report)
        .map(|report| &report.view);
    terminal::table(views.map(|view| {
        [
            view.snapshot.ticket.to_string(),
            safe(&view.decision.action),
        ]
    }));
}

fn row(ticket: &TicketId, report: &Result<Report>) -> [String; 5] {
    let Ok(report) = report else {
        let failed = style("failed").red().to_string();
        return [
            ticket.to_string(),
            failed,
            "-".into(),
            "-".into(),
            "-".into(),
        ];
    };
    let whole_seconds = Duration::from_secs(report.elapsed.as_secs());
    [
        ticket.to_string(),
        stack::headline(&report.view.decision.action),
        humantime::format_duration(whole_seconds).to_string(),
        cost(report.spend),
        reports::actions_taken(report),
    ]
}

fn cost(spend: Spend) -> String {
    match spend.runs {
        _ if spend.usd > 0.0 => format!("${:.2}", spend.usd),
        1 => "1 run".into(),
        runs => format!("{runs} runs"),
    }
}
