use qrspi::model::Result;

use super::TicketArg;
use crate::app::App;
use crate::terminal::{self, out, safe};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let ticket = args.ticket.id()?;
    let engine = app.engine()?;
    let snapshot = engine.snapshot(&ticket)?;
    let entries = engine.log(&snapshot)?;
    if app.json {
        terminal::json(&entries);
        return Ok(());
    }
    let Some(record) = &snapshot.record else {
        out(format!(
            "Nothing has been done to {ticket} yet; `qrspi status {ticket}` shows what comes next."
        ));
        return Ok(());
    };
    let row = |entry: &qrspi::LogEntry| {
        let at = jiff::Timestamp::from_second(entry.at.0)
            .unwrap_or_default()
            .to_zoned_datetime(jiff::tz::TimeZone::system());
        [
            console::style(at.strftime("%Y-%m-%d %H:%M:%S"))
                .dim()
                .to_string(),
            safe(&entry.message),
        ]
    };
    terminal::table(&Vec::from_iter(entries.iter().map(row)));
    out("");
    crate::stack::draw_spend(&record.ledger);
    if let Some(folder) = engine.transcripts(&snapshot) {
        out(format!(
            "Prompts and transcripts: {}",
            safe(folder.display())
        ));
    }
    Ok(())
}
