//! `undo`, `pause`, `resume`, `abandon` and `cleanup`: each is one call, and then the ticket as it is left.

use qrspi::model::Result;

use super::TicketArg;
use crate::app::App;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// Say what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct CleanupArgs {
    /// One ticket; if none, all
    ticket: Option<String>,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

fn act(
    app: &App,
    ticket: &TicketArg,
    call: impl Fn(&qrspi::Engine, &qrspi::model::TicketId) -> Result<String>,
) -> Result<()> {
    let ticket = ticket.id()?;
    let engine = app.engine()?;
    let detail = call(&engine, &ticket)?;
    app.progress.clear();
    app.did(&ticket, &detail);
    engine.view(&ticket).map(|view| app.show(&view))
}

pub fn undo(app: &App, args: &Args) -> Result<()> {
    let verb = if args.dry_run { "would undo" } else { "undid" };
    act(app, &args.ticket, |engine, ticket| {
        Ok(format!("{verb} \"{}\"", engine.undo(ticket, args.dry_run)?))
    })
}

pub fn pause(app: &App, ticket: &TicketArg) -> Result<()> {
    act(app, ticket, |engine, ticket| {
        engine.pause(ticket).map(|()| "paused".into())
    })
}

pub fn resume(app: &App, ticket: &TicketArg) -> Result<()> {
    act(app, ticket, |engine, ticket| {
        Ok(if engine.resume(ticket)? {
            "resumed"
        } else {
            "nothing had stopped it"
        }
        .into())
    })
}

pub fn abandon(app: &App, args: &Args) -> Result<()> {
    act(app, &args.ticket, |engine, ticket| {
        let layers: Vec<_> = engine
            .abandon(ticket, args.dry_run)?
            .iter()
            .map(ToString::to_string)
            .collect();
        let discarding = if layers.is_empty() {
            String::new()
        } else {
            format!(", discarding {}", layers.join(", "))
        };
        Ok(format!(
            "{}{discarding}",
            if args.dry_run {
                "would be abandoned"
            } else {
                "abandoned"
            }
        ))
    })
}

pub fn cleanup(app: &App, args: &CleanupArgs) -> Result<()> {
    let ticket = args.ticket.as_deref().map(str::parse).transpose()?;
    let removed = app.engine()?.cleanup(ticket.as_ref(), args.dry_run)?;
    let verb = if args.dry_run {
        "would remove"
    } else {
        "removed"
    };
    removed
        .iter()
        .for_each(|(ticket, what)| app.did(ticket, &format!("{verb} {what}")));
    if removed.is_empty() {
        app.advise(match ticket {
            Some(ticket) => format!(
                "{ticket} has nothing to remove: only a landed or abandoned ticket is cleaned up."
            ),
            None => "No landed or abandoned ticket has left anything behind.".into(),
        });
    }
    Ok(())
}
