use console::style;
use qrspi::model::{Error, LayerName, Result};
use qrspi::{Engine, TicketView};
use serde_json::json;

use super::shared::options::TicketArg;
use crate::context::App;
use crate::ui::json;
use crate::ui::terminal::{self, hanging, out, safe};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// An artifact (design, research, plan, impl-log-1, ...) or a slice (slice-1); if none, the ticket
    name: Option<String>,
}

/// What can be shown of a ticket.
struct Contents {
    /// The names of its slices and artifacts, bottom first.
    names: Vec<String>,
    /// The name and text of each artifact.
    artifacts: Vec<(String, String)>,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let ticket = args.ticket.id()?;
    let engine = app.reader()?;
    let view = engine.view(&ticket)?;
    let contents = contents_of(&engine, &view)?;
    let choices = if contents.names.is_empty() {
        format!("{ticket} has no artifacts yet")
    } else {
        format!(
            "`qrspi show {ticket} NAME` prints any of: {}",
            contents.names.join(", ")
        )
    };
    let Some(name) = &args.name else {
        show_ticket(app, &view, &contents.names, &choices);
        return Ok(());
    };

    let name = name.to_lowercase();
    let name = name.trim_end_matches(".md");
    let slice = name
        .parse::<LayerName>()
        .ok()
        .filter(|layer| layer.slice().is_some());
    let text = match slice {
        Some(slice) => engine.patch(&view.snapshot, slice)?,
        None => contents
            .artifacts
            .into_iter()
            .rfind(|(other, _)| other == name)
            .map(|(_, text)| text),
    };
    let text = text.ok_or_else(|| Error::usage(format!("{ticket} has no {name}")).hint(choices))?;
    if app.json {
        json::pretty(&json!({"ticket": ticket, "name": name, "text": text}));
    } else if slice.is_some() {
        terminal::patch(&text);
    } else {
        out(safe(text.trim_end()));
    }
    Ok(())
}

fn contents_of(engine: &Engine, view: &TicketView) -> Result<Contents> {
    let mut contents = Contents {
        names: Vec::new(),
        artifacts: Vec::new(),
    };
    for layer in &view.decision.layers {
        if layer.name.slice().is_some() {
            contents.names.push(layer.name.to_string());
        }
        for (name, text) in engine.artifacts(&view.snapshot, layer.name)? {
            contents.names.push(name.clone());
            contents.artifacts.push((name, text));
        }
    }
    Ok(contents)
}

fn show_ticket(app: &App, view: &TicketView, names: &[String], choices: &str) {
    let ticket = &view.snapshot.ticket;
    let body = view
        .snapshot
        .tracker
        .ticket()
        .map_or("", |found| &found.text.body);
    if app.json {
        let title = &view.title;
        json::pretty(&json!({"ticket": ticket, "title": title, "body": body, "artifacts": names}));
    } else {
        out(format!("{}  {}\n", style(ticket).bold(), safe(&view.title)));
        out(format!("{}\n", safe(body)));
        out(hanging("", "", choices));
    }
}
