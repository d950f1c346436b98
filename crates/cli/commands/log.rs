use console::style;
use qrspi::LogEntry;
use qrspi::model::Result;

use super::shared::options::TicketArg;
use crate::context::App;
use crate::ui::terminal::{self, out, safe};
use crate::ui::{json, stack};

pub fn run(app: &App, ticket: &TicketArg) -> Result<()> {
    let ticket = ticket.id()?;
    let engine = app.reader()?;
    let snapshot = engine.snapshot(&ticket)?;
    let entries = engine.log(&snapshot)?;
    if app.json {
        json::pretty(&entries);
        return Ok(());
    }
    let Some(ledger) = snapshot.ledger() else {
        out(format!(
            "Nothing has been done to {ticket} yet; `qrspi status {ticket}` shows what comes next."
        ));
        return Ok(());
    };
    terminal::table(entries.iter().map(row));
    out("");
    stack::draw_spend(ledger);
    if let Some(folder) = engine.transcripts(&snapshot) {
        out(format!(
            "Prompts and transcripts: {}",
            safe(folder.display())
        ));
    }
    Ok(())
}

fn row(entry: &LogEntry) -> [String; 2] {
    let at = jiff::Timestamp::from_second(entry.at.0).unwrap_or_default();
    let local = at.to_zoned_datetime(jiff::tz::TimeZone::system());
    [
        style(local.strftime("%Y-%m-%d %H:%M:%S")).dim().to_string(),
        safe(&entry.message),
    ]
}
