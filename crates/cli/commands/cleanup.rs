use qrspi::model::Result;

use super::shared::options::optional_id;
use crate::context::App;

#[derive(clap::Args)]
pub struct Args {
    /// One ticket; if none, all
    ticket: Option<String>,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let only = optional_id(args.ticket.as_ref())?;
    let engine = app.engine()?;
    let removed = engine.cleanup(only.as_ref(), args.dry_run)?;
    let verb = if args.dry_run {
        "would remove"
    } else {
        "removed"
    };
    for (ticket, what) in &removed {
        app.did(&engine, ticket, &format!("{verb} {what}"));
    }
    if removed.is_empty() {
        app.advise(match only {
            Some(ticket) => format!(
                "{ticket} has nothing to remove: only a landed or abandoned ticket is cleaned up."
            ),
            None => "No landed or abandoned ticket has left anything behind.".into(),
        });
    }
    Ok(())
}
