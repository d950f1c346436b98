use qrspi::Scope;
use qrspi::model::Result;

use crate::app::{App, Outcome};
use crate::{stack, terminal};

pub const NOTHING_ACTIVE: &str = "No ticket is selected or in flight.\n`qrspi ticket list` shows them all, and `qrspi ticket new` makes one.";

#[derive(clap::Args)]
pub struct Args {
    /// One ticket; if none, all that are in flight or selected
    ticket: Option<String>,
    /// Print the snapshot that `qrspi resolve` reads
    #[arg(long, requires = "ticket")]
    snapshot: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let ticket = args.ticket.as_deref().map(str::parse).transpose()?;
    let engine = app.engine()?;
    let mut views = Vec::new();
    let mut failures = Vec::new();
    match ticket {
        Some(ticket) => views.push(engine.view(&ticket)?),
        None => {
            for (ticket, view) in engine.status(Scope::Active)? {
                match view {
                    Ok(view) => views.push(view),
                    Err(error) => failures.push((ticket, error)),
                }
            }
        }
    }

    if args.snapshot {
        views.iter().for_each(|view| terminal::json(&view.snapshot));
    } else if app.json {
        terminal::json(&Vec::from_iter(views.iter().map(stack::as_json)));
    } else if views.is_empty() && failures.is_empty() {
        terminal::out(NOTHING_ACTIVE);
    } else {
        for (index, view) in views.iter().enumerate() {
            if index > 0 {
                terminal::out("");
            }
            stack::draw(view);
            if let Some(worktree) = view.worktree.as_ref().filter(|_| args.ticket.is_some()) {
                terminal::out(format!(
                    "  worktree: {}",
                    terminal::safe(worktree.display())
                ));
            }
            let ledger = view.snapshot.record.as_ref().map(|record| &record.ledger);
            ledger
                .filter(|ledger| args.ticket.is_some() && ledger.spend.runs > 0)
                .into_iter()
                .for_each(stack::draw_spend);
        }
    }
    Ok(failures.iter().fold(Outcome::Fine, |_, (ticket, error)| {
        super::report_failure(app, ticket, error)
    }))
}
