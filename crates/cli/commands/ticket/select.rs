use qrspi::Engine;
use qrspi::model::{Result, TicketId};

use crate::context::App;

pub fn run(app: &App, engine: &Engine, ticket: &TicketId) -> Result<()> {
    engine.select(ticket)?;
    app.did(engine, ticket, "selected");
    app.advise(format!("To start it: qrspi work {ticket}"));
    Ok(())
}
