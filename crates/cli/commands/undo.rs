use qrspi::model::Result;

use super::shared::manual;
use super::shared::options::TicketArg;
use crate::context::App;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// Say what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    manual::run(app, &args.ticket, |engine, ticket| {
        let undone = engine.undo(ticket, args.dry_run)?;
        let verb = if args.dry_run { "would undo" } else { "undid" };
        Ok(format!("{verb} \"{undone}\""))
    })
}
