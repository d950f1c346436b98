use qrspi::model::{LayerName, Result};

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
        let layers = engine.abandon(ticket, args.dry_run)?;
        let verb = if args.dry_run {
            "would be abandoned"
        } else {
            "abandoned"
        };
        if layers.is_empty() {
            return Ok(verb.into());
        }
        Ok(format!("{verb}, discarding {}", LayerName::list(&layers)))
    })
}
