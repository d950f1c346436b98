use qrspi::model::Result;

use super::shared::manual;
use super::shared::options::TicketArg;
use crate::context::App;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// Your answer
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: String,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    manual::run(app, &args.ticket, |engine, ticket| {
        engine.answer(ticket, &args.message)?;
        Ok("answered".into())
    })
}
