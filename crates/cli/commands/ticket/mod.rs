mod list;
mod new;
mod select;

use qrspi::model::Result;

use super::shared::options::TicketArg;
use crate::context::{App, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a ticket: by interview, from a document, or from --title and --body
    New(new::Args),
    /// Choose a ticket for work, and assign it to you if it has nobody
    Select(TicketArg),
    /// List the tickets
    List,
}

pub fn run(app: &App, command: &Command) -> Result<Outcome> {
    match command {
        Command::New(args) => new::run(app, args)?,
        Command::Select(ticket) => {
            let ticket = ticket.id()?;
            select::run(app, &app.engine()?, &ticket)?;
        }
        Command::List => return list::run(app),
    }
    Ok(Outcome::Fine)
}
