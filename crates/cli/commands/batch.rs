use qrspi::model::{Action, Error, Result, TicketId};
use qrspi::{BatchOptions, Builder, Report};

use super::work::Extent;
use crate::app::{App, Outcome};
use crate::terminal::{self, safe};

/// A GitHub Actions matrix holds no more. The rest are listed once these have had their turn.
const MOST_LISTED: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sweep: Sweep,
    /// Only list the tickets that can act now
    #[arg(long)]
    list: bool,
}

/// Which tickets to work, and how.
#[derive(clap::Args)]
pub struct Sweep {
    /// How many tickets to work at once
    #[arg(long, short, value_name = "N", default_value = "2", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Only this ticket, whatever its project; may be given more than once
    #[arg(long = "ticket", value_name = "TICKET")]
    tickets: Vec<String>,
    /// Every project, whatever --project and the config say
    #[arg(long)]
    all_projects: bool,
    /// Only this project, whatever the config says
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    #[command(flatten)]
    extent: Extent,
}

impl Sweep {
    pub fn prepare(&self, app: &App) -> Result<(Builder, BatchOptions)> {
        let mut tickets = self
            .tickets
            .iter()
            .map(|id| id.parse())
            .collect::<Result<Vec<TicketId>>>()?;
        tickets.sort();
        tickets.dedup();
        let builder = self.extent.builder(app);
        let is_wide = self.all_projects || !tickets.is_empty();
        let builder = match &self.project {
            _ if is_wide => builder.project(None),
            Some(project) => builder.project(Some(project.clone())),
            None => builder,
        };
        Ok((
            builder,
            BatchOptions {
                tickets,
                project_only: self.project.is_some(),
                jobs: self.jobs.into(),
                work: self.extent.options(),
            },
        ))
    }
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let (builder, options) = args.sweep.prepare(app)?;
    let engine = builder.build()?;
    if args.list {
        return Ok(list(app, &engine.due(&options)?));
    }
    app.stop_cleanly_on_signal()?;
    let reports = engine.batch(&options)?;
    app.cancel.check()?;
    if app.json {
        reports
            .iter()
            .flat_map(|(_, report)| report)
            .for_each(|report| app.show(&report.view));
    } else if reports.is_empty() {
        terminal::out(super::status::NOTHING_ACTIVE);
    } else {
        let heading = ["ticket", "now", "time", "cost", "did"]
            .map(|word| console::style(word).dim().to_string());
        terminal::table(&Vec::from_iter(
            [heading].into_iter().chain(reports.iter().map(row)),
        ));
        terminal::out("");
        let views = reports
            .iter()
            .flat_map(|(_, report)| report)
            .map(|report| &report.view);
        terminal::table(&Vec::from_iter(views.map(|view| {
            [
                view.snapshot.ticket.to_string(),
                safe(&view.decision.action),
            ]
        })));
    }
    let failures = reports
        .iter()
        .filter_map(|(ticket, report)| Some((ticket, failure(report)?)));
    Ok(failures.fold(Outcome::Fine, |_, (ticket, error)| {
        super::report_failure(app, ticket, error)
    }))
}

fn list(app: &App, due: &[(TicketId, Result<()>)]) -> Outcome {
    let ready: Vec<_> = due
        .iter()
        .filter(|(_, read)| read.is_ok())
        .map(|(ticket, _)| ticket)
        .take(MOST_LISTED)
        .collect();
    if app.json {
        terminal::json_line(&ready);
    } else if due.is_empty() {
        terminal::err("No ticket can act now; `qrspi status` shows what each waits for.");
    } else {
        ready.iter().for_each(terminal::out);
    }
    let failures = due
        .iter()
        .filter_map(|(ticket, read)| Some((ticket, read.as_ref().err()?)));
    failures.fold(Outcome::Fine, |_, (ticket, error)| {
        super::report_failure(app, ticket, error)
    })
}

pub fn failure(report: &Result<Report>) -> Option<&Error> {
    report
        .as_ref()
        .map_or_else(Some, |report| report.gave_up.as_ref())
}

fn row((ticket, report): &(TicketId, Result<Report>)) -> [String; 5] {
    let Ok(report) = report else {
        return [
            ticket.to_string(),
            console::style("failed").red().to_string(),
            "-".into(),
            "-".into(),
            "-".into(),
        ];
    };
    let cost = match report.spend {
        spend if spend.usd > 0.0 => format!("${:.2}", spend.usd),
        spend if spend.runs == 1 => "1 run".into(),
        spend => format!("{} runs", spend.runs),
    };
    [
        ticket.to_string(),
        headline(report),
        terminal::duration(report.elapsed.as_secs()),
        cost,
        done(report),
    ]
}

fn headline(report: &Report) -> String {
    match &report.view.decision.action {
        Action::Wait(wait) => format!("wait: {}", wait.reason),
        action => format!("next: {}", action.name()),
    }
}

/// The kinds of action that were taken, in the order that each was first.
fn done(report: &Report) -> String {
    let firsts = report
        .actions
        .iter()
        .enumerate()
        .filter(|(place, action)| !report.actions[..*place].contains(action));
    Some(
        firsts
            .map(|(_, action)| *action)
            .collect::<Vec<_>>()
            .join(", "),
    )
    .filter(|list| !list.is_empty())
    .unwrap_or("-".into())
}

/// One ticket's part of the table, to stand alone.
pub fn summary(ticket: &TicketId, report: &Report) -> String {
    let after = if report.actions.is_empty() {
        String::new()
    } else {
        format!(", after {} ({})", done(report), report.spend)
    };
    let causes = safe(&report.view.decision.action);
    let lines = causes
        .lines()
        .map(|line| terminal::hanging("    - ", "      ", line));
    let first = terminal::hanging(
        &format!("{}  ", console::style(ticket).bold()),
        "    ",
        &format!("{}{after}", headline(report)),
    );
    [first]
        .into_iter()
        .chain(lines)
        .collect::<Vec<_>>()
        .join("\n")
}
