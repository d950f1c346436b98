use qrspi::model::Result;

use super::shared::manual;
use super::shared::options::TicketArg;
use crate::context::App;

pub fn run(app: &App, ticket: &TicketArg) -> Result<()> {
    manual::run(app, ticket, |engine, ticket| {
        engine.pause(ticket)?;
        Ok("paused".into())
    })
}
