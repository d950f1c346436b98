use qrspi::model::{Result, TicketId};
use qrspi::{Engine, Scope};

use super::shared::options::optional_id;
use super::shared::reports::NOTHING_ACTIVE;
use crate::context::{App, Outcome};
use crate::ui::terminal::{out, safe};
use crate::ui::{json, stack};

#[derive(clap::Args)]
pub struct Args {
    /// One ticket; if none, all that are in flight or selected
    ticket: Option<String>,
    /// Print the snapshot that `qrspi resolve` reads
    #[arg(long, requires = "ticket")]
    snapshot: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let ticket = optional_id(args.ticket.as_ref())?;
    let engine = app.reader()?;
    match ticket {
        Some(ticket) => show_one(app, &engine, &ticket, args.snapshot),
        None => show_all(app, &engine),
    }
}

fn show_one(app: &App, engine: &Engine, ticket: &TicketId, as_snapshot: bool) -> Result<Outcome> {
    let view = engine.view(ticket)?;
    if as_snapshot {
        json::pretty(&view.snapshot);
    } else if app.json {
        json::pretty(&[json::status(&view)]);
    } else {
        stack::draw(&view);
        if let Some(worktree) = &view.worktree {
            out(format!("  worktree: {}", safe(worktree.display())));
        }
        if let Some(ledger) = view
            .snapshot
            .ledger()
            .filter(|ledger| ledger.spend.runs > 0)
        {
            stack::draw_spend(ledger);
        }
    }
    Ok(Outcome::Fine)
}

fn show_all(app: &App, engine: &Engine) -> Result<Outcome> {
    let tickets = engine.status(Scope::Active)?;
    let views = tickets.iter().flat_map(|(_, view)| view);
    if app.json {
        json::pretty(&views.map(json::status).collect::<Vec<_>>());
    } else if tickets.is_empty() {
        out(NOTHING_ACTIVE);
    } else {
        for (index, view) in views.enumerate() {
            if index > 0 {
                out("");
            }
            stack::draw(view);
        }
    }
    let failures = tickets
        .iter()
        .filter_map(|(ticket, view)| Some((ticket, view.as_ref().err()?)));
    Ok(app.report_failures(failures))
}
